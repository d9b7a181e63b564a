"""Copies the operands of a call to device memory that kernels can use, and its results back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from kgen.program import PADDING
from kgen.runtime import hostmemory
from kgen.runtime.arrays import is_device_array
from kgen.runtime.byte_views import device_view
from kgen.runtime.call_operands import CallOperand
from kgen.runtime.queues import QueueState
from kgen.runtime.restride import copy_view
from kgen.runtime.staging import DIRECT_BYTES, start_writing


class Transfers:
    """For one run of a call, whose lists it changes. `arrays` and `buffers` are by slot."""

    def __init__(
        self,
        state: QueueState,
        operands: Sequence[CallOperand],
        arrays: list[Any],
        buffers: list[Any],
        after: list[cl.Event],
    ) -> None:
        self._state, self._operands, self._arrays, self._buffers, self._after = state, operands, arrays, buffers, after
        self._uploads: list[cl.Event] = []

    def bring(self, offsets: list[int]) -> list[int]:
        """Gives each operand a buffer that holds its input, if it has any. Returns the offsets in the buffers."""
        state, after = self._state, self._after
        for operand in self._operands:
            array = self._arrays[operand.slot]
            if operand.route == "packed":
                self._buffers[operand.slot] = self._upload(operand.elements(array), operand)
                continue
            low, high = operand.view.span
            self._buffers[operand.slot] = buffer = state.pool.allocate(high)
            if operand.route == "span":
                region = {"byte_count": high - low, "src_offset": device_view(array).span[0], "dst_offset": low}
                after[:] = (cl.enqueue_copy(state.queue, buffer, array.base_data, wait_for=after, **region),)
            elif operand.is_input:
                after[:] = (copy_view(state, device_view(array), operand.view._replace(buffer=buffer), after),)
        return offsets

    def _upload(self, elements: np.ndarray, operand: CallOperand) -> Any:
        state, session = self._state, self._state.session
        if not any(map(is_device_array, self._arrays)):
            buffer = state.pool.allocate(elements.nbytes)
            if elements.nbytes > DIRECT_BYTES:
                session.staging.write(state.queue, buffer, elements, self._after, staged=True)
            else:
                self._uploads.append(start_writing(state.queue, buffer, elements, self._after))
                self._after[:] = self._uploads[-1:]
            return buffer
        # This call must not wait for its queue, as it would have to before writing to a pooled block.
        if elements.nbytes > DIRECT_BYTES:
            buffer = session.memory.allocate(elements.nbytes)
            session.staging.write(session.memory.queue, buffer, elements, ())
            return buffer
        raw = np.zeros(elements.nbytes + -elements.nbytes % PADDING, np.uint8)
        np.copyto(np.ndarray(elements.shape, operand.spec.dtype, raw), elements)
        return cl.Buffer(session.context, cl.mem_flags.READ_WRITE | cl.mem_flags.COPY_HOST_PTR, hostbuf=raw)

    def deliver(self) -> None:
        """Brings the results to where the user expects them."""
        state, arrays, after = self._state, self._arrays, self._after
        for operand in self._operands:
            slot, buffer = operand.slot, self._buffers[operand.slot]
            if operand.route == "fresh":
                arrays[slot] = hostmemory.empty(operand.spec)
            if operand.is_written and operand.is_resident:
                after[:] = (copy_view(state, operand.view._replace(buffer=buffer), device_view(arrays[slot]), after),)
            elif operand.is_written:
                state.session.staging.read(state.queue, buffer, operand.elements(arrays[slot]), after)

    def close(self) -> None:
        """Device memory stays with the driver for as long as commands need it, but the user's arrays may change."""
        for upload in self._uploads:
            upload.wait()
