"""Interleaved streams: a CPU's work-item reads several far-apart parts of one sweep in turn.

The hardware prefetches only so far ahead in each stream, so a Zen 3 reads four of them half as fast again as one. A Zen
5 does better with one stream that is prefetched.
"""

from __future__ import annotations

import math

from kgen.powers import floor_power
from kgen.schedule.access_analysis import LINE, AccessAnalysis, Counts
from kgen.schedule.cpu.caches import ALIASING_BYTES
from kgen.schedule.plans import Interleaving

_COUNT = 4
# Each block finds its place from its number. With more axes to find, that costs more than interleaving gains.
_MOST_AXES = 2
# With more operations than this, a longer block only multiplies the code.
_FEW_OPERATIONS = 8


def is_one_sweep(analysis: AccessAnalysis, block: Counts) -> bool:
    """Whether successive blocks run once through the whole output, and forwards through at least as much input."""
    source, points = analysis.dominant_input, math.prod(block.values())
    cut = [axis for axis in analysis.axes if block.get(axis, 1) < axis.hint]
    writes = analysis.dense == len(analysis.axes) and analysis.out.run(block)[1] == 1 and points == floor_power(points)
    order = [axis for axis in reversed(source.chain) if axis in cut]
    reads = analysis.is_predictable and order == cut and not source.runs_backwards and not analysis.divisions
    is_heavy = 4 * source.bytes >= 3 * analysis.out.bytes and analysis.reduced == analysis.unrolled
    return writes and reads and is_heavy and len(cut) <= _MOST_AXES


def interleaving_of(analysis: AccessAnalysis, block: Counts, item: int) -> Interleaving:
    """The interleaving for about `item` points in a work-item. Its parts lie so as to avoid 4K aliasing."""
    points = math.prod(block.values())
    size = points * analysis.out.size
    step = LINE // math.gcd(size, LINE) if block else 1
    least = max(item // (_COUNT * points * step), 1)
    lengths = (steps * step for steps in range(least, least + ALIASING_BYTES // LINE))
    return Interleaving(
        _COUNT, min(lengths, key=lambda n: abs(n * size % ALIASING_BYTES - ALIASING_BYTES // _COUNT)), step
    )


def lengthened(analysis: AccessAnalysis, block: Counts) -> Counts:
    """The block, as near to whole lines of the output as its axis allows."""
    axis = analysis.vector_axis(block)
    if axis is None or not block or analysis.forced or analysis.operations > _FEW_OPERATIONS:
        return block
    times = LINE // math.gcd(math.prod(block.values()) * analysis.out.size, LINE)
    return {**block, axis: block[axis] * (math.gcd(times, axis.hint // block[axis]) if analysis.axes[1:] else times)}
