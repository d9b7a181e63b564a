"""What the runtime keeps for each context and each queue, and which queue a call runs on."""

from __future__ import annotations

import contextlib
import numbers
import os
import threading
import weakref
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Any, TypeAlias

import pyopencl as cl
from pyopencl.array import Array

from kgen.errors import DeviceError
from kgen.program import MAX_ALIGNMENT
from kgen.runtime.building import open_context
from kgen.runtime.discovery import choose
from kgen.runtime.forking import enter_opencl
from kgen.runtime.hostmemory import PAGE
from kgen.runtime.pool import Allocator, Pool, release_pools
from kgen.runtime.properties import label, shares_host_memory, takes_host_pointers, target_of
from kgen.runtime.staging import Staging

DeviceLike: TypeAlias = "cl.Device | cl.Context | cl.CommandQueue | int | str | None"


class Session:
    """One device in one context."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context = context  # On Intel's runtime a queue does not keep its context alive.
        self.device = device
        self.target = target_of(device)
        self.shares_host_memory = shares_host_memory(device)
        self.takes_host_pointers = takes_host_pointers(device)
        #: Of host memory that the device is to use in place. GPU drivers want whole pages.
        self.wrap_alignment = PAGE
        if self.target.kind == "cpu":
            self.wrap_alignment = min(max(device.mem_base_addr_align // 8, MAX_ALIGNMENT), PAGE)
        self.memory = Allocator(cl.CommandQueue(context, device))
        self.staging = Staging(self.memory.queue)
        #: For work that comes with no queue.
        self.queue = cl.CommandQueue(context, device)


class QueueState:
    """One queue, with its pool."""

    def __init__(self, session: Session, queue: cl.CommandQueue) -> None:
        self.session = session
        self.queue = queue
        self.in_order = not queue.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self.pool = Pool(session.memory, queue)
        #: Another queue of the context has been used, so an array here may be on that queue's memory.
        self.has_siblings = False


_lock = threading.RLock()
_sessions: weakref.WeakValueDictionary[tuple[int, int], Session] = weakref.WeakValueDictionary()
_states: weakref.WeakValueDictionary[int, QueueState] = weakref.WeakValueDictionary()
#: Lanes on the user's queues live while they are recent or a cached call uses them. kgen's own live for good.
_recent: deque[QueueState] = deque(maxlen=8)
_own: dict[cl.Device, QueueState] = {}
_chosen: QueueState | None = None


def set_device(device: DeviceLike) -> None:
    """Choose where NumPy inputs run and `to_device` puts arrays.

    `device` is a pyopencl device, context or queue, an index into `devices()`, part of a device's or platform's name,
    or None for the default.
    """
    global _chosen
    _chosen = None if device is None else state_for(device)


def resolve_device(device: DeviceLike = None) -> cl.Device:
    """The pyopencl device that `device` means; None means the current one."""
    return state_for(device).session.device


def memory_limits(device: DeviceLike = None) -> tuple[int, int]:
    """The bytes of the largest array that `device` takes, and of all its memory."""
    session = state_for(device).session
    return session.memory.max_bytes - 2 * PAGE, session.device.global_mem_size


def default_queue(device: DeviceLike = None) -> cl.CommandQueue:
    """The queue on which NumPy inputs run on `device`."""
    return state_for(device).queue


def queue_of(arrays: Iterable[Any], device: DeviceLike = None) -> cl.CommandQueue:
    """The queue on which a call with these arrays runs."""
    return state_of(arrays, device).queue


def all_queues() -> list[cl.CommandQueue]:
    """The queues on which calls may have left work."""
    return [state.queue for state in list(_states.values())]


def state_for(device: DeviceLike) -> QueueState:
    enter_opencl()
    if device is None:
        if _chosen is not None:
            return _chosen
        device = choose(os.environ.get("KGEN_DEVICE", "").strip(), "KGEN_DEVICE")
    elif isinstance(device, str | numbers.Integral) and not isinstance(device, bool):
        device = choose(str(device).strip(), "device")
    try:
        if isinstance(device, cl.Device):
            return _own.get(device) or _own_state(device)
        if isinstance(device, cl.CommandQueue):
            return _states.get(device.int_ptr) or _state(_session(device.context, device.device), device)
        if isinstance(device, cl.Context):
            return _context_state(device, device.devices[0])
    except cl.Error as error:
        raise DeviceError(f"the OpenCL device could not be opened: {error}") from error
    raise DeviceError(
        f"a device is an index, part of a name, or a pyopencl Device, Context or CommandQueue, not {device!r}"
    )


def state_of(arrays: Iterable[Any], device: DeviceLike) -> QueueState:
    """The state of the first device array that has a queue, else the one for `device`."""
    resident = [array for array in arrays if isinstance(array, Array)]
    if not resident:
        return state_for(device)
    enter_opencl()
    contexts = [array.context or array.base_data.context for array in resident]
    if any(context != contexts[0] for context in contexts):
        places = ", ".join(label(context.devices[0]) for context in dict.fromkeys(contexts))
        raise DeviceError(
            f"the arrays belong to different OpenCL contexts, on {places}",
            advice="Make them all in one context, or move one with kgen.to_device(array, other.queue).",
        )
    wanted = None if device is None else state_for(device)
    queue = next((array.queue for array in resident if array.queue is not None), None)
    if queue is not None:
        state = _states.get(queue.int_ptr) or _state(_session(contexts[0], queue.device), queue)
    elif (preferred := wanted or _chosen) is not None and preferred.session.context == contexts[0]:
        state = preferred
    else:
        members = contexts[0].devices
        member = wanted.session.device if wanted is not None and wanted.session.device in members else members[0]
        state = _context_state(contexts[0], member)
    if wanted is not None and wanted.session.device != state.session.device:
        raise DeviceError(
            f"the op is tied to {label(wanted.session.device)}, but its arrays are on {label(state.session.device)}",
            advice="Move them with kgen.to_device(array, device).",
        )
    return state


def _own_state(device: cl.Device) -> QueueState:
    with _lock:
        if device not in _own:
            _own[device] = _context_state(open_context(device), device)
        return _own[device]


def _context_state(context: cl.Context, device: cl.Device) -> QueueState:
    session = _session(context, device)
    return _state(session, session.queue)


def _session(context: cl.Context, device: cl.Device) -> Session:
    with _lock:
        session = _sessions.get((context.int_ptr, device.int_ptr))
        if session is None:
            session = _sessions[context.int_ptr, device.int_ptr] = Session(context, device)
        return session


def _state(session: Session, queue: cl.CommandQueue) -> QueueState:
    with _lock:
        state = _states.get(queue.int_ptr)
        if state is None:
            state = QueueState(session, queue)
            for other in list(_states.values()):
                if other.session.context == session.context:
                    state.has_siblings = other.has_siblings = True
            _states[queue.int_ptr] = state
            _recent.append(state)
        return state


def failure(state: QueueState, error: Exception) -> DeviceError:
    """The error to raise for one of pyopencl's. Some drivers only allocate at a launch, so it may be lack of memory."""
    device = state.session.device
    if isinstance(error, cl.MemoryError):
        release_pools()
        return DeviceError(f"out of memory on {label(device)}, which has {device.global_mem_size:,} bytes")
    return DeviceError(f"{label(device)} could not run the op: {error}")


@contextlib.contextmanager
def device_errors(state: QueueState) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise failure(state, error) from error
