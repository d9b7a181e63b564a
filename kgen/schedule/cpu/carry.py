"""Orders a CPU's tiles so that each can leave the last bytes of its rows to the tile that continues them.

A part of a line has to be read before it is written, and costs as much as several whole lines. A halo avoids that by
computing a line of each row twice. A carry only copies it.
"""

from __future__ import annotations

import math

from kgen import arith
from kgen.schedule.access_analysis import LINE
from kgen.schedule.plans import Carry, Level, StagedPlan

# Each row that is begun keeps a line in a second-level cache, and a page in the TLB.
_MOST_ROWS = 1024
# A work-item's first tiles have nothing to take over. It should continue each row this many times.
_STEPS = 8
# An open axis is taken whole if there is room for so many times its hint, and else in at least so many strips.
_OPEN_ROOM, _OPEN_STRIPS = 2, 6


def carry_of(plan: StagedPlan, room: int) -> Carry | None:
    """The carry for the tiles of a plan, if their lines can wait in `room` bytes."""
    local_layout, counts, order = plan.local_layout, plan.tiles, plan.tile_order
    left = min(
        max(_MOST_ROWS // local_layout.rows, 1), room // (LINE * local_layout.rows), max(plan.repeat // _STEPS, 1)
    )
    if left < 1 or plan.repeat == 1 or counts[local_layout.first] == 1:
        return None
    between: list[Level] = []
    for place in reversed(order[order.index(local_layout.first) + 1 :]):
        if plan.axes[place].is_open and _OPEN_ROOM * counts[place] <= left:
            between.insert(0, (place, plan.exact_tiles[place]))
            left //= _OPEN_ROOM * counts[place]
            continue
        if plan.axes[place].is_open:  # Its last strip repeats tiles, so strips are short beside the hint.
            between.insert(0, (place, max(min(left, counts[place] // _OPEN_STRIPS), 1)))
            break
        strips = math.ceil(counts[place] / left)
        between.insert(0, (place, math.ceil(counts[place] / strips)))
        if strips > 1:
            break
        left //= counts[place]
    slots = math.prod(count if isinstance(count, int) else _OPEN_ROOM * arith.hint(count) for _, count in between)
    return Carry(tuple(between), slots)
