"""NumPy's functions that rearrange one array. Where NumPy gives a view that can be updated, so do these."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np

import kgen
from kgen import Size, Tensor, ops
from kgen.frontend import views
from kgen.frontend.numpy_functions import untraceable
from kgen.numpy_api.dispatch import array, implements, plain, require_default
from kgen.ops._arguments import entries, integer, integers, one_axis, shape_of, some_axes
from kgen.ops._maps import blank, put
from kgen.ops.borders import pad_widths


def along(axis: int, part: Any) -> tuple[Any, ...]:
    """The key that applies a slice or a position to one axis."""
    return (*[slice(None)] * axis, part)


@implements(np.ravel)
def ravel(a: Tensor, order: str = "C") -> Tensor:
    require_default("np.ravel", "order", order, "C", "F")
    return array(a).reshape(-1, order=order)


@implements(np.squeeze)
def squeeze(a: Tensor, axis: Any = None) -> Tensor:
    return array(a).reshape(ops.squeeze(array(a), axis).shape)


@implements(np.expand_dims)
def expand_dims(a: Tensor, axis: Any) -> Tensor:
    a = array(a)
    rank = a.ndim + len(entries(axis, "axis"))
    new = some_axes(integers(axis, "axis"), rank)
    return a[tuple(None if place in new else slice(None) for place in range(rank))]


@implements(np.swapaxes)
def swapaxes(a: Tensor, axis1: int, axis2: int) -> Tensor:
    a = array(a)
    first, second = one_axis(axis1, a.ndim, "axis1"), one_axis(axis2, a.ndim, "axis2")
    return a.transpose(put(range(a.ndim), {first: second, second: first}))


@implements(np.matrix_transpose, np.linalg.matrix_transpose)
def matrix_transpose(x: Tensor, /) -> Tensor:
    return swapaxes(x, len(shape_of(array(x), 2)) - 2, -1)


@implements(np.fliplr)
def fliplr(m: Tensor) -> Tensor:
    return array(m)[:, ::-1]


@implements(np.flipud)
def flipud(m: Tensor) -> Tensor:
    return array(m)[::-1]


@implements(np.rot90)
def rot90(m: Tensor, k: int = 1, axes: Any = (0, 1)) -> Tensor:
    m = array(m)
    first, second = some_axes(integers(axes, "axes", 2), m.ndim, "axes")
    m = m[:]
    for _ in range(integer(k, "k") % 4):
        m = swapaxes(m[along(second, slice(None, None, -1))], first, second)
    return m


def _at_least(*keys: tuple[Any, ...]) -> Any:
    """`keys` has, for each rank that is too low, the key that adds the missing axes."""

    def function(*arys: Any) -> Any:
        results = tuple(a[keys[a.ndim]] if a.ndim < len(keys) else a for a in map(array, arys))
        return results[0] if len(results) == 1 else results

    return function


atleast_1d = implements(np.atleast_1d)(_at_least((None,)))
atleast_2d = implements(np.atleast_2d)(_at_least((None, None), (None,)))
atleast_3d = implements(np.atleast_3d)(_at_least((None,) * 3, (None, slice(None), None), (*along(2, None),)))


@implements(np.broadcast_to)
def broadcast_to(array: Tensor, shape: Any, subok: bool = False) -> Tensor:
    return ops.broadcast_to(array, plain(shape))


@implements(np.broadcast_arrays)
def broadcast_arrays(*args: Any, subok: bool = False) -> tuple[Tensor, ...]:
    tensors = list(map(array, args))
    shape = views.broadcast_shape([tensor.shape for tensor in tensors])
    return tuple(ops.broadcast_to(tensor, shape) for tensor in tensors)


@implements(np.meshgrid)
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Tensor, ...]:
    require_default("np.meshgrid", "indexing", indexing, "xy", "ij")
    places = put(range(len(xi)), {0: 1, 1: 0} if indexing == "xy" and len(xi) > 1 else {})
    lines = [ops.reshape(array(x), put([1] * len(xi), {place: -1})) for x, place in zip(xi, places)]
    return tuple(lines) if sparse else broadcast_arrays(*lines)


@implements(np.tile)
def tile(A: Any, reps: Any) -> Tensor:
    return ops.tile(array(A), plain(reps))


@implements(np.repeat)
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Tensor:
    return ops.repeat(array(a), plain(repeats), axis)


@implements(np.roll)
def roll(a: Any, shift: Any, axis: Any = None) -> Tensor:
    return ops.roll(array(a), plain(shift), axis)


@implements(np.pad)
def pad(array: Tensor, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Tensor:
    require_default("np.pad", "mode", mode, "constant", "edge", "reflect", "symmetric", "wrap")
    if mode != "constant":
        return ops.pad(array, plain(pad_width), mode)
    # Each side may have its own value. Later axes are padded last, and so fill the corners.
    widths = pad_widths(plain(pad_width), array.ndim)
    if not isinstance(constant_values, list | tuple | np.ndarray):
        return _padded(array, widths, constant_values)
    for axis, values in enumerate(np.broadcast_to(plain(constant_values), (array.ndim, 2)).tolist()):
        for sides, value in zip(((widths[axis][0], 0), (0, widths[axis][1])), values):
            array = _padded(array, put([(0, 0)] * array.ndim, {axis: sides}), value)
    return array


def _padded(a: Tensor, widths: Any, value: Any) -> Tensor:
    if not isinstance(value, Tensor):
        return ops.pad(a, widths, value=kgen.cast(value, a.dtype))
    if value.ndim:
        raise untraceable("np.pad with a tensor of values", "Give one value, or numbers for each side.")
    is_inside = ops.pad(np.ones_like(a, bool), widths)
    return kgen.where(is_inside, ops.pad(a, widths), value.astype(a.dtype))


@implements(np.array_split)
def array_split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ary, cuts = array(ary), plain(indices_or_sections)
    axis = one_axis(axis, ary.ndim)
    if not isinstance(cuts, list | tuple | range):
        sections = integer(cuts, "indices_or_sections", 1)
        length, longer = divmod(ary.shape[axis], sections)
        cuts = [n * length + (0 if longer == 0 else Size.least(n, longer)) for n in range(1, sections)]
    return [ary[along(axis, slice(start, stop))] for start, stop in pairwise((None, *cuts, None))]


@implements(np.split)
def split(ary: Tensor, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    ops.split(array(ary), plain(indices_or_sections), axis)  # It refuses unequal sections.
    return array_split(ary, indices_or_sections, axis)


@implements(np.vsplit)
def vsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 0)


@implements(np.hsplit)
def hsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@implements(np.dsplit)
def dsplit(ary: Tensor, indices_or_sections: Any) -> list[Tensor]:
    return split(ary, indices_or_sections, 2)


@implements(np.tril)
def tril(m: Tensor, k: int = 0) -> Tensor:
    return _triangle(array(m), lambda row, column: column <= row + k)


@implements(np.triu)
def triu(m: Tensor, k: int = 0) -> Tensor:
    return _triangle(array(m), lambda row, column: column >= row + k)


def _triangle(m: Tensor, is_kept: Any) -> Tensor:
    if len(shape_of(m, 1, "m")) == 1:
        m = ops.broadcast_to(m, m.shape * 2)
    out, i = blank(m.shape)
    out[i] = kgen.where(is_kept(*i[-2:]), m[i], kgen.cast(0, m.dtype))
    return out.copy()


@implements(np.diagonal)
def diagonal(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    a, offset = ops.moveaxis(array(a), (axis1, axis2), (-2, -1)), plain(offset)
    a = a[..., Size.largest(-offset, 0) :, Size.largest(offset, 0) :]
    out, i = blank((*a.shape[:-2], Size.least(*a.shape[-2:])))
    out[i] = a[*i, i[-1]]
    return out.copy()


@implements(np.diag)
def diag(v: Tensor, k: int = 0) -> Tensor:
    v, k = array(v), plain(k)
    if v.ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        raise kgen.ShapeError(f"np.diag takes one axis or two, not shape {v.shape}")
    out, (i,) = kgen.tensor((v.shape[0] + abs(k),) * 2, v.dtype), kgen.indices(v.shape)
    out[i + Size.largest(-k, 0), i + Size.largest(k, 0)] = v[i]
    return out.copy()


@implements(np.trace)
def trace(a: Tensor, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Tensor:
    return ops.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.lib.stride_tricks.sliding_window_view)
def sliding_window_view(x: Tensor, window_shape: Any, axis: Any = None) -> Tensor:
    x, windows = array(x), integers(plain(window_shape), "window_shape", least=0)
    axes = range(x.ndim) if axis is None else [one_axis(entry, x.ndim) for entry in entries(axis, "axis")]
    shape = list(x.shape)
    for place, window in zip(axes, entries(windows, "window_shape", len(axes))):
        if window > shape[place]:
            raise kgen.ShapeError(f"`window_shape` {window_shape} is larger than shape {x.shape}")
        shape[place] -= window - 1
    out, i = blank((*shape, *windows))
    at = list(i[: x.ndim])
    for place, step in zip(axes, i[x.ndim :]):
        at[place] = at[place] + step
    out[i] = x[tuple(at)]
    return out.copy()
