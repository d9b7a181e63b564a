"""The way of a warm call on PyTorch's CUDA tensors, which has some ten microseconds, straight to its `CudaCall`.

A replay's key has all that decides its shortcut and its `CudaCall`, so neither is looked up again. The same keys serve
calls with gradients, on the CPU too: see `pytorch/replays.py`.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from kgen import runtime
from kgen.derivatives import is_watched
from kgen.jit.shortcuts import Shortcut, value_key
from kgen.program import MAX_ALIGNMENT
from kgen.runtime.building import counters
from kgen.runtime.cuda.call import CudaCall


def replay_key(values: Sequence[Any], labels: Mapping[str, Any]) -> Hashable | None:
    """None unless each array is a tensor that at most autograd watches. `labels` are the call's keywords."""
    torch = sys.modules["torch"]
    if is_watched() or torch.autograd.forward_ad._current_level >= 0:
        return None
    key: tuple[Any, ...] = tuple(labels)
    for value in values:
        if type(value) is torch.Tensor or type(value) is torch.nn.Parameter:
            if not (value.is_cuda or value.is_cpu):
                return None
            try:
                address, layout = value.data_ptr(), (value.shape, value.stride(), value.dtype, value.get_device())
            except RuntimeError:  # It is sparse, nested or batched.
                return None
            if not address or value.is_conj() or value.is_neg():
                return None
            key += (layout, address % MAX_ALIGNMENT, value.requires_grad and torch.is_grad_enabled())
        elif (own := value_key(value)) is not None:
            key += own
        else:
            return None
    return key


class Replay:
    """A call that has run. Places count through the positional arguments, then the keywords, and then `out`."""

    def __init__(self, shortcut: Shortcut, call: CudaCall, places: Sequence[int | None]) -> None:
        """`places` are by slot, with None for a new result."""
        self._bound, self._snapshot, self._call = shortcut.bound, shortcut.snapshot, call
        self._given = [(slot, place) for slot, place in enumerate(places) if place is not None]
        self._slots, self._scalars = len(places), shortcut.scalars
        self._output_slots = shortcut.bound.outline.output_slots
        self._is_single = shortcut.bound.has_one_new_result

    def __call__(self, values: Sequence[Any]) -> Any:
        """What the op returns, or NotImplemented if this call has to take the long way after all."""
        if self._snapshot is not None and not self._snapshot.holds():
            return NotImplemented
        arrays: list[Any] = [None] * self._slots
        call, addresses = self._call, arrays.copy()
        for slot, place in self._given:
            arrays[slot] = tensor = values[place]
            addresses[slot] = tensor.data_ptr()
        if call.may_alias and call.has_aliases(arrays, addresses):
            return NotImplemented
        scalars = {name: values[place] for name, place in self._scalars} if self._scalars else {}
        if scalars:
            self._bound.check(scalars)
        try:
            call.run(arrays, addresses, scalars)
        except runtime.PositionFault:
            return NotImplemented
        counters.memory_hits += 1
        if self._is_single:
            return arrays[self._output_slots[0]]
        return self._bound.packed([arrays[slot] for slot in self._output_slots])


def replay_of(shortcut: Shortcut, views: Sequence[Any], out: Any) -> Replay | None:
    """For a call with a `replay_key`, which has just run on these views of its tensors."""
    bound = shortcut.bound
    if bound.constants or (out is not None and not bound.has_one_new_result):
        return None
    if any(type(view) is not runtime.CudaView for view in views):
        return None
    call = bound.runner.known_call(views, None if out is None else (runtime.from_torch(out, "out"),))
    if not isinstance(call, CudaCall):
        return None
    fresh = {slot for slot in bound.outline.output_slots if slot >= len(views)}
    inputs = [place for _, place in shortcut.tensors]
    return Replay(shortcut, call, [*inputs, *[None if out is None else -1] * len(fresh)])
