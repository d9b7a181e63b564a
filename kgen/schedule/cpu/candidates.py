"""Lists a CPU's plans, best first. Each has one work-item to a group, which loops over tiles with full-width vectors.

The kind of core decides between a stream and a staged plan. One that `follows_streams`, such as a Zen 3, mostly writes
straight to the output even where a stream jumps, writes parts of several lines or permutes 4- and 8-byte elements. It
also leaves a few planes that are summed, as in `fold`, to its hardware prefetchers. A Zen 5 is faster with staged plans
for the former. It needs the latter prefetched, and then takes 4- and 8-byte elements straight to the output.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from kgen import arith
from kgen.lowering.nests import points, volume
from kgen.schedule.access_analysis import LINE, MOST_LANES, SQUARE_BYTES, AccessAnalysis, Counts
from kgen.schedule.choices import Choices
from kgen.schedule.cpu.caches import has_4k_aliasing, is_crossing
from kgen.schedule.cpu.cores import core_of
from kgen.schedule.cpu.cost_model import NEAR_TILE_BYTES, block_cost
from kgen.schedule.cpu.prefetch import prefetch_distances
from kgen.schedule.cpu.staged import StagedPlanner, staged_blocks, with_window_rows
from kgen.schedule.cpu.streams import (
    ROWS_AT_ONCE,
    allows_nontemporal,
    cached_plan,
    column_reductions,
    gathering,
    inner_reductions,
    interleaved_plans,
    item_points,
    item_tile,
    nontemporal_plan,
    outgrows_cache,
    pixel_windows,
    rows_read,
    sharing_positions,
    swept_slab,
)
from kgen.schedule.cpu.transposes import free_axes
from kgen.schedule.irregular import is_warp
from kgen.schedule.plans import Plan, RowPlan, StagedPlan
from kgen.schedule.register_tiles import divides, ranked_blocks

# Traffic for each work-item: enough to hide the filling and draining of a staged pipeline.
_STAGED_ITEM_BYTES = 8 << 20
# The hardware's prefetchers follow this many rows at once, if each lasts for this many bytes.
_FOLLOWED_ROWS, _FOLLOWED_BYTES = 8, 1024
# Computing more points than this again, for each line of the output, costs more than tests in the blocks.
_FIXUP_POINTS = 8
_FIXUP_PLANS = 6
# Where instructions set the pace, a block with non-temporal stores may cost this much more than the best.
_DEARER = 1.15
# Windows read each element at least this often.
_WINDOW_READS = 2
# Where this much more is read than written, the output hardly counts.
_READS = 5
_SHORT_OPEN_ROW_BYTES = 1024


def plans(analysis: AccessAnalysis) -> Iterator[Plan]:
    """A CPU's legal plans, best first."""
    ranked = ranked_blocks(analysis, block_cost)
    if analysis.row is not None:
        yield from itertools.islice(_rows(analysis, ranked), 2)
        return
    if shared := sharing_positions(analysis, ranked[0]):
        # Planes that go together take 0.6 of the time in a smooth warp, but 1.8 times in a wild one. Tuning can tell.
        if is_warp(analysis.nest, analysis.dominant_input):
            yield from itertools.islice(_plans(analysis, ranked), 1)
        yield from _plans(analysis, [shared])
    if deep := with_window_rows(analysis, ranked[0]):
        if core_of(analysis.target).follows_streams:
            yield from pixel_windows(analysis, ranked[0], deep)
        yield from _plans(analysis, [deep])
    yield from _plans(analysis, ranked)


def _plans(analysis: AccessAnalysis, ranked: Sequence[Counts]) -> Iterator[Plan]:
    if analysis.reduced_run is not None:
        yield from inner_reductions(analysis)
    blocks = ranked[:3]
    crossing = is_crossed(analysis, blocks[0])
    candidates = [*gathering(analysis, blocks[0]), *blocks]
    if analysis.unrolled or analysis.divides(blocks[0]) or analysis.joins(blocks[0]):  # Then instructions set the pace.
        candidates = [b for b in candidates if block_cost(analysis, b) <= _DEARER * block_cost(analysis, blocks[0])]
    nontemporal = (nontemporal_plan(analysis, block) for block in candidates if allows_nontemporal(analysis, block))
    staged = itertools.chain(_with_fixup(analysis), _staged(analysis, ranked))
    cached = (cached_plan(analysis, block, crossing) for block in blocks)
    interleaved = itertools.islice(interleaved_plans(analysis, candidates), 1)
    only_reads, is_large = analysis.out.bytes * 16 < analysis.traffic, outgrows_cache(analysis)
    columns = column_reductions(analysis, blocks[0])
    if is_large:
        yield from columns
    if not is_large or (only_reads and not swept_slab(analysis)):
        yield from itertools.chain(cached, interleaved, nontemporal, staged, columns)
        return
    if _mostly_reads(analysis) and not crossing and not _has_bordered_windows(analysis):
        yield from itertools.chain(itertools.islice(nontemporal, 1), itertools.islice(cached, 1))
    if core_of(analysis.target).follows_streams:
        yield from interleaved
    if not crossing and _has_short_open_rows(analysis) and not allows_nontemporal(analysis, blocks[0]):
        yield from itertools.islice(cached, 1)
    if crossing or only_reads or _writes_planes(analysis, blocks[0]) or _stumbles(analysis, blocks[0]):
        yield from itertools.chain(staged, nontemporal, interleaved, cached)
    else:
        yield from itertools.chain(nontemporal, staged, interleaved, cached)


