"""Reductions over whole axes, and the operators that read one back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops._arguments import Ints, element, element_type, float_type, is_wide_integer, one_axis, shape_of, some_axes
from kgen.ops._maps import difference, in_type, narrowed, put, widened, work_type
from kgen.ops._signatures import first_also
from kgen.ops.axes import reshape


def _kept(entries: Sequence[Any], axes: Sequence[int], keepdims: bool, stand_in: int) -> tuple[Any, ...]:
    """Extents or subscripts after a reduction over `axes`."""
    return tuple(stand_in if a in axes else entry for a, entry in enumerate(entries) if keepdims or a not in axes)


def target(x: Tensor, axis: Ints | None, keepdims: bool, dtype: Any = None) -> tuple[Tensor, Any, Any]:
    """The tensor to reduce into, the subscripts to write it at, and the indices of `x`."""
    axes, i = some_axes(axis, len(shape_of(x))), kgen.indices(x.shape)
    return kgen.tensor(_kept(x.shape, axes, keepdims, 1), dtype), _kept(i, axes, keepdims, 0), i


def _require_elements(x: Tensor, axis: Ints | None, what: str) -> None:
    if any(x.shape[a] == 0 for a in some_axes(axis, x.ndim)):
        raise kgen.ShapeError(f"`axis` {axis} of shape {x.shape} is empty, so it has no {what}")


@kgen.op
def sum(x: Tensor, axis: Ints | None = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """Adds over some axes, by default all, in the type that `np.sum` gives: `out[y] += in[y, x]`.

    >>> ops.sum(np.uint8([[200, 200], [1, 2]]), -1).tolist()
    [400, 3]
    """
    out, at, i = target(x, axis, keepdims, None if dtype is None else element_type(dtype))
    out[at] += x[i] if dtype is None else x[i].astype(element_type(dtype))
    return out


@kgen.op
def prod(x: Tensor, axis: Ints | None = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """Multiplies over some axes, by default all: `out[y] *= in[y, x]`.

    >>> ops.prod(np.array([[2, 3], [4, 5]]), 0).tolist()
    [8, 15]
    """
    out, at, i = target(x, axis, keepdims, None if dtype is None else element_type(dtype))
    out[at] *= x[i] if dtype is None else x[i].astype(element_type(dtype))
    return out


@kgen.op
def mean(x: Tensor, axis: Ints | None = None, dtype: Any = None, keepdims: bool = False) -> Tensor:
    """The average: `in: [H, W]; _sum[y] += in[y, x]; out[y] = _sum[y] / W`.

    Integers of 32 or 64 bits give float64, and narrower ones float32.

    >>> ops.mean(np.uint8([[200, 201], [1, 2]]), -1).tolist()
    [200.5, 1.5]
    """
    count = math.prod(x.shape[a] for a in some_axes(axis, len(shape_of(x))))
    dtype = None if dtype is None else float_type(dtype, "dtype")
    work = "float64" if x.dtype == "float64" else work_type(x.dtype if dtype is None else dtype)
    average = sum(in_type(x, work), axis, None, keepdims) / kgen.cast(count, work)
    return narrowed(average, x) if dtype is None else average.astype(dtype)


@kgen.op
def max(x: Tensor, axis: Ints | None = None, keepdims: bool = False, initial: float | None = None) -> Tensor:
    """The greatest, or NaN if there is one: `out[y] max= in[y, x]`. An empty axis needs `initial`.

    >>> ops.max(np.array([[1, 7], [5, 2]]), 0).tolist()
    [5, 7]
    """
    out, at, i = target(x, axis, keepdims)
    out.max[at] = x[i]
    if initial is not None:
        return kgen.maximum(out, element(initial, x.dtype, "initial"))
    _require_elements(x, axis, "maximum without `initial`")
    return out


@kgen.op
def min(x: Tensor, axis: Ints | None = None, keepdims: bool = False, initial: float | None = None) -> Tensor:
    """The least, or NaN if there is one: `out[y] min= in[y, x]`. An empty axis needs `initial`.

    >>> ops.min(np.array([[1, 7], [5, 2]]), 0).tolist()
    [1, 2]
    """
    out, at, i = target(x, axis, keepdims)
    out.min[at] = x[i]
    if initial is not None:
        return kgen.minimum(out, element(initial, x.dtype, "initial"))
    _require_elements(x, axis, "minimum without `initial`")
    return out


def _place_of(extreme: kgen.Op, x: Tensor, axis: int | None, keepdims: bool, last: bool) -> Tensor:
    if axis is None:
        return _place_of(extreme, reshape(x, -1), 0, False, last).reshape((1,) * x.ndim if keepdims else ())
    axis = one_axis(axis, len(shape_of(x)))
    _require_elements(x, axis, f"arg{extreme.name}")
    best = extreme(x, axis, True)
    out, at, i = target(x, axis, keepdims, "int64")
    with kgen.when((x[i] == best[put(i, {axis: 0})]) | kgen.isnan(x[i])):
        (out.max if last else out.min)[at] = i[axis]
    return out


@kgen.op
def argmax(x: Tensor, axis: int | None = None, keepdims: bool = False, select_last_index: bool = False) -> Tensor:
    """Where the first maximum or NaN is: `_top[y] max= in[y, x]; out[y] min= x if in[y, x] == _top[y]`.

    >>> ops.argmax(np.array([[1, 7, 7], [5, 2, 0]]), 1).tolist()
    [1, 0]
    """
    return _place_of(max, x, axis, keepdims, select_last_index)


@kgen.op
def argmin(x: Tensor, axis: int | None = None, keepdims: bool = False, select_last_index: bool = False) -> Tensor:
    """Where the first minimum or NaN is: `_low[y] min= in[y, x]; out[y] min= x if in[y, x] == _low[y]`.

    >>> ops.argmin(np.array([[1, 7, 1], [5, 2, 0]]), 1).tolist()
    [0, 2]
    """
    return _place_of(min, x, axis, keepdims, select_last_index)


def _softmax_arguments(x: Tensor, axis: Ints | None, dtype: Any, dim: int | None) -> tuple[Tensor, Ints | None]:
    """`x` as `dtype`, and the axes that `axis` or `dim` names. As in PyTorch, one number counts as a row."""
    rank = len(shape_of(x))
    if dim is not None:
        if axis != -1:
            raise kgen.ShapeError("give only one of `axis` and `dim`")
        axis = one_axis(dim, rank or 1, "dim")
    return x if dtype is None else x.astype(float_type(dtype, "dtype")), None if rank == 0 and axis in (0, -1) else axis


def _below_top(x: Tensor, axis: Ints | None) -> Tensor:
    v = x if is_wide_integer(x.dtype) else widened(x)
    top, at, i = target(v, axis, True)
    top.max[at] = v[i]
    return difference(v, top, "float32") if is_wide_integer(x.dtype) else v - kgen.detach(top)


@kgen.op
@first_also("input")
def softmax(x: Tensor, axis: Ints | None = -1, dtype: Any = None, *, dim: int | None = None) -> Tensor:
    """Exponentials that sum to 1. `dim` is PyTorch's name for `axis`, and `x` is first converted to any `dtype`.

    `_top[y] max= in[y, x]; _sum[y] += exp(in[y, x] - _top[y]); out[y, x] = exp(in[y, x] - _top[y]) / _sum[y]`

    >>> ops.softmax(np.float32([1000, 1000, -np.inf])).tolist()
    [0.5, 0.5, 0.0]
    """
    x, axis = _softmax_arguments(x, axis, dtype, dim)
    weights = kgen.exp(_below_top(x, axis))
    # A division would be repeated for each element, and takes a slow path for the tiny ones.
    return narrowed(weights * (1 / sum(weights, axis, keepdims=True)), x)


@kgen.op
@first_also("input")
def log_softmax(x: Tensor, axis: Ints | None = -1, dtype: Any = None, *, dim: int | None = None) -> Tensor:
    """The logarithm of `softmax`, with its `_top` and `_sum`: `out[y, x] = in[y, x] - _top[y] - log(_sum[y])`.

    >>> ops.log_softmax(np.float32([0, -1000])).tolist()
    [0.0, -1000.0]
    """
    x, axis = _softmax_arguments(x, axis, dtype, dim)
    shifted = _below_top(x, axis)
    # The 1 of the greatest element stays out of the sum, where it would swamp a tiny remainder.
    rest = sum(kgen.where(shifted == 0, 0, kgen.exp(shifted)), axis, keepdims=True)
    ties = sum(shifted == 0, axis, shifted.dtype, keepdims=True) - 1
    total = kgen.with_gradient(kgen.log1p(rest + ties), lambda: kgen.log(sum(kgen.exp(shifted), axis, keepdims=True)))
    return narrowed(shifted - total, x)
