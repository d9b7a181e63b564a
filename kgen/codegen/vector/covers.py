"""Covers a sorted list of offsets with few vectors."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence

from kgen.codegen.c.spelling import WIDTHS
from kgen.codegen.vector.lanes import fitted


def runs(offsets: Sequence[int]) -> Iterator[tuple[int, int]]:
    first = offsets[0]
    for before, after in zip(offsets, [*offsets[1:], None]):
        if after != before + 1:
            yield first, before + 1
            first = after or 0


def loose_cover(offsets: list[int], widest: int, limits: tuple[int, int] | None = None) -> Iterator[tuple[int, int]]:
    """Few loads at any address. They may take unwanted elements, but only from between wanted ones, or two `limits`."""
    place, (low, high) = 0, limits or (offsets[0], offsets[-1])
    while place < len(offsets):
        start = offsets[place]
        last = offsets[bisect.bisect_left(offsets, start + widest) - 1]
        width = fitted(last - start + 1)
        while width > high - low + 1:
            width //= 2
        start = min(start, high + 1 - width)
        yield start, width
        place = bisect.bisect_left(offsets, start + width)


def aligned_cover(offsets: list[int], widest: int, padded: bool) -> Iterator[tuple[int, int, str]]:
    """Few aligned loads. They may pass the outermost wanted elements only in a padded buffer."""
    cells: dict[int, list[int]] = {}
    for offset in offsets:
        cells.setdefault(offset // widest, []).append(offset)
    for cell in cells.values():
        width = next(width for width in WIDTHS if cell[0] // width == cell[-1] // width)
        start = cell[0] // width * width
        if padded or (offsets[0] <= start and start + width <= offsets[-1] + 1):
            yield start, width, "aligned"
        else:
            yield from aligned_cover(cell, width // 2, padded)
