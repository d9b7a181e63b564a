"""Transposes vectors with the one shuffle that every SIMD unit has: interleaving the low or high halves of two.

That shuffle never crosses 16 bytes. A wider register is therefore several squares side by side, transposed together.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence

from kgen.codegen.vector.lanes import Lane
from kgen.schedule import SQUARE_BYTES

#: A row of the input, and a place in it.
_Cell = tuple[int, int]
#: The cells of each square in one register.
_Register = list[list[_Cell]]
#: Puts lanes into one new vector, and says where they are then.
Gather = Callable[[Sequence[Lane]], Sequence[Lane]]


def transposed_vectors(
    wanted: Sequence[list[Lane]], size: int, register_bytes: int, gather: Gather
) -> list[list[Lane]]:
    """The wanted vectors, with those that are columns of the same rows moved into place. Lanes have `size` bytes."""
    side, result = SQUARE_BYTES // size, list(wanted)
    strips: dict[tuple[tuple[Lane, ...], int], list[int]] = defaultdict(list)
    for number, lanes in enumerate(wanted):
        (_, width, place), count = lanes[0], min(side, lanes[0].width)
        if width > 1 and 2 * len(set(lanes)) > len(lanes) > 1 and all(lane[1:] == (width, place) for lane in lanes):
            strips[tuple(lane._replace(place=place - place % count) for lane in lanes), count].append(number)
    alike: dict[tuple[int, int], list[tuple[Lane, ...]]] = defaultdict(list)
    for (rows, count), numbers in strips.items():
        if 2 * len(numbers) > count:
            alike[len(rows), count].append(rows)
    for (height, count), found in alike.items():
        together = 2 if height <= side <= height * count and register_bytes > SQUARE_BYTES else 1
        for start in range(0, len(found), together):
            batch = found[start : start + together]
            where = _transposed([lane for rows in batch for lane in rows], min(height, side), count, side, gather)
            for order, rows in enumerate(batch):
                for number in strips[rows, count]:
                    column = wanted[number][0].place % count
                    result[number] = [where[order * height + row, column] for row in range(height)]
    return result


def _transposed(rows: Sequence[Lane], height: int, count: int, side: int, gather: Gather) -> dict[_Cell, Lane]:
    """The lane of each cell after a transpose.

    Each row is `count` lanes from the one given, and each square is `height` rows.
    """
    where = {(r, c): lane._replace(place=lane.place + c) for r, lane in enumerate(rows) for c in range(count)}

    def hold(register: _Register, is_joined: bool) -> _Register:
        """Gathers the squares of a register. They share it from when they are full."""
        whole = [[cell for square in register for cell in square]] if len(register[0]) == side else []
        for cells in whole if is_joined else register + whole:
            where.update(zip(cells, gather([where[cell] for cell in cells])))
        return register

    unit = 1
    bands = [
        [hold([[(row, c) for c in range(count)] for row in range(first, len(rows), height)], False)]
        for first in range(height)
    ]
    while unit < height:
        pairs = [list(zip(upper, lower)) for upper, lower in zip(bands[::2], bands[1::2])]
        bands = [
            [hold(part, len(a[0]) == side) for a, b in pair for part in _interleaved(a, b, unit, side)]
            for pair in pairs
        ]
        unit *= 2
    return where


def _interleaved(a: _Register, b: _Register, unit: int, side: int) -> list[_Register]:
    """`unit` cells from each in turn: one register, or two if they are full."""
    mixed = [
        [cell for start in range(0, len(x), unit) for cell in x[start : start + unit] + y[start : start + unit]]
        for x, y in zip(a, b)
    ]
    return [[square[start : start + side] for square in mixed] for start in range(0, len(mixed[0]), side)]
