"""A CPU's plans whose blocks go straight to the output."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kgen import arith
from kgen.lowering.nests import points
from kgen.powers import floor_power
from kgen.schedule.access_analysis import LINE, MOST_LANES, AccessAnalysis, Counts
from kgen.schedule.cpu.caches import has_4k_aliasing, has_set_conflicts
from kgen.schedule.cpu.cores import core_of
from kgen.schedule.cpu.cost_model import NEAR_TILE_BYTES
from kgen.schedule.cpu.interleave import interleaving_of, is_one_sweep, lengthened
from kgen.schedule.cpu.prefetch import prefetch_distances
from kgen.schedule.irregular import position_sources
from kgen.schedule.plans import StreamPlan
from kgen.schedule.register_tiles import divides
from kgen.schedule.tiles import along, filled

# Traffic for each work-item: enough to hide the dispatch.
_ITEM_BYTES = 2 << 20
# Several work-items for each core even out the load, down to this much traffic each.
_ITEMS_PER_CORE, _LEAST_ITEM_BYTES = 8, 16 << 10
# A work-item that goes from row to row takes at least this much of each, or the whole.
_SERIAL_ROW_BYTES = 2 << 10
# An output this large would leave the cache before it is read, so non-temporal stores save reading its lines.
_NONTEMPORAL_BYTES = 8 << 20
# A core reads this many rows side by side half as fast again as one, as their misses overlap. Gathers do so, and
# reductions whose rows last for this many bytes. Shorter rows are taken in turn from as many interleaved streams.
ROWS_AT_ONCE, _LONG_ROW_BYTES = 4, 2 << 10
# The hardware's prefetchers take a slab under the first size for one stream. Two of the second stay in cache.
_LEAST_SLAB, _LARGEST_SLAB = 1 << 10, 128 << 10
# Totals in this many registers hide the latency of their sums, and leave room for their errors.
_COLUMN_REGISTERS = 4


def outgrows_cache(analysis: AccessAnalysis, passes: int = 1) -> bool:
    """Whether so many passes, each with the nest's traffic, run at the speed of memory."""
    return analysis.traffic * passes >= 2 * _NONTEMPORAL_BYTES


