"""Substitution, which simplifies again with the ranges of what was put in."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce

from kgen.arith import conditions, rules
from kgen.arith.linear import join, split, variables
from kgen.arith.terms import (
    AllOf,
    AnyOf,
    Choice,
    Exp2,
    FloorDiv,
    Log2,
    Max,
    Min,
    Mod,
    NonNegative,
    Product,
    Term,
    Var,
    lift,
)

_BUILD: dict[type, Callable[..., Term]] = {
    FloorDiv: rules.floor_divide,
    Mod: rules.modulo,
    Min: rules.minimum,
    Max: rules.maximum,
    Product: lambda *factors: reduce(rules.multiply, factors),
    Log2: rules.log2,
    Exp2: rules.exp2,
    Choice: conditions.choose,
    NonNegative: conditions.non_negative,  # type: ignore[has-type]
    AllOf: conditions.all_of,
    AnyOf: conditions.any_of,
}


class Substitution:
    """Replaces variables by terms, all at once. It remembers its results, so share one among related terms."""

    def __init__(self, values: Mapping[Var, Term]) -> None:
        self.replaced = frozenset(values)
        self._done: dict[Term, Term] = {var: lift(value) for var, value in values.items()}

    def __call__(self, term: Term) -> Term:
        result = self._done.get(term)
        if result is None:
            if self.replaced.isdisjoint(variables(term)):
                result = lift(term)
            elif type(term) in _BUILD:
                result = _BUILD[type(term)](*map(self, term.args))
            else:
                parts, offset = split(term)
                result = rules.recombine(join(((self(atom), n) for atom, n in parts.items()), offset))
            self._done[term] = result
        return result


def substitute(term: Term, values: Mapping[Var, Term]) -> Term:
    return Substitution(values)(term)


def transformed(term: Term, rule: Callable[[Term], Term]) -> Term:
    """Applies `rule` to every node that is not a sum or a variable, innermost first."""
    if type(term) in _BUILD:
        return rule(_BUILD[type(term)](*(transformed(arg, rule) for arg in term.args)))
    if isinstance(term, Var):
        return term
    parts, offset = split(term)
    return join(((transformed(atom, rule), n) for atom, n in parts.items()), offset)
