"""einops' backend for traced tensors. einops finds it among the subclasses of its own class, once this is imported."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from einops._backends import AbstractBackend

from kgen import dtypes
from kgen.frontend.traced import Tensor


class _Shape(tuple[int, ...]):
    """A shape that einops does not cache by. Hashing an open size would fix its value."""

    __hash__ = None  # type: ignore[assignment]


class TracedBackend(AbstractBackend):
    framework_name = "kgen"

    def is_appropriate_type(self, tensor: Any) -> bool:
        return isinstance(tensor, Tensor)

    def shape(self, x: Any) -> _Shape:
        return _Shape(x.shape)

    def is_float_type(self, x: Any) -> bool:
        return dtypes.is_float(x.dtype)

    def add_axes(self, x: Any, n_axes: int, pos2len: Mapping[int, int]) -> Any:
        x = np.expand_dims(x, tuple(pos2len))
        return np.broadcast_to(x, [pos2len.get(axis, extent) for axis, extent in enumerate(x.shape)])

    def stack_on_zeroth_dimension(self, tensors: Sequence[Any]) -> Any:
        return np.stack(tensors)

    def concat(self, tensors: Sequence[Any], axis: int) -> Any:
        return np.concatenate(tensors, axis)

    def einsum(self, pattern: str, *x: Any) -> Any:
        return np.einsum(pattern, *x)
