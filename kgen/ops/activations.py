"""Activations. All but the clamps compute 16-bit floats in float32 and round once, and give float32 for integers."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import kgen
from kgen import Tensor
from kgen.ops._arguments import choice, flag, is_single, number, shape_of
from kgen.ops._maps import narrowed, promotes_to_float64, widened
from kgen.ops._signatures import first_also

_SIXTH = 1 / 6


def _result(value: Tensor, x: Tensor, inplace: bool) -> Tensor:
    """An activation of `x`, rounded to its type if that is a float, and with `inplace` stored in it."""
    result = narrowed(value, x)
    if not flag(inplace, "inplace"):
        return result
    if result.dtype != x.dtype:
        raise kgen.DTypeError(f"`inplace` cannot store a result of {result.dtype.name} in {x.dtype.name}")
    x[...] = result
    return x


def _is_plain_int(bound: Any) -> bool:
    return isinstance(bound, int) and not isinstance(bound, kgen.Size)


def _clip_type(own: np.dtype[Any], low: Any, high: Any) -> np.dtype[Any]:
    """The type that holds both the elements that `clip` lets through and the bounds that replace the others."""
    typed = [kgen.cast(0, "float32") if isinstance(bound, float) else bound for bound in (low, high)]
    types = [own, *(bound.dtype for bound in typed if hasattr(bound, "dtype"))]
    if own.kind in "iu":
        # If the whole type lies beyond a bound, every element becomes that bound.
        if _is_plain_int(high) and high < np.iinfo(own).min:
            return _holding(own, high)
        if _is_plain_int(low) and low > np.iinfo(own).max:
            return _holding(own, min(low, high) if _is_plain_int(high) else low)
    return np.dtype("float64") if promotes_to_float64(*types) else own


def _holding(own: np.dtype[Any], bound: int) -> np.dtype[Any]:
    """The narrowest type that holds `bound` and every value of the integer type `own`."""
    for name in ("int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64"):
        if np.can_cast(own, name) and np.iinfo(name).min <= bound <= np.iinfo(name).max:
            return np.dtype(name)
    return np.dtype("float64")


def _bound(bound: Any, dtype: np.dtype[Any]) -> Any:
    """A bound of any size, as one with the same effect on elements of `dtype`."""
    if not _is_plain_int(bound) or dtype.kind == "b":
        return bound
    if dtype.kind in "iu":
        return min(max(bound, np.iinfo(dtype).min), np.iinfo(dtype).max)
    if abs(bound) > float(np.finfo("float64").max):
        return math.inf if bound > 0 else -math.inf
    return float(bound)


@kgen.op
def clip(x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
    """Holds values between two bounds, either of which may be None: `out[i] = clip(in[i], low, high)`.

    A bound may lie outside an integer type. If every element has to become that bound, the type widens to hold it.

    >>> ops.clip(np.array([-5, 2, 9]), 0, 4).tolist()
    [0, 2, 4]
    """
    shape_of(x)
    for name, bound in (("min", min), ("max", max)):
        if bound is not None and not isinstance(bound, Tensor):
            number(bound, name)
    dtype = _clip_type(x.dtype, min, max)
    low, high = _bound(min, dtype), _bound(max, dtype)
    return kgen.with_gradient(kgen.clip(x.astype(dtype), low, high), lambda: _chosen(x, low, high))


def _chosen(x: Tensor, low: Any, high: Any) -> Tensor:
    """`clip` as a choice, which gives `x` all the gradient of a tie."""
    raised = x if low is None else kgen.where(x >= low, x, low)
    return raised if high is None else kgen.where(raised <= high, raised, high)


def _flat_from(clipped: Tensor, x: Tensor, low: float, high: float | None = None) -> Tensor:
    """`x` as it has been clipped, with no gradient at the bounds themselves, as in PyTorch's activations."""
    return kgen.with_gradient(
        clipped, lambda: kgen.where(~(x <= low) if high is None else (x > low) & (x < high), x, 0)
    )


