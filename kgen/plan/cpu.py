"""Orders a CPU's plans. Each has one work-item to a group, which loops over tiles with full-width vectors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kgen import arith
from kgen.lowering.nodes import points, volume
from kgen.plan.blocks import divides, ranked_blocks
from kgen.plan.choices import Choices
from kgen.plan.cpu_cores import core_of
from kgen.plan.cpu_prices import NEAR_TILE_BYTES, block_price
from kgen.plan.cpu_staged import Stager, staged_blocks, with_window_rows
from kgen.plan.cpu_streams import (
    ROWS_AT_ONCE,
    cached_plan,
    column_reductions,
    gathering,
    inner_reductions,
    is_streamable,
    item_points,
    item_tile,
    outgrows_cache,
    pixel_windows,
    rows_read,
    stranded_plans,
    streamed_plan,
    swept_slab,
)
from kgen.plan.lookahead import stream_ahead
from kgen.plan.plan import Plan, RowPlan, StagedPlan
from kgen.plan.survey import LINE, MOST_LANES, SQUARE_BYTES, Counts, Survey
from kgen.plan.tiles import is_crossing, looks_alike
from kgen.plan.turns import free_axes

# Traffic for each work-item: enough to hide the filling and draining of a staged pipeline.
_STAGED_ITEM_BYTES = 8 << 20
# The hardware's prefetchers follow this many rows at once, if each lasts for this many bytes.
_FOLLOWED_ROWS, _FOLLOWED_BYTES = 8, 1024
# Computing more points than this again, for each line of the output, costs more than tests in the blocks.
_PATCHED_POINTS = 8
_PATCHED_PLANS = 6
# Where instructions set the pace, a block that can bypass the cache may cost this much more than the best.
_DEARER = 1.15
# Windows read each element at least this often.
_WINDOW_READS = 2
# Where this much more is read than written, the output hardly counts.
_READS = 5
_SHORT_OPEN_ROW_BYTES = 1024


def plans(survey: Survey) -> Iterator[Plan]:
    """A CPU's legal plans, best first."""
    ranked = ranked_blocks(survey, block_price)
    if survey.row is not None:
        yield from itertools.islice(_rows(survey, ranked), 2)
        return
    if deep := with_window_rows(survey, ranked[0]):
        if core_of(survey.target).follows_streams:
            yield from pixel_windows(survey, ranked[0], deep)
        yield from _plans(survey, [deep])
    yield from _plans(survey, ranked)


def _plans(survey: Survey, ranked: Sequence[Counts]) -> Iterator[Plan]:
    if survey.reduced_run is not None:
        yield from inner_reductions(survey)
    blocks = ranked[:3]
    crossing = is_crossed(survey, blocks[0])
    candidates = [*gathering(survey, blocks[0]), *blocks]
    if survey.unrolled or survey.divides(blocks[0]) or survey.joins(blocks[0]):  # Then instructions set the pace.
        candidates = [b for b in candidates if block_price(survey, b) <= _DEARER * block_price(survey, blocks[0])]
    streamed = (streamed_plan(survey, block) for block in candidates if is_streamable(survey, block))
    staged = itertools.chain(_patched(survey), _staged(survey, ranked))
    cached = (cached_plan(survey, block, crossing) for block in blocks)
    stranded = itertools.islice(stranded_plans(survey, candidates), 1)
    only_reads, is_large = survey.out.bytes * 16 < survey.traffic, outgrows_cache(survey)
    columns = column_reductions(survey, blocks[0])
    if is_large:
        yield from columns
    if not is_large or (only_reads and not swept_slab(survey)):
        yield from itertools.chain(cached, stranded, streamed, staged, columns)
        return
    if _mostly_reads(survey) and not crossing:
        yield from itertools.chain(itertools.islice(streamed, 1), itertools.islice(cached, 1))
    if core_of(survey.target).follows_streams:
        yield from stranded
    if not crossing and _has_short_open_rows(survey) and not is_streamable(survey, blocks[0]):
        yield from itertools.islice(cached, 1)
    if crossing or only_reads or _writes_planes(survey, blocks[0]) or _stumbles(survey, blocks[0]):
        yield from itertools.chain(staged, streamed, stranded, cached)
    else:
        yield from itertools.chain(streamed, staged, stranded, cached)


def _has_short_open_rows(survey: Survey) -> bool:
    """Whether the rows of a plain move are open and so short that a staged tile would write mostly parts of lines."""
    row = survey.axes[-1] if survey.axes and not survey.reduced else None
    return row is not None and row.is_open and row.hint * survey.out.size < _SHORT_OPEN_ROW_BYTES


def _staged(survey: Survey, ranked: Sequence[Counts]) -> Iterator[StagedPlan]:
    yield from stager(survey, ranked[0]).plans(staged_blocks(survey, ranked), free_axes(survey))


def _patched(survey: Survey) -> Iterator[StagedPlan]:
    """Staged plans that ignore the border, and then compute it again.

    Windows that slide over a border have tests on several axes, which no cut of one axis settles.
    """
    overlap = survey.source.bytes // survey.source.size * _WINDOW_READS <= points(survey.axes)
    # Where whole vectors lie within a pixel, each has one test.
    in_pixels = any(not survey.has_border(a) and a.hint * survey.out.size >= SQUARE_BYTES for a in survey.axes[-1:])
    interior = survey.interior if overlap and not in_pixels else None
    if interior and interior.slides and interior.border_share * LINE <= _PATCHED_POINTS * survey.out.size:
        plans = _staged(survey.inside, ranked_blocks(survey.inside, block_price))
        yield from (replace(plan, patched=True) for plan in itertools.islice(plans, _PATCHED_PLANS))


