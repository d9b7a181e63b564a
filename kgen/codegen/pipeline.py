"""The CPU's staged kernel, a pipeline: while one tile is computed, the next is fetched and the last is written out.

A core has few requests in flight, so reading, shuffling and writing in turn would leave memory idle most of the time.
The fetching and writing are cut into small shares, and spread evenly between the blocks.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from kgen import arith
from kgen.arith import Term
from kgen.codegen.code import Code
from kgen.codegen.draining import Drain
from kgen.codegen.fetching import Fetcher
from kgen.codegen.patching import Border, Patcher
from kgen.codegen.refetching import Refetcher
from kgen.codegen.runs import fill_row_table, fill_runs
from kgen.codegen.shapes import Body, Loops
from kgen.codegen.staging import Tile
from kgen.lowering.accesses import Access
from kgen.lowering.nodes import points
from kgen.plan import LINE, Shift, StagedPlan


def pipeline(loops: Loops[StagedPlan], source: Access, fetched: Sequence[Access], border: Border | None) -> Body:
    """The body of a staged kernel.

    `fetched` has a load for each lookahead. With a `border`, the nest of `loops` is only the interior.
    """
    tile, code, plan = Tile(loops), loops.code, loops.plan
    scratch = tile.scratch
    count, blocks = tile.count, plan.turn.trips(plan.tile) if plan.turn else tile.blocks()
    kind = code.type(tile.buffer.dtype, 1, of_tensor=True)
    drain = Drain(tile)
    code.line(f"global {kind} *pending_at = 0; /* Where the tile that waits in `pending` belongs. */")
    if not drain.is_aligned:
        code.line("int pending_ends = 0;")
    if plan.shift:
        tile.early[plan.shift.place] = _early(loops, source, plan.shift)
    if plan.turn:
        fill_row_table(tile, plan.turn, source)
    repeats = [Refetcher(code, ahead.delays) for ahead in plan.lookaheads]
    with ExitStack() as outer:
        number = loops.repeated(outer, "tile_number", count, plan.repeat)
        tile.origins = tile.locate(number, "origin")
        code.line(f"global {kind} *const tile_at = {tile.out} + ({code.index(tile.destination([]))});")
        if not drain.is_aligned:
            code.line(f"const int ends = {drain.ends(number)};")
        fetchers = [
            Fetcher(tile, read, ahead, number, again) for read, ahead, again in zip(fetched, plan.lookaheads, repeats)
        ]
        patcher = Patcher(tile, border) if border else None
        code.line("index_t written = 0, write_credit = 0;")
        with code.scope(), ExitStack() as stack:
            numbers: dict[int, Term] = {}
            level, batch = _pace(tile, blocks, max(tile.size, source.bytes // points(tile.axes)))
            for place in plan.order[:level]:
                numbers[place] = loops.each(stack, place, 0, blocks[place])
            cut = plan.order[level]
            batches = arith.ceil_div(blocks[cut], batch)
            first = batch * stack.enter_context(code.loop(code.unique("batch"), 0, batches))
            turns = batches * math.prod(blocks[place] for place in plan.order[:level])
            for fetcher in fetchers:
                with _paced(code, fetcher.done, fetcher.credit, fetcher.count, turns) as share:
                    fetcher.fetch(share)
            with _paced(code, "written", "write_credit", drain.count, turns, "pending_at") as share:
                drain.write(share, number)
            if patcher:
                stack.enter_context(code.when(patcher.is_safe))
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
        if patcher:
            patcher.patch()
        if scratch.piece:
            code.line("join_pieces((local uchar *)tile);")
        code.line(f"local {kind} *const filled = tile;")
        code.line("tile = pending;")
        code.line("pending = filled;")
        code.line("pending_at = tile_at;")
        if not drain.is_aligned:
            code.line("pending_ends = ends;")
    with code.scope(), code.loop("written", 0, drain.count) as share:
        drain.write(share, None)
    loops.block.memory.widths["store"].add(drain.store_bytes)
    return tile.body(arith.ceil_div(count, plan.repeat), drain=drain, size=tile.size)


def _early(loops: Loops[StagedPlan], source: Access, shift: Shift) -> Term:
    """How many points of an axis the input starts into a line."""
    code, pointer = loops.code, loops.block.memory.style.pointers[source.buffer.slot]
    first = code.index(source.at({}))
    step = arith.coefficient(source.address, loops.axes[shift.place])
    text = f"(index_t)(((size_t){pointer} / sizeof *{pointer} + ({first})) / {step} % {shift.period})"
    return code.define(code.unique("early"), text, 0, shift.period - 1)


def _pace(tile: Tile[StagedPlan], blocks: list[int], point_bytes: int) -> tuple[int, int]:
    """The loop, and how many of its trips, that compute one batch: small blocks do not each pay for pacing."""
    order, turn = tile.plan.order, tile.plan.turn
    size = (turn.columns * turn.rows if turn else math.prod(tile.plan.lanes)) * point_bytes
    for level in reversed(range(len(order))):
        wanted, trips = max(round(tile.plan.batch * LINE / size), 1), blocks[order[level]]
        if trips >= 2 * wanted or level == 0:
            even = [n for n in range(wanted, 2 * wanted) if trips % n == 0]
            return level, min(even[0] if even else wanted, trips)
        size *= trips
    raise AssertionError("a staged nest has an axis")


@contextmanager
def _paced(code: Code, done: str, credit: str, shares: Term, turns: int, only_if: str = "") -> Iterator[Term]:
    """The shares that fall due at one of `turns` turns; after the last, all are done."""
    code.allow_for(shares * turns)
    test = f"{credit} >= {turns}"
    if only_if:
        test += f" && {only_if}"
    with code.scope(f"for ({credit} += {code.index(shares)}; {test}; {credit} -= {turns}, ++{done})"):
        yield code.variable(done, 0, shares - 1) if shares != 1 else arith.lift(0)
