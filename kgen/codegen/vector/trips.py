"""The loops of a long reduction: trips of several vectors, then of single ones, then the lanes that are left."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.codegen.c.code import Code

# Adding several vectors plainly first keeps a compensated sum off a CPU's critical path.
_VECTORS_PER_TRIP = 4


@dataclass(frozen=True)
class RowThreads:
    """`size` work-items that share a loop. This one is number `thread_index`."""

    size: int = 1
    thread_index: Term = 0
    #: A reduction over this axis already stands for one thread's part alone. It is the lanes of that thread's vectors.
    lane: Var | None = None


class Trip(NamedTuple):
    """One pass through the body of the loops."""

    #: Each looped axis, at the first lane.
    values: dict[Var, Term]
    lanes: int = 1
    #: In the last trip of a row: a variable for the lane, and the condition that this lane is still to be done.
    tail: tuple[Var, Term] | None = None


def count_trips(axes: Sequence[Var], vector: Var | None, stride: int, is_simd: bool) -> Term:
    """About how many trips all threads make together."""
    depth = _VECTORS_PER_TRIP if is_simd else 1
    along = 1 if vector is None else arith.floor_divide(vector.length, depth * stride) + depth - 1
    return arith.product((*(axis.length for axis in axes if axis != vector), along))


def write_trips(
    code: Code,
    axes: Sequence[Var],
    vector: Var | None,
    stride: int,
    threads: RowThreads,
    is_simd: bool,
    body: Callable[[Trip], None],
) -> None:
    """Writes the loops over some axes. A vector has `stride` lanes of the axis `vector`."""
    outer = {axis: axis.length for axis in axes if axis != vector}

    def along(vector: Var, known: dict[Var, Term]) -> None:
        left_over = {axis: length for axis, length in outer.items() if axis not in known}
        length, done = vector.length, 0
        for lanes in dict.fromkeys((_VECTORS_PER_TRIP * stride if is_simd else stride, stride)):
            trips, first = arith.floor_divide(length, lanes), arith.floor_divide(done, lanes)
            if trips != first:
                ranges = {axis: left_over.get(axis, trips - first) for axis in axes if axis not in known}
                with _loops(code, ranges, threads) as values:
                    start = _within(code, lanes * (first + values[vector]), length - lanes, lanes)
                    body(Trip(known | values | {vector: start}, lanes))
            done = trips * lanes
        if (left := arith.modulo(length, stride)) != 0:
            # A CPU steps back to load a whole vector, and leaves out the lanes that are done.
            steps_back = is_simd and guards.assume(arith.at_most(stride, length))
            with code.when(arith.less(0, left)), _loops(code, left_over, threads) as values:
                start = _within(code, length - stride, length - stride, 1) if steps_back else done
                lane = arith.counter(f"{vector.name}#tail", stride)
                is_left = arith.at_most(stride - left, lane) if steps_back else arith.less(lane, left)
                body(Trip(known | values | {vector: start}, stride, (lane, is_left)))

    if vector is not None and threads.size > 1:  # The threads share the trips of all axes together.
        along(vector, {})
        return
    with _loops(code, outer, threads) as values:
        if vector is None:
            body(Trip(values))
        else:
            along(vector, values)


def _within(code: Code, start: Term, last: Term, step: int) -> Term:
    """A start that is known to lie from 0 to `last`, with that as its range."""
    return code.variable(code.as_operand(start), 0, last, step) if arith.has_sizes(start) else start


@contextmanager
def _loops(code: Code, trips: Mapping[Var, Term], threads: RowThreads) -> Iterator[dict[Var, Term]]:
    count = arith.product(trips.values())
    with ExitStack() as stack:
        if threads.size > 1:
            trip = stack.enter_context(code.loop(code.unique("trip"), threads.thread_index, count, threads.size))
            found = code.digits(trip, list(trips.values()))
            yield {axis: code.named(axis.name, term) for axis, term in zip(trips, found)}
        else:
            if count == 1:  # What a trip computes from the totals must not outlive it.
                stack.enter_context(code.scope())
            yield {a: stack.enter_context(code.loop(code.index_name(a.name), 0, n)) for a, n in trips.items()}
