"""Constructors that simplify with the ranges of the variables. Each rule stands under its identity."""

from __future__ import annotations

import math
from collections.abc import Sequence

import sympy

from kgen import limits
from kgen.arith.linear import bounds, cached, denominator, join, magnitude, split
from kgen.arith.nodes import FloorDiv, Max, Min, Mod, Product, Term, constant, lift


def multiply(a: Term, b: Term) -> Term:
    """`a * b`, multiplied out."""
    (a_parts, a_offset), (b_parts, b_offset) = split(a), split(b)
    limits.check("terms in a product of indices", len(a_parts) * len(b_parts), limits.PRODUCT_TERMS)
    products = [
        (Product(*sorted((*factors(x), *factors(y)), key=sympy.default_sort_key)), m * n)
        for x, m in a_parts.items()
        for y, n in b_parts.items()
    ]
    singles = [(x, m * b_offset) for x, m in a_parts.items()] + [(y, n * a_offset) for y, n in b_parts.items()]
    return join(products + singles, a_offset * b_offset)


def factors(atom: Term) -> tuple[Term, ...]:
    return atom.args if isinstance(atom, Product) else (atom,)


def divide_out(term: Term, by: int) -> tuple[Term, Term]:
    """q and r with term = by*q + r, where q takes the parts that `by` divides."""
    parts, offset = split(term)
    whole = join(((atom, n // by) for atom, n in parts.items() if n % by == 0), offset // by)
    return whole, join(((atom, n) for atom, n in parts.items() if n % by), offset % by)


def _cell(term: Term, by: int) -> int | None:
    """`term // by`, if the term's interval makes that a constant."""
    low, high = bounds(term)
    return low // by if low // by == high // by else None


def _digits(term: Term, by: int) -> tuple[int, Term, Term] | None:
    """A proper divisor g of `by`, with q and r such that term = g*q + r and 0 <= r < g."""
    common = by
    for factor in sorted(map(abs, split(term)[0].values()), reverse=True):
        common = math.gcd(common, factor)
        if common == 1:
            break
        whole, rest = divide_out(term, common)
        if (cell := _cell(rest, common)) is not None:
            return common, whole + cell, rest - common * cell
    return None


@cached
def floor_divide(a: Term, b: Term) -> Term:
    by = constant(b)
    if by is None:
        return FloorDiv(lift(a), b)
    if by <= 0:  # a // -d = -a // d
        return floor_divide(-a, -by) if by else lift(0)
    whole, rest = divide_out(a, by)  # (d*q + r) // d = q + r // d
    if (cell := _cell(rest, by)) is not None:
        return whole + cell
    if digits := _digits(rest, by):  # (g*q + r) // (g*d) = q // d, for 0 <= r < g
        return whole + floor_divide(digits[1], by // digits[0])
    parts, offset = split(rest)
    if len(parts) == 1:
        ((atom, factor),) = parts.items()
        if factor == 1 and (inner := denominator(atom)):
            if isinstance(atom, FloorDiv):  # (a // m + c) // d = (a + c*m) // (m*d)
                return whole + floor_divide(atom.args[0] + offset * inner, inner * by)
            if offset == 0 and inner % by == 0:  # a % (m*d) // d = a // d % m
                return whole + modulo(floor_divide(atom.args[0], by), inner // by)
    return whole + FloorDiv(rest, lift(by))


@cached
def modulo(a: Term, b: Term) -> Term:
    by = constant(b)
    if by is None:
        return Mod(lift(a), b)
    if by <= 0:  # a % -d = -(-a % d)
        return -modulo(-a, -by) if by else lift(0)
    rest = divide_out(a, by)[1]  # (d*q + r) % d = r % d
    if (cell := _cell(rest, by)) is not None:
        return rest - by * cell
    if digits := _digits(rest, by):  # (g*q + r) % (g*d) = g*(q % d) + r, for 0 <= r < g
        return digits[0] * modulo(digits[1], by // digits[0]) + digits[2]
    for atom, factor in split(rest)[0].items():
        inner = denominator(atom)
        if inner and isinstance(atom, Mod) and factor * inner % by == 0:  # (c*(a % m) + r) % d = (c*a + r) % d
            plain = rest + factor * (atom.args[0] - atom)
            if magnitude(plain) < limits.POSITION:  # The inner remainder may be what keeps 64-bit data small.
                return modulo(plain, by)
    return Mod(rest, lift(by))


@cached
def recombine(term: Term) -> Term:
    """Applies d*(a // d) + a % d = a, which undoes a reshape in an address."""
    parts = split(term)[0]
    for atom, factor in parts.items():
        if isinstance(atom, Mod) and (by := denominator(atom)):
            quotient = floor_divide(atom.args[0], by)
            pieces = {x: n for x, n in split(quotient)[0].items() if isinstance(x, FloorDiv)}
            if pieces and all(parts.get(x) == n * factor * by for x, n in pieces.items()):
                return recombine(term + factor * (atom.args[0] - by * quotient - atom))
    return term


def _extreme(node: type, a: Term, b: Term) -> Term:
    a, b = lift(a), lift(b)
    low, high = bounds(a - b)
    if low >= 0 or high <= 0:
        return a if (low >= 0) == (node is Max) else b
    return node(b, a) if a.is_Integer else node(a, b)


def minimum(a: Term, b: Term) -> Term:
    return _extreme(Min, a, b)


def maximum(a: Term, b: Term) -> Term:
    return _extreme(Max, a, b)


def clamp(term: Term, low: Term, high: Term) -> Term:
    return minimum(maximum(term, low), high)


def digits(number: Term, extents: Sequence[int]) -> list[Term]:
    """A flat number as a position in a box, the last axis fastest."""
    found = []
    for extent in reversed(extents[1:]):
        found.append(modulo(number, extent))
        number = floor_divide(number, extent)
    return [lift(0) if extents[0] == 1 else number, *reversed(found)] if extents else []
