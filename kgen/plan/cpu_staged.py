"""A CPU's staged plans: every fair tile with every fair block, in order of price."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kgen.arith import Var
from kgen.lowering.nodes import points
from kgen.plan.cpu_prices import NEAR_TILE_BYTES, filling_price, tile_price, turning_price
from kgen.plan.plan import Plan, Turn
from kgen.plan.survey import LINE, Counts, Survey
from kgen.plan.tiles import along, filled, is_aligned, with_halo
from kgen.plan.turns import turns

# Two staged tiles of this size, and their input, stay in a second-level cache.
_LARGEST_TILE_BYTES = 96 << 10
# Stretches of the output under 256 bytes are slow, and are tried only if local memory has room for no others.
_WRITTEN, _READ, _SHORT_WRITTEN = (256, 512, 1024, 2048), (64, 128, 256, 512, 1024), (64, 128)
# Blocks come best first, by a price that knows more of their registers than a staged plan's does.
_NEXT_BLOCK = 0.15
_TILES_FOR_EACH_BLOCK, _TURNS_FOR_EACH_TILE, _MOST_PLANS = 4, 2, 12


@dataclass(frozen=True)
class _Choice:
    price: float
    tile: Counts
    halo: int
    block: Counts
    turn: Turn | None = None


def staged(
    survey: Survey, blocks: Sequence[Counts], free: frozenset[Var], crossing: bool, prefetch: bool, item: int
) -> Iterator[Plan]:
    """Runs of lanes may cross the `free` axes. `item` is the points for each work-item."""
    if not survey.dense or not survey.may_repeat or points(survey.axes[-survey.dense :]) * survey.out.size < 2 * LINE:
        return
    order = survey.input_order if crossing else tuple(range(len(survey.axes)))
    choices = [
        replace(
            choice,
            price=choice.price + filling_price(survey, choice.tile, choice.halo, block, order) + _NEXT_BLOCK * rank,
        )
        for rank, block in enumerate(blocks)
        for choice in _tiles(survey, block, crossing)
    ]
    if free:
        choices += [turned for choice in _tiles(survey, {}, crossing) for turned in _turned(survey, free, choice)]
    cause = "input and output cross" if crossing else "the input is fetched ahead" if prefetch else "rows are unaligned"
    for choice in sorted(choices, key=lambda choice: choice.price)[:_MOST_PLANS]:
        plan = survey.plan(
            "staged",
            choice.block,
            choice.tile,
            tail=survey.tail(choice.block, keep_grid=False),
            order=survey.input_order if choice.turn else order,
            tile_order=order,
            scratch=survey.scratch(choice.tile, LINE),
            halo=choice.halo,
            turn=choice.turn,
            repeat=max(item // math.prod(choice.tile.values()), 1),
            streaming=True,
            prefetch=prefetch,
            reason=f"{cause}, so each tile is gathered in cache while the one before is written out in whole lines",
        )
        yield replace(plan, vec_size=max(choice.turn.columns, choice.turn.rows)) if choice.turn else plan


def _tiles(survey: Survey, block: Counts, crossing: bool) -> list[_Choice]:
    """The cheapest tiles of whole blocks, priced by how they move through memory alone."""
    out, room = survey.out, min(survey.target.local_bytes // 2, _LARGEST_TILE_BYTES)
    found: dict[tuple[tuple[int, ...], int], _Choice] = {}
    for written in (*_WRITTEN, *_SHORT_WRITTEN):
        if found and written in _SHORT_WRITTEN:
            break
        grown = along(survey, out, block, block, written, LINE)
        for read in _READ if crossing else (0,):
            plain = along(survey, survey.source, grown, block, read, LINE)
            plain = filled(plain, block, reversed(survey.axes), NEAR_TILE_BYTES // out.size, LINE // out.size)
            if math.prod(plain.values()) * out.size > room:
                break
            if (survey.sizes(plain), 0) in found:
                continue
            overlapping = None if is_aligned(survey, out, plain) else with_halo(survey, plain, block)
            for tile, halo in filter(None, ((plain, 0), overlapping)):
                if survey.scratch(tile, LINE).elements * out.size <= room:
                    found[survey.sizes(tile), halo] = _Choice(tile_price(survey, tile, halo), tile, halo, block)
    return sorted(found.values(), key=lambda choice: choice.price)[:_TILES_FOR_EACH_BLOCK]


def _turned(survey: Survey, free: frozenset[Var], choice: _Choice) -> list[_Choice]:
    found = []
    for turn in turns(survey, free, choice.tile):
        firsts = {survey.axes[turn.read[0]]: turn.columns, survey.axes[turn.written[0]]: turn.rows}
        block = {axis: min(lanes, choice.tile[axis]) for axis, lanes in firsts.items()}
        price = choice.price + turning_price(survey, choice.tile, choice.halo, turn)
        found.append(replace(choice, price=price, block=block, turn=turn))
    return sorted(found, key=lambda choice: choice.price)[:_TURNS_FOR_EACH_TILE]
