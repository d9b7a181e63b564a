"""Chooses blocks that fit a number of bytes, and that read and write long runs of memory."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from kgen import arith
from kgen.errors import LimitError
from kgen.ir import Tensor, whole
from kgen.ir.scans import scan_of
from kgen.out_of_core import boxes
from kgen.out_of_core.boxes import Box
from kgen.out_of_core.footprint import Footprint, FootprintAnalysis

# Blocks start on cache lines, whatever the element type.
_ALIGNMENT = 64
_SAMPLES = (0.0, 0.29, 0.47, 0.71, 0.93)

Weigh = Callable[[Footprint], int]


class RunBytes(NamedTuple):
    """To start on a run of memory costs as much as moving this many bytes."""

    read: int
    written: int


class TooLarge(LimitError):
    """Even the smallest block does not fit."""


def fixed_axes(tensor: Tensor) -> set[int]:
    """Axes that a block takes whole: a scan's, and those along which a position from data may write anywhere."""
    if scan := scan_of(tensor):
        return {scan.axis}
    return {axis for s in tensor.statements for axis, subscript in enumerate(s.subscripts) if not subscript.positional}


class Sizer:
    """Measures blocks of an analysis. Its first `reduced` axes stand for indices that a block reduces over."""

    def __init__(self, analysis: FootprintAnalysis, run_bytes: RunBytes, reduced: int) -> None:
        self.analysis, self.run_bytes, self.reduced = analysis, run_bytes, reduced
        self.shape = analysis.root.shape
        fixed = fixed_axes(analysis.root)
        self.axes = [axis for axis in range(len(self.shape)) if axis not in fixed]

    def nbytes(self, footprint: Footprint) -> int:
        """Of what is computed on the way, most is fused; the largest window stands for what is not."""
        block, *between = footprint.computed
        own = boxes.volume(block.box[self.reduced :]) * block.tensor.dtype.itemsize
        return own + sum([w.nbytes for w in footprint.read]) + max([w.nbytes for w in between], default=0)

    def _traffic(self, footprint: Footprint) -> int:
        total = 0
        for window in (footprint.computed[0], *footprint.read):
            is_block = window is footprint.computed[0]
            skipped, start = (self.reduced, self.run_bytes.written) if is_block else (0, self.run_bytes.read)
            sizes, shape = boxes.shape_of(window.box)[skipped:], window.tensor.shape[skipped:]
            cut = max((axis for axis, size in enumerate(sizes) if size < shape[axis]), default=0)
            total += math.prod(sizes) * window.tensor.dtype.itemsize + math.prod(sizes[:cut]) * start
        return total

    def samples(self, steps: Sequence[int]) -> list[Footprint]:
        """The footprints of a few whole blocks, spread over the grid."""
        samples = set()
        for turn in range(len(_SAMPLES)):
            fractions = (_SAMPLES[(turn + 2 * axis) % len(_SAMPLES)] for axis in range(len(steps)))
            firsts = (int(f * (extent // step)) * step for f, extent, step in zip(fractions, self.shape, steps))
            samples.add(tuple((first, first + step - 1) for first, step in zip(firsts, steps)))
        return list(map(self.analysis, sorted(samples)))

    def measure(self, steps: Sequence[int]) -> tuple[int, int]:
        """The bytes that a typical block holds, and the cost in bytes of moving all the blocks."""
        found = sorted((self.nbytes(footprint), self._traffic(footprint)) for footprint in self.samples(steps))
        nbytes, traffic = found[len(found) // 2]
        return nbytes, round(traffic * math.prod(extent / step for extent, step in zip(self.shape, steps)))

    @cached_property
    def _period(self) -> int:
        """Blocks that start at multiples of this see the same pattern of strides and remainders."""
        period = 1
        for rule in (rule for rules in self.analysis.rules.values() for rule in rules):
            for term in (rule.scope.positions.exact(s) for s in rule.statement.subscripts if s.positional):
                period = _with_factors(period, [abs(factor) for factor in arith.split(term)[0].values()])
            period = _with_factors(period, rule.divisors)
        return period

    def _halved(self, step: int) -> int:
        half = -(-step // 2)
        unit = next(u for u in (math.lcm(self._period, _ALIGNMENT), self._period, 1) if 2 * u <= half or u == 1)
        return half + -half % unit

    def shrunk(self, steps: Sequence[int], limit: int) -> tuple[int, ...]:
        """The steps, halved along the axes where that costs least, until a typical block fits."""
        steps = tuple(steps)
        nbytes, cost = self.measure(steps)
        while nbytes > limit:
            choices = []
            for axis in self.axes:
                if steps[axis] > 1:
                    halved = (*steps[:axis], self._halved(steps[axis]), *steps[axis + 1 :])
                    size, new_cost = self.measure(halved)
                    loss = round(max(new_cost - cost, 0) / cost / (1 - size / nbytes), 2) if size < nbytes else math.inf
                    choices.append((loss, axis < self.reduced, axis, halved, size, new_cost))
            if not choices:
                break
            *_, steps, nbytes, cost = min(choices)
        return steps

    def pieces(self, box: Box, limit: int, weigh: Weigh | None = None) -> Iterator[tuple[Box, Footprint]]:
        """The box, in parts if it is too large, as where a map wraps around and so reads both ends of an axis."""
        pending, weigh = [box], weigh or self.nbytes
        while pending:
            box = pending.pop()
            footprint = self.analysis(box)
            if weigh(footprint) <= limit:
                yield box, footprint
            else:
                pending += reversed(self._divided(box, footprint, limit, weigh))

    def _divided(self, box: Box, footprint: Footprint, limit: int, weigh: Weigh) -> tuple[Box, Box]:
        def size(axis: int, first: int, last: int) -> int:
            return weigh(self.analysis(boxes.with_range(box, axis, first, last)))

        middles = {axis: sum(box[axis]) // 2 for axis in self.axes if box[axis][0] < box[axis][1]}
        if not middles:
            raise self.refusal(footprint, limit)
        axis = min(middles, key=lambda a: min(size(a, box[a][0], middles[a]), size(a, middles[a] + 1, box[a][1])))
        first, last = box[axis]
        end = middles[axis]
        if size(axis, first, first) <= limit:
            end, beyond = first, last
            while beyond - end > 1:
                middle = (end + beyond) // 2
                end, beyond = (middle, beyond) if size(axis, first, middle) <= limit else (end, middle)
        return boxes.with_range(box, axis, first, end), boxes.with_range(box, axis, end + 1, last)

    def refusal(self, footprint: Footprint, limit: int) -> TooLarge:
        largest = max((*footprint.read, *footprint.computed), key=lambda window: window.nbytes)
        users = (rule for w in footprint.computed for rule, _, served in w.visits if largest in (w, *served.values()))
        rule = next(users, None)
        return TooLarge(
            f"this map cannot be split into blocks of {limit:,} bytes: the smallest needs {self.nbytes(footprint):,}, "
            f"with {boxes.shape_of(largest.box)} elements of `{largest.tensor.name}` {largest.tensor.shape}",
            whole(rule.statement) if rule else None,
            "A position from data can reach any part of its axis. Nothing has been run. Use a smaller table, "
            "or allow larger blocks with KGEN_BLOCK_BYTES if the device has room for them.",
        )


def _with_factors(period: int, factors: Sequence[int]) -> int:
    for factor in factors:
        period = math.lcm(period, factor) if math.lcm(period, factor) <= 1 << 16 else period
    return period
