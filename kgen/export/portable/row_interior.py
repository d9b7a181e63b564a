"""Finds the part of a row in which the tests and clamps along it are constant, so that vectors need none."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

from kgen import arith
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.bind.size import assumptions, is_size
from kgen.lowering.nodes import Nest


@dataclass(frozen=True)
class RowInterior:
    """A nest with no tests along its rows. `nest` is right from `low` to below `high` on the vector axis."""

    nest: Nest
    low: Term
    high: Term


def interior(nest: Nest, x: Var, others: Collection[Var]) -> RowInterior:
    """A block may lie anywhere on the `others`."""
    lows, highs = [arith.lift(0)], [arith.lift(x.length)]
    axes = {*nest.axes, *(axis for node in nest.reductions for axis in node.axes)}
    middle = arith.Substitution({axis: arith.floor_divide(assumptions().example(axis.length), 2) for axis in axes})

    def is_edge(term: Term) -> bool:
        known = all(var in axes or is_size(var) for var in arith.variables(term))
        return known and arith.coefficient(term, x) != 0 and arith.is_linear_in(term, x)

    def holds(term: Term) -> bool:
        """Whether a term is at least 0 in the middle of the row. The interior shrinks to where that stays so."""
        truth = assumptions().holds(arith.non_negative(middle(term)))
        term = term if truth else -term - 1
        step = arith.coefficient(term, x)
        rest = arith.ends_over(term - step * x, others)[0]
        if step > 0:
            lows.append(-arith.floor_divide(rest, step))
        else:
            highs.append(arith.floor_divide(rest, -step) + 1)
        return truth

    def rule(node: Term) -> Term:
        if isinstance(node, arith.NonNegative) and is_edge(node.args[0]):
            return TRUE if holds(node.args[0]) else FALSE
        if isinstance(node, arith.Min | arith.Max) and is_edge(node.args[0] - node.args[1]):
            a, b = node.args if x in arith.variables(node.args[0]) else node.args[::-1]
            return a if holds(a - b if isinstance(node, arith.Max) else b - a) else b
        if isinstance(node, arith.Mod) and not arith.denominator(node):
            a, b = node.args
            wraps_outside = assumptions().holds(middle(arith.within(a, b)))
            if is_edge(a) and is_edge(b - a) and wraps_outside and holds(a) and holds(b - a - 1):
                return a
        return node

    nest = nest.with_terms(lambda term: arith.transformed(term, rule))
    return RowInterior(nest, reduce(arith.maximum, dict.fromkeys(lows)), reduce(arith.minimum, dict.fromkeys(highs)))
