"""The interval of a subscript when the ranges of its indices are expressions of sizes."""

from __future__ import annotations

from collections.abc import Mapping
from functools import reduce
from typing import Any

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind.positions import Positions
from kgen.bind.size import LARGEST, Size, assumptions, is_symbolic, sized, term_of
from kgen.errors import BoundsError, ShapeError
from kgen.ir import Expr, Index, Measure, indices_in, walk


def counter(name: str, extent: Any) -> Var:
    """A variable that counts to an extent. If that is symbolic, the variable's own range is only a bound."""
    return arith.counter(name, LARGEST if is_symbolic(extent) else max(extent, 1))


def involves_sizes(extents: Mapping[Index, int], *exprs: Expr) -> bool:
    return is_symbolic(*extents.values()) or any(isinstance(node, Measure) for node in walk(*exprs))


def counted(subscript: Expr, extents: Mapping[Index, Any]) -> tuple[Term, dict[Index, Var], dict[Var, Term]]:
    """A subscript with no run-time scalars, its variables, and their extents. An empty range stands as one point."""
    variables = {i: counter(f"i{n}", extents[i]) for n, i in enumerate(indices_in(subscript))}
    term = Positions(variables, lambda _: 0, str).integer(subscript)
    return term, variables, {var: term_of(Size.largest(extents[i], 1)) for i, var in variables.items()}


def grouped(term: Term, varying: Any) -> tuple[dict[Term, Term], Term]:
    """A term as a sum of atoms that involve the `varying` variables, each times something steady, and the rest."""
    parts, rest = arith.split(term)
    groups: dict[Term, Term] = {}
    for atom, number in parts.items():
        moving = [factor for factor in arith.factors(atom) if not arith.variables(factor).isdisjoint(varying)]
        scale = reduce(arith.multiply, (f for f in arith.factors(atom) if f not in moving), arith.lift(number))
        if moving:
            key = reduce(arith.multiply, moving)
            groups[key] = groups.get(key, 0) + scale
        else:
            rest += scale
    return groups, arith.lift(rest)


def interval(term: Term, extents: Mapping[Var, Term]) -> tuple[Term, Term]:
    """Bounds on a term while each variable counts to its extent, which is not 0. They are exact for a linear term."""
    groups, low = grouped(term, extents)
    high = low
    for atom, scale in groups.items():
        ends = _atom_interval(atom, extents)[:: 1 if assumptions().decide(arith.non_negative(scale)) else -1]
        low, high = low + arith.multiply(scale, ends[0]), high + arith.multiply(scale, ends[1])
    return low, high


def _hull(*terms: Term) -> tuple[Term, Term]:
    return reduce(arith.minimum, terms), reduce(arith.maximum, terms)


def _atom_interval(atom: Term, extents: Mapping[Var, Term]) -> tuple[Term, Term]:
    if isinstance(atom, Var):
        return arith.lift(atom.low), atom.low + extents[atom] - 1
    if isinstance(atom, arith.Product):
        ends = interval(atom.args[0], extents)
        for factor in atom.args[1:]:
            ends = _hull(*(arith.multiply(a, b) for a in ends for b in interval(factor, extents)))
        return ends
    a, b = interval(atom.args[-2], extents), interval(atom.args[-1], extents)
    if isinstance(atom, arith.Choice):
        return arith.minimum(a[0], b[0]), arith.maximum(a[1], b[1])
    if isinstance(atom, arith.Min | arith.Max):
        extreme = arith.minimum if isinstance(atom, arith.Min) else arith.maximum
        low, high = extreme(a[0], b[0]), extreme(a[1], b[1])
        total = atom.args[0] + atom.args[1]
        if not arith.variables(total).isdisjoint(extents):
            return low, high
        half = arith.floor_divide(total, arith.lift(2))  # min(a, b) <= (a + b) // 2 <= max(a, b)
        return (low, extreme(high, half)) if isinstance(atom, arith.Min) else (extreme(low, half), high)
    if isinstance(atom, arith.Mod):
        return arith.minimum(b[0] + 1, 0), arith.maximum(b[1] - 1, 0)
    if b[0] == b[1] and assumptions().decide(arith.non_negative(b[0])):
        return arith.floor_divide(a[0], b[0]), arith.floor_divide(a[1], b[0])
    largest = arith.maximum(-a[0], a[1])
    return -largest, largest


