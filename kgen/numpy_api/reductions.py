"""NumPy's reductions, statistics and scans."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import kgen
from kgen import Tensor, dtypes, ops
from kgen.frontend.numpy_functions import untraceable
from kgen.numpy_api.dispatch import array, implements, plain
from kgen.numpy_api.elementwise import isclose
from kgen.numpy_api.shapes import atleast_1d
from kgen.ops._arguments import entries, one_axis, some_axes
from kgen.ops._maps import narrowed, put, work_type


def _kept(a: Any, where: Any, neutral: Any) -> Tensor:
    """The array, with a value that has no effect in place of the elements that `where` leaves out."""
    a = array(a)
    return a if where is True else kgen.where(ops.broadcast_to(array(where), a.shape), a, kgen.cast(neutral, a.dtype))


@implements(np.sum)
def sum(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    total = ops.sum(_kept(a, where, 0), axis, dtype, keepdims)
    return total if initial is None else total + kgen.cast(initial, total.dtype)


@implements(np.prod)
def prod(
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Tensor:
    total = ops.prod(_kept(a, where, 1), axis, dtype, keepdims)
    return total if initial is None else total * kgen.cast(initial, total.dtype)


def _extreme(reduce: kgen.Op) -> Any:
    def function(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Tensor:
        if where is not True and initial is None:
            raise kgen.ShapeError(f"np.{reduce.name} with `where` needs `initial`")
        return reduce(_kept(a, where, initial), axis, keepdims, initial)

    return function


max = implements(np.max, np.amax)(_extreme(ops.max))
min = implements(np.min, np.amin)(_extreme(ops.min))


@implements(np.ptp)
def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
    return max(a, axis, keepdims=keepdims) - min(a, axis, keepdims=keepdims)


@implements(np.any)
def any(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Tensor:
    return max(array(a, bool), axis, None, keepdims, False, where)


@implements(np.all)
def all(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Tensor:
    return min(array(a, bool), axis, None, keepdims, True, where)


@implements(np.allclose)
def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Tensor:
    return all(isclose(a, b, rtol, atol, equal_nan))


@implements(np.array_equal)
def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Tensor:
    a, b = array(a1), array(a2)
    if a.shape != b.shape:
        return array(False)
    return all((a == b) | (kgen.isnan(a) & kgen.isnan(b)) if equal_nan else a == b)


@implements(np.isin)
def isin(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    found = any(array(element)[..., None] == array(test_elements).ravel(), -1)
    return ~found if invert else found


@implements(np.count_nonzero)
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Tensor:
    return ops.sum(array(a, bool), axis, None, keepdims)


@implements(np.argmax)
def argmax(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    return ops.argmax(array(a), axis, keepdims)


@implements(np.argmin)
def argmin(a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False) -> Tensor:
    return ops.argmin(array(a), axis, keepdims)


@implements(np.mean)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Tensor:
    a = array(a)
    if where is True:
        return ops.mean(a, axis, dtype, keepdims)
    work = work_type(a.dtype, dtypes.resolve(a.dtype if dtype is None else dtype))
    count = count_nonzero(ops.broadcast_to(array(where), a.shape), axis, keepdims=keepdims)
    result = sum(a, axis, work, None, keepdims, where=where) / count.astype(work)
    return narrowed(result, a) if dtype is None else result.astype(dtype)


def _spread(measure: kgen.Op) -> Any:
    def function(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float | None = None,
    ) -> Tensor:
        return measure(array(a), axis=axis, dtype=dtype, ddof=ddof, keepdims=keepdims, correction=correction)

    return function


var = implements(np.var)(_spread(ops.var))
std = implements(np.std)(_spread(ops.std))


@implements(np.average)
def average(a: Any, axis: Any = None, weights: Any = None, *, keepdims: bool = False) -> Tensor:
    a = array(a)
    if weights is None:
        return mean(a, axis, keepdims=keepdims)
    weights = array(weights)
    if weights.shape != a.shape:
        if axis is None or weights.shape != tuple(a.shape[n] for n in some_axes(axis, a.ndim)):
            raise kgen.ShapeError(f"`weights` of shape {weights.shape} do not fit `axis` {axis} of shape {a.shape}")
        whole = weights[(..., *[None] * (a.ndim - weights.ndim))]
        weights = ops.moveaxis(whole, range(weights.ndim), axis)
    dtype = dtypes.promote([a.dtype, weights.dtype])
    weights = array(weights, dtype if dtypes.is_float(dtype) else work_type(dtype))
    return ops.sum(a * weights, axis, None, keepdims) / ops.sum(weights, axis, None, keepdims)


def _ignoring_nan(reduce: Any) -> Any:
    def function(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
        return reduce(a, axis, dtype, None, keepdims, where=~kgen.isnan(array(a)))

    return function


nansum = implements(np.nansum)(_ignoring_nan(sum))
nanprod = implements(np.nanprod)(_ignoring_nan(prod))
nanmean = implements(np.nanmean)(_ignoring_nan(mean))


def _extreme_number(reduce: Any, neutral: float) -> Any:
    def function(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Tensor:
        a = array(a)
        if not dtypes.is_float(a.dtype):
            return reduce(a, axis, None, keepdims)
        found = reduce(kgen.where(kgen.isnan(a), neutral, a), axis, None, keepdims)
        return kgen.where(all(kgen.isnan(a), axis, None, keepdims), math.nan, found)

    return function


nanmax = implements(np.nanmax)(_extreme_number(max, -math.inf))
nanmin = implements(np.nanmin)(_extreme_number(min, math.inf))


@implements(np.linalg.vector_norm)
def vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Tensor:
    x, ord = array(x), plain(ord)
    if isinstance(ord, str):
        raise kgen.ShapeError(f"`ord` {ord!r} is no norm of vectors")
    sizes = abs(array(x, work_type(x.dtype)))
    if ord == math.inf:
        return narrowed(ops.max(sizes, axis, keepdims, 0), x)
    if ord == -math.inf:
        return narrowed(ops.min(sizes, axis, keepdims), x)
    total = ops.sum(sizes != 0 if ord == 0 else sizes if ord == 1 else sizes**ord, axis, sizes.dtype, keepdims)
    if ord in (0, 1):
        return narrowed(total, x)
    root = total ** (1 / ord)  # As in PyTorch, a vector of zeros gets a gradient of 0.
    return narrowed(kgen.with_gradient(root, lambda: kgen.where(total == 0, 0, root)), x)


@implements(np.linalg.norm)
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    x, ord = array(x), plain(ord)
    count = x.ndim if axis is None else len(entries(axis, "axis"))
    if ord is None or (ord == "fro" and count == 2):
        return vector_norm(x, axis=axis, keepdims=keepdims)
    if count != 1:
        raise untraceable(f"np.linalg.norm of a matrix with ord={ord!r}", "Name one axis, or take ord='fro'.")
    return vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)


@implements(np.cumsum)
def cumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    return ops.cumsum(atleast_1d(a), axis, dtype)


@implements(np.cumprod)
def cumprod(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    return ops.cumprod(atleast_1d(a), axis, dtype)


@implements(np.nancumsum)
def nancumsum(a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Tensor:
    return cumsum(_kept(a, ~kgen.isnan(array(a)), 0), axis, dtype)


def _cumulative(scan: Any, first: int) -> Any:
    def function(
        x: Any, /, *, axis: int | None = None, dtype: Any = None, out: Any = None, include_initial: bool = False
    ) -> Tensor:
        x = atleast_1d(x)
        if axis is None and x.ndim > 1:
            raise kgen.ShapeError(f"`axis` is needed for shape {x.shape}")
        widths = put([(0, 0)] * x.ndim, {one_axis(axis or 0, x.ndim): (int(include_initial), 0)})
        return ops.pad(scan(x, axis, dtype), widths, value=first)

    return function


if hasattr(np, "cumulative_sum"):  # From NumPy 2.1
    implements(np.cumulative_sum)(_cumulative(cumsum, 0))
    implements(np.cumulative_prod)(_cumulative(cumprod, 1))


@implements(np.diff)
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Tensor:
    a = array(a)
    axis = one_axis(axis, a.ndim)
    if n < 0:
        raise kgen.ShapeError(f"`n` must be at least 0, not {n}")
    if n > 0 and (prepend is not None or append is not None):
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [array(part) for part in (prepend, a, append) if part is not None]
        a = ops.concat([part if part.ndim else ops.broadcast_to(part, edge) for part in parts], axis)
    for _ in range(n):
        later, earlier = ops.slice(a, 1, None, axis), ops.slice(a, None, -1, axis)
        a = later != earlier if a.dtype == dtypes.BOOL else later - earlier
    return a
