"""Lists the plans of a nest whose store is atomic, best first.

Atomics on one address take turns. So each work-group reduces a small target in bins in local memory, and only those
reach global memory.
"""

from __future__ import annotations

import math
from collections.abc import Iterator

from kgen import arith
from kgen.arith import Var
from kgen.lowering.nests import points
from kgen.powers import ceil_power
from kgen.schedule.access_analysis import AccessAnalysis, Counts
from kgen.schedule.gpu.warps import VECTOR, WARP, group_for, largest_group
from kgen.schedule.plans import Bins, StreamPlan
from kgen.schedule.register_tiles import is_legal, legal_blocks

# With more local memory than this, too few work-groups fit a compute unit.
_BIN_BYTES = 32 << 10
# A work-group takes at least this many points for each bin that it has to clear and to hand on.
_POINTS_PER_BIN = 4
# The work-groups for each compute unit at full occupancy.
_GROUPS_PER_UNIT = 8
_LISTED = 6


def scatter_plans(analysis: AccessAnalysis) -> Iterator[StreamPlan]:
    if room := _room(analysis):
        reason = "each work-group reduces its points in local memory, and then joins its bins to the output"
        group = largest_group(analysis)
        for block in _blocks(analysis, coalesced=False):
            trips = arith.ceil_div(_POINTS_PER_BIN * room, group * math.prod(block.values()))
            bins = Bins(room, trips, _GROUPS_PER_UNIT * analysis.target.compute_units, analysis.out.buffer.reach)
            yield _plan(analysis, block, group, reason, bins)
    for block in _blocks(analysis, coalesced=True):
        group = group_for(analysis, points(analysis.axes) // math.prod(block.values()))
        yield _plan(analysis, block, group, "every point goes straight to the output, through an integer atomic")


def _plan(analysis: AccessAnalysis, block: Counts, group: int, reason: str, bins: Bins | None = None) -> StreamPlan:
    return analysis.plan(StreamPlan, block, {}, tail=analysis.tail(block, True), group=group, reason=reason, bins=bins)


def _room(analysis: AccessAnalysis) -> int:
    """How many bins a work-group has; 0 if they would not fit or not pay."""
    target, size = analysis.target, analysis.out.buffer.reach
    room = ceil_power(arith.hint(size)) if arith.has_sizes(size) else arith.hint(size)
    # A driver may keep a few bytes of local memory for itself.
    fits = room * analysis.out.size <= min(_BIN_BYTES, 3 * target.local_bytes // 4)
    pays = points(analysis.axes) >= _POINTS_PER_BIN * room * target.compute_units
    return room if target.fast_local and fits and pays and not analysis.nest.serial else 0


def _blocks(analysis: AccessAnalysis, coalesced: bool) -> list[Counts]:
    """Blocks that read about a vector come first. No atomic is wide, so lanes along a row would undo its coalescing."""
    if analysis.nest.serial and not analysis.forced:  # Its loop skips points, which lanes could do only together.
        return [{}]
    blocks: list[dict[Var, int]] = legal_blocks(analysis)
    if not analysis.forced:
        cut = ({axis: lanes} for axis in analysis.axes[-2:] for lanes in (2, 4, 8, 16) if lanes < axis.hint)
        blocks += [block for block in cut if block not in blocks and is_legal(analysis, block)]
    last, source = analysis.axes[-1], next((load for load in analysis.loads if load.is_predictable), analysis.out)
    is_row = coalesced and last in analysis.out.chain and last.hint >= WARP // 4

    def rank(block: Counts) -> tuple[bool, float, int]:
        run, runs = source.run(block)
        return is_row and last in block, abs(math.log2(math.prod(block.values()) * source.size / VECTOR)), runs - run

    return [*sorted(blocks, key=rank)[:_LISTED], *([] if analysis.forced else [{}])]
