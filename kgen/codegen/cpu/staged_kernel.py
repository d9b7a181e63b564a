"""The CPU's staged kernel, double-buffered: one tile is computed while the last is written back.

A core has few requests in flight, so reading, shuffling and writing in turn would leave memory idle most of the time.
Software pipelining overlaps them: the prefetches for coming tiles and the non-temporal stores of the last are cut into
small shares, and spread evenly between the blocks.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from kgen import arith
from kgen.arith import Term
from kgen.codegen.c.code import Code
from kgen.codegen.cpu.boundary_fixup import Border, BoundaryFixup
from kgen.codegen.cpu.prefetch_retry import PrefetchRetry
from kgen.codegen.cpu.prefetcher import Prefetcher
from kgen.codegen.cpu.transpose_fill import fill_row_table, fill_runs
from kgen.codegen.cpu.write_back import WriteBack
from kgen.codegen.local_tile import LocalTile
from kgen.codegen.loops import Body, Loops
from kgen.lowering.accesses import Access
from kgen.lowering.nests import points
from kgen.schedule import LINE, Shift, StagedPlan


def staged_kernel(
    loops: Loops[StagedPlan], source: Access, prefetched: Sequence[Access], border: Border | None
) -> Body:
    """The body of a staged kernel.

    `prefetched` has a load for each prefetch schedule. With a `border`, the nest of `loops` is only the interior.
    """
    tile, code, plan = LocalTile(loops), loops.code, loops.plan
    local_layout = tile.local_layout
    count, blocks = tile.count, plan.transpose.trips(plan.tile) if plan.transpose else tile.blocks()
    kind = code.type(tile.buffer.dtype, 1, of_tensor=True)
    write_back = WriteBack(tile)
    code.line(f"global {kind} *pending_at = 0; /* Where the tile that waits in `pending` belongs. */")
    if not write_back.is_aligned:
        code.line("int pending_ends = 0;")
    if plan.shift:
        tile.early[plan.shift.place] = _early(loops, source, plan.shift)
    if plan.transpose:
        fill_row_table(tile, plan.transpose, source)
    repeats = [PrefetchRetry(code, ahead.delays) for ahead in plan.prefetch_schedules]
    with ExitStack() as outer:
        number = loops.repeated(outer, "tile_number", count, plan.repeat)
        tile.origins = tile.locate(number, "origin")
        code.line(f"global {kind} *const tile_at = {tile.out} + ({code.index(tile.destination([]))});")
        if not write_back.is_aligned:
            code.line(f"const int ends = {write_back.ends(number)};")
        prefetchers = [
            Prefetcher(tile, read, ahead, number, again)
            for read, ahead, again in zip(prefetched, plan.prefetch_schedules, repeats)
        ]
        fixup = BoundaryFixup(tile, border) if border else None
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
            for prefetcher in prefetchers:
                with _paced(code, prefetcher.done, prefetcher.credit, prefetcher.count, turns) as share:
                    prefetcher.prefetch(share)
            with _paced(code, "written", "write_credit", write_back.count, turns, "pending_at") as share:
                write_back.write(share, number)
            if fixup:
                stack.enter_context(code.when(fixup.is_safe))
            if blocks[cut] % batch:
                numbers[cut] = loops.each(stack, cut, first, arith.minimum(first + batch, blocks[cut]))
            else:
                numbers[cut] = first + loops.each(stack, cut, 0, batch)
            for place in plan.order[level + 1 :]:
                numbers[place] = loops.each(stack, place, 0, blocks[place])
            if plan.transpose:
                fill_runs(tile, plan.transpose, source, numbers)
            else:
                tile.fill(numbers)
        if fixup:
            fixup.write()
        if local_layout.segment:
            code.line("join_segments((local uchar *)tile);")
        code.line(f"local {kind} *const filled = tile;")
        code.line("tile = pending;")
        code.line("pending = filled;")
        code.line("pending_at = tile_at;")
        if not write_back.is_aligned:
            code.line("pending_ends = ends;")
    with code.scope(), code.loop("written", 0, write_back.count) as share:
        write_back.write(share, None)
    loops.vectorizer.memory.widths["store"].add(write_back.store_bytes)
    return tile.body(arith.ceil_div(count, plan.repeat), write_back=write_back, size=tile.size)


def _early(loops: Loops[StagedPlan], source: Access, shift: Shift) -> Term:
    """How many points of an axis the input starts into a line."""
    code, pointer = loops.code, loops.vectorizer.memory.style.pointers[source.buffer.slot]
    first = code.index(source.at({}))
    step = arith.coefficient(source.address, loops.axes[shift.place])
    text = f"(index_t)(((size_t){pointer} / sizeof *{pointer} + ({first})) / {step} % {shift.period})"
    return code.define(code.unique("early"), text, 0, shift.period - 1)


def _pace(tile: LocalTile[StagedPlan], blocks: list[int], point_bytes: int) -> tuple[int, int]:
    """The loop, and how many of its trips, that compute one batch: small blocks do not each pay for pacing."""
    order, transpose = tile.plan.order, tile.plan.transpose
    size = (transpose.columns * transpose.rows if transpose else math.prod(tile.plan.lanes)) * point_bytes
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
