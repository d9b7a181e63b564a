"""Host memory by its address, for CPUs whose kernels take any pointer (OpenCL's fine-grained system SVM).

No buffer is made, mapped or released, so arrays may overlap and threads need not take turns.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pyopencl as cl

from kgen.program import MAX_ALIGNMENT
from kgen.runtime.call_operands import CallOperand
from kgen.runtime.hostmemory import address_of, empty, memory_from
from kgen.runtime.queues import QueueState


@dataclass(slots=True)
class Pointers:
    """As `Wrapping`, for one run of a call in which no operand has a stand-in."""

    _state: QueueState
    _operands: Sequence[CallOperand]
    _arrays: list[Any]
    _buffers: list[Any]
    _after: list[cl.Event]
    _has_ended: bool = False

    def bring(self, offsets: list[int]) -> list[int]:
        """Puts a pointer in the place of each address. Like a buffer's, it is aligned and below every element."""
        buffers, offsets = self._buffers, offsets.copy()
        for operand in self._operands:
            slot = operand.slot
            if operand.route == "fresh":
                self._state.session.memory.check_size(operand.view_reach[1])
                self._arrays[slot] = result = empty(operand.spec)
                buffers[slot] = address_of(result)
            address = buffers[slot]
            low = (address + operand.view_reach[0]) & -MAX_ALIGNMENT
            buffers[slot], offsets[slot] = cl.SVM(memory_from(low)), (address - low) // operand.spec.dtype.itemsize
        return offsets

    def deliver(self) -> None:
        for event in self._after:
            event.wait()
        self._has_ended = True

    def close(self) -> None:
        if not self._has_ended:
            self._state.queue.finish()  # Ctrl-C must not free host memory under a running kernel.
