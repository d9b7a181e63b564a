"""Lists the register tiles, or blocks: boxes of lanes that one work-item holds in registers.

Each side offers boxes that make its own accesses wide: its short inner axes whole, then a power of two of the next.
Every union of one from each side is a candidate, which covers streams, broadcasts, interleaves and in-register
transposes alike.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access
from kgen.schedule.access_analysis import MOST_LANES, AccessAnalysis, Counts

# A 16x16 block of bytes, which is 16 vector registers. More would spill, and slow the build.
_MOST_POINTS = 256
_MOST_BYTES = {"cpu": 256, "gpu": 128}
# A longer axis is cut into vectors, even where that leaves a tail.
_LONGEST_WHOLE_AXIS, _LONGEST_WHOLE_BYTES = 16, 31


def _offers(analysis: AccessAnalysis, access: Access) -> Iterator[dict[Var, int]]:
    whole: dict[Var, int] = {}
    yield {}
    for axis in access.chain:
        if axis not in analysis.axes:
            if axis in analysis.unrolled:
                continue
            return
        if analysis.forced and axis.hint >= analysis.forced and (axis.hint > 4 or axis == access.chain[-1]):
            yield {**whole, axis: analysis.forced}
            return
        yield from ({**whole, axis: n} for n in (2, 4, 8, 16) if n < axis.hint and not analysis.forced)
        is_long = axis.hint > _LONGEST_WHOLE_AXIS and (whole or axis.hint * access.size > _LONGEST_WHOLE_BYTES)
        if is_long or axis.is_open:
            return
        whole = {**whole, axis: axis.hint}
        yield whole


def legal_blocks(analysis: AccessAnalysis) -> list[dict[Var, int]]:
    """The blocks that a plan may have. With a forced vector size, those that have it if there are any."""
    # Where each lane of a row has a test of its own, more rows in a block would only multiply the code.
    tested = (axis for axis in analysis.dominant_input.chain[:1] if analysis.unrolled.get(axis, 0) > MOST_LANES)
    if analysis.forced == 1 or (analysis.is_open and analysis.row is None and any(map(analysis.has_border, tested))):
        return [{}]
    blocks = {}
    for a, b in itertools.product(_offers(analysis, analysis.out), list(_offers(analysis, analysis.dominant_input))):
        block = {axis: n for axis in analysis.axes if (n := max(a.get(axis, 1), b.get(axis, 1))) > 1}
        if is_legal(analysis, block):
            blocks[analysis.sizes(block)] = block
    forced = [block for block in blocks.values() if analysis.forced in block.values()]
    return forced or list(blocks.values())


def ranked_blocks(analysis: AccessAnalysis, cost: Callable[[AccessAnalysis, Counts], float]) -> list[dict[Var, int]]:
    return sorted(legal_blocks(analysis), key=lambda block: cost(analysis, block))


def with_rows(analysis: AccessAnalysis, block: Counts, rows: int) -> dict[Var, int] | None:
    """The block with several rows, if their windows overlap, so that they share loads and what is made of them."""
    first = min(map(analysis.axes.index, block), default=len(analysis.axes) - 1)
    axis = next((axis for axis in analysis.axes[:first] if axis in analysis.overlaps and axis.hint >= 2 * rows), None)
    return None if axis is None or analysis.forced or not analysis.may_repeat else {axis: rows, **block}


def is_legal(analysis: AccessAnalysis, block: Counts) -> bool:
    count, taps = math.prod(block.values()), math.prod(analysis.unrolled.values())
    size = min(analysis.out.size, analysis.dominant_input.size)
    if count > 1 and not analysis.forced and count * size > _MOST_BYTES[analysis.target.kind]:
        return False
    if count > _MOST_POINTS or (count > MOST_LANES and count * taps > _MOST_POINTS):
        return False
    vector_axis = analysis.vector_axis(block)
    return analysis.may_repeat or divides({axis: n for axis, n in block.items() if axis != vector_axis})


def divides(box: Counts) -> bool:
    """Whether every axis is a whole number of boxes."""
    return all(arith.is_multiple(axis.length, count) for axis, count in box.items())
