"""Conditions on index expressions: comparisons with zero, joined by "all" and "any", with no negations."""

from __future__ import annotations

import math
from typing import Any

from kgen.arith.linear import bounds, cached, denominator, join, split
from kgen.arith.terms import FALSE, TRUE, AllOf, AnyOf, Choice, FloorDiv, NonNegative, Term, lift


@cached
def non_negative(term: Term) -> Term:
    low, high = bounds(term)
    if low >= 0 or high < 0:
        return TRUE if low >= 0 else FALSE
    parts, offset = split(term)
    common = math.gcd(*parts.values())
    if common > 1:  # g*a + c >= 0 when a + c // g >= 0
        return non_negative(join(((atom, n // common) for atom, n in parts.items()), offset // common))
    if len(parts) == 1:
        ((atom, sign),) = parts.items()
        if isinstance(atom, FloorDiv) and (by := denominator(atom)):  # a // d >= c when a >= c*d
            return non_negative(sign * atom.args[0] + offset * by + (by - 1 if sign < 0 else 0))
    return NonNegative(term)


def at_most(a: Term, b: Term) -> Term:
    return non_negative(b - a)


def less(a: Term, b: Term) -> Term:
    return non_negative(b - a - 1)


def equal(a: Term, b: Term) -> Term:
    return all_of(at_most(a, b), at_most(b, a))


def within(term: Term, extent: Term) -> Term:
    return all_of(non_negative(term), less(term, extent))


def _joined(node: Any, absorbing: Term, conditions: tuple[Term, ...]) -> Term:
    members = dict.fromkeys(part for c in conditions for part in (c.args if isinstance(c, node) else (c,)))
    if absorbing in members:
        return absorbing
    return next(iter(members)) if len(members) == 1 else node(*members)


def all_of(*conditions: Term) -> Term:
    return _joined(AllOf, FALSE, conditions)


def any_of(*conditions: Term) -> Term:
    return _joined(AnyOf, TRUE, conditions)


@cached
def negate(condition: Term) -> Term:
    if isinstance(condition, NonNegative):
        return non_negative(-condition.args[0] - 1)
    return (any_of if isinstance(condition, AllOf) else all_of)(*map(negate, condition.args))


def conjuncts(condition: Term) -> tuple[Term, ...]:
    return condition.args if isinstance(condition, AllOf) else (condition,)


def choose(condition: Term, a: Term, b: Term) -> Term:
    if condition == TRUE or a == b:
        return lift(a)
    return lift(b) if condition == FALSE else Choice(condition, lift(a), lift(b))
