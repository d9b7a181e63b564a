"""The GPU's tile kernel: a work-group fills a tile in the input's order, and writes it out in the output's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from kgen import arith
from kgen.arith import Term
from kgen.codegen.c.code import Code
from kgen.codegen.gpu.thread_layout import WorkGroup
from kgen.codegen.local_tile import LocalTile
from kgen.codegen.loops import Body, Loops
from kgen.codegen.vector.partitioning import Partition, breakpoints, on_grid
from kgen.lowering.nests import Nest
from kgen.lowering.nodes import Load
from kgen.schedule import TilePlan
from kgen.schedule.gpu.warps import SECTOR, WARP, WIDE_LINE, WORD

# A loop for each partition is less code than a choice among them in an unrolled loop, so nearly any number get their
# own.
_MOST_SEPARATE_PARTITIONS = 128


def tile_kernel(loops: Loops[TilePlan]) -> Body:
    """The body of a tile kernel."""
    tile, code, plan = LocalTile(loops), loops.code, loops.plan
    count = tile.count
    group = WorkGroup(code, plan.group, _id(code, "thread", "local", plan.group))
    tile.origins = tile.locate(_id(code, "tile_number", "group", count), "origin")
    start = code.take()
    for partition in separate_partitions(plan, loops.nest):
        blocks, skipped = tile.blocks(), [0] * len(plan.axes)
        if partition is not None and (place := plan.vector_axis) is not None:
            skipped[place] = arith.ceil_div(partition.low, plan.lanes[place])
            blocks[place] = arith.ceil_div(partition.high, plan.lanes[place]) + 1 - skipped[place]
        with _blocks(tile, group, [blocks[place] for place in plan.order]) as found:
            tile.fill({place: skipped[place] + digit for place, digit in zip(plan.order, found)}, partition)
    fill = code.take()
    widths = [width for width in (16, 8, 4, 2, 1) if width * tile.size <= max(plan.copy_bytes, tile.size)]
    aligned = next(width for width in widths if tile.is_aligned(width * tile.size))
    if not plan.halo and (
        aligned * tile.size >= min(plan.copy_bytes, 8) or tile.local_layout.run * tile.size < 2 * SECTOR
    ):
        _copy_aligned(tile, group, aligned)
    else:
        _copy_peeled(tile, group, widths[0])
    return tile.body(count, start=start, fill=fill)


def _id(code: Code, name: str, kind: str, count: Term) -> Term:
    """The number of this work-item or work-group, of which there are `count`."""
    return arith.lift(0) if count == 1 else code.define(code.unique(name), code.macro("ID", kind), 0, count - 1)


def separate_partitions(plan: TilePlan, nest: Nest) -> Sequence[Partition | None]:
    """The partitions of the vector axis that have their own loops, or `[None]` for one loop.

    If the tile has whole rows with borders, each partition gets its own loop, and no work-item waits for a branch.
    """
    place = plan.vector_axis
    if place is None or not 1 < plan.lanes[place] < plan.tile[place] == plan.axes[place].length:
        return [None]
    partitions = on_grid(breakpoints(nest.terms, plan.axes[place]), plan.lanes[place], plan.tail != "partial")
    return partitions if 1 < len(partitions) <= _MOST_SEPARATE_PARTITIONS else [None]


@contextmanager
def _blocks(tile: LocalTile[TilePlan], group: WorkGroup, counts: Sequence[int]) -> Iterator[list[Term]]:
    """Each position in a box of blocks. Spare trips are worth it only where they save divisions in the map."""
    if group.fits(counts, WARP) or arith.divisions(*tile.loops.nest.terms):
        with group.each(counts, WARP, repeat_last=True) as position:
            yield position
    else:
        with group.each([math.prod(counts)], WARP, repeat_last=True) as (number,):
            text = tile.code.index(number, bare=True)
            yield arith.digits(tile.code.define(tile.code.unique("item"), text, 0, math.prod(counts) - 1), counts)


@contextmanager
def _rows(tile: LocalTile[TilePlan], group: WorkGroup, each: int, together: int) -> Iterator[tuple[Term, Term, Term]]:
    """With `each` items to a row: an item's row in the output and in the tile, and its place in the row."""
    with group.each((*tile.plan.tile[: tile.local_layout.first], each), together) as (*row, place):
        yield tile.destination(row), tile.local_layout.address(row), place


def _copy(tile: LocalTile[TilePlan], target: Term, source: Term, width: int, promised: int = 1) -> None:
    vectorizer = tile.loops.vectorizer
    lane = vectorizer.lane_axis(width, 0)
    vectorizer.store(
        replace(tile.store, address=target + lane, value=Load(tile.buffer.dtype, tile.buffer, source + lane)), promised
    )


def _copy_aligned(tile: LocalTile[TilePlan], group: WorkGroup, width: int) -> None:
    with _rows(tile, group, tile.local_layout.run // width, WIDE_LINE // (width * tile.size)) as (target, source, word):
        _copy(tile, target + width * word, source + width * word, width)


def _copy_peeled(tile: LocalTile[TilePlan], group: WorkGroup, width: int) -> None:
    """Copies out aligned words in the middle of each row, then the elements at its two ends, side by side.

    With a halo the middle is whole sectors, and the ends are left to the neighbouring tiles if there are any.
    """
    code, plan, run, place = tile.code, tile.plan, tile.local_layout.run, tile.local_layout.first
    # Starting at a sector pays too, but narrow elements would leave too many at the ends.
    start_unit = SECTOR // tile.size if plan.halo or tile.size >= WORD else width
    stop_unit = start_unit if plan.halo else width
    # No middle has to reach further than the start of the next tile's.
    longest = min(arith.ceil_div(run // plan.tile[place] * plan.advances[place], stop_unit), run // stop_unit)

    def middle_of(target: Term) -> tuple[Term, Term]:
        row = code.index(arith.divide_out(target, start_unit)[1])
        text = f"-({code.macro('MISALIGNMENT', tile.out, start_unit)} + {row}) & {start_unit - 1}"
        head = code.define(code.unique("head"), text, 0, start_unit - 1)
        return head, arith.minimum(arith.floor_divide(run - head, stop_unit), longest)

    words, together = longest * stop_unit // width, WIDE_LINE // (width * tile.size)
    with _rows(tile, group, words, together) as (target, source, word):
        head, units = middle_of(target)
        start = head + width * word
        with code.when(arith.less(width * word, stop_unit * units) if plan.halo else arith.at_most(start + width, run)):
            _copy(tile, target + start, source + start, width, promised=width)
    ends = run - stop_unit * min((run - start_unit + 1) // stop_unit, longest)
    origin, last = tile.origins[place], tile.axes[place].length - plan.tile[place]
    is_outermost = arith.any_of(arith.at_most(origin, 0), arith.at_most(last, origin)) if plan.halo else arith.TRUE
    with code.when(is_outermost), _rows(tile, group, ends, WARP) as (target, source, element):
        head, units = middle_of(target)
        start = arith.choose(arith.less(element, head), element, element + stop_unit * units)
        with code.when(arith.less(start, run)):
            _copy(tile, target + start, source + start, 1)
