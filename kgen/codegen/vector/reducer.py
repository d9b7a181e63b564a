"""Writes reductions: short ones unrolled into lanes, long ones as loops, which several threads may share."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial

from kgen import arith, dtypes, limits
from kgen.arith import TRUE, Term, Var
from kgen.bind import guards
from kgen.codegen.c.spelling import WIDTHS, ctype, literal_text
from kgen.codegen.numerics.primitives import binary_template
from kgen.codegen.vector.lanes import Lane
from kgen.codegen.vector.vectorizer import TAP_RANK, Lanes, Vectorizer
from kgen.lowering.accesses import loads_under
from kgen.lowering.nodes import Node, Reduce, Substitute, branch
from kgen.lowering.translate import identity
from kgen.powers import ceil_power

# A float sum of more terms than this in one lane keeps its rounding errors, and adds them back at the end. That is
# more accurate than a pairwise sum, and free where memory is the limit.
_LONGEST_PLAIN_SUM = 32
_VECTORS_PER_TRIP = 4
# Lanes of a reduction lie outside those of the output, so folding them takes whole vectors; unless the output's lie
# far apart in the input, when each has vectors of its own.
_VECTOR_RANK, _OWN_VECTOR_RANK = -1, limits.RANK


@dataclass(frozen=True)
class RowThreads:
    """`size` work-items that share a loop. This one is number `thread_index`."""

    size: int = 1
    thread_index: Term = 0
    #: A reduction over this axis already stands for one thread's part alone. It is the lanes of that thread's vectors.
    lane: Var | None = None


class Reducer:
    """The writer of a kernel's reductions, with what they share."""

    def __init__(self, lanes: Mapping[Var, int], unrolled: Iterable[Var]) -> None:
        self.lanes, self.unrolled = lanes, set(unrolled)
        #: The local memory that each work-item needs to hand its vectors round the threads of its row.
        self.dealt_bytes = 0

    def __call__(self, vectorizer: Vectorizer, node: Reduce, guard: Term) -> Lanes:
        return _Reduction(vectorizer, node, guard, self, RowThreads()).result()

    def together(self, vectorizer: Vectorizer, node: Reduce, guard: Term, threads: RowThreads) -> Lanes:
        """A reduction with no lanes of the output, shared by `threads`. The whole group must come here."""
        return _Reduction(vectorizer, node, guard, self, threads).result()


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
        self.axes = vectorizer.axes_of(node.free, arith.variables(guard))
        # With no lanes to tell apart, the guard goes round the loops; barriers stay outside it.
        self.outer, self.guard = (TRUE, guard) if self.axes else (guard, TRUE)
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
        self.template = binary_template(node.op, node.dtype, vectorizer.registers.is_simd)
        self.nothing = Lane(literal_text(identity(node.op, node.dtype)))

    def result(self) -> Lanes:
        count = len(self.points)
        if not count:
            return Lanes(self.axes, {})
        totals = self._looped() if self.looped else self._straight()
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

    def _straight(self) -> list[Lane]:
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

    def _looped(self) -> list[Lane]:
        vectorizer, dtype = self.vectorizer, self.node.dtype
        outer = {axis: axis.length for axis in self.looped if axis != self.vector}
        count = self.width * len(self.points)
        totals = vectorizer.variables(dtype, count, self.nothing.text, "total")
        errors = None
        if self._is_float_sum and guards.prefer(
            arith.less(_LONGEST_PLAIN_SUM * self.threads.size, self._additions(outer))
        ):
            errors = vectorizer.variables(dtype, count, "0", "error")
        accumulate = partial(self._accumulate, totals, errors)
        with self.code.when(self.outer):
            if self.vector is None:
                with self._loops(outer) as values:
                    accumulate(self._step(self.node.body, values, 1))
            elif self.threads.size > 1:  # The threads share the trips of all axes together.
                self._along_vector(self.vector, outer, {}, accumulate)
            else:
                with self._loops(outer) as values:
                    self._along_vector(self.vector, {}, values, accumulate)
        # Once a sum is infinite its error is NaN, and means nothing.
        return totals if errors is None else self._apply("{1} - {1} == 0 ? {0} + {1} : {0}", totals, errors)

    @property
    def _depth(self) -> int:
        """The vectors in a trip. Adding several plainly first keeps a compensated sum off a CPU's critical path."""
        return _VECTORS_PER_TRIP if self.vectorizer.registers.is_simd else 1

    def _additions(self, outer: Mapping[Var, Term]) -> Term:
        """About how many values one total takes."""
        along = 1
        if self.vector is not None:
            along = arith.floor_divide(self.vector.length, self._depth * self.stride) + self._depth - 1
        return arith.product((*outer.values(), along))

    def _along_vector(
        self, vector: Var, outer: Mapping[Var, Term], known: dict[Var, Term], accumulate: Callable[[list[Lane]], None]
    ) -> None:
        """Trips of several vectors, then single ones, then the lanes that are left."""
        code, length, stride = self.code, vector.length, self.stride
        done: Term = 0
        for lanes in dict.fromkeys((self._depth * stride, stride)):
            trips = arith.floor_divide(length, lanes)
            first = arith.floor_divide(done, lanes)
            if trips != first:
                ranges = {
                    axis: trips - first if axis == vector else outer[axis] for axis in self.looped if axis not in known
                }
                with self._loops(ranges) as values:
                    start = self._within(lanes * (first + values[vector]), length - lanes, lanes)
                    accumulate(self._step(self.node.body, known | values | {vector: start}, lanes))
            done = trips * lanes
        if (left := arith.modulo(length, stride)) != 0:
            # A CPU steps back to load a whole vector, and leaves out the lanes that are done.
            steps_back = self.vectorizer.registers.is_simd and guards.assume(arith.at_most(stride, length))
            with code.when(arith.less(0, left)), self._loops(outer) as values:
                start = self._within(length - stride, length - stride, 1) if steps_back else done
                lane = arith.counter(f"{vector.name}#tail", stride)
                is_left = arith.at_most(stride - left, lane) if steps_back else arith.less(lane, left)
                body = Substitute({vector: start + lane}).node(self.node.body)
                body = branch(is_left, body, identity(self.node.op, self.node.dtype))
                accumulate(self._step(body, known | values | {vector: arith.lift(0)}, stride, lane))

    def _within(self, start: Term, last: Term, step: int) -> Term:
        """A start that is known to lie from 0 to `last`, with that as its range."""
        return self.code.variable(self.code.as_operand(start), 0, last, step) if arith.has_sizes(start) else start

    @contextmanager
    def _loops(self, trips: Mapping[Var, Term]) -> Iterator[dict[Var, Term]]:
        code, threads, count = self.code, self.threads, arith.product(trips.values())
        with ExitStack() as stack:
            if threads.size > 1:
                trip = stack.enter_context(code.loop(code.unique("trip"), threads.thread_index, count, threads.size))
                found = code.digits(trip, list(trips.values()))
                yield {axis: code.named(axis.name, term) for axis, term in zip(trips, found)}
            else:
                if count == 1:  # What a trip computes from the totals must not outlive it.
                    stack.enter_context(code.scope())
                yield {a: stack.enter_context(code.loop(code.index_name(a.name), 0, n)) for a, n in trips.items()}

    def _accumulate(self, totals: Sequence[Lane], errors: Sequence[Lane] | None, values: Sequence[Lane]) -> None:
        dtype = self.node.dtype
        sums = self._apply(self.template, totals, values)
        if errors is not None:  # Knuth's TwoSum: exactly what the addition lost.
            taken = self._apply("{0} - {1}", sums, totals)
            lost = self._apply("{0} + (({1} - ({2} - {3})) + ({4} - {3}))", errors, totals, sums, taken, values)
            self.vectorizer.assign(errors, lost, dtype)
        self.vectorizer.assign(totals, sums, dtype)
