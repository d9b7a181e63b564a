"""A GPU's row plans: how many work-items share a row, and how wide their loads are.

A *resident* row is kept in its team's registers, and reduced by one tree that no choice here changes. In any other
row the team and the lanes decide the order, so they are chosen under guards.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from functools import reduce

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.lowering.nodes import Reduce, guarded_reductions, points, volume
from kgen.plan.blocks import legal_blocks
from kgen.plan.gpu_prices import stream_price
from kgen.plan.plan import RowPlan
from kgen.plan.survey import MOST_LANES, Counts, Survey
from kgen.plan.warps import VECTOR, WORD, group_for, largest_group
from kgen.powers import ceil_power, floor_power

# Values of a row that one work-item can keep in registers.
_MOST_RESIDENT = 64
# About this many vectors for each member pay for the barriers, and this many members keep the loads coalesced.
_VECTORS_EACH, _COALESCED = 8, 8
# Values for each member, where an odd row is written as well. Its vectors would be stored lane by lane.
_NARROW_PART = 16
# An odd row of fewer bytes than this is mostly the ragged end of its last vector, so it goes by words.
_SHORT_BYTE_ROW = 128
# A team for rows of open length has room for at least so many values.
_LEAST_ROOM = 512


def has_rows(survey: Survey) -> bool:
    return survey.row is not None or (survey.reduced_run is not None and not survey.nest.serial)


def row_plans(survey: Survey) -> Iterator[RowPlan]:
    """The row plans for the best team, then for one of twice and one of half its size."""
    vector, team = _best(survey)
    largest = largest_group(survey)
    block = min(_blocks(survey, vector), key=lambda block: stream_price(survey, block))
    for size in dict.fromkeys(min(max(size, 1), largest) for size in (team, 2 * team, min(team, largest) // 2)):
        yield from _teams(survey, block, vector, size)


def every_row_plan(survey: Survey) -> Iterator[RowPlan]:
    vectors = [survey.forced] if survey.forced else _powers(_widest(survey))
    for vector, team in itertools.product(vectors, _powers(largest_group(survey))):
        for block in _blocks(survey, vector):
            yield from _teams(survey, block, vector, team)


def _powers(most: int) -> list[int]:
    return [1 << bits for bits in range(most.bit_length())]


def _widest(survey: Survey) -> int:
    return survey.forced or min(VECTOR // (survey.order.source or survey.source).size, MOST_LANES)


def _best(survey: Survey) -> tuple[int, int]:
    """The lanes of a member's loads, and the members."""
    length, widest, largest = _length(survey), _widest(survey), largest_group(survey)
    if _may_reside(survey) and guards.rely_on(arith.at_most(length, largest * _MOST_RESIDENT)):
        room = _room(survey)
        vector, team = _sizes(survey, room, _alignment(survey, widest, is_exact=False))
        return vector, max(team, 2, ceil_power(arith.ceil_div(room, _MOST_RESIDENT)))
    aligned = _alignment(survey, widest, is_exact=bool(_looped(survey)))
    if not guards.keeps_order(length) or not _looped(survey):
        return _sizes(survey, arith.hint(length), aligned)
    # The choices change only beside a power of two, so a guard keeps the length between two such places.
    places = [1 << bits for bits in range(1, (_VECTORS_EACH * MOST_LANES * largest).bit_length())]
    edges = sorted({*places, *(place + 1 for place in places)}, reverse=True)
    choices = [(vector, min(team, largest)) for vector, team in (_sizes(survey, n, aligned) for n in (*edges, 1))]
    for edge, choice, below in zip(edges, choices, choices[1:]):
        if choice != below and guards.decide(arith.at_most(edge, length)):
            return choice
    return choices[-1]


def _alignment(survey: Survey, widest: int, is_exact: bool) -> int:
    """How many elements, up to the widest load, divide the start of every row."""
    if survey.forced:
        return widest
    source, outer = survey.order.source or survey.source, _outer(survey)
    inner = {*survey.reduced, *survey.axes} - outer
    starts = [step for atom, step in arith.strides(source.address).items() if inner.isdisjoint(arith.variables(atom))]
    starts += [arith.stride(source.address, axis) for axis in source.steps if axis in inner - set(source.chain)]
    for lanes in reversed(_powers(math.gcd(widest, source.buffer.alignment // source.size))):
        divides = arith.all_of(*(arith.equal(arith.modulo(start, lanes), 0) for start in starts))
        if guards.is_known(divides) if is_exact else divides == arith.TRUE:
            return lanes
    return 1


def _sizes(survey: Survey, length: int, aligned: int) -> tuple[int, int]:
    widest = _widest(survey)
    if survey.row is not None and aligned < widest and _looped(survey):
        return aligned, max(ceil_power(arith.ceil_div(length, _NARROW_PART)), 2)
    vector = WORD if aligned < widest == VECTOR and length < _SHORT_BYTE_ROW else widest
    # A member that only reduces should have two vectors at least.
    most = floor_power(length // (2 * widest)) if survey.row is None else ceil_power(arith.ceil_div(length, widest))
    return vector, max(ceil_power(arith.ceil_div(length, _VECTORS_EACH * vector)), min(most, _COALESCED))


def _outer(survey: Survey) -> frozenset[Var]:
    """The axes that tell rows apart."""
    return frozenset(survey.axes) if survey.row is None else survey.row


def _looped(survey: Survey) -> list[Reduce]:
    found = guarded_reductions(survey.nest, _outer(survey))
    return [node for node in found if not set(node.axes) <= set(survey.unrolled)]


def _length(survey: Survey) -> Term:
    lengths = [volume(set(survey.axes) - _outer(survey)), *(volume(node.axes) for node in _looped(survey))]
    return arith.plain(reduce(arith.maximum, lengths))


def _room(survey: Survey) -> int:
    """The longest row that a resident plan takes."""
    length = _length(survey)
    if isinstance(length, int):
        return length
    rooms = (ceil_power(max(arith.hint(length), _LEAST_ROOM)) << doublings for doublings in range(32))
    rooms = (min(room, largest_group(survey) * _MOST_RESIDENT) for room in rooms)
    return next(room for room in rooms if guards.assume(arith.at_most(length, room)))


def _may_reside(survey: Survey) -> bool:
    looped, rest = _looped(survey), set(survey.axes) - _outer(survey)
    is_simple = bool(looped) and len(rest) <= 1 and all(len(node.axes) == 1 for node in looped)
    return is_simple and survey.forced != 1 and largest_group(survey) > 1


def _blocks(survey: Survey, vector: int) -> list[Counts]:
    """The blocks that could write what depends on a row's result."""
    blocks = (block for block in legal_blocks(survey) if _outer(survey).isdisjoint(block))
    return [block for block in blocks if math.prod(block.values()) <= vector] or [{}]


def _teams(survey: Survey, block: Counts, vector: int, team: int) -> Iterator[RowPlan]:
    """The plans for one size of team: with each member's part kept in registers if it can be, and without."""
    outer = _outer(survey)
    rest = {axis: axis.hint for axis in survey.axes if axis not in outer}
    fits = team > 1 and _may_reside(survey) and guards.assume(arith.at_most(_length(survey), team * _MOST_RESIDENT))
    for resident in (True, False) if fits else (False,):
        yield survey.plan(
            RowPlan,
            block,
            rest,
            vector,
            tail=survey.tail(block, keep_grid=True),
            team=team,
            group=max(team, group_for(survey, points(outer) * team)),
            resident=resident,
            room=_room(survey) if resident else 0,
            held=_length(survey) if resident else 0,
            reason="a team of work-items reduces each row" + (", then uses it again" if rest else ""),
        )
