"""Writes the loops and the block that fill one tile of a size-generic kernel on a CPU."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind.intervals import grouped
from kgen.codegen.block import Block
from kgen.codegen.memory import Memory, Style, widest_access
from kgen.codegen.operations import Operations
from kgen.codegen.reductions import Reducer
from kgen.codegen.registers import Registers
from kgen.codegen.staging import TILE_SLOT
from kgen.generic.blocks import Names, Text
from kgen.generic.interior import interior
from kgen.generic.space import Space
from kgen.generic.staging import Run, Staging
from kgen.lowering.nodes import Load, Nest, Node, Rewrite, Store, Substitute
from kgen.plan.survey import MOST_LANES
from kgen.target import CPU

_FAR = 1 << 48


class StagedCode:
    """`names` has the nest's axes. The template numbers them from the output's innermost."""

    def __init__(self, staging: Staging, space: Space, names: Names) -> None:
        self.staging, self.space, self.names = staging, space, names
        self.axes = staging.nest.axes[::-1]
        self.code = Text(names, MOST_LANES)
        self.code.macro_width = 0
        (self.store,) = staging.nest.stores
        sizes = self.store.buffer.dtype.itemsize, staging.source.dtype.itemsize
        widest = widest_access(CPU.vector_bytes, staging.lanes.values(), sizes)
        style = Style({**names.pointers, TILE_SLOT: "tile"}, frozenset({TILE_SLOT}), widest, MOST_LANES, False)
        self.block = Block(Memory(Registers(self.code, shuffle_networks=True), style), names.scalars, Reducer({}))
        #: The innermost axes that blocks take whole. They are dense in the tile, and so is the next.
        self.dense: dict[Var, int] = {}
        pitch = 1
        for axis in self.axes:
            self.dense[axis] = pitch
            if not self._is_whole(axis):
                break
            pitch *= axis.extent

    def _is_whole(self, axis: Var) -> bool:
        return self.staging.lanes.get(axis) == self.space.extents[axis]

    def parts(self) -> dict[str, Any]:
        """What `generic_staged.cl.j2` lays out."""
        staging, code, extents = self.staging, self.code, self.space.extents
        out, out_rest = grouped(self.store.address, self.axes)
        source, source_rest = grouped(_unclamped(staging.source.address, self.axes), self.axes)
        tests = [arith.equal(out[axis], pitch) for axis, pitch in self.dense.items()]
        tests += [arith.at_most(staging.least.get(axis, 1), extents[axis]) for axis in self.axes]
        conditions = [f"{self.names.variables[stride]} == {value}" for stride, value in staging.strides.items()]
        conditions += [code.condition(test, nested=True) for test in tests if test != arith.TRUE]
        rows = [
            [code.index(arith.lift(term)) for term in (extents[axis], source.get(axis, 0), out[axis])]
            + [str(staging.least.get(axis, 1)), str(staging.lanes.get(axis, 1))]
            for axis in self.axes
        ]
        starts = [
            f"{self.names.pointers[buffer.slot]}" + f" + ({code.index(rest)})" * (rest != 0)
            for buffer, rest in ((staging.source.buffer, source_rest), (self.store.buffer, out_rest))
        ]
        runs = [(len(run.axes), run.lanes) for run in (staging.read, staging.written)]
        parts = {"conditions": conditions, "axes": rows, "starts": starts, "runs": runs, "terms": code.take()}
        self._loops()
        return parts | {"order": [self.axes.index(axis) for axis in reversed(staging.order)], "loops": code.take()}

    def _read(self, name: str, field: str) -> Term:
        return self.code.define(self.code.unique(name), f"stage.{field}", -_FAR, _FAR)

    def _loops(self) -> None:
        staging, code, names = self.staging, self.code, self.names.variables
        runs = {run.axes[0]: run for run in (staging.read, staging.written) if run.axes}
        counts, origins, pitches = {}, {}, dict[Var, Term](self.dense)
        for number, axis in enumerate(self.axes):
            if not self._is_whole(axis):
                counts[axis] = self._read(f"{names[axis]}_count", f"axes[{number}].count")
                origins[axis] = self._read(f"{names[axis]}_origin", f"axes[{number}].origin")
            if axis not in pitches and axis not in runs:
                pitches[axis] = self._read(f"{names[axis]}_pitch", f"axes[{number}].pitch")
        local: dict[Var, Term] = {}
        with ExitStack() as stack:
            for axis in (axis for axis in staging.order if axis in counts):
                lanes = runs[axis].lanes if axis in runs else staging.lanes.get(axis, 1)
                local[axis] = stack.enter_context(code.loop(code.unique(f"{names[axis]}_step"), 0, counts[axis], lanes))
                if lanes > 1:
                    text = f"MIN({code.index(local[axis])}, {code.index(counts[axis] - lanes)})"
                    local[axis] = code.define(code.unique(f"{names[axis]}_start"), text, 0, _FAR)
                at = origins[axis] if axis in runs else origins[axis] + local[axis]
                code.line(f"const index_t {names[axis]} = {code.index(at)};")
            code.line("if (--due == 0)")
            code.line("    due = keep_pace(&stage);")
            self._blocks(local, pitches)

    def _blocks(self, local: dict[Var, Term], pitches: dict[Var, Term]) -> None:
        """In vectors, unless the block meets a border."""
        staging, code, nest = self.staging, self.code, self.staging.nest
        cut = [axis for axis in self.axes if axis in staging.lanes and axis in local]
        insides = ((x, interior(nest, x, [axis for axis in staging.lanes if axis != x], self.space)) for x in cut)
        bordered = next(((x, inside) for x, inside in insides if inside.nest.stores != nest.stores), None)
        if bordered is None:
            self._store(nest, local, pitches, self.block.lane_axis)
            return
        x, inside = bordered
        within = arith.all_of(arith.at_most(inside.low, x), arith.at_most(x + staging.lanes[x], inside.high))
        with code.scope(f"if ({code.condition(within)})"):
            self._store(inside.nest, local, pitches, self.block.lane_axis)
        with code.scope("else"), ExitStack() as stack:
            self._store(nest, local, pitches, lambda n, _: stack.enter_context(code.loop(code.unique("lane"), 0, n)))

    def _store(
        self, nest: Nest, local: dict[Var, Term], pitches: dict[Var, Term], spread: Callable[[int, int], Term]
    ) -> None:
        """`spread` gives a term for each of so many points on an axis of some rank: lanes, or a loop."""
        staging, ranks = self.staging, {axis: rank for rank, axis in enumerate(self.axes[::-1])}
        lanes = {axis: spread(count, ranks[axis]) for axis, count in staging.lanes.items()}
        firsts = {run.axes[0] for run in (staging.read, staging.written) if run.axes}
        own = (axis for axis in self.axes if axis not in firsts)
        address = arith.join((arith.multiply(local.get(a, 0) + lanes.get(a, 0), pitches[a]), 1) for a in own)

        def along(run: Run, table: str) -> tuple[Term, Term]:
            first, lane = local[run.axes[0]], spread(run.lanes, ranks[run.axes[0]])
            return first + lane, self.block.looked_up(f"stage.{table}", first, lane, -_FAR, _FAR)

        moved = arith.lift(0)
        if staging.written.axes:
            row, moved = along(staging.written, "in_source")
            address += row
        if staging.read.axes:
            column, in_tile = along(staging.read, "in_tile")
            step = grouped(staging.source.address, self.axes)[0][staging.read.axes[0]]
            address, moved = address + in_tile, moved + arith.multiply(step, column)

        def shifted(node: Node) -> Node:
            is_source = isinstance(node, Load) and not firsts.isdisjoint(node.free)
            return Load(node.dtype, node.buffer, node.address + moved) if is_source else node  # type: ignore[attr-defined]

        value = Rewrite(shifted)(Operations().value(nest.stores[0].value))
        value = Substitute({axis: axis + lane if axis in local else lane for axis, lane in lanes.items()}).node(value)
        self.block.store(Store(replace(self.store.buffer, slot=TILE_SLOT, space="private"), address, value))


def _unclamped(address: Term, axes: tuple[Var, ...]) -> Term:
    """About where an address is, for fetching ahead: each clamp gives way to its side that moves most."""

    def rule(node: Term) -> Term:
        if isinstance(node, arith.Min | arith.Max | arith.Choice):
            return max(node.args[-2:], key=lambda arm: len(arith.variables(arm).intersection(axes)))
        return node

    return arith.transformed(address, rule)
