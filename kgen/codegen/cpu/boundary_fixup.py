"""Boundary fix-up: a CPU's blocks take no notice of the border, and its points are then computed again, one by one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from kgen import arith
from kgen.arith import Term
from kgen.codegen.local_tile import LocalTile
from kgen.lowering.interior import Box
from kgen.lowering.nests import Store, Substitute
from kgen.lowering.nodes import Load, Node
from kgen.schedule import AccessAnalysis, StagedPlan


class Border(NamedTuple):
    """What a tile's blocks leave to be fixed up."""

    boxes: Sequence[Box]
    #: Loads of the blocks that may leave their tensors.
    strays: Sequence[Load]
    #: What the nest really stores.
    value: Node


def border_of(analysis: AccessAnalysis, plan: StagedPlan, in_c: Callable[[Node], Node]) -> Border | None:
    """What a plan's blocks leave to be fixed up, if anything."""
    interior = analysis.interior if plan.has_fixup else None
    strays = interior.stray_loads if interior else []
    if plan.transpose and (spare := plan.transpose.loaded - plan.transpose.columns):
        source = (analysis.inside if interior else analysis).dominant_input
        strays.append(Load(source.buffer.dtype, source.buffer, source.address + spare))
    if not interior and not strays:
        return None
    return Border(interior.border if interior else (), strays, in_c(analysis.nest.stores[0].value))


class BoundaryFixup:
    """The writer of the code that fixes up a tile, once the tile has been located."""

    def __init__(self, tile: LocalTile[StagedPlan], border: Border) -> None:
        self.tile, self.border = tile, border
        inside = arith.choose(arith.all_of(*map(self._stays_inside, border.strays)), 1, 0)
        #: Whether the tile's blocks may run. At the very ends of a tensor they would read beyond it.
        self.is_safe = arith.at_most(1, tile.code.named("safe", inside))

    def _stays_inside(self, load: Load) -> Term:
        tile, (low, high) = self.tile, load.buffer.span
        first = arith.substitute(load.address, dict(zip(tile.axes, tile.origins)))
        within = (arith.counter(axis.name, size) for axis, size in tile.plan.box.items())
        back, forth = arith.ends(arith.dot(within, (arith.stride(load.address, axis) for axis in tile.axes)))
        return arith.all_of(arith.at_most(low, first + back), arith.at_most(first + forth, high))

    def write(self) -> None:
        if self.is_safe != arith.TRUE:
            with self.tile.code.when(arith.negate(self.is_safe)):
                self._compute({})
        for box in self.border.boxes:
            self._compute(box)

    def _compute(self, box: Box) -> None:
        """The points of the tile that lie in a box."""
        tile, code = self.tile, self.tile.code
        at, local = {}, {}
        with code.scope(), ExitStack() as stack:
            sides = zip(tile.axes, tile.origins, tile.plan.tile)
            for axis, origin, size in sorted(sides, key=lambda side: side[0] not in box):
                wanted = box.get(axis)
                if wanted is not None and len(wanted) == 1:
                    stack.enter_context(code.when(arith.within(wanted.start - origin, size)))
                    at[axis] = arith.lift(wanted.start)
                else:
                    start, stop = (0, axis.length) if wanted is None else (wanted.start, wanted.stop)
                    start, stop = arith.maximum(origin, start), arith.minimum(origin + size, stop)
                    at[axis] = stack.enter_context(code.loop(code.index_name(axis.name), start, stop))
                local[axis] = at[axis] - origin
            address = tile.local_layout.address([local[axis] for axis in tile.axes])
            tile.loops.vectorizer.store(Store(tile.buffer, address, Substitute(at).node(self.border.value)))
