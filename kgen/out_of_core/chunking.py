"""Chooses the chunks of a lazy result from those of the arrays that it reads.

The result's chunks are regular even where the inputs' are not, so that they come in few shapes and share kernels.
Nothing here affects a value: any chunks would give the same result.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

from kgen.ir import Tensor
from kgen.out_of_core.footprint import FootprintAnalysis, Rule
from kgen.out_of_core.intervals import Sum, span
from kgen.out_of_core.sizing import RunBytes, Sizer
from kgen.out_of_core.stages import Stage

# How many partial results one task combines.
_FAN_IN = 8
# A chunk of the result is at most Dask's default size, or else this many times the largest that it reads.
_CHUNK_BYTES, _MOST_GROWTH = 128 << 20, 4
# A remainder that starts again more often than this is a low digit, not a border that wraps around.
_MOST_WRAPS = 3

#: How far each axis, or each index, moves for one step along an axis of the result.
Speeds = dict[int, Fraction]


class Following:
    """A block ends when it has moved through one chunk of some input."""

    run_bytes = RunBytes(0, 0)

    def __init__(self, chunk_shapes: Mapping[Tensor, tuple[int, ...]], limit: int) -> None:
        self.chunk_shapes, self.limit = dict(chunk_shapes), limit

    def note(self, stage: Stage, reduced: int) -> None:
        joined, room = [], _FAN_IN
        for extent in reversed(stage.tensor.shape[:reduced]):
            joined.append(min(extent, room))
            room //= joined[-1]
        self.chunk_shapes[stage.tensor] = (*reversed(joined), *stage.steps[reduced:])

    def steps(self, sizer: Sizer) -> tuple[int, ...]:
        analysis = sizer.analysis
        steps = [self._step(analysis, axis) if axis in sizer.axes else n for axis, n in enumerate(sizer.shape)]
        chunks = (math.prod(self.chunk_shapes.get(t, ())) * t.dtype.itemsize for t in analysis.sources)
        most = max(_CHUNK_BYTES, _MOST_GROWTH * max(chunks, default=0)) // analysis.root.dtype.itemsize
        for axis in sizer.axes:
            while axis >= sizer.reduced and steps[axis] > 1 and math.prod(steps[sizer.reduced :]) > most:
                steps[axis] = -(-steps[axis] // 2)
        return sizer.shrunk(steps, self.limit)

    def _step(self, analysis: FootprintAnalysis, axis: int) -> int:
        step = extent = analysis.root.shape[axis]
        for tensor, speeds in _speeds(analysis, axis).items():
            for along, size in enumerate(self.chunk_shapes.get(tensor, ()) if tensor in analysis.sources else ()):
                length = math.ceil(size / speeds[along]) if speeds.get(along) else extent
                # An axis in one chunk only counts where it is a small part of the result, as in a concatenation.
                if size < tensor.shape[along] or 2 * length <= extent:
                    step = min(step, length)
        return step


def _speeds(analysis: FootprintAnalysis, axis: int) -> dict[Tensor, Speeds]:
    found: dict[Tensor, Speeds] = defaultdict(dict, {analysis.root: {axis: Fraction(1)}})

    def note(tensor: Tensor, along: int, speed: Fraction) -> None:
        found[tensor][along] = max(speed, found[tensor].get(along, speed))

    for tensor, rules in analysis.rules.items():
        speeds = found[tensor]
        for along, speed in speeds.items():
            if tensor.base is not None:
                note(tensor.base, along, speed)
        for rule in rules:
            indices: Speeds = {}
            for along, term in rule.writes:
                _drive(term, speeds.get(along, Fraction(0)), rule, indices)
            for read, _, subscripts in rule.accesses:
                for along, (term, _, _) in enumerate(subscripts):
                    note(read.tensor, along, _speed(term, rule, indices))
    return found


def _drive(term: Sum, speed: Fraction, rule: Rule, indices: Speeds) -> None:
    """Moves a written position, by moving its highest digit."""
    digits = [part for part in term[1] if len(set(span((0, (part,)), rule.all_points))) > 1]
    if speed and digits:
        factor, atom = max(digits, key=lambda part: abs(part[0]))
        speed /= abs(factor)
        if isinstance(atom, int):
            indices[atom] = max(speed, indices.get(atom, speed))
        elif atom[0] == "div":
            _drive(atom[1], speed * atom[2], rule, indices)
        elif atom[0] == "mod" and _wraps_seldom(atom, rule):
            _drive(atom[1], speed, rule, indices)


def _speed(term: Sum, rule: Rule, indices: Speeds) -> Fraction:
    return max((abs(factor) * _atom_speed(atom, rule, indices) for factor, atom in term[1]), default=Fraction(0))


def _atom_speed(atom: Any, rule: Rule, indices: Speeds) -> Fraction:
    if isinstance(atom, int):
        return indices.get(atom, Fraction(0))
    kind = atom[0]
    if kind == "div":
        return _speed(atom[1], rule, indices) / atom[2]
    if kind == "mod" and _wraps_seldom(atom, rule):
        return _speed(atom[1], rule, indices)
    arms = [arm for _, arm in atom[1:]] if kind == "choice" else atom[1:] if kind in ("min", "max") else ()
    return max((_speed(arm, rule, indices) for arm in arms), default=Fraction(0))


def _wraps_seldom(remainder: Any, rule: Rule) -> bool:
    low, high = span(remainder[1], rule.all_points)
    return high - low < _MOST_WRAPS * remainder[2]
