"""NumPy's functions that make an array like another. Those with `like=` come here when that is a tensor."""

from __future__ import annotations

from typing import Any

import numpy as np

import kgen
from kgen import Size, Tensor, ops
from kgen.numpy_api.dispatch import array, implements, plain
from kgen.ops._arguments import integer
from kgen.ops._maps import blank


@implements(np.full)
def full(shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", device: Any = None) -> Tensor:
    if isinstance(fill_value, int | float | kgen.Value):  # A number is converted with all its digits.
        value = kgen.cast(fill_value, dtype) if dtype is not None else fill_value
        return kgen.tensor(plain(shape), dtype, value).copy()
    return ops.broadcast_to(array(fill_value, dtype), plain(shape))


@implements(np.full_like)
def full_like(
    a: Tensor, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Tensor:
    a = array(a)
    return full(a.shape if shape is None else shape, fill_value, a.dtype if dtype is None else dtype)


def _filled(value: int) -> Any:
    def function(shape: Any, dtype: Any = None, order: str = "C", device: Any = None) -> Tensor:
        return full(shape, value, "float64" if dtype is None else dtype)

    return function


def _filled_like(value: int) -> Any:
    def function(a: Tensor, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None) -> Tensor:
        return full_like(a, value, dtype, shape=shape)

    return function


zeros, ones = implements(np.zeros, np.empty)(_filled(0)), implements(np.ones)(_filled(1))
zeros_like = implements(np.zeros_like, np.empty_like)(_filled_like(0))
ones_like = implements(np.ones_like)(_filled_like(1))


@implements(np.copy)
def copy(a: Tensor, order: str = "K", subok: bool = False) -> Tensor:
    return _own(array(a))


@implements(np.asarray, np.asanyarray, np.ascontiguousarray)
def asarray(a: Any, dtype: Any = None) -> Tensor:
    return array(a, dtype)


@implements(np.array)
def new_array(object: Any, dtype: Any = None) -> Tensor:
    return _own(array(object, dtype))


def _own(tensor: Tensor) -> Tensor:
    """A copy that is an array, even of a number."""
    twin = tensor.copy()
    twin._is_scalar = False
    return twin


@implements(np.arange)
def arange(*bounds: Any, dtype: Any = None) -> Tensor:
    bounds = plain(bounds)
    if not all(isinstance(bound, int | np.integer) for bound in bounds):
        return kgen.constant(np.arange(*bounds, dtype=dtype))
    start, stop, step = (integer(bound, "np.arange") for bound in (*[0][: len(bounds) == 1], *bounds, 1)[:3])
    out, (i,) = blank([Size.largest(-((start - stop) // step), 0)], dtype)
    out[i] = start + step * i
    return out.copy()
