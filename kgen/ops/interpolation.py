"""PyTorch's `interpolate`: one pass for each axis, with tables of positions and weights."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import kgen
from kgen import Tensor
from kgen.ops import _taps
from kgen.ops._arguments import Ints, choice, entries, flag, integers, is_float, number, shape_of
from kgen.ops._maps import blank, narrowed, put, widened
from kgen.ops._signatures import first_also

#: For each mode, the numbers of spatial axes that it takes.
_MODES = {
    "nearest": (1, 2, 3),
    "nearest-exact": (1, 2, 3),
    "area": (1, 2, 3),
    "linear": (1,),
    "bilinear": (2,),
    "trilinear": (3,),
    "bicubic": (2,),
    "lanczos": (2,),
}
#: The greatest height plus width of a result for which PyTorch takes its kernel for small images.
_SMALL_IMAGE = 128


def _check_mode(x: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if len(shape_of(x)) - 2 not in _MODES[choice(mode, "mode", *_MODES)]:
        ranks = " or ".join(str(count + 2) for count in _MODES[mode])
        raise kgen.ShapeError(f"`mode` {mode!r} takes {ranks} axes, N and C first, not shape {x.shape}")
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise kgen.NotationError(f"`align_corners` does not go with mode {mode!r}")
    if flag(antialias, "antialias") and mode not in _taps.FILTERS:
        raise kgen.NotationError(f"`antialias` does not go with mode {mode!r}")
    if mode == "lanczos" and (align_corners or not antialias):
        raise kgen.NotationError("mode 'lanczos' needs `antialias`, and does not go with `align_corners`")
    if not (is_float(x.dtype) or mode.startswith("nearest") or (x.dtype == "uint8" and mode in _taps.FILTERS)):
        advice = "Cast it to a float, or use resize(), which blends integers of any type."
        raise kgen.DTypeError(f"`mode` {mode!r} does not take {x.dtype.name}", advice=advice)


def _targets(
    old: Sequence[int], size: Ints | None, scale_factor: Any, least: int
) -> tuple[Sequence[int], Sequence[float | None]]:
    """The extents of the result, and the scale factors if they were given."""
    if (size is None) == (scale_factor is None):
        raise kgen.ShapeError("give exactly one of `size` and `scale_factor`")
    if size is not None:
        return [int(extent) for extent in integers(size, "size", len(old), least)], [None] * len(old)
    factors = [float(number(factor, "scale_factor")) for factor in entries(scale_factor, "scale_factor", len(old))]
    if not all(least <= extent * factor < math.inf for extent, factor in zip(old, factors)):
        raise kgen.ShapeError(f"`scale_factor` {factors} gives no usable size from extents {tuple(old)}")
    return [int(extent * factor) for extent, factor in zip(old, factors)], factors


def _is_even(sources: np.ndarray, extent: int) -> bool:
    return np.array_equal(sources, np.arange(len(sources)) * extent // len(sources))


def _looked_up(sources: np.ndarray, place: Any, extent: int) -> Any:
    """`sources[place]`. A table that only repeats or skips elements becomes a formula, which is faster."""
    if _is_even(sources, extent):
        common = math.gcd(extent, len(sources))
        return extent // common * place // (len(sources) // common)
    return kgen.clip(kgen.constant(sources)[place], 0, extent - 1)


def _weighted(x: Tensor, axis: int, positions: np.ndarray, weights: np.ndarray) -> Tensor:
    """The weighted sums along one axis, in the type of `weights`. A tap of weight 0 is left out, infinite or not."""
    out, i = blank(put(x.shape, {axis: len(positions)}), weights.dtype)
    tap = kgen.indices(tap=positions.shape[1])
    weight = kgen.constant(weights)[i[axis], tap]
    firsts = kgen.constant(positions[:, 0], np.min_scalar_type(-1 - int(x.shape[axis])))
    first = kgen.clip(firsts[i[axis]], -positions.shape[1], x.shape[axis])
    source = kgen.clip(first + tap, 0, x.shape[axis] - 1)
    out[i] += kgen.where(weight == 0, weight, weight * x[put(i, {axis: source})].astype(weights.dtype))
    return kgen.with_gradient(out, lambda: _spread(x, axis, positions, weights))


def _spread(x: Tensor, axis: int, positions: np.ndarray, weights: np.ndarray) -> Tensor:
    """The weighted sums as what each element of `x` adds to them. The gradient of that is a gather."""
    first, shares = _taps.transposed((positions, weights), x.shape[axis])
    out, i = kgen.tensor(put(x.shape, {axis: len(positions)}), x.dtype), kgen.indices(x.shape)
    tap = kgen.indices(tap=shares.shape[1])
    share, target = kgen.constant(shares)[i[axis], tap], kgen.constant(first)[i[axis]] + tap
    with kgen.when(share != 0):
        out[put(i, {axis: kgen.clip(target, 0, len(positions) - 1)})] += share * x[i]
    return out


def _picked(x: Tensor, sources: dict[int, np.ndarray]) -> Tensor:
    """The elements at the sources of each axis."""
    out, i = blank(put(x.shape, {axis: len(table) for axis, table in sources.items()}))
    out[i] = x[put(i, {axis: _looked_up(table, i[axis], x.shape[axis]) for axis, table in sources.items()})]
    if all(_is_even(table, x.shape[axis]) for axis, table in sources.items()):
        return out

    def by_axes() -> Tensor:
        result = widened(x)
        for axis, table in reversed(sources.items()):
            result = _spread(result, axis, table[:, None], np.ones((len(table), 1), result.dtype))
        return result

    return kgen.with_gradient(out, by_axes)


def _blended(x: Tensor, axis: int, line: _taps.Axis, mode: str, antialias: bool) -> Tensor:
    """One pass. Bytes are blended in fixed point, and rounded to bytes again."""
    if line.new == line.old and (antialias or x.dtype == "uint8"):
        return x.astype(x.dtype)
    if antialias:
        positions, weights = _taps.antialiased(line, mode)
    else:
        positions, weights = {"area": _taps.area, "bicubic": _taps.cubic}.get(mode, _taps.linear)(line)
    if x.dtype != "uint8":
        return _weighted(x, axis, positions, weights.astype(x.dtype))
    codes, bits = _taps.fixed_point((positions, weights), line.old)
    total = _weighted(x, axis, np.maximum(positions, 0), codes)
    return kgen.saturate(total + (1 << bits >> 1) >> bits, "uint8")


@kgen.op
@first_also("input")
def interpolate(
    x: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """PyTorch's `interpolate`, of the axes after N and C. Positions are rounded as on its CPU kernels.

    Each axis is `out[..., x] += weight[x, k] * in[..., first[x] + k]`, with tables that are made for the sizes.

    >>> ops.interpolate(np.float32([[[0, 4]]]), 4, mode="linear").tolist()
    [[[0.0, 1.0, 3.0, 4.0]]]
    """
    _check_mode(x, mode, align_corners, antialias)
    old = [int(extent) for extent in x.shape[2:]]
    if 0 in old:
        raise kgen.ShapeError(f"`x` has nothing to interpolate: its shape is {x.shape}")
    new, factors = _targets(old, size, scale_factor, least=0 if mode == "area" else 1)
    if 0 in new:
        return kgen.tensor((*x.shape[:2], *new), x.dtype)
    if recompute_scale_factor is not None and flag(recompute_scale_factor, "recompute_scale_factor"):
        if size is not None:
            raise kgen.NotationError("`recompute_scale_factor` does not go with `size`")
        factors = [None] * len(old)
    aligned = align_corners is not None and flag(align_corners, "align_corners")
    picks = mode.startswith("nearest")
    real = np.float64 if x.dtype == "float64" or (x.dtype == "uint8" and not picks) else np.float32
    lines = {axis: _taps.Axis(*extents, aligned, real) for axis, extents in enumerate(zip(old, new, factors), 2)}
    if picks:
        exact, is_small = mode == "nearest-exact", len(new) == 2 and sum(new) <= _SMALL_IMAGE
        return _picked(x, {axis: _taps.nearest(line, exact, is_small) for axis, line in lines.items()})
    result = widened(x) if is_float(x.dtype) else x
    for axis in reversed(lines):
        result = _blended(result, axis, lines[axis], mode, antialias)
    return narrowed(result, x)
