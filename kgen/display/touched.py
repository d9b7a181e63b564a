"""The elements that one block of a kernel reads and writes, from the addresses in its nest."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from kgen import arith
from kgen.arith import Term, Var
from kgen.lowering.nests import Nest
from kgen.lowering.nodes import Branch, Buffer, Load, Node, Reduce

#: The buffer's slot, and whether it is written.
Use = tuple[int, bool]
_Point = Mapping[Var, Any]

#: A reduction is followed for this many terms.
MOST_TERMS = 32
_FUNCTIONS: dict[type, Any] = {
    arith.FloorDiv: lambda a, b: a // (b + (b == 0)) * (b != 0),
    arith.Mod: lambda a, b: a % (b + (b == 0)),
    arith.Min: np.minimum,
    arith.Max: np.maximum,
    arith.Product: lambda *factors: math.prod(factors),
    arith.Choice: np.where,
    arith.NonNegative: lambda a: np.greater_equal(a, 0),
    arith.AllOf: lambda *tests: reduce(np.logical_and, tests, np.True_),
    arith.AnyOf: lambda *tests: reduce(np.logical_or, tests, np.False_),
}


def _value(term: Term, point: _Point) -> Any:
    if isinstance(term, Var):
        return point[term]
    if isinstance(term, arith.TermNode):
        return _FUNCTIONS[type(term)](*(_value(arg, point) for arg in term.args))
    parts, offset = arith.split(term)
    return sum((factor * _value(atom, point) for atom, factor in parts.items()), np.int64(offset))


class Touched:
    """`addresses` has what the points of a box touch. An access that depends on run-time values is left out."""

    def __init__(self, nest: Nest, box: Sequence[range]) -> None:
        self._found: dict[Use, list[np.ndarray]] = defaultdict(list)
        self.omits_some = False
        self._seen: set[tuple[Node, Term]] = set()
        point = self._extended({}, dict(zip(nest.axes, box)) | _first_terms(nest.serial))
        for store in nest.stores:
            self._note(store.buffer, True, store.address, store.guard, point)
            for root in store.roots:
                self._visit(root, store.guard, point)
        self.addresses = {use: np.unique(np.concatenate(found)) for use, found in self._found.items()}

    @staticmethod
    def _extended(point: _Point, ranges: Mapping[Var, range]) -> _Point:
        """Each new variable runs along an axis of its own."""
        for var, values in ranges.items():
            varying = sum(np.size(known) > 1 for known in point.values())
            point = {**point, var: np.array(values).reshape(-1, *[1] * varying) if len(values) > 1 else values[0]}
        return point

    def _visit(self, node: Node, guard: Term, point: _Point) -> None:
        if (node, guard) in self._seen:
            return
        self._seen.add((node, guard))
        if isinstance(node, Load):
            self._note(node.buffer, False, node.address, guard, point)
        elif isinstance(node, Branch):
            self._visit(node.then, arith.all_of(guard, node.condition), point)
            self._visit(node.otherwise, arith.all_of(guard, arith.negate(node.condition)), point)
        elif isinstance(node, Reduce):
            outer = {var: value for var, value in point.items() if var in node.free | arith.variables(guard)}
            self._visit(node.body, guard, self._extended(outer, _first_terms(node.axes)))
        else:
            for child in node.children:
                self._visit(child, guard, point)

    def _note(self, buffer: Buffer, is_written: bool, address: Term, guard: Term, point: _Point) -> None:
        if (arith.variables(address) | arith.variables(guard)) <= point.keys():
            addresses, live = np.broadcast_arrays(_value(address, point), _value(guard, point))
            self._found[buffer.slot, is_written].append(addresses[live] // max(buffer.offset_scale, 1))
        else:
            self.omits_some = True


def _first_terms(axes: Sequence[Var]) -> dict[Var, range]:
    ranges, room = {}, MOST_TERMS
    for axis in reversed(axes):
        ranges[axis] = range(min(axis.extent, room))
        room //= len(ranges[axis])
    return ranges


def row_and_column(addresses: np.ndarray, shape: Sequence[int], strides: Sequence[int]) -> list[tuple[int, int]]:
    """Each address as a place on the last axis, and the row-major number of its place on the others."""
    rest = addresses - sum(min(stride * (extent - 1), 0) for stride, extent in zip(strides, shape))
    flat = np.zeros_like(rest)
    for axis in sorted(range(len(shape)), key=lambda axis: -abs(strides[axis])):
        if strides[axis] and shape[axis] > 1:
            place, rest = np.divmod(rest, abs(strides[axis]))
            flat += (place if strides[axis] > 0 else shape[axis] - 1 - place) * math.prod(shape[axis + 1 :])
    return [divmod(number, shape[-1] if shape else 1) for number in flat.tolist()]
