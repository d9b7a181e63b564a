"""A tile of the output in local memory: blocks fill it, and its rows are then copied out."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Generic, TypeVar

from kgen import arith
from kgen.arith import Term, Var
from kgen.codegen.cpu.gather_prefetch import prefetch_gathered_rows
from kgen.codegen.loops import Body, Loops
from kgen.codegen.vector.partitioning import Partition
from kgen.codegen.vector.versioning import Cursor, write_blocks
from kgen.lowering.nests import Store, Substitute, nonlinear_nodes
from kgen.lowering.nodes import Buffer
from kgen.schedule import LINE, LocalTilePlan, TilePlan

#: The slot that stands for the tile, which is no argument.
TILE_SLOT = -1

_Kind = TypeVar("_Kind", bound=LocalTilePlan, covariant=True)


class LocalTile(Generic[_Kind]):
    """A tile in local memory, and the writer of the blocks that fill it."""

    def __init__(self, loops: Loops[_Kind]) -> None:
        local_layout = loops.plan.local_layout
        self.loops, self.code, self.plan, self.axes, self.local_layout = (
            loops,
            loops.code,
            loops.plan,
            loops.axes,
            local_layout,
        )
        (self.store,) = loops.nest.stores
        self.size = self.store.buffer.dtype.itemsize
        self.buffer = Buffer(
            TILE_SLOT, "tile", self.store.buffer.dtype, (0, local_layout.elements - 1), LINE, True, 0, "local"
        )
        #: The last strip of an axis may repeat its last tile.
        self.count = arith.product(count for _, count in self.plan.exact_levels)
        self.origins: list[Term] = []
        #: How early tiles start on an axis that is shifted, by its place.
        self.early: dict[int, Term] = {}

    def locate(self, number: Term, role: str) -> list[Term]:
        """Where a tile starts. The last on each axis steps back to be whole."""
        levels, places = self.plan.exact_levels, [arith.lift(0)] * len(self.axes)
        for (place, count), digit in zip(levels, self.code.digits(number, [count for _, count in levels])):
            places[place] = arith.multiply(places[place], count) + digit
        origins = []
        for place, (axis, size) in enumerate(zip(self.axes, self.plan.tile)):
            start = places[place] * self.plan.advances[place]
            if place in self.early:
                start = arith.maximum(start - self.early[place], 0)
            origin = arith.minimum(start, axis.length - size)
            if arith.constant(origin) is None:
                name, text = self.code.index_name(axis.name, role), self.code.index(origin, bare=True)
                if axis.is_open:
                    origins.append(self.code.define(name, text, 0, axis.length - size, arith.divisor(origin)))
                    continue
                if place == self.plan.vector_axis and self.plan.lanes[place] == self.plan.vec_size < axis.extent:
                    text = self.code.macro("MIN", self.code.index(start), f"LAST_ACCESSED_X + VEC_SIZE - {size}")
                origin = self.code.define(name, text, *arith.bounds(origin), arith.divisor(origin))
            origins.append(origin)
        return origins

    @cached_property
    def _unnamed(self) -> set[Var]:
        """The axes whose positions get no variable.

        A GPU's positions stay sums where no test or division needs them, so that its trips differ by constants.
        """
        needed = (arith.variables(node) for term in self.loops.nest.terms for node in nonlinear_nodes(term))
        return set(self.axes).difference(*needed) if isinstance(self.plan, TilePlan) else set()

    def blocks(self) -> list[int]:
        return [arith.ceil_div(size, lanes) for size, lanes in zip(self.plan.tile, self.plan.lanes)]

    def fill(self, numbers: dict[int, Term], only: Partition | None = None) -> None:
        """Writes the block that has the given number, within the tile, on each axis.

        On the vector axis, it is known to lie in the partition `only`.
        """
        code, plan = self.code, self.plan
        starts = [origin + plan.lanes[place] * numbers[place] for place, origin in enumerate(self.origins)]
        prefetch_gathered_rows(self.loops.vectorizer, self.loops.nest, plan, starts)
        single: dict[Var, Term] = {}
        cursors, local, pads = [], [], None
        for place, axis in enumerate(self.axes):
            lanes, size, origin, number = plan.lanes[place], plan.tile[place], self.origins[place], numbers[place]
            if lanes == 1:
                local.append(number)
                single[axis] = starts[place] if axis in self._unnamed else code.named(axis.name, starts[place])
            elif size == axis.length:
                local.append(axis)
                cursor = replace(self.loops.cursor(place, number), only=only if place == plan.vector_axis else None)
                if self.local_layout.bank_padding[:2] == (place, lanes):
                    cursor, pads = _with_pads(cursor, number)
                cursors.append(cursor)
            elif axis in self._unnamed:
                local.append(arith.counter(f"{axis.name}#local", size))
                cursors.append(Cursor(axis, place, lanes, companions={axis: starts[place], local[-1]: lanes * number}))
            else:
                local.append(arith.counter(f"{axis.name}#local", size))
                start, name = origin + lanes * number, code.index_name(axis.name)
                text = (
                    self.loops.stepped(place, number) + f" + {code.index(origin)}"
                    if size > lanes
                    else code.index(origin)
                )
                code.declare("index_t", name, text)
                step, is_vector_axis = arith.divisor(start), place == plan.vector_axis
                companions = {local[-1]: lanes * number}
                cursors.append(
                    Cursor(axis, place, lanes, name, False, step, companions=companions, is_vector_axis=is_vector_axis)
                )
        store = Store(self.buffer, self.local_layout.address(local, pads), self.store.value)
        write_blocks(self.loops.vectorizer, Substitute(single).stores((store,)), cursors)

    def destination(self, row: list[Term]) -> Term:
        """The address in the output of a row of the tile, given by its position on the axes before the run."""
        offsets = [*row, *[0] * (len(self.axes) - len(row))]
        return arith.substitute(self.store.address, {a: o + n for a, o, n in zip(self.axes, self.origins, offsets)})

    def is_aligned(self, unit: int) -> bool:
        """Whether every row starts and ends at a multiple of `unit` bytes."""
        plan, at = self.plan, {}
        for place, (axis, size) in enumerate(zip(self.axes, plan.tile)):
            origins = 0 if size == axis.length else math.gcd(plan.advances[place], arith.divisor(axis.length - size))
            at[axis] = axis * (1 if size > 1 and place < self.local_layout.first else origins)
        known = math.gcd(arith.divisor(arith.substitute(self.store.address, at)), self.local_layout.run) * self.size
        return math.gcd(known, self.store.buffer.alignment) % unit == 0

    @property
    def out(self) -> str:
        return self.loops.vectorizer.memory.style.pointers[self.store.buffer.slot]

    def body(self, groups: Term, **parts: object) -> Body:
        kind = self.code.type(self.buffer.dtype, 1, of_tensor=True)
        return Body(groups, {"code": self.code.take(), "local_layout": self.local_layout, "type": kind, **parts})


def _with_pads(cursor: Cursor, number: Term) -> tuple[Cursor, Term]:
    """How many pads lie before each lane of the block of a number, where one follows each block.

    A division of the position would cost instructions at each lane, or give each block a version of its own.
    """
    whole, left = divmod(cursor.axis.extent, cursor.lanes)
    if not left or not cursor.step_back:
        return cursor, number
    lane = arith.counter(f"{cursor.axis.name}#lane", cursor.lanes)
    is_behind = arith.all_of(arith.less(lane, cursor.lanes - left), arith.at_most(whole, number))
    return replace(cursor, companions={lane: arith.lift(0)}), number - arith.choose(is_behind, 1, 0)
