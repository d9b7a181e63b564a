"""A term seen as a sum of integer multiples of atoms, and what follows: its interval and its divisors."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from operator import attrgetter

import sympy

from kgen import arith
from kgen.arith.terms import Choice, Exp2, FloorDiv, Log2, Max, Min, Mod, Product, SizeVar, Term, Var, constant
from kgen.trees import distinct

cached = lru_cache(maxsize=1 << 12)


@cached
def split(term: Term) -> tuple[Mapping[Term, int], int]:
    """The coefficient of each atom, and the constant."""
    if isinstance(term, int):
        return {}, term
    coefficients, offset = {}, 0
    for part in term.args if term.is_Add else (term,):
        if part.is_Integer:
            offset = part.p
        elif part.is_Mul:
            factor, atom = part.args
            coefficients[atom] = factor.p
        else:
            coefficients[part] = 1
    return coefficients, offset


def join(parts: Iterable[tuple[Term, int]], offset: int = 0) -> Term:
    """The sum of `term * coefficient` over the parts, plus an offset."""
    return sympy.Add(*(term if factor == 1 else sympy.Mul(factor, term) for term, factor in parts if factor), offset)


def coefficient(term: Term, atom: Term) -> int:
    return split(term)[0].get(atom, 0)


@cached
def variables(term: Term) -> frozenset[Var]:
    if isinstance(term, Var):
        return frozenset((term,))
    return frozenset() if isinstance(term, int) else frozenset().union(*map(variables, term.args))


@cached
def has_sizes(term: Term) -> bool:
    """Whether the term, or the range of a variable in it, depends on a size."""
    return any(isinstance(var, SizeVar) or var.is_open for var in variables(term))


@cached
def is_uniform(term: Term) -> bool:
    """Whether the term is made of sizes and constants alone, so that the host can compute it."""
    return all(isinstance(var, SizeVar) for var in variables(term))


def is_linear_in(term: Term, var: Var) -> bool:
    """Whether `var` appears in no atom but itself."""
    return all(atom == var or var not in variables(atom) for atom in split(term)[0])


def subterms(term: Term) -> Iterator[Term]:
    """Every distinct node of a term, parents first."""
    return distinct([term], attrgetter("args"))


@cached
def bounds(term: Term) -> tuple[int, int]:
    """Two numbers between which every value of the term lies. They are exact for a linear term with no sizes."""
    low, high = sum_bounds(term)
    if low < high and has_sizes(term):
        least, most = arith.ranges.size_bounds(term)
        return max(low, least), min(high, most)
    return low, high


def sum_bounds(term: Term) -> tuple[int, int]:
    """The bounds of a sum, with each of its atoms taken alone."""
    coefficients, low = split(term)
    high = low
    for atom, factor in coefficients.items():
        least, most = _atom_bounds(atom)
        low += factor * (least if factor > 0 else most)
        high += factor * (most if factor > 0 else least)
    return low, high


def _atom_bounds(atom: Term) -> tuple[int, int]:
    if isinstance(atom, Var):
        return atom.low, atom.high
    if isinstance(atom, Product):
        low = high = 1
        for factor in atom.args:
            corners = [a * b for a in (low, high) for b in bounds(factor)]
            low, high = min(corners), max(corners)
        return low, high
    if isinstance(atom, Log2 | Exp2):
        low, high = map(arith.evaluation.FUNCTIONS[type(atom)], bounds(atom.args[0]))
        return low, high
    (a_low, a_high), (b_low, b_high) = bounds(atom.args[-2]), bounds(atom.args[-1])
    if isinstance(atom, Choice):
        return min(a_low, b_low), max(a_high, b_high)
    if isinstance(atom, Min | Max):
        # min(a, b) <= (a + b) / 2 <= max(a, b), which is what bounds an absolute value from below.
        sum_low, sum_high = bounds(atom.args[0] + atom.args[1])
        if isinstance(atom, Min):
            return min(a_low, b_low), min(a_high, b_high, sum_high // 2)
        return max(a_low, b_low, -(-sum_low // 2)), max(a_high, b_high)
    if isinstance(atom, FloorDiv):
        if b_low > 0:
            return min(a_low // b_low, a_low // b_high), max(a_high // b_low, a_high // b_high)
        largest = max(-a_low, a_high)
        return 0 if a_low >= 0 and b_low == 0 else -largest, largest
    assert isinstance(atom, Mod)
    high = max(b_high - 1, 0)
    return min(b_low + 1, 0), min(high, a_high) if a_low >= 0 else high


@cached
def magnitude(term: Term) -> int:
    """A bound on the absolute value of everything computed on the way to the term, in any order of addition."""
    if isinstance(term, int):
        return abs(term)
    inner = max(map(magnitude, term.args), default=0)
    if term.is_Add:
        return max(inner, sum(max(map(abs, bounds(part))) for part in term.args))
    if isinstance(term, Product):
        return max(inner, math.prod(max(1, *map(abs, bounds(factor))) for factor in term.args))
    if term.is_Mul or term.is_Atom:
        return max(inner, *map(abs, bounds(term)))
    return inner


@cached
def divisor(term: Term) -> int:
    """A number that divides every value of the term; 0 if the term is 0."""
    coefficients, offset = split(term)
    return math.gcd(offset, *(factor * _atom_divisor(atom) for atom, factor in coefficients.items()))


def _atom_divisor(atom: Term) -> int:
    if isinstance(atom, Min | Max | Choice):
        return math.gcd(*map(divisor, atom.args[-2:]))
    if isinstance(atom, Product):
        return math.prod(map(_atom_divisor, atom.args))
    if isinstance(atom, Mod) and constant(atom.args[1]) is None:
        return math.gcd(*map(divisor, atom.args))
    return 1


def denominator(atom: Term) -> int | None:
    """The constant that an atom divides by, if it is a quotient or a remainder."""
    return constant(atom.args[1]) if isinstance(atom, FloorDiv | Mod) else None


def divisions(*terms: Term) -> list[Term]:
    """The quotients and remainders by constants in some terms, each once."""
    return list(dict.fromkeys(node for term in terms for node in subterms(term) if denominator(node)))
