"""Writes reductions: short ones unrolled into lanes, long ones as loops, shared by a team of work-items or not."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from kgen import arith, dtypes, limits
from kgen.arith import TRUE, Term, Var
from kgen.codegen.block import TAP_RANK, Block, Lanes
from kgen.codegen.ctext import ctype, literal_text
from kgen.codegen.lanes import Lane
from kgen.codegen.primitives import binary_template
from kgen.lowering.accesses import loads_under
from kgen.lowering.nodes import Reduce, Substitute
from kgen.lowering.translate import identity

# A float sum of more terms than this in one lane keeps its rounding errors, and adds them back at the end. That is
# more accurate than a pairwise sum, and free where memory is the limit.
_LONGEST_PLAIN_SUM = 32
# Lanes of a reduction lie outside those of the output, so folding them takes whole vectors; unless the output's lie
# far apart in the input, when each has vectors of its own.
_VECTOR_RANK, _OWN_VECTOR_RANK = -1, limits.RANK


@dataclass(frozen=True)
class Team:
    """`size` work-items that share a loop. This one is number `member`."""

    size: int = 1
    member: Term = 0
    #: Axes of reductions that already stand for this member's part alone.
    dealt: frozenset[Var] = frozenset()


class Reducer:
    def __init__(self, lanes: Mapping[Var, int]) -> None:
        self.lanes = dict(lanes)

    def __call__(self, block: Block, node: Reduce, guard: Term) -> Lanes:
        return _Reduction(block, node, guard, self.lanes, Team()).result()

    def together(self, block: Block, node: Reduce, guard: Term, team: Team) -> Lanes:
        """A reduction with no lanes of the output, shared by a team. The whole group must come here."""
        return _Reduction(block, node, guard, self.lanes, team).result()


def _lie_apart(node: Reduce, lanes: Sequence[Var], vector: Var) -> bool:
    """Whether the output's lanes each reduce a row of their own."""
    loads = loads_under([node], lanes) if lanes else []
    return bool(loads) and all(loads[0].steps.get(axis, 0) >= vector.extent for axis in lanes)


