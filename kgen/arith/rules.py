"""Constructors that simplify with the ranges of the variables. Each rule stands under its identity."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import reduce

import sympy

from kgen import limits
from kgen.arith.linear import bounds, cached, denominator, divisor, is_uniform, join, magnitude, split, variables
from kgen.arith.terms import Exp2, FloorDiv, Log2, Max, Min, Mod, Product, Term, Var, constant, lift, plain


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


def product(terms: Iterable[Term]) -> Term:
    """A Python integer if it is constant."""
    result: Term = 1
    for term in terms:
        result = result * term if isinstance(result, int) or isinstance(term, int) else multiply(result, term)
    return plain(result)


def dot(terms: Iterable[Term], strides: Iterable[Term]) -> Term:
    """The sum of each term times its stride."""
    return join((term, n) if isinstance(n, int) else (multiply(term, n), 1) for term, n in zip(terms, strides))


def factors(atom: Term) -> tuple[Term, ...]:
    return atom.args if isinstance(atom, Product) else (atom,)


def grouped(term: Term, varying: Collection[Var]) -> tuple[dict[Term, Term], Term]:
    """A term as atoms that involve the `varying` variables, each with what multiplies it, and the rest."""
    parts, rest = split(term)
    groups: dict[Term, Term] = {}
    for atom, number in parts.items():
        moving = [factor for factor in factors(atom) if not variables(factor).isdisjoint(varying)]
        scale = reduce(multiply, (factor for factor in factors(atom) if factor not in moving), lift(number))
        if moving:
            key = reduce(multiply, moving)
            groups[key] = groups.get(key, 0) + scale
        else:
            rest += scale
    return groups, lift(rest)


@cached
def strides(term: Term) -> dict[Term, Term]:
    """What multiplies each atom that is not made of sizes alone: a Python integer, or a term in sizes."""
    varying = [var for var in variables(term) if not is_uniform(var)]
    return {atom: plain(scale) for atom, scale in grouped(term, varying)[0].items()}


def stride(term: Term, atom: Term) -> Term:
    return strides(term).get(atom, 0)


def is_multiple(term: Term, of: int) -> bool:
    """Whether a number divides every value of a term."""
    return divisor(term) % of == 0


def ceil_div(a: Term, b: Term) -> Term:
    """`a / b` rounded up, for a positive `b`. It is a Python integer if it is constant."""
    if isinstance(a, int) and isinstance(b, int):
        return (a + b - 1) // b
    return plain(floor_divide(a + b - 1, b))


def log2(term: Term) -> Term:
    value = constant(term)
    return Log2(term) if value is None else lift(max(value, 1).bit_length() - 1)


def exp2(term: Term) -> Term:
    value = constant(term)
    return Exp2(term) if value is None else lift(1 << value)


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


def _is_positive_size(term: Term) -> bool:
    return is_uniform(term) and bounds(term)[0] > 0


def _divide_out_sizes(term: Term, by: Term) -> tuple[Term, Term]:
    """q and r with term = by*q + r. It takes out the multiples of the leading part of `by`, if that shortens r."""
    leading, scale = max(split(by)[0].items(), key=lambda part: len(factors(part[0])))
    wanted, whole = Counter(factors(leading)), lift(0)
    for atom, number in split(term)[0].items():
        if number % scale == 0 and wanted <= Counter(factors(atom)):
            whole += product((Counter(factors(atom)) - wanted).elements()) * (number // scale)
    rest = term - multiply(whole, by)
    return (whole, rest) if len(split(rest)[0]) < len(split(term)[0]) else (lift(0), lift(term))


def _size_cell(term: Term, by: Term) -> int | None:
    """`term // by`, if that is always 0 or always -1."""
    cells = (cell for cell in (0, -1) if bounds(term - cell * by)[0] >= 0 and bounds(term - (cell + 1) * by)[1] < 0)
    return next(cells, None)


def _floor_divide_by_sizes(a: Term, b: Term) -> Term:
    whole, rest = _divide_out_sizes(a, b)  # (b*q + r) // b = q + r // b
    if (cell := _size_cell(rest, b)) is not None:
        return whole + cell
    if isinstance(rest, FloorDiv) and _is_positive_size(rest.args[1]):  # a // m // b = a // (m*b)
        return whole + floor_divide(rest.args[0], multiply(rest.args[1], b))
    for unit in _units(b):  # (g*q + r) // (g*d) = q // d, for 0 <= r < g
        high, low = _divide_out_sizes(rest, unit)
        if high != 0 and _size_cell(low, unit) == 0:
            return whole + floor_divide(high, _divide_out_sizes(b, unit)[0])
    return whole + FloorDiv(rest, b)


def _units(by: Term) -> list[Term]:
    """The positive factors of a product of sizes."""
    parts, offset = split(by)
    found = factors(next(iter(parts))) if len(parts) == 1 and not offset else ()
    return [factor for factor in found if factor != by and _is_positive_size(factor)]


@cached
def floor_divide(a: Term, b: Term) -> Term:
    by = constant(b)
    if by is None:
        return _floor_divide_by_sizes(a, b) if _is_positive_size(b) else FloorDiv(lift(a), b)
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
        elif factor == 1 and not offset and isinstance(atom, FloorDiv) and _is_positive_size(atom.args[1]):
            return whole + floor_divide(atom.args[0], by * atom.args[1])
    return whole + FloorDiv(rest, lift(by))


@cached
def modulo(a: Term, b: Term) -> Term:
    by = constant(b)
    if by is None and _is_positive_size(b):
        rest = _divide_out_sizes(a, b)[1]  # (b*q + r) % b = r % b
        return Mod(rest, b) if (cell := _size_cell(rest, b)) is None else rest - cell * b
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
            unwrapped = rest + factor * (atom.args[0] - atom)
            if magnitude(unwrapped) < limits.POSITION:  # The inner remainder may be what keeps 64-bit data small.
                return modulo(unwrapped, by)
    return Mod(rest, lift(by))


@cached
def recombine(term: Term) -> Term:
    """Applies d*(a // d) + a % d = a, which undoes a reshape in an address."""
    if not any(isinstance(factor, Mod) for atom in split(term)[0] for factor in factors(atom)):
        return term
    steps = strides(term)
    for atom, step in steps.items():
        if isinstance(atom, Mod) and _is_positive_size(by := atom.args[1]):
            quotient = floor_divide(atom.args[0], by)
            pieces = {x: n for x, n in strides(quotient).items() if isinstance(x, FloorDiv)}
            if pieces and all(steps.get(x) == product((n, step, by)) for x, n in pieces.items()):
                return recombine(term + multiply(step, atom.args[0] - multiply(by, quotient) - atom))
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


def digits(number: Term, extents: Sequence[Term]) -> list[Term]:
    """A flat number as a position in a box, the last axis fastest."""
    found = []
    for extent in reversed(extents[1:]):
        found.append(modulo(number, extent))
        number = floor_divide(number, extent)
    return [lift(0) if extents[0] == 1 else number, *reversed(found)] if extents else []
