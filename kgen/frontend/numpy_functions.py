"""Which of NumPy's functions take traced operands, and the errors for the rest."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kgen.errors import NotationError
from kgen.frontend import containers
from kgen.ir import composites, numerics

#: kgen's operation for each elementwise function.
UFUNCS = {function: op for op, function in numerics.FUNCTIONS.items()} | {np.power: "pow"}
UFUNCS |= {getattr(np, name): name for name in composites.COMPOSITES if hasattr(np, name)}
#: Functions whose own code uses only what a traced tensor has: its shape, its type, slices and transposes.
_STRUCTURAL = frozenset({
    np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj,
    np.transpose, np.moveaxis, np.rollaxis, np.flip, np.reshape,
})  # fmt: skip


def call_function(function: Any, args: Any, kwargs: Any) -> Any:
    """One of NumPy's functions, other than a ufunc, on arguments of which some are traced."""
    if function in _STRUCTURAL:
        args, kwargs = _with_numbers(args, kwargs)
        return function._implementation(*args, **kwargs)
    return call_on_numbers(function, f"{function.__module__.replace('numpy', 'np')}.{function.__name__}", args, kwargs)


def call_on_numbers(function: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
    """A function that has no traced form, which can still be called if only run-time scalars are traced."""
    traced = list(containers.found((args, kwargs), _is_traced))
    if not traced or not all(operand._is_number for operand in traced):
        raise untraceable(name)
    args, kwargs = _with_numbers(args, kwargs)
    return function(*args, **kwargs)


def _is_traced(value: Any) -> bool:
    return hasattr(type(value), "_is_number")


def _with_numbers(args: Any, kwargs: Any) -> Any:
    return containers.replaced((args, kwargs), _is_traced, lambda value: value._number() if value._is_number else value)


def untraceable(what: str) -> NotationError:
    advice = "Use kgen's functions and kgen.ops, and write `a = a + t` rather than `a += t` for an array a."
    return NotationError(f"{what} cannot be traced", advice=advice)
