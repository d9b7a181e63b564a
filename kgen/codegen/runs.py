"""Fills a staged tile with blocks whose lanes run across several axes."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence

from kgen import arith
from kgen.arith import Term
from kgen.codegen.staging import Tile
from kgen.lowering.accesses import Access
from kgen.lowering.nodes import Load, Rewrite, Store, Substitute
from kgen.plan import Turn


def fill_runs(tile: Tile, turn: Turn, source: Access, numbers: Mapping[int, Term]) -> None:
    code, block, sizes = tile.code, tile.loops.block, tile.plan.tile
    steps = [arith.coefficient(source.address, axis) for axis in tile.axes]

    def along(name: str, places: Sequence[int], lanes: int, rank: int, strides: Sequence[int]) -> tuple[Term, Term]:
        """The lanes' positions in a run, and how far they lie along `strides`, which belong to the other side."""
        offsets = ([n * strides[place] for n in range(sizes[place])] for place in reversed(places))
        table, lane = tuple(map(sum, itertools.product(*offsets))), block.lane_axis(lanes, rank)
        first = code.named(name, arith.minimum(lanes * numbers[places[0]], max(len(table) - lanes, 0)))
        if len(places) > 1 and lanes < len(table):
            code.helpers["table", f"{name}_offsets", table] = None
            return first + lane, block.looked_up(f"{name}_offsets", first, lane, min(table), max(table))
        if len(places) == 1 and not turn.is_ragged:
            return first + lane, table[1] * (first + lane)
        # Spare lanes repeat those half a block before them, and so share their first shuffles.
        own = [table[n if n < len(table) else n - lanes // 2] for n in range(lanes)]
        return first + lane, table[1] * first + block.listed([f"({n})" for n in own], lane, min(own), max(own))

    row, in_input = along("row", turn.written, turn.stored, 1, steps)
    column, in_tile = along("col", turn.read, turn.columns, 0, tile.scratch.strides)
    local = [0 if place in turn.read + turn.written else numbers[place] for place in range(len(sizes))]
    at = Substitute(
        {axis: code.named(axis.name, origin + n) for axis, origin, n in zip(tile.axes, tile.origins, local)}
    )
    old = Load(source.buffer.dtype, source.buffer, source.address)
    new = Load(old.dtype, old.buffer, old.address + steps[turn.read[0]] * column + in_input)
    block.slack[at.node(new)] = turn.loaded - turn.columns
    value = at.node(Rewrite(lambda node: new if node is old else node)(tile.store.value))
    block.store(Store(tile.buffer, tile.scratch.address(local) + in_tile + row, value))
