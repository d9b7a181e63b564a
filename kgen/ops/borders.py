"""Operators that add, overwrite or cut off borders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops._arguments import Ints, Padding, choice, element, entries, integer, integers, shape_of, spatial_axes
from kgen.ops._maps import blank, every, put, read_or


def pad_widths(pad_width: Padding, rank: int) -> list[tuple[int, ...]]:
    """`(before, after)` for each axis, broadcast as `np.pad` does."""
    rows: Any = entries(pad_width, "pad_width")
    if not any(isinstance(row, list | tuple) for row in rows):
        rows = [rows]
    rows = entries(rows * rank if len(rows) == 1 else rows, "pad_width", rank)
    given = (entries(row, "pad_width") for row in rows)
    return [integers(row[0] if len(row) == 1 else row, "pad_width", 2, least=0) for row in given]


def _source(mode: str, position: Any, extent: int, widths: Sequence[int]) -> Any:
    """Where a position up to `widths` before or after an axis takes its element from."""
    if mode == "edge":
        return kgen.clip(position, 0, extent - 1)
    if mode == "wrap":
        return position % extent
    repeated = int(mode == "symmetric")
    period = 2 * (extent - 1 + repeated)
    once = not isinstance(extent, kgen.Size) and all(width < extent for width in widths)
    folded = kgen.maximum(position, -repeated - position) if once else position % period
    return kgen.minimum(folded, period - repeated - folded)


@kgen.op
def pad(x: Tensor, pad_width: Padding, mode: str = "constant", value: float = 0) -> Tensor:
    """`np.pad` at any width, in mode "constant", "edge", "reflect", "symmetric" or "wrap".

    `out[x] = in[x - P] if 0 <= x - P < N else value`, or for "edge" `out[x] = in[clip(x - P, 0, N - 1)]`.

    >>> ops.pad(np.array([1, 2, 3]), (2, 1), "reflect").tolist()
    [3, 2, 1, 2, 3, 2]
    """
    shape, widths = shape_of(x), pad_widths(pad_width, len(shape_of(x)))
    out, i = blank([before + extent + after for extent, (before, after) in zip(shape, widths)], x.dtype)
    at = {axis: i[axis] - width[0] for axis, width in enumerate(widths) if not kgen.Size.same(sum(width), 0)}
    if choice(mode, "mode", "constant", "edge", "reflect", "symmetric", "wrap") == "constant":
        inside = every((p >= 0) & (p < shape[axis]) for axis, p in at.items())
        out[i] = read_or(x, put(i, at), inside, element(value, x.dtype))
    elif any(shape[axis] == 0 for axis in at):
        raise kgen.ShapeError(f"`mode` {mode!r} cannot extend an empty axis of shape {shape}")
    else:
        out[i] = x[put(i, {axis: _source(mode, p, shape[axis], widths[axis]) for axis, p in at.items()})]
    return out


@kgen.op
def fill_border(x: Tensor, border: Ints, mode: str = "constant", value: float = 0, layout: str = "NCHW") -> Tensor:
    """Overwrites the outer `border` of each plane in place: one width, or `(top, right, bottom, left)`.

    Mode "constant" writes `value`. Mode "replicate" writes the nearest interior element, so the top strip is
    `img: inout; img[..., y, x] = img[..., T, clip(x, L, W - R - 1)] for y < T`.

    >>> ops.fill_border(np.arange(12).reshape(3, 4), 1, "replicate").tolist()
    [[5, 5, 6, 6], [5, 5, 6, 6], [5, 5, 6, 6]]
    """
    h, w = spatial_axes(x, layout)
    top, right, bottom, left = integers(border, "border", 4, least=0)
    height, width = x.shape[h], x.shape[w]
    rows, columns = height - top - bottom, width - left - right
    replicate = choice(mode, "mode", "constant", "replicate") == "replicate"
    if rows < 0 or columns < 0 or (replicate and (top or right or bottom or left) and (rows == 0 or columns == 0)):
        raise kgen.ShapeError(f"`border` {border} leaves no interior in planes of {height} x {width}")
    fill = None if replicate else element(value, x.dtype)
    for thickness, y0, x0, extents in (
        (top, 0, 0, {h: top}),
        (bottom, height - bottom, 0, {h: bottom}),
        (left, top, 0, {h: rows, w: left}),
        (right, top, width - right, {h: rows, w: right}),
    ):
        if thickness:
            i = kgen.indices(put(x.shape, extents))
            row, column = y0 + i[h], x0 + i[w]
            nearest = {h: kgen.clip(row, top, top + rows - 1), w: kgen.clip(column, left, left + columns - 1)}
            x[put(i, {h: row, w: column})] = x[put(i, nearest)] if replicate else fill
    return x


@kgen.op
def crop(x: Tensor, top: int, left: int, height: int, width: int, layout: str = "NCHW") -> Tensor:
    """A box that lies inside each plane: `out[..., y, x] = in[..., T + y, L + x] for y < H, x < W`.

    >>> ops.crop(np.arange(12).reshape(3, 4), 1, 2, 2, 2).tolist()
    [[6, 7], [10, 11]]
    """
    h, w = spatial_axes(x, layout)
    top, left = integer(top, "top", 0), integer(left, "left", 0)
    height, width = integer(height, "height", 0), integer(width, "width", 0)
    for names, end, extent in (
        ("`top` + `height`", top + height, x.shape[h]),
        ("`left` + `width`", left + width, x.shape[w]),
    ):
        if end > extent:
            raise kgen.ShapeError(f"{names} is {end}, past the edge of planes of {x.shape[h]} x {x.shape[w]}")
    out, i = blank(put(x.shape, {h: height, w: width}))
    out[i] = x[put(i, {h: top + i[h], w: left + i[w]})]
    return out


@kgen.op
def center_crop(x: Tensor, size: Ints, layout: str = "NCHW") -> Tensor:
    """The middle of each plane, with an odd gap split towards the top left: `out[y, x] = in[y + T, x + L]`.

    >>> ops.center_crop(np.arange(12).reshape(3, 4), (1, 2)).tolist()
    [[5, 6]]
    """
    full_height, full_width = (x.shape[axis] for axis in spatial_axes(x, layout))
    height, width = integers(size, "size", 2, least=0)
    if height > full_height or width > full_width:
        raise kgen.ShapeError(f"`size` {size} is larger than planes of {full_height} x {full_width}")
    return crop(x, (full_height - height) // 2, (full_width - width) // 2, height, width, layout)
