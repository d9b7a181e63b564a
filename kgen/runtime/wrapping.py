"""Buffers over host memory, for devices that share it.

OpenCL leaves commands on overlapping buffers undefined, even reads. So neighbours in one call share a buffer, and a
call waits for those of other threads that have wrapped any of its memory.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from kgen.program import MAX_ALIGNMENT, Spec
from kgen.runtime.call_operands import CallOperand
from kgen.runtime.hostmemory import address_of, empty, memory_from
from kgen.runtime.queues import QueueState

# Some drivers take read-only pages only if the host, too, promises not to write.
_READ = cl.mem_flags.USE_HOST_PTR | cl.mem_flags.READ_ONLY | cl.mem_flags.HOST_READ_ONLY
_WRITE = cl.mem_flags.USE_HOST_PTR | cl.mem_flags.READ_WRITE
_BYTE = np.dtype(np.uint8)

#: The runs that have memory wrapped.
_active: set[Wrapping] = set()
_lock = threading.RLock()


class Wrapping:
    """For one run of a call, whose lists it changes. `arrays` and `buffers` are by slot.

    At first, `buffers` has the address of each host array.
    """

    def __init__(
        self,
        state: QueueState,
        operands: Sequence[CallOperand],
        arrays: list[Any],
        buffers: list[Any],
        after: list[cl.Event],
    ) -> None:
        self._state, self._operands, self._arrays, self._buffers, self._after = state, operands, arrays, buffers, after
        self._stand_ins: list[tuple[CallOperand, np.ndarray]] = []
        #: For each buffer: its first address, the one past its last, and whether it is written.
        self._ranges: list[tuple[int, int, bool]] = []
        self._wraps: list[cl.Buffer] = []
        self._has_ended = False
        self._thread = threading.get_ident()
        self._running = threading.Lock()
        self._running.acquire()

    def bring(self, offsets: list[int]) -> list[int]:
        """Puts a buffer over each operand, or over its stand-in. Returns the offsets in the buffers."""
        session, buffers, ranges = self._state.session, self._buffers, self._ranges
        spans = []
        for operand in self._operands:
            address = buffers[operand.slot] if operand.route == "direct" else self._make_memory(operand)
            low, high = address + operand.view_reach[0], address + operand.view_reach[1]
            # Drivers copy silently unless the range is aligned. It stays in the same pages.
            spans.append(
                (low - low % session.wrap_alignment, operand.slot, high + -high % MAX_ALIGNMENT, address, operand)
            )
        spans.sort()
        offsets, numbers = offsets.copy(), []
        for low, slot, high, address, operand in spans:
            is_written = operand.is_written
            if ranges and low < ranges[-1][1]:
                low, reached, was_written = ranges.pop()
                high, is_written = max(high, reached), is_written or was_written
            numbers.append((slot, len(ranges)))
            ranges.append((low, high, is_written))
            offsets[slot] = (address - low) // operand.spec.dtype.itemsize
        self._take_turn()
        for low, high, is_written in ranges:
            session.memory.check_size(high - low)
            flags = _WRITE if is_written else _READ
            self._wraps.append(cl.Buffer(session.context, flags, high - low, memory_from(low)))
        for slot, number in numbers:
            buffers[slot] = self._wraps[number]
        return offsets

    def _make_memory(self, operand: CallOperand) -> int:
        """Makes a new result or a stand-in, and returns the address of element [0, ..., 0]."""
        session = self._state.session
        session.memory.check_size(operand.view.start + operand.view_reach[1])
        if operand.route == "fresh":
            self._arrays[operand.slot] = memory = empty(operand.spec, session.wrap_alignment)
        else:
            elements = operand.elements(self._arrays[operand.slot])
            memory = empty(Spec(elements.shape, operand.spec.dtype), session.wrap_alignment)
            self._stand_ins.append((operand, memory))
            if operand.is_input:
                np.copyto(memory, elements)
        return address_of(memory) + operand.view.start

    def _take_turn(self) -> None:
        while True:
            with _lock:
                rival = next(filter(self._collides_with, list(_active)), None) if _active else None
                if rival is None:
                    _active.add(self)
                    return
            with rival._running:
                pass

    def _collides_with(self, other: Wrapping) -> bool:
        """A signal handler may call an op in the middle of a call, for which it cannot wait."""
        pairs = ((ours, theirs) for ours in self._ranges for theirs in other._ranges)
        return other._thread != self._thread and any(a[0] < b[1] and b[0] < a[1] for a, b in pairs)

    def deliver(self) -> None:
        """Waits for the kernels, and copies stand-ins back."""
        queue, after = self._state.queue, self._after
        for buffer, (low, high, is_written) in zip(self._wraps, self._ranges):
            if is_written:  # Without a map and an unmap, the host need not see what kernels wrote.
                mapped, event = cl.enqueue_map_buffer(
                    queue, buffer, cl.map_flags.READ, 0, (high - low,), _BYTE, wait_for=after, is_blocking=False
                )
                after[:] = (mapped.base.release(queue, [event]),)
        for event in after:
            event.wait()
        self._has_ended = True
        for operand, memory in self._stand_ins:
            if operand.is_written:
                np.copyto(operand.elements(self._arrays[operand.slot]), memory)

    def close(self) -> None:
        try:
            if not self._has_ended:
                self._state.queue.finish()  # Ctrl-C must not free host memory under a running kernel.
            for buffer in self._wraps:
                buffer.release()
        finally:
            _active.discard(self)
            self._running.release()
