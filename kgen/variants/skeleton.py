"""Takes a graph apart into its numbers and the rest, its skeleton, and puts it together again with other numbers.

The numbers are the extents, and the constants that are Python integers or floats.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from cachetools import cached

from kgen import dtypes, ir
from kgen.bind.size import LARGEST
from kgen.ir import Const, Graph, Measure, typed_nodes

_NODES = ir.Expr, ir.Statement, ir.Tensor, ir.Graph


@cache
def _fields(kind: Any) -> tuple[str, ...]:
    """How an expression was written matters only until its statement has been bound."""
    return tuple(field.name for field in dataclasses.fields(kind) if field.init and field.name != "written")


def _is_number(node: Any) -> bool:
    if isinstance(node, Const) and type(node.value) is int:
        return abs(node.value) <= LARGEST
    return isinstance(node, Measure) or (isinstance(node, Const) and dtypes.is_float(node.dtype))


def _mapped(graph: Graph, number: Callable[[Any], Any], make: Callable[[Any, dict[str, Any]], Any]) -> Any:
    """Calls `number` on each extent and constant, and `make` on each other node and its mapped fields."""
    done: dict[Any, Any] = {}

    def field(name: str, value: Any) -> Any:
        if name == "shape":
            return tuple(map(number, value))
        if name == "extents":
            return {visit(index): number(extent) for index, extent in value.items()}
        return None if name == "extent" else visit(value)  # Its statement has the range of an index.

    def visit(value: Any) -> Any:
        if type(value) is tuple:
            return tuple([visit(item) for item in value])
        if not isinstance(value, _NODES):
            return value
        if value not in done:
            if _is_number(value):
                return number(value)
            kind: Any = type(value)
            done[value] = make(value, {name: field(name, getattr(value, name)) for name in _fields(kind)})
        return done[value]

    for tensor in graph.tensors():  # Sources come first, which keeps the recursion shallow.
        visit(tensor)
    return visit(graph)


# A new graph is looked up as it is bound, and again as it first runs.
@cached(WeakKeyDictionary(), key=lambda graph: graph)
def skeleton_of(graph: Graph) -> tuple[Hashable, tuple[Any, ...]]:
    """A key that is equal for two graphs exactly when they differ in their numbers alone, and those numbers."""
    described: list[Any] = []
    numbers: list[Any] = []

    def number(value: Any) -> Hashable:
        numbers.append(value.value if isinstance(value, Const) else value)
        return (value.dtype, value.weak) if isinstance(value, Const) else None

    def make(node: Any, fields: dict[str, Any]) -> int:
        if isinstance(node, ir.Statement):
            fields["extents"] = tuple(fields["extents"].items())
        elif isinstance(node, Const):
            fields["value"] = bits_of(node.value)
        described.append((type(node), *fields.values()))
        return len(described)

    _mapped(graph, number, make)
    return tuple(described), tuple(numbers)


def bits_of(number: Any) -> tuple[Any, Any]:
    """A key that tells apart the two zeros, and takes a NaN for itself."""
    is_inexact = isinstance(number, float | complex | np.generic)
    return type(number), np.asarray(number).tobytes() if is_inexact else number


def fingerprint(graph: Graph) -> Hashable:
    """A key that is equal for two graphs exactly when they are the same map."""
    skeleton, numbers = skeleton_of(graph)
    return skeleton, tuple(map(bits_of, numbers))


def with_numbers(graph: Graph, change: Callable[[Any], Any]) -> Graph:
    """The graph with each number changed, in order. An integer may become a `Size`, and a float a `Scalar`."""
    constants: dict[Hashable, ir.Expr] = {}

    def number(value: Any) -> Any:
        if not isinstance(value, ir.Expr):
            return change(value)
        new = change(value.value)  # type: ignore[attr-defined]
        if isinstance(new, ir.Expr):
            return new
        if dtypes.is_float(value.dtype):
            return value
        return constants.setdefault(new.term if isinstance(new, ir.Symbolic) else new, typed_nodes.const(new))  # type: ignore[attr-defined]

    return _mapped(graph, number, lambda node, fields: type(node)(**fields))
