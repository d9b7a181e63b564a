"""Lists the blocks: boxes of lanes that one work-item holds in registers.

Each side offers boxes that make its own accesses wide: its short inner axes whole, then a power of two of the next.
Every union of one from each side is a candidate, which covers streams, broadcasts,
interleaves and register transposes alike.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access
from kgen.plan.survey import MOST_LANES, Counts, Survey

# A 16x16 block of bytes, which is 16 vector registers. More would spill, and slow the build.
_MOST_POINTS = 256
_MOST_BYTES = {"cpu": 256, "gpu": 128}
# A longer axis is cut into vectors, even where that leaves a tail.
_LONGEST_WHOLE_AXIS, _LONGEST_WHOLE_BYTES = 16, 31


def _offers(survey: Survey, access: Access) -> Iterator[dict[Var, int]]:
    whole: dict[Var, int] = {}
    yield {}
    for axis in access.chain:
        if axis not in survey.axes:
            if axis in survey.unrolled:
                continue
            return
        if survey.forced and axis.hint >= survey.forced and (axis.hint > 4 or axis == access.chain[-1]):
            yield {**whole, axis: survey.forced}
            return
        yield from ({**whole, axis: n} for n in (2, 4, 8, 16) if n < axis.hint and not survey.forced)
        is_long = axis.hint > _LONGEST_WHOLE_AXIS and (whole or axis.hint * access.size > _LONGEST_WHOLE_BYTES)
        if is_long or axis.is_open:
            return
        whole = {**whole, axis: axis.hint}
        yield whole


def legal_blocks(survey: Survey) -> list[dict[Var, int]]:
    """The blocks that a plan may have. With a forced vector size, those that have it if there are any."""
    # Where each lane of a row has a test of its own, more rows in a block would only multiply the code.
    tested = (axis for axis in survey.source.chain[:1] if survey.unrolled.get(axis, 0) > MOST_LANES)
    if survey.forced == 1 or (survey.is_open and survey.row is None and any(map(survey.has_border, tested))):
        return [{}]
    blocks = {}
    for a, b in itertools.product(_offers(survey, survey.out), list(_offers(survey, survey.source))):
        block = {axis: n for axis in survey.axes if (n := max(a.get(axis, 1), b.get(axis, 1))) > 1}
        if is_legal(survey, block):
            blocks[survey.sizes(block)] = block
    forced = [block for block in blocks.values() if survey.forced in block.values()]
    return forced or list(blocks.values())


def ranked_blocks(survey: Survey, price: Callable[[Survey, Counts], float]) -> list[dict[Var, int]]:
    return sorted(legal_blocks(survey), key=lambda block: price(survey, block))


def with_rows(survey: Survey, block: Counts, rows: int) -> dict[Var, int] | None:
    """The block with several rows, if their windows overlap, so that they share loads and what is made of them."""
    first = min(map(survey.axes.index, block), default=len(survey.axes) - 1)
    axis = next((axis for axis in survey.axes[:first] if axis in survey.overlaps and axis.hint >= 2 * rows), None)
    return None if axis is None or survey.forced or not survey.may_repeat else {axis: rows, **block}


def is_legal(survey: Survey, block: Counts) -> bool:
    count, taps = math.prod(block.values()), math.prod(survey.unrolled.values())
    size = min(survey.out.size, survey.source.size)
    if count > 1 and not survey.forced and count * size > _MOST_BYTES[survey.target.kind]:
        return False
    if count > _MOST_POINTS or (count > MOST_LANES and count * taps > _MOST_POINTS):
        return False
    vector_axis = survey.vector_axis(block)
    return survey.may_repeat or divides({axis: n for axis, n in block.items() if axis != vector_axis})


def divides(box: Counts) -> bool:
    """Whether every axis is a whole number of boxes."""
    return all(arith.is_multiple(axis.length, count) for axis, count in box.items())
