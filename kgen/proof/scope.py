"""A statement's indices as variables, ready for a proof."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from kgen import arith, solver
from kgen.arith import Term, Var
from kgen.bind import Positions, guards
from kgen.bind.size import assumptions, number_of
from kgen.errors import LimitError
from kgen.ir import Expr, Index, Scalar, Statement


class NeedsScalars(Exception):
    """The proof depends on a run-time scalar, so it has to wait for the call."""


class Scope:
    """`tag` keeps apart the variables of two scopes in one question."""

    def __init__(self, statement: Statement, scalars: Mapping[str, Any] | None, tag: str = "i") -> None:
        self.statement = statement
        self.scalars = scalars
        self.variables = {
            i: arith.counter(f"{tag}{n}", number_of(count)) for n, (i, count) in enumerate(statement.extents.items())
        }
        names = (f"{tag}_data{n}" for n in itertools.count())
        self.positions = Positions(self.variables, self._scalar, names.__next__)

    def _scalar(self, scalar: Scalar) -> int:
        if self.scalars is None:
            raise NeedsScalars
        return int(self.scalars[scalar.name])

    @property
    def domain(self) -> Term:
        """Where the statement may write."""
        guard = self.statement.guard
        return arith.TRUE if guard is None else self.positions.possible(guard, True)

    def complete(self, point: Mapping[Var, int]) -> dict[Var, int]:
        return dict.fromkeys(self.variables.values(), 0) | dict(point)

    def named(self, point: Mapping[Var, int], only: list[Index] | None = None) -> dict[str, int]:
        return {i.name: point.get(var, 0) for i, var in self.variables.items() if only is None or i in only}

    def position(self, subscripts: tuple[Expr, ...], point: Mapping[Var, int]) -> tuple[int, ...]:
        """The element reached at a point; 0 along an axis that depends on data."""
        at = arith.Substitution(self.complete(point))
        return tuple(arith.constant(at(self.positions.integer(s))) or 0 if s.positional else 0 for s in subscripts)


def rules_out(fault: Term, enough: Term) -> bool:
    """Whether a fault cannot happen at any sizes of the class, if need be with a condition on them that is `enough`."""
    related = (c for c in assumptions().conditions if not arith.variables(c).isdisjoint(_sizes_in(fault)))
    with suppress(LimitError):
        if solver.witness(arith.all_of(fault, *related)) is None:
            return True
    return arith.is_uniform(enough) and guards.assume(enough)


def _sizes_in(term: Term) -> frozenset[Var]:
    return frozenset().union(arith.variables(term), *(arith.variables(var.length) for var in arith.variables(term)))


def listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())
