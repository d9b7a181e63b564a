"""Fills a staged tile with in-register transposes, whose lanes may run across several axes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from functools import reduce

from kgen import arith
from kgen.arith import Term
from kgen.codegen.local_tile import LocalTile
from kgen.lowering.accesses import Access
from kgen.lowering.nests import Rewrite, Store, Substitute
from kgen.lowering.nodes import Load
from kgen.schedule import RegisterTranspose, StagedPlan


def _table(tile: LocalTile[StagedPlan], places: Sequence[int], strides: Sequence[Term]) -> tuple[Term, ...]:
    """How far each point of a run lies along `strides`."""
    offsets = ([n * strides[place] for n in range(tile.plan.tile[place])] for place in reversed(places))
    return tuple(arith.plain(sum(offset)) for offset in itertools.product(*offsets))


def _offset(tile: LocalTile[StagedPlan], places: Sequence[int], strides: Sequence[Term], point: Term) -> Term:
    """An entry of that table."""
    digits = arith.digits(point, [tile.plan.tile[place] for place in reversed(places)])
    return arith.dot(digits, [strides[place] for place in reversed(places)])


def fill_row_table(tile: LocalTile[StagedPlan], transpose: RegisterTranspose, source: Access) -> None:
    """Writes the code in which a work-item works out the table of its rows, where the input's strides are open."""
    code, steps = tile.code, [arith.stride(source.address, axis) for axis in tile.axes]
    table = _table(tile, transpose.written, steps)
    if len(transpose.written) > 1 and transpose.stored < len(table) and any(map(arith.has_sizes, table)):
        code.line(f"index_t row_offsets[{len(table)}];")
        with code.loop(code.unique("entry"), 0, len(table)) as entry:
            code.line(
                f"row_offsets[{code.index(entry)}] = {code.index(_offset(tile, transpose.written, steps, entry))};"
            )


def fill_runs(
    tile: LocalTile[StagedPlan], transpose: RegisterTranspose, source: Access, numbers: Mapping[int, Term]
) -> None:
    code, vectorizer, sizes = tile.code, tile.loops.vectorizer, tile.plan.tile
    steps = [arith.stride(source.address, axis) for axis in tile.axes]

    def along(name: str, places: Sequence[int], lanes: int, rank: int, strides: Sequence[Term]) -> tuple[Term, Term]:
        """The lanes' positions in a run, and how far they lie along `strides`, which belong to the other side."""
        table, lane = _table(tile, places, strides), vectorizer.lane_axis(lanes, rank)
        first = code.named(name, arith.minimum(lanes * numbers[places[0]], max(len(table) - lanes, 0)))
        if len(places) > 1 and lanes < len(table):
            if not any(map(arith.has_sizes, table)):
                code.helpers["table", f"{name}_offsets", table] = None
            ends = arith.ends(
                arith.dot((arith.counter(f"p{p}", sizes[p]) for p in places), (strides[p] for p in places))
            )
            return first + lane, vectorizer.looked_up(f"{name}_offsets", first, lane, *ends)
        if len(places) == 1 and not transpose.is_ragged:
            return first + lane, arith.multiply(table[1], first + lane)
        # Spare lanes repeat those half a block before them, and so share their first shuffles.
        own = [table[n if n < len(table) else n - lanes // 2] for n in range(lanes)]
        low, high = (arith.plain(reduce(extreme, own)) for extreme in (arith.minimum, arith.maximum))
        listed = vectorizer.listed([code.expression(n).parenthesized() for n in own], lane, low, high)
        return first + lane, arith.multiply(table[1], first) + listed

    row, in_input = along("row", transpose.written, transpose.stored, 1, steps)
    column, in_tile = along("col", transpose.read, transpose.columns, 0, tile.local_layout.strides)
    local = [0 if place in transpose.read + transpose.written else numbers[place] for place in range(len(sizes))]
    at = Substitute(
        {axis: code.named(axis.name, origin + n) for axis, origin, n in zip(tile.axes, tile.origins, local)}
    )
    old = Load(source.buffer.dtype, source.buffer, source.address)
    new = Load(old.dtype, old.buffer, old.address + steps[transpose.read[0]] * column + in_input)
    vectorizer.slack[at.node(new)] = transpose.loaded - transpose.columns
    value = at.node(Rewrite(lambda node: new if node is old else node)(tile.store.value))
    vectorizer.store(Store(tile.buffer, tile.local_layout.address(local) + in_tile + row, value))
