"""A statement's indices as variables, ready for a proof."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from kgen import arith, solver
from kgen.arith import Term, Var
from kgen.bind import Positions
from kgen.bind.size import assumptions, number_of
from kgen.ir import Expr, Index, Scalar, Statement


class NeedsScalars(Exception):
    """The proof depends on a run-time scalar, so it has to wait for the call."""


class ProofScope:
    """`tag` keeps apart the variables of two scopes in one question."""

    def __init__(self, statement: Statement, scalars: Mapping[str, Any] | None, tag: str = "i") -> None:
        self.statement = statement
        self.scalars = scalars
        self.variables = {
            i: arith.counter(f"{tag}{n}", number_of(count)) for n, (i, count) in enumerate(statement.extents.items())
        }
        names = (f"{tag}_data{n}" for n in itertools.count())
        self.positions = Positions(self.variables, self._scalar, names.__next__)

    def _scalar(self, scalar: Scalar) -> Term:
        if self.scalars is None:
            raise NeedsScalars
        return value if isinstance(value := self.scalars[scalar.name], Var) else int(value)

    @property
    def domain(self) -> Term:
        """Where the statement may write."""
        guard = self.statement.guard
        return arith.TRUE if guard is None else self.positions.possible(guard, True)

    @property
    def is_empty(self) -> Term:
        """The condition on the sizes that the statement has no points."""
        return arith.any_of(*(arith.at_most(var.length, 0) for var in self.variables.values()))

    def complete(self, point: Mapping[Var, int]) -> dict[Var, int]:
        return dict.fromkeys(self.variables.values(), 0) | dict(point)

    def named(self, point: Mapping[Var, int], only: list[Index] | None = None) -> dict[str, int]:
        return {i.name: point.get(var, 0) for i, var in self.variables.items() if only is None or i in only}

    def position(self, subscripts: tuple[Expr, ...], point: Mapping[Var, int]) -> tuple[int, ...]:
        """The element reached at a point; 0 along an axis that depends on data."""
        at = arith.Substitution(self.complete(point))
        return tuple(arith.constant(at(self.positions.integer(s))) or 0 if s.positional else 0 for s in subscripts)


def never(*conditions: Term) -> bool:
    """Whether conditions are proved not to hold together at any sizes of the class."""
    if not arith.has_sizes(fault := arith.all_of(*conditions)):
        return solver.is_impossible(fault)
    given, sizes = assumptions(), _sizes_in(fault)
    # An export is proved once and for all, so it can afford the guards that bear on the question only through others.
    related = (c for c in given.conditions if not (given.may_specialise and arith.variables(c).isdisjoint(sizes)))
    return solver.is_impossible(arith.all_of(fault, *related))


def _sizes_in(term: Term) -> frozenset[Var]:
    return frozenset().union(arith.variables(term), *(arith.variables(var.length) for var in arith.variables(term)))


def listed(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {value}" for name, value in values.items())