def _has_short_open_rows(analysis: AccessAnalysis) -> bool:
    """Whether the rows of a plain move are open and so short that a staged tile would write mostly parts of lines."""
    row = analysis.axes[-1] if analysis.axes and not analysis.reduced else None
    return row is not None and row.is_open and row.hint * analysis.out.size < _SHORT_OPEN_ROW_BYTES


def _staged(analysis: AccessAnalysis, ranked: Sequence[Counts]) -> Iterator[StagedPlan]:
    yield from staged_planner(analysis, ranked[0]).plans(staged_blocks(analysis, ranked), free_axes(analysis))


def _with_fixup(analysis: AccessAnalysis) -> Iterator[StagedPlan]:
    """Staged plans that ignore the border, and then compute it again.

    Windows that slide over a border have tests on several axes, which no cut of one axis settles.
    """
    overlap = analysis.dominant_input.bytes // analysis.dominant_input.size * _WINDOW_READS <= points(analysis.axes)
    # Where whole vectors lie within a pixel, each has one test.
    in_pixels = any(
        not analysis.has_border(a) and a.hint * analysis.out.size >= SQUARE_BYTES for a in analysis.axes[-1:]
    )
    interior = analysis.interior if overlap and not in_pixels else None
    if interior and interior.slides and interior.border_share * LINE <= _FIXUP_POINTS * analysis.out.size:
        plans = _staged(analysis.inside, ranked_blocks(analysis.inside, block_cost))
        yield from (replace(plan, has_fixup=True) for plan in itertools.islice(plans, _FIXUP_PLANS))


def staged_planner(analysis: AccessAnalysis, block: Counts) -> StagedPlanner:
    """The planner of staged plans for a nest whose best block is `block`."""
    crossing = is_crossed(analysis, block)
    # The hardware's prefetchers keep up with one stream that is read again and again, or far less than is written.
    rereads = bool(analysis.nest.reductions) and core_of(analysis.target).follows_streams
    is_light = rereads or analysis.dominant_input.bytes < analysis.out.bytes // 2
    jumps = analysis.dominant_input.run(block)[1] > ROWS_AT_ONCE or swept_slab(analysis) > 0
    prefetch = analysis.is_predictable and (crossing or jumps or not is_light or _gains_from_prefetch(analysis, block))
    return StagedPlanner(analysis, crossing, prefetch, item_points(analysis, _STAGED_ITEM_BYTES))


def plans_like(analysis: AccessAnalysis, choices: Choices) -> Iterator[Plan]:
    """Legal plans that `plans` may have left out. If any has these choices, it is among them."""
    if "patched" in choices:
        if analysis.interior and analysis.row is None:
            inside = staged_planner(analysis.inside, ranked_blocks(analysis.inside, block_cost)[0])
            yield from (replace(plan, has_fixup=True) for plan in inside.plans_like(choices))
        return
    ranked = ranked_blocks(analysis, block_cost)
    if analysis.row is not None:
        yield from _rows(analysis, ranked)
    elif choices.get("kind") == StagedPlan.kind:
        yield from staged_planner(analysis, ranked[0]).plans_like(choices)
    else:
        ranked += [deep for block in ranked if (deep := with_window_rows(analysis, block))]
        blocks = [other for block in ranked for other in (*gathering(analysis, block), block)]
        yield from interleaved_plans(analysis, ranked)
        yield from (nontemporal_plan(analysis, block) for block in blocks if allows_nontemporal(analysis, block))
        yield from (cached_plan(analysis, block, crossing) for block in ranked for crossing in (False, True))


