"""Writes reductions: short ones unrolled into lanes, long ones as loops, which several threads may share."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from kgen import arith, dtypes, limits
from kgen.arith import TRUE, Term, Var
from kgen.bind import guards
from kgen.codegen.c.spelling import WIDTHS, ctype, literal_text
from kgen.codegen.numerics.primitives import binary_template
from kgen.codegen.vector.lanes import Lane
from kgen.codegen.vector.trips import RowThreads, Trip, count_trips, write_trips
from kgen.codegen.vector.vectorizer import TAP_RANK, Lanes, Vectorizer
from kgen.lowering.accesses import loads_under
from kgen.lowering.nests import Substitute
from kgen.lowering.nodes import Load, Node, Reduce, branch, walk
from kgen.lowering.translate import identity
from kgen.powers import ceil_power

# A float sum of more terms than this in one lane keeps its rounding errors, and adds them back at the end. That is
# more accurate than a pairwise sum, and free where memory is the limit.
_LONGEST_PLAIN_SUM = 32
# The totals of more reductions in one loop would not fit the registers.
_MOST_SIBLINGS = 4
# Lanes of a reduction lie outside those of the output, so folding them takes whole vectors; unless the output's lie
# far apart in the input, when each has vectors of its own.
_VECTOR_RANK, _OWN_VECTOR_RANK = -1, limits.RANK


class Reducer:
    """The writer of a kernel's reductions, with what they share."""

    def __init__(self, lanes: Mapping[Var, int], unrolled: Iterable[Var]) -> None:
        self.lanes, self.unrolled = lanes, set(unrolled)
        #: The local memory that each work-item needs to hand its vectors round the threads of its row.
        self.dealt_bytes = 0

    def __call__(self, vectorizer: Vectorizer, node: Reduce, guard: Term) -> Lanes:
        return _results([_Reduction(vectorizer, node, guard, self, RowThreads())])[0]

    def ahead(self, vectorizer: Vectorizer, found: Mapping[Reduce, Term], threads: RowThreads | None = None) -> None:
        """Computes reductions before their uses, each where its guard holds. Siblings share their loops.

        With `threads`, which share each reduction, the whole group must come here. Without, one that has no sibling
        and only one use is left to that.
        """
        groups: list[list[_Reduction]] = []
        for node, guard in found.items():
            if (node, TRUE) in vectorizer.code.known:
                continue
            guard = guard if threads else vectorizer.needed_guard(node, guard)
            if vectorizer.axes_of(node.free, arith.variables(guard)) != vectorizer.axes_of(node.free):
                # Its result serves every use, so it cannot differ between lanes that only the guard tells apart.
                if not node.shared:
                    continue
                guard = TRUE
            reduction = _Reduction(vectorizer, node, guard, self, threads or RowThreads())
            # It can be computed with any group after the last whose results it uses.
            free = itertools.takewhile(reduction.is_independent_of, reversed(groups))
            if siblings := next(filter(reduction.may_join, free), None):
                siblings.append(reduction)
            else:
                groups.append([reduction])
        for group in groups:
            if threads or len(group) > 1 or group[0].node.shared:
                vectorizer.code.known.update(
                    ((member.node, TRUE), lanes) for member, lanes in zip(group, _results(group))
                )


def _results(group: Sequence[_Reduction]) -> list[Lanes]:
    """The values of one reduction, or of siblings."""
    first = group[0]
    if not first.points:
        return [Lanes(member.axes, {}) for member in group]
    if not first.looped:
        return [first.finished(first.straight())]
    for member in group:
        member.start()

    def add(trip: Trip) -> None:
        for member in group:
            member.add(trip, first.node.axes)

    with first.code.when(first.outer):
        write_trips(first.code, first.looped, first.vector, first.stride, first.threads, first.is_simd, add)
    return [member.finished(member.corrected()) for member in group]


def _lie_apart(node: Reduce, lanes: Sequence[Var], vector: Var) -> bool:
    """Whether the output's lanes each reduce a row of their own."""
    loads = loads_under([node], lanes) if lanes else []
    return bool(loads) and all(loads[0].steps.get(axis, 0) >= vector.hint for axis in lanes)


