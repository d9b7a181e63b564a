"""NumPy's advanced indexing, by arrays of integers and by masks, and the functions that are cases of it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np

import kgen
from kgen import Size, Tensor, Value, dtypes
from kgen.frontend import views
from kgen.frontend.host_arrays import as_numpy, is_host_array
from kgen.frontend.keys import is_subscript
from kgen.frontend.numpy_functions import data_dependent, is_traced, untraceable
from kgen.frontend.traced import as_expr
from kgen.ir import Index
from kgen.numpy_api.dispatch import array, implements, require_default, stored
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
    while value.ndim > len(axes) and Size.same(value.shape[0], 1):
        value = value[0]
    return Value(value.variable.read(views.broadcast(value.shape, axes)))


def read_items(x: Tensor, key: Sequence[Any]) -> Any:
    """`x[key]`, for a key with arrays."""
    if len(key) == 1 and isinstance(key[0], Tensor) and _is_mask(key[0]):
        _spelt_out(x, key)
        return Selection(x.copy(), key[0])
    axes, subscripts = _items(x, key)
    out = kgen.tensor([axis.extent for axis in axes])
    out[tuple(map(Value, axes))] = x[subscripts]
    return out.copy()


def write_items(x: Tensor, key: Sequence[Any], value: Any, reduction: str | None = None) -> None:
    """`x[key] = value`, for a key with arrays."""
    parts = _spelt_out(x, key)
    masks = [(part, axis) for part, axis in parts if _is_mask(part)]
    others = [part for part, _ in parts if not _is_mask(part)]
    are_whole = all(part is ... or (isinstance(part, slice) and part == slice(None)) for part in others)
    if len(masks) == 1 and are_whole and reduction is None:
        ((mask, axis),) = masks
        after = x.ndim - axis - mask.ndim
        is_selected = isinstance(value, Selection)
        if is_selected:
            value = value.whole_for(mask, x.ndim)
        elif not isinstance(value, int | float | complex):
            value = array(value)
        if is_selected or np.ndim(value) <= after:  # Then no value depends on how many the mask has picked before it.
            i = kgen.indices(x.shape)
            with kgen.when(array(mask)[i[axis : axis + mask.ndim]]):
                x[i] = _broadcast(value, [index.expr for index in i])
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


class Selection(np.lib.mixins.NDArrayOperatorsMixin):
    """`x[mask]`. Its length depends on data, so it can only be computed with and assigned under the same mask."""

    _is_selection = True

    def __init__(self, whole: Tensor, mask: Tensor) -> None:
        self._whole, self._mask, self._marks = whole, mask, mask.variable.state()

    def whole_for(self, mask: Any, rank: int) -> Tensor:
        """The tensor that this is a selection of, if it is by the given mask."""
        if not isinstance(mask, Tensor) or mask.variable.state() is not self._marks or self._whole.ndim != rank:
            raise data_dependent("a selection by another mask", "Name the mask, as in `m = x > 0; y[m] = x[m]`.")
        return self._whole

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        others = [x for x in operands if not isinstance(x, Selection)]
        is_update = options.keys() == {"out"} and options["out"][0] is self
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or (options and not is_update):
            self._refuse()
        if any(array(x).ndim > self._whole.ndim - self._mask.ndim for x in others):
            self._refuse()
        wholes = (x.whole_for(self._mask, self._whole.ndim) if isinstance(x, Selection) else x for x in operands)
        result = ufunc(*wholes)
        if not is_update:
            return Selection(result, self._mask)
        stored(result, self._whole, f"np.{ufunc.__name__}")
        return self

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise data_dependent("this use of x[mask]")

    __array_function__ = __array__ = __len__ = __getitem__ = __bool__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()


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
    return read_items(a, key) if is_subscript(indices) else a[key].copy()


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


@implements(np.copyto)
def copyto(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    is_number = isinstance(src, int | float) and isinstance(dst, Tensor)
    src = kgen.cast(src, dtypes.promote([dst.dtype], [array(src).dtype])) if is_number else array(src)
    stored(src if where is True else kgen.where(array(where), src, dst), dst, "np.copyto", casting)
