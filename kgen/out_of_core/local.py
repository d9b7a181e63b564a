"""Writes a block as a graph of its own, over the windows of its footprint.

Positions are simplified with the block's ranges and counted from each window's corner. Where the block lies then
cancels out, along with tests for borders that it does not touch, so most blocks come out as the same graph. What
remains of its place is passed in run-time integers.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any

from kgen import arith
from kgen.arith import Term
from kgen.dtypes import BOOL, INT32, INT64
from kgen.ir import Apply, Expr, Graph, Index, Read, Scalar, Statement, Tensor, build, index
from kgen.ir.build import integer
from kgen.ir.scans import conjunction, scan_of, with_scans_apart
from kgen.out_of_core import boxes
from kgen.out_of_core.boxes import Range
from kgen.out_of_core.footprint import Footprint, Region, Rule
from kgen.out_of_core.rewriting import no_statement, test

# A term that starts or ends this close to 0 describes a halo or a border, which many blocks share.
_NEAR = 16
_OPERATIONS = {arith.FloorDiv: "floordiv", arith.Mod: "mod", arith.Product: "mul", arith.Min: "min", arith.Max: "max"}


def local_graph(name: str, footprint: Footprint, scalars: Mapping[str, Any]) -> tuple[Graph, dict[str, Any]]:
    """The graph, whose inputs are the windows that the footprint reads, and all its run-time scalars."""
    values = dict(scalars)
    tensors = {w: Tensor(w.tensor.name, boxes.shape_of(w.box), w.tensor.dtype) for w in footprint.read}
    inputs = tuple(tensors.values())
    for window in reversed(footprint.computed):
        statements = tuple(_Visit(*visit, tensors, values).statement(window) for visit in window.visits)
        tensor, shape = window.tensor, boxes.shape_of(window.box)
        statements = statements or (no_statement(tensor.name, len(shape), tensor.reduction),)
        base = tensors[window.base] if window.base else None
        tensors[window] = with_scans_apart(replace(tensor, shape=shape, statements=statements, base=base))
    return Graph(name, inputs, (tensors[footprint.computed[0]],)), values


def _is_near(term: Term) -> bool:
    return min(map(abs, arith.bounds(term))) <= _NEAR


class _Visit:
    """One statement over some of its points."""

    def __init__(
        self,
        rule: Rule,
        points: list[Range],
        served: Mapping[Read, Region],
        tensors: Mapping[Region, Tensor],
        scalars: dict[str, Any],
    ) -> None:
        self.original, self.positions = rule.statement, rule.scope.positions
        self.served, self.tensors, self.scalars = served, tensors, scalars
        self.extents: dict[Index, int] = {}
        self.moved: dict[Expr, tuple[Index, int, bool]] = {}
        self.indices: dict[Term, Index] = {}
        shifts = {}
        for (old, var), (first, last) in zip(rule.scope.variables.items(), points):
            new, counter = index(old.name), arith.counter(f"{var.name}_local", last - first + 1)
            self.extents[new], self.indices[counter] = counter.extent, new
            self.moved[old] = new, first, counter.extent < var.extent
            shifts[var] = first + counter if last > first else first
        self.shift = arith.Substitution(shifts)
        self._known: dict[Expr, Expr] = {}

    def statement(self, window: Region) -> Statement:
        if scan := scan_of(window.tensor):  # Its axis is whole, and its order keeps the form that shows it for a scan.
            rest = self._statement(replace(self.original, guard=scan.guard), window)
            order = replace(scan.order, args=tuple(self.moved[i][0] for i in scan.order.children))
            return replace(rest, guard=conjunction(order, rest.guard))
        return self._statement(self.original, window)

    def _statement(self, original: Statement, window: Region) -> Statement:
        inside = [
            arith.within(self.term(subscript) - first, last - first + 1)
            for subscript, (first, last) in zip(original.subscripts, window.box)
            if subscript.positional
        ]
        exact = original.guard is not None and original.guard.positional
        where = arith.all_of(*inside, *([self.term(original.guard)] if original.guard and exact else []))
        guard = None if where == arith.TRUE else self.condition(where)
        if original.guard is not None and not exact:
            guard = self.value(original.guard) if guard is None else test("and", guard, self.value(original.guard))
        subscripts = self.subscripts(original.subscripts, window)
        return replace(
            original, subscripts=subscripts, value=self.value(original.value), guard=guard, extents=self.extents
        )

    def term(self, expr: Expr) -> Term:
        return self.shift(self.positions.exact(expr))

    def subscripts(self, subscripts: tuple[Expr, ...], window: Region) -> tuple[Expr, ...]:
        found = []
        for subscript, (first, _) in zip(subscripts, window.box):
            if subscript.positional:
                found.append(self.position(self.term(subscript) - first))
            else:
                found.append(
                    integer("sub", self.value(subscript), self.scalar(first)) if first else self.value(subscript)
                )
        return tuple(found)

    def value(self, expr: Expr) -> Expr:
        """The expression with its type, and with the part of it that the device computes, unchanged."""
        if expr.uniform:
            return expr
        if expr not in self._known:
            self._known[expr] = self._value(expr)
        return self._known[expr]

    def _value(self, expr: Expr) -> Expr:
        if isinstance(expr, Index):
            new, first, is_cut = self.moved[expr]
            return integer("add", new, self.scalar(first)) if is_cut else new
        if isinstance(expr, Read):
            window = self.served.get(expr)
            if window is None:  # This read never happens here.
                nothing = Tensor("nothing", (0,), expr.dtype, (no_statement("nothing", 1, None),))
                return Read(expr.dtype, False, nothing, (build.const(0),))
            return replace(expr, tensor=self.tensors[window], subscripts=self.subscripts(expr.subscripts, window))
        assert isinstance(expr, Apply)
        if expr.positional and expr.dtype == BOOL:
            return replace(self.condition(self.term(expr)), weak=expr.weak)
        return replace(expr, args=tuple(map(self.value, expr.args)))

    def scalar(self, value: int) -> Scalar:
        name = next(name for n in itertools.count() if (name := f"origin{n}") not in self.scalars)
        self.scalars[name] = value
        return Scalar(INT32 if abs(value) < 1 << 31 else INT64, True, name)

    def condition(self, term: Term) -> Expr:
        if isinstance(term, arith.NonNegative):
            return test("ge", self.position(term.args[0]), build.const(0))
        is_all = isinstance(term, arith.AllOf)
        if not term.args:  # A constant would make the host, with its wider numbers, compute what surrounds it.
            return test("ge" if is_all else "lt", next(iter(self.extents), build.const(0)), build.const(0))
        return reduce(lambda a, b: test("and" if is_all else "or", a, b), map(self.condition, term.args))

    def position(self, term: Term, is_near: bool | None = None) -> Expr:
        parts, offset = arith.split(term)
        addends = []
        for atom, factor in parts.items():
            expr, taken_out = self._atom(atom)
            offset += factor * taken_out
            addends.append(expr if factor == 1 else integer("mul", build.const(factor), expr))
        if offset or not addends:
            is_shared = abs(offset) <= _NEAR or (_is_near(term) if is_near is None else is_near)
            addends.append(build.const(offset) if is_shared else self.scalar(offset))
        return reduce(lambda a, b: integer("add", a, b), addends)

    def _atom(self, atom: Term) -> tuple[Expr, int]:
        """An expression and a constant that add up to the atom."""
        if atom in self.indices:
            return self.indices[atom], 0
        if isinstance(atom, arith.Min | arith.Max | arith.Choice):
            a, b = atom.args[-2:]
            offset = self._offset(a)
            arms = self.position(a - offset), self.position(b - offset, _is_near(a - b))
            if isinstance(atom, arith.Choice):
                return integer("where", self.condition(atom.args[0]), *arms), offset
            return integer(_OPERATIONS[type(atom)], *arms), offset
        args = [build.const(by) if (by := arith.constant(arg)) else self.position(arg) for arg in atom.args]
        return reduce(lambda a, b: integer(_OPERATIONS[type(atom)], a, b), args), 0

    def _offset(self, term: Term) -> int:
        """The constant that `position` ends up adding."""
        parts, offset = arith.split(term)
        chosen = (atom for atom in parts if isinstance(atom, arith.Min | arith.Max | arith.Choice))
        return offset + sum(parts[atom] * self._offset(atom.args[-2]) for atom in chosen)
