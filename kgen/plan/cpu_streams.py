"""A CPU's plans whose blocks go straight to the output."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kgen import arith
from kgen.lowering.nodes import points
from kgen.plan.blocks import divides
from kgen.plan.cpu_cores import core_of
from kgen.plan.cpu_prices import NEAR_TILE_BYTES
from kgen.plan.lookahead import stream_ahead
from kgen.plan.plan import StreamPlan
from kgen.plan.strands import is_one_sweep, lengthened, strands_of
from kgen.plan.survey import LINE, MOST_LANES, Counts, Survey
from kgen.plan.tiles import along, filled, is_crowded, looks_alike
from kgen.powers import floor_power

# Traffic for each work-item: enough to hide the dispatch.
_ITEM_BYTES = 2 << 20
# Several work-items for each core even out the load, down to this much traffic each.
_ITEMS_PER_CORE, _LEAST_ITEM_BYTES = 8, 16 << 10
# An output this large would leave the cache before it is read, so writing around the cache saves reading its lines.
_STREAMED_BYTES = 8 << 20
# A core reads this many rows side by side half as fast again as one, as their misses overlap. Gathers do so, and
# reductions whose rows last for this many bytes. Shorter rows are taken in turn from as many strands.
ROWS_AT_ONCE, _LONG_ROW_BYTES = 4, 2 << 10
# The hardware's prefetchers take a slab under the first size for one stream. Two of the second stay in cache.
_LEAST_SLAB, _LARGEST_SLAB = 1 << 10, 128 << 10
# Totals in this many registers hide the latency of their sums, and leave room for their errors.
_COLUMN_REGISTERS = 4


def outgrows_cache(survey: Survey, passes: int = 1) -> bool:
    """Whether so many passes, each with the survey's traffic, run at the speed of memory."""
    return survey.traffic * passes >= 2 * _STREAMED_BYTES


