"""Exact questions about index arithmetic, answered by isl. Only this module imports it.

What is not quasi-affine (a product of indices, a quotient by one) becomes a free variable over its interval. That
can only add solutions, so "there is none" stays true.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import reduce
from typing import Any

import islpy as isl

from kgen import arith, limits
from kgen.arith import Term, Var
from kgen.errors import LimitError

# The divisors of a reshape of a large tensor have about this many bits in all.
_EASY_BITS = 48


class _Problem:
    def __init__(self, *terms: Term) -> None:
        opened = [var for term in terms for var in sorted(arith.variables(term), key=str) if var.is_open]
        ends = [arith.lift(end) for var in opened for end in (var.first, var.last)]
        nodes = dict.fromkeys(node for term in (*terms, *ends) for node in arith.subterms(term))
        self.unknowns = [node for node in nodes if isinstance(node, Var) or _is_opaque(node)]
        self.context = isl.Context()
        self.context.set_max_operations(_steps(nodes))
        space = isl.Space.set_alloc(self.context, 0, len(self.unknowns))
        self.local = isl.LocalSpace.from_space(space)
        self.universe = isl.Set.universe(space)
        self.known: dict[Term, Any] = {
            node: isl.PwAff.var_on_domain(self.local, isl.dim_type.set, n) for n, node in enumerate(self.unknowns)
        }
        self.box = self.universe
        for node in self.unknowns:
            low, high = map(self.number, arith.bounds(node))
            self.box = self.box & self.known[node].ge_set(low) & self.known[node].le_set(high)
        for var in opened:
            first, last = (self.convert(arith.lift(end)) for end in (var.first, var.last))
            self.box = self.box & self.known[var].ge_set(first) & self.known[var].le_set(last)

    def value(self, number: int) -> Any:
        return isl.Val.read_from_str(self.context, str(number))

    def number(self, number: int) -> Any:
        return isl.PwAff.val_on_domain(self.universe, self.value(number))

    def convert(self, term: Term) -> Any:
        if term not in self.known:
            self.known[term] = self._convert(term)
        return self.known[term]

    def _convert(self, term: Term) -> Any:
        if isinstance(term, arith.AllOf):
            return reduce(isl.Set.intersect, map(self.convert, term.args), self.box)
        if isinstance(term, arith.AnyOf):
            return reduce(isl.Set.union, map(self.convert, term.args), self.box - self.box).coalesce()
        if isinstance(term, arith.NonNegative):
            return self.convert(term.args[0]).nonneg_set() & self.box
        if isinstance(term, arith.Choice):
            where, a, b = map(self.convert, term.args)
            return a.intersect_domain(where).union_add(b.intersect_domain(self.convert(arith.negate(term.args[0]))))
        if isinstance(term, arith.Min | arith.Max):
            a, b = map(self.convert, term.args)
            return (a.min(b) if isinstance(term, arith.Min) else a.max(b)).intersect_domain(self.box).coalesce()
        if by := arith.denominator(term):
            a = self.convert(term.args[0])
            return (
                a.mod_val(self.value(by)) if isinstance(term, arith.Mod) else a.scale_down_val(self.value(by)).floor()
            )
        parts, offset = arith.split(term)
        scaled = (self.convert(atom).scale_val(self.value(factor)) for atom, factor in parts.items())
        return reduce(isl.PwAff.add, scaled, self.number(offset))


def _steps(nodes: Collection[Term]) -> int:
    """isl counts steps, but nested divisions and long sums can make its numbers so long that a step takes seconds."""
    nested = (inner for node in nodes if arith.denominator(node) for inner in arith.subterms(node))
    bits = sum((arith.denominator(node) or 0).bit_length() for node in nested)
    bits += sum((arith.constant(node) or 0).bit_length() for node in nodes) // 4
    return max(limits.PROOF_STEPS // max(bits**2 // _EASY_BITS**2, 1), limits.FEWEST_PROOF_STEPS)


def _is_opaque(node: Term) -> bool:
    quotient = isinstance(node, arith.FloorDiv | arith.Mod)
    return isinstance(node, arith.Product | arith.Log2 | arith.Exp2) or (quotient and not arith.denominator(node))


@contextmanager
def _bounded_effort() -> Iterator[None]:
    try:
        yield
    except isl.Error as error:
        advice = "Use fewer nested `//`, `%`, min and max in one subscript, or split the statement."
        raise LimitError("this map is too hard to prove safe", advice=advice) from error


def witness(condition: Term) -> dict[Var, int] | None:
    """Values at which the condition may hold; None if it never does. `holds_at` tells whether they are real."""
    if condition == arith.FALSE:
        return None
    with _bounded_effort():
        problem = _Problem(condition)
        region = problem.convert(condition)
        if region.is_empty():
            return None
        point = region.lexmin().sample_point()
        values = (point.get_coordinate_val(isl.dim_type.set, n) for n in range(len(problem.unknowns)))
        return {node: int(value.to_str()) for node, value in zip(problem.unknowns, values) if isinstance(node, Var)}


@arith.cached
def is_impossible(condition: Term) -> bool:
    """Whether a condition is proved never to hold. A question that is too hard proves nothing."""
    try:
        return witness(condition) is None
    except LimitError:
        return False


def holds_at(condition: Term, point: dict[Var, int]) -> bool:
    return bool(arith.substitute(condition, point) == arith.TRUE)


def greatest(term: Term, condition: Term) -> int | None:
    """The largest value of a term where a condition holds; None if it holds nowhere."""
    with _bounded_effort():
        problem = _Problem(term, condition)
        values = problem.convert(term).intersect_domain(problem.convert(condition) & problem.box)
        return None if values.domain().is_empty() else int(values.max_val().to_str())
