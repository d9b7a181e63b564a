"""Orders a call against queues other than its own, and records it in its arrays' events.

A call's commands form a chain. Each waits for the events in the list `after`, and then puts its own in their place.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Sequence

import pyopencl as cl

#: Guards changes to `Array.events`. It is never held while waiting for the device.
events_lock = threading.RLock()
# A sleep would be late by too much of a shorter wait.
_SPUN_SECONDS = 1e-3


def supersede(events: list[cl.Event], awaited: Sequence[cl.Event], event: cl.Event) -> None:
    """Put `event` in an array's `events`, in place of those that it waited for.

    Readers are recorded like writers, so that whoever overwrites the array waits for them.
    """
    events[:] = [*(old for old in events if old is not event and (old not in awaited or _guards_host(old))), event]


def _guards_host(event: cl.Event) -> bool:
    """Dropping the event of an unfinished copy from or to the host would block until the copy ends."""
    return isinstance(event, cl.NannyEvent) and event.command_execution_status > cl.command_execution_status.COMPLETE


def mark(queue: cl.CommandQueue) -> cl.Event:
    """An event for all that is on the queue so far."""
    marker = cl.enqueue_marker(queue)
    queue.flush()
    return marker


def drains_within(queue: cl.CommandQueue, seconds: float) -> bool:
    """Waits for all that is on the queue so far, unless that takes longer."""
    marker, start = mark(queue), time.monotonic()
    while marker.command_execution_status > cl.command_execution_status.COMPLETE:
        waited = time.monotonic() - start
        if waited > seconds:
            return False
        if waited > _SPUN_SECONDS:
            time.sleep(waited / 16)
    return True


def hold_back(queue: cl.CommandQueue, after: Sequence[cl.Event]) -> None:
    """Makes all that comes later on the queue wait for these events."""
    cl.enqueue_barrier(queue, wait_for=after)
    queue.flush()
