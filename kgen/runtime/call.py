"""The launch path. A `Call` is worked out once for arrays of given kinds and layouts, and then run many times."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from kgen.runtime import hostmemory
from kgen.runtime.arrays import device_array
from kgen.runtime.call_operands import CallOperand
from kgen.runtime.events import events_lock, hold_back, mark, supersede
from kgen.runtime.executable import Executable
from kgen.runtime.foreign import note_written
from kgen.runtime.internals import array_maker
from kgen.runtime.mappings import may_be_mapped, written_through
from kgen.runtime.pointers import Pointers
from kgen.runtime.pool import note_use
from kgen.runtime.queues import QueueState, failure
from kgen.runtime.transfers import Transfers
from kgen.runtime.wrapping import Wrapping

_Event = cl.Event
_ZERO = np.int32(0)


class PositionFault(Exception):
    """A position taken from data is out of range, or is written twice. Nothing has been written."""


class Call:
    """With `wraps`, the kernels work on host memory; without, on device memory, and host arrays are transferred.

    It keeps none of the arrays that it was made for, and threads may share it.
    """

    def __init__(self, state: QueueState, executable: Executable, operands: Sequence[CallOperand], wraps: bool) -> None:
        self._state, self._executable = state, executable
        self._has_scalars = bool(executable.program.scalar_types)
        self._resident = [operand.slot for operand in operands if operand.is_resident]
        # pyopencl records neither its own kernels' reads nor raw launches in `Array.events`, and `Array.set` ignores
        # them. So the call is also fenced against every queue whose order does not already cover it.
        queues = [state.queue, *(operands[slot].array.queue for slot in self._resident)]
        self._queues = [queue for queue in dict.fromkeys(queues) if queue is not None]
        self._fenced = self._queues[1:] if state.in_order else self._queues
        #: Reads a check's verdict while the kernels run. On a CPU, a thread that waits elsewhere would idle a core.
        self._reader = state.queue if state.session.target.kind == "cpu" else state.session.memory.queue

        operands = [operand.without_array() for operand in operands]
        filled = [operand for operand in operands if not operand.view.is_empty]
        fresh = [operand for operand in operands if operand.route == "fresh"]
        given = [operand for operand in filled if operand.route != "fresh"]
        written = [operand for operand in given if operand.is_written]
        self._written_on_host = [operand.slot for operand in written if not operand.is_resident]
        self._writes_only_new_arrays = not written
        pairs = [(w, o) for w in written for o in given if o is not w and o.is_resident == w.is_resident]
        self._device_pairs = [(w.slot, o.slot) for w, o in pairs if w.is_resident]
        self._host_pairs = [(w.slot, w.given.reach, o.slot, o.given.reach) for w, o in pairs if not w.is_resident]
        self.may_alias = bool(pairs)

        #: The operands that are not in device memory that kernels can use, and what takes them there and back.
        self._carried = [o for o in filled if not (o.is_resident if o.route == "direct" else self._is_made_there(o))]
        self._carrier: type[Pointers | Wrapping | Transfers] = Wrapping if wraps else Transfers
        if wraps and state.session.takes_host_pointers and all(o.route in ("direct", "fresh") for o in self._carried):
            self._carrier = Pointers
        #: The slots that get pooled memory, or no buffer as they have no bytes.
        self._allocated = [
            *((o.slot, o.spec.nbytes) for o in operands if o.view.is_empty or self._is_made_there(o)),
            *enumerate(executable.temporary_bytes, len(operands)),
        ]
        self._temporaries = [None] * len(executable.temporary_bytes)
        self._offsets = [o.view.start // o.spec.dtype.itemsize for o in operands] + [0] * len(self._temporaries)
        self._new_on_device = [(o.slot, array_maker(device_array(state, o.spec))) for o in fresh if self._resident]
        self._new_and_empty = [(o.slot, o.spec) for o in fresh if not self._resident and o.view.is_empty]

    def _is_made_there(self, operand: CallOperand) -> bool:
        return operand.route == "fresh" and bool(self._resident)

    def has_aliases(self, arrays: Sequence[Any], places: Sequence[Any]) -> bool:
        """Whether a written array may share memory with another. Such a call takes a closer look each time."""
        for written, other in self._device_pairs:
            if places[written].int_ptr == places[other].int_ptr:
                return True
        for written, (low, high), other, (other_low, other_high) in self._host_pairs:
            shift = places[other] - places[written]
            if low < other_high + shift and other_low + shift < high:
                return True
        for written in self._written_on_host:
            if may_be_mapped(arrays[written]):
                return any(written_through(arrays[w], arrays[other]) for w, _, other, _ in self._host_pairs)
        return False

    def run(self, arrays: list[Any], places: list[Any], given: Mapping[str, Any]) -> None:
        """Both lists are by slot. `places` has each array's buffer or address; new results are put into `arrays`."""
        state, executable = self._state, self._executable
        queue, scalars = state.queue, executable.scalars(given) if self._has_scalars else ()
        buffers, offsets = places + self._temporaries, self._offsets
        awaited: list[cl.Event] = []
        for slot in self._resident:
            awaited += arrays[slot].events
            if state.has_siblings:
                note_use(places[slot], self._queues)
        try:
            if self._fenced:
                awaited += map(mark, self._fenced)
            after, carrier = awaited.copy(), None
            try:
                if self._carried:
                    carrier = self._carrier(state, self._carried, arrays, buffers, after)
                    offsets = carrier.bring(offsets)
                # These stay out of the pool until the call is fenced, as only that orders an out-of-order queue.
                for slot, nbytes in self._allocated:
                    buffers[slot] = state.pool.allocate(nbytes) if nbytes else None
                checked = self._enqueue_checks(buffers, offsets, scalars, after) if executable.checks else None
                # Kernels clamp their positions, so those that write only new arrays need not wait for the verdict.
                if checked and not self._writes_only_new_arrays:
                    self._await_verdict(queue, buffers, checked)
                for slot in self._written_on_host:
                    note_written(arrays[slot])
                for kernel, launch in executable.launches:
                    after[:] = (kernel.enqueue(queue, launch, buffers, offsets, scalars, after),)
                if checked and self._writes_only_new_arrays:
                    self._await_verdict(self._reader, buffers, checked)
                if carrier:
                    carrier.deliver()
            finally:
                if carrier:
                    carrier.close()
                if (self._resident or self._fenced) and after and (not awaited or after[-1] is not awaited[-1]):
                    with events_lock:
                        for slot in self._resident:
                            events = arrays[slot].events
                            if len(events) == 1 and type(old := events[0]) is _Event and old in awaited:
                                events[0] = after[0]  # The usual case of `supersede`.
                            else:
                                supersede(events, awaited, after[0])
                    queue.flush()
                    for other in self._fenced:
                        hold_back(other, after)
        except cl.Error as error:
            raise failure(state, error) from error
        for slot, make in self._new_on_device:
            arrays[slot] = make(buffers[slot], after.copy())
        for slot, spec in self._new_and_empty:
            arrays[slot] = hostmemory.empty(spec)

    def _enqueue_checks(
        self, buffers: Sequence[Any], offsets: list[int], scalars: Sequence[bytes], after: list[cl.Event]
    ) -> cl.Event:
        queue = self._state.queue
        after[:] = (cl.enqueue_fill_buffer(queue, self._flag(buffers), _ZERO, 0, _ZERO.nbytes, wait_for=after),)
        for kernel, launch in self._executable.checks:
            after[:] = (kernel.enqueue(queue, launch, buffers, offsets, scalars, after),)
        return after[0]

    def _await_verdict(self, reader: cl.CommandQueue, buffers: Sequence[Any], checked: cl.Event) -> None:
        if reader is not self._state.queue:
            self._state.queue.flush()
        fault = np.empty(1, np.int32)
        cl.enqueue_copy(reader, fault, self._flag(buffers), wait_for=[checked])
        if fault[0]:
            raise PositionFault

    def _flag(self, buffers: Sequence[Any]) -> Any:
        assert self._executable.program.fault_slot is not None
        return buffers[self._executable.program.fault_slot]
