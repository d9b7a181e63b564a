"""Variances and `logsumexp`. They take PyTorch's arguments, or NumPy's keywords."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops import reductions
from kgen.ops._arguments import Ints, entries, flag, float_type, number, shape_of, some_axes
from kgen.ops._maps import blank, in_type, narrowed, put, widened, work_type
from kgen.ops._signatures import first_also, with_numpy_keywords


def _typical(x: Tensor, axes: Sequence[int]) -> Tensor:
    """The median of the first, middle and last elements along `axes`, which one outlier does not move."""
    out, i = blank(put(x.shape, dict.fromkeys(axes, 1)))
    if any(kgen.Size.same(x.shape[axis], 0) for axis in axes):
        out[i] = kgen.cast(0, x.dtype)
        return out
    a, b, c = (x[put(i, {axis: (x.shape[axis] - 1) * half // 2 for axis in axes})] for half in range(3))
    with kgen.when(functools.reduce(operator.and_, (i[axis] < x.shape[axis] for axis in axes), True)):
        out[i] = kgen.clip(b, kgen.minimum(a, c), kgen.maximum(a, c))
    return kgen.detach(out)


def moments(x: Tensor, axes: Sequence[int], correction: Any = 0) -> tuple[Tensor, Tensor]:
    """The mean and the variance of floats, with the axes kept.

    The squares are of distances from the mean. Those of the values would cancel wherever the mean is large. The mean
    is likewise measured from a typical element, or the rounding of a large sum would make equal values seem spread.
    """
    length = math.prod(x.shape[axis] for axis in axes)
    count = kgen.cast(length, x.dtype)
    origin = _typical(x, axes)
    mean = origin + reductions.sum(x - origin, axes, keepdims=True) / count
    distance = x - mean
    if isinstance(correction, int):
        freedom = kgen.cast(kgen.Size.largest(length - correction, 0), x.dtype)
    else:
        freedom = kgen.maximum(count - kgen.cast(correction, x.dtype), 0)
    return mean, reductions.sum(distance * distance, axes, keepdims=True) / freedom


def _dims(x: Tensor, dim: Ints | None) -> list[int]:
    """The axes that PyTorch means by `dim`: an empty list is all of them, and one number has an axis 0."""
    rank = len(shape_of(x))
    return some_axes(dim if entries(dim, "dim") else None, rank or 1, "dim")[:rank]


def _reduced(result: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    return result if keep else result.reshape([n for axis, n in enumerate(result.shape) if axis not in axes])


def _pytorch_variance(x: Tensor, dim: Any, unbiased: Any, keepdim: bool, correction: Any) -> Tensor:
    if isinstance(dim, bool) and unbiased is None:
        dim, unbiased = None, dim
    if unbiased is not None and correction is not None:
        raise kgen.NotationError("give only one of `unbiased` and `correction`")
    if correction is None:
        correction = int(unbiased is None or flag(unbiased, "unbiased"))
    axes = _dims(x, dim)
    _, variance = moments(in_type(x, work_type(x.dtype)), axes, number(correction, "correction"))
    return _reduced(variance, axes, flag(keepdim, "keepdim"))


def _numpy_variance(x: Tensor, axis: Ints | None, dtype: Any, ddof: Any, keepdims: bool, correction: Any) -> Tensor:
    if correction is not None and ddof != 0:
        raise kgen.NotationError("give only one of `ddof` and `correction`")
    axes = some_axes(axis, len(shape_of(x)))
    work = work_type(x.dtype, x.dtype if dtype is None else float_type(dtype, "dtype"))
    correction = number(ddof, "ddof") if correction is None else number(correction, "correction")
    return _reduced(moments(in_type(x, work), axes, correction)[1], axes, flag(keepdims, "keepdims"))


def _root(variance: Tensor) -> Tensor:
    """As in PyTorch, values that are all equal get a gradient of 0."""
    root = kgen.sqrt(variance)
    return kgen.with_gradient(root, lambda: kgen.where(variance == 0, 0, root))


def _rounded(result: Tensor, x: Tensor, dtype: Any) -> Tensor:
    return narrowed(result, x) if dtype is None else result.astype(float_type(dtype, "dtype"))


def _numpy_var(
    x: Tensor,
    axis: Ints | None = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Tensor:
    return _rounded(_numpy_variance(x, axis, dtype, ddof, keepdims, correction), x, dtype)


def _numpy_std(
    x: Tensor,
    axis: Ints | None = None,
    dtype: Any = None,
    *,
    ddof: float = 0,
    keepdims: bool = False,
    correction: float | None = None,
) -> Tensor:
    return _rounded(_root(_numpy_variance(x, axis, dtype, ddof, keepdims, correction)), x, dtype)


@kgen.op
@first_also("input")
@with_numpy_keywords(_numpy_var)
def var(
    x: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, in the type that `mean` gives. As in PyTorch, it divides by one less than the count.

    With any of NumPy's keywords `axis`, `dtype`, `ddof` and `keepdims` it is `np.var`, which divides by the count.

    `in: [H, W]; _sum[y] += in[y, x]; _sq[y] += (in[y, x] - _sum[y] / W) ** 2; out[y] = _sq[y] / (W - 1)`

    >>> ops.var(np.float32([1, 3]), dim=0).tolist(), ops.var(np.float32([1, 3]), axis=0).tolist()
    (2.0, 1.0)
    """
    return narrowed(_pytorch_variance(x, dim, unbiased, keepdim, correction), x)


@kgen.op
@first_also("input")
@with_numpy_keywords(_numpy_std)
def std(
    x: Tensor,
    dim: Ints | None = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The standard deviation, with the arguments of `var`: `out[y] = sqrt(var[y])`.

    >>> ops.std(np.float32([[1, 3, 5]]), dim=1).tolist(), ops.std(np.float32([[1, 5]]), axis=1).tolist()
    ([2.0], [2.0])
    """
    return narrowed(_root(_pytorch_variance(x, dim, unbiased, keepdim, correction)), x)


def _logsumexp(x: Tensor, axes: Sequence[int], keep: bool) -> Tensor:
    values = widened(x)
    top, at, i = reductions.target(values, axes, True)
    top.max[at] = values[i]
    top = kgen.detach(top)
    total = reductions.sum(kgen.exp(values - kgen.where(kgen.isinf(top), 0, top)), axes, keepdims=True)
    return narrowed(_reduced(kgen.log(total) + top, axes, keep), x)


def _scipy_logsumexp(x: Tensor, axis: Ints | None = None, *, keepdims: bool = False) -> Tensor:
    return _logsumexp(x, some_axes(axis, len(shape_of(x))), flag(keepdims, "keepdims"))


@kgen.op
@first_also("input")
@with_numpy_keywords(_scipy_logsumexp)
def logsumexp(x: Tensor, dim: Ints | None = None, keepdim: bool = False) -> Tensor:
    """The logarithm of a sum of exponentials, without overflow. It takes `axis` and `keepdims` too.

    `_top[y] max= in[y, x]; _sum[y] += exp(in[y, x] - _top[y]); out[y] = log(_sum[y]) + _top[y]`

    >>> ops.logsumexp(np.float32([[1000, -np.inf], [-np.inf, -np.inf]]), 1).tolist()
    [1000.0, -inf]
    """
    return _logsumexp(x, _dims(x, dim), flag(keepdim, "keepdim"))