def longest(subscript: Expr, index: Index, length: Any, extents: Mapping[Index, Any]) -> Any:
    """How far `index` can count before a subscript leaves an axis of `length`; None if it never does."""
    term, variables, ranges = counted(subscript, {**extents, index: LARGEST})
    var = variables[index]
    low, high = map(sized, interval(arith.substitute(term, {var: 0}), ranges))
    last = length - 1
    while _is_tight(grouped(term, ranges)[0]):
        if low < 0:
            return 0
        groups, rest = grouped(term, {var})
        if not groups:
            return None if high < length else 0
        (atom, step), *others = groups.items()
        if others or not (atom == var or (arith.denominator(atom) and isinstance(atom, arith.FloorDiv))):
            break
        if sized(step) < 0:
            if atom != var:
                break
            return low // -sized(step) + 1 if high < length else 0
        last = (last - sized(interval(rest, ranges)[1])) // sized(step)
        if atom == var:
            return last + 1 if last >= -1 else 0
        term, last = atom.args[0], (last + 1) * sized(atom.args[1]) - 1
        if not arith.is_linear_in(term, var) or arith.coefficient(term, var) < 0:
            break
    raise ShapeError(
        f"the range of `{index.name}` cannot be worked out for unknown sizes",
        advice=f"Give it with `for {index.name} < ...`, or declare the shape of the target.",
    )


def require_points(count: Any, *lengths: Any) -> None:
    """A range may come out empty only if one of the `lengths` is 0."""
    empty = (arith.at_most(term_of(length), 0) for length in lengths)
    if not assumptions().decide(arith.any_of(arith.less(0, term_of(count)), *empty)):
        raise BoundsError(f"a range of {count} is empty, on an axis that is not")


def reach(subscript: Expr, extents: Mapping[Index, Any], guarded: bool) -> Any:
    """The extent that a subscript of a target asks for; None if that cannot be told for unknown sizes."""
    if isinstance(subscript, Index):
        return extents[subscript]
    term, variables, _ = counted(subscript, extents)
    ranges = {var: term_of(extents[i]) for i, var in variables.items()}
    if any(extent == 0 for extent in ranges.values()):
        return 0
    highest, groups = interval(term, ranges)[1], grouped(term, ranges)[0]
    spans = [abs(arith.coefficient(term, var)) * sized(n) for var, n in ranges.items()]
    step = max((abs(arith.coefficient(term, var)) for var, n in ranges.items() if isinstance(n, Var)), default=0)
    # A fixed span within one step of a size's is never the longest, since nothing is written if that size is 0.
    strided = Size.largest(0, *(span for span in spans if is_symbolic(span) or span > step))
    if arith.less(highest, term_of(strided)) == arith.TRUE:
        extent = strided
    elif guarded or not _is_tight(groups):
        return None
    else:
        extent = Size.largest(sized(highest + 1), strided)
    for count in ranges.values():  # With an empty range, nothing is written.
        if not (isinstance(count, Var) and arith.substitute(term_of(extent), {count: 0}) == 0) and sized(count) == 0:
            return 0
    return extent


def _is_tight(groups: Mapping[Term, Term]) -> bool:
    """Whether the interval of a sum is exact: its parts are indices, or quotients of one index that is used once."""
    inner = [atom.args[0] if isinstance(atom, arith.FloorDiv) and arith.denominator(atom) else atom for atom in groups]
    atoms = [atom for term in inner for atom in arith.split(term)[0] if not _is_steady(atom)]
    return all(isinstance(atom, Var) for atom in atoms) and len(set(atoms)) == len(atoms)


def _is_steady(term: Term) -> bool:
    return all(var.name.startswith("$") for var in arith.variables(term))
