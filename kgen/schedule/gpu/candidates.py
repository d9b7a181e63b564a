"""Lists a GPU's plans, best first. Accesses are coalesced, in aligned words of up to 16 bytes for each work-item.

A tile is 8 or 16 KiB. Its kernel is mostly bound by memory and by the load-store unit, and seldom by instructions.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from kgen import arith
from kgen.arith import Var
from kgen.lowering.nests import points
from kgen.powers import ceil_power
from kgen.schedule.access_analysis import AccessAnalysis, Counts
from kgen.schedule.choices import Choices, box_in, order_in
from kgen.schedule.gpu import cost_model
from kgen.schedule.gpu.coarsening import in_streams, stacked
from kgen.schedule.gpu.rows import every_row_plan, has_rows, row_plans
from kgen.schedule.gpu.scatters import scatter_plans
from kgen.schedule.gpu.warps import SECTOR, VECTOR, WARP, WORD, group_for, is_sector_aligned, largest_group
from kgen.schedule.local_layout import LocalLayout
from kgen.schedule.plans import Plan, RowPlan, StreamPlan, Tail, TilePlan
from kgen.schedule.register_tiles import is_legal, legal_blocks
from kgen.schedule.tiles import along, filled, is_whole_blocks, overlap

# Runs (output, input) that a tile may aim for, in bytes.
_RUN_LENGTHS = ((256, 256), (512, 128), (256, 128), (128, 256), (512, 256), (1024, 64), (128, 128), (64, 64), (32, 32))
# A tile of 16 KiB gives each work-item 64 bytes in flight, and eight groups still fit a compute unit.
_TILE_BYTES = 16 << 10
# Rows of this many vectors lose little to the two partial blocks that peeling leaves.
_SHORTEST_PEELED_ROW = 64
# On a longer run than this, a halo costs more than the two partial sectors.
_LONGEST_HALOED_RUN = 512
# The plans of each kind that are listed, and the runs that are tried with every block.
_LISTED, _AIMS = 6, 4
# The best tiles that are also tried at half the size, and with stacked blocks.
_VARIED_TILES = 2

#: A cost, and how to make the plan that has it.
_Offer = tuple[float, Callable[[], Plan]]
_TileOffer = tuple[float, Callable[[], TilePlan]]


def plans(analysis: AccessAnalysis) -> Iterator[Plan]:
    """A GPU's legal plans, best first."""
    if analysis.nest.is_atomic:
        yield from scatter_plans(analysis)
        return
    if has_rows(analysis):
        yield from row_plans(analysis)
    if analysis.row is not None:
        return
    blocks = legal_blocks(analysis)
    kinds = (_streams(analysis, blocks), _peeled(analysis), _tiles(analysis, blocks))
    offers = [offer for kind in kinds for offer in sorted(kind, key=lambda offer: offer[0])[:_LISTED]]
    yield from (make() for _, make in sorted(offers, key=lambda offer: offer[0]))


