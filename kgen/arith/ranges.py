"""Interval analysis with sizes: the ends of a term's range, as terms in the sizes alone.

`linear.bounds` gives numbers. It asks here, so that `x < W` is known to hold for an `x` that counts to `W`.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce

from kgen.arith.evaluation import hint
from kgen.arith.linear import bounds, cached, denominator, has_sizes, is_uniform, join, split, sum_bounds, variables
from kgen.arith.rules import factors, floor_divide, maximum, minimum, multiply, product, strides
from kgen.arith.terms import Choice, FloorDiv, Max, Min, Mod, Product, SizeVar, Term, TermNode, Var, lift, plain

# Each of these atoms doubles the cases that a bound has to look at.
_MOST_CASES = 4


def ranging(name: str, first: Term, last: Term) -> Var:
    """A variable between two terms in sizes."""
    first, last = plain(first), plain(last)
    if isinstance(first, int) and isinstance(last, int):
        return Var(name, first, last)
    return Var(name, bounds(first)[0], bounds(last)[1], (first, last), max(hint(last - first) + 1, 2))


def counter(name: str, length: Term) -> Var:
    """A variable that counts from 0."""
    return ranging(name, 0, length - 1)


@cached
def ends(term: Term) -> tuple[Term, Term]:
    """Two terms in sizes between which every value of the term lies. They are exact for a linear term."""
    if not has_sizes(term):
        return bounds(term)
    low = high = lift(term) - join((multiply(atom, scale), 1) for atom, scale in strides(term).items())
    for atom, scale in strides(term).items():
        least, most = _scaled(_atom_ends(atom), scale)
        low, high = low + least, high + most
    return plain(low), plain(high)


def _scaled(pair: tuple[Term, Term], scale: Term) -> tuple[Term, Term]:
    first, last = (multiply(scale, end) for end in pair)
    least, most = bounds(scale)
    return (first, last) if least >= 0 else (last, first) if most <= 0 else _hull(first, last)


def _hull(*terms: Term) -> tuple[Term, Term]:
    return reduce(minimum, terms), reduce(maximum, terms)


def _atom_ends(atom: Term) -> tuple[Term, Term]:
    if isinstance(atom, Var):
        return atom.first, atom.last
    if not has_sizes(atom):
        return bounds(atom)
    if isinstance(atom, Product):
        pair = ends(atom.args[0])
        for factor in atom.args[1:]:
            pair = _hull(*(multiply(a, b) for a in pair for b in ends(factor)))
        return pair
    a, b = ends(atom.args[-2]), ends(atom.args[-1])
    if isinstance(atom, Choice):
        return minimum(a[0], b[0]), maximum(a[1], b[1])
    if isinstance(atom, Min | Max):
        extreme = minimum if isinstance(atom, Min) else maximum
        low, high = extreme(a[0], b[0]), extreme(a[1], b[1])
        if not is_uniform(total := atom.args[0] + atom.args[1]):
            return low, high
        half = floor_divide(total, 2)  # min(a, b) <= (a + b) // 2 <= max(a, b)
        return (low, minimum(high, half)) if isinstance(atom, Min) else (maximum(low, half), high)
    if isinstance(atom, Mod):
        return minimum(b[0] + 1, 0), maximum(b[1] - 1, 0)
    if b[0] == b[1] and bounds(b[0])[0] >= 0:
        return floor_divide(a[0], b[0]), floor_divide(a[1], b[0])
    largest = maximum(-a[0], a[1])
    return -largest, largest


def size_bounds(term: Term) -> tuple[int, int]:
    """Numbers that bound a term with sizes, whose parts may cancel where their own bounds would add up."""
    if not is_uniform(term):
        low, high = ends(term)
        return bounds(low)[0], bounds(high)[1]
    parts = split(term)[0]
    nodes = [atom for atom in parts if isinstance(atom, TermNode) and not isinstance(atom, Product)]
    if len(parts) > 1 and len(nodes) <= _MOST_CASES:
        for atom in nodes:
            rest = term - parts[atom] * atom
            if not variables(atom).isdisjoint(variables(rest)) and (found := _by_cases(atom, parts[atom], rest)):
                return found
        if not nodes and min(parts.values()) < 0 < max(parts.values()):
            return sum_bounds(_from_zero(term))
    return sum_bounds(term)


def _by_cases(atom: Term, factor: int, rest: Term) -> tuple[int, int] | None:
    """The bounds of `factor*atom + rest`, with the atom taken apart."""
    if isinstance(atom, FloorDiv) and (by := denominator(atom)):  # d*(a // d) = a - r, for 0 <= r < d
        low, high = bounds(factor * atom.args[0] + by * rest)
        return -((max(factor, 0) * (by - 1) - low) // by), (high - min(factor, 0) * (by - 1)) // by
    if isinstance(atom, Min | Max | Choice):
        arms = atom.args[-2:]
    elif isinstance(atom, Mod) and bounds(atom.args[1])[0] > 0:
        arms = 0, atom.args[1] - 1
    else:
        return None
    lows, highs = zip(*(bounds(factor * arm + rest) for arm in arms))
    if not isinstance(atom, Min | Max):
        return min(lows), max(highs)
    pick = min if isinstance(atom, Min) == (factor > 0) else max
    return pick(lows), pick(highs)


def _from_zero(polynomial: Term) -> Term:
    """With each size counted from its least value, which shows that `H*W - W` is not negative."""

    def shifted(factor: Term) -> Term:
        is_raised = isinstance(factor, SizeVar) and factor.low > 0
        return SizeVar(factor.name, 0, factor.high - factor.low) + factor.low if is_raised else factor

    parts, offset = split(polynomial)
    return join(((lift(product(map(shifted, factors(atom)))), n) for atom, n in parts.items()), offset)


@cached
def reaches(term: Term) -> frozenset[Term]:
    """Terms in sizes, one of which bounds the absolute value of each thing that is computed on the way to the term."""
    return frozenset(_reaches(term))


def _reaches(term: Term) -> Iterator[Term]:
    if isinstance(term, TermNode):
        for arg in term.args if not is_uniform(term) else ():
            yield from reaches(arg)
        if isinstance(term, Product) or (is_uniform(term) and not _is_condition(term)):
            yield _reach(term)
    else:
        for atom in split(term)[0] if not isinstance(term, Var) else ():
            yield from reaches(atom)
        yield _reach(term)


def _is_condition(node: Term) -> bool:
    return isinstance(hint(node), bool)


def _reach(term: Term) -> Term:
    """A bound on the absolute value of every partial sum and product of a term's atoms."""
    parts, offset = split(term)
    sizes = ((lift(product(map(_absolute, factors(atom)))), abs(n)) for atom, n in parts.items())
    return join(sizes, abs(offset))


@cached
def _absolute(atom: Term) -> Term:
    low, high = ends(atom)
    largest = maximum(high, -low)
    parts, offset = split(largest)
    # Without what is taken off the end of a range, the many terms of a kernel have few different bounds.
    return largest - offset if offset < 0 and parts else largest
