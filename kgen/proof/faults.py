"""Builds the run-time check of positions that come from data, as one more map: `fault[] max= it misses`."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from kgen import arith, dtypes
from kgen.bind import Positions, scalar_variable
from kgen.bind.size import number_of
from kgen.ir import Expr, Graph, Index, Read, Statement, Tensor, branches, build, indices_in
from kgen.ir.scans import scan_of
from kgen.proof.repeats import repeat_checks
from kgen.proof.scope import ProofScope


class CheckedAccess(NamedTuple):
    """A read, or a statement's write, at a position from data that is not proved to be inside its tensor."""

    owner: Read | Statement
    tensor: Tensor
    #: It happens only where each of these has the given truth.
    conditions: tuple[tuple[Expr, bool], ...]


@dataclass(frozen=True)
class PositionCheck:
    """The test of one statement."""

    statement: Statement
    target: Tensor
    #: True at the points where some access misses.
    fault: Expr

    @property
    def extents(self) -> dict[Index, int]:
        """Of the indices that the fault depends on."""
        return {i: self.statement.extents[i] for i in indices_in(self.fault)}

    def accesses(self) -> list[CheckedAccess]:
        """Each comes after those that its position and its conditions depend on."""
        return list(_Faults(self.statement).accesses(self.target))


def position_checks(graph: Graph) -> Iterator[PositionCheck]:
    """One for each statement that needs it, in the order of the program."""
    for tensor in graph.tensors():
        for statement in (scan.terms,) if (scan := scan_of(tensor)) else tensor.statements:
            if not statement.is_empty and (fault := _Faults(statement).of_statement(tensor)) is not None:
                yield PositionCheck(statement, tensor, fault)


def fault_tensor(graph: Graph) -> Tensor | None:
    """An int32 that is 1 if some position from data misses its tensor or is written twice; None if all are proved."""
    tests: list[tuple[Expr, Mapping[Index, int]]] = [(check.fault, check.extents) for check in position_checks(graph)]
    tests += [test for check in repeat_checks(graph) for test in check.faults()]
    if not tests:
        return None
    checks: dict[frozenset[tuple[Index, arith.Term]], Statement] = {}
    for fault, extents in tests:  # Those over the same points share one pass.
        points = frozenset((i, number_of(extent)) for i, extent in extents.items())
        joined = build.apply("max", checks[points].value, fault) if points in checks else fault
        checks[points] = Statement("fault", (), joined, None, "max", extents)
    flag = Tensor("fault", (), dtypes.BOOL, tuple(checks.values()))
    widen = Statement("fault", (), Read(dtypes.BOOL, False, flag, ()), None, None, {})
    return Tensor("fault", (), dtypes.INT32, (widen,))


def _either(faults: list[Expr | None]) -> Expr | None:
    found = [fault for fault in faults if fault is not None]
    return reduce(lambda a, b: build.apply("max", a, b), found) if found else None


def _under(test: tuple[Expr, bool] | None, fault: Expr | None) -> Expr | None:
    if test is None or fault is None:
        return fault
    return build.apply("and", test[0] if test[1] else build.apply("not", test[0]), fault)


class _Faults:
    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self.known: dict[Expr, Expr | None] = {}

    def of_statement(self, target: Tensor) -> Expr | None:
        statement = self.statement
        body = [*map(self.of, (*statement.subscripts, statement.value)), *self.of_access(statement.subscripts, target)]
        if statement.guard is None:
            return _either(body)
        return _either([self.of(statement.guard), _under((statement.guard, True), _either(body))])

    def accesses(self, target: Tensor) -> Iterator[CheckedAccess]:
        seen = set()

        def visit(expr: Expr, conditions: tuple[tuple[Expr, bool], ...]) -> Iterator[CheckedAccess]:
            if self.of(expr) is None or (expr, conditions) in seen:
                return
            seen.add((expr, conditions))
            for child, test in branches(expr):
                yield from visit(child, (*conditions, test) if test else conditions)
            if isinstance(expr, Read) and self.of_access(expr.subscripts, expr.tensor):
                yield CheckedAccess(expr, expr.tensor, conditions)

        statement = self.statement
        guarded = () if statement.guard is None else ((statement.guard, True),)
        for guard, _ in guarded:
            yield from visit(guard, ())
        for subscript in statement.subscripts:
            yield from visit(subscript, guarded)
        if self.of_access(statement.subscripts, target):
            yield CheckedAccess(statement, target, guarded)
        yield from visit(statement.value, guarded)

    def of(self, expr: Expr) -> Expr | None:
        if expr.positional:
            return None
        if expr not in self.known:
            own = self.of_access(expr.subscripts, expr.tensor) if isinstance(expr, Read) else []
            self.known[expr] = _either([*(_under(test, self.of(child)) for child, test in branches(expr)), *own])
        return self.known[expr]

    def of_access(self, subscripts: tuple[Expr, ...], tensor: Tensor) -> list[Expr | None]:
        return [build.outside(s, n) for s, n in zip(subscripts, tensor.shape) if not self.is_proved(s, n)]

    def is_proved(self, subscript: Expr, extent: int) -> bool:
        if subscript.positional:
            return True
        names = (f"data{n}" for n in itertools.count())
        positions = Positions(ProofScope(self.statement, None).variables, scalar_variable, names.__next__)
        term, data = positions.subscript(subscript)
        return arith.within(term, number_of(extent)) == arith.TRUE and not any(datum.cut for datum in data)