def is_crossed(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether reading in the output's order would lose the prefetchers."""
    within = NEAR_TILE_BYTES // analysis.out.size
    return is_crossing(analysis, within, _FOLLOWED_BYTES if rows_read(analysis, block) > _FOLLOWED_ROWS else 4 * LINE)


def _gains_from_prefetch(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether prefetching the input pays.

    One stream that is mostly reads, or runs backwards, or jumps often, goes faster when it is asked for early.
    """
    source = analysis.dominant_input
    if not analysis.is_predictable or not source.chain or source.bytes < analysis.out.bytes // 2:
        return False
    rows = rows_read(analysis, block)
    return (
        rows == 1 and (source.runs_backwards or source.bytes > 1.5 * analysis.out.bytes)
    ) or rows > 2 * _FOLLOWED_ROWS


def _stumbles(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether a stream would wait for its input or its output, where a staged plan does not."""
    source, out = analysis.dominant_input, analysis.out
    if core_of(analysis.target).follows_streams or not analysis.is_predictable:
        return _gains_from_prefetch(analysis, block)
    rows = rows_read(analysis, block)
    is_prefetched = rows <= _FOLLOWED_ROWS and prefetch_distances(analysis, item_tile(analysis, block), rows)
    run, written = out.run(block)
    # Non-temporal stores to parts of lines are slow, unless they are the widest and follow one another.
    is_piecemeal = not allows_nontemporal(analysis, block) or (written > 1 and run * out.size < LINE)
    waits = 2 * source.bytes >= out.bytes and (not is_prefetched or _has_bordered_windows(analysis))
    return is_piecemeal or waits or _permutes_words(analysis)


def _has_bordered_windows(analysis: AccessAnalysis) -> bool:
    """Whether taps stand under tests. A stream prefetches nothing for those."""
    return bool(analysis.unrolled) and any(map(analysis.has_border, analysis.axes))


def _permutes_words(analysis: AccessAnalysis) -> bool:
    """Whether the nest only moves elements of 4 bytes or more.

    Then a core has time to spare for a tile, whose steady prefetches gain up to a third.
    """
    is_move = len(analysis.loads) == 1 and not analysis.operations and not analysis.reduced
    return (
        is_move
        and len(analysis.axes) > 1
        and analysis.dominant_input.size >= 4
        and analysis.dominant_input.bytes == analysis.out.bytes
    )


def _mostly_reads(analysis: AccessAnalysis) -> bool:
    """Whether a wide core reduces so many words to each that a staged output would only hold up its prefetches."""
    source = analysis.dominant_input
    is_wide = source.size >= 4 and not core_of(analysis.target).follows_streams
    return (
        is_wide and bool(analysis.reduced) and analysis.is_predictable and source.bytes >= _READS * analysis.out.bytes
    )


def _writes_planes(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether a block writes a little of several rows that alias, or that lie far apart and need no arithmetic."""
    out = analysis.out
    is_far = any(out.steps[axis] * out.size > NEAR_TILE_BYTES for axis in out.contiguous_run(block)[1])
    return has_4k_aliasing(out, block) or (is_far and not analysis.operations and not analysis.reduced)


def _rows(analysis: AccessAnalysis, ranked: Sequence[Counts]) -> Iterator[RowPlan]:
    """The row plans: for each block, one for data that outgrows the cache and one for data that does not."""
    assert analysis.row is not None
    rest = {axis: axis.hint for axis in analysis.axes if axis not in analysis.row}
    out, length, large = analysis.out, math.prod(rest.values()), outgrows_cache(analysis)
    for block, is_large in itertools.product([*filter(analysis.row.isdisjoint, ranked), {}], (large, not large)):
        run, pieces = out.contiguous_run(rest)
        piece = volume(axis for axis in rest if axis not in pieces)
        aligned = analysis.alignment(out, block, False) * out.size >= 16 and arith.is_multiple(piece * out.size, LINE)
        whole = divides(block) and run == arith.hint(piece) and (not pieces or run * out.size >= _FOLLOWED_BYTES)
        yield analysis.plan(
            RowPlan,
            block,
            rest,
            analysis.forced or MOST_LANES,
            tail=analysis.tail(block, keep_grid=False),
            repeat=max(item_points(analysis) // length, 1),
            nontemporal=is_large and aligned and whole and analysis.may_repeat and out.run(block)[1] == 1,
            prefetch=is_large and analysis.is_predictable,
            reason="each row is reduced and then used again while it is still in cache",
        )
