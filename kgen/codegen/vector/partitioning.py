"""Loop partitioning: separates the interior from the border, at the points where a test or a clamp changes sides.

Between two such breakpoints they are constant, so the code for blocks that lie there has none of them.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from kgen import arith
from kgen.arith import Term, Var
from kgen.schedule.irregular import turns

#: More versions of a block than this cost more in build time than the tests that they save.
MOST_PARTITIONS = 24
_MOST_FORMS = 16


@dataclass(frozen=True)
class Partition:
    """The blocks that start from `low` to `high`, each of `lanes` lanes."""

    low: int
    high: int
    lanes: int


def breakpoints(terms: Iterable[Term], axis: Var) -> list[int]:
    """The positions on an axis that start a new partition, its two ends included."""
    found = {0, axis.extent}
    for node in dict.fromkeys(n for term in terms if axis in arith.variables(term) for n in arith.subterms(term)):
        for test in _tests(node) if axis in arith.variables(node) else ():
            for form in _forms(test, axis):
                if step := arith.coefficient(form, axis):
                    # The sign of `step*axis + rest` changes where the axis passes `-rest / step`.
                    rests = arith.bounds(form - step * axis)
                    found.update(-(rest // step) if step > 0 else rest // -step + 1 for rest in rests)
    return sorted(cut for cut in found if 0 <= cut <= axis.extent)


def _tests(node: Term) -> Iterator[Term]:
    """The terms on whose sign a node turns."""
    if isinstance(node, arith.NonNegative):
        yield node.args[0]
    elif isinstance(node, arith.Min | arith.Max):
        # Where the two are equal either will do, and that point joins the side that moves.
        moving, other = node.args
        yield moving - other if isinstance(node, arith.Max) else other - moving
    elif by := arith.denominator(node):
        yield from (node.args[0] - by * turn for turn in turns(node)[1:])


def _forms(term: Term, axis: Var) -> list[Term]:
    """The terms, linear in the axis, that a piecewise term is made of."""
    for atom, factor in arith.split(term)[0].items():
        if atom != axis and axis in arith.variables(atom):
            if isinstance(atom, arith.Min | arith.Max | arith.Choice):
                arms = atom.args[-2:]
            elif isinstance(atom, arith.Mod) and (by := arith.denominator(atom)):
                arms = [atom.args[0] - by * turn for turn in turns(atom)]
            else:
                arms = []
            forms = (form for arm in arms for form in _cached_forms(term + factor * (arm - atom), axis))
            return list(itertools.islice(dict.fromkeys(forms), _MOST_FORMS))
    return [term]


_cached_forms = arith.cached(_forms)


def interiors(edges: list[int], lanes: int, step: int) -> list[Partition]:
    """The partitions that lie between two breakpoints, for blocks that may start at any multiple of `step`."""
    found = [
        Partition(arith.ceil_div(a, step) * step, (b - lanes) // step * step, lanes)
        for a, b in itertools.pairwise(edges)
    ]
    longest = sorted(
        (partition for partition in found if partition.low <= partition.high),
        key=lambda partition: partition.low - partition.high,
    )
    return sorted(longest[:MOST_PARTITIONS], key=lambda partition: partition.low)


def on_grid(edges: list[int], lanes: int, step_back: bool) -> list[Partition]:
    """Partitions for all blocks that start at multiples of `lanes`, and for the last.

    A block that straddles a breakpoint is a partition of its own, at a constant position, so its lanes are settled one
    by one.
    """
    extent = edges[-1]
    whole = extent // lanes * lanes
    starts = {0, whole} | {
        s for edge in edges for s in (edge // lanes * lanes, arith.ceil_div(edge, lanes) * lanes) if s <= whole
    }
    partitions = [Partition(low, stop - lanes, lanes) for low, stop in itertools.pairwise(sorted(starts))]
    if whole < extent and not step_back:
        partitions.append(Partition(whole, whole, extent - whole))
    elif whole < extent and edges[-2] <= partitions[-1].low:
        partitions[-1] = Partition(partitions[-1].low, extent - lanes, lanes)
    elif whole < extent:
        partitions.append(Partition(extent - lanes, extent - lanes, lanes))
    return partitions
