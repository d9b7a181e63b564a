"""Lets the process end cleanly while daemon threads use kgen.

Once Python shuts down, a thread that returns from a driver aborts the process, and kernels outlive the driver's own
data. So just before that, new calls stop at their start, and those under way are waited for.
"""

from __future__ import annotations

import atexit
import contextlib
import sys
import threading
import time
import traceback
from collections.abc import Callable
from types import FrameType

import pyopencl as cl

from kgen.runtime.forking import process, stop_at_exit
from kgen.runtime.queues import all_queues

#: A call may wait for an event that nobody will set.
_PATIENCE_SECONDS = 30.0
_USERS_OF_DRIVERS = ("kgen.runtime.", "kgen.tuning.")


class _AfterExitHandlers:
    """Acts when `atexit` lets go of it, which is after the last handler: any of them may still join a thread."""

    def __init__(self) -> None:
        self._is_exiting = False

    def __call__(self) -> None:
        self._is_exiting = True

    def __del__(self) -> None:
        if self._is_exiting:
            _settle()


def settle_at_exit() -> None:
    atexit.register(_AfterExitHandlers())


def _settle() -> None:
    if process.forked:
        return
    process.exiting_thread = threading.get_ident()
    deadline = time.monotonic() + _PATIENCE_SECONDS

    def wait_while(condition: Callable[[], bool]) -> None:
        while condition() and time.monotonic() < deadline:
            time.sleep(0.001)

    wait_while(lambda: any(map(_is_in_call, _other_threads())))
    if _other_threads():
        with contextlib.suppress(cl.Error):
            queues = all_queues()
            markers = [cl.enqueue_marker(queue) for queue in queues]
            for queue in queues:
                queue.flush()
            complete = cl.command_execution_status.COMPLETE
            wait_while(lambda: any(marker.command_execution_status > complete for marker in markers))


def _other_threads() -> list[FrameType]:
    return [frame for thread, frame in sys._current_frames().items() if thread != threading.get_ident()]


def _is_in_call(innermost: FrameType) -> bool:
    frames = [frame for frame, _ in traceback.walk_stack(innermost)]
    if any(frame.f_code is stop_at_exit.__code__ for frame in frames):
        return False
    return any(str(frame.f_globals.get("__name__")).startswith(_USERS_OF_DRIVERS) for frame in frames)
