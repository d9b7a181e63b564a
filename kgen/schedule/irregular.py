"""Two kinds of address with no constant stride, and what a CPU does about each: quotients, and positions from data."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping

from kgen import arith
from kgen.arith import Term, Var
from kgen.lowering.accesses import Access
from kgen.lowering.nests import Nest, nonlinear_nodes, points
from kgen.lowering.nodes import Branch, Let, Reduce

# Code for each block of a row takes up to a second to build for every 600 lanes, and is for this many rows or more.
_MOST_BLOCKS, _MOST_LANES, _LEAST_ROWS = 160, 2304, 64
# A remainder that wraps round more often than this is computed, not cut at.
_MOST_WRAPS = 3
# Rows of a table that is too large for a second-level cache are prefetched, so far ahead or by so many rows.
_FAR_TABLE_BYTES, _AHEAD_BYTES, _MOST_AHEAD = 1 << 20, 24 << 10, 64


def unrolls(nest: Nest, divisions: Iterable[Term], axis: Var, lanes: Mapping[Var, int]) -> bool:
    """Whether a division of the vector axis falls on other lanes in each block, as in a resize, so that each should
    have its own code. At a constant position, the lanes' addresses and weights are constants too.
    """
    blocks = arith.ceil_div(axis.hint, lanes[axis])
    row = blocks * math.prod(lanes.values())
    if not 1 < blocks <= _MOST_BLOCKS or row > _MOST_LANES or points(nest.axes) < _LEAST_ROWS * row:
        return False
    own = (node.args for node in divisions if arith.variables(node) == {axis} and not _seldom_wraps(node))
    return any(arith.coefficient(dividend, axis) * lanes[axis] % by for dividend, by in own)


def turns(division: Term) -> range:
    """The quotients that a division by a constant has, if they are so few that its loop is cut at each."""
    low, high = (bound // (arith.denominator(division) or 1) for bound in arith.bounds(division.args[0]))
    return range(low, high + 1) if high - low <= _MOST_WRAPS else range(0)


def _seldom_wraps(division: Term) -> bool:
    """Whether it is a remainder as in a roll, which is linear between those cuts."""
    return isinstance(division, arith.Mod) and bool(turns(division))


def open_quotients(nest: Nest, axis: Var) -> list[Term]:
    """The quotients that scale an axis by a ratio of open sizes."""
    nodes = (node for term in nest.terms for node in nonlinear_nodes(term) if isinstance(node, arith.FloorDiv))
    scaled = (node for node in nodes if axis in arith.variables(node))
    return [node for node in scaled if not arith.denominator(node) or arith.has_sizes(arith.stride(node.args[0], axis))]


def position_sources(nest: Nest, axis: Var) -> frozenset[Var]:
    """What decides the positions that differ along an axis, and come from data or from a ratio of open sizes."""
    from_data = (node.value.free for node in nest.nodes if isinstance(node, Let) and axis in node.value.free)
    return frozenset().union(*from_data, *map(arith.variables, open_quotients(nest, axis)))


def is_warp(nest: Nest, source: Access) -> bool:
    """Whether data picks the places that are read along more than one axis."""
    return len({node.var for node in nest.nodes if isinstance(node, Let)} & source.moved_by) > 1


def gather_of(nest: Nest, source: Access) -> tuple[int, int] | None:
    """The axis that lists gathered rows and how far ahead to prefetch on it, if that pays.

    With no branch in the nest, a position is safe to read at every point.
    """
    special = [node for node in nest.nodes if isinstance(node, Let | Branch | Reduce)]
    if len(special) != 1 or not isinstance(let := special[0], Let) or let.var not in arith.variables(source.address):
        return None
    place = max((place for place, axis in enumerate(nest.axes) if axis in let.value.free), default=len(nest.axes))
    row, rows = source.run({axis: axis.hint for axis in nest.axes[place + 1 :]})
    low, high = source.buffer.span
    if row == 1 or rows > 1 or arith.hint(high - low) * source.size < _FAR_TABLE_BYTES:
        return None
    return place, min(max(_AHEAD_BYTES // (row * source.size), 1), _MOST_AHEAD)
