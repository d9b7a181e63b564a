"""The CPU's staged kernel, a pipeline: while one tile is computed, the next is fetched and the last is written out.

A core has few requests in flight, so reading, shuffling and writing in turn would leave memory idle most of the time.
The fetching and writing are cut into small shares, and spread evenly between the blocks.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from kgen import arith
from kgen.arith import Term
from kgen.codegen.code import Code, digits
from kgen.codegen.fetching import Fetcher
from kgen.codegen.runs import fill_runs
from kgen.codegen.shapes import Body, Loops
from kgen.codegen.staging import Tile
from kgen.lowering.accesses import Access
from kgen.lowering.nodes import points
from kgen.plan import LINE, Shift

# Lines in one share: enough to pay for finding its address, and too few to fill the core's queues.
_SHARE = 8


def pipeline(loops: Loops, source: Access) -> Body:
    tile, code, plan = Tile(loops), loops.code, loops.plan
    scratch = tile.scratch
    count, blocks = math.prod(plan.tiles), plan.turn.trips(plan.tile) if plan.turn else tile.blocks()
    kind = code.type(tile.buffer.dtype, 1, of_tensor=True)
    # A row has this many whole lines at most; its partial lines go with its first and last shares.
    lines = scratch.run * tile.size // LINE
    shares = max(round(lines / _SHARE), 1)
    writer = _Writer(tile, shares)
    code.line(f"global {kind} *pending_at = 0; /* Where the tile that waits in `pending` belongs. */")
    if not writer.is_aligned:
        code.line("int pending_ends = 0; /* Whether its rows write their first (1) and last (2) partial lines. */")
    if plan.shift:
        tile.early = _early(loops, source, plan.shift)
    with ExitStack() as outer:
        number = loops.repeated(outer, "tile_number", count)
        tile.origins = tile.locate(number, "origin")
        code.line(f"global {kind} *const tile_at = {tile.out} + ({code.index(tile.destination([]))});")
        if not writer.is_aligned:
            code.line(f"const int ends = {writer.ends()};")
        fetcher = Fetcher(tile, source, plan.lookahead, number) if plan.lookahead else None
        code.line("index_t written = 0, write_credit = 0;")
        with code.scope(), ExitStack() as stack:
            numbers: dict[int, Term] = {}
            level, batch = _pace(tile, blocks, max(tile.size, source.bytes // points(tile.axes)))
            for place in plan.order[:level]:
                numbers[place] = loops.each(stack, place, 0, blocks[place])
            cut = plan.order[level]
            batches = -(-blocks[cut] // batch)
            first = batch * stack.enter_context(code.loop(code.unique("batch"), 0, batches))
            turns = batches * math.prod(blocks[place] for place in plan.order[:level])
            if fetcher:
                with _paced(code, "fetched", "fetch_credit", fetcher.count, turns) as share:
                    fetcher.fetch(share)
            with _paced(code, "written", "write_credit", writer.count, turns, "pending_at") as share:
                writer.write(share, is_last=False)
            if blocks[cut] % batch:
                numbers[cut] = loops.each(stack, cut, first, arith.minimum(first + batch, blocks[cut]))
            else:
                numbers[cut] = first + loops.each(stack, cut, 0, batch)
            for place in plan.order[level + 1 :]:
                numbers[place] = loops.each(stack, place, 0, blocks[place])
            if plan.turn:
                fill_runs(tile, plan.turn, source, numbers)
            else:
                tile.fill(numbers)
        if scratch.piece:
            code.line("join_pieces((local uchar *)tile);")
        code.line(f"local {kind} *const filled = tile;")
        code.line("tile = pending;")
        code.line("pending = filled;")
        code.line("pending_at = tile_at;")
        if not writer.is_aligned:
            code.line("pending_ends = ends;")
    with code.scope(), code.loop("written", 0, writer.count) as share:
        writer.write(share, is_last=True)
    loops.block.memory.widths["store"].add(32)
    return tile.body(
        -(-count // plan.repeat),
        aligned=writer.is_aligned,
        size=tile.size,
        shares=shares,
        share_bytes=-(-lines // shares) * LINE,
    )


def _early(loops: Loops, source: Access, shift: Shift) -> Term:
    """How many points of an axis the input starts into a line."""
    code, pointer = loops.code, loops.block.memory.style.pointers[source.buffer.slot]
    first = code.index(source.at({}))
    step = arith.coefficient(source.address, loops.axes[shift.place])
    text = f"(index_t)(((size_t){pointer} / sizeof *{pointer} + ({first})) / {step} % {shift.period})"
    return code.define(code.unique("early"), text, 0, shift.period - 1)


def _pace(tile: Tile, blocks: list[int], point_bytes: int) -> tuple[int, int]:
    """The loop, and how many of its trips, that compute about one share: small blocks do not each pay for pacing."""
    order, turn = tile.plan.order, tile.plan.turn
    size = (turn.columns * turn.rows if turn else math.prod(tile.plan.lanes)) * point_bytes
    for level in reversed(range(len(order))):
        wanted, trips = max(round(_SHARE * LINE / size), 1), blocks[order[level]]
        if trips >= 2 * wanted or level == 0:
            even = [n for n in range(wanted, 2 * wanted) if trips % n == 0]
            return level, min(even[0] if even else wanted, trips)
        size *= trips
    raise AssertionError("a staged nest has an axis")


@contextmanager
def _paced(code: Code, done: str, credit: str, shares: int, turns: int, only_if: str = "") -> Iterator[Term]:
    """The shares that fall due at one of `turns` turns; after the last, all are done."""
    code.allow_for(shares * turns)
    test = f"{credit} >= {turns}" + f" && {only_if}" * bool(only_if)
    with code.scope(f"for ({credit} += {shares}; {test}; {credit} -= {turns}, ++{done})"):
        yield code.variable(done, 0, shares - 1) if shares > 1 else arith.lift(0)


class _Writer:
    def __init__(self, tile: Tile, shares: int) -> None:
        self.tile, self.shares, self.is_aligned = tile, shares, tile.is_aligned(LINE)
        self.count = tile.scratch.rows * shares
        rows = [(axis, size) for axis, size in zip(tile.axes, tile.plan.tile[: tile.scratch.first]) if size > 1]
        self.sizes = [size for _, size in rows]
        self.steps = [arith.coefficient(tile.store.address, axis) for axis, _ in rows]

    def ends(self) -> str:
        """With a halo, a partial line is left to the neighbouring tile, if there is one."""
        tile, first = self.tile, self.tile.scratch.first
        if not tile.plan.halo:
            return "3"
        origin, last = tile.code.index(tile.origins[first]), tile.axes[first].extent - tile.plan.tile[first]
        return f"({origin} == 0) + 2 * ({origin} == {last})"

    def write(self, number: Term, is_last: bool) -> None:
        code, scratch = self.tile.code, self.tile.scratch
        row, share = digits(number, [scratch.rows, self.shares])
        to, part = code.index(arith.join(zip(digits(row, self.sizes), self.steps))), code.index(share)
        source = f"(local const uchar *)(pending + {code.index(row * (scratch.elements // scratch.rows))})"
        if not self.is_aligned and not is_last:
            code.line(f"fetch_ends((size_t)(tile_at + ({to})), {part}, ends);")
        ends = "" if self.is_aligned else ", pending_ends"
        code.line(f"write_share((global uchar *)(pending_at + ({to})), {source}, {part}{ends});")
