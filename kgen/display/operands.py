"""Lets a bare shape stand for an input."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from kgen.errors import NotationError
from kgen.frontend import TextMap
from kgen.jit import Op
from kgen.jit.arguments import is_array
from kgen.program import Spec


def with_specs(op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], method: str) -> tuple[list[Any], dict[str, Any]]:
    """The arguments of `method`, with a `Spec` for each shape. A shape that is no tuple is pointed out."""
    taken = each_input(op, args, kwargs, lambda _, value: value)
    for meant in _as_shapes(args):
        if not _binds(op, *taken) and _binds(op, *each_input(op, meant, kwargs, lambda _, value: value)):
            written = [repr(value) if _is_shape(value) or type(value) is int else "..." for value in meant]
            call = ", ".join([*written, *(f"{name}=..." for name in kwargs)])
            raise NotationError(
                "a shape is a tuple, in brackets of its own", advice=f"Did you mean `{method}({call})`?"
            )
    return taken


def _as_shapes(args: Sequence[Any]) -> Iterator[list[Any]]:
    """Other readings of the arguments: lists of ints as shapes, or the first few ints as one."""
    if any(type(value) is list and _is_shape(tuple(value)) for value in args):
        yield [tuple(value) if type(value) is list and _is_shape(tuple(value)) else value for value in args]
    count = next((place for place, value in enumerate(args) if type(value) is not int), len(args))
    for rank in range(count, 0, -1):
        yield [tuple(args[:rank]), *args[rank:]]
    if count == len(args) > 1:
        for rank in range(1, count):
            yield [tuple(args[:rank]), tuple(args[rank:])]


def _binds(op: Op, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    try:
        op.bind(*args, **kwargs)
    except Exception:  # The function is the user's, and the arguments are a guess.
        return False
    return True


def each_input(
    op: Op, args: Sequence[Any], kwargs: Mapping[str, Any], change: Callable[[str, Any], Any]
) -> tuple[list[Any], dict[str, Any]]:
    """The arguments, with `change(name, input)` in place of each array, `Spec` or shape. A shape becomes a `Spec`."""

    def visit(label: int | str, value: Any) -> Any:
        name = op.definition.parameter(label)

        def one(item: Any, suffix: object = "") -> Any:
            return change(f"{name}{suffix}", Spec(item, _dtype(op, name)) if _is_shape(item) else item)

        takes_shapes = _takes_shapes(op, label)
        if is_array(value) or (takes_shapes and _is_shape(value)):
            return one(value)
        if type(value) in (list, tuple) and all(is_array(v) or (takes_shapes and _is_shape(v)) for v in value):
            return type(value)(one(item, n) for n, item in enumerate(value))
        return value

    return [visit(*item) for item in enumerate(args)], {name: visit(name, value) for name, value in kwargs.items()}


def _is_shape(value: Any) -> bool:
    return isinstance(value, tuple) and all(isinstance(extent, numbers.Integral) for extent in value)


def _takes_shapes(op: Op, label: int | str) -> bool:
    """A tuple is a shape where the op takes a tensor, or might: at a parameter with no annotation and no default."""
    definition = op.definition
    if isinstance(definition, TextMap) or definition.role(label) != "value":
        return definition.role(label) in ("tensor", "array", "arrays")
    parameter = definition.signature.parameters.get(definition.parameter(label))
    if parameter is None:
        return isinstance(label, int)
    return parameter.annotation is inspect.Parameter.empty and parameter.default is inspect.Parameter.empty


def _dtype(op: Op, name: str) -> Any:
    declaration = op.definition.names.declarations.get(name) if isinstance(op.definition, TextMap) else None
    return "float32" if declaration is None or declaration.dtype is None else declaration.dtype
