"""A GPU's row plans: how many threads share a row, and how wide their loads are.

In a *persistent* reduction the row stays in its threads' registers, and is reduced by one tree that no choice here
changes. In any other, the threads and the lanes decide the order, so they are chosen under guards.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import reduce

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.lowering.accesses import guarded_loads
from kgen.lowering.nests import guarded_reductions, points, volume
from kgen.lowering.nodes import Reduce
from kgen.powers import ceil_power, floor_power
from kgen.schedule.access_analysis import MOST_LANES, AccessAnalysis, Counts
from kgen.schedule.gpu.cost_model import stream_cost
from kgen.schedule.gpu.warps import VECTOR, WORD, group_for, largest_group
from kgen.schedule.plans import RowPlan
from kgen.schedule.register_tiles import legal_blocks

# Values of a row that one work-item can keep in registers.
_MOST_PERSISTENT = 64
# About this many vectors for each thread pay for the barriers, and this many threads keep the loads coalesced.
_VECTORS_EACH, _COALESCED = 8, 8
# Values for each thread where the row is used again, by the rows that its reductions read: one, two, or more. Narrow
# values take a register each, and with more registers too few work-groups fit a compute unit.
_REUSED_PARTS = 48, 32, 16
# Values for each thread, where an odd row is written as well. Its vectors would be stored lane by lane.
_NARROW_PART = 16
# An odd row of fewer bytes than this is mostly the ragged end of its last vector, so it goes by words.
_SHORT_BYTE_ROW = 128
# The threads of a row of open length have room for at least so many values.
_LEAST_ROOM, _SPARE_ROOM = 512, 4


def has_rows(analysis: AccessAnalysis) -> bool:
    return analysis.row is not None or (analysis.reduced_run is not None and not analysis.nest.serial)


def row_plans(analysis: AccessAnalysis) -> Iterator[RowPlan]:
    """The row plans for the best number of threads to a row, then for twice and for half as many."""
    vector, threads_per_row = _best(analysis)
    largest = largest_group(analysis)
    block = min(_blocks(analysis, vector), key=lambda block: stream_cost(analysis, block))
    for size in dict.fromkeys(
        min(max(size, 1), largest)
        for size in (threads_per_row, 2 * threads_per_row, min(threads_per_row, largest) // 2)
    ):
        yield from _plans_with(analysis, block, vector, size)


def every_row_plan(analysis: AccessAnalysis) -> Iterator[RowPlan]:
    vectors = [analysis.forced] if analysis.forced else _powers(_widest(analysis))
    for vector, threads_per_row in itertools.product(vectors, _powers(largest_group(analysis))):
        for block in _blocks(analysis, vector):
            yield from _plans_with(analysis, block, vector, threads_per_row)


def _powers(most: int) -> list[int]:
    return [1 << bits for bits in range(most.bit_length())]


def _widest(analysis: AccessAnalysis) -> int:
    return analysis.forced or min(VECTOR // (analysis.order.dominant_input or analysis.dominant_input).size, MOST_LANES)


def _best(analysis: AccessAnalysis) -> tuple[int, int]:
    """The lanes of a thread's loads, and the threads."""
    length, widest, largest = _length(analysis), _widest(analysis), largest_group(analysis)
    if _may_persist(analysis) and guards.rely_on(arith.at_most(length, largest * _MOST_PERSISTENT)):
        room = _room(analysis)
        vector, threads_per_row = _sizes(analysis, room, _alignment(analysis, widest, is_exact=False))
        each = _MOST_PERSISTENT if analysis.row is None else _reused_part(analysis)
        return vector, max(threads_per_row, 2, ceil_power(arith.ceil_div(room, each)))
    aligned = _alignment(analysis, widest, is_exact=bool(_looped(analysis)))
    if not guards.keeps_order(length) or not _looped(analysis):
        return _sizes(analysis, arith.hint(length), aligned)
    # The choices change only beside a power of two, so a guard keeps the length between two such places.
    places = [1 << bits for bits in range(1, (_VECTORS_EACH * MOST_LANES * largest).bit_length())]
    edges = sorted({*places, *(place + 1 for place in places)}, reverse=True)
    choices = [
        (vector, min(threads_per_row, largest))
        for vector, threads_per_row in (_sizes(analysis, n, aligned) for n in (*edges, 1))
    ]
    for edge, choice, below in zip(edges, choices, choices[1:]):
        if choice != below and guards.decide(arith.at_most(edge, length)):
            return choice
    return choices[-1]


def _reused_part(analysis: AccessAnalysis) -> int:
    rows = {load.buffer.slot for node in _looped(analysis) for load in guarded_loads([node], (), along=node.axes)}
    return _REUSED_PARTS[min(len(rows), len(_REUSED_PARTS)) - 1]


