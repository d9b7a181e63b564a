"""Lanes: references to the components of C values. Moving one emits no code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kgen.codegen.c.spelling import WIDTHS


class Lane(NamedTuple):
    """Component `place` of the C value `text`, which has `width` components."""

    text: str
    width: int = 1
    place: int = 0


#: A place in a vector that may hold anything.
UNUSED = Lane("")


def lanes_of(name: str, width: int, count: int | None = None) -> list[Lane]:
    return [Lane(name, width, place) for place in range(width if count is None else count)]


def fitted(count: int) -> int:
    """The narrowest vector that holds so many lanes."""
    return next(width for width in WIDTHS if width >= count)


def completed(lanes: Sequence[Lane], continue_runs: bool) -> list[Lane]:
    """A whole vector. A place that is unused or missing repeats the nearest lane, or else continues that lane's run."""
    whole = [*lanes, *[UNUSED] * (fitted(len(lanes)) - len(lanes))]
    if UNUSED not in whole:
        return whole
    used = [place for place, lane in enumerate(lanes) if lane != UNUSED]
    continue_runs &= len({lanes[place].place for place in used}) > 1
    for place in set(range(len(whole))).difference(used):
        nearest = min(used, key=lambda other: abs(other - place))
        lane = whole[place] = lanes[nearest]
        if continue_runs and 0 <= lane.place + place - nearest < lane.width:
            whole[place] = lane._replace(place=lane.place + place - nearest)
    return whole