def rows_read(analysis: AccessAnalysis, block: Counts) -> int:
    """How many runs of the input a near tile's worth of the output draws from."""
    tile = filled(block, block, reversed(analysis.axes), NEAR_TILE_BYTES // analysis.out.size)
    return analysis.dominant_input.run({**analysis.unrolled, **tile})[1]


def swept_slab(analysis: AccessAnalysis) -> int:
    """The bytes in a slab, if blocks reduce down the columns of one short slab after another, and else 0.

    No prefetcher follows that.
    """
    source = analysis.dominant_input
    reduced = [place for place, axis in enumerate(source.chain) if axis not in analysis.axes]
    if not reduced or reduced[0] == 0 or len(source.chain) < len(source.steps) or analysis.nest.serial:
        return 0
    slab = source.run({axis: axis.hint for axis in source.chain[: reduced[-1] + 1]})[0] * source.size
    return slab if _LEAST_SLAB < slab <= _LARGEST_SLAB else 0


def _ahead(analysis: AccessAnalysis, block: Counts) -> tuple[tuple[int, int], ...]:
    """What a stream prefetches, by slot and distance.

    Each row that a block reduces is a stream of its own. In a short slab, it prefetches its place in the next.
    """
    if analysis.reduced != analysis.unrolled and analysis.is_predictable and (slab := swept_slab(analysis)):
        return ((analysis.dominant_input.buffer.slot, slab),)
    reduced = [load.run({**analysis.reduced, **block})[1] for load in analysis.loads if analysis.reduced]
    return prefetch_distances(analysis, item_tile(analysis, block), max([rows_read(analysis, block), *reduced]))


def _accumulates(analysis: AccessAnalysis) -> bool:
    """Whether the nest is a scatter whose points may meet."""
    return bool(analysis.nest.serial) and analysis.nest.stores[0].reduction is not None


def item_points(analysis: AccessAnalysis, most_bytes: int = _ITEM_BYTES) -> int:
    """How many points of the nest's axes one work-item should take."""
    count, traffic = points(analysis.axes), analysis.traffic
    if _accumulates(analysis):  # Its target may be small, and is read and written again for each point.
        traffic = max(traffic, count * points(analysis.nest.serial) * analysis.out.size)
    share = traffic // (_ITEMS_PER_CORE * analysis.target.compute_units)
    return max(count * min(max(share, _LEAST_ITEM_BYTES), most_bytes) // traffic, 1)


def item_tile(analysis: AccessAnalysis, block: Counts) -> Counts:
    count = item_points(analysis)
    if _accumulates(analysis) and analysis.axes and analysis.out.steps.get(row := analysis.axes[-1]) == 1:
        count = max(count, min(row.hint, _SERIAL_ROW_BYTES // analysis.out.size))
    return filled(block, block, reversed(analysis.axes), count, LINE // analysis.out.size)


def gathering(analysis: AccessAnalysis, block: Counts) -> Iterator[Counts]:
    """The block with several rows, if it takes one row at a position from data."""
    is_gather = bool(analysis.loads) and not analysis.is_predictable and not analysis.nest.reductions
    if is_gather and len(analysis.axes) > 1 and block.get(analysis.axes[-1], 1) == math.prod(block.values()) > 1:
        yield {**block, analysis.axes[-2]: ROWS_AT_ONCE}


def sharing_positions(analysis: AccessAnalysis, block: Counts) -> Counts | None:
    """The block with whole vectors of several rows or planes, if those share positions that each lane works out."""
    axis = analysis.vector_axis(block)
    if axis is None or axis not in block or analysis.forced:
        return None
    if not analysis.may_repeat or analysis.reduced != analysis.unrolled:
        return None
    pixel, sources = math.prod(block.values()) // block[axis], position_sources(analysis.nest, axis)
    outer = [other for other in analysis.axes[: analysis.axes.index(axis)] if other not in sources]
    if not sources or not outer or outer[-1] in block or pixel > ROWS_AT_ONCE or axis.hint < MOST_LANES:
        return None
    row, rows = outer[-1], ROWS_AT_ONCE if pixel == 1 and not analysis.reduced else 2
    if row.hint < ROWS_AT_ONCE * rows and (row.is_open or row.hint > ROWS_AT_ONCE or pixel > 1):
        return None
    return {row: row.hint if row.hint <= ROWS_AT_ONCE else rows, **block, axis: MOST_LANES}


def cached_plan(analysis: AccessAnalysis, block: Counts, crossing: bool) -> StreamPlan:
    tail = analysis.tail(block, keep_grid=False)
    if not crossing:
        reason = "input and output run the same way, and the stores go through the cache"
        ahead = _ahead(analysis, block) if outgrows_cache(analysis, points(analysis.nest.serial)) else ()
        return analysis.plan(StreamPlan, block, item_tile(analysis, block), tail=tail, ahead=ahead, reason=reason)
    tile = along(
        analysis, analysis.dominant_input, along(analysis, analysis.out, block, block, 4 * LINE), block, 4 * LINE
    )
    count = min(item_points(analysis), 4 * NEAR_TILE_BYTES // analysis.out.size)
    reason = "input and output cross, so blocks are transposed in registers, inside tiles that stay in cache"
    return analysis.plan(
        StreamPlan, block, filled(tile, block, reversed(analysis.axes), count), tail=tail, reason=reason
    )


def allows_nontemporal(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether stores can be non-temporal: each is an aligned vector, and successive blocks fill whole lines."""
    out = analysis.out
    run, across = out.contiguous_run(block)
    vector = min(analysis.target.vector_bytes, MOST_LANES * out.size, run * out.size & -(run * out.size))
    aligned = math.gcd(analysis.alignment(out, block, False), arith.split(out.address)[1]) * out.size >= vector >= 16
    dense = points(analysis.axes[len(analysis.axes) - analysis.dense :])
    whole = divides(block) or len(analysis.axes) == 1
    # A core can gather only a few lines at once.
    few = out.run(block)[1] <= 4 and all(out.step_unit(axis) * out.size % LINE == 0 for axis in across)
    is_long = dense * out.size >= 16 * LINE or _scatters_lines(analysis)
    return aligned and whole and few and is_long and analysis.may_repeat


def _scatters_lines(analysis: AccessAnalysis) -> bool:
    """Whether rows of whole cache lines, or of many, go to positions from data. Cached stores would wait for each."""
    out, row = analysis.out, {axis: axis.hint for axis in analysis.axes[-1:]}
    length, runs = out.run(row)
    is_whole = math.gcd(analysis.alignment(out, row, False), length) * out.size % LINE == 0
    is_scatter = not out.is_predictable and not analysis.nest.serial
    return is_scatter and runs == 1 and (is_whole or length * out.size >= 16 * LINE)


def nontemporal_plan(analysis: AccessAnalysis, block: Counts) -> StreamPlan:
    reason = "input and output run the same way and the stores are aligned, so they are non-temporal"
    tail, tile = analysis.tail(block, keep_grid=True), item_tile(analysis, block)
    return analysis.plan(
        StreamPlan, block, tile, tail=tail, nontemporal=True, ahead=_ahead(analysis, block), reason=reason
    )


def interleaved_plans(analysis: AccessAnalysis, blocks: Sequence[Counts]) -> Iterator[StreamPlan]:
    reason = "input and output run the same way, so interleaved parts are read at once, with non-temporal stores"
    fit = (
        b
        for b in blocks
        if allows_nontemporal(analysis, b) and rows_read(analysis, b) == 1 and is_one_sweep(analysis, b)
    )
    for block in (lengthened(analysis, block) for block in fit):
        yield replace(_interleaved(analysis, nontemporal_plan(analysis, block), block), reason=reason)


def _interleaved(analysis: AccessAnalysis, plan: StreamPlan, block: Counts) -> StreamPlan:
    interleaving = interleaving_of(analysis, block, item_points(analysis))
    return replace(plan, interleaving=interleaving, ahead=prefetch_distances(analysis, plan.box, interleaving.count))


def pixel_windows(analysis: AccessAnalysis, block: Counts, deep: Counts) -> Iterator[StreamPlan]:
    """A stream plan for windows whose taps are long pixels.

    Where the taps are long pixels, a near tile holds too few windows to share their loads.

    Wide elements wait for memory, which delivers one row of windows sooner than several.
    """
    source, pixel = analysis.dominant_input, analysis.axes[-1].hint
    if pixel * source.size >= LINE and all(source.steps.get(tap, pixel) >= pixel for tap in analysis.unrolled):
        block = block if source.size >= 4 else deep
        pays = outgrows_cache(analysis) and not has_4k_aliasing(analysis.out, block)
        yield (
            nontemporal_plan(analysis, block)
            if pays and allows_nontemporal(analysis, block)
            else cached_plan(analysis, block, False)
        )


def column_reductions(analysis: AccessAnalysis, block: Counts) -> Iterator[StreamPlan]:
    """A plan with wide blocks, for a reduction down columns.

    A loop down the columns takes whole lines from each row, and several if the rows compete for a cache set.
    """
    source, axis = analysis.dominant_input, analysis.vector_axis(block)
    loops = analysis.reduced != analysis.unrolled and analysis.may_repeat and not analysis.forced
    if not loops or axis is None or dict(block) != {axis: MOST_LANES} or source.steps.get(axis) != 1:
        return
    conflicts = has_set_conflicts(source, {**analysis.reduced, **block})
    lanes = min(_COLUMN_REGISTERS * analysis.target.vector_bytes // max(source.size, 4) << conflicts, axis.hint // 4)
    # One pass over bytes is faster in single vectors.
    if lanes >= 2 * MOST_LANES and (conflicts or source.size > 1 or len(analysis.nest.reductions) > 1):
        plan = cached_plan(analysis, {axis: floor_power(lanes)}, False)
        yield replace(plan, reason="the reduction runs down columns, so each step takes whole lines of a row")


def inner_reductions(analysis: AccessAnalysis) -> list[StreamPlan]:
    """The plans for a reduction along the input's rows.

    One row at a time, or several side by side where that hides the wait for memory better than prefetching.
    """
    nearer = itertools.takewhile(lambda axis: axis != analysis.reduced_run, analysis.dominant_input.chain)
    block = {axis: axis.hint for axis in nearer if axis in analysis.axes and not axis.is_open}
    block = block if math.prod(block.values()) <= MOST_LANES // 2 and analysis.forced != 1 else {}
    reason = "the reduction runs along the input's rows, so its lanes do too"
    tile, is_large = item_tile(analysis, block), outgrows_cache(analysis)
    follows = core_of(analysis.target).follows_streams

    def planned(lanes: Counts) -> StreamPlan:
        tail, vector = analysis.tail(lanes, keep_grid=False), analysis.forced or MOST_LANES
        return analysis.plan(StreamPlan, lanes, item_tile(analysis, lanes), vector, tail=tail, reason=reason)

    one = replace(planned(block), ahead=prefetch_distances(analysis, tile, 1) if is_large and not follows else ())
    if not analysis.axes or block or analysis.axes[-1].hint < ROWS_AT_ONCE:
        return [one]
    is_long = analysis.dominant_input.steps.get(analysis.axes[-1], 0) * analysis.dominant_input.size >= _LONG_ROW_BYTES
    pays = is_large and not one.ahead and points(analysis.axes) >= 2 * ROWS_AT_ONCE * analysis.target.compute_units
    if pays and not is_long and not analysis.nest.serial:
        one = _interleaved(analysis, one, block)
    several = [planned({analysis.axes[-1]: ROWS_AT_ONCE})] if analysis.may_repeat else []
    return [*several, one] if pays and is_long else [one, *several]
