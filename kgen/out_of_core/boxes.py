"""Boxes of elements, and regular grids of them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

#: The first and the last value, both included.
Range: TypeAlias = tuple[int, int]
Box: TypeAlias = tuple[Range, ...]


def whole(shape: Sequence[int]) -> Box:
    return tuple((0, extent - 1) for extent in shape)


def shape_of(box: Sequence[Range]) -> tuple[int, ...]:
    return tuple([last - first + 1 for first, last in box])


def volume(box: Sequence[Range]) -> int:
    count = 1
    for first, last in box:
        count *= last - first + 1
    return count


def hull(a: Sequence[Range], b: Sequence[Range]) -> Box:
    return tuple([(p if p < r else r, q if q > s else s) for (p, q), (r, s) in zip(a, b)])


def common(a: Box, b: Box) -> Box:
    return tuple((max(p, r), min(q, s)) for (p, q), (r, s) in zip(a, b))


def with_range(box: Box, axis: int, first: int, last: int) -> Box:
    return (*box[:axis], (first, last), *box[axis + 1 :])


def key(box: Box, inside: Box | None = None) -> tuple[Any, ...]:
    """The subscript that gives a view of `box`, from an array that holds the box `inside` or else everything."""
    origins = [0] * len(box) if inside is None else [first for first, _ in inside]
    return (*(slice(first - origin, last + 1 - origin) for (first, last), origin in zip(box, origins)), ...)


def cuts(extent: int, step: int) -> list[Range]:
    return [(first, min(first + step, extent) - 1) for first in range(0, extent, step)]


def grid(shape: Sequence[int], steps: Sequence[int]) -> Iterator[Box]:
    return itertools.product(*map(cuts, shape, steps))


def grid_size(shape: Sequence[int], steps: Sequence[int]) -> int:
    return math.prod(-(-extent // step) for extent, step in zip(shape, steps))
