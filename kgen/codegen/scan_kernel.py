"""The scan kernel: blocks follow one another along the scanned axis, and each carries its total to the next."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace

from kgen import arith
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.codegen.c.spelling import ctype, literal_text
from kgen.codegen.local_tile import TILE_SLOT
from kgen.codegen.loops import Body, Loops
from kgen.codegen.numerics.primitives import binary_template
from kgen.codegen.vector.lanes import Lane, fitted, lanes_of
from kgen.codegen.vector.loads_stores import ReadableRange
from kgen.codegen.vector.vectorizer import Lanes, Point
from kgen.lowering.nests import Rewrite, Substitute
from kgen.lowering.nodes import Buffer, Node, Prefix, branch
from kgen.lowering.translate import identity
from kgen.schedule import LINE, ScanPlan
from kgen.schedule.scans import RADIX


def scan_kernel(loops: Loops[ScanPlan]) -> Body:
    """The body of a scan kernel."""
    return _Kernel(loops).body()


@dataclass(frozen=True, eq=False, repr=False)
class _Scanned(Node):
    """A block of a scan's results, which are in registers already."""

    number: int
    lanes: tuple[Term, ...]

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.lanes


def _nothing(scan: Prefix) -> Lane:
    return Lane(literal_text(identity(scan.op, scan.dtype)))


