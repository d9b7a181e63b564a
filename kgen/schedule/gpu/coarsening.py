"""Thread coarsening: repeats a GPU's block along an outer axis, so that its rows share index arithmetic and loads."""

from __future__ import annotations

import math
from collections.abc import Iterator

from kgen import arith
from kgen.schedule.access_analysis import AccessAnalysis, Counts
from kgen.schedule.gpu.operation_counts import is_looped
from kgen.schedule.gpu.warps import WARP
from kgen.schedule.register_tiles import is_legal, with_rows

# With this many bytes in flight for each work-item, full occupancy covers the latency of memory twice over.
_BYTES_IN_FLIGHT = 32
# The most windows in a block, and the most points in a stacked one.
_MOST_WINDOWS, _MOST_STACKED = 16, 32
# With more loads than this, finding a block is a small part of it, and more rows only multiply its code.
_STACKED_LOADS = 4


def in_streams(analysis: AccessAnalysis, block: Counts) -> Iterator[Counts]:
    """A stream's variants of a block: itself, then deeper off a warp's axes, then deeper where windows overlap."""
    yield block
    most = max(_BYTES_IN_FLIGHT, 2 * _bytes_in_flight(analysis, {}))
    for times in () if analysis.forced else (2, 4, 8):
        deeper = _outside_warp(analysis, block, times)
        if deeper and is_legal(analysis, deeper) and _bytes_in_flight(analysis, deeper) <= most:
            yield deeper
    for rows in (2, 4, 8):
        if (deeper := with_rows(analysis, block, rows)) and math.prod(deeper.values()) <= _MOST_WINDOWS:
            yield deeper


def _outside_warp(analysis: AccessAnalysis, block: Counts, times: int) -> Counts | None:
    inner = 1
    for axis in reversed(analysis.axes):
        fits = axis.hint % times == 0 or axis.hint > 16 * times
        if inner >= WARP // 2 and axis not in block and fits and not analysis.has_border(axis):
            return {other: n for other in analysis.axes if (n := {**block, axis: times}.get(other, 1)) > 1}
        inner *= arith.ceil_div(axis.hint, block.get(axis, 1))
    return None


def _bytes_in_flight(analysis: AccessAnalysis, block: Counts) -> int:
    """The bytes that a work-item has asked for at once.

    The loads of a block overlap, and so do those of a few trips of a reduction's loop.
    """
    source = analysis.dominant_input
    return math.prod(source.run({**analysis.unrolled, **block})) * source.size * (4 if is_looped(analysis) else 1)


def stacked(analysis: AccessAnalysis, block: Counts, tile: Counts) -> Iterator[Counts]:
    """Deeper blocks: the block repeated on either of the two axes of a tile that lie next outside it."""
    if analysis.forced or len(analysis.loads) > _STACKED_LOADS:
        return
    outside = analysis.axes[: min(map(analysis.axes.index, block), default=0)]
    for axis in [axis for axis in outside if tile.get(axis, 1) > 1][-2:]:
        for times in (3,) if axis.hint == 3 else (2, 4):
            fits = tile[axis] % times == 0 or tile[axis] == axis.hint >= 4 * times
            if fits and times * math.prod(block.values()) <= _MOST_STACKED:
                yield {axis: times, **block}
