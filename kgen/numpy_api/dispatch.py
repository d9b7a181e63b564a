"""The table of NumPy's functions that have a traced form, and the handling of arguments that they share."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

import kgen
from kgen import Tensor, Value, dtypes, ops
from kgen.dtypes import DType
from kgen.frontend import aliasing, containers
from kgen.frontend.numpy_functions import is_traced, untraceable, with_numbers
from kgen.frontend.traced import as_tensor

Function = TypeVar("Function", bound=Callable[..., Any])

FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
#: These give an array even if it has no axes, where the others give a number.
_ARRAY_MAKERS = frozenset[Any]({
    np.array, np.asarray, np.asanyarray, np.copy, np.astype, np.real, np.where, np.zeros, np.ones, np.empty, np.full,
    np.zeros_like, np.ones_like, np.empty_like, np.full_like,
})  # fmt: skip


def implements(*originals: Callable[..., Any]) -> Callable[[Function], Function]:
    """Registers the traced form of some functions. If it has a parameter `out`, `call_function` sees to that."""

    def register(function: Function) -> Function:
        FUNCTIONS.update(dict.fromkeys(originals, function))
        return function

    return register


def call_function(original: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
    """The traced form of a function, which users know as `name`."""
    if original not in FUNCTIONS:
        raise untraceable(name)
    function = FUNCTIONS[original]
    try:
        given = inspect.signature(function).bind(*args, **kwargs)
    except TypeError as error:
        raise kgen.NotationError(f"{name} cannot be traced with these arguments: {error}") from None
    result = function(*given.args, **given.kwargs)
    if original not in _ARRAY_MAKERS and not any(result is argument for argument in args):
        result = as_number(result)
    return stored(result, given.arguments.get("out"), name)


def as_number(result: Any) -> Any:
    """A new result, marked as NumPy's number if it has no axes."""
    if isinstance(result, Tensor) and result._alias is None and result.ndim == 0:
        result._is_scalar = True
    return result


def stored(result: Any, out: Any, name: str, casting: str = "same_kind") -> Any:
    """The result of a call, written to its `out` if it has one."""
    if out is None:
        return result
    if not isinstance(out, Tensor):
        advice = "Write `a = a + t` rather than `a += t` for a NumPy array a, or make it with np.zeros(..., like=t)."
        raise untraceable(f"{name} into a NumPy array", advice)
    result = array(result)
    require_cast(result.dtype, out.dtype, casting, name)
    aliasing.overwrite(out, result if out._alias is None else ops.broadcast_to(result, out.shape))
    return out


def require_cast(source: DType, target: DType, casting: Any, name: str) -> None:
    """Refuses a conversion that NumPy's rule `casting` forbids."""
    is_same_kind = casting == "same_kind" and dtypes.is_float(target)  # NumPy has no kind for ml_dtypes' floats.
    if not (is_same_kind or np.can_cast(source, target, casting)):
        raise kgen.DTypeError(f"{name} cannot convert {source.name} to {target.name} under the rule {casting!r}")


def array(value: Any, dtype: Any = None) -> Tensor:
    """What NumPy takes for an array, as a tensor: a tensor, an array, a number, or nested lists of those."""
    if not isinstance(value, list | tuple | range):
        tensor = as_tensor(value)
    elif containers.holds(value, is_traced):
        tensor = ops.stack([array(item) for item in value])
    else:
        tensor = kgen.constant(value)
    return tensor if dtype is None or tensor.dtype == dtypes.resolve(dtype) else tensor.astype(dtype)


def operand(value: Any) -> Any:
    """An operand of an elementwise function. Numbers stay as they are, so that they take the others' type."""
    return array(value) if isinstance(value, list | tuple | range) else value


def type_of(value: Any) -> DType:
    return value.dtype if isinstance(value, Value) else array(value).dtype


def plain(value: Any) -> Any:
    """A parameter, such as a shape or a count, with lists in place of NumPy's arrays."""
    return containers.replaced(with_numbers(value), lambda item: isinstance(item, np.ndarray), np.ndarray.tolist)


def require_default(name: str, parameter: str, value: Any, *allowed: Any) -> None:
    """Refuses the values of a parameter that have no traced form."""
    if not isinstance(value, str | bool | None) or value not in allowed:
        choices = " or ".join(map(repr, allowed))
        raise untraceable(f"{name} with {parameter}={value!r}", f"Inside an op, {parameter} can be {choices}.")
