"""Operators that join tensors, or cut one into several."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import kgen
from kgen import Tensor
from kgen.ops._arguments import (
    Ints,
    channel_axis,
    entries,
    integer,
    integers,
    one_axis,
    quotient,
    shape_of,
    spatial_axes,
)
from kgen.ops._maps import promotes_to_float64, put
from kgen.ops.axes import expand_dims, reshape
from kgen.ops.borders import pad


def _shapes(tensors: Sequence[Tensor], least_rank: int = 0) -> list[tuple[int, ...]]:
    if not isinstance(tensors, list | tuple) or not tensors:
        raise kgen.ShapeError("`tensors` must be a list of at least one array")
    shapes = [shape_of(tensor, least_rank, "tensors") for tensor in tensors]
    if any(len(shape) != len(shapes[0]) for shape in shapes):
        raise kgen.ShapeError(f"`tensors` must have the same number of axes, but their shapes are {shapes}")
    return shapes


@kgen.op
def concat(tensors: Sequence[Tensor], axis: int | None = 0) -> Tensor:
    """Joins along an axis, or flattened if that is None: `a: [N]; out[i] = a[i]; out[N + i] = b[i]`.

    >>> ops.concat([np.array([1, 2]), np.array([3])]).tolist()
    [1, 2, 3]
    """
    if axis is None:
        return concat([reshape(tensor, -1) for tensor in entries(tensors, "tensors")])
    shapes = _shapes(tensors)
    axis = one_axis(axis, len(shapes[0]))
    if any(put(shape, {axis: 0}) != put(shapes[0], {axis: 0}) for shape in shapes):
        raise kgen.ShapeError(f"`tensors` may differ only on axis {axis}, but their shapes are {shapes}")
    dtype = "float64" if promotes_to_float64(*(tensor.dtype for tensor in tensors)) else None
    out, start = kgen.tensor(put(shapes[0], {axis: sum(shape[axis] for shape in shapes)}), dtype), 0
    for tensor in tensors:
        i = kgen.indices(tensor.shape)
        out[put(i, {axis: start + i[axis]})] = tensor[i]
        start += tensor.shape[axis]
    return out


@kgen.op
def stack(tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins along a new axis: `out[0, i] = a[i]; out[1, i] = b[i]`.

    >>> ops.stack([np.array([1, 2]), np.array([3, 4])], axis=-1).tolist()
    [[1, 3], [2, 4]]
    """
    shapes = _shapes(tensors)
    if any(shape != shapes[0] for shape in shapes):
        raise kgen.ShapeError(f"`tensors` must have one shape, but their shapes are {shapes}")
    return concat([expand_dims(tensor, integer(axis, "axis")) for tensor in tensors], axis)


@kgen.op
def depth_concat(tensors: Sequence[Tensor], layout: str = "NCHW") -> Tensor:
    """Joins images on their channels. A smaller one is centred in a border of zeros.

    `out[c, y, x] = a[c, y, x]; out[C + c, y + T, x + L] = b[c, y, x]`

    >>> ops.depth_concat([np.array([[[1, 2, 3]]]), np.array([[[4]]])]).tolist()
    [[[1, 2, 3]], [[0, 4, 0]]]
    """
    shapes = _shapes(tensors, 3)
    if any(tensor.dtype != tensors[0].dtype for tensor in tensors):
        raise kgen.DTypeError(f"`tensors` must have one type, not {', '.join(t.dtype.name for t in tensors)}")
    largest = {axis: kgen.Size.largest(*(shape[axis] for shape in shapes)) for axis in spatial_axes(tensors[0], layout)}
    gaps = [[full - own for full, own in zip(put(shape, largest), shape)] for shape in shapes]
    if any(gap % 2 for row in gaps for gap in row):
        raise kgen.ShapeError(f"`tensors` cannot be centred: heights and widths of {shapes} differ by an odd number")
    centred = [pad(tensor, [(gap // 2, gap - gap // 2) for gap in row]) for tensor, row in zip(tensors, gaps)]
    return concat(centred, channel_axis(tensors[0], layout))


@kgen.op
def split(x: Tensor, indices_or_sections: Ints, axis: int = 0) -> tuple[Tensor, ...]:
    """Cuts into equal sections, or at a list of positions: `a[i] = in[i] for i < N; b[i] = in[N + i]`.

    >>> [part.tolist() for part in ops.split(np.arange(5), [2])]
    [[0, 1], [2, 3, 4]]
    """
    axis, name = one_axis(axis, len(shape_of(x))), "indices_or_sections"
    if isinstance(indices_or_sections, list | tuple | range):
        cuts = integers(indices_or_sections, name)
    else:
        sections = integer(indices_or_sections, name, 1)
        length = quotient(x.shape[axis], sections, name, f"the extent of axis {axis}")
        cuts = tuple(length * section for section in range(1, sections))
    return tuple(x[(*[slice(None)] * axis, slice(start, stop))] for start, stop in pairwise((None, *cuts, None)))
