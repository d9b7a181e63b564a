"""Lets a bare shape stand for an input."""

from __future__ import annotations

import inspect
import numbers
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from kgen.frontend import TextMap
from kgen.jit import Op
from kgen.jit.arguments import is_array
from kgen.program import Spec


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
