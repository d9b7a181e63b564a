"""Sampling an image at positions that are data: a grid of them, or an affine map."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops._arguments import Ints, channels_last, choice, element, entries, flag, integers, shape_of, spatial_axes
from kgen.ops._filters import cubic, rounded
from kgen.ops._maps import blank, every, in_type, put, work_type
from kgen.ops._signatures import first_also
from kgen.ops.color import PerChannel, of_channel


@dataclass(frozen=True)
class _Sampler:
    """How values are found between pixels and beyond the edges. Pixel centres lie at whole positions."""

    mode: str
    padding: str
    #: Reflection is about the centres of the outer pixels, and not about their edges.
    align_corners: bool

    def __post_init__(self) -> None:
        choice(self.mode, "mode", "bilinear", "nearest", "bicubic")
        choice(self.padding, "padding_mode", "zeros", "border", "reflection")

    def _folded(self, position: Tensor, extent: int) -> Tensor:
        """A position brought into the image, unless the padding is a constant. NaN then goes to the first pixel."""
        if self.padding == "zeros":
            return position
        last = kgen.cast(extent - 1, position.dtype)
        if self.padding == "reflection":
            margin = 0 if self.align_corners else 0.5
            span, distance = last + 2 * margin, abs(position + margin)
            within = distance - 2 * span * kgen.floor(distance / (2 * span))
            position = kgen.minimum(within, 2 * span - within) - margin
        return kgen.where(position > 0, kgen.minimum(position, last), 0)

    def taps(self, position: Tensor, extent: int) -> list[tuple[Tensor, Tensor | None]]:
        """The pixels that each position takes along one axis, with their weights."""
        if self.mode == "nearest":
            pixel = kgen.rint(self._folded(position, extent))
            return [(kgen.where(pixel >= 0, pixel, -1).astype("int32"), None)]  # NaN would become pixel 0.
        position = self._folded(position, extent) if self.mode == "bilinear" else position
        before = kgen.floor(position)
        share = position - before
        if self.mode == "bilinear":
            return [(before.astype("int32"), 1 - share), ((before + 1).astype("int32"), share)]
        pixels = {step: self._folded(before + step, extent).astype("int32") for step in (-1, 0, 1, 2)}
        return [(pixel, cubic(abs(share - step), -0.75)) for step, pixel in pixels.items()]

    def sample(self, x: Tensor, i: Sequence[Any], positions: Mapping[int, Tensor], at: Any, fill: Any) -> Any:
        """The value for element `i` of the result. On the spatial axes it comes from `positions[axis][at]`."""
        taps = {axis: self.taps(position, x.shape[axis]) for axis, position in positions.items()}

        def blend(chosen: dict[int, Any]) -> Any:
            axis = next((axis for axis in taps if axis not in chosen), None)
            if axis is None:
                value = x[put(i, {a: kgen.clip(pixel, 0, x.shape[a] - 1) for a, pixel in chosen.items()})]
                inside = every((pixel >= 0) & (pixel < x.shape[a]) for a, pixel in chosen.items())
                return kgen.where(inside, value, fill) if self.padding == "zeros" else value
            values = [(blend({**chosen, axis: pixel[at]}), weight) for pixel, weight in taps[axis]]
            first, *rest = (value if weight is None else value * weight[at] for value, weight in values)
            return sum(rest, first)

        return blend({})


def _source(x: Tensor, axes: Sequence[int], mode: str) -> Tensor:
    """The image in the type that is sampled: its own if pixels are only picked."""
    if any(x.shape[axis] == 0 for axis in axes):
        raise kgen.ShapeError(f"`x` has nothing to sample: its shape is {x.shape}")
    return x if mode == "nearest" else in_type(x, work_type(x.dtype))


@kgen.op
@first_also("input")
def grid_sample(
    x: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
    layout: str = "NCHW",
) -> Tensor:
    """PyTorch's `grid_sample`, in the type of `x`. `grid[n, ...]` is a position (x, y) or (x, y, z), from -1 to 1.

    In mode "nearest" it is `out[n, c, y, x] = in[n, c, row[n, y, x], column[n, y, x]]`. "bilinear" and "bicubic" blend
    the pixels around that. Outside the image are "zeros", its "border" or its "reflection".

    >>> ops.grid_sample(np.float32([[[[0, 8]]]]), np.float32([[[[0, 0], [1, 0]]]])).tolist()
    [[[[4.0, 4.0]]]]
    """
    sampler = _Sampler(mode, padding_mode, align_corners is not None and flag(align_corners, "align_corners"))
    axes = spatial_axes(x, layout, len(shape_of(x, 3)) - 2)
    if len(shape_of(grid, name="grid")) != x.ndim or (grid.shape[0], grid.shape[-1]) != (x.shape[0], len(axes)):
        wanted = f"({x.shape[0]}, {'?, ' * len(axes)}{len(axes)})"
        advice = "The first axis of both is the batch. For one image, pass x[None] and grid[None]."
        headline = f"`grid` must have shape {wanted} for `x` of shape {x.shape}, not {grid.shape}"
        raise kgen.ShapeError(headline, advice=advice if grid.shape[-1:] == (grid.ndim - 1,) == (x.ndim - 1,) else "")
    source, work = _source(x, axes, mode), work_type(x.dtype, grid.dtype)
    positions = {}
    for place, axis in enumerate(axes):
        unit, extent = in_type(grid[..., len(axes) - 1 - place], work) + 1, kgen.cast(x.shape[axis], work)
        positions[axis] = unit * ((extent - 1) / 2) if sampler.align_corners else unit * (extent / 2) - 0.5
    out, i = blank(put(x.shape, dict(zip(axes, grid.shape[1:-1]))))
    at = (i[0], *(i[axis] for axis in axes))
    out[i] = sampler.sample(source, i, positions, at, kgen.cast(0, source.dtype))
    return rounded(out, x.dtype)


def _inverted(matrix: Tensor) -> Tensor:
    """The inverse of each affine map. As in OpenCV, one that has none gives zeros."""
    (a, b, s), (c, d, t) = ([matrix[..., row, column] for column in range(3)] for row in range(2))
    determinant = a * d - b * c
    inverse, n = kgen.tensor(matrix.shape, matrix.dtype), kgen.indices(determinant.shape)
    for row, adjugate in enumerate([(d, -b, b * t - d * s), (-c, a, c * s - a * t)]):
        for column, entry in enumerate(adjugate):
            inverse[*n, row, column] = kgen.where(determinant == 0, 0, entry / determinant)[n]
    return inverse


@kgen.op
def warp_affine(
    x: Tensor,
    matrix: Tensor,
    size: Ints | None = None,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    value: PerChannel = 0,
    inverse: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """Moves the pixel at (x, y) to `matrix @ (x, y, 1)`, as OpenCV's `warpAffine` does. `size` is (height, width).

    In mode "nearest" it is `out[c, y, x] = in[c, row[y, x], column[y, x]]`. The modes are those of `grid_sample`, with
    `value` in place of its zeros. `matrix` is 2 x 3, or has one such for each image of a batch. With `inverse`, it
    leads from the result to the source.

    >>> ops.warp_affine(np.uint8([[10, 20, 30]]), [[1, 0, 0.5], [0, 1, 0]], value=100).tolist()
    [[55, 15, 25]]
    """
    sampler, axes = _Sampler(mode, padding_mode, align_corners=True), spatial_axes(x, layout)
    batch = x.shape[:-3]
    if shape_of(matrix, name="matrix") != ((2, 3) if matrix.ndim == 2 else (*batch, 2, 3)):
        wanted = f"(2, 3) or {(*batch, 2, 3)}" if batch else "(2, 3)"
        advice = "If its last row is (0, 0, 1), pass matrix[..., :2, :]." if matrix.shape[-2:] == (3, 3) else ""
        raise kgen.ShapeError(f"`matrix` must have shape {wanted}, not {matrix.shape}", advice=advice)
    new = [x.shape[axis] for axis in axes] if size is None else integers(size, "size", 2, least=0)
    source, work = _source(x, axes, mode), work_type(x.dtype)
    back = in_type(matrix, "float64" if matrix.dtype == "float64" else work)
    back = kgen.stored(in_type(back if flag(inverse, "inverse") else _inverted(back), work))
    positions = {}
    for row, axis in zip((1, 0), axes):
        position, (*n, down, across) = blank((*back.shape[:-2], *new), work)
        start = back[*n, row, 1] * down.astype(work) + back[*n, row, 2]
        position[*n, down, across] = back[*n, row, 0] * across.astype(work) + start
        positions[axis] = position
    out, i = blank(put(x.shape, dict(zip(axes, new))))
    channel = x.ndim - (1 if channels_last(layout) else 3)
    c, channels = (i[channel], x.shape[channel]) if channel >= 0 else (0, 1)
    for entry in () if isinstance(value, Tensor) else entries(value, "value"):
        element(entry, x.dtype)
    fill = of_channel(value, "value", c, channels, source.dtype)
    out[i] = sampler.sample(source, i, positions, (*i[: back.ndim - 2], *(i[axis] for axis in axes)), fill)
    return rounded(out, x.dtype)
