"""Which work-item computes which block of a plan. It restates, in numbers, what `kgen.codegen` writes as loops."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kgen import arith
from kgen.codegen.gpu.tile_kernel import separate_partitions
from kgen.program import Launch
from kgen.schedule import LocalTilePlan, Plan, RowPlan, ScanPlan, StagedPlan, StreamPlan, TilePlan


@dataclass(frozen=True)
class Side:
    """What one block covers on one axis."""

    start: int
    stop: int
    tile: int
    #: The block's number within its tile.
    within: int
    #: It starts early, so as to be whole, and computes some points again.
    steps_back: bool


def _flat(digits: Iterable[tuple[int, int]]) -> int:
    number = 0
    for digit, base in digits:
        number = number * base + digit
    return number


def _tile_number(plan: LocalTilePlan, block: Sequence[Side]) -> int:
    """The number of a block's tile."""
    left, digits = [side.tile for side in block], []
    for place, count in reversed(plan.levels):
        left[place], digit = divmod(left[place], count)
        digits.append((digit, count))
    return _flat(reversed(digits))


class Assignment:
    def __init__(self, launch: Launch) -> None:
        plan: Plan = launch.plan
        self.plan, self._nest = plan, launch.nest
        self._partitions = (
            [partition for partition in separate_partitions(plan, launch.nest) if partition]
            if isinstance(plan, TilePlan)
            else []
        )
        self.places = range(len(plan.axes))
        #: On each axis: the blocks in a tile, the blocks in all, and the tiles.
        self.each = [arith.ceil_div(size, lanes) for size, lanes in zip(plan.tile, plan.lanes)]
        self.counts = [self._count(place) for place in self.places]
        self.tiles = [arith.ceil_div(count, each) for count, each in zip(self.counts, self.each)]

    def _count(self, place: int) -> int:
        plan, lanes = self.plan, self.plan.lanes[place]
        if isinstance(plan, LocalTilePlan):
            return plan.tiles[place] * self.each[place]
        peeled = plan.tail == "peel" and place == plan.vector_axis
        return arith.ceil_div(plan.axes[place].extent + (lanes - 1) * peeled, lanes)

    def side(self, place: int, number: int) -> Side:
        """The block of that number on an axis. A peeled row is taken to start aligned."""
        plan = self.plan
        extent, lanes, size = plan.axes[place].extent, plan.lanes[place], plan.tile[place]
        tile, within = divmod(number, self.each[place])
        start = number * lanes
        if isinstance(plan, LocalTilePlan) and size < extent:
            origin = tile * plan.advances[place]
            start = min(origin, extent - size) + min(within * lanes, size - lanes)
            return Side(start, start + lanes, tile, within, start < origin)
        if place != plan.vector_axis or plan.tail not in ("partial", "peel"):
            start = min(start, extent - lanes)
        return Side(min(start, extent), min(start + lanes, extent), tile, within, start < number * lanes)

    def owner(self, block: Sequence[Side]) -> int:
        """The global id of the work-item that computes a block, given by its side on every axis."""
        plan = self.plan

        def tile(order: Iterable[int]) -> int:
            return _flat((block[place].tile, self.tiles[place]) for place in order)

        if isinstance(plan, StreamPlan) and (interleaving := plan.interleaving):
            numbers = (side.tile * each + side.within for side, each in zip(block, self.each))
            return _flat(zip(numbers, self.counts)) // (interleaving.count * interleaving.length)
        if isinstance(plan, StreamPlan) and (bins := plan.bins):
            batch, within = divmod(tile(self.places), bins.trips * plan.group)
            return batch % bins.groups * plan.group + within % plan.group
        if isinstance(plan, StreamPlan):
            return tile(self.places)
        if isinstance(plan, StagedPlan):
            return _tile_number(plan, block) // plan.repeat
        if isinstance(plan, TilePlan):
            return _tile_number(plan, block) * plan.group + self._step_number(block) % plan.group
        if isinstance(plan, ScanPlan):
            team, neighbour = divmod(tile(self.places) // plan.repeat, plan.spacing)
            thread = block[plan.axes.index(self._nest.scans[0].axis)].within % plan.threads
            return (team * plan.threads + thread) * plan.spacing + neighbour
        assert isinstance(plan, RowPlan)
        row = tile(place for place in self.places if plan.tile[place] == 1)
        step = _flat((side.within, each) for side, each in zip(block, self.each))
        return (
            row // plan.repeat
            if plan.threads_per_row == 1
            else row * plan.threads_per_row + step % plan.threads_per_row
        )

    def _step_number(self, block: Sequence[Side]) -> int:
        """A block's number in the loop with which a work-group fills its tile, or that partition of it."""
        digits = [(side.within, each) for side, each in zip(block, self.each)]
        if (place := self.plan.vector_axis) is not None:
            for partition in self._partitions:
                first, last = (arith.ceil_div(end, self.plan.lanes[place]) for end in (partition.low, partition.high))
                if first <= block[place].within <= last:
                    digits[place] = block[place].within - first, last + 1 - first
        return _flat(digits[place] for place in self.plan.order)
