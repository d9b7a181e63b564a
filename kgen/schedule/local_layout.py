"""The layout of a tile in local memory, padded against bank conflicts on a GPU and set conflicts on a CPU."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kgen import arith
from kgen.arith import Term


@dataclass(frozen=True)
class LocalLayout:
    """The layout of a tile in local memory: `rows` runs of the output, each `run` elements long."""

    #: The axes from this one on make up a run.
    first: int
    run: int
    rows: int
    strides: tuple[int, ...]
    elements: int
    #: (axis, lanes, padding): every so many rows along that axis are followed by padding.
    bank_padding: tuple[int, int, int] = (0, 1, 0)
    #: A run may be kept in segments of this many elements, with a gap after each.
    segment: int = 0
    gap: int = 0

    def address(self, position: Sequence[Term], pads: Term | None = None) -> Term:
        """The address of a position in the tile; the axes that it leaves out are 0.

        The `pads` before it may be known.
        """
        axis, lanes, padding = self.bank_padding
        if pads is None:
            pads = arith.floor_divide(position[axis], lanes) if padding else 0
        return arith.join(zip(position, self.strides)) + padding * pads

    def padded(self, tile: Sequence[int], unit: int, across: tuple[int, int] | None, spare: int = 0) -> LocalLayout:
        """The layout with rows that start at multiples of `unit` elements, and have at least `spare` units after them.

        `across` is the axis along which neighbouring work-items fill the tile, and their lanes on it. They are put an
        odd number of units apart, to avoid bank conflicts. Without it, the rows are, for cache sets.
        """
        strides, bank_padding = list(self.strides), (0, 1, 0)
        reach = (arith.ceil_div(self.run, unit) + spare | (across is None)) * unit
        for axis in reversed(range(self.first)):
            strides[axis], reach = reach, reach * tile[axis]
            if across is not None and axis == across[0] and strides[axis] * across[1] // unit % 2 == 0:
                bank_padding = (*across, unit)
                reach += arith.ceil_div(tile[axis], across[1]) * unit
        return replace(self, strides=tuple(strides), elements=reach, bank_padding=bank_padding)

    def in_segments(self, tile: Sequence[int], place: int, gap: int, unit: int) -> LocalLayout:
        """The layout with a gap after each segment of a run that the axes from `place` on make up.

        Rows stay odd `unit`s apart.
        """
        segment = math.prod(tile[place:])
        strides, reach = list(self.strides), segment + gap
        for axis in reversed(range(place)):
            if axis == self.first - 1:
                reach = (arith.ceil_div(reach, unit) | 1) * unit
            strides[axis], reach = reach, reach * tile[axis]
        return replace(
            self, strides=tuple(strides), elements=arith.ceil_div(reach, unit) * unit, segment=segment, gap=gap
        )


def lay_out(
    extents: Sequence[Term], tile: Sequence[int], dense: int, unit: int, across: tuple[int, int] | None, spare: int
) -> LocalLayout:
    """The layout of a tile whose last `dense` axes are contiguous in the output. See `padded` for the rest."""
    first = len(tile) - 1
    while first > len(tile) - dense and tile[first] == extents[first]:
        if across is not None and across[0] == first - 1 and math.prod(tile[first:]) % unit == 0:
            break  # Within a run, there would be nowhere to pad.
        first -= 1
    run, rows = math.prod(tile[first:]), math.prod(tile[:first])
    strides = tuple(math.prod(tile[axis + 1 :]) for axis in range(len(tile)))
    return LocalLayout(first, run, rows, strides, run * rows).padded(tile, unit, across, spare)
