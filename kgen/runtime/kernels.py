"""Kernel objects. Launches of one source share one, whatever their grids and the values of their arguments."""

from __future__ import annotations

import struct
import threading
from collections.abc import Sequence
from typing import Any

import pyopencl as cl
from cachetools import LRUCache

from kgen.program import Launch
from kgen.runtime.building import build_kernel, counters
from kgen.runtime.internals import bytes_setter, pointer_setter
from kgen.runtime.queues import Session

_enqueue, _SVM = cl.enqueue_nd_range_kernel, cl.SVM
_pack_offset = struct.Struct("Q").pack

_kernels: LRUCache[tuple[Any, ...], Kernel] = LRUCache(256)
_lock = threading.RLock()


class Kernel:
    """A built kernel, with the place of each of its arguments."""

    def __init__(self, context: cl.Context, device: cl.Device, launch: Launch) -> None:
        self._kernel = build_kernel(context, device, launch.name, launch.source, launch.options)
        self.max_group_size: int = self._kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device)
        self._buffers, self._offsets, self._scalars = (
            [(position, argument.number) for position, argument in enumerate(launch.arguments) if argument.kind == kind]
            for kind in ("buffer", "offset", "scalar")
        )
        self.arguments = launch.arguments
        self._context, self._device = context, device
        self._set_buffer, self._set_bytes = self._kernel.set_arg, bytes_setter(self._kernel)
        self._set_pointer = pointer_setter(self._kernel)
        self._current_offsets: list[int] | None = None
        self._current_scalars: Sequence[bytes] | None = None
        self._twin: Kernel | None = None
        #: Holds one item while no call is setting the arguments. To take it is atomic, and quicker than a lock.
        self._vacancy = [True]

    def enqueue(
        self,
        queue: cl.CommandQueue,
        launch: Launch,
        buffers: Sequence[Any],
        offsets: list[int],
        scalars: Sequence[bytes],
        after: Sequence[cl.Event],
    ) -> cl.Event:
        """`buffers` and `offsets` are by slot, and `offsets` and `scalars` are kept."""
        try:
            self._vacancy.pop()
        except IndexError:  # Another thread has it, or the call that this signal handler or finalizer interrupts.
            self._twin = self._twin or Kernel(self._context, self._device, launch)
            return self._twin.enqueue(queue, launch, buffers, offsets, scalars, after)
        try:
            for position, slot in self._buffers:
                buffer = buffers[slot]
                (self._set_pointer if type(buffer) is _SVM else self._set_buffer)(position, buffer)
            if offsets != self._current_offsets:
                self._current_offsets = None
                for position, slot in self._offsets:
                    self._set_bytes(position, _pack_offset(offsets[slot]))
                self._current_offsets = offsets
            if scalars is not self._current_scalars:
                self._current_scalars = None
                for position, number in self._scalars:
                    self._set_bytes(position, scalars[number])
                self._current_scalars = scalars
            return _enqueue(queue, self._kernel, launch.global_size, launch.local_size, None, after)
        finally:
            self._vacancy.append(True)


def kernel_for(session: Session, launch: Launch) -> Kernel:
    key = session.context, session.device, launch.name, launch.source, tuple(launch.macros.items())
    with _lock:
        kernel = _kernels.get(key)
    # Comparing the arguments is quicker than hashing them.
    if kernel is not None and kernel.arguments == launch.arguments:
        counters.memory_hits += 1
        return kernel
    kernel = Kernel(session.context, session.device, launch)
    with _lock:
        _kernels[key] = kernel
    return kernel
