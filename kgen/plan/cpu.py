"""Plans for CPUs: one work-item to a group, each looping over tiles with full-width vectors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kgen import arith
from kgen.lowering.nodes import points
from kgen.plan.blocks import ranked_blocks
from kgen.plan.cpu_cores import core_of
from kgen.plan.cpu_prices import NEAR_TILE_BYTES, block_price
from kgen.plan.cpu_staged import Stager, staged_blocks, with_window_rows
from kgen.plan.lookahead import stream_ahead
from kgen.plan.plan import Plan
from kgen.plan.strands import is_one_sweep, lengthened, strands_of
from kgen.plan.survey import LINE, MOST_LANES, SQUARE_BYTES, Counts, Survey
from kgen.plan.tiles import along, filled, is_crossing, looks_alike
from kgen.plan.turns import free_axes

# Traffic for each work-item: enough to hide the dispatch, or the filling and draining of a staged pipeline.
_ITEM_BYTES, _STAGED_ITEM_BYTES = 2 << 20, 8 << 20
# Several work-items for each core even out the load, down to this much traffic each.
_ITEMS_PER_CORE, _LEAST_ITEM_BYTES = 8, 16 << 10
# An output this large would leave the cache before it is read, so writing around the cache saves reading its lines.
_STREAMED_BYTES = 8 << 20
# The hardware's prefetchers follow this many rows at once, if each lasts for this many bytes.
_FOLLOWED_ROWS, _FOLLOWED_BYTES = 8, 1024
# A core reads this many rows side by side half as fast again as one, as their misses overlap. Gathers do so, and
# reductions whose rows last for this many bytes. Shorter rows are taken in turn from as many strands.
_ROWS_AT_ONCE, _LONG_ROW_BYTES = 4, 2 << 10
# Two slabs of this size stay in a second-level cache.
_LARGEST_SLAB = 128 << 10
# Computing more points than this again, for each line of the output, costs more than tests in the blocks.
_PATCHED_POINTS = 8
_PATCHED_PLANS = 6
# Where instructions set the pace, a block that can bypass the cache may cost this much more than the best.
_DEARER = 1.15
# Windows read each element at least this often.
_WINDOW_READS = 2


def plans(survey: Survey) -> Iterator[Plan]:
    ranked = ranked_blocks(survey, block_price)
    if survey.row is not None:
        yield from itertools.islice(_rows(survey, ranked), 2)
        return
    if deep := with_window_rows(survey, ranked[0]):
        if core_of(survey.target).follows_streams:
            yield from _pixel_windows(survey, ranked[0], deep)
        yield from _plans(survey, [deep])
    yield from _plans(survey, ranked)


def _plans(survey: Survey, ranked: Sequence[Counts]) -> Iterator[Plan]:
    if survey.reduced_run is not None:
        yield from _inner_reductions(survey)
    blocks = ranked[:3]
    crossing = is_crossed(survey, blocks[0])
    candidates = [*_gathering(survey, blocks[0]), *blocks]
    if survey.unrolled or survey.divides(blocks[0]) or survey.joins(blocks[0]):  # Then instructions set the pace.
        candidates = [b for b in candidates if block_price(survey, b) <= _DEARER * block_price(survey, blocks[0])]
    streamed = (_streamed(survey, block) for block in candidates if _is_streamable(survey, block))
    staged = itertools.chain(_patched(survey), _staged(survey, ranked))
    cached = (_cached(survey, block, crossing) for block in blocks)
    stranded = itertools.islice(_stranded(survey, candidates), 1)
    only_reads = survey.out.bytes * 16 < survey.traffic
    if survey.traffic < 2 * _STREAMED_BYTES or (only_reads and not _sweeps_columns(survey)):
        yield from itertools.chain(cached, stranded, streamed, staged)
        return
    if core_of(survey.target).follows_streams:
        yield from stranded
    if crossing or only_reads or _writes_planes(survey, blocks[0]) or _stumbles(survey, blocks[0]):
        yield from itertools.chain(staged, streamed, stranded, cached)
    else:
        yield from itertools.chain(streamed, staged, stranded, cached)


def _pixel_windows(survey: Survey, block: Counts, deep: Counts) -> Iterator[Plan]:
    """Where the taps are long pixels, a near tile holds too few windows to share their loads.

    Wide elements wait for memory, which delivers one row of windows sooner than several.
    """
    source, pixel = survey.source, survey.axes[-1].extent
    if pixel * source.size >= LINE and all(source.steps.get(tap, pixel) >= pixel for tap in survey.unrolled):
        block = block if source.size >= 4 else deep
        pays = survey.traffic >= 2 * _STREAMED_BYTES and not looks_alike(survey.out, block)
        yield _streamed(survey, block) if pays and _is_streamable(survey, block) else _cached(survey, block, False)


def _staged(survey: Survey, ranked: Sequence[Counts]) -> Iterator[Plan]:
    yield from stager(survey, ranked[0]).plans(staged_blocks(survey, ranked), free_axes(survey))


def _patched(survey: Survey) -> Iterator[Plan]:
    """Windows that slide over a border have tests on several axes, which no cut of one axis settles."""
    overlap = survey.source.bytes // survey.source.size * _WINDOW_READS <= points(survey.axes)
    # Where whole vectors lie within a pixel, each has one test.
    in_pixels = any(not survey.has_border(a) and a.extent * survey.out.size >= SQUARE_BYTES for a in survey.axes[-1:])
    interior = survey.interior if overlap and not in_pixels else None
    if interior and interior.slides and interior.border_share * LINE <= _PATCHED_POINTS * survey.out.size:
        plans = _staged(survey.inside, ranked_blocks(survey.inside, block_price))
        yield from (replace(plan, patched=True) for plan in itertools.islice(plans, _PATCHED_PLANS))


def stager(survey: Survey, block: Counts) -> Stager:
    """`block` is the best one."""
    crossing = is_crossed(survey, block)
    # The hardware's prefetchers keep up with one stream that is read again and again, or far less than is written.
    is_light = bool(survey.nest.reductions) or survey.source.bytes < survey.out.bytes // 2
    jumps = survey.source.run(block)[1] > _ROWS_AT_ONCE or _sweeps_columns(survey)
    prefetch = survey.is_predictable and (crossing or jumps or not is_light or _gains_from_prefetch(survey, block))
    return Stager(survey, crossing, prefetch, _item_points(survey, _STAGED_ITEM_BYTES))


def named(survey: Survey, label: str) -> Plan | None:
    """A legal plan that `plans` may have left out."""
    if " patched" in label:
        plan = named(survey.inside, label.replace(" patched", "")) if survey.interior else None
        return plan and replace(plan, patched=True)
    ranked = ranked_blocks(survey, block_price)
    if survey.row is not None:
        others = _rows(survey, ranked)
    elif label.startswith("staged"):
        return stager(survey, ranked[0]).named(label)
    else:
        ranked += [deep for block in ranked if (deep := with_window_rows(survey, block))]
        blocks = [other for block in ranked for other in (*_gathering(survey, block), block)]
        others = itertools.chain(
            _stranded(survey, ranked),
            (_streamed(survey, block) for block in blocks if _is_streamable(survey, block)),
            (_cached(survey, block, crossing) for block in ranked for crossing in (False, True)),
        )
    return next((plan for plan in others if plan.label == label), None)


def _gathering(survey: Survey, block: Counts) -> Iterator[Counts]:
    """The block with several rows, if it takes one row at a position from data."""
    is_gather = bool(survey.loads) and not survey.is_predictable and not survey.nest.reductions
    if is_gather and len(survey.axes) > 1 and block.get(survey.axes[-1], 1) == math.prod(block.values()) > 1:
        yield {**block, survey.axes[-2]: _ROWS_AT_ONCE}


def _rows_read(survey: Survey, block: Counts) -> int:
    """How many stretches of the input a near tile's worth of the output draws from."""
    tile = filled(block, block, reversed(survey.axes), NEAR_TILE_BYTES // survey.out.size)
    return survey.source.run({**survey.unrolled, **tile})[1]


def is_crossed(survey: Survey, block: Counts) -> bool:
    """Whether reading in the output's order would lose the prefetchers."""
    within = NEAR_TILE_BYTES // survey.out.size
    return is_crossing(survey, within, _FOLLOWED_BYTES if _rows_read(survey, block) > _FOLLOWED_ROWS else 4 * LINE)


def _gains_from_prefetch(survey: Survey, block: Counts) -> bool:
    """One stream that is mostly reads, or runs backwards, or jumps often, goes faster when it is asked for early."""
    source = survey.source
    if not survey.is_predictable or not source.chain or source.bytes < survey.out.bytes // 2:
        return False
    rows = _rows_read(survey, block)
    return (rows == 1 and (source.runs_backwards or source.bytes > 1.5 * survey.out.bytes)) or rows > 2 * _FOLLOWED_ROWS


def _stumbles(survey: Survey, block: Counts) -> bool:
    """Whether a stream would wait for its input or its output, where a staged plan does not."""
    source, out = survey.source, survey.out
    if core_of(survey.target).follows_streams or not survey.is_predictable:
        return _gains_from_prefetch(survey, block)
    rows = _rows_read(survey, block)
    is_fetched = rows <= _FOLLOWED_ROWS and stream_ahead(survey, _item_tile(survey, block), rows)
    run, written = out.run(block)
    # Parts of lines are slow to bypass the cache, unless they follow one another in the widest stores.
    is_piecemeal = not _is_streamable(survey, block) or (written > 1 and run * out.size < LINE)
    return is_piecemeal or (2 * source.bytes >= out.bytes and not is_fetched)


def _writes_planes(survey: Survey, block: Counts) -> bool:
    """Whether a block writes a little of several rows that look alike, or that lie far apart and need no arithmetic."""
    out = survey.out
    is_far = any(out.steps[axis] * out.size > NEAR_TILE_BYTES for axis in out.stretch(block)[1])
    return looks_alike(out, block) or (is_far and not survey.operations and not survey.reduced)


def _item_points(survey: Survey, most_bytes: int = _ITEM_BYTES) -> int:
    share = survey.traffic // (_ITEMS_PER_CORE * survey.target.compute_units)
    return max(points(survey.axes) * min(max(share, _LEAST_ITEM_BYTES), most_bytes) // survey.traffic, 1)


def _item_tile(survey: Survey, block: Counts) -> Counts:
    return filled(block, block, reversed(survey.axes), _item_points(survey), LINE // survey.out.size)


def _inner_reductions(survey: Survey) -> Iterator[Plan]:
    chain = survey.source.chain
    block = {axis: axis.extent for axis in chain[: chain.index(survey.reduced_run)] if axis in survey.axes}
    block = block if math.prod(block.values()) <= MOST_LANES // 2 and survey.forced != 1 else {}
    reason = "the reduction runs along the input's rows, so its lanes do too"
    blocks, source, is_stranded = [block], survey.source, False
    if survey.axes and not block and survey.axes[-1].extent >= _ROWS_AT_ONCE:
        is_long = source.steps.get(survey.axes[-1], 0) * source.size >= _LONG_ROW_BYTES
        is_ample = points(survey.axes) >= 2 * _ROWS_AT_ONCE * survey.target.compute_units
        pays = is_ample and survey.traffic >= 2 * _STREAMED_BYTES
        is_stranded = pays and not is_long and not survey.nest.serial
        if survey.may_repeat:
            blocks.insert(0 if pays and is_long else 1, {survey.axes[-1]: _ROWS_AT_ONCE})
    for lanes in blocks:
        tile, tail, vector = _item_tile(survey, lanes), survey.tail(lanes, keep_grid=False), survey.forced or MOST_LANES
        plan = survey.plan("stream", lanes, tile, vector, tail=tail, reason=reason)
        yield _in_strands(survey, plan, lanes) if is_stranded and not lanes else plan


def _sweeps_columns(survey: Survey) -> bool:
    """Whether blocks reduce down the columns of one short slab after another, which no prefetcher follows."""
    source = survey.source
    reduced = [place for place, axis in enumerate(source.chain) if axis not in survey.axes]
    if not reduced or reduced[0] == 0 or len(source.chain) < len(source.steps) or survey.nest.serial:
        return False
    slab = source.run({axis: axis.extent for axis in source.chain[: reduced[-1] + 1]})[0] * source.size
    return _FOLLOWED_BYTES < slab <= _LARGEST_SLAB


def _cached(survey: Survey, block: Counts, crossing: bool) -> Plan:
    tail = survey.tail(block, keep_grid=False)
    if not crossing:
        reason = "input and output run the same way, and the stores go through the cache"
        return survey.plan("stream", block, _item_tile(survey, block), tail=tail, reason=reason)
    tile = along(survey, survey.source, along(survey, survey.out, block, block, 4 * LINE), block, 4 * LINE)
    count = min(_item_points(survey), 4 * NEAR_TILE_BYTES // survey.out.size)
    reason = "input and output cross, so blocks turn in registers, inside tiles that stay in cache"
    return survey.plan("stream", block, filled(tile, block, reversed(survey.axes), count), tail=tail, reason=reason)


def _is_streamable(survey: Survey, block: Counts) -> bool:
    """Whether every store of a block is an aligned vector, and successive blocks fill whole lines."""
    out = survey.out
    run, across = out.stretch(block)
    vector = min(survey.target.vector_bytes, MOST_LANES * out.size, run * out.size & -(run * out.size))
    aligned = math.gcd(survey.alignment(out, block, False), arith.split(out.address)[1]) * out.size >= vector >= 16
    dense = points(survey.axes[len(survey.axes) - survey.dense :])
    whole = all(axis.extent % n == 0 for axis, n in block.items()) or len(survey.axes) == 1
    # A core can gather only a few lines at once.
    few = out.run(block)[1] <= 4 and all(out.steps[axis] * out.size % LINE == 0 for axis in across)
    return aligned and whole and few and dense * out.size >= 16 * LINE and survey.may_repeat


def _streamed(survey: Survey, block: Counts) -> Plan:
    reason = "input and output run the same way and the stores are aligned, so they bypass the cache"
    tail, tile = survey.tail(block, keep_grid=True), _item_tile(survey, block)
    ahead = stream_ahead(survey, tile, _rows_read(survey, block))
    return survey.plan("stream", block, tile, tail=tail, streaming=True, ahead=ahead, reason=reason)


def _stranded(survey: Survey, blocks: Sequence[Counts]) -> Iterator[Plan]:
    reason = "input and output run the same way, so several parts are read at once, and the stores bypass the cache"
    fit = (b for b in blocks if _is_streamable(survey, b) and _rows_read(survey, b) == 1 and is_one_sweep(survey, b))
    for block in (lengthened(survey, block) for block in fit):
        yield replace(_in_strands(survey, _streamed(survey, block), block), reason=reason)


def _in_strands(survey: Survey, plan: Plan, block: Counts) -> Plan:
    strands = strands_of(survey, block, _item_points(survey))
    return replace(plan, strands=strands, ahead=stream_ahead(survey, plan.box, strands.count))


def _rows(survey: Survey, ranked: Sequence[Counts]) -> Iterator[Plan]:
    """Two for each block."""
    assert survey.row is not None
    rest = {axis: axis.extent for axis in survey.axes if axis not in survey.row}
    out, length, large = survey.out, math.prod(rest.values()), survey.traffic >= 2 * _STREAMED_BYTES
    for block, is_large in itertools.product([*filter(survey.row.isdisjoint, ranked), {}], (large, not large)):
        aligned = survey.alignment(out, block, False) * out.size >= 16 and length * out.size % LINE == 0
        whole = all(axis.extent % n == 0 for axis, n in block.items()) and out.run(rest) == (length, 1)
        yield survey.plan(
            "row",
            block,
            rest,
            survey.forced or MOST_LANES,
            tail=survey.tail(block, keep_grid=False),
            repeat=max(_item_points(survey) // length, 1),
            streaming=is_large and aligned and whole and survey.may_repeat and out.run(block)[1] == 1,
            prefetch=is_large and survey.is_predictable,
            reason="each row is reduced and then used again while it is still in cache",
        )
