"""A CPU's staged plans: every fair tile with every fair block, in order of cost.

A staged tile is a few kilobytes, to stay in the first-level cache. `prefetch`, `carry` and `caches` make up for its
size and its shape. Unaligned tiles may overlap by a cache line, a halo, so that each writes whole lines: storing a
partial one costs more than computing it twice.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from kgen.arith import Var
from kgen.lowering.nests import points
from kgen.schedule.access_analysis import LINE, MOST_LANES, SQUARE_BYTES, AccessAnalysis, Counts
from kgen.schedule.choices import Choices, box_in, count_in
from kgen.schedule.cpu.caches import batch_lines, halo_of, is_aligned, segmented, shift_of, touch_bytes, with_halo
from kgen.schedule.cpu.carry import carry_of
from kgen.schedule.cpu.cores import core_of
from kgen.schedule.cpu.cost_model import NEAR_TILE_BYTES, filling_cost, tile_cost, transpose_cost
from kgen.schedule.cpu.prefetch import prefetch_schedules
from kgen.schedule.cpu.transposes import free_axes, transposes
from kgen.schedule.local_layout import LocalLayout
from kgen.schedule.plans import RegisterTranspose, StagedPlan
from kgen.schedule.register_tiles import legal_blocks, with_rows
from kgen.schedule.tiles import along, filled, is_whole_blocks

# Two staged tiles of this size, and their input, stay in a second-level cache.
_LARGEST_TILE_BYTES = 96 << 10
# Runs of the output under 256 bytes are slow, and are tried only if local memory has room for no others.
_WRITTEN, _READ, _SHORT_WRITTEN = (256, 512, 1024, 2048), (32, 64, 128, 256, 512, 2048), (64, 128)
# A run is whole lines if it can be, or else whole registers.
_UNITS = LINE, 32, 16
# Four rows of 3x3 windows need half the loads of one row at a time, and still fit the registers.
_WINDOW_ROWS = 4
_TILES_FOR_EACH_BLOCK, _TRANSPOSES_FOR_EACH_TILE, _MOST_PLANS = 6, 2, 12


class _Choice(NamedTuple):
    """A candidate for a staged plan, with its cost."""

    cost: float
    #: A plan that has no blocks yet.
    tiling: StagedPlan
    block: Counts
    transpose: RegisterTranspose | None = None


@dataclass(frozen=True)
class StagedPlanner:
    """The planner of a nest's staged plans."""

    analysis: AccessAnalysis
    crossing: bool
    prefetch: bool
    #: The points for each work-item.
    item: int
    #: Whether a transpose may have spare lanes.
    ragged: bool = True

    def plans(self, blocks: Sequence[Counts], free: frozenset[Var]) -> Iterator[StagedPlan]:
        """The cheapest staged plans with any of the `blocks`, or with in-register transposes.

        Runs of lanes may cross the `free` axes.
        """
        analysis = self.analysis
        if not self._is_possible():
            return
        choices, next_block = [], core_of(analysis.target).next_block
        for rank, block in enumerate(blocks):
            for choice in self._tiles(block):
                filling = filling_cost(analysis, choice.tiling, block, _local_layout(analysis, choice))
                choices.append(choice._replace(cost=choice.cost + filling + (next_block if rank else 0)))
        for choice in self._tiles({}) if free else ():
            choices += self._transposed(free, choice)[:_TRANSPOSES_FOR_EACH_TILE]
        yield from map(self._plan, sorted(choices, key=lambda choice: choice.cost)[:_MOST_PLANS])

    def _tiles(self, block: Counts) -> list[_Choice]:
        """The cheapest tiles of whole blocks, ranked by how they move through memory alone."""
        analysis = self.analysis
        found: dict[tuple[int, ...], Counts] = {}
        for written in (*_WRITTEN, *_SHORT_WRITTEN):
            if found and written in _SHORT_WRITTEN:
                break
            found |= {
                analysis.sizes(t): t for t in _grown(analysis, block, self.crossing, written) if _fits(analysis, t)
            }
        tilings = dict.fromkeys(tiling for tile in found.values() for tiling in self._joined(tile, block))
        choices = [_Choice(tile_cost(analysis, tiling), tiling, block) for tiling in tilings]
        return sorted(choices, key=lambda choice: choice.cost)[:_TILES_FOR_EACH_BLOCK]

    def _joined(self, tile: Counts, block: Counts) -> Iterator[StagedPlan]:
        """The ways to write the lines that lie in two tiles."""
        analysis = self.analysis
        yield (plain := self._tiling(tile))
        if not is_aligned(analysis, analysis.out, tile):
            yield from _carrying(analysis, plain)
            if (overlapping := with_halo(analysis, tile, block)) and _fits(analysis, overlapping[0]):
                yield self._tiling(*overlapping)

    def _tiling(self, tile: Counts, halo: int = 0) -> StagedPlan:
        analysis, sizes = self.analysis, self.analysis.sizes(tile)
        plan = StagedPlan(
            axes=analysis.axes,
            lanes=analysis.sizes({}),
            tile=sizes,
            repeat=max(self.item // math.prod(sizes), 1),
            shift=shift_of(analysis, tile) if self.prefetch else None,
            batch=batch_lines(analysis, tile),
            halo=halo,
            tile_order=analysis.input_order if self.crossing else tuple(range(len(sizes))),
            local_layout=analysis.local_layout(tile, LINE),
        )
        return replace(plan, prefetch_schedules=prefetch_schedules(analysis, plan))

    def _transposed(self, free: frozenset[Var], choice: _Choice) -> list[_Choice]:
        analysis, found, tile = self.analysis, [], choice.tiling.box
        for transpose in transposes(analysis, free, tile):
            firsts = {
                analysis.axes[transpose.read[0]]: transpose.columns,
                analysis.axes[transpose.written[0]]: transpose.rows,
            }
            transposed = choice._replace(
                block={axis: min(lanes, tile[axis]) for axis, lanes in firsts.items()}, transpose=transpose
            )
            local_layout = _local_layout(analysis, transposed)
            if not transpose.is_ragged or (self.ragged and _has_room(analysis, choice.tiling, local_layout)):
                found.append(
                    transposed._replace(
                        cost=choice.cost + transpose_cost(analysis, choice.tiling, transpose, local_layout)
                    )
                )
        return sorted(found, key=lambda choice: choice.cost)

    def plans_like(self, stored: Choices) -> Iterator[StagedPlan]:
        """The legal plans that have the stored tile, whatever their cost. Stored results thus outlive the costs."""
        analysis, tile = self.analysis, box_in(stored, "tile", self.analysis.axes)
        if tile is None or not self._is_possible() or not _fits(analysis, tile):
            return
        item = math.prod(tile.values()) * count_in(stored, "repeat")
        prefetch = analysis.is_predictable and "prefetch" in stored
        staged_planner = replace(self, crossing="order" in stored, prefetch=prefetch, item=item)
        first, shared = halo_of(analysis, tile)
        tilings = [plain := staged_planner._tiling(tile)]
        tilings += [] if is_aligned(analysis, analysis.out, tile) else _carrying(analysis, plain)
        tilings += [staged_planner._tiling(tile, shared)] if 2 * shared <= tile[first] < first.hint else []
        blocks = [wide for block in legal_blocks(analysis) for wide in widened(analysis, block)]
        blocks += [deep for block in blocks if (deep := with_window_rows(analysis, block))]
        blocks = [block for block in blocks if is_whole_blocks(tile, block)]
        choices = [_Choice(0, tiling, block) for tiling in tilings for block in blocks]
        choices += [
            transposed for t in tilings for transposed in self._transposed(free_axes(analysis), _Choice(0, t, {}))
        ]
        keep_grid = stored.get("tail") == "partial"
        yield from (
            replace(staged_planner._plan(choice), tail=analysis.tail(choice.block, keep_grid)) for choice in choices
        )

    def _is_possible(self) -> bool:
        analysis = self.analysis
        row_bytes = points(analysis.axes[len(analysis.axes) - analysis.dense :]) * analysis.out.size
        return analysis.may_repeat and row_bytes >= 2 * LINE

    def _plan(self, choice: _Choice) -> StagedPlan:
        analysis, tiling, transpose = self.analysis, choice.tiling, choice.transpose
        cause = "the input is prefetched" if self.prefetch else "rows are unaligned"
        cause = "input and output cross" if self.crossing else cause
        local_layout = _local_layout(analysis, choice)
        # A block that stepped back in a segment would have none of its stores aligned.
        keep_grid = bool(local_layout.segment) and not transpose and tiling.tile[-1] == analysis.axes[-1].length
        keep_grid &= not analysis.unrolled
        plan = analysis.plan(
            StagedPlan,
            choice.block,
            tiling.box,
            tail=analysis.tail(choice.block, keep_grid),
            order=analysis.input_order if transpose else tiling.tile_order,
            local_layout=local_layout,
            transpose=transpose,
            nontemporal=True,
            prefetch=self.prefetch,
            prefetch_schedules=tiling.prefetch_schedules if self.prefetch else (),
            touch_bytes=touch_bytes(analysis, tiling.box, choice.block, bool(transpose and transpose.written[1:])),
            reason=f"{cause}, so each tile is gathered in cache while the one before is written out in whole lines",
            **{name: getattr(tiling, name) for name in ("repeat", "shift", "batch", "halo", "carry", "tile_order")},
        )
        return replace(plan, vec_size=min(max(transpose.loaded, transpose.stored), MOST_LANES)) if transpose else plan


def staged_blocks(analysis: AccessAnalysis, ranked: Sequence[Counts]) -> list[Counts]:
    """The best two blocks, and if the first has odd runs, the best that stores whole registers."""
    blocks, out = [*widened(analysis, ranked[0]), *ranked[1:]][:2], analysis.out
    whole = next((block for block in ranked if out.run(block)[0] * out.size % analysis.target.vector_bytes == 0), None)
    is_odd = out.run(blocks[0])[0] * out.size % SQUARE_BYTES
    return [*blocks, whole] if is_odd and whole and whole not in blocks else blocks


def with_window_rows(analysis: AccessAnalysis, block: Counts) -> dict[Var, int] | None:
    return with_rows(analysis, block, _WINDOW_ROWS) if block and analysis.reduced_run is None else None


def widened(analysis: AccessAnalysis, block: Counts) -> list[Counts]:
    """The block, after one of two vectors if it is one vector: that has fewer steps, and bytes fill a register."""
    if list(block.values()) != [MOST_LANES] or analysis.forced or analysis.nest.reductions:
        return [block]
    (axis,) = block
    # The last block of a row steps back, and so all of its stores may be unaligned.
    pays = axis.hint >= 3 * MOST_LANES and MOST_LANES * analysis.out.size <= LINE
    return [{axis: 2 * MOST_LANES}, block] if pays else [block]


def _room(analysis: AccessAnalysis, local_layout: LocalLayout) -> int:
    """The bytes of local memory that two tiles leave; negative if they are too large."""
    size = local_layout.elements * analysis.out.size
    return analysis.target.local_bytes - 2 * size if size <= _LARGEST_TILE_BYTES else -1


def _fits(analysis: AccessAnalysis, tile: Counts) -> bool:
    return _room(analysis, analysis.local_layout(tile, LINE)) >= 0


def _carrying(analysis: AccessAnalysis, plain: StagedPlan) -> list[StagedPlan]:
    """The same tiles with a carry, if they can have one. It needs a line before each row."""
    local_layout = analysis.local_layout(plain.box, LINE, spare=1)
    if local_layout.run * analysis.out.size < 2 * LINE or not (
        carry := carry_of(plain, _room(analysis, local_layout) - LINE)
    ):
        return []
    plan = replace(plain, local_layout=local_layout, carry=carry)
    return [replace(plan, prefetch_schedules=prefetch_schedules(analysis, plan))]


def _local_layout(analysis: AccessAnalysis, choice: _Choice) -> LocalLayout:
    tiling, plain = choice.tiling, choice.tiling.local_layout
    if transpose := choice.transpose:
        place, lanes = transpose.written[-1], transpose.rows
        line, lines = LINE // analysis.out.size, int(bool(tiling.carry))
        if transpose.stored - transpose.rows > plain.elements // plain.rows - plain.run - lines * line:
            return analysis.local_layout(tiling.box, LINE, spare=lines + 1)  # For the spare lanes at the end of a row.
    else:
        cut = (place for place, axis in enumerate(analysis.axes) if choice.block.get(axis, 1) < axis.hint)
        place, lanes = max(cut, default=0), analysis.out.run(choice.block)[0]
    local_layout = segmented(analysis, plain, tiling.tile, place, lanes * analysis.out.size)
    return local_layout if _has_room(analysis, tiling, local_layout) else plain


def _has_room(analysis: AccessAnalysis, tiling: StagedPlan, local_layout: LocalLayout) -> bool:
    return _room(analysis, local_layout) >= (
        LINE * (1 + tiling.carry.distance * local_layout.rows) if tiling.carry else 0
    )


def _grown(analysis: AccessAnalysis, block: Counts, crossing: bool, written: int) -> Iterator[Counts]:
    """Tiles of whole blocks that fit, with runs of the output about `written` bytes long.

    Small tiles keep their input in the nearest cache, but short runs that run backwards are slow to arrive.
    """
    out, axis = analysis.out, analysis.vector_axis(block)
    row = block if axis is None or axis.is_open else {**block, axis: axis.hint}
    needs_grid = analysis.uneven_axis(block) is not None or (analysis.joins(block) and _fits(analysis, row))
    rows = along(analysis, out, row if needs_grid else block, block, written, *_UNITS)
    for read in _READ if crossing else (0,):
        least = along(analysis, analysis.dominant_input, rows, block, read, *_UNITS)
        if not _fits(analysis, least):
            return
        for parts in (2, 1) if crossing else (1,) if analysis.dominant_input.runs_backwards else (4, 2, 1):
            yield filled(
                least, block, reversed(analysis.axes), NEAR_TILE_BYTES // parts // out.size, LINE // out.size, True
            )
