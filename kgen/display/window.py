"""Chooses the part of a tensor to draw."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

Position = tuple[int, ...]

#: An axis up to this long is drawn whole; a longer one is cut to `_CUT`.
_WHOLE, _CUT, _CUT_PLANES = 18, 8, 5
_WHOLE_VECTOR, _CUT_VECTOR = 32, 16
_MOST_CELLS, _MOST_PLANES = 324, 12


@dataclass(frozen=True)
class Viewport:
    """The same rows and columns of some planes. A tensor with fewer than two axes has one row."""

    shape: tuple[int, ...]
    planes: Sequence[Position]
    rows: Sequence[int]
    columns: Sequence[int]

    def position(self, plane: Position, row: int, column: int) -> Position:
        return (*plane, row, column)[max(2 - len(self.shape), 0) :]

    @property
    def positions(self) -> list[Position]:
        return list(itertools.starmap(self.position, itertools.product(self.planes, self.rows, self.columns)))

    @property
    def cells(self) -> np.ndarray:
        """The row-major number of each position, in ascending order."""
        strides = [math.prod(self.shape[axis + 1 :]) for axis in range(len(self.shape))]
        return np.array([sum(map(math.prod, zip(position, strides))) for position in self.positions], np.int64)

    @property
    def is_whole(self) -> bool:
        return len(self.planes) * len(self.rows) * len(self.columns) == math.prod(self.shape)


def coordinates(cells: np.ndarray, shape: Sequence[int]) -> list[np.ndarray]:
    """The position of each row-major number, an array for each axis."""
    return [cells // max(math.prod(shape[axis + 1 :]), 1) % max(extent, 1) for axis, extent in enumerate(shape)]


def window_on(shape: tuple[int, ...], wanted: np.ndarray | None = None, crowd: int = 1) -> Viewport:
    """The whole tensor if it is small; else the part that holds the `wanted` cells, or its first corner.

    `crowd` is the number of tensors that share the space.
    """
    if 0 in shape:
        return Viewport(shape, [], [], [])
    padded = (1,) * (2 - len(shape)) + shape
    most = max(_MOST_CELLS * 2 // max(crowd, 2), 16)
    whole, cut = (_WHOLE_VECTOR, _CUT_VECTOR) if padded[-2] == 1 else (_WHOLE, _CUT)
    if math.prod(padded[:-2]) > 1:
        cut = min(cut, _CUT_PLANES)
    if crowd > 2 and padded[-2] > 1:
        whole = max(math.isqrt(most), 4)
    found = None if wanted is None or not wanted.size else coordinates(wanted, padded)
    rows, columns = (_stretch(padded[n], None if found is None else found[n], whole, min(cut, whole)) for n in (-2, -1))
    room = min(max(most // (len(rows) * len(columns)), 1), _MOST_PLANES)
    count = math.prod(padded[:-2])
    numbers = np.arange(count if count <= room else min(room, 2))
    if count > room and wanted is not None and wanted.size:
        numbers = np.unique(wanted // math.prod(padded[-2:]))[:room]
    leading = coordinates(numbers, padded[:-2])
    return Viewport(shape, [tuple(int(axis[n]) for axis in leading) for n in range(len(numbers))], rows, columns)


def _stretch(extent: int, wanted: np.ndarray | None, whole: int, cut: int) -> Sequence[int]:
    if extent <= whole:
        return range(extent)
    if wanted is None:
        return range(cut)
    used = np.unique(wanted).tolist()
    return range(used[0], used[-1] + 1) if used[-1] - used[0] < whole else used[:whole]