def rows_read(survey: Survey, block: Counts) -> int:
    """How many stretches of the input a near tile's worth of the output draws from."""
    tile = filled(block, block, reversed(survey.axes), NEAR_TILE_BYTES // survey.out.size)
    return survey.source.run({**survey.unrolled, **tile})[1]


def swept_slab(survey: Survey) -> int:
    """The bytes in a slab, if blocks reduce down the columns of one short slab after another, and else 0.

    No prefetcher follows that.
    """
    source = survey.source
    reduced = [place for place, axis in enumerate(source.chain) if axis not in survey.axes]
    if not reduced or reduced[0] == 0 or len(source.chain) < len(source.steps) or survey.nest.serial:
        return 0
    slab = source.run({axis: axis.hint for axis in source.chain[: reduced[-1] + 1]})[0] * source.size
    return slab if _LEAST_SLAB < slab <= _LARGEST_SLAB else 0


def _ahead(survey: Survey, block: Counts) -> tuple[tuple[int, int], ...]:
    """What a stream prefetches, by slot and distance.

    Each row that a block reduces is a stream of its own. In a short slab, it fetches its place in the next.
    """
    if survey.reduced != survey.unrolled and survey.is_predictable and (slab := swept_slab(survey)):
        return ((survey.source.buffer.slot, slab),)
    reduced = [load.run({**survey.reduced, **block})[1] for load in survey.loads if survey.reduced]
    return stream_ahead(survey, item_tile(survey, block), max([rows_read(survey, block), *reduced]))


def item_points(survey: Survey, most_bytes: int = _ITEM_BYTES) -> int:
    share = survey.traffic // (_ITEMS_PER_CORE * survey.target.compute_units)
    return max(points(survey.axes) * min(max(share, _LEAST_ITEM_BYTES), most_bytes) // survey.traffic, 1)


def item_tile(survey: Survey, block: Counts) -> Counts:
    return filled(block, block, reversed(survey.axes), item_points(survey), LINE // survey.out.size)


def gathering(survey: Survey, block: Counts) -> Iterator[Counts]:
    """The block with several rows, if it takes one row at a position from data."""
    is_gather = bool(survey.loads) and not survey.is_predictable and not survey.nest.reductions
    if is_gather and len(survey.axes) > 1 and block.get(survey.axes[-1], 1) == math.prod(block.values()) > 1:
        yield {**block, survey.axes[-2]: ROWS_AT_ONCE}


def cached_plan(survey: Survey, block: Counts, crossing: bool) -> StreamPlan:
    tail = survey.tail(block, keep_grid=False)
    if not crossing:
        reason = "input and output run the same way, and the stores go through the cache"
        ahead = _ahead(survey, block) if outgrows_cache(survey, points(survey.nest.serial)) else ()
        return survey.plan(StreamPlan, block, item_tile(survey, block), tail=tail, ahead=ahead, reason=reason)
    tile = along(survey, survey.source, along(survey, survey.out, block, block, 4 * LINE), block, 4 * LINE)
    count = min(item_points(survey), 4 * NEAR_TILE_BYTES // survey.out.size)
    reason = "input and output cross, so blocks turn in registers, inside tiles that stay in cache"
    return survey.plan(StreamPlan, block, filled(tile, block, reversed(survey.axes), count), tail=tail, reason=reason)


def is_streamable(survey: Survey, block: Counts) -> bool:
    """Whether every store of a block is an aligned vector, and successive blocks fill whole lines."""
    out = survey.out
    run, across = out.stretch(block)
    vector = min(survey.target.vector_bytes, MOST_LANES * out.size, run * out.size & -(run * out.size))
    aligned = math.gcd(survey.alignment(out, block, False), arith.split(out.address)[1]) * out.size >= vector >= 16
    dense = points(survey.axes[len(survey.axes) - survey.dense :])
    whole = divides(block) or len(survey.axes) == 1
    # A core can gather only a few lines at once.
    few = out.run(block)[1] <= 4 and all(out.step_unit(axis) * out.size % LINE == 0 for axis in across)
    return aligned and whole and few and dense * out.size >= 16 * LINE and survey.may_repeat


def streamed_plan(survey: Survey, block: Counts) -> StreamPlan:
    reason = "input and output run the same way and the stores are aligned, so they bypass the cache"
    tail, tile = survey.tail(block, keep_grid=True), item_tile(survey, block)
    return survey.plan(StreamPlan, block, tile, tail=tail, streaming=True, ahead=_ahead(survey, block), reason=reason)


def stranded_plans(survey: Survey, blocks: Sequence[Counts]) -> Iterator[StreamPlan]:
    reason = "input and output run the same way, so several parts are read at once, and the stores bypass the cache"
    fit = (b for b in blocks if is_streamable(survey, b) and rows_read(survey, b) == 1 and is_one_sweep(survey, b))
    for block in (lengthened(survey, block) for block in fit):
        yield replace(_in_strands(survey, streamed_plan(survey, block), block), reason=reason)


def _in_strands(survey: Survey, plan: StreamPlan, block: Counts) -> StreamPlan:
    strands = strands_of(survey, block, item_points(survey))
    return replace(plan, strands=strands, ahead=stream_ahead(survey, plan.box, strands.count))


def pixel_windows(survey: Survey, block: Counts, deep: Counts) -> Iterator[StreamPlan]:
    """A stream plan for windows whose taps are long pixels.

    Where the taps are long pixels, a near tile holds too few windows to share their loads.

    Wide elements wait for memory, which delivers one row of windows sooner than several.
    """
    source, pixel = survey.source, survey.axes[-1].hint
    if pixel * source.size >= LINE and all(source.steps.get(tap, pixel) >= pixel for tap in survey.unrolled):
        block = block if source.size >= 4 else deep
        pays = outgrows_cache(survey) and not looks_alike(survey.out, block)
        yield (
            streamed_plan(survey, block) if pays and is_streamable(survey, block) else cached_plan(survey, block, False)
        )


def column_reductions(survey: Survey, block: Counts) -> Iterator[StreamPlan]:
    """A plan with wide blocks, for a reduction down columns.

    A loop down the columns takes whole lines from each row, and several if the rows compete for a cache set.
    """
    source, axis = survey.source, survey.vector_axis(block)
    loops = survey.reduced != survey.unrolled and survey.may_repeat and not survey.forced
    if not loops or axis is None or dict(block) != {axis: MOST_LANES} or source.steps.get(axis) != 1:
        return
    crowded = is_crowded(source, {**survey.reduced, **block})
    lanes = min(_COLUMN_REGISTERS * survey.target.vector_bytes // max(source.size, 4) << crowded, axis.hint // 4)
    # One pass over bytes is faster in single vectors.
    if lanes >= 2 * MOST_LANES and (crowded or source.size > 1 or len(survey.nest.reductions) > 1):
        plan = cached_plan(survey, {axis: floor_power(lanes)}, False)
        yield replace(plan, reason="the reduction runs down columns, so each step takes whole lines of a row")


def inner_reductions(survey: Survey) -> list[StreamPlan]:
    """The plans for a reduction along the input's rows.

    One row at a time, or several side by side where that hides the wait for memory better than prefetching.
    """
    nearer = itertools.takewhile(lambda axis: axis != survey.reduced_run, survey.source.chain)
    block = {axis: axis.hint for axis in nearer if axis in survey.axes and not axis.is_open}
    block = block if math.prod(block.values()) <= MOST_LANES // 2 and survey.forced != 1 else {}
    reason = "the reduction runs along the input's rows, so its lanes do too"
    tile, is_large = item_tile(survey, block), outgrows_cache(survey)
    follows = core_of(survey.target).follows_streams

    def planned(lanes: Counts) -> StreamPlan:
        tail, vector = survey.tail(lanes, keep_grid=False), survey.forced or MOST_LANES
        return survey.plan(StreamPlan, lanes, item_tile(survey, lanes), vector, tail=tail, reason=reason)

    one = replace(planned(block), ahead=stream_ahead(survey, tile, 1) if is_large and not follows else ())
    if not survey.axes or block or survey.axes[-1].hint < ROWS_AT_ONCE:
        return [one]
    is_long = survey.source.steps.get(survey.axes[-1], 0) * survey.source.size >= _LONG_ROW_BYTES
    pays = is_large and not one.ahead and points(survey.axes) >= 2 * ROWS_AT_ONCE * survey.target.compute_units
    if pays and not is_long and not survey.nest.serial:
        one = _in_strands(survey, one, block)
    several = [planned({survey.axes[-1]: ROWS_AT_ONCE})] if survey.may_repeat else []
    return [*several, one] if pays and is_long else [one, *several]
