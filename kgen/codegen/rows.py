"""The row kernel: a work-item, or a team of them, reduces a row and then writes what depends on the result."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace

from kgen import arith
from kgen.arith import TRUE, Term, Var
from kgen.codegen.reductions import Reducer, Team
from kgen.codegen.shapes import Body, Loops
from kgen.lowering.accesses import Access
from kgen.lowering.nodes import Nest, Node, Reduce, Rewrite, Substitute, branch, guarded_reductions
from kgen.lowering.translate import identity
from kgen.plan import LINE
from kgen.program import Layout


def row(loops: Loops, reducer: Reducer, source: Access) -> Body:
    plan, code, axes = loops.plan, loops.code, loops.axes
    outer = [place for place, size in enumerate(plan.tile) if size == 1]
    inner = [place for place in range(len(axes)) if place not in outer]
    extents = [axes[place].extent for place in outer]
    rows = math.prod(extents)
    groups = -(-rows * plan.team // (plan.group * plan.repeat))
    with ExitStack() as stack:
        team, writes = Team(), TRUE
        if plan.team == 1:
            number = loops.repeated(stack, "row", rows)
        else:
            item = code.define(code.unique("item"), loops.item_text, 0, groups * plan.group - 1)
            team = Team(plan.team, code.named("member", arith.modulo(item, plan.team)))
            # Teams beyond the last row repeat it without writing, as they must reach every barrier.
            writes = arith.less(item, rows * plan.team)
            number = arith.minimum(arith.floor_divide(item, plan.team), rows - 1)
        found = arith.digits(code.named("row", number), extents)
        values: dict[Var, Term] = {axes[p]: code.named(axes[p].name, term) for p, term in zip(outer, found)}
        nest = replace(loops.nest, stores=Substitute(values).stores(loops.nest.stores))
        known = frozenset().union(*map(arith.variables, values.values()))
        if plan.resident:
            nest, team = _dealt_out(loops, nest, known, reducer, team)
        for node, guard in guarded_reductions(nest, known | arith.variables(team.member)).items():
            code.known[node, TRUE] = reducer.together(loops.block, node, guard, team)
        stack.enter_context(code.when(writes))
        if plan.resident and inner:
            _write_own_part(loops, nest, axes[inner[0]], team)
        else:
            counts = [loops.blocks(place) for place in inner]
            if plan.team == 1:
                numbers = [loops.each(stack, place, 0, count) for place, count in zip(inner, counts)]
            else:
                # It counts from 0: see Quirk.LOOP_FROM_MEMBER.
                trip = stack.enter_context(code.loop(code.unique("trip"), 0, -(-math.prod(counts) // plan.team)))
                step = code.named("step", trip * plan.team + team.member)
                stack.enter_context(code.when(arith.less(step, math.prod(counts))))
                numbers = arith.digits(step, counts)
            if plan.prefetch:
                following = arith.digits(arith.minimum(number + 1, rows - 1), extents)
                _fetch_row(loops, source, dict(zip(values, following)), numbers, counts)
            loops.at(nest.stores, dict(zip(inner, numbers)))
    return Body(groups, {"rows": code.take()})


def _dealt_out(loops: Loops, nest: Nest, known: frozenset[Var], reducer: Reducer, team: Team) -> tuple[Nest, Team]:
    """Unrolls each member's part of every reduction. All then spell the same loads, which are made only once."""
    width = loops.plan.vec_size
    long = {
        node.axes for node in guarded_reductions(nest, known) if reducer.lanes.get(node.axes[0]) != node.axes[0].extent
    }
    dealt: dict[Var, int] = {}

    def deal(node: Node) -> Node:
        if not isinstance(node, Reduce) or node.axes not in long:
            return node
        (axis,) = node.axes
        trip, lane = (
            arith.counter(f"{axis.name}#trip", _trips(axis, team, width)),
            arith.counter(f"{axis.name}#lane", width),
        )
        own = tuple(var for var in (trip, lane) if var.extent > 1)
        dealt.update({var: var.extent for var in own})
        place = arith.substitute(
            (trip * team.size + team.member) * width + lane, {v: 0 for v in (trip, lane) if v not in own}
        )
        body = Substitute({axis: place}).node(node.body)
        return Reduce(
            node.dtype,
            node.op,
            own,
            branch(arith.less(place, axis.extent), body, identity(node.op, node.dtype)),
            node.shared,
        )

    nest = nest.mapped(Rewrite(deal))
    reducer.lanes.update(dealt)
    return nest, replace(team, dealt=frozenset(dealt))


def _trips(axis: Var, team: Team, width: int) -> int:
    return -(-axis.extent // (team.size * width))


def _write_own_part(loops: Loops, nest: Nest, axis: Var, team: Team) -> None:
    block, width = loops.block, loops.plan.vec_size
    place = (block.lane_axis(_trips(axis, team, width), 0) * team.size + team.member) * width + block.lane_axis(
        width, 1
    )
    inside = arith.less(place, axis.extent)
    for store in Substitute({axis: place}).stores(nest.stores):
        block.store(replace(store, guard=arith.all_of(store.guard, inside)))


def _fetch_row(loops: Loops, source: Access, row: Mapping[Var, Term], numbers: list[Term], counts: list[int]) -> None:
    """While a row is used again from cache, memory would be idle: each block fetches its share of the next row."""
    length = source.run({axis: axis.extent for axis in source.steps if axis not in row})[0]
    each = -(-length // math.prod(counts))
    number = arith.join(zip(numbers, Layout.dense(counts).strides))
    loops.block.memory.fetch(
        source.buffer, source.at(row) + each * number, range(0, min(each * source.size, 8 * LINE), LINE)
    )
