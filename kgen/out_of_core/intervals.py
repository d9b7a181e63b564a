"""Interval arithmetic in both directions: the values of a term over a box, and the box in which it has given values.

Terms are first turned into plain tuples, since every block of a large array asks these questions again.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from kgen import arith
from kgen.arith import Term, Var
from kgen.out_of_core.boxes import Range, hull

#: A constant, and (factor, atom) pairs. An atom is the number of an index, or a tuple that starts with its kind.
Sum: TypeAlias = tuple[int, tuple[tuple[int, Any], ...]]
#: ("all", tests), ("any", tests) or ("sign", sum), which holds where the sum is not negative.
Test: TypeAlias = tuple[str, Any]


def as_sum(term: Term, numbers: Mapping[Var, int]) -> Sum:
    parts, offset = arith.split(term)
    return offset, tuple((factor, _as_atom(atom, numbers)) for atom, factor in parts.items())


def _as_atom(atom: Term, numbers: Mapping[Var, int]) -> Any:
    if atom in numbers:
        return numbers[atom]
    if by := arith.denominator(atom):
        return "div" if isinstance(atom, arith.FloorDiv) else "mod", as_sum(atom.args[0], numbers), by
    if isinstance(atom, arith.Choice):
        test, a, b = atom.args
        arms = ((test, a), (arith.negate(test), b))
        return "choice", *((as_test(where, numbers), as_sum(arm, numbers)) for where, arm in arms)
    for node, kind in ((arith.Min, "min"), (arith.Max, "max"), (arith.Product, "product")):
        if isinstance(atom, node):
            return kind, *(as_sum(arg, numbers) for arg in atom.args)
    return "range", *arith.bounds(atom)  # Data, or a division by something that varies.


def as_test(condition: Term, numbers: Mapping[Var, int]) -> Test:
    if isinstance(condition, arith.NonNegative):
        return "sign", as_sum(condition.args[0], numbers)
    return "all" if isinstance(condition, arith.AllOf) else "any", [as_test(c, numbers) for c in condition.args]


def span(term: Sum, box: Sequence[Range]) -> Range:
    """An interval that holds every value of the term over the box."""
    low = high = term[0]
    for factor, atom in term[1]:
        least, most = box[atom] if type(atom) is int else _atom_span(atom, box)
        if factor > 0:
            low, high = low + factor * least, high + factor * most
        else:
            low, high = low + factor * most, high + factor * least
    return low, high


def _atom_span(atom: Any, box: Sequence[Range]) -> Range:
    kind = atom[0]
    if kind == "range":
        return atom[1], atom[2]
    if kind == "choice":
        arms = [span(arm, inside) for test, arm in atom[1:] if (inside := restricted(test, box)) is not None]
        # Neither arm is possible only in a box that narrowing is about to find empty.
        return (min(arm[0] for arm in arms), max(arm[1] for arm in arms)) if arms else (0, 0)
    low, high = span(atom[1], box)
    if kind == "div":
        return low // atom[2], high // atom[2]
    if kind == "mod":
        by = atom[2]
        return (low % by, high % by) if low // by == high // by else (0, by - 1)
    for other in atom[2:]:
        least, most = span(other, box)
        if kind == "min":
            low, high = min(low, least), min(high, most)
        elif kind == "max":
            low, high = max(low, least), max(high, most)
        else:
            corners = (low * least, low * most, high * least, high * most)
            low, high = min(corners), max(corners)
    return low, high


def narrow(term: Sum, first: int, last: int | None, box: list[Range]) -> bool:
    """Shrinks the box, keeping every point where the term is from `first` to `last`. False if there is none."""
    low, high = span(term, box)
    if last is None or last > high:
        last = high
    if last < low or first > last:
        return False
    if first <= low and last == high:
        return True
    # The term can stay under its greatest value by `above`, and over its least by `below`; so can each of its parts.
    above, below = high - first, last - low
    spans = [box[atom] if type(atom) is int else _atom_span(atom, box) for _, atom in term[1]]
    for (factor, atom), (least, most) in zip(term[1], spans):
        down, up = (above // factor, below // factor) if factor > 0 else (below // -factor, above // -factor)
        if not _narrow_atom(atom, max(least, most - down), min(most, least + up), box):
            return False
    return True


def _narrow_atom(atom: Any, first: int, last: int, box: list[Range]) -> bool:
    if first > last:
        return False
    if type(atom) is int:
        first, last = max(first, box[atom][0]), min(last, box[atom][1])
        if first <= last:
            box[atom] = first, last
        return first <= last
    kind = atom[0]
    if kind == "div":
        return narrow(atom[1], first * atom[2], (last + 1) * atom[2] - 1, box)
    if kind == "mod":
        (low, high), by = span(atom[1], box), atom[2]
        start = low - low % by + (by if low % by > last else 0) + first
        return narrow(atom[1], start, high - high % by - (by if high % by < first else 0) + last, box)
    if kind in ("min", "max"):
        for arm, other in (atom[1:], atom[:0:-1]):
            # An arm is bounded on both sides if the other one cannot be the answer.
            least, most = span(other, box)
            alone = least > last or most < first
            start = first if alone or kind == "min" else span(arm, box)[0]
            if not narrow(arm, start, last if alone or kind == "max" else None, box):
                return False
    return True


def restricted(test: Test, box: Sequence[Range]) -> Sequence[Range] | None:
    """A box around the points where the test holds; None if it holds nowhere."""
    kind, operand = test
    found: Sequence[Range] | None
    if kind == "sign":
        found = list(box)
        return found if narrow(operand, 0, None, found) else None
    if kind == "all":
        for part in operand:
            if (found := restricted(part, box)) is None:
                return None
            box = found
        return box
    found = None
    for part in operand:
        if (inside := restricted(part, box)) is not None:
            found = inside if found is None else hull(found, inside)
    return found
