"""Counts the arithmetic of one block on a GPU, where each lane has instructions of its own."""

from __future__ import annotations

import math
from collections.abc import Iterable

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.lowering.accesses import Access
from kgen.lowering.nodes import ROUTINE_COST, ROUTINES, Literal, Node, Operation, Position, Reduce
from kgen.schedule.access_analysis import AccessAnalysis, Counts

# A GPU has no one instruction for an exact division or root either.
_ROUTINES = ROUTINES | {"div", "sqrt", "rsqrt"}
# In plain operations: a minimum or maximum that passes on NaN.
_EXTREME = 3
# A block can hold this many phases of a resize and still have lanes along the row.
_MOST_PHASES = 4
# A block with more rows than this has to be so narrow that it loses in loads what it saves.
_MOST_SHARING_ROWS = 4


def _lanes(variables: Iterable[Var], counts: Counts) -> int:
    return math.prod(counts.get(var, 1) for var in variables)


def is_looped(analysis: AccessAnalysis) -> bool:
    """Whether the dominant input is read in the loop of a reduction."""
    return any(axis in analysis.reduced and axis not in analysis.unrolled for axis in analysis.dominant_input.steps)


def own_share(analysis: AccessAnalysis, block: Counts) -> float:
    """How much of its windows' rows a block has to take, where neighbours overlap."""
    return math.prod(
        (stride * (block[axis] - 1) + taps) / (block[axis] * taps)
        for axis, (stride, taps) in analysis.overlaps.items()
        if axis in block
    )


def stencil_share(analysis: AccessAnalysis, block: Counts) -> float:
    """The same where each tap is a load of its own: the share of them that no other row of the block has made."""
    source = analysis.dominant_input
    gaps = (arith.plain(load.address - source.address) for load in analysis.loads if load.buffer == source.buffer)
    taps = {gap for gap in gaps if isinstance(gap, int)}
    reached, rows = set(taps), 1
    for axis in list(source.steps)[1:]:
        if isinstance(step := arith.stride(source.address, axis), int) and step and axis in block:
            count = min(block[axis], _MOST_SHARING_ROWS)
            reached, rows = {tap + row * step for tap in reached for row in range(count)}, rows * count
    return len(reached) / (len(taps) * rows) if taps else 1


def _whole(block: Counts) -> set[Var]:
    """The axes on which each lane's position is a constant."""
    return {axis for axis, lanes in block.items() if lanes == axis.length}


def operations(analysis: AccessAnalysis, block: Counts) -> float:
    """The cost of the operations in a block.

    A value is computed once for the lanes of the axes that it does not depend on, and never if it is constant.
    """
    counts, share, whole = {**analysis.reduced, **block}, own_share(analysis, block), _whole(block)
    constants: set[Node] = set()
    total = 0.0
    for node in analysis.nest.nodes:
        if isinstance(node, Literal | Position | Operation) and node.free <= whole and constants >= set(node.children):
            constants.add(node)
        elif isinstance(node, Operation | Reduce):
            is_extreme = node.op in ("min", "max") and dtypes.is_float(node.dtype)
            cost = ROUTINE_COST if node.op in _ROUTINES else _EXTREME if is_extreme else 1
            axes = node.free.union(node.binds)
            total += cost * _lanes(axes, counts) * (1 if axes.isdisjoint(analysis.unrolled) else share)
    return total * stencil_share(analysis, block)


def _is_uneven(division: Term, block: Counts) -> bool:
    """Whether it falls on other lanes from one block to the next."""
    parts, by = arith.split(division.args[0])[0], arith.denominator(division) or 1
    moving = (step * block.get(atom, 1) for atom, step in parts.items() if atom not in _whole(block))
    return not arith.variables(division).isdisjoint(block) and any(step % by for step in moving)


def divisions(analysis: AccessAnalysis, block: Counts) -> int:
    """How many divisions a block has in its index arithmetic."""
    left = (node for node in analysis.divisions if not arith.variables(node) <= _whole(block))
    return sum(_lanes(arith.variables(node), block) if _is_uneven(node, block) else 1 for node in left)


def is_scattered(load: Access, block: Counts) -> bool:
    """Whether the lanes along a load's rows have no constant distance, so that each is loaded alone."""
    along = {axis: lanes for axis, lanes in block.items() if axis in load.chain}
    return any(_is_uneven(node, along) for node in load.divisions)


def splits_phases(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether the last axis is a short period of some division, and work-items take its steps between them."""
    short = {axis for axis in analysis.axes[-1:] if axis.hint <= _MOST_PHASES} - _whole(block)
    return any(arith.variables(node) == short for node in analysis.divisions)
