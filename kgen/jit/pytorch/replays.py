"""The way of a warm call on tensors that require gradients, straight to autograd."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from kgen.jit.pytorch.library import EagerCall
from kgen.jit.shortcuts import is_keyed_by_value


class RecordedReplay:
    """A call that has a `replay_key`, has run, and has updated nothing."""

    def __init__(self, call: EagerCall, values: Sequence[Any]) -> None:
        self._call, self._binding = call, call.bound.binding
        self._places = [place for place, value in enumerate(values) if isinstance(value, Tensor)]
        #: The key has only their types.
        self._scalars = [(n, v) for n, v in enumerate(values) if not (n in self._places or is_keyed_by_value(v))]

    def __call__(self, values: Sequence[Any]) -> Any:
        """What the op returns, or NotImplemented if this call has to take the long way after all."""
        if not self._binding.holds():
            return NotImplemented
        for place, scalar in self._scalars:
            if values[place] is not scalar:
                return NotImplemented
        return self._binding.bound.packed(self._call([values[place] for place in self._places]))
