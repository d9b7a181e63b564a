"""A CPU's staged plans: every fair tile with every fair block, in order of price."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from kgen.arith import Var
from kgen.lowering.nodes import points
from kgen.plan.blocks import legal_blocks
from kgen.plan.cpu_prices import NEAR_TILE_BYTES, filling_price, tile_price, turning_price
from kgen.plan.lookahead import lookahead
from kgen.plan.plan import Plan, Turn
from kgen.plan.scratch import Scratch
from kgen.plan.survey import LINE, MOST_LANES, Counts, Survey
from kgen.plan.tiles import along, filled, halo_of, is_aligned, scratch_of, shift_of, with_halo
from kgen.plan.turns import free_axes, turns

# Two staged tiles of this size, and their input, stay in a second-level cache.
_LARGEST_TILE_BYTES = 96 << 10
# Stretches of the output under 256 bytes are slow, and are tried only if local memory has room for no others.
_WRITTEN, _READ, _SHORT_WRITTEN = (256, 512, 1024, 2048), (32, 64, 128, 256, 512, 2048), (64, 128)
# A stretch is whole lines if it can be, or else whole registers.
_UNITS = LINE, 32, 16
# Blocks come best first, by a price that knows more of their registers than a staged plan's does.
_NEXT_BLOCK = 0.15
_TILES_FOR_EACH_BLOCK, _TURNS_FOR_EACH_TILE, _MOST_PLANS = 6, 2, 12


@dataclass(frozen=True)
class _Choice:
    price: float
    tile: Counts
    halo: int
    block: Counts
    turn: Turn | None = None


@dataclass(frozen=True)
class Stager:
    survey: Survey
    crossing: bool
    prefetch: bool
    #: The points for each work-item.
    item: int

    def plans(self, blocks: Sequence[Counts], free: frozenset[Var]) -> Iterator[Plan]:
        """Runs of lanes may cross the `free` axes."""
        survey = self.survey
        if not self._is_possible():
            return
        choices = []
        for rank, block in enumerate(blocks):
            for choice in self._tiles(block):
                filling = filling_price(survey, choice.tile, choice.halo, block, _scratch(survey, choice))
                choices.append(replace(choice, price=choice.price + filling + _NEXT_BLOCK * rank))
        for choice in self._tiles({}) if free else ():
            choices += _turned(survey, free, choice)[:_TURNS_FOR_EACH_TILE]
        yield from map(self._plan, sorted(choices, key=lambda choice: choice.price)[:_MOST_PLANS])

    def _tiles(self, block: Counts) -> list[_Choice]:
        """The cheapest tiles of whole blocks, priced by how they move through memory alone."""
        survey = self.survey
        found: dict[tuple[tuple[int, ...], int], _Choice] = {}
        for written in (*_WRITTEN, *_SHORT_WRITTEN):
            if found and written in _SHORT_WRITTEN:
                break
            for plain in _grown(survey, block, self.crossing, written):
                if (survey.sizes(plain), 0) in found:
                    continue
                overlapping = None if is_aligned(survey, survey.out, plain) else with_halo(survey, plain, block)
                for tile, halo in filter(None, ((plain, 0), overlapping)):
                    if _fits(survey, tile):
                        price = tile_price(survey, tile, halo, lookahead(survey, tile, self._order()))
                        found[survey.sizes(tile), halo] = _Choice(price, tile, halo, block)
        return sorted(found.values(), key=lambda choice: choice.price)[:_TILES_FOR_EACH_BLOCK]

    def named(self, label: str) -> Plan | None:
        """The plan with a label, if it is legal, whatever its price. Stored results thus outlive the prices."""
        survey, found = self.survey, re.search(r"\btile=(\d+(?:x\d+)*)", label)
        sizes = [int(size) for size in found[1].split("x")] if found else []
        tile = dict(zip(survey.axes, sizes))
        if len(sizes) != len(survey.axes) or not all(0 < size <= axis.extent for axis, size in tile.items()):
            return None
        if not self._is_possible() or not _fits(survey, tile):
            return None
        first, shared = halo_of(survey, tile)
        halos = (0, shared) if 2 * shared <= tile[first] < first.extent else (0,)
        blocks = [wide for block in legal_blocks(survey) for wide in widened(survey, block)]
        blocks = [b for b in blocks if all(tile[a] == a.extent or tile[a] % n == 0 for a, n in b.items())]
        choices = [_Choice(0, tile, halo, block) for halo in halos for block in blocks]
        choices += [turned for h in halos for turned in _turned(survey, free_axes(survey), _Choice(0, tile, h, {}))]
        repeat = re.search(r"\brepeat=(\d+)", label)
        item = math.prod(sizes) * (int(repeat[1]) if repeat else 1)
        stagers = [replace(self, prefetch=prefetch, item=item) for prefetch in {survey.is_predictable, False}]
        return next((p for stager in stagers for p in map(stager._plan, choices) if p.label == label), None)

    def _is_possible(self) -> bool:
        survey = self.survey
        row_bytes = points(survey.axes[len(survey.axes) - survey.dense :]) * survey.out.size
        return survey.may_repeat and row_bytes >= 2 * LINE

    def _order(self) -> tuple[int, ...]:
        return self.survey.input_order if self.crossing else tuple(range(len(self.survey.axes)))

    def _plan(self, choice: _Choice) -> Plan:
        survey, cause = self.survey, "the input is fetched ahead" if self.prefetch else "rows are unaligned"
        cause = "input and output cross" if self.crossing else cause
        plan = survey.plan(
            "staged",
            choice.block,
            choice.tile,
            tail=survey.tail(choice.block, keep_grid=False),
            order=survey.input_order if choice.turn else self._order(),
            tile_order=self._order(),
            scratch=_scratch(survey, choice),
            halo=choice.halo,
            turn=choice.turn,
            repeat=max(self.item // math.prod(choice.tile.values()), 1),
            streaming=True,
            prefetch=self.prefetch,
            lookahead=lookahead(survey, choice.tile, self._order()) if self.prefetch else None,
            shift=shift_of(survey, choice.tile) if self.prefetch else None,
            reason=f"{cause}, so each tile is gathered in cache while the one before is written out in whole lines",
        )
        turn = choice.turn
        return replace(plan, vec_size=min(max(turn.columns, turn.rows), MOST_LANES)) if turn else plan


def widened(survey: Survey, block: Counts) -> list[Counts]:
    """The block, after one of two vectors if it is one vector: that has fewer steps, and bytes fill a register."""
    if list(block.values()) != [MOST_LANES] or survey.forced or survey.nest.reductions:
        return [block]
    (axis,) = block
    # The last block of a row steps back, and so all of its stores may be unaligned.
    pays = axis.extent >= 3 * MOST_LANES and MOST_LANES * survey.out.size <= LINE
    return [{axis: 2 * MOST_LANES}, block] if pays else [block]


def _room(survey: Survey) -> int:
    """For one tile, in elements."""
    return min(survey.target.local_bytes // 2, _LARGEST_TILE_BYTES) // survey.out.size


def _fits(survey: Survey, tile: Counts) -> bool:
    return survey.scratch(tile, LINE).elements <= _room(survey)


def _scratch(survey: Survey, choice: _Choice) -> Scratch:
    if choice.turn:
        place, lanes = choice.turn.written[-1], choice.turn.rows
    else:
        cut = (place for place, axis in enumerate(survey.axes) if choice.block.get(axis, 1) < axis.extent)
        place, lanes = max(cut, default=0), survey.out.run(choice.block)[0]
    scratch = scratch_of(survey, choice.tile, place, lanes * survey.out.size)
    return scratch if scratch.elements <= _room(survey) else survey.scratch(choice.tile, LINE)


def _grown(survey: Survey, block: Counts, crossing: bool, written: int) -> Iterator[Counts]:
    """Tiles of whole blocks that fit, with stretches of the output about `written` bytes long."""
    out = survey.out
    rows = along(survey, out, block, block, written, *_UNITS)
    for read in _READ if crossing else (0,):
        least = along(survey, survey.source, rows, block, read, *_UNITS)
        if not _fits(survey, least):
            return
        for size in (NEAR_TILE_BYTES // 2, NEAR_TILE_BYTES) if crossing else (NEAR_TILE_BYTES,):
            yield filled(least, block, reversed(survey.axes), size // out.size, LINE // out.size)


def _turned(survey: Survey, free: frozenset[Var], choice: _Choice) -> list[_Choice]:
    found = []
    for turn in turns(survey, free, choice.tile):
        firsts = {survey.axes[turn.read[0]]: turn.columns, survey.axes[turn.written[0]]: turn.rows}
        block = {axis: min(lanes, choice.tile[axis]) for axis, lanes in firsts.items()}
        turned = replace(choice, block=block, turn=turn)
        price = turning_price(survey, choice.tile, choice.halo, turn, _scratch(survey, turned))
        found.append(replace(turned, price=choice.price + price))
    return sorted(found, key=lambda choice: choice.price)
