"""Repeats a GPU's block along an outer axis, so that its rows share their index arithmetic and their loads."""

from __future__ import annotations

import math
from collections.abc import Iterator

from kgen import arith
from kgen.plan.blocks import is_legal, with_rows
from kgen.plan.gpu_work import is_looped
from kgen.plan.survey import Counts, Survey
from kgen.plan.warps import WARP

# With this many bytes in flight for each work-item, the resident ones cover the latency of memory twice over.
_BYTES_IN_FLIGHT = 32
# The most windows in a block, and the most points in a stacked one.
_MOST_WINDOWS, _MOST_STACKED = 16, 32
# With more loads than this, finding a block is a small part of it, and more rows only multiply its code.
_STACKED_LOADS = 4


def in_streams(survey: Survey, block: Counts) -> Iterator[Counts]:
    """A stream's variants of a block: itself, then deeper off a warp's axes, then deeper where windows overlap."""
    yield block
    most = max(_BYTES_IN_FLIGHT, 2 * _bytes_in_flight(survey, {}))
    for times in () if survey.forced else (2, 4, 8):
        deeper = _outside_warp(survey, block, times)
        if deeper and is_legal(survey, deeper) and _bytes_in_flight(survey, deeper) <= most:
            yield deeper
    for rows in (2, 4, 8):
        if (deeper := with_rows(survey, block, rows)) and math.prod(deeper.values()) <= _MOST_WINDOWS:
            yield deeper


def _outside_warp(survey: Survey, block: Counts, times: int) -> Counts | None:
    inner = 1
    for axis in reversed(survey.axes):
        fits = axis.hint % times == 0 or axis.hint > 16 * times
        if inner >= WARP // 2 and axis not in block and fits and not survey.has_border(axis):
            return {other: n for other in survey.axes if (n := {**block, axis: times}.get(other, 1)) > 1}
        inner *= arith.ceil_div(axis.hint, block.get(axis, 1))
    return None


def _bytes_in_flight(survey: Survey, block: Counts) -> int:
    """The bytes that a work-item has asked for at once.

    The loads of a block overlap, and so do those of a few trips of a reduction's loop.
    """
    source = survey.source
    return math.prod(source.run({**survey.unrolled, **block})) * source.size * (4 if is_looped(survey) else 1)


def stacked(survey: Survey, block: Counts, tile: Counts) -> Iterator[Counts]:
    """Deeper blocks: the block repeated on either of the two axes of a tile that lie next outside it."""
    if survey.forced or len(survey.loads) > _STACKED_LOADS:
        return
    outside = survey.axes[: min(map(survey.axes.index, block), default=0)]
    for axis in [axis for axis in outside if tile.get(axis, 1) > 1][-2:]:
        for times in (3,) if axis.hint == 3 else (2, 4):
            fits = tile[axis] % times == 0 or tile[axis] == axis.hint >= 4 * times
            if fits and times * math.prod(block.values()) <= _MOST_STACKED:
                yield {axis: times, **block}