def plans_like(analysis: AccessAnalysis, choices: Choices) -> Iterator[Plan]:
    """Legal plans that `plans` may have left out. If any has these choices, it is among them."""
    if analysis.nest.is_atomic:
        return
    kind, blocks = choices.get("kind"), legal_blocks(analysis)
    tile = box_in(choices, "tile", analysis.axes) or box_in(choices, "lanes", analysis.axes)
    if kind == RowPlan.kind and has_rows(analysis):
        yield from every_row_plan(analysis)
    elif kind == StreamPlan.kind and analysis.row is None:
        lanes = {axis: count for axis, count in (tile or {}).items() if count > 1}
        is_plain = all(count in (2, 4, 8, 16, axis.hint) for axis, count in lanes.items())
        blocks += [lanes] if is_plain and not analysis.forced and is_legal(analysis, lanes) else []
        yield from (make() for _, make in itertools.chain(_streams(analysis, blocks), _peeled(analysis)))
    elif kind == TilePlan.kind and tile and analysis.row is None and _may_tile(analysis):
        blocks = [block for block in blocks if is_whole_blocks(tile, block)]
        variants = (variant for block in blocks for variant in (block, *stacked(analysis, block, tile)))
        order = order_in(choices, analysis.axes)
        found = (make() for block in variants for _, make in _filled_by(analysis, block, tile, order))
        # Stored results may write rows in half vectors.
        yield from (replace(plan, copy_bytes=n) for plan in found for n in (plan.copy_bytes, plan.copy_bytes // 2))


def _stream(analysis: AccessAnalysis, block: Counts, reason: str, tail: Tail | None = None) -> StreamPlan:
    group = group_for(analysis, points(analysis.axes) // math.prod(block.values()))
    # Stepping back saves a branch, and costs nothing if the rows are not aligned anyway.
    axis = analysis.vector_axis(block)
    keep_grid = axis is not None and any(a.steps.get(axis, 2) <= 4 for a in (analysis.out, analysis.dominant_input))
    return analysis.plan(
        StreamPlan, block, {}, tail=tail or analysis.tail(block, keep_grid), group=group, reason=reason
    )


def _streams(analysis: AccessAnalysis, blocks: list[dict[Var, int]]) -> Iterator[_Offer]:
    reason = "neighbouring work-items write neighbouring words, and the input needs no transpose in local memory"
    for block in blocks:
        for variant in in_streams(analysis, block):
            yield cost_model.stream_cost(analysis, variant), partial(_stream, analysis, variant, reason)


def _peeled(analysis: AccessAnalysis) -> Iterator[_Offer]:
    runs_along = any(
        load.chain[:1] == analysis.axes[-1:] for load in (analysis.dominant_input, *analysis.secondary_inputs)
    )
    if not analysis.dense or analysis.forced or not runs_along:
        return
    out, axis, widest = analysis.out, analysis.axes[-1], max(analysis.out.size, analysis.dominant_input.size)
    reason = "the output's rows are long but not aligned, so each row's blocks shift to where its words begin"
    for lanes in (
        n for n in (2, 4, 8, 16) if n * out.size >= 4 and n * widest <= VECTOR and axis.hint >= _SHORTEST_PEELED_ROW * n
    ):
        block = {axis: lanes}
        if math.gcd(analysis.alignment(out, block, False), arith.split(out.address)[1]) < lanes:
            yield (
                cost_model.stream_cost(analysis, block, peeled=True),
                partial(_stream, analysis, block, reason, "peel"),
            )


def _grown(analysis: AccessAnalysis, block: Counts, run_lengths: tuple[int, int], wanted: int) -> Counts:
    out = analysis.out
    tile = along(
        analysis,
        analysis.dominant_input,
        along(analysis, out, block, block, run_lengths[0], 32),
        block,
        run_lengths[1],
        32,
    )
    return filled(tile, block, reversed(analysis.axes), wanted // out.size, max(32 // out.size, 1), True)


def _may_tile(analysis: AccessAnalysis) -> bool:
    return bool(analysis.dense) and analysis.may_repeat and analysis.target.fast_local


def _wanted_bytes(analysis: AccessAnalysis) -> int:
    """The size that a tile aims for. A small tensor gets small tiles, so that every compute unit has several."""
    target = analysis.target
    return min(_TILE_BYTES, target.local_bytes // 2, max(analysis.out.bytes // (4 * target.compute_units), 1024))


def _room(analysis: AccessAnalysis, wanted: int) -> int:
    return min(analysis.target.local_bytes, 5 * wanted // 2)


def _aims(analysis: AccessAnalysis, wanted: int) -> list[tuple[int, int]]:
    """The best runs for tiles of about `wanted` bytes."""
    aims: dict[tuple[int, ...], tuple[float, tuple[int, int]]] = {}
    for run_lengths in _RUN_LENGTHS:
        tile = _grown(analysis, {}, run_lengths, wanted)
        if (bytes_ := math.prod(tile.values()) * analysis.out.size) <= 7 * _room(analysis, wanted) // 8:
            haloed = _halos(analysis, {}, tile, analysis.local_layout(tile, VECTOR))[-1] > 0
            order = _tile_order(analysis, tile)
            cost = cost_model.memory_cost(analysis, tile, haloed) + cost_model.wave_cost(analysis, tile, order)
            cost *= overlap(tile) ** 0.5 * max(bytes_ / wanted, 1) ** 0.1
            aims.setdefault(analysis.sizes(tile), (cost, run_lengths))
    return [run_lengths for _, run_lengths in sorted(aims.values())[:_AIMS]]


def _tiles(analysis: AccessAnalysis, blocks: list[dict[Var, int]]) -> Iterator[_Offer]:
    """Tiles for every block; for the best, tiles of half the size; and the best of all with stacked blocks."""
    if not _may_tile(analysis):
        return
    found: list[tuple[_Offer, Counts, Counts]] = []
    useful: list[Counts] = [block for block in blocks if analysis.forced or _is_modest(analysis, block)]
    tried = set()
    for wanted in (_wanted_bytes(analysis), _wanted_bytes(analysis) // 2):
        for run_lengths, block in itertools.product(_aims(analysis, wanted), useful):
            tile = _grown(analysis, block, run_lengths, wanted)
            if (key := (analysis.sizes(block), analysis.sizes(tile))) not in tried:
                tried.add(key)
                found += [(offer, block, tile) for offer in _filled_by(analysis, block, tile)]
        found.sort(key=lambda entry: entry[0][0])
        useful = [block for _, block, _ in found[:_VARIED_TILES]]
    yield from (offer for offer, _, _ in found)
    for _, block, tile in found[:_VARIED_TILES]:
        for deeper in stacked(analysis, block, tile):
            yield from _filled_by(analysis, deeper, tile)


def _filled_by(
    analysis: AccessAnalysis, block: Counts, tile: Counts, order: tuple[int, ...] = ()
) -> Iterator[_TileOffer]:
    """The plans for one tile and one block, if the tile fits."""
    moving = [p for p in analysis.input_order if tile.get(analysis.axes[p], 1) > block.get(analysis.axes[p], 1)]
    across = (moving[-1], block.get(analysis.axes[moving[-1]], 1)) if moving else None
    local_layout, size = analysis.local_layout(tile, VECTOR, across), analysis.out.size
    if local_layout.elements * size > _room(analysis, _wanted_bytes(analysis)):
        return
    items = max(ceil_power(math.prod(tile.values()) * size // 64), WARP)
    group = min(largest_group(analysis), items)
    order = order or _tile_order(analysis, tile)
    for halo in _halos(analysis, block, tile, local_layout):
        padded = local_layout.padded(analysis.sizes(tile), _row_unit(analysis, block, tile, halo), across)
        elements = padded.elements + -padded.elements % (VECTOR // size)  # Rows are read in whole vectors.
        padded = replace(padded, elements=elements) if elements * size <= analysis.target.local_bytes else local_layout
        cost = cost_model.tile_cost(analysis, block, tile, padded, group, halo, order)
        yield cost, partial(_tile, analysis, block, tile, local_layout=padded, group=group, halo=halo, tile_order=order)


def _row_unit(analysis: AccessAnalysis, block: Counts, tile: Counts, halo: int) -> int:
    """The alignment of a tile's rows, in elements.

    Rows of a tile are aligned no further than its accesses need, to avoid bank conflicts: rows at whole vectors start
    in only a quarter of the banks.
    """
    out = analysis.out
    copied = 1 if halo else math.gcd(analysis.alignment(out, tile, True), out.run(tile)[0])
    widest = max(math.gcd(count * out.size, VECTOR) for count in (copied, out.run(block)[0]))
    return max(widest, WORD) // out.size


def _halos(analysis: AccessAnalysis, block: Counts, tile: Counts, local_layout: LocalLayout) -> tuple[int, ...]:
    """The halos to try: none and, if many tiles share sectors of each row of the output, one that is a sector long."""
    axis, size = analysis.axes[local_layout.first], analysis.out.size
    length, lanes = tile.get(axis, 1), block.get(axis, 1)
    is_short = local_layout.run * size <= _LONGEST_HALOED_RUN and axis.hint >= 3 * length
    if not is_short or analysis.forced == 1 or is_sector_aligned(analysis, analysis.out, tile):
        return (0,)
    halo = arith.ceil_div(SECTOR * length, local_layout.run * size * lanes) * lanes
    return (0, halo) if 4 * halo <= length else (0,)


def _is_modest(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether a block is narrow enough for a tile, where only whole pixels gain from more than one access."""
    cut = [axis for axis, lanes in block.items() if lanes < axis.hint]
    size = min(analysis.out.size, analysis.dominant_input.size)
    return all(block[axis] * size <= VECTOR for axis in cut) and math.prod(block.values()) * size <= 4 * VECTOR


def _tile_order(analysis: AccessAnalysis, tile: Counts) -> tuple[int, ...]:
    """The cheapest order of tiles: the output's, the input's, or the input's with each row of the output together."""
    places, inward = tuple(range(len(analysis.axes))), analysis.input_order
    cut = [place for place in places if tile.get(analysis.axes[place], 1) < analysis.axes[place].hint]
    if len(cut) < 2 or any(analysis.axes[place] not in analysis.dominant_input.steps for place in cut):
        return places  # Tiles that read the same input are neighbours in the output.
    orders = places, (*(place for place in inward if place != cut[-1]), cut[-1]), inward
    return min(orders, key=partial(cost_model.wave_cost, analysis, tile))


def _tile(analysis: AccessAnalysis, block: Counts, tile: Counts, **choices: Any) -> TilePlan:
    return analysis.plan(
        TilePlan,
        block,
        tile,
        tail=analysis.tail(block, keep_grid=False),
        order=analysis.input_order,
        copy_bytes=analysis.out.size if analysis.forced == 1 else VECTOR,
        reason="a tile is read in the input's order and written in the output's, through local memory",
        **choices,
    )