class _Kernel:
    """The writer of one scan kernel."""

    def __init__(self, loops: Loops[ScanPlan]) -> None:
        self.loops, self.plan, self.code, self.vectorizer = loops, loops.plan, loops.code, loops.vectorizer
        self.scans = loops.nest.scans
        self.counts = dict(zip(loops.axes, self.plan.lanes))
        self.lanes = {axis: self.vectorizer.lane_axis(n, rank) for rank, (axis, n) in enumerate(self.counts.items())}
        #: How far apart the lanes lie on each axis, as they are loaded and stored.
        self.strides = dict.fromkeys(loops.axes, 1) | {
            self.scans[0].axis: self.plan.threads if self.plan.striped else 1
        }
        self.lane_axes = tuple(lane for lane in self.lanes.values() if isinstance(lane, Var))
        self.points = self.vectorizer.points(self.lane_axes)
        #: Where the block starts on each axis.
        self.starts: dict[Var, Term] = {}
        #: By scanned axis: the variables that hold its running totals. Down a CPU's columns, they are in memory.
        self.carries: dict[Var, list[Lane]] = {}
        #: This work-item's number among the threads of its row, and the number of the block in its strip.
        self.thread: Term = 0
        self.column: Term = 0
        self.parts: dict[str, object] = {"tile": None, "shared": None}

    def body(self) -> Body:
        plan, code, first = self.plan, self.code, self.scans[0]
        spans = self.counts | {scan.axis: scan.part for scan in self.scans}
        if plan.swept is not None and len(self.scans) == 1:
            spans[plan.swept] = plan.strip
        tiles = [arith.ceil_div(axis.length, span) if span else 1 for axis, span in spans.items()]
        rows = arith.product(tiles)
        groups = arith.ceil_div(rows * plan.threads, plan.group * plan.repeat)
        with ExitStack() as stack:
            number, is_real = self._row(stack, rows, groups)
            digits = code.digits(code.named("row", number), tiles)
            self.starts = {a: code.named(a.name, digit * span) for (a, span), digit in zip(spans.items(), digits)}
            if plan.swept is None:
                self._start(first)
                self._advance(stack, first.axis, first.part)
            else:
                self._down_columns(stack, plan.swept, spans[plan.swept])
            self._block(is_real)
        return Body(groups, {"rows": code.take(), **self.parts})

    def _row(self, stack: ExitStack, rows: Term, groups: Term) -> tuple[Term, Term]:
        """The number of this work-item's row, and the condition that there is such a row."""
        plan, code = self.plan, self.code
        if plan.threads == 1:
            return self.loops.repeated(stack, "row", rows, plan.repeat), TRUE
        item = code.define(code.unique("item"), self.loops.item_text, 0, groups * plan.group - 1)
        self.thread = code.named("thread", arith.modulo(arith.floor_divide(item, plan.spacing), plan.threads))
        number = arith.floor_divide(item, plan.spacing * plan.threads) * plan.spacing + arith.modulo(item, plan.spacing)
        # Threads beyond the last row repeat it without writing, as they must reach every barrier.
        return arith.minimum(number, rows - 1), arith.less(number, rows)

    def _advance(self, stack: ExitStack, axis: Var, span: int) -> Term:
        """Enters the loop over the blocks of an axis: all of them, or those of a span. Gives the loop's counter."""
        step, first = self.counts[axis] * self.plan.threads, self.starts[axis]
        trips = arith.ceil_div(span or axis.length, step)
        if span and self.plan.threads == 1:  # With barriers in the loop, all threads make the same trips.
            trips = arith.minimum(trips, arith.ceil_div(axis.length - first, step))
        trip = stack.enter_context(self.code.loop(self.code.index_name(axis.name, "block"), 0, trips))
        own = self.thread if self.plan.striped else self.counts[axis] * self.thread
        self.starts[axis] = self.code.named(axis.name, first + step * trip + own)
        return trip

    def _down_columns(self, stack: ExitStack, row: Var, span: int) -> None:
        first, corner = self.scans[0], self.starts[row]
        with self.code.scope(), ExitStack() as columns:
            self.column = self._advance(columns, row, span)
            self._carry(first, self._first_totals(first))
        self.starts[row] = corner
        self._advance(stack, first.axis, first.part)
        for scan in self.scans[1:]:
            self._start(scan)
        self.column = self._advance(stack, row, span)

    def _start(self, scan: Prefix) -> None:
        totals = self._first_totals(scan)
        self.carries[scan.axis] = self.vectorizer.variables(scan.dtype, len(totals), prefix="carry")
        self._carry(scan, totals)

    def _first_totals(self, scan: Prefix) -> list[Lane]:
        start = Substitute({scan.axis: self.starts[scan.axis]}).node(scan.start)
        limits = {axis: axis.length for axis in self.starts if axis != scan.axis and axis in start.free}
        return self._values(start, limits, scan, self._section(scan, 0))

    def _section(self, scan: Prefix, lane: int) -> list[Point]:
        """The block's points at one lane of a scanned axis."""
        return [point for point in self.points if self._lane_of(scan, point) == lane]

    def _lane_of(self, scan: Prefix, point: Point) -> int:
        return dict(zip(self.lane_axes, point)).get(self.lanes[scan.axis], 0)

    def _moved(self, scan: Prefix, point: Point, lane: int) -> Point:
        return tuple(lane if axis == self.lanes[scan.axis] else place for axis, place in zip(self.lane_axes, point))

    def _row_of_totals(self, scan: Prefix) -> ReadableRange:
        """This block's part of the running totals of a strip of columns."""
        assert self.plan.swept is not None
        count = len(self.points)
        room = count * arith.ceil_div(self.plan.strip, self.counts[self.plan.swept])
        return ReadableRange(self._local(scan, "totals", room), self.column * count, TRUE, 0, count - 1)

    def _local(self, scan: Prefix, name: str, room: int) -> Buffer:
        self.parts["tile"] = ctype(scan.dtype), room
        return Buffer(TILE_SLOT, name, scan.dtype, (0, room - 1), LINE, False, 0, "local")

    def _traded(self, scan: Prefix, values: list[Lane], to_runs: bool) -> list[Lane]:
        """Stripes for runs or runs for stripes, if the plan has them. A thread writes only places that it last read."""
        if not self.plan.striped:
            return values
        count, memory = len(values), self.vectorizer.memory
        buffer = self._local(scan, "traded", self.plan.group * count)
        member = self.code.variable(self.code.macro("ID", "local"), 0, self.plan.group - 1)
        team = arith.floor_divide(member, self.plan.threads) * self.plan.threads
        places = [(team * count + self.thread, self.plan.threads), (member * count, 1)]
        (base, step), (own, own_step) = places if to_runs else places[::-1]
        memory.store(buffer, {base: {step * lane: value for lane, value in enumerate(values)}})
        self.code.line("barrier(CLK_LOCAL_MEM_FENCE);")
        offsets = [own_step * lane for lane in range(count)]
        found = memory.load(ReadableRange(buffer, own, TRUE, 0, offsets[-1]), offsets)
        return [found[offset] for offset in offsets]

    def _carried(self, scan: Prefix) -> list[Lane]:
        if scan.axis in self.carries:
            return self.carries[scan.axis]
        found = self.vectorizer.memory.load(self._row_of_totals(scan), offsets := list(range(len(self.points))))
        return [found[offset] for offset in offsets]

    def _carry(self, scan: Prefix, totals: Sequence[Lane]) -> None:
        if scan.axis in self.carries:
            self.vectorizer.assign(self.carries[scan.axis], totals, scan.dtype)
        else:
            row = self._row_of_totals(scan)
            self.vectorizer.memory.store(row.buffer, {row.base: dict(enumerate(totals))})

    def _versions(self, limits: Mapping[Var, Term]) -> Iterator[tuple[Substitute, Term]]:
        """Enters the code for a whole block, and then for one that hangs over a limit, with its lanes' guard."""

        def places(starts: Mapping[Var, Term]) -> dict[Var, Term]:
            return {axis: start + self.strides[axis] * self.lanes[axis] for axis, start in starts.items()}

        tests = self._tests(limits)
        if (is_whole := arith.all_of(*tests.values())) != FALSE:
            with self.code.when(is_whole):
                yield Substitute(places(self.starts)), TRUE
        ragged = [axis for axis in tests if not arith.is_multiple(limits[axis], self.counts[axis] * self.strides[axis])]
        starts, hangs = dict(self.starts), arith.negate(is_whole)
        if len(ragged) == 1 and not self.plan.striped and (limit := arith.constant(limits[ragged[0]])) is not None:
            (axis,) = ragged
            starts[axis] = limit - limit % self.counts[axis]
            hangs = arith.equal(self.starts[axis], starts[axis])
        if ragged and hangs != FALSE:
            with self.code.when(hangs):
                at = places(starts)
                yield Substitute(at), arith.all_of(*(arith.less(at[axis], limits[axis]) for axis in tests))

    def _tests(self, limits: Mapping[Var, Term]) -> dict[Var, Term]:
        """For each axis on which the block may pass its limit, the condition that it does not."""
        tests = {}
        for axis, limit in limits.items():
            step = self.counts[axis]
            if axis == self.scans[0].axis and self.plan.threads > 1:
                step = self.scans[0].part or step * self.plan.threads
            if limit != axis.length or not arith.is_multiple(limit, step):
                tests[axis] = arith.less(self.starts[axis] + self.strides[axis] * (self.counts[axis] - 1), limit)
        return {axis: test for axis, test in tests.items() if test != TRUE}

    def _values(self, node: Node, limits: Mapping[Var, Term], scan: Prefix, points: list[Point]) -> list[Lane]:
        """A node at some of the block's points, and the scan's identity at those beyond the limits."""
        vectorizer, nothing = self.vectorizer, identity(scan.op, scan.dtype)
        is_whole = not self._tests(limits)
        held = [] if is_whole else vectorizer.variables(scan.dtype, len(points), literal_text(nothing))
        for placed, inside in self._versions(limits):
            lanes = vectorizer.at(branch(inside, placed.node(node), nothing), TRUE, self.lane_axes, points)
            if is_whole:
                held = lanes
            else:
                vectorizer.assign(held, lanes, scan.dtype)
        return held

    def _block(self, is_real: Term) -> None:
        scanned = Rewrite(lambda node: self._scanned(node) if isinstance(node, Prefix) else node)
        stores = self.loops.nest.mapped(scanned).stores
        with self.code.when(is_real):
            for placed, inside in self._versions({axis: axis.length for axis in self.starts}):
                for store in placed.stores(stores):
                    self.vectorizer.store(replace(store, guard=arith.all_of(store.guard, inside)))

    def _scanned(self, scan: Prefix) -> Node:
        """Scans the block, and passes its total on."""
        limits = {axis: axis.length for axis in self.starts} | dict(scan.limits)
        terms = self._traded(scan, self._values(scan.body, limits, scan, self.points), to_runs=True)
        own = self._within_block(scan, dict(zip(self.points, terms)))
        totals = [own[point] for point in self._section(scan, self.counts[scan.axis] - 1)]
        before = carried = self._carried(scan)
        if self.plan.threads > 1:
            earlier, totals = self._across_threads(scan, totals)
            before = self._joined(scan, carried, earlier)
        if scan.exclusive:
            lanes = {point: self._lane_of(scan, point) for point in own}
            # As a lane of a vector, it comes in with the shift's one shuffle.
            nothing = self.vectorizer.variables(scan.dtype, min(len(own), 2), _nothing(scan).text)[0]
            own = {p: own[self._moved(scan, p, lane - 1)] if lane else nothing for p, lane in lanes.items()}
        first = dict(zip(self._section(scan, 0), before))
        results = self._joined(scan, [first[self._moved(scan, point, 0)] for point in own], list(own.values()))
        self._carry(scan, self._joined(scan, carried, totals))
        node = _Scanned(scan.dtype, self.loops.axes.index(scan.axis), self.lane_axes)
        self.code.known[node, TRUE] = Lanes(self.lane_axes, dict(zip(own, self._traded(scan, results, to_runs=False))))
        return node

    def _joined(self, scan: Prefix, earlier: Sequence[Lane], later: Sequence[Lane]) -> list[Lane]:
        registers = self.vectorizer.registers
        template = binary_template(scan.op, scan.dtype, registers.is_simd)
        return registers.apply(template, scan.dtype, [(earlier, scan.dtype), (later, scan.dtype)])

    def _within_block(self, scan: Prefix, values: dict[Point, Lane]) -> dict[Point, Lane]:
        """Sklansky's scan: in ever longer runs of lanes, the second half takes the total of the first."""
        lanes, half = {point: self._lane_of(scan, point) for point in values}, 1
        while half < self.counts[scan.axis]:
            ends = {p: self._moved(scan, p, lane // half * half - 1) for p, lane in lanes.items() if lane & half}
            changed = list(values if self.vectorizer.registers.is_simd else ends)
            earlier = [values[ends[point]] if point in ends else _nothing(scan) for point in changed]
            values = values | dict(zip(changed, self._joined(scan, earlier, [values[point] for point in changed])))
            half *= 2
        return values

    def _across_threads(self, scan: Prefix, totals: list[Lane]) -> tuple[list[Lane], list[Lane]]:
        """What the row's earlier threads come to, and what all of them do."""
        code, registers, width = self.code, self.vectorizer.registers, fitted(len(totals))
        kind, template = code.type(scan.dtype, width), binary_template(scan.op, scan.dtype, False)
        self.parts["shared"] = {
            "type": kind,
            "joined": registers.instantiate(template, width).format("a", "b"),
            "nothing": _nothing(scan).text,
            "radix": RADIX,
        }
        (text,) = registers.vectors([totals], scan.dtype)
        total, thread = code.temporary("total"), code.index(self.thread)
        code.line(f"{kind} {total} = {text};")
        earlier = registers.declare(scan.dtype, width, f"scan_threads(&{total}, partials, {thread})")
        return lanes_of(earlier, width, len(totals)), lanes_of(total, width, len(totals))
