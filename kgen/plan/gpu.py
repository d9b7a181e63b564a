"""Plans for GPUs: neighbouring work-items touch neighbouring memory, each with aligned words of up to 16 bytes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from kgen import arith
from kgen.arith import Var
from kgen.lowering.nodes import points
from kgen.plan import gpu_prices as prices
from kgen.plan.blocks import is_legal, legal_blocks
from kgen.plan.choices import Choices, box_in, order_in
from kgen.plan.gpu_blocks import in_streams, stacked
from kgen.plan.gpu_rows import every_row_plan, has_rows, row_plans
from kgen.plan.plan import Plan, RowPlan, StreamPlan, Tail, TilePlan
from kgen.plan.scratch import Scratch
from kgen.plan.survey import Counts, Survey
from kgen.plan.tiles import along, filled, is_whole_blocks, overlap
from kgen.plan.warps import SECTOR, VECTOR, WARP, WORD, group_for, is_sector_aligned, largest_group
from kgen.powers import ceil_power

# Stretches (output, input) that a tile may aim for, in bytes.
_STRETCHES = ((256, 256), (512, 128), (256, 128), (128, 256), (512, 256), (1024, 64), (128, 128), (64, 64), (32, 32))
# A tile of 16 KiB gives each work-item 64 bytes in flight, and eight groups still fit a compute unit.
_TILE_BYTES = 16 << 10
# Rows of this many vectors lose little to the two partial blocks that peeling leaves.
_SHORTEST_PEELED_ROW = 64
# On a longer stretch than this, a halo costs more than the two partial sectors.
_LONGEST_HALOED_RUN = 512
# The plans of each shape that are listed, and the stretches that are tried with every block.
_LISTED, _AIMS = 6, 4
# The best tiles that are also tried at half the size, and with stacked blocks.
_VARIED_TILES = 2

#: A price, and how to make the plan that has it.
_Offer = tuple[float, Callable[[], Plan]]
_TileOffer = tuple[float, Callable[[], TilePlan]]


def plans(survey: Survey) -> Iterator[Plan]:
    """A GPU's legal plans, best first."""
    if has_rows(survey):
        yield from row_plans(survey)
    if survey.row is not None:
        return
    blocks = legal_blocks(survey)
    kinds = (_streams(survey, blocks), _peeled(survey), _tiles(survey, blocks))
    offers = [offer for kind in kinds for offer in sorted(kind, key=lambda offer: offer[0])[:_LISTED]]
    yield from (make() for _, make in sorted(offers, key=lambda offer: offer[0]))


