"""Prefetches the input of a CPU's coming tiles, in small shares. A wrong address here costs time, and nothing else.

The tiles of a unit prefetch the next one between them. Where a run is prefetched for several units at once, the
runs take turns, so that every tile prefetches as much.
"""

from __future__ import annotations

from collections.abc import Mapping

from kgen import arith
from kgen.arith import Term, Var
from kgen.codegen.cpu.prefetch_retry import PrefetchRetry
from kgen.codegen.local_tile import LocalTile
from kgen.lowering.accesses import Access, slope
from kgen.schedule import LINE, PrefetchSchedule, StagedPlan
from kgen.schedule.cpu.prefetch import by_lines

# Lines in one share: enough to pay for finding its address, and too few to fill the core's queues.
_SHARE = 5


class Prefetcher:
    """The writer of one input's prefetches, which are made while the tile of a `number` is computed."""

    def __init__(
        self, tile: LocalTile[StagedPlan], source: Access, ahead: PrefetchSchedule, number: Term, again: PrefetchRetry
    ) -> None:
        source = by_lines(source)
        self.tile, self.source, self.ahead, self.again = tile, source, ahead, again
        code, plan = tile.code, tile.plan
        hinted = {axis: axis.hint for axis in source.steps} | dict(zip(tile.axes, ahead.unit))
        self.box = {axis: axis.length if count == axis.hint else count for axis, count in hinted.items()}
        run, across = source.contiguous_run(hinted)
        #: What a run has beyond its hint.
        more = arith.dot(
            (self.box[axis] - 1 for axis in source.steps if axis not in across),
            (self._step(axis) for axis in source.steps if axis not in across),
        )
        more -= arith.hint(more)
        #: The axes that lead from one run to another, outermost first.
        self.across = across[::-1]
        *self.outer, self.rows = [self.box[axis] for axis in self.across] or [1]
        self.tiles = arith.product(count for count, a, b in zip(plan.exact_tiles, plan.tile, ahead.unit) if a != b)
        self.next = code.named("next", arith.floor_divide(number, self.tiles) + ahead.distance)
        self.origins = self._locate(self.next, "next")
        # A run may start anywhere in a line. If it carries on from the unit before, that line is here already.
        if ahead.along is None:
            self.advance, self.skip, lines = 0, 0, arith.ceil_div(run * source.size, LINE) + 1
        else:
            self.advance = int(plan.advances[ahead.along] * source.steps[tile.axes[ahead.along]])
            run += (ahead.count - 1) * self.advance
            lines = arith.ceil_div(run * source.size, LINE)
            self.skip = run - 1 - (lines - 1) * (LINE // source.size)
        widest = min(arith.hint(self.rows), arith.hint(self._each_unit(1)), ahead.band if lines > _SHARE else 1)
        bands = range(widest, widest // 3, -1)
        self.band = min(bands, key=lambda band: arith.hint(self._each_unit(band)) * (band + 0.5))
        self.lines = arith.ceil_div(lines, arith.ceil_div(lines, max(_SHARE // self.band, 1)))
        self.pieces = arith.maximum(arith.ceil_div(lines + arith.ceil_div(more * source.size, LINE), self.lines), 1)
        self.shares = arith.product((self._each_unit(self.band), self.pieces))
        #: The shares for each tile.
        self.count = arith.ceil_div(self.shares, self.tiles)
        self.first = code.named("part", arith.multiply(arith.modulo(number, self.tiles), self.count))
        self.turn = code.named("turn", arith.multiply(arith.modulo(self.next, ahead.count), self._each_unit(self.band)))
        self.wrap = self._wrap() if ahead.count > 1 else None
        #: The C variables that pace it.
        self.done, self.credit = code.unique("prefetched"), code.unique("prefetch_credit")
        code.line(f"index_t {self.done} = 0, {self.credit} = 0;")

    def _step(self, axis: Var) -> Term:
        """How far an axis moves the address, or 0 if it has no plain stride."""
        stride = arith.stride(self.source.address, axis)
        return -stride if arith.hint(stride) < 0 else stride

    def _each_unit(self, band: int) -> Term:
        """How many bands a unit prefetches."""
        return arith.ceil_div(arith.product((*self.outer, arith.ceil_div(self.rows, band))), self.ahead.count)

    def _locate(self, unit: Term, role: str) -> dict[Var, Term]:
        last = arith.floor_divide(self.tile.count, self.tiles) - 1
        return dict(zip(self.tile.axes, self.tile.locate(arith.multiply(arith.minimum(unit, last), self.tiles), role)))

    def _wrap(self) -> tuple[Term, Term]:
        """The units past the end of the axis lie elsewhere: after how many elements, and how much further on."""
        code, units = self.tile.code, dict(self.tile.plan.exact_levels)[self.ahead.along or 0]
        left = code.named("left", units - arith.modulo(self.next, units))
        here, beyond = (self._address(at, {}) for at in (self.origins, self._locate(self.next + left, "beyond")))
        return left * self.advance, code.named("jump", beyond - here - left * self.advance)

    def _address(self, origins: Mapping[Var, Term], places: Mapping[Var, Term]) -> Term:
        """The address of a run's lowest element, which is its last point on an axis that runs backwards."""
        source = self.source
        corner = {axis: n - 1 if slope(source.address, axis) < 0 else 0 for axis, n in self.box.items()} | dict(places)
        return source.at({axis: origins.get(axis, 0) + place for axis, place in corner.items()})

    def prefetch(self, number: Term) -> None:
        """Prefetches one of the tile's `count` shares."""
        source, bands = self.source, arith.ceil_div(self.rows, self.band)
        share = arith.minimum(self.first + number, self.shares - 1)
        band, piece = arith.digits(share, [self._each_unit(self.band), self.pieces])
        band = arith.minimum(self.turn + band, arith.product((*self.outer, bands)) - 1)
        *places, band = arith.digits(band, [*self.outer, bands])
        places.append(arith.minimum(band * self.band, self.rows - self.band))
        skip = self.skip + piece * (self.lines * LINE // source.size)
        if self.wrap:
            skip += arith.choose(arith.at_most(self.wrap[0], skip), self.wrap[1], 0)
        step: Term = 0
        for axis in self.across[-1:]:
            step = arith.stride(source.address, axis) * source.size
            step = int(slope(source.address, axis) * source.size) if isinstance(step, int) else step
        offsets = [row * step + line * LINE for line in range(self.lines) for row in range(self.band)]
        address = self._address(self.origins, dict(zip(self.across, places))) + skip
        self.tile.loops.vectorizer.memory.prefetch(source.buffer, address, offsets)
        self.again.follow(offsets)
