"""NumPy's advanced indexing, by arrays of integers and by masks, and the functions that are cases of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

import kgen
from kgen import Size, Tensor, Value, dtypes
from kgen.frontend import aliasing, views
from kgen.frontend.host_arrays import as_numpy, is_host_array
from kgen.frontend.keys import is_subscript
from kgen.frontend.numpy_functions import data_dependent, is_traced, untraceable
from kgen.frontend.traced import as_expr, define
from kgen.ir import Index
from kgen.numpy_api.dispatch import array, as_number, implements, require_default, stored
from kgen.numpy_api.selections import Selection
from kgen.ops._arguments import one_axis
from kgen.ops._maps import put


def _normalised(part: Any) -> Any:
    """A part of a key, with each array as a tensor or as a NumPy array."""
    if not is_subscript(part) or (isinstance(part, Value) and part._is_number):
        return part
    if is_traced(part) or (isinstance(part, list | tuple) and any(map(is_traced, part))):
        return array(part)
    found = np.asarray(as_numpy(part))
    return found.astype(np.intp) if found.size == 0 and not is_host_array(part) else found


def _is_mask(part: Any) -> bool:
    return isinstance(part, Tensor | np.ndarray) and part.dtype == dtypes.BOOL


def _spelt_out(x: Tensor, key: Sequence[Any]) -> list[tuple[Any, int]]:
    """Each part of a key, with the first axis of `x` that it applies to."""
    parts = list(map(_normalised, key))
    widths = [0 if part is None or part is ... else part.ndim if _is_mask(part) else 1 for part in parts]
    if sum(widths) > x.ndim:
        raise kgen.ShapeError(f"a tensor of shape {x.shape} has too few axes for {sum(widths)} subscripts")
    widths = [x.ndim - sum(widths) if part is ... else width for part, width in zip(parts, widths)]
    placed = [(part, sum(widths[:place])) for place, part in enumerate(parts)]
    for part, axis in placed:
        if _is_mask(part) and part.shape != x.shape[axis : axis + part.ndim]:
            raise kgen.ShapeError(f"a mask of shape {part.shape} does not fit axis {axis} of shape {x.shape}")
        if is_subscript(part) and part.dtype.kind not in "biu":
            raise kgen.DTypeError(f"an array that indexes holds integers or bools, not {part.dtype.name}")
    return placed


def _position(part: Any, extent: int, axes: Sequence[Index]) -> Any:
    """The subscript that an array of positions gives at each point of `axes`. A negative one counts from the end."""
    if isinstance(part, Value):
        return kgen.where(part < 0, kgen.cast(part, "int64") + extent, part)
    at = tuple(map(Value, views.broadcast(part.shape, axes)))
    if isinstance(part, Tensor):
        return Value(as_expr(part.copy()[at]))
    # The host can check a NumPy array, so the device need not.
    least, most = (int(part.min()), int(part.max())) if part.size else (0, -1)
    if least < -extent or most >= extent:
        raise kgen.BoundsError(f"position {least if least < -extent else most} is outside an axis of {extent} elements")
    if part.ndim and part.size == max(part.shape) and np.array_equal(part.ravel(), np.arange(part.size)):
        return at[part.shape.index(part.size)]
    position = Value(as_expr(kgen.constant(part, "int64")[at]))
    return position % extent if least < 0 else kgen.clip(position, 0, extent - 1)


def _items(x: Tensor, key: Sequence[Any]) -> tuple[list[Index], tuple[Any, ...]]:
    """The axes of `x[key]`, and the subscripts in `x` of each of its elements."""
    parts: list[tuple[Any, int]] = []
    for part, axis in _spelt_out(x, key):
        if _is_mask(part) and (isinstance(part, Tensor) or part.ndim == 0):
            raise data_dependent("this use of a mask")
        parts += zip(np.nonzero(part), range(axis, x.ndim)) if _is_mask(part) else [(part, axis)]
    arrays = {axis: part for part, axis in parts if is_subscript(part)}
    axes, subscripts = views.sliced(x.shape, tuple(slice(None) if is_subscript(part) else part for part, _ in parts))
    # The arrays' axes take the place of the first, unless something stands between them. An integer counts as one.
    places = [n for n, (part, _) in enumerate(parts) if is_subscript(part) or isinstance(part, int | np.integer)]
    are_adjacent = places[-1] - places[0] == len(places) - 1
    first = parts[places[0]][1] + sum(part is None for part, _ in parts[: places[0]]) if are_adjacent else 0
    shared = views.axes_of(views.broadcast_shape([part.shape for part in arrays.values()]))
    others = [index for index in axes if not any(index is subscripts[axis] for axis in arrays)]
    positions = {axis: _position(part, x.shape[axis], shared) for axis, part in arrays.items()}
    return [*others[:first], *shared, *others[first:]], put(list(map(Value, subscripts)), positions)


def _broadcast(value: Any, axes: Sequence[Index]) -> Any:
    """The element of an assigned value at each point of `axes`."""
    if isinstance(value, int | float | complex):
        return value
    value = array(value)
    return Value(value.variable.read(views.assigned(value.shape, axes)))


def _lone_mask(x: Tensor, key: Sequence[Any]) -> tuple[Any, int, tuple[Any, ...]] | None:
    """For one mask among slices and integers: the mask, its first axis in `x[rest]`, and that key `rest`."""
    parts = [part for part, _ in _spelt_out(x, key)]
    places = [n for n, part in enumerate(parts) if is_subscript(part)]
    if len(places) != 1 or not _is_mask(parts[places[0]]) or any(part is None for part in parts):
        return None
    (place,) = places
    integers = [n for n, part in enumerate(parts) if isinstance(part, int | np.integer)]
    if max([place, *integers]) - min([place, *integers]) != len(integers):  # NumPy would move the mask's axis.
        return None
    mask = parts[place]
    axis = _spelt_out(x, key)[place][1] - sum(n < place for n in integers)
    return mask, axis, (*parts[:place], *[slice(None)] * mask.ndim, *parts[place + 1 :])


def read_items(x: Tensor, key: Sequence[Any]) -> Any:
    """`x[key]`, for a key with arrays."""
    if (found := _lone_mask(x, key)) and isinstance(found[0], Tensor):
        mask, axis, rest = found
        return Selection(x[rest].copy(), mask, axis)
    axes, subscripts = _items(x, key)
    items = define(axes, as_expr(x[subscripts]), "out")
    if not axes or not all(_is_number(part) for part in key if is_subscript(part)):
        return as_number(items.copy())
    # NumPy takes these for plain integers, and gives a view.
    return items._as_view(aliasing.of_slice(x, tuple(+part if is_subscript(part) else part for part in key)))


def _is_number(part: Any) -> bool:
    """Whether a part of a key would be a number in NumPy, rather than an array with no axes."""
    if isinstance(part, Tensor):
        return part.ndim == 0 and (part._is_scalar or part._is_element)
    return isinstance(part, Value) and not part.shape


def write_items(x: Tensor, key: Sequence[Any], value: Any, reduction: str | None = None) -> None:
    """`x[key] = value`, for a key with arrays."""
    if reduction is None and (found := _lone_mask(x, key)):
        mask, axis, rest = found
        axes, at = views.sliced(x.shape, rest)
        is_selected = isinstance(value, Selection)
        if is_selected:
            value = value.whole_for(mask, axis, len(axes))
        elif not isinstance(value, int | float | complex):
            value = array(value)
        # No value may depend on how many the mask has picked before it.
        if is_selected or np.ndim(value) <= len(axes) - axis - mask.ndim:
            with kgen.when(array(mask)[tuple(map(Value, axes[axis : axis + mask.ndim]))]):
                x[tuple(map(Value, at))] = _broadcast(value, axes)
            return
    axes, subscripts = _items(x, key)
    x._write(subscripts, _broadcast(value, axes), reduction)


def reduce_items(x: Any, key: Any, value: Any, reduction: str, name: str) -> None:
    """`np.add.at(x, key, value)` and its like, in which a position may be repeated."""
    if not isinstance(x, Tensor):
        stored(value, x, name)
    parts = key if isinstance(key, tuple) else (key,)
    if any(map(is_subscript, parts)):
        write_items(x, parts, value, reduction)
    else:
        x._write(key, value, reduction)


@implements(np.take)
def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Tensor:
    require_default("np.take", "mode", mode, "raise", "wrap", "clip")
    a = array(a).reshape(-1) if axis is None else array(a)
    axis = one_axis(axis or 0, a.ndim)
    if mode != "raise":
        indices = array(indices, "int64")
        indices = indices % a.shape[axis] if mode == "wrap" else kgen.clip(indices, 0, a.shape[axis] - 1)
    indices = _normalised(indices)
    indices = indices.astype("int8") if _is_mask(indices) else indices
    key = (*[slice(None)] * axis, indices)
    return (read_items(a, key) if is_subscript(indices) else a[key]).copy()


@implements(np.take_along_axis)
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Tensor:
    arr, indices = array(arr), array(indices)
    if axis is None:
        arr, axis = arr.reshape(-1), 0
    return read_items(arr, _along_axis(arr, indices, axis))


@implements(np.put_along_axis)
def put_along_axis(arr: Any, indices: Any, values: Any, axis: int) -> None:
    if not isinstance(arr, Tensor):
        stored(values, arr, "np.put_along_axis")
    if axis is None:
        raise untraceable("np.put_along_axis with axis=None", "Name an axis.")
    write_items(arr, _along_axis(arr, array(indices), axis), values)


def _along_axis(a: Tensor, indices: Tensor, axis: int) -> tuple[Any, ...]:
    """The key that has `indices` on one axis, and counts along each other."""
    if indices.ndim != a.ndim:
        raise kgen.ShapeError(f"`indices` of shape {indices.shape} must have as many axes as shape {a.shape}")
    counts = [np.arange(n, like=a).reshape(put([1] * a.ndim, {own: n})) for own, n in enumerate(a.shape)]
    return put(counts, {one_axis(axis, a.ndim): indices})


@implements(np.fill_diagonal)
def fill_diagonal(a: Any, val: Any) -> None:
    if not isinstance(a, Tensor):
        stored(val, a, "np.fill_diagonal")
    if a.ndim < 2 or (a.ndim > 2 and any(extent != a.shape[0] for extent in a.shape)):
        raise kgen.ShapeError(f"np.fill_diagonal takes a matrix, or more axes of one extent, not shape {a.shape}")
    (i,) = kgen.indices([Size.least(*a.shape[:2])])
    if np.ndim(val):
        values = array(val).reshape(-1)
        val = values[i % values.size]
    a[(i,) * a.ndim] = val


@implements(np.ix_)
def ix_(*args: Any) -> tuple[Tensor, ...]:
    lines = list(map(array, args))
    if any(map(_is_mask, lines)):
        raise data_dependent("np.ix_ of a mask")
    if any(line.ndim != 1 for line in lines):
        raise kgen.ShapeError(f"np.ix_ takes arrays of one axis, not shapes {[line.shape for line in lines]}")
    return tuple(line.reshape(put([1] * len(lines), {axis: line.size})) for axis, line in enumerate(lines))


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    is_number = isinstance(src, int | float) and isinstance(dst, Tensor)
    src = kgen.cast(src, dtypes.promote([dst.dtype], [array(src).dtype])) if is_number else array(src)
    stored(src if where is True else kgen.where(array(where), src, dst), dst, "np.copyto", casting)
