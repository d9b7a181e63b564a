"""The state of the process: OpenCL is closed to a forked child, and to daemon threads once the process exits.

In a child, the driver's threads have stayed in the parent, so a call would wait for ever.
"""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import gc
import os
import re
import threading
from dataclasses import dataclass
from pathlib import Path

from kgen.errors import DeviceError
from kgen.runtime.internals import is_opencl_object

_DRIVERS = re.compile(rb"libintelocl|libpocl|libnvidia-opencl|libigdrcl|libamdocl|libRusticlOpenCL")


@dataclass
class _Process:
    started: bool = False
    forked: bool = False
    #: The thread that is shutting Python down, once one is.
    exiting_thread: int | None = None


process = _Process()


def enter_opencl() -> None:
    """Call before any use of OpenCL, and before taking any lock of the runtime."""
    if process.forked:
        raise DeviceError(
            "this process was forked after OpenCL had started, and OpenCL drivers do not survive a fork",
            advice='Start workers with spawn: multiprocessing.get_context("spawn"), '
            'or multiprocessing_context="spawn" in a PyTorch DataLoader.',
        )
    process.started = True
    if process.exiting_thread:
        stop_at_exit()


def stop_at_exit() -> None:
    """Never returns to a daemon thread of a process that is exiting."""
    if process.exiting_thread not in (None, threading.get_ident()):
        threading.Event().wait()


def _abandon_objects() -> None:
    """Keeps the parent's OpenCL objects alive for good, as releasing one in a child crashes some drivers."""
    found = [value for value in gc.get_referents(*gc.get_objects()) if is_opencl_object(value)]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(found))


def _skip_destructors() -> None:
    """Ends the child once Python has shut down. Intel's destructor would wait for work that only the parent can do."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "on_exit"):  # Handlers run last first, and this kind is given the exit status.
        libc.on_exit(libc._exit, None)
        libc["__cxa_atexit"](libc.fflush, None, None)


def _after_fork() -> None:
    process.forked = process.started
    if process.forked:
        atexit.register(_abandon_objects)
        atexit.register(_skip_destructors)
    else:  # The parent may have used pyopencl without kgen.
        with contextlib.suppress(OSError):
            process.forked = bool(_DRIVERS.search(Path("/proc/self/maps").read_bytes()))


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
