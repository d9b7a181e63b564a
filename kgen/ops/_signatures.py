"""Decorators by which an operator takes PyTorch's form of a call, beside the form that it has throughout `kgen.ops`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from kgen import NotationError, Tensor

_Function: TypeAlias = Callable[..., Any]
#: A way to call an operator: a function, and any other name for its first parameter.
_Form: TypeAlias = tuple[_Function, str | None]
#: Given the arguments of a call, the function that takes them, and the arguments for it.
_Dispatch: TypeAlias = Callable[[tuple[Any, ...], dict[str, Any]], tuple[_Function, tuple[Any, ...], dict[str, Any]]]


def _forms(function: _Function) -> list[_Form]:
    return getattr(function, "forms", [(function, None)])


def _dispatching(function: _Function, dispatch: _Dispatch, more: list[_Form]) -> _Function:
    """A function that looks like `function`, and whose signature binds whatever `dispatch` finds a function for.

    Its `forms`, which `more` adds to, are listed for type checkers.
    """

    class Signature(inspect.Signature):
        def bind(self, /, *args: Any, **kwargs: Any) -> inspect.BoundArguments:
            chosen, args, kwargs = dispatch(args, kwargs)
            return inspect.signature(chosen).bind(*args, **kwargs)

    @functools.wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        chosen, args, kwargs = dispatch(args, kwargs)
        return chosen(*args, **kwargs)

    own = inspect.signature(function)
    vars(wrapper)["__signature__"] = Signature(list(own.parameters.values()), return_annotation=own.return_annotation)
    vars(wrapper)["forms"] = [*_forms(function), *more]
    return wrapper


def first_also(keyword: str) -> Callable[[_Function], _Function]:
    """Lets a function take its first argument under one more keyword."""

    def decorate(function: _Function) -> _Function:
        def dispatch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            return function, (kwargs.pop(keyword),) if keyword in kwargs and not args else args, kwargs

        return _dispatching(function, dispatch, [(form, keyword) for form, _ in _forms(function)])

    return decorate


def with_dim_first(other: _Function) -> Callable[[_Function], _Function]:
    """Hands calls of the form `(input, dim, index, ...)` to `other`. The function itself takes its axis last."""

    def decorate(function: _Function) -> _Function:
        def dispatch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            by_position = len(args) > 2 and not isinstance(args[1], Tensor) and isinstance(args[2], Tensor)
            return other if by_position or "index" in kwargs else function, args, kwargs

        return _dispatching(function, dispatch, _forms(other))

    return decorate


def with_numpy_keywords(other: _Function) -> Callable[[_Function], _Function]:
    """Hands calls with a keyword that only NumPy has to `other`. The function itself takes PyTorch's arguments."""

    def decorate(function: _Function) -> _Function:
        # A view of a dict in the closure would count as state that cannot be compared, and every call would be traced.
        own, others = (tuple(inspect.signature(form).parameters) for form in (function, other))

        def dispatch(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
            pytorchs, numpys = (kwargs.keys() & own) - set(others), (kwargs.keys() & others) - set(own)
            if pytorchs and numpys:
                advice = f"Use either {', '.join(own[1:])}; or {', '.join(others[1:])}."
                raise NotationError(
                    f"`{min(pytorchs)}` is PyTorch's keyword and `{min(numpys)}` NumPy's", advice=advice
                )
            return other if numpys else function, args, kwargs

        return _dispatching(function, dispatch, _forms(other))

    return decorate
