"""The GPU's tile kernel: a work-group fills a tile in the input's order, and writes it out in the output's."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from kgen import arith
from kgen.arith import Term
from kgen.codegen.pieces import Piece, cuts, on_grid
from kgen.codegen.shapes import Body, Loops
from kgen.codegen.staging import Tile
from kgen.lowering.nodes import Load, Nest
from kgen.plan import Plan
from kgen.plan.warps import SECTOR, WORD

# A loop for each piece is less code than a choice among them in an unrolled loop, so nearly any number get their own.
_MOST_SEPARATE_PIECES = 128


def group_tile(loops: Loops) -> Body:
    tile, code, plan = Tile(loops), loops.code, loops.plan
    count = math.prod(plan.tiles)
    member = code.define(code.unique("member"), "ID(local)", 0, plan.group - 1)
    tile.origins = tile.locate(code.define(code.unique("tile_number"), "ID(group)", 0, count - 1), "origin")
    start = code.take()
    for piece in separate_pieces(plan, loops.nest):
        blocks, skipped = tile.blocks(), [0] * len(plan.axes)
        if piece is not None and (place := plan.vector_axis) is not None:
            skipped[place] = -(-piece.low // plan.lanes[place])
            blocks[place] = -(-piece.high // plan.lanes[place]) + 1 - skipped[place]
        with _together(loops, member, math.prod(blocks), repeat_last=True) as number:
            found = arith.digits(number, [blocks[place] for place in plan.order])
            tile.fill({place: skipped[place] + digit for place, digit in zip(plan.order, found)}, piece)
    fill = code.take()
    widths = [width for width in (16, 8, 4, 2, 1) if width * tile.size <= max(plan.copy_bytes, tile.size)]
    aligned = next(width for width in widths if tile.is_aligned(width * tile.size))
    if not plan.halo and (aligned * tile.size >= min(plan.copy_bytes, 8) or tile.scratch.run * tile.size < 2 * SECTOR):
        _copy_aligned(tile, member, aligned)
    else:
        _copy_peeled(tile, member, widths[0])
    return tile.body(count, start=start, fill=fill)


def separate_pieces(plan: Plan, nest: Nest) -> Sequence[Piece | None]:
    """If the tile has whole rows with borders, each piece gets its own loop, and no work-item waits for a branch."""
    place = plan.vector_axis
    if place is None or not 1 < plan.lanes[place] < plan.tile[place] == plan.axes[place].extent:
        return [None]
    pieces = on_grid(cuts(nest.terms, plan.axes[place]), plan.lanes[place], plan.tail != "partial")
    return pieces if 1 < len(pieces) <= _MOST_SEPARATE_PIECES else [None]


@contextmanager
def _together(loops: Loops, member: Term, count: int, repeat_last: bool = False) -> Iterator[Term]:
    """Shares `count` items among the group. Repeating the last keeps the loop free of branches, so loads overlap."""
    code, group = loops.code, loops.plan.group
    trips = -(-count // group)
    with ExitStack() as stack:
        if trips == 1:
            stack.enter_context(code.scope())
        number = stack.enter_context(code.loop(code.unique("trip"), 0, trips, unroll=trips <= 16)) * group + member
        if not repeat_last:
            stack.enter_context(code.when(arith.less(number, count)))
        if count % group:
            text = code.index(arith.minimum(number, count - 1) if repeat_last else number, bare=True)
            number = code.define(code.unique("item"), text, 0, count - 1)
        yield number


def _rows(tile: Tile, number: Term, each: int) -> tuple[Term, Term, Term]:
    """With `each` items to a row: an item's row in the output and in the tile, and its place in the row."""
    row, place = arith.digits(number, [tile.scratch.rows, each])
    position = arith.digits(tile.code.named("row", row), tile.plan.tile[: tile.scratch.first])
    return tile.destination(position), tile.scratch.address(position), place


def _copy(tile: Tile, target: Term, source: Term, width: int, promised: int = 1) -> None:
    block = tile.loops.block
    lane = block.lane_axis(width, 0)
    block.store(
        replace(tile.store, address=target + lane, value=Load(tile.buffer.dtype, tile.buffer, source + lane)), promised
    )


def _copy_aligned(tile: Tile, member: Term, width: int) -> None:
    each = tile.scratch.run // width
    with _together(tile.loops, member, tile.scratch.rows * each) as number:
        target, source, place = _rows(tile, number, each)
        _copy(tile, target + width * place, source + width * place, width)


def _copy_peeled(tile: Tile, member: Term, width: int) -> None:
    """Aligned words in the middle of each row, then the elements at its two ends, side by side.

    With a halo the middle is whole sectors, and the ends are left to the neighbouring tiles if there are any.
    """
    code, run, place = tile.code, tile.scratch.run, tile.scratch.first
    # Starting at a sector pays too, but narrow elements would leave too many at the ends.
    start_unit = SECTOR // tile.size if tile.plan.halo or tile.size >= WORD else width
    stop_unit = start_unit if tile.plan.halo else width

    def middle_of(target: Term) -> tuple[Term, Term]:
        text = f"-MISALIGNMENT({tile.out} + ({code.index(target)}), {start_unit}) & {start_unit - 1}"
        head = code.define(code.unique("head"), text, 0, start_unit - 1)
        return head, stop_unit * arith.floor_divide(run - head, stop_unit)

    with _together(tile.loops, member, tile.scratch.rows * (run // width)) as number:
        target, source, word = _rows(tile, number, run // width)
        head, length = middle_of(target)
        start = head + width * word
        with code.when(arith.less(width * word, length) if tile.plan.halo else arith.at_most(start + width, run)):
            _copy(tile, target + start, source + start, width, promised=width)
    ends = start_unit + run % stop_unit
    origin, last = tile.origins[place], tile.axes[place].extent - tile.plan.tile[place]
    is_outermost = arith.any_of(arith.at_most(origin, 0), arith.at_most(last, origin)) if tile.plan.halo else arith.TRUE
    with code.when(is_outermost), _together(tile.loops, member, tile.scratch.rows * ends) as number:
        target, source, element = _rows(tile, number, ends)
        head, length = middle_of(target)
        start = arith.choose(arith.less(element, head), element, element + length)
        with code.when(arith.less(start, run)):
            _copy(tile, target + start, source + start, 1)
