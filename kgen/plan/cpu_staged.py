"""A CPU's staged plans: every fair tile with every fair block, in order of price."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kgen.arith import Var
from kgen.lowering.nodes import points
from kgen.plan.blocks import legal_blocks, with_rows
from kgen.plan.carry import carry_of
from kgen.plan.choices import Choices, box_in, count_in
from kgen.plan.cpu_prices import NEAR_TILE_BYTES, filling_price, tile_price, turning_price
from kgen.plan.lookahead import lookaheads
from kgen.plan.plan import StagedPlan, Turn
from kgen.plan.scratch import Scratch
from kgen.plan.survey import LINE, MOST_LANES, SQUARE_BYTES, Counts, Survey
from kgen.plan.tiles import (
    along,
    batch_lines,
    filled,
    halo_of,
    is_aligned,
    is_whole_blocks,
    pieced,
    shift_of,
    touch_bytes,
    with_halo,
)
from kgen.plan.turns import free_axes, turns

# Two staged tiles of this size, and their input, stay in a second-level cache.
_LARGEST_TILE_BYTES = 96 << 10
# Stretches of the output under 256 bytes are slow, and are tried only if local memory has room for no others.
_WRITTEN, _READ, _SHORT_WRITTEN = (256, 512, 1024, 2048), (32, 64, 128, 256, 512, 2048), (64, 128)
# A stretch is whole lines if it can be, or else whole registers.
_UNITS = LINE, 32, 16
# Blocks come best first, by a price that knows more of their registers than a staged plan's does.
_NEXT_BLOCK = 0.05
# Four rows of 3x3 windows need half the loads of one row at a time, and still fit the registers.
_WINDOW_ROWS = 4
_TILES_FOR_EACH_BLOCK, _TURNS_FOR_EACH_TILE, _MOST_PLANS = 6, 2, 12


class _Choice(NamedTuple):
    """A candidate for a staged plan, with its price."""

    price: float
    #: A plan that has no blocks yet.
    tiling: StagedPlan
    block: Counts
    turn: Turn | None = None


@dataclass(frozen=True)
class Stager:
    """The maker of a nest's staged plans."""

    survey: Survey
    crossing: bool
    prefetch: bool
    #: The points for each work-item.
    item: int
    #: Whether a turn may have spare lanes.
    ragged: bool = True

    def plans(self, blocks: Sequence[Counts], free: frozenset[Var]) -> Iterator[StagedPlan]:
        """The cheapest staged plans with any of the `blocks`, or with turns.

        Runs of lanes may cross the `free` axes.
        """
        survey = self.survey
        if not self._is_possible():
            return
        choices = []
        for rank, block in enumerate(blocks):
            for choice in self._tiles(block):
                filling = filling_price(survey, choice.tiling, block, _scratch(survey, choice))
                choices.append(choice._replace(price=choice.price + filling + (_NEXT_BLOCK if rank else 0)))
        for choice in self._tiles({}) if free else ():
            choices += self._turned(free, choice)[:_TURNS_FOR_EACH_TILE]
        yield from map(self._plan, sorted(choices, key=lambda choice: choice.price)[:_MOST_PLANS])

    def _tiles(self, block: Counts) -> list[_Choice]:
        """The cheapest tiles of whole blocks, priced by how they move through memory alone."""
        survey = self.survey
        found: dict[tuple[int, ...], Counts] = {}
        for written in (*_WRITTEN, *_SHORT_WRITTEN):
            if found and written in _SHORT_WRITTEN:
                break
            found |= {survey.sizes(t): t for t in _grown(survey, block, self.crossing, written) if _fits(survey, t)}
        tilings = dict.fromkeys(tiling for tile in found.values() for tiling in self._joined(tile, block))
        choices = [_Choice(tile_price(survey, tiling), tiling, block) for tiling in tilings]
        return sorted(choices, key=lambda choice: choice.price)[:_TILES_FOR_EACH_BLOCK]

    def _joined(self, tile: Counts, block: Counts) -> Iterator[StagedPlan]:
        """The ways to write the lines that lie in two tiles."""
        survey = self.survey
        yield (plain := self._tiling(tile))
        if not is_aligned(survey, survey.out, tile):
            yield from _carrying(survey, plain)
            if (overlapping := with_halo(survey, tile, block)) and _fits(survey, overlapping[0]):
                yield self._tiling(*overlapping)

    def _tiling(self, tile: Counts, halo: int = 0) -> StagedPlan:
        survey, sizes = self.survey, self.survey.sizes(tile)
        plan = StagedPlan(
            axes=survey.axes,
            lanes=survey.sizes({}),
            tile=sizes,
            repeat=max(self.item // math.prod(sizes), 1),
            shift=shift_of(survey, tile) if self.prefetch else None,
            batch=batch_lines(survey, tile),
            halo=halo,
            tile_order=survey.input_order if self.crossing else tuple(range(len(sizes))),
            scratch=survey.scratch(tile, LINE),
        )
        return replace(plan, lookaheads=lookaheads(survey, plan))

    def _turned(self, free: frozenset[Var], choice: _Choice) -> list[_Choice]:
        survey, found, tile = self.survey, [], choice.tiling.box
        for turn in turns(survey, free, tile):
            firsts = {survey.axes[turn.read[0]]: turn.columns, survey.axes[turn.written[0]]: turn.rows}
            turned = choice._replace(block={axis: min(lanes, tile[axis]) for axis, lanes in firsts.items()}, turn=turn)
            scratch = _scratch(survey, turned)
            if not turn.is_ragged or (self.ragged and _has_room(survey, choice.tiling, scratch)):
                found.append(turned._replace(price=choice.price + turning_price(survey, choice.tiling, turn, scratch)))
        return sorted(found, key=lambda choice: choice.price)

    def plans_like(self, stored: Choices) -> Iterator[StagedPlan]:
        """The legal plans that have the stored tile, whatever their price. Stored results thus outlive the prices."""
        survey, tile = self.survey, box_in(stored, "tile", self.survey.axes)
        if tile is None or not self._is_possible() or not _fits(survey, tile):
            return
        item = math.prod(tile.values()) * count_in(stored, "repeat")
        prefetch = survey.is_predictable and "prefetch" in stored
        stager = replace(self, crossing="order" in stored, prefetch=prefetch, item=item)
        first, shared = halo_of(survey, tile)
        tilings = [plain := stager._tiling(tile)]
        tilings += [] if is_aligned(survey, survey.out, tile) else _carrying(survey, plain)
        tilings += [stager._tiling(tile, shared)] if 2 * shared <= tile[first] < first.hint else []
        blocks = [wide for block in legal_blocks(survey) for wide in widened(survey, block)]
        blocks += [deep for block in blocks if (deep := with_window_rows(survey, block))]
        blocks = [block for block in blocks if is_whole_blocks(tile, block)]
        choices = [_Choice(0, tiling, block) for tiling in tilings for block in blocks]
        choices += [turned for t in tilings for turned in self._turned(free_axes(survey), _Choice(0, t, {}))]
        keep_grid = stored.get("tail") == "partial"
        yield from (replace(stager._plan(choice), tail=survey.tail(choice.block, keep_grid)) for choice in choices)

    def _is_possible(self) -> bool:
        survey = self.survey
        row_bytes = points(survey.axes[len(survey.axes) - survey.dense :]) * survey.out.size
        return survey.may_repeat and row_bytes >= 2 * LINE

    def _plan(self, choice: _Choice) -> StagedPlan:
        survey, tiling, turn = self.survey, choice.tiling, choice.turn
        cause = "the input is fetched ahead" if self.prefetch else "rows are unaligned"
        cause = "input and output cross" if self.crossing else cause
        scratch = _scratch(survey, choice)
        # A block that stepped back in a piece would have none of its stores aligned.
        keep_grid = bool(scratch.piece) and not turn and tiling.tile[-1] == survey.axes[-1].length
        keep_grid &= not survey.unrolled
        plan = survey.plan(
            StagedPlan,
            choice.block,
            tiling.box,
            tail=survey.tail(choice.block, keep_grid),
            order=survey.input_order if turn else tiling.tile_order,
            scratch=scratch,
            turn=turn,
            streaming=True,
            prefetch=self.prefetch,
            lookaheads=tiling.lookaheads if self.prefetch else (),
            touch_bytes=touch_bytes(survey, tiling.box, choice.block, bool(turn and turn.written[1:])),
            reason=f"{cause}, so each tile is gathered in cache while the one before is written out in whole lines",
            **{name: getattr(tiling, name) for name in ("repeat", "shift", "batch", "halo", "carry", "tile_order")},
        )
        return replace(plan, vec_size=min(max(turn.loaded, turn.stored), MOST_LANES)) if turn else plan


def staged_blocks(survey: Survey, ranked: Sequence[Counts]) -> list[Counts]:
    """The best two blocks, and if the first has odd runs, the best that stores whole registers."""
    blocks, out = [*widened(survey, ranked[0]), *ranked[1:]][:2], survey.out
    whole = next((block for block in ranked if out.run(block)[0] * out.size % survey.target.vector_bytes == 0), None)
    is_odd = out.run(blocks[0])[0] * out.size % SQUARE_BYTES
    return [*blocks, whole] if is_odd and whole and whole not in blocks else blocks


def with_window_rows(survey: Survey, block: Counts) -> dict[Var, int] | None:
    return with_rows(survey, block, _WINDOW_ROWS) if block and survey.reduced_run is None else None


def widened(survey: Survey, block: Counts) -> list[Counts]:
    """The block, after one of two vectors if it is one vector: that has fewer steps, and bytes fill a register."""
    if list(block.values()) != [MOST_LANES] or survey.forced or survey.nest.reductions:
        return [block]
    (axis,) = block
    # The last block of a row steps back, and so all of its stores may be unaligned.
    pays = axis.hint >= 3 * MOST_LANES and MOST_LANES * survey.out.size <= LINE
    return [{axis: 2 * MOST_LANES}, block] if pays else [block]


def _room(survey: Survey, scratch: Scratch) -> int:
    """The bytes of local memory that two tiles leave; negative if they are too large."""
    size = scratch.elements * survey.out.size
    return survey.target.local_bytes - 2 * size if size <= _LARGEST_TILE_BYTES else -1


def _fits(survey: Survey, tile: Counts) -> bool:
    return _room(survey, survey.scratch(tile, LINE)) >= 0


def _carrying(survey: Survey, plain: StagedPlan) -> list[StagedPlan]:
    """The same tiles with a carry, if they can have one. It needs a line before each row."""
    scratch = survey.scratch(plain.box, LINE, spare=1)
    if scratch.run * survey.out.size < 2 * LINE or not (carry := carry_of(plain, _room(survey, scratch) - LINE)):
        return []
    plan = replace(plain, scratch=scratch, carry=carry)
    return [replace(plan, lookaheads=lookaheads(survey, plan))]


def _scratch(survey: Survey, choice: _Choice) -> Scratch:
    tiling, plain = choice.tiling, choice.tiling.scratch
    if turn := choice.turn:
        place, lanes = turn.written[-1], turn.rows
        line, lines = LINE // survey.out.size, int(bool(tiling.carry))
        if turn.stored - turn.rows > plain.elements // plain.rows - plain.run - lines * line:
            return survey.scratch(tiling.box, LINE, spare=lines + 1)  # For the spare lanes at the end of a row.
    else:
        cut = (place for place, axis in enumerate(survey.axes) if choice.block.get(axis, 1) < axis.hint)
        place, lanes = max(cut, default=0), survey.out.run(choice.block)[0]
    scratch = pieced(survey, plain, tiling.tile, place, lanes * survey.out.size)
    return scratch if _has_room(survey, tiling, scratch) else plain


def _has_room(survey: Survey, tiling: StagedPlan, scratch: Scratch) -> bool:
    return _room(survey, scratch) >= (LINE * (1 + tiling.carry.distance * scratch.rows) if tiling.carry else 0)


def _grown(survey: Survey, block: Counts, crossing: bool, written: int) -> Iterator[Counts]:
    """Tiles of whole blocks that fit, with stretches of the output about `written` bytes long.

    Small tiles keep their input in the nearest cache, but short stretches that run backwards are slow to arrive.
    """
    out, axis = survey.out, survey.vector_axis(block)
    row = block if axis is None or axis.is_open else {**block, axis: axis.hint}
    needs_grid = survey.uneven_axis(block) is not None or (survey.joins(block) and _fits(survey, row))
    rows = along(survey, out, row if needs_grid else block, block, written, *_UNITS)
    for read in _READ if crossing else (0,):
        least = along(survey, survey.source, rows, block, read, *_UNITS)
        if not _fits(survey, least):
            return
        for parts in (2, 1) if crossing else (1,) if survey.source.runs_backwards else (4, 2, 1):
            yield filled(
                least, block, reversed(survey.axes), NEAR_TILE_BYTES // parts // out.size, LINE // out.size, True
            )