@kgen.op
@first_also("input")
def relu(x: Tensor, inplace: bool = False) -> Tensor:
    """`out[i] = max(in[i], 0)`

    >>> ops.relu(np.array([-1, 2])).tolist()
    [0, 2]
    """
    return _result(_flat_from(clip(x, 0), x, 0), x, inplace)


@kgen.op
@first_also("input")
def relu6(x: Tensor, inplace: bool = False) -> Tensor:
    """`out[i] = clip(in[i], 0, 6)`

    >>> ops.relu6(np.array([-1, 2, 9])).tolist()
    [0, 2, 6]
    """
    return _result(_flat_from(clip(x, 0, 6), x, 0, 6), x, inplace)


@kgen.op
@first_also("input")
def leaky_relu(x: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """`out[i] = in[i] if in[i] > 0 else in[i] * slope`. An array of slopes broadcasts, as in ONNX's PRelu.

    >>> ops.leaky_relu(np.float32([-4, 2]), 0.25).tolist()
    [-1.0, 2.0]
    """
    v = widened(x)
    slope = negative_slope if isinstance(negative_slope, Tensor) else number(negative_slope, "negative_slope")
    return _result(kgen.where(v > 0, v, v * kgen.cast(slope, v.dtype)), x, inplace)


@kgen.op
@first_also("input")
def prelu(x: Tensor, weight: Tensor) -> Tensor:
    """One slope, or one for each channel on axis 1: `out[n, c] = in[n, c] if in[n, c] > 0 else in[n, c] * weight[c]`.

    >>> ops.prelu(np.float32([[[-4, -8], [-4, 2]]]), np.float32([0.25, 0.5])).tolist()
    [[[-1.0, -2.0], [-2.0, 2.0]]]
    """
    channels = x.shape[1] if len(shape_of(x)) > 1 else 1
    shape_of(weight, name="weight")
    if is_single(weight, channels):
        return leaky_relu(x, weight.reshape(()))
    if weight.shape != (channels,):
        raise kgen.ShapeError(f"`weight` needs one slope or {channels}, for axis 1 of {x.shape}, not {weight.shape}")
    return leaky_relu(x, weight.reshape(channels, *[1] * (x.ndim - 2)))


@kgen.op
@first_also("input")
def elu(x: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`out[i] = alpha * (exp(in[i]) - 1) if in[i] < 0 else in[i]`

    >>> ops.elu(np.float32([-np.inf, 2])).tolist()
    [-1.0, 2.0]
    """
    v = widened(x)
    t = kgen.tanh(v / 2)  # exp(v) - 1 is 2t / (1 - t), which does not cancel near 0.
    scale = kgen.cast(number(alpha, "alpha"), v.dtype)
    value = kgen.where(v < 0, scale * (2 * t / (1 - t)), v)
    return _result(kgen.with_gradient(value, lambda: kgen.where(v <= 0, scale * kgen.expm1(v), v)), x, inplace)


def _bounded_sigmoid(v: Tensor) -> Tensor:
    """A form in which nothing overflows, so that its derivatives hold in both tails. They need no further division."""
    small = kgen.exp(kgen.where(v < 0, v, -v))
    return kgen.where(v < 0, small, 1) * (1 / (1 + small))


@kgen.op
@first_also("input")
def sigmoid(x: Tensor) -> Tensor:
    """`out[i] = 1 / (1 + exp(-in[i]))`

    >>> ops.sigmoid(np.float32([-200, 0, 200])).tolist()
    [0.0, 0.5, 1.0]
    """
    v = widened(x)
    return narrowed(kgen.with_gradient(1 / (1 + kgen.exp(-v)), lambda: _bounded_sigmoid(v)), x)


@kgen.op
@first_also("input")
def tanh(x: Tensor) -> Tensor:
    """`out[i] = tanh(in[i])`

    >>> ops.tanh(np.float32([0, np.inf])).tolist()
    [0.0, 1.0]
    """
    return narrowed(kgen.tanh(widened(x)), x)


@kgen.op
@first_also("input")
def silu(x: Tensor, inplace: bool = False) -> Tensor:
    """`out[i] = in[i] / (1 + exp(-in[i]))`

    >>> ops.silu(np.float32([0, 200])).tolist()
    [0.0, 200.0]
    """
    v = widened(x)
    return _result(kgen.with_gradient(v / (1 + kgen.exp(-v)), lambda: v * _bounded_sigmoid(v)), x, inplace)


@kgen.op
@first_also("input")
def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """`out[i] = in[i] / 2 * (1 + erf(in[i] / sqrt(2)))`, or its usual approximation with `approximate="tanh"`.

    >>> ops.gelu(np.float32([0, 20])).tolist()
    [0.0, 20.0]
    """
    v = widened(x)
    if choice(approximate, "approximate", "none", "tanh") == "tanh":
        step = kgen.tanh(math.sqrt(2 / math.pi) * (v + 0.044715 * v * v * v))
    else:
        step = kgen.erf(v * math.sqrt(0.5))
    return narrowed(0.5 * v * (1 + step), x)


@kgen.op
@first_also("input")
def hardsigmoid(x: Tensor, alpha: float = _SIXTH, beta: float = 0.5, inplace: bool = False) -> Tensor:
    """`out[i] = clip(alpha * in[i] + beta, 0, 1)`. The defaults are PyTorch's; ONNX's `alpha` is 0.2.

    True or False in the second place is `inplace`, as in PyTorch.

    >>> ops.hardsigmoid(np.float32([-4, 0, 4])).tolist()
    [0.0, 0.5, 1.0]
    """
    slope, inplace = (_SIXTH, alpha) if isinstance(alpha, bool) else (alpha, inplace)
    v = widened(x)
    line = kgen.cast(number(slope, "alpha"), v.dtype) * v + kgen.cast(number(beta, "beta"), v.dtype)
    return _result(_flat_from(kgen.clip(line, 0, 1), line, 0, 1), x, inplace)


@kgen.op
@first_also("input")
def hardswish(x: Tensor, inplace: bool = False) -> Tensor:
    """`out[i] = in[i] * clip(in[i] + 3, 0, 6) / 6`

    >>> ops.hardswish(np.float32([-1.5, 4])).tolist()
    [-0.375, 4.0]
    """
    v = widened(x)
    return _result(v * _flat_from(kgen.clip(v + 3, 0, 6), v, -3, 3) / 6, x, inplace)


def _log1p_exp(v: Tensor) -> Tensor:
    return kgen.with_gradient(kgen.maximum(v, 0) + kgen.log1p(kgen.exp(-abs(v))), lambda: kgen.logaddexp(v, 0))


@kgen.op
@first_also("input")
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    """`out[i] = in[i] if beta * in[i] > threshold else log(1 + exp(beta * in[i])) / beta`

    It is computed in a form that neither overflows nor loses small results.

    >>> ops.softplus(np.float32([-200, 200])).tolist()
    [0.0, 200.0]
    """
    v = widened(x)
    steepness, limit = kgen.cast(number(beta, "beta"), v.dtype), kgen.cast(number(threshold, "threshold"), v.dtype)
    if _is_plain_int(beta) and beta == 1:
        return narrowed(kgen.where(v > limit, v, _log1p_exp(v)), x)
    return narrowed(kgen.where(v * steepness > limit, v, _log1p_exp(v * steepness) / steepness), x)


@kgen.op
@first_also("input")
def mish(x: Tensor, inplace: bool = False) -> Tensor:
    """`out[i] = in[i] * tanh(log(1 + exp(in[i])))`

    >>> ops.mish(np.float32([0, 200])).tolist()
    [0.0, 200.0]
    """
    v = widened(x)
    return _result(v * kgen.tanh(_log1p_exp(v)), x, inplace)
