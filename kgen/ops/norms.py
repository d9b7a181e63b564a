"""Normalization layers, as in PyTorch. They compute 16-bit floats in float32 and round once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import kgen
from kgen import Tensor
from kgen.ops import reductions
from kgen.ops._arguments import Ints, flag, integer, integers, number, quotient, shape_of
from kgen.ops._maps import in_type, narrowed, put, work_type
from kgen.ops._signatures import first_also
from kgen.ops.statistics import moments


def _floats(x: Tensor, least_rank: int = 0) -> Tensor:
    shape_of(x, least_rank)
    return in_type(x, work_type(x.dtype))


def _last_axes(x: Tensor, normalized_shape: Ints) -> range:
    shape = integers(normalized_shape, "normalized_shape")
    if not shape or x.shape[-len(shape) :] != shape:
        raise kgen.ShapeError(f"`normalized_shape` {shape} must be one or more of the last extents of {x.shape}")
    return range(x.ndim - len(shape), x.ndim)


def _parameter(given: Any, name: str, shape: Sequence[int], dtype: Any, spread: Sequence[int] | None = None) -> Any:
    """An optional array that must have `shape`, as `dtype`, and in the shape `spread` in which it broadcasts."""
    if given is None:
        return None
    if shape_of(given, name=name) != tuple(shape):
        raise kgen.ShapeError(f"`{name}` must have shape {tuple(shape)}, not {given.shape}")
    return in_type(given if spread is None else given.reshape(spread), dtype)


def _inverse_root(square: Tensor, eps: Any) -> Tensor:
    """It is taken once for each row, so that an element needs a product and no quotient."""
    return 1 / kgen.sqrt(square + kgen.cast(number(eps, "eps"), square.dtype))


def _affine(x: Tensor, weight: Tensor | None, bias: Tensor | None = None) -> Tensor:
    x = x if weight is None else x * weight
    return x if bias is None else x + bias


@kgen.op
@first_also("input")
def layer_norm(
    x: Tensor, normalized_shape: Ints, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Gives the last axes, of `normalized_shape`, mean 0 and variance 1.

    `out[y, x] = (in[y, x] - mean[y]) / sqrt(var[y] + eps) * weight[x] + bias[x]`

    >>> ops.layer_norm(np.float32([[1, 5], [30, 10]]), 2, eps=0.0).tolist()
    [[-1.0, 1.0], [1.0, -1.0]]
    """
    v = _floats(x)
    axes = _last_axes(x, normalized_shape)
    shape = x.shape[axes.start :]
    gain, offset = _parameter(weight, "weight", shape, v.dtype), _parameter(bias, "bias", shape, v.dtype)
    mean, variance = moments(v, axes)
    return narrowed(_affine((v - mean) * _inverse_root(variance, eps), gain, offset), x)


@kgen.op
@first_also("input")
def rms_norm(x: Tensor, normalized_shape: Ints, weight: Tensor | None = None, eps: float | None = None) -> Tensor:
    """Divides the last axes by their root mean square. `eps` defaults to the epsilon of the type it computes in.

    `in: [H, W]; _sum[y] += in[y, x] ** 2; out[y, x] = in[y, x] / sqrt(_sum[y] / W + eps) * weight[x]`

    >>> ops.rms_norm(np.float32([[4, -4]]), 2, np.float32([1, 3])).tolist()
    [[1.0, -3.0]]
    """
    v = _floats(x)
    axes = _last_axes(x, normalized_shape)
    gain = _parameter(weight, "weight", x.shape[axes.start :], v.dtype)
    square = reductions.mean(v * v, axes, keepdims=True)
    return narrowed(_affine(v * _inverse_root(square, np.finfo(v.dtype).eps if eps is None else eps), gain), x)


@kgen.op
@first_also("input")
def group_norm(
    x: Tensor, num_groups: int, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """Gives each group of channels in each sample mean 0 and variance 1. The channels are axis 1.

    `out[n, c, x] = (in[n, c, x] - mean[n, c // K]) / sqrt(var[n, c // K] + eps) * weight[c] + bias[c]`

    >>> ops.group_norm(np.float32([[1, 5, 30, 10]]), 2, eps=0.0).tolist()
    [[-1.0, 1.0, 1.0, -1.0]]
    """
    v, groups = _floats(x, 2), integer(num_groups, "num_groups", least=1)
    samples, channels, *spatial = x.shape
    split = groups, quotient(channels, groups, "num_groups", "the number of channels")
    gain, offset = (
        _parameter(given, name, [channels], v.dtype, (*split, *[1] * len(spatial)))
        for given, name in ((weight, "weight"), (bias, "bias"))
    )
    grouped = v.reshape(samples, *split, *spatial)
    mean, variance = moments(grouped, range(2, grouped.ndim))
    scale = _affine(_inverse_root(variance, eps), gain)
    return narrowed(_affine(grouped - mean, scale, offset).reshape(x.shape), x)


def _track(running: Tensor, name: str, latest: Tensor, momentum: Any) -> None:
    """Moves a running statistic towards that of a batch, in place."""
    if running.dtype.kind in "biu":
        raise kgen.DTypeError(f"`{name}` is updated, so it must be of a floating-point type, not {running.dtype.name}")
    work = work_type(running.dtype, latest.dtype)
    share = kgen.cast(number(momentum, "momentum"), work)
    latest = kgen.detach(latest)
    running[...] = ((1 - share) * in_type(running, work) + share * latest.reshape(running.shape)).astype(running.dtype)


@kgen.op
@first_also("input")
def batch_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Normalizes each channel, on axis 1, by its running statistics.

    With `training` it uses those of `x`, and any running ones move towards them, in place.

    `out[n, c] = (in[n, c] - mean[c]) / sqrt(var[c] + eps) * weight[c] + bias[c]`

    >>> ops.batch_norm(np.float32([[5, 5]]), np.float32([1, 3]), np.float32([4, 16]), eps=0.0).tolist()
    [[2.0, 0.5]]
    """
    if len(shape_of(x)) == 1 and x.shape[0] == 0:
        return narrowed(_floats(x), x)
    v = _floats(x, 2)
    given = {"running_mean": running_mean, "running_var": running_var, "weight": weight, "bias": bias}
    spread = put([1] * x.ndim, {1: x.shape[1]})
    mean, variance, gain, offset = (_parameter(a, name, x.shape[1:2], v.dtype, spread) for name, a in given.items())
    if (mean is None) != (variance is None) or (mean is None and not flag(training, "training")):
        raise kgen.ShapeError("give both `running_mean` and `running_var`, or with `training` neither")
    if flag(training, "training"):
        axes = [0, *range(2, x.ndim)]
        count = math.prod(x.shape[axis] for axis in axes)
        if count == 1:
            raise kgen.ShapeError(f"`training` needs more than one value for each channel, not shape {x.shape}")
        mean, variance = moments(v, axes)
        if running_mean is not None and running_var is not None and count > 0:
            unbiased = variance * (kgen.cast(count, v.dtype) / kgen.cast(count - 1, v.dtype))
            _track(running_mean, "running_mean", mean, momentum)
            _track(running_var, "running_var", unbiased, momentum)
    return narrowed(_affine(v - mean, _affine(_inverse_root(variance, eps), gain), offset), x)
