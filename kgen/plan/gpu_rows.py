"""A GPU's row plans: how many work-items share a row, and how wide their loads are."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from kgen.arith import Var
from kgen.lowering.nodes import Reduce, guarded_reductions, points
from kgen.plan.blocks import legal_blocks
from kgen.plan.gpu_prices import stream_price
from kgen.plan.plan import Plan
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


def has_rows(survey: Survey) -> bool:
    return survey.row is not None or (survey.reduced_run is not None and not survey.nest.serial)


def row_plans(survey: Survey) -> Iterator[Plan]:
    """The best team, then one of twice and one of half its size."""
    vector, team = _best(survey)
    largest = largest_group(survey)
    block = min(_blocks(survey, vector), key=lambda block: stream_price(survey, block))
    for size in dict.fromkeys(min(max(size, 1), largest) for size in (team, 2 * team, min(team, largest) // 2)):
        yield from _teams(survey, block, vector, size)


def every_row_plan(survey: Survey) -> Iterator[Plan]:
    vectors = [survey.forced] if survey.forced else _powers(_widest(survey))
    for vector, team in itertools.product(vectors, _powers(largest_group(survey))):
        for block in _blocks(survey, vector):
            yield from _teams(survey, block, vector, team)


def _powers(most: int) -> list[int]:
    return [1 << bits for bits in range(most.bit_length())]


def _widest(survey: Survey) -> int:
    return survey.forced or min(VECTOR // survey.source.size, MOST_LANES)


def _best(survey: Survey) -> tuple[int, int]:
    """The lanes of a member's loads, and the members."""
    length, widest, source = _length(survey), _widest(survey), survey.source
    inner = {axis: axis.extent for axis in source.steps if axis not in _outer(survey)}
    aligned = widest if survey.forced else min(survey.alignment(source, inner, False), widest)
    if survey.row is not None and aligned < widest and _looped(survey):
        return aligned, max(ceil_power(-(-length // _NARROW_PART)), 2)
    vector = WORD if aligned < widest and source.size == 1 and length < _SHORT_BYTE_ROW else widest
    # A member that only reduces should have two vectors at least.
    most = floor_power(length // (2 * widest)) if survey.row is None else ceil_power(length // widest)
    return vector, max(ceil_power(-(-length // (_VECTORS_EACH * vector))), min(most, _COALESCED))


def _outer(survey: Survey) -> frozenset[Var]:
    """The axes that tell rows apart."""
    return frozenset(survey.axes) if survey.row is None else survey.row


def _looped(survey: Survey) -> list[Reduce]:
    found = guarded_reductions(survey.nest, _outer(survey))
    return [node for node in found if not set(node.axes) <= set(survey.unrolled)]


def _length(survey: Survey) -> int:
    return max([points(set(survey.axes) - _outer(survey)), *(points(node.axes) for node in _looped(survey))])


def _blocks(survey: Survey, vector: int) -> list[Counts]:
    """Those that could write what depends on a row's result."""
    blocks = (block for block in legal_blocks(survey) if _outer(survey).isdisjoint(block))
    return [block for block in blocks if math.prod(block.values()) <= vector] or [{}]


def _teams(survey: Survey, block: Counts, vector: int, team: int) -> Iterator[Plan]:
    """With each member's part kept in registers if it can be, and without."""
    outer, looped = _outer(survey), _looped(survey)
    rest = {axis: axis.extent for axis in survey.axes if axis not in outer}
    simple = bool(looped) and len(rest) <= 1 and all(len(node.axes) == 1 for node in looped)
    fits = team > 1 and simple and survey.forced != 1 and _length(survey) <= team * _MOST_RESIDENT
    for resident in (True, False) if fits else (False,):
        yield survey.plan(
            "row",
            block,
            rest,
            vector,
            tail=survey.tail(block, keep_grid=True),
            team=team,
            group=max(team, group_for(survey, points(outer) * team)),
            resident=resident,
            reason="a team of work-items reduces each row" + ", then uses it again" * bool(rest),
        )
