"""A lane only points at where its value is, so moving it is free."""

from __future__ import annotations

from typing import NamedTuple

from kgen.codegen.ctext import WIDTHS


class Lane(NamedTuple):
    """Component `place` of the C value `text`, which has `width` components."""

    text: str
    width: int = 1
    place: int = 0


def lanes_of(name: str, width: int, count: int | None = None) -> list[Lane]:
    return [Lane(name, width, place) for place in range(width if count is None else count)]


def fitted(count: int) -> int:
    """The narrowest vector that holds so many lanes."""
    return next(width for width in WIDTHS if width >= count)
