"""Updates in place. That of a view, as in `row = a[0]; row *= 2`, goes back to the tensor that it was taken from."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kgen import dtypes
from kgen.errors import DTypeError, NotationError
from kgen.frontend.keys import has_arrays, is_subscript
from kgen.frontend.numpy_functions import numpy_api
from kgen.frontend.trace import current


@dataclass(frozen=True)
class Alias:
    """How a view relates to the tensor that it was taken from."""

    parent: Any
    #: Takes the same view of a tensor.
    take: Callable[[Any], Any]
    #: Writes new values of the view into a tensor like the parent.
    put: Callable[[Any, Any], None]
    #: Whether the view's elements are adjacent and in order, if the parent's are.
    keeps_order: bool
    is_reshape: bool = False
    #: For a view that only fixes the leading axes, their positions.
    positions: tuple[Any, ...] | None = None


def of_slice(parent: Any, key: Any) -> Alias:
    given = key if isinstance(key, tuple) else (key,)
    positions = None if any(part is None or part is ... or isinstance(part, slice) for part in given) else given
    parts = [part for part in given if part is not None]
    while parts and (parts[-1] is ... or _is_whole(parts[-1])):
        parts.pop()
    if parts and isinstance(parts[-1], slice) and parts[-1].step is None:
        parts.pop()
    keeps_order = not any(part is ... or isinstance(part, slice) for part in parts)
    return Alias(
        parent,
        lambda tensor: tensor[key],
        lambda tensor, new: tensor.__setitem__(key, new),
        keeps_order,
        positions=positions,
    )


def of_transpose(parent: Any, order: list[int]) -> Alias:
    inverse = [order.index(axis) for axis in range(len(order))]
    return Alias(
        parent,
        lambda tensor: tensor.transpose(order),
        lambda tensor, new: tensor.__setitem__(..., new.transpose(inverse)),
        keeps_order=order == sorted(order),
    )


def of_reshape(parent: Any, shape: tuple[int, ...]) -> Alias:
    return Alias(
        parent,
        lambda tensor: tensor.reshape(shape),
        lambda tensor, new: tensor.__setitem__(..., new.reshape(tensor.shape)),
        keeps_order=True,
        is_reshape=True,
    )


def of_bitcast(parent: Any, take: Callable[[Any], Any]) -> Alias:
    return Alias(parent, take, lambda tensor, new: tensor.__setitem__(..., new.view(tensor.dtype)), keeps_order=True)


def _is_whole(part: Any) -> bool:
    return isinstance(part, slice) and part.start is None and part.stop is None and part.step is None


def retaken(view: Any) -> Any:
    """A view with the values that its tensor has now."""
    return view if view._alias is None else view._alias.take(retaken(view._alias.parent))


def fitting(tensor: Any, result: Any) -> Any:
    """The result of an in-place operator, unless its fractions would be lost."""
    if dtypes.is_float(result.dtype) and not dtypes.is_float(tensor.dtype):
        advice = "An operator such as `x /= y` updates x in place, as in NumPy. Write `x = x / y` for a new tensor."
        raise DTypeError(f"a {result.dtype.name} result cannot update a tensor of {tensor.dtype.name}", advice=advice)
    return result


def needs_old_values(tensor: Any, key: Any, other: Any) -> bool:
    """Whether `tensor[key] += other` is unlike a reduction, which would convert a float to an integer first."""
    if has_arrays(key if isinstance(key, tuple) else (key,), tensor.variable):
        return True
    if tensor.variable.base is None or dtypes.is_float(tensor.dtype):
        return False
    return dtypes.is_float(numpy_api().dispatch.type_of(other))


def overwrite(tensor: Any, new: Any) -> None:
    """Gives every element a new value, as NumPy's `out=` does. A view passes them on to its tensor."""
    if tensor._alias is None:
        tensor.variable.settle()
        tensor[...] = new
    else:
        _write_through(tensor, new)
    tensor._root._version += 1


def write_items(view: Any, key: Any, value: Any, reduction: str | None) -> None:
    """`view[key] = value`, or a reduction into those elements."""
    alias, parts, trace = view._alias, key if isinstance(key, tuple) else (key,), current()
    if has_arrays(parts, view.variable):
        numpy_api().write_items(view, parts, value, reduction)  # It comes back here with the subscripts of elements.
    elif alias.positions is not None:  # As in `cache[layer][t] = v`, which then costs only what it writes.
        if view.ndim == 0:
            raise NotationError("an element has no items to assign", advice="Assign to it, as in `x[0] = v`.")
        pairs = zip(alias.positions, alias.parent.shape)
        positions = [at + extent if not is_subscript(at) and at < 0 else at for at, extent in pairs]
        alias.parent._write((*positions, *parts), value, reduction)
        view._root._version += 1
    elif view._root.variable.given_dtype is None:
        advice = "Give kgen.tensor() its dtype, or assign to the tensor itself."
        raise NotationError("a view of a tensor whose type is still open cannot be written to", advice=advice)
    else:
        new = retaken(view).copy()
        new._write(key, value, reduction)
        guards, trace.guards = trace.guards, []  # They have had their effect, and their indices belong to that write.
        try:
            overwrite(view, new)
        finally:
            trace.guards = guards


def _write_through(view: Any, new: Any) -> None:
    """Gives a view new values, by way of each tensor between it and the one that holds the elements."""
    is_reshaped = False
    while (alias := view._alias) is not None:
        if is_reshaped and not alias.keeps_order:
            raise NotationError(
                "this update is of a reshaped slice or transpose, which in NumPy may be a view or a copy",
                advice="Write `y = y * 2` for a new tensor, or assign to the tensor itself, as in `x[1:] = v`.",
            )
        is_reshaped |= alias.is_reshape
        view = alias.parent
        target = view if view._alias is None else retaken(view).copy()
        target.variable.settle()
        alias.put(target, new)
        new = target
