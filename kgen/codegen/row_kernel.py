"""The row kernel: one work-item or several reduce a row, and then write what depends on the result."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from kgen import arith
from kgen.arith import TRUE, Term, Var
from kgen.codegen.loops import Body, Loops
from kgen.codegen.vector.reducer import Reducer
from kgen.codegen.vector.trips import RowThreads
from kgen.lowering.accesses import Access
from kgen.lowering.nests import Nest, Rewrite, Substitute, guarded_reductions
from kgen.lowering.nodes import Node, Reduce, branch
from kgen.lowering.translate import identity
from kgen.schedule import LINE, RowPlan


def row_kernel(loops: Loops[RowPlan], reducer: Reducer, source: Access) -> Body:
    """The body of a row kernel."""
    plan, code, axes = loops.plan, loops.code, loops.axes
    outer = [place for place, size in enumerate(plan.tile) if size == 1]
    inner = [place for place in range(len(axes)) if place not in outer]
    extents = [axes[place].length for place in outer]
    rows = arith.product(extents)
    groups = arith.ceil_div(rows * plan.threads_per_row, plan.group * plan.repeat)
    with ExitStack() as stack:
        threads, writes = RowThreads(), TRUE
        if plan.threads_per_row == 1:
            number = loops.repeated(stack, "row", rows, plan.repeat)
        else:
            item = code.define(code.unique("item"), loops.item_text, 0, groups * plan.group - 1)
            threads = RowThreads(plan.threads_per_row, code.named("thread", arith.modulo(item, plan.threads_per_row)))
            # Threads beyond the last row repeat it without writing, as they must reach every barrier.
            writes = arith.less(item, rows * plan.threads_per_row)
            number = arith.minimum(arith.floor_divide(item, plan.threads_per_row), rows - 1)
        found = code.digits(code.named("row", number), extents)
        values: dict[Var, Term] = {axes[p]: code.named(axes[p].name, term) for p, term in zip(outer, found)}
        nest = replace(loops.nest, stores=Substitute(values).stores(loops.nest.stores))
        known = frozenset().union(*map(arith.variables, values.values()))
        if plan.persistent:
            nest, threads = _dealt_out(loops, nest, known, reducer, threads)
        found_ahead = guarded_reductions(nest, known | arith.variables(threads.thread_index))
        reducer.ahead(loops.vectorizer, found_ahead, threads)
        stack.enter_context(code.when(writes))
        if plan.persistent and len(inner) == 1:
            _write_own_part(loops, nest, axes[inner[0]], threads)
        else:
            counts = [loops.blocks(place) for place in inner]
            if plan.threads_per_row == 1:
                numbers = [loops.each(stack, place, 0, count) for place, count in zip(inner, counts)]
            else:
                # It counts from 0: see Quirk.LOOP_FROM_THREAD_INDEX.
                trip = stack.enter_context(
                    code.loop(code.unique("trip"), 0, arith.ceil_div(arith.product(counts), plan.threads_per_row))
                )
                step = code.named("step", trip * plan.threads_per_row + threads.thread_index)
                stack.enter_context(code.when(arith.less(step, arith.product(counts))))
                numbers = code.digits(step, counts)
            if plan.prefetch:
                following = code.digits(arith.minimum(number + 1, rows - 1), extents)
                _prefetch_row(loops, source, dict(zip(values, following)), numbers, counts)
            loops.at(nest.stores, dict(zip(inner, numbers)))
    return Body(groups, {"rows": code.take(), "dealt": reducer.dealt_bytes * plan.group})


def _dealt_out(
    loops: Loops[RowPlan], nest: Nest, known: frozenset[Var], reducer: Reducer, threads: RowThreads
) -> tuple[Nest, RowThreads]:
    """Unrolls each thread's part of every reduction. All then spell the same loads, which are made only once."""
    width = loops.plan.vec_size
    long = {node.axes for node in guarded_reductions(nest, known) if node.axes[0] not in reducer.unrolled}
    lane = arith.counter("lane#dealt", width)
    dealt = {lane}

    def deal(node: Node) -> Node:
        if not isinstance(node, Reduce) or node.axes not in long:
            return node
        (axis,) = node.axes
        trip = arith.counter(f"{axis.name}#trip", _trips(loops, axis))
        dealt.add(trip)
        place = (trip * threads.size + threads.thread_index) * width + lane
        body = Substitute({axis: place}).node(node.body)
        body = branch(arith.less(place, axis.length), body, identity(node.op, node.dtype))
        return Reduce(node.dtype, node.op, (trip, lane), body, node.shared)

    nest = nest.mapped(Rewrite(deal))
    reducer.unrolled |= dealt
    return nest, replace(threads, lane=lane)


def _trips(loops: Loops[RowPlan], axis: Var) -> int:
    plan = loops.plan
    return arith.ceil_div(plan.room if axis.is_open else axis.extent, plan.threads_per_row * plan.vec_size)


def _write_own_part(loops: Loops[RowPlan], nest: Nest, axis: Var, threads: RowThreads) -> None:
    vectorizer, width = loops.vectorizer, loops.plan.vec_size
    trips = _trips(loops, axis)
    # An open row may leave many trips idle, so they are skipped in pairs. Those of a pair share their tests' loads.
    together = 2 if axis.is_open else trips
    for first in range(0, trips, together):
        trip, lane = first + vectorizer.lane_axis(min(together, trips - first), 0), vectorizer.lane_axis(width, 1)
        place = (trip * threads.size + threads.thread_index) * width + lane
        inside = arith.less(place, axis.length)
        with loops.code.when(arith.less(first * threads.size * width, axis.length)):
            for store in Substitute({axis: place}).stores(nest.stores):
                vectorizer.store(replace(store, guard=arith.all_of(store.guard, inside)))


def _prefetch_row(
    loops: Loops[RowPlan], source: Access, row: Mapping[Var, Term], numbers: list[Term], counts: list[Term]
) -> None:
    """Prefetches a block's share of the next row. While a row is used again from cache, memory would else be idle."""
    length, pieces = source.contiguous_run({axis: axis.hint for axis in source.steps if axis not in row})
    if [axis.length for axis in reversed(pieces)] == counts[: len(pieces)]:  # The outer loops go from piece to piece.
        row = {**row, **dict(zip(reversed(pieces), numbers))}
        numbers, counts = numbers[len(pieces) :], counts[len(pieces) :]
    each = arith.ceil_div(length, arith.hint(arith.product(counts)))
    number = arith.dot(numbers, [arith.product(counts[place + 1 :]) for place in range(len(counts))])
    loops.vectorizer.memory.prefetch(
        source.buffer, source.at(row) + each * number, range(0, min(each * source.size, 8 * LINE), LINE)
    )