def stager(survey: Survey, block: Counts) -> Stager:
    """The maker of staged plans for a nest whose best block is `block`."""
    crossing = is_crossed(survey, block)
    # The hardware's prefetchers keep up with one stream that is read again and again, or far less than is written.
    rereads = bool(survey.nest.reductions) and core_of(survey.target).follows_streams
    is_light = rereads or survey.source.bytes < survey.out.bytes // 2
    jumps = survey.source.run(block)[1] > ROWS_AT_ONCE or swept_slab(survey) > 0
    prefetch = survey.is_predictable and (crossing or jumps or not is_light or _gains_from_prefetch(survey, block))
    return Stager(survey, crossing, prefetch, item_points(survey, _STAGED_ITEM_BYTES))


def plans_like(survey: Survey, choices: Choices) -> Iterator[Plan]:
    """Legal plans that `plans` may have left out. If any has these choices, it is among them."""
    if "patched" in choices:
        if survey.interior and survey.row is None:
            inside = stager(survey.inside, ranked_blocks(survey.inside, block_price)[0])
            yield from (replace(plan, patched=True) for plan in inside.plans_like(choices))
        return
    ranked = ranked_blocks(survey, block_price)
    if survey.row is not None:
        yield from _rows(survey, ranked)
    elif choices.get("kind") == StagedPlan.shape:
        yield from stager(survey, ranked[0]).plans_like(choices)
    else:
        ranked += [deep for block in ranked if (deep := with_window_rows(survey, block))]
        blocks = [other for block in ranked for other in (*gathering(survey, block), block)]
        yield from stranded_plans(survey, ranked)
        yield from (streamed_plan(survey, block) for block in blocks if is_streamable(survey, block))
        yield from (cached_plan(survey, block, crossing) for block in ranked for crossing in (False, True))


def is_crossed(survey: Survey, block: Counts) -> bool:
    """Whether reading in the output's order would lose the prefetchers."""
    within = NEAR_TILE_BYTES // survey.out.size
    return is_crossing(survey, within, _FOLLOWED_BYTES if rows_read(survey, block) > _FOLLOWED_ROWS else 4 * LINE)


def _gains_from_prefetch(survey: Survey, block: Counts) -> bool:
    """Whether prefetching the input pays.

    One stream that is mostly reads, or runs backwards, or jumps often, goes faster when it is asked for early.
    """
    source = survey.source
    if not survey.is_predictable or not source.chain or source.bytes < survey.out.bytes // 2:
        return False
    rows = rows_read(survey, block)
    return (rows == 1 and (source.runs_backwards or source.bytes > 1.5 * survey.out.bytes)) or rows > 2 * _FOLLOWED_ROWS


def _stumbles(survey: Survey, block: Counts) -> bool:
    """Whether a stream would wait for its input or its output, where a staged plan does not."""
    source, out = survey.source, survey.out
    if core_of(survey.target).follows_streams or not survey.is_predictable:
        return _gains_from_prefetch(survey, block)
    rows = rows_read(survey, block)
    is_fetched = rows <= _FOLLOWED_ROWS and stream_ahead(survey, item_tile(survey, block), rows)
    run, written = out.run(block)
    # Parts of lines are slow to bypass the cache, unless they follow one another in the widest stores.
    is_piecemeal = not is_streamable(survey, block) or (written > 1 and run * out.size < LINE)
    return is_piecemeal or (2 * source.bytes >= out.bytes and not is_fetched) or _permutes_words(survey)


def _permutes_words(survey: Survey) -> bool:
    """Whether the nest only moves elements of 4 bytes or more.

    Then a core has time to spare for a tile, whose steady prefetches gain up to a third.
    """
    is_move = len(survey.loads) == 1 and not survey.operations and not survey.reduced
    return is_move and len(survey.axes) > 1 and survey.source.size >= 4 and survey.source.bytes == survey.out.bytes


def _mostly_reads(survey: Survey) -> bool:
    """Whether a wide core reduces so many words to each that a staged output would only hold up its prefetches."""
    source = survey.source
    is_wide = source.size >= 4 and not core_of(survey.target).follows_streams
    return is_wide and bool(survey.reduced) and survey.is_predictable and source.bytes >= _READS * survey.out.bytes


def _writes_planes(survey: Survey, block: Counts) -> bool:
    """Whether a block writes a little of several rows that look alike, or that lie far apart and need no arithmetic."""
    out = survey.out
    is_far = any(out.steps[axis] * out.size > NEAR_TILE_BYTES for axis in out.stretch(block)[1])
    return looks_alike(out, block) or (is_far and not survey.operations and not survey.reduced)


def _rows(survey: Survey, ranked: Sequence[Counts]) -> Iterator[RowPlan]:
    """The row plans: for each block, one for data that outgrows the cache and one for data that does not."""
    assert survey.row is not None
    rest = {axis: axis.hint for axis in survey.axes if axis not in survey.row}
    out, length, large = survey.out, math.prod(rest.values()), outgrows_cache(survey)
    for block, is_large in itertools.product([*filter(survey.row.isdisjoint, ranked), {}], (large, not large)):
        aligned = survey.alignment(out, block, False) * out.size >= 16 and arith.is_multiple(
            volume(rest) * out.size, LINE
        )
        whole = divides(block) and out.run(rest) == (length, 1)
        yield survey.plan(
            RowPlan,
            block,
            rest,
            survey.forced or MOST_LANES,
            tail=survey.tail(block, keep_grid=False),
            repeat=max(item_points(survey) // length, 1),
            streaming=is_large and aligned and whole and survey.may_repeat and out.run(block)[1] == 1,
            prefetch=is_large and survey.is_predictable,
            reason="each row is reduced and then used again while it is still in cache",
        )
