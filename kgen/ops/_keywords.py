"""PyTorch's keyword for an operator's first argument, beside the name that it has throughout `kgen.ops`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

_Function = Callable[..., Any]


def first_also(keyword: str) -> Callable[[_Function], _Function]:
    """A decorator that lets a function take its first argument under one more keyword."""

    def positional(args: tuple[Any, ...], kwargs: dict[str, Any]) -> tuple[Any, ...]:
        return (kwargs.pop(keyword),) if keyword in kwargs and not args else args

    class Signature(inspect.Signature):
        def bind(self, /, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
            args = positional(args, kwargs)
            return super().bind(*args, **kwargs)

    def decorate(function: _Function) -> _Function:
        @functools.wraps(function)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            args = positional(args, kwargs)
            return function(*args, **kwargs)

        vars(wrapper)["__signature__"] = Signature.from_callable(function)
        return wrapper

    return decorate
