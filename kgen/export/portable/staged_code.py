"""Writes the block that fills one tile of a size-generic kernel on a CPU."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from kgen import arith
from kgen.arith import Term, Var
from kgen.codegen.local_tile import TILE_SLOT
from kgen.codegen.numerics.operations import Operations
from kgen.codegen.vector.loads_stores import AccessStyle, MemoryWriter, widest_access
from kgen.codegen.vector.reducer import Reducer
from kgen.codegen.vector.registers import Registers
from kgen.codegen.vector.vectorizer import Vectorizer
from kgen.export.portable.row_interior import interior
from kgen.export.portable.staged_block import Run, StagedBlock, unclamped
from kgen.export.portable.vector_code import KernelNames, Text
from kgen.lowering.nodes import Load, Nest, Node, Rewrite, Store, Substitute
from kgen.schedule.access_analysis import LINE, MOST_LANES
from kgen.targets import CPU

_FAR = 1 << 48
_TESTS = arith.NonNegative, arith.Min, arith.Max, arith.Mod


class StagedCode:
    """The writer of a staged block.

    `names` has the nest's axes. The template numbers them from the output's innermost.
    """

    def __init__(self, staging: StagedBlock, names: KernelNames) -> None:
        self.staging, self.names = staging, names
        self.axes = staging.nest.axes[::-1]
        self.code = Text(names, MOST_LANES)
        self.code.macro_width = 0
        (self.store,) = staging.nest.stores
        sizes = self.store.buffer.dtype.itemsize, staging.source.dtype.itemsize
        widest = widest_access(CPU.vector_bytes, staging.lanes.values(), sizes)
        style = AccessStyle({**names.pointers, TILE_SLOT: "tile"}, frozenset({TILE_SLOT}), widest, MOST_LANES, False)
        self.block = Vectorizer(
            MemoryWriter(Registers(self.code, CPU.vector_bytes), style), names.scalars, Reducer({}, ())
        )
        #: The innermost axes that blocks take whole. They are dense in the tile, and so is the next.
        self.dense: dict[Var, int] = {}
        pitch = 1
        for axis in self.axes:
            self.dense[axis] = pitch
            if not self._is_whole(axis):
                break
            pitch *= axis.extent

    def _is_whole(self, axis: Var) -> bool:
        return self.staging.lanes.get(axis) == axis.length

    def parts(self) -> dict[str, Any]:
        """What `portable_staged.cl.j2` lays out."""
        staging, code = self.staging, self.code
        out, out_rest = arith.grouped(self.store.address, self.axes)
        source, source_rest = arith.grouped(unclamped(staging.source.address, self.axes), self.axes)
        tests = [arith.equal(out[axis], pitch) for axis, pitch in self.dense.items()]
        tests += [arith.at_most(staging.least.get(axis, 1), axis.length) for axis in self.axes]
        conditions = [f"{self.names.variables[stride]} == {value}" for stride, value in staging.strides.items()]
        conditions += [code.condition(test, nested=True) for test in tests if test != arith.TRUE]
        if staging.ragged is not None and staging.ragged.is_open:
            conditions.append(f"({code.index(staging.ragged.length)}) % {LINE // self.store.buffer.dtype.itemsize}")
        rows = [
            [code.index(arith.lift(term)) for term in (axis.length, source.get(axis, 0), out[axis])]
            + [str(staging.least.get(axis, 1)), str(staging.lanes.get(axis, 1)), str(self._is_indexed(axis)).lower()]
            for axis in self.axes
        ]
        starts = [
            f"{self.names.pointers[buffer.slot]}" + f" + ({code.index(rest)})" * (rest != 0)
            for buffer, rest in ((staging.source.buffer, source_rest), (self.store.buffer, out_rest))
        ]
        points = math.prod(staging.lanes.values()) * staging.read.lanes * staging.written.lanes
        runs = [(len(run.axes), run.lanes) for run in (staging.read, staging.written)]
        parts = {
            "conditions": conditions,
            "axes": rows,
            "starts": starts,
            "runs": runs,
            "only_large": staging.ragged is not None,
            "is_looped": self._is_looped(),
            "block_bytes": points * self.store.buffer.dtype.itemsize,
            "terms": code.take(),
        }
        return parts | {"order": [self.axes.index(axis) for axis in reversed(staging.order)]} | self._blocks()

    def _read(self, name: str, text: str) -> Term:
        return self.code.define(self.code.unique(name), text, -_FAR, _FAR)

    def _is_indexed(self, axis: Var) -> bool:
        """Whether blocks need their position on an axis, and not just their offsets."""
        return axis not in self.staging.free and not self._is_whole(axis)

    def _is_looped(self) -> bool:
        """Whether a block is a short loop of vectors, as input and output share their rows."""
        staging, x = self.staging, self.axes[0]
        is_shared = arith.grouped(staging.source.address, self.axes)[0].get(x) == 1
        return is_shared and set(staging.lanes) == {x} <= staging.free and not self._is_whole(x)

    def _interior(self) -> tuple[Nest, Term]:
        """The nest without the tests that tell a block's lanes apart, and where a block may use it."""
        lanes, nest, tests = self.staging.lanes, self.staging.nest, []
        for x in filter(self._is_indexed, self.axes):
            nodes = (node for term in nest.terms for node in arith.subterms(term) if isinstance(node, _TESTS))
            if any(x in found and not found.isdisjoint(lanes) for found in map(arith.variables, nodes)):
                inside = interior(nest, x, [axis for axis in lanes if axis != x])
                if inside.nest.stores != nest.stores:
                    nest = inside.nest
                    tests += [arith.at_most(inside.low, x), arith.at_most(x + lanes.get(x, 1), inside.high)]
        return nest, arith.all_of(*tests)

    def _blocks(self) -> dict[str, str]:
        """What is the same for a tile's blocks, and one block. That is in vectors, unless it meets a border."""
        staging, code, nest, names = self.staging, self.code, self.staging.nest, self.names.variables
        pitches: dict[Var, Term] = dict(self.dense)
        for number, axis in enumerate(self.axes):
            if axis in staging.lanes and axis not in pitches:
                pitches[axis] = self._read(f"{names[axis]}_pitch", f"stage.axes[{number}].pitch")
        is_listed = not staging.free.isdisjoint(staging.source.free)
        moved = self._read("source_start", "stage.source_start") if is_listed else arith.lift(0)
        invariants = code.take()
        if is_listed:
            moved = self._read("source_at", f"{code.index(moved)} + stage.block_sources[block]")
        offsets = moved, self._read("tile_at", "stage.block_places[block]")
        for number, axis in enumerate(self.axes):
            if self._is_indexed(axis):
                code.line(
                    f"const index_t {names[axis]} = stage.axes[{number}].origin + stage.positions[{number}][block];"
                )
        inside, within = self._interior()
        if self._is_looped():
            count, span = staging.lanes[self.axes[0]], self._read("span", "stage.span")

            def vector(along: Term) -> None:
                self._store(nest, (offsets[0] + along, offsets[1] + along), pitches, self.block.lane_axis)

            vector(0)
            with code.loop(code.unique("step"), count, span - count, count) as step:
                vector(step)
            vector(span - count)
        elif within == arith.TRUE:
            self._store(inside, offsets, pitches, self.block.lane_axis)
        else:
            with code.scope(f"if ({code.condition(within)})"):
                self._store(inside, offsets, pitches, self.block.lane_axis)
            with code.scope("else"), ExitStack() as loops:
                self._store(
                    nest, offsets, pitches, lambda n, _: loops.enter_context(code.loop(code.unique("lane"), 0, n))
                )
        return {"invariants": invariants, "block": code.take()}

    def _store(
        self, nest: Nest, offsets: tuple[Term, Term], pitches: dict[Var, Term], expand: Callable[[int, int], Term]
    ) -> None:
        """`expand` gives a term for each of so many points on an axis of some rank: lanes, or a loop."""
        staging, ranks = self.staging, {axis: rank for rank, axis in enumerate(self.axes[::-1])}
        lanes = {axis: expand(count, ranks[axis]) for axis, count in staging.lanes.items()}
        moved, address = offsets
        address += arith.join((arith.multiply(lane, pitches[axis]), 1) for axis, lane in lanes.items())

        def along(run: Run, table: str) -> tuple[Term, Term]:
            first = self._read(f"{table}_first", f"stage.positions[{self.axes.index(run.axes[0])}][block]")
            lane = expand(run.lanes, ranks[run.axes[0]])
            return lane, self.block.looked_up(f"stage.{table}", first, lane, -_FAR, _FAR)

        if staging.written.axes:
            lane, in_source = along(staging.written, "in_source")
            address, moved = address + lane, moved + in_source
        if staging.read.axes:
            lane, in_tile = along(staging.read, "in_tile")
            step = arith.grouped(staging.source.address, self.axes)[0][staging.read.axes[0]]
            address, moved = address + in_tile, moved + arith.multiply(step, lane)

        def shifted(node: Node) -> Node:
            is_source = isinstance(node, Load) and not staging.free.isdisjoint(node.free)
            return node.rebuilt(shifted, lambda term: term + moved) if is_source else node

        value = Rewrite(shifted)(Operations().value(nest.stores[0].value))
        at = {axis: (axis if self._is_indexed(axis) else 0) + lanes.get(axis, 0) for axis in self.axes}
        self.block.store(
            Store(replace(self.store.buffer, slot=TILE_SLOT, space="private"), address, Substitute(at).node(value))
        )