class _Reduction:
    def __init__(self, block: Block, node: Reduce, guard: Term, lanes: Mapping[Var, int], team: Team) -> None:
        self.block, self.code, self.node, self.team = block, block.code, node, team
        self.axes = block.axes_of(node.free, arith.variables(guard))
        # With no lanes to tell apart, the guard goes round the loops; a team's barriers stay outside it.
        self.outer, self.guard = (TRUE, guard) if self.axes else (guard, TRUE)
        self.points = block.live(self.guard, self.axes)[0]
        self.unrolled = [axis for axis in node.axes if lanes.get(axis, 1) == axis.extent]
        self.looped = [axis for axis in node.axes if axis not in self.unrolled]
        self.vector = next((axis for axis in self.looped if lanes.get(axis, 1) > 1), None)
        #: Lanes of the vector axis in each trip, and how many of them have a total of their own.
        self.stride = 1 if self.vector is None else lanes[self.vector]
        self.width = min(self.stride, block.code.vec_size)
        self.is_apart = self.vector is not None and _lie_apart(node, self.axes, self.vector)
        self.template = binary_template(node.op, node.dtype, block.registers.is_simd)
        self.nothing = Lane(literal_text(identity(node.op, node.dtype)))

    def result(self) -> Lanes:
        count = len(self.points)
        if not count:
            return Lanes(self.axes, {})
        if self.looped:
            totals = self._looped()
        elif self.outer == TRUE:
            totals = self._step({}, 1)
        else:
            totals = self.block.variables(self.node.dtype, count, self.nothing.text)
            with self.code.when(self.outer):
                self.block.assign(totals, self._step({}, 1), self.node.dtype)
        if self.is_apart:
            lanes = self._fold([totals[place :: self.width] for place in range(self.width)])
        else:
            lanes = self._fold([totals[start : start + count] for start in range(0, len(totals), count)])
        if self.team.size > 1 and (self.looped or not self.team.dealt.isdisjoint(self.node.axes)):
            kind = ctype(self.node.dtype)
            joined = self.block.registers.instantiate(self.template, 1).format("a", "b")
            self.code.helpers["team", self.node.op, kind, joined] = None
            (text,) = self.block.registers.vectors([lanes], self.node.dtype)
            call = f"team_{self.node.op}_{kind}({text}, (local {kind} *)partials, {self.team.size})"
            lanes = [Lane(self.block.registers.declare(self.node.dtype, 1, call))]
        return Lanes(self.axes, dict(zip(self.points, lanes)))

    def _apply(self, template: str, *args: Sequence[Lane]) -> list[Lane]:
        dtype = self.node.dtype
        return self.block.registers.apply(template, dtype, [(lanes, dtype) for lanes in args])

    def _fold(self, rows: list[list[Lane]]) -> list[Lane]:
        """Combines equally long rows, pairwise."""
        count, registers, dtype = len(rows[0]), self.block.registers, self.node.dtype
        rows = [row for row in rows if set(row) != {self.nothing}] or rows[:1]
        while len(rows) > 1:
            half = len(rows) // 2
            a, b = ([lane for row in part for lane in row] for part in (rows[:half], rows[half : 2 * half]))
            counts = [len(chunk) for chunk in registers.chunks(a, [dtype], 1 if self.is_apart else count)]
            joined = registers.apply(self.template, dtype, [(a, dtype), (b, dtype)], counts)
            rows = [joined[start : start + count] for start in range(0, len(joined), count)] + rows[2 * half :]
        return rows[0]

    def _step(self, values: dict[Var, Term], width: int) -> list[Lane]:
        """One trip of the loops: the body at `width` lanes of the vector axis, folded to one value for each total."""
        block = self.block
        taps = [block.lane_axis(axis.extent, TAP_RANK) for axis in self.unrolled]
        values = values | dict(zip(self.unrolled, taps))
        along = [block.lane_axis(width, _OWN_VECTOR_RANK if self.is_apart else _VECTOR_RANK)] if width > 1 else []
        if self.vector is not None and along:
            values[self.vector] += along[0]
        body = Substitute(values).node(self.node.body)
        axes = (*taps, *along, *self.axes)
        inner = [(*lane, *point) for lane in block.points(along) for point in self.points]
        rows = [block.at(body, self.guard, axes, [(*tap, *point) for point in inner]) for tap in block.points(taps)]
        count = self.width * len(self.points)
        if len(taps) > 1 and self.axes:  # Neighbouring windows share what each of their rows comes to.
            rows = [self._fold(rows[start : start + taps[-1].extent]) for start in range(0, len(rows), taps[-1].extent)]
        lanes = self._fold(rows)
        lanes += [self.nothing] * (-len(lanes) % count)
        if self.is_apart:
            each, starts = len(self.points), range(0, len(lanes), count)
            lanes = [lane for start in starts for n in range(each) for lane in lanes[start + n : start + count : each]]
        return self._fold([lanes[start : start + count] for start in range(0, len(lanes), count)])

    def _looped(self) -> list[Lane]:
        block, dtype, vector = self.block, self.node.dtype, self.vector
        trips = {axis: axis.extent // (self.stride if axis == vector else 1) for axis in self.looped}
        count = self.width * len(self.points)
        totals = block.variables(dtype, count, self.nothing.text, "total")
        is_long = math.prod(trips.values()) > _LONGEST_PLAIN_SUM * self.team.size
        errors = None
        if self.node.op == "add" and dtypes.is_float(dtype) and is_long:
            errors = block.variables(dtype, count, "0", "error")
        with self.code.when(self.outer):
            with self._loops(trips) as values:
                if vector is not None:
                    values[vector] *= self.stride
                self._accumulate(totals, errors, self._step(values, self.stride))
            if vector is not None and (left := vector.extent % self.stride):
                with self._loops({**trips, vector: 1}) as values:
                    last = {vector: arith.lift(vector.extent - left)}
                    self._accumulate(totals, errors, self._step(values | last, left))
        # Once a sum is infinite its error is NaN, and means nothing.
        return totals if errors is None else self._apply("{1} - {1} == 0 ? {0} + {1} : {0}", totals, errors)

    @contextmanager
    def _loops(self, trips: Mapping[Var, int]) -> Iterator[dict[Var, Term]]:
        code, team = self.code, self.team
        with ExitStack() as stack:
            if team.size > 1:
                trip = stack.enter_context(
                    code.loop(code.unique("trip"), team.member, math.prod(trips.values()), team.size)
                )
                found = arith.digits(trip, list(trips.values()))
                yield {axis: code.named(axis.name, term) for axis, term in zip(trips, found)}
            else:
                if math.prod(trips.values()) == 1:  # What a trip computes from the totals must not outlive it.
                    stack.enter_context(code.scope())
                yield {a: stack.enter_context(code.loop(code.index_name(a.name), 0, n)) for a, n in trips.items()}

    def _accumulate(self, totals: Sequence[Lane], errors: Sequence[Lane] | None, values: Sequence[Lane]) -> None:
        dtype = self.node.dtype
        sums = self._apply(self.template, totals, values)
        if errors is not None:  # Knuth's TwoSum: exactly what the addition lost.
            taken = self._apply("{0} - {1}", sums, totals)
            lost = self._apply("{0} + (({1} - ({2} - {3})) + ({4} - {3}))", errors, totals, sums, taken, values)
            self.block.assign(errors, lost, dtype)
        self.block.assign(totals, sums, dtype)