def _alignment(analysis: AccessAnalysis, widest: int, is_exact: bool) -> int:
    """How many elements, up to the widest load, divide the start of every row."""
    if analysis.forced:
        return widest
    source, outer = analysis.order.dominant_input or analysis.dominant_input, _outer(analysis)
    inner = {*analysis.reduced, *analysis.axes} - outer
    starts = [step for atom, step in arith.strides(source.address).items() if inner.isdisjoint(arith.variables(atom))]
    starts += [arith.stride(source.address, axis) for axis in source.steps if axis in inner - set(source.chain)]
    for lanes in reversed(_powers(math.gcd(widest, source.buffer.alignment // source.size))):
        divides = arith.all_of(*(arith.equal(arith.modulo(start, lanes), 0) for start in starts))
        if guards.is_known(divides) if is_exact else divides == arith.TRUE:
            return lanes
    return 1


def _sizes(analysis: AccessAnalysis, length: int, aligned: int) -> tuple[int, int]:
    widest = _widest(analysis)
    if analysis.row is not None and aligned < widest and _looped(analysis):
        return aligned, max(ceil_power(arith.ceil_div(length, _NARROW_PART)), 2)
    vector = WORD if aligned < widest == VECTOR and length < _SHORT_BYTE_ROW else widest
    # A thread that only reduces should have two vectors at least.
    most = floor_power(length // (2 * widest)) if analysis.row is None else ceil_power(arith.ceil_div(length, widest))
    return vector, max(ceil_power(arith.ceil_div(length, _VECTORS_EACH * vector)), min(most, _COALESCED))


def _outer(analysis: AccessAnalysis) -> frozenset[Var]:
    """The axes that tell rows apart."""
    return frozenset(analysis.axes) if analysis.row is None else analysis.row


def _looped(analysis: AccessAnalysis) -> list[Reduce]:
    found = guarded_reductions(analysis.nest, _outer(analysis))
    return [node for node in found if not set(node.axes) <= set(analysis.unrolled)]


def _length(analysis: AccessAnalysis) -> Term:
    lengths = [volume(set(analysis.axes) - _outer(analysis)), *(volume(node.axes) for node in _looped(analysis))]
    return arith.plain(reduce(arith.maximum, lengths))


def _room(analysis: AccessAnalysis) -> int:
    """The longest row that a persistent reduction takes."""
    length = _length(analysis)
    if isinstance(length, int):
        return length
    least = max(arith.hint(length), min(_SPARE_ROOM * arith.hint(length), _LEAST_ROOM))
    rows = volume(_outer(analysis))
    has_few_rows = isinstance(rows, int) and rows <= analysis.target.compute_units
    if has_few_rows and analysis.row is None and least >= _LEAST_ROOM:
        # Each row has a compute unit to itself, so spare room takes only threads that would be idle.
        least = max(least, largest_group(analysis) * _VECTORS_EACH * VECTOR // WORD)
    # Once a row has all the threads that it can, more room takes more registers, so it grows in smaller steps.
    full = largest_group(analysis) * _MOST_PERSISTENT
    rooms = [*(room for room in (*_powers(full // 2), 3 * full // 4) if room >= least), full]
    return next((room for room in rooms if guards.assume(arith.at_most(length, room))), full)


def _may_persist(analysis: AccessAnalysis) -> bool:
    looped = _looped(analysis)
    is_simple = bool(looped) and all(len(node.axes) == 1 for node in looped)
    return is_simple and analysis.forced != 1 and largest_group(analysis) > 1


def _blocks(analysis: AccessAnalysis, vector: int) -> list[Counts]:
    """The blocks that could write what depends on a row's result."""
    blocks = (block for block in legal_blocks(analysis) if _outer(analysis).isdisjoint(block))
    return [block for block in blocks if math.prod(block.values()) <= vector] or [{}]


def _plans_with(analysis: AccessAnalysis, block: Counts, vector: int, threads_per_row: int) -> Iterator[RowPlan]:
    """The plans for so many threads to a row: with each one's part kept in registers if it can be, and without."""
    outer = _outer(analysis)
    rest = {axis: axis.hint for axis in analysis.axes if axis not in outer}
    fits = (
        threads_per_row > 1
        and _may_persist(analysis)
        and guards.assume(arith.at_most(_length(analysis), threads_per_row * _MOST_PERSISTENT))
    )
    for persistent in (True, False) if fits else (False,):
        yield analysis.plan(
            RowPlan,
            block,
            rest,
            vector,
            tail=analysis.tail(block, keep_grid=True),
            threads_per_row=threads_per_row,
            group=max(threads_per_row, group_for(analysis, points(outer) * threads_per_row)),
            persistent=persistent,
            room=_room(analysis) if persistent else 0,
            held=_length(analysis) if persistent else 0,
            reason="several work-items reduce each row together" + (", then use it again" if rest else ""),
        )