def plans_like(survey: Survey, choices: Choices) -> Iterator[Plan]:
    """Legal plans that `plans` may have left out. If any has these choices, it is among them."""
    kind, blocks = choices.get("kind"), legal_blocks(survey)
    tile = box_in(choices, "tile", survey.axes) or box_in(choices, "lanes", survey.axes)
    if kind == RowPlan.shape and has_rows(survey):
        yield from every_row_plan(survey)
    elif kind == StreamPlan.shape and survey.row is None:
        lanes = {axis: count for axis, count in (tile or {}).items() if count > 1}
        is_plain = all(count in (2, 4, 8, 16, axis.hint) for axis, count in lanes.items())
        blocks += [lanes] if is_plain and not survey.forced and is_legal(survey, lanes) else []
        yield from (make() for _, make in itertools.chain(_streams(survey, blocks), _peeled(survey)))
    elif kind == TilePlan.shape and tile and survey.row is None and _may_tile(survey):
        blocks = [block for block in blocks if is_whole_blocks(tile, block)]
        variants = (variant for block in blocks for variant in (block, *stacked(survey, block, tile)))
        order = order_in(choices, survey.axes)
        found = (make() for block in variants for _, make in _filled_by(survey, block, tile, order))
        # Stored results may write rows in half vectors.
        yield from (replace(plan, copy_bytes=n) for plan in found for n in (plan.copy_bytes, plan.copy_bytes // 2))


def _stream(survey: Survey, block: Counts, reason: str, tail: Tail | None = None) -> StreamPlan:
    group = group_for(survey, points(survey.axes) // math.prod(block.values()))
    # Stepping back saves a branch, and costs nothing if the rows are not aligned anyway.
    axis = survey.vector_axis(block)
    keep_grid = axis is not None and any(a.steps.get(axis, 2) <= 4 for a in (survey.out, survey.source))
    return survey.plan(StreamPlan, block, {}, tail=tail or survey.tail(block, keep_grid), group=group, reason=reason)


def _streams(survey: Survey, blocks: list[dict[Var, int]]) -> Iterator[_Offer]:
    reason = "neighbouring work-items write neighbouring words, and the input needs no turning in local memory"
    for block in blocks:
        for variant in in_streams(survey, block):
            yield prices.stream_price(survey, variant), partial(_stream, survey, variant, reason)


def _peeled(survey: Survey) -> Iterator[_Offer]:
    runs_along = any(load.chain[:1] == survey.axes[-1:] for load in (survey.source, *survey.rivals))
    if not survey.dense or survey.forced or not runs_along:
        return
    out, axis, widest = survey.out, survey.axes[-1], max(survey.out.size, survey.source.size)
    reason = "the output's rows are long but not aligned, so each row's blocks shift to where its words begin"
    for lanes in (
        n for n in (2, 4, 8, 16) if n * out.size >= 4 and n * widest <= VECTOR and axis.hint >= _SHORTEST_PEELED_ROW * n
    ):
        block = {axis: lanes}
        if math.gcd(survey.alignment(out, block, False), arith.split(out.address)[1]) < lanes:
            yield prices.stream_price(survey, block, peeled=True), partial(_stream, survey, block, reason, "peel")


def _grown(survey: Survey, block: Counts, stretches: tuple[int, int], wanted: int) -> Counts:
    out = survey.out
    tile = along(survey, survey.source, along(survey, out, block, block, stretches[0], 32), block, stretches[1], 32)
    return filled(tile, block, reversed(survey.axes), wanted // out.size, max(32 // out.size, 1), True)


def _may_tile(survey: Survey) -> bool:
    return bool(survey.dense) and survey.may_repeat and survey.target.fast_local


def _wanted_bytes(survey: Survey) -> int:
    """The size that a tile aims for. A small tensor gets small tiles, so that every compute unit has several."""
    target = survey.target
    return min(_TILE_BYTES, target.local_bytes // 2, max(survey.out.bytes // (4 * target.compute_units), 1024))


def _room(survey: Survey, wanted: int) -> int:
    return min(survey.target.local_bytes, 5 * wanted // 2)


def _aims(survey: Survey, wanted: int) -> list[tuple[int, int]]:
    """The best stretches for tiles of about `wanted` bytes."""
    aims: dict[tuple[int, ...], tuple[float, tuple[int, int]]] = {}
    for stretches in _STRETCHES:
        tile = _grown(survey, {}, stretches, wanted)
        if (bytes_ := math.prod(tile.values()) * survey.out.size) <= 7 * _room(survey, wanted) // 8:
            haloed = _halos(survey, {}, tile, survey.scratch(tile, VECTOR))[-1] > 0
            order = _tile_order(survey, tile)
            price = prices.memory_price(survey, tile, haloed) + prices.wave_price(survey, tile, order)
            price *= overlap(tile) ** 0.5 * max(bytes_ / wanted, 1) ** 0.1
            aims.setdefault(survey.sizes(tile), (price, stretches))
    return [stretches for _, stretches in sorted(aims.values())[:_AIMS]]


def _tiles(survey: Survey, blocks: list[dict[Var, int]]) -> Iterator[_Offer]:
    """Tiles for every block; for the best, tiles of half the size; and the best of all with stacked blocks."""
    if not _may_tile(survey):
        return
    found: list[tuple[_Offer, Counts, Counts]] = []
    useful: list[Counts] = [block for block in blocks if survey.forced or _is_modest(survey, block)]
    tried = set()
    for wanted in (_wanted_bytes(survey), _wanted_bytes(survey) // 2):
        for stretches, block in itertools.product(_aims(survey, wanted), useful):
            tile = _grown(survey, block, stretches, wanted)
            if (key := (survey.sizes(block), survey.sizes(tile))) not in tried:
                tried.add(key)
                found += [(offer, block, tile) for offer in _filled_by(survey, block, tile)]
        found.sort(key=lambda entry: entry[0][0])
        useful = [block for _, block, _ in found[:_VARIED_TILES]]
    yield from (offer for offer, _, _ in found)
    for _, block, tile in found[:_VARIED_TILES]:
        for deeper in stacked(survey, block, tile):
            yield from _filled_by(survey, deeper, tile)


def _filled_by(survey: Survey, block: Counts, tile: Counts, order: tuple[int, ...] = ()) -> Iterator[_TileOffer]:
    """The plans for one tile and one block, if the tile fits."""
    moving = [p for p in survey.input_order if tile.get(survey.axes[p], 1) > block.get(survey.axes[p], 1)]
    across = (moving[-1], block.get(survey.axes[moving[-1]], 1)) if moving else None
    scratch, size = survey.scratch(tile, VECTOR, across), survey.out.size
    if scratch.elements * size > _room(survey, _wanted_bytes(survey)):
        return
    items = max(ceil_power(math.prod(tile.values()) * size // 64), WARP)
    group = min(largest_group(survey), items)
    order = order or _tile_order(survey, tile)
    for halo in _halos(survey, block, tile, scratch):
        padded = scratch.padded(survey.sizes(tile), _row_unit(survey, block, tile, halo), across)
        elements = padded.elements + -padded.elements % (VECTOR // size)  # Rows are read in whole vectors.
        padded = replace(padded, elements=elements) if elements * size <= survey.target.local_bytes else scratch
        price = prices.tile_price(survey, block, tile, padded, group, halo, order)
        yield price, partial(_tile, survey, block, tile, scratch=padded, group=group, halo=halo, tile_order=order)


def _row_unit(survey: Survey, block: Counts, tile: Counts, halo: int) -> int:
    """The alignment of a tile's rows, in elements.

    Rows of a tile are aligned no further than its accesses need, so that they start in as many banks as can be.
    """
    out = survey.out
    copied = 1 if halo else math.gcd(survey.alignment(out, tile, True), out.run(tile)[0])
    widest = max(math.gcd(count * out.size, VECTOR) for count in (copied, out.run(block)[0]))
    return max(widest, WORD) // out.size


def _halos(survey: Survey, block: Counts, tile: Counts, scratch: Scratch) -> tuple[int, ...]:
    """The halos to try: none and, if many tiles share sectors of each row of the output, one that is a sector long."""
    axis, size = survey.axes[scratch.first], survey.out.size
    length, lanes = tile.get(axis, 1), block.get(axis, 1)
    is_short = scratch.run * size <= _LONGEST_HALOED_RUN and axis.hint >= 3 * length
    if not is_short or survey.forced == 1 or is_sector_aligned(survey, survey.out, tile):
        return (0,)
    halo = arith.ceil_div(SECTOR * length, scratch.run * size * lanes) * lanes
    return (0, halo) if 4 * halo <= length else (0,)


def _is_modest(survey: Survey, block: Counts) -> bool:
    """Whether a block is narrow enough for a tile, where only whole pixels gain from more than one access."""
    cut = [axis for axis, lanes in block.items() if lanes < axis.hint]
    size = min(survey.out.size, survey.source.size)
    return all(block[axis] * size <= VECTOR for axis in cut) and math.prod(block.values()) * size <= 4 * VECTOR


def _tile_order(survey: Survey, tile: Counts) -> tuple[int, ...]:
    """The cheapest order of tiles: the output's, the input's, or the input's with each row of the output together."""
    places, inward = tuple(range(len(survey.axes))), survey.input_order
    cut = [place for place in places if tile.get(survey.axes[place], 1) < survey.axes[place].hint]
    if len(cut) < 2 or any(survey.axes[place] not in survey.source.steps for place in cut):
        return places  # Tiles that read the same input are neighbours in the output.
    orders = places, (*(place for place in inward if place != cut[-1]), cut[-1]), inward
    return min(orders, key=partial(prices.wave_price, survey, tile))


def _tile(survey: Survey, block: Counts, tile: Counts, **choices: Any) -> TilePlan:
    return survey.plan(
        TilePlan,
        block,
        tile,
        tail=survey.tail(block, keep_grid=False),
        order=survey.input_order,
        copy_bytes=survey.out.size if survey.forced == 1 else VECTOR,
        reason="a tile is read in the input's order and written in the output's, through local memory",
        **choices,
    )
