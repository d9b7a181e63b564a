"""Where NumPy's functions go when an operand is traced, and the errors for those that have no traced form."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kgen.errors import NotationError
from kgen.frontend import containers
from kgen.ir import composites, numerics

#: kgen's name for each elementwise function that the notation has too.
UFUNCS = {function: op for op, function in numerics.FUNCTIONS.items()} | {np.power: "pow"}
UFUNCS |= {getattr(np, name): name for name in composites.COMPOSITES if hasattr(np, name)}
#: Functions whose own code uses only what a traced tensor has: its shape, its type, slices and transposes.
_STRUCTURAL = frozenset({
    "shape", "ndim", "size", "result_type", "can_cast", "iscomplexobj", "isrealobj",
    "transpose", "moveaxis", "rollaxis", "flip", "reshape", "unstack",
})  # fmt: skip


def numpy_api() -> Any:
    """The traced forms. They are written with `kgen.ops`, which is written with this package, so they load late."""
    return importlib.import_module("kgen.numpy_api")


def call_function(function: Any, args: Any, kwargs: Any) -> Any:
    """One of NumPy's functions, other than a ufunc, on arguments of which some are traced."""
    if function.__module__ == "numpy" and function.__name__ in _STRUCTURAL:
        args, kwargs = with_numbers((args, kwargs))
        return function._implementation(*args, **kwargs)
    if _has_only_numbers((args, kwargs)) and hasattr(function, "_implementation"):
        return _call_on_numbers(function, args, kwargs)
    name = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    return numpy_api().call_function(function, name, args, kwargs)


def call_ufunc(ufunc: np.ufunc, method: str, operands: Any, options: dict[str, Any]) -> Any:
    """A ufunc or one of its methods. Those of the notation keep a run-time scalar one."""
    if _has_only_numbers((operands, options)) and (ufunc not in UFUNCS or method != "__call__" or options):
        return _call_on_numbers(getattr(ufunc, method), operands, options)
    return numpy_api().call_ufunc(ufunc, method, operands, options)


def _has_only_numbers(value: Any) -> bool:
    """Whether all that is traced is run-time scalars, for which NumPy can be given their values."""
    traced = list(containers.found(value, is_traced))
    return bool(traced) and all(operand._is_number for operand in traced)


def _call_on_numbers(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    args, kwargs = with_numbers((args, kwargs))
    return function(*args, **kwargs)


def is_traced(value: Any) -> bool:
    return hasattr(type(value), "_is_number")


def with_numbers(value: Any) -> Any:
    """A value with the number in place of each run-time scalar in it."""
    return containers.replaced(value, is_traced, lambda operand: operand._number() if operand._is_number else operand)


def untraceable(what: str, advice: str = "Call it outside the op, or write it as a map.") -> NotationError:
    return NotationError(f"{what} cannot be traced", advice=advice)


def data_dependent(what: str, advice: str = "Keep the shape, as np.where(mask, x, 0) does.") -> NotationError:
    return NotationError(f"{what} cannot be traced, as the shape of its result depends on data", advice=advice)
