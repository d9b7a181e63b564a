"""Infers ranges and extents from subscripts when they are terms in sizes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind.positions import Positions
from kgen.bind.size import LARGEST, Size, assumptions, is_symbolic, number_of, sized, term_of
from kgen.errors import BoundsError, ShapeError
from kgen.ir import Expr, Index, Measure, indices_in, walk


def involves_sizes(extents: Mapping[Index, int], *exprs: Expr) -> bool:
    return is_symbolic(*extents.values()) or any(isinstance(node, Measure) for node in walk(*exprs))


def counted(subscript: Expr, extents: Mapping[Index, Any]) -> tuple[Term, dict[Index, Var]]:
    """A positional subscript with no run-time scalars, and its variables. An empty range stands as one point."""
    return _over(subscript, {i: Size.largest(extents[i], 1) for i in indices_in(subscript)})


def _over(subscript: Expr, extents: Mapping[Index, Any]) -> tuple[Term, dict[Index, Var]]:
    variables = {i: arith.counter(f"i{n}", number_of(extents[i])) for n, i in enumerate(indices_in(subscript))}
    return Positions(variables, lambda _: 0, str).integer(subscript), variables


def longest(subscript: Expr, index: Index, length: Any, extents: Mapping[Index, Any]) -> Any:
    """How far `index` can count before a subscript leaves an axis of `length`; None if it never does."""
    term, variables = counted(subscript, {**extents, index: LARGEST})
    var = variables[index]
    low, high = map(sized, arith.ends(arith.substitute(term, {var: 0})))
    last = length - 1
    while _is_tight(term):
        if low < 0:
            return 0
        groups, rest = arith.grouped(term, {var})
        if not groups:
            return None if high < length else 0
        (atom, step), *others = groups.items()
        if others or not (atom == var or (arith.denominator(atom) and isinstance(atom, arith.FloorDiv))):
            break
        if sized(step) < 0:
            if atom != var:
                break
            return low // -sized(step) + 1 if high < length else 0
        last = (last - sized(arith.ends(rest)[1])) // sized(step)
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
    if any(Size.same(extents[i], 0) for i in indices_in(subscript)):
        return 0
    term, variables = _over(subscript, extents)
    ranges, highest = {var: term_of(extents[i]) for i, var in variables.items()}, arith.ends(term)[1]
    spans = [abs(sized(arith.stride(term, var))) * sized(n) for var, n in ranges.items()]
    step = max((abs(arith.coefficient(term, var)) for var, n in ranges.items() if isinstance(n, Var)), default=0)
    # A fixed span within one step of a size's is never the longest, since nothing is written if that size is 0.
    strided = Size.largest(0, *(span for span in spans if is_symbolic(span) or span > step))
    if arith.less(highest, term_of(strided)) == arith.TRUE:
        extent = strided
    elif guarded or not _is_tight(term):
        return None
    else:
        extent = Size.largest(sized(highest + 1), strided)
    for count in ranges.values():  # With an empty range, nothing is written.
        if not (isinstance(count, Var) and arith.substitute(term_of(extent), {count: 0}) == 0) and sized(count) == 0:
            return 0
    return extent


def _is_tight(term: Term) -> bool:
    """Whether the ends of a sum are exact: its parts are indices, or quotients of one index that is used once."""
    parts = arith.strides(term)
    inner = [atom.args[0] if isinstance(atom, arith.FloorDiv) and arith.denominator(atom) else atom for atom in parts]
    atoms = [atom for part in inner for atom in arith.split(part)[0] if not arith.is_uniform(atom)]
    return all(isinstance(atom, Var) for atom in atoms) and len(set(atoms)) == len(atoms)