class _Reduction:
    """The writer of one reduction."""

    def __init__(
        self, vectorizer: Vectorizer, node: Reduce, guard: Term, reducer: Reducer, threads: RowThreads
    ) -> None:
        self.reducer, lanes = reducer, reducer.lanes
        self.vectorizer, self.code, self.node, self.threads = vectorizer, vectorizer.code, node, threads
        self.is_simd = vectorizer.registers.is_simd
        self.axes = vectorizer.axes_of(node.free, arith.variables(guard))
        # A guard that tells no lanes apart goes round the loops; barriers stay outside it.
        is_uniform = not vectorizer.axes_of(arith.variables(guard))
        self.outer, self.guard = (guard, TRUE) if is_uniform else (TRUE, guard)
        self.points = vectorizer.live(self.guard, self.axes)[0]
        self.unrolled = [axis for axis in node.axes if axis in reducer.unrolled]
        self.looped = [axis for axis in node.axes if axis not in self.unrolled]
        self.vector = next((axis for axis in self.looped if lanes.get(axis, 1) > 1), None)
        #: Lanes of the vector axis in each trip, and how many of them have a total of their own.
        self.stride = 1 if self.vector is None else lanes[self.vector]
        self.width = min(self.stride, vectorizer.code.vec_size)
        self.is_dealt = threads.lane in node.axes
        if threads.lane is not None and self.is_dealt:
            self.unrolled.remove(threads.lane)
            self.vector, self.stride, self.width = threads.lane, threads.lane.extent, threads.lane.extent
        self.is_apart = self.vector is not None and _lie_apart(node, self.axes, self.vector)
        self.template = binary_template(node.op, node.dtype, self.is_simd)
        if not self.is_simd and node.dtype == dtypes.FLOAT32 and node.op in ("min", "max"):
            self.template = f"{node.op}_or_nan<#>({{0}}, {{1}})"
        self.nothing = Lane(literal_text(identity(node.op, node.dtype)))
        self._totals: list[Lane] = []
        self._errors: list[Lane] | None = None

    @cached_property
    def _nodes(self) -> frozenset[Node]:
        return frozenset(walk(self.node.body))

    def is_independent_of(self, group: Sequence[_Reduction]) -> bool:
        return self._nodes.isdisjoint(member.node for member in group)

    def may_join(self, group: Sequence[_Reduction]) -> bool:
        """Whether it can share the loops of a group, and with them some loads."""
        first = group[0]
        if not self.looped or len(group) == _MOST_SIBLINGS or self._loops != first._loops:
            return False
        renamed = Substitute(dict(zip(first.node.axes, self.node.axes))).node(first.node.body)
        return any(isinstance(node, Load) and node in self._nodes for node in walk(renamed))

    @property
    def _loops(self) -> tuple[object, ...]:
        """All that its loops depend on."""
        axes = [(axis.length, axis in self.looped, axis == self.vector) for axis in self.node.axes]
        return axes, self.stride, self.outer, self.guard, self.axes

    def finished(self, totals: list[Lane]) -> Lanes:
        """The result, from the totals of each lane and thread."""
        if self.threads.size > 1 and (self.looped or self.is_dealt):
            lanes = [self._across_threads(totals)]
        else:
            lanes = self._across_lanes(totals)
        if not self.looped and self._is_float_sum:  # As in a loop, which starts from 0, a sum is never -0.
            lanes = self._apply("{0} + 0", lanes)
        return Lanes(self.axes, dict(zip(self.points, lanes)))

    @property
    def _is_float_sum(self) -> bool:
        return self.node.op == "add" and dtypes.is_float(self.node.dtype)

    def straight(self) -> list[Lane]:
        """The totals of a reduction that has no loop."""
        values = {} if self.vector is None else {self.vector: arith.lift(0)}
        if self.outer == TRUE:
            return self._step(self.node.body, values, self.width)
        totals = self.vectorizer.variables(self.node.dtype, self.width * len(self.points), self.nothing.text)
        with self.code.when(self.outer):
            self.vectorizer.assign(totals, self._step(self.node.body, values, self.width), self.node.dtype)
        return totals

    def _across_lanes(self, totals: list[Lane]) -> list[Lane]:
        count = len(self.points)
        if self.is_apart:
            return self._fold([totals[place :: self.width] for place in range(self.width)])
        return self._fold([totals[start : start + count] for start in range(0, len(totals), count)])

    def _across_threads(self, totals: list[Lane]) -> Lane:
        registers, op, dtype, size = self.vectorizer.registers, self.node.op, self.node.dtype, self.threads.size
        kind = ctype(dtype)
        self.code.helpers["row_barrier",] = None
        self.code.helpers["across_threads", op, kind, registers.instantiate(self.template, 1).format("a", "b")] = None
        if self.is_dealt and dtypes.is_float(dtype) and self.width in WIDTHS[1:]:
            self.code.helpers["deal", op, kind, self.width] = None
            self.reducer.dealt_bytes = max(self.reducer.dealt_bytes, self.width * dtype.itemsize)
            (text,) = registers.vectors([totals], dtype)
            text = f"deal_{op}_{kind}({text}, (local {kind} *)dealt, {size})"
        else:
            (text,) = registers.vectors([self._across_lanes(totals)], dtype)
        return Lane(registers.declare(dtype, 1, f"join_{op}_{kind}({text}, (local {kind} *)partials, {size})"))

    def _apply(self, template: str, *args: Sequence[Lane]) -> list[Lane]:
        dtype = self.node.dtype
        return self.vectorizer.registers.apply(template, dtype, [(lanes, dtype) for lanes in args])

    def _fold(self, rows: list[list[Lane]]) -> list[Lane]:
        """Combines equally long rows by halves. Identities after the last row would not change which are paired."""
        count, registers, dtype = len(rows[0]), self.vectorizer.registers, self.node.dtype
        left = {place: row for place, row in enumerate(rows) if set(row) != {self.nothing}} or {0: rows[0]}
        half = ceil_power(len(rows)) // 2
        while half:
            pairs = [place for place in range(half) if place in left and place + half in left]
            a, b = ([lane for place in pairs for lane in left[place + shift]] for shift in (0, half))
            left = {place % half: row for place, row in left.items()}
            if pairs:
                counts = [len(chunk) for chunk in registers.chunks(a, [dtype], 1 if self.is_apart else count)]
                joined = registers.apply(self.template, dtype, [(a, dtype), (b, dtype)], counts)
                left |= {place: joined[n * count : (n + 1) * count] for n, place in enumerate(pairs)}
            half //= 2
        return left[0]

    def _step(self, body: Node, values: dict[Var, Term], width: int, lane: Var | None = None) -> list[Lane]:
        """One trip of the loops: the body at `width` lanes of the vector axis, folded to one value for each total."""
        vectorizer = self.vectorizer
        places = [vectorizer.lane_axis(axis.extent, TAP_RANK) for axis in self.unrolled]
        values, taps = values | dict(zip(self.unrolled, places)), [tap for tap in places if tap != 0]
        along = [vectorizer.lane_axis(width, _OWN_VECTOR_RANK if self.is_apart else _VECTOR_RANK)] if width > 1 else []
        if self.vector is not None and along:
            values[lane or self.vector] = values[self.vector] + along[0]
        body = Substitute(values).node(body)
        axes = (*taps, *along, *self.axes)
        inner = [(*lane, *point) for lane in vectorizer.points(along) for point in self.points]
        rows = [
            vectorizer.at(body, self.guard, axes, [(*tap, *point) for point in inner])
            for tap in vectorizer.points(taps)
        ]
        count = self.width * len(self.points)
        if len(taps) > 1:  # Neighbouring windows share what each of their rows comes to.
            rows = [self._fold(rows[start : start + taps[-1].extent]) for start in range(0, len(rows), taps[-1].extent)]
        lanes = self._fold(rows)
        lanes += [self.nothing] * (-len(lanes) % count)
        if self.is_apart:
            each, starts = len(self.points), range(0, len(lanes), count)
            lanes = [lane for start in starts for n in range(each) for lane in lanes[start + n : start + count : each]]
        return self._fold([lanes[start : start + count] for start in range(0, len(lanes), count)])

    def start(self) -> None:
        """Declares the totals that the loops add to."""
        vectorizer, dtype, count = self.vectorizer, self.node.dtype, self.width * len(self.points)
        self._totals = vectorizer.variables(dtype, count, self.nothing.text, "total")
        additions = count_trips(self.looped, self.vector, self.stride, self.is_simd)
        if self._is_float_sum and guards.prefer(arith.less(_LONGEST_PLAIN_SUM * self.threads.size, additions)):
            self._errors = vectorizer.variables(dtype, count, "0", "error")

    def add(self, trip: Trip, axes: Sequence[Var]) -> None:
        """Adds one trip of the loops over `axes`, which stand for its own."""
        own = dict(zip(axes, self.node.axes))
        values, body, lane = {own[axis]: value for axis, value in trip.values.items()}, self.node.body, None
        if trip.tail is not None:
            assert self.vector is not None
            lane, is_left = trip.tail
            body = Substitute({self.vector: values[self.vector] + lane}).node(body)
            body = branch(is_left, body, identity(self.node.op, self.node.dtype))
            values[self.vector] = 0
        self._accumulate(self._totals, self._errors, self._step(body, values, trip.lanes, lane))

    def corrected(self) -> list[Lane]:
        """The totals after the loops. Once a sum is infinite its error is NaN, and means nothing."""
        if self._errors is None:
            return self._totals
        return self._apply("{1} - {1} == 0 ? {0} + {1} : {0}", self._totals, self._errors)

    def _accumulate(self, totals: Sequence[Lane], errors: Sequence[Lane] | None, values: Sequence[Lane]) -> None:
        dtype = self.node.dtype
        sums = self._apply(self.template, totals, values)
        if errors is not None:  # Knuth's TwoSum: exactly what the addition lost.
            taken = self._apply("{0} - {1}", sums, totals)
            lost = self._apply("{0} + (({1} - ({2} - {3})) + ({4} - {3}))", errors, totals, sums, taken, values)
            self.vectorizer.assign(errors, lost, dtype)
        self.vectorizer.assign(totals, sums, dtype)
