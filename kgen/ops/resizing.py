"""Resizing at any ratio. Source positions are exact fractions, so they are proved in range like any subscript."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, TypeAlias

import kgen
from kgen import Tensor
from kgen.ops import _filters
from kgen.ops._arguments import Ints, choice, entries, flag, integers, is_float, number, spatial_axes
from kgen.ops._maps import blank, difference, in_type, is_surely_at_most, put, work_type
from kgen.ops.pooling import avg_pool

_COORDINATES = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
_ROUNDINGS = ("round_prefer_floor", "round_prefer_ceil", "floor", "ceil")
#: Axes, each with the `(a, b, d)` of `_line`.
_Lines: TypeAlias = Sequence[tuple[int, tuple[int, int, int]]]
#: For each axis, what `_neighbours` gives.
_Taps: TypeAlias = Mapping[int, tuple[Any, Any, Any]]


@dataclass(frozen=True)
class _Axis:
    """An axis that goes from `old` to `new` elements, at the scale p/q, with the `(a, b, d)` of `_line`."""

    number: int
    old: int
    new: int
    scale: tuple[int, int]
    line: tuple[int, int, int]

    @property
    def shrinks(self) -> bool:
        """Whether it may get shorter, so that filtering it first leaves less to transpose."""
        return not is_surely_at_most(self.old, self.new)


def _ratio(factor: Any) -> Fraction:
    """The fraction that a float stands for: 0.6 is 3/5, whether it came as a float32 or a float64."""
    value = float(number(factor, "scale_factor"))
    if not 0 < value < math.inf:
        raise kgen.ShapeError(f"`scale_factor` must be positive and finite, not {value}")
    close = (Fraction(value).limit_denominator(10**digits) for digits in range(1, 10))
    return next((ratio for ratio in close if math.isclose(ratio, value, rel_tol=1e-7)), Fraction(value))


def _line(coordinates: str, old: int, new: int, p: int, q: int) -> tuple[int, int, int]:
    """`(a, b, d)` such that, at scale p/q, output position x comes from `(a*x + b) / d`."""
    if new == 0 or (coordinates in ("align_corners", "pytorch_half_pixel") and kgen.Size.same(new, 1)):
        return 0, 0, 1
    if coordinates == "asymmetric":
        return q, 0, p
    if coordinates == "align_corners":
        return old - 1, 0, kgen.Size.largest(new - 1, 1)
    if coordinates == "pytorch_half_pixel":  # An open extent may be 1 too.
        return 2 * q, (q - p) * kgen.Size.least(new - 1, 1), 2 * p
    return 2 * q, q - p + (old * p - new * q if coordinates == "half_pixel_symmetric" else 0), 2 * p


def _common(*numbers: int) -> int:
    return 1 if any(isinstance(number, kgen.Size) for number in numbers) else math.gcd(*numbers)


def _reduced(a: int, b: int, d: int) -> tuple[int, int, int]:
    common = _common(a, b, d)
    return a // common, b // common, d // common


def _nearest(position: Any, line: tuple[int, int, int], rounding: str) -> Any:
    a, b, d = line
    bias = {"floor": 0, "round_prefer_floor": d - 1, "round_prefer_ceil": d, "ceil": 2 * d - 1}[rounding]
    common = _common(2 * a, 2 * d)
    return (2 * a // common * position + (2 * b + bias) // common) // (2 * d // common)


def _neighbours(line: tuple[int, int, int], extent: int, place: Any) -> tuple[Any, Any, Any]:
    """The sources before and after the position of a place, and its distance from the first in units of 1/d."""
    a, b, d = line
    low, high = (kgen.clip((a * place + b) // d + step, 0, extent - 1) for step in (0, 1))
    return low, high, (a * place + b) % d


def _blend(x: Tensor, read: Callable[[Any], Any], at: tuple[Any, ...], lines: _Lines, taps: _Taps) -> Any:
    """Linear interpolation along the axis of each line in turn. `read` gives an element of `x` as a float."""
    if not lines:
        return read(at)
    (axis, (a, b, d)), *rest = lines
    *sources, remainder = taps[axis]
    low, high = (_blend(x, read, put(at, {axis: source}), rest, taps) for source in sources)
    if kgen.Size.same(d, 1):
        return low
    share = kgen.cast(remainder, low.dtype) / kgen.cast(d, low.dtype)
    if not is_float(x.dtype):
        return low + (high - low) * share
    # The difference of two floats may overflow or be NaN, so each is weighted. An infinity times 0 would be NaN too.
    is_never_whole = _common(a, b, d) < _common(a, d) and not isinstance(b, kgen.Size)
    keeps_low = low == high if is_never_whole else (low == high) | (share == 0)
    return kgen.where(keeps_low, low, low * (1 - share) + high * share)


def _bilinear(x: Tensor, at: tuple[Any, ...], lines: _Lines) -> Any:
    """The element of the result at `at`, in the type of `x`."""
    taps = {axis: _neighbours(line, x.shape[axis], at[axis]) for axis, line in lines}
    if is_float(x.dtype) or x.dtype.itemsize != 8:
        floats = in_type(x, work_type(x.dtype))
        value = _blend(x, floats.__getitem__, at, lines, taps)
        return kgen.cast(value if is_float(x.dtype) else kgen.rint(value), x.dtype)
    # No float holds a 64-bit integer, so the distances from one corner are blended. It is made even, for the ties.
    base = x[put(at, {axis: low for axis, (low, _, _) in taps.items()})] >> 1 << 1
    offset = kgen.rint(_blend(x, lambda where: difference(x[where], base, "float64"), at, lines, taps))
    distance = abs(offset).astype("uint64").astype(x.dtype)
    return kgen.where(offset < 0, base - distance, base + distance)


def _separated(x: Tensor, lines: _Lines, shape: Sequence[int]) -> Tensor:
    """Bilinear interpolation as a weighted sum along each axis in turn, which is linear even where `x` is flat."""
    x = in_type(x, work_type(x.dtype))
    for axis, (a, b, d) in reversed(lines):
        out, i = blank(put(x.shape, {axis: shape[axis]}))
        step = kgen.indices(step=2)
        share = kgen.cast((a * i[axis] + b) % d, x.dtype) / kgen.cast(d, x.dtype)
        source = kgen.clip((a * i[axis] + b) // d + step, 0, x.shape[axis] - 1)
        out[i] += kgen.where(step == 0, 1 - share, share) * x[put(i, {axis: source})]
        x = out
    return x


def _convolved(
    x: Tensor, axes: Sequence[_Axis], mode: str, antialias: bool, coefficient: Any, exclude_outside: bool | None
) -> Tensor:
    """The cubic modes, and the linear ones with `antialias`."""
    is_pillows = antialias and mode in ("bilinear", "bicubic")
    excludes = is_pillows if exclude_outside is None else flag(exclude_outside, "exclude_outside")
    a = (-0.5 if is_pillows else -0.75) if coefficient is None else float(number(coefficient, "cubic_coeff_a"))
    if not -1 <= a <= 0:
        raise kgen.ShapeError(f"`cubic_coeff_a` must be from -1 to 0, not {a}")
    kernel, radius = (partial(_filters.cubic, a=a), 2) if mode.endswith("cubic") else (_filters.triangle, 1)

    def along(axis: _Axis) -> _filters.Filter | None:
        p, q = axis.scale
        if is_surely_at_most(q, p) and is_surely_at_most(p, q):
            return None
        stretch = (kgen.Size.largest(p, q), p) if antialias and not is_surely_at_most(q, p) else None
        return _filters.convolution(axis.new, axis.line, kernel, radius, stretch, axis.old if excludes else None)

    rows, columns = axes
    if x.dtype == "uint8":  # The order shows where a pass overshoots. This is Pillow's; PyTorch filters across first.
        lost_rows, lost_columns = (axis.old - axis.new for axis in axes)
        down_first = antialias and all(is_surely_at_most(least, lost_rows) for least in (2 * lost_columns + 1, 1))
    else:
        down_first = rows.shrinks
    return _filters.filtered(x, rows.number, along(rows), along(columns), down_first, rounds_bytes=True)


def _averaged(x: Tensor, axes: Sequence[_Axis], layout: str) -> Tensor:
    if all(is_surely_at_most(axis.old % axis.new, 0) for axis in axes):
        means = avg_pool(x, [axis.old // axis.new for axis in axes], layout=layout)
        return _filters.rounded(means, x.dtype)
    down, across = (_filters.box(axis.old, axis.new) for axis in axes)
    return _filters.filtered(x, axes[0].number, down, across, axes[0].shrinks, rounds_bytes=False)


def _axes(x: Tensor, size: Ints | None, scale_factor: Any, coordinates: str, layout: str) -> list[_Axis]:
    numbers = spatial_axes(x, layout)
    old = [x.shape[axis] for axis in numbers]
    if (size is None) == (scale_factor is None):
        raise kgen.ShapeError("give exactly one of `size` and `scale_factor`")
    if size is not None:
        new = integers(size, "size", 2, least=0)
        scales = list(zip(new, old))
    else:
        scales = [_ratio(factor).as_integer_ratio() for factor in entries(scale_factor, "scale_factor", 2)]
        new = tuple(extent * p // q for extent, (p, q) in zip(old, scales))
    if any(have == 0 and want > 0 for have, want in zip(old, new)):
        raise kgen.ShapeError(f"`size` {size} cannot be filled from the empty planes of shape {x.shape}")
    return [_Axis(a, n, m, pq, _line(coordinates, n, m, *pq)) for a, n, m, pq in zip(numbers, old, new, scales)]


@kgen.op
def resize(
    x: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    layout: str = "NCHW",
    *,
    antialias: bool = False,
    cubic_coeff_a: float | None = None,
    exclude_outside: bool | None = None,
) -> Tensor:
    """Resizes to `size` or by `scale_factor`, in mode "nearest", "bilinear", "bicubic" or "area", in the type of `x`.

    Nearest is `out[..., x] = in[..., clip((A*x + B) // D, 0, W - 1)]` on each axis, with ONNX's coordinate modes.
    Bilinear blends that element with the next by the remainder `(A*x + B) % D / D`, and bicubic blends four.
    Area averages the elements that each new one overlaps.

    `antialias` widens the blend where the image shrinks. "bilinear" and "bicubic" then give the results of Pillow and
    PyTorch, and "linear" and "cubic" those of ONNX, whose defaults for the last two parameters differ.

    >>> ops.resize(np.float32([[0, 4]]), (1, 4), mode="bilinear").tolist()
    [[0.0, 1.0, 3.0, 4.0]]
    >>> ops.resize(np.uint8([[0, 0, 0, 200, 200, 200]]), (1, 3), mode="bicubic", antialias=True).tolist()
    [[0, 100, 210]]
    """
    choice(mode, "mode", "nearest", "bilinear", "linear", "bicubic", "cubic", "area")
    coordinates = choice(coordinate_transformation_mode, "coordinate_transformation_mode", *_COORDINATES)
    rounding = choice(nearest_mode, "nearest_mode", *_ROUNDINGS)
    if flag(antialias, "antialias") and mode == "nearest":
        raise kgen.NotationError("`antialias` does not go with mode 'nearest'", advice="Add mode='bilinear'.")
    if mode == "area" and coordinates != "half_pixel":
        raise kgen.NotationError(f"`coordinate_transformation_mode` {coordinates!r} does not go with mode 'area'")
    axes = _axes(x, size, scale_factor, coordinates, layout)
    if all(axis.new > 0 for axis in axes):
        if mode == "area":
            return _averaged(x, axes, layout)
        if antialias or mode.endswith("cubic"):
            return _convolved(x, axes, mode, antialias, cubic_coeff_a, exclude_outside)
    lines = [(axis.number, _reduced(*axis.line)) for axis in axes]
    out, i = blank(put(x.shape, {axis.number: axis.new for axis in axes}), x.dtype)
    if mode.endswith("linear"):
        out[i] = _bilinear(x, i, lines)
        return kgen.with_gradient(out, lambda: _separated(x, lines, out.shape))
    out[i] = x[put(i, {a: kgen.clip(_nearest(i[a], line, rounding), 0, x.shape[a] - 1) for a, line in lines})]
    return out
