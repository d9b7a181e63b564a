"""Has a CPU's work-item read several far-apart parts of a stream in turn.

The hardware prefetches only so far ahead in each stream, so a core reads four of them half as fast again as one.
"""

from __future__ import annotations

import math

from kgen.plan.plan import Strands
from kgen.plan.survey import LINE, Counts, Survey
from kgen.plan.tiles import ALIKE_BYTES
from kgen.powers import floor_power

_COUNT = 4
# Each block finds its place from its number. With more axes to find, that costs more than the strands gain.
_MOST_AXES = 2
# With more operations than this, a longer block only multiplies the code.
_FEW_OPERATIONS = 8


def is_one_sweep(survey: Survey, block: Counts) -> bool:
    """Whether successive blocks run once through the whole output, and forwards through at least as much input."""
    source, points = survey.source, math.prod(block.values())
    cut = [axis for axis in survey.axes if block.get(axis, 1) < axis.hint]
    writes = survey.dense == len(survey.axes) and survey.out.run(block)[1] == 1 and points == floor_power(points)
    order = [axis for axis in reversed(source.chain) if axis in cut]
    reads = survey.is_predictable and order == cut and not source.runs_backwards and not survey.divisions
    is_heavy = 4 * source.bytes >= 3 * survey.out.bytes and survey.reduced == survey.unrolled
    return writes and reads and is_heavy and len(cut) <= _MOST_AXES


def strands_of(survey: Survey, block: Counts, item: int) -> Strands:
    """The strands for about `item` points in a work-item. They lie so that their stores do not look alike."""
    points = math.prod(block.values())
    size = points * survey.out.size
    step = LINE // math.gcd(size, LINE) if block else 1
    least = max(item // (_COUNT * points * step), 1)
    lengths = (steps * step for steps in range(least, least + ALIKE_BYTES // LINE))
    return Strands(_COUNT, min(lengths, key=lambda n: abs(n * size % ALIKE_BYTES - ALIKE_BYTES // _COUNT)), step)


def lengthened(survey: Survey, block: Counts) -> Counts:
    """The block, as near to whole lines of the output as its axis allows."""
    axis = survey.vector_axis(block)
    if axis is None or not block or survey.forced or survey.operations > _FEW_OPERATIONS:
        return block
    times = LINE // math.gcd(math.prod(block.values()) * survey.out.size, LINE)
    return {**block, axis: block[axis] * (math.gcd(times, axis.hint // block[axis]) if survey.axes[1:] else times)}
