"""Keeps the process's signal handlers from OpenCL drivers, whose LLVM replaces fifteen of them when it starts."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import threading
from collections.abc import Iterator

_libc = ctypes.CDLL(None) if os.name == "posix" else None
#: Drivers need these to run other people's kernels: PoCL steps over an integer division by zero, for one.
_FAULTS = (signal.SIGFPE, signal.SIGSEGV)
#: Without it, one thread could take a driver's handlers for the process's own while another has yet to restore them.
_lock = threading.RLock()


class _Action(ctypes.Structure):
    """A `struct sigaction`. Only the handler has the same place on every system."""

    _fields_ = (("handler", ctypes.c_void_p), ("rest", ctypes.c_byte * 248))


@contextlib.contextmanager
def keeping_signal_handlers() -> Iterator[None]:
    """Undoes what a driver does to the handlers. Unlike `signal.signal`, it serves any thread, and handlers in C."""
    if _libc is None:
        yield
        return
    with _lock:
        saved = [(number, signal.getsignal(number), _action(_libc, number)) for number in signal.valid_signals()]
        try:
            yield
        finally:
            for number, in_python, action in saved:
                is_set_by_host = signal.getsignal(number) is not in_python
                is_left_to_driver = number in _FAULTS and action.handler is None
                if not is_set_by_host and not is_left_to_driver and _action(_libc, number).handler != action.handler:
                    _libc.sigaction(number, ctypes.byref(action), None)


def _action(libc: ctypes.CDLL, number: int) -> _Action:
    action = _Action()
    libc.sigaction(number, None, ctypes.byref(action))
    return action
