"""Draws the elements that some blocks touch, where they lie in their tensors."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from kgen.display import grid
from kgen.display.canvas import Box, Canvas, merged
from kgen.display.colors import INK
from kgen.display.touched import Touched, row_and_column
from kgen.lowering.nests import Nest
from kgen.program import Layout, Program

_MOST_TENSORS, _MOST_ROWS, _MOST_COLUMNS = 4, 80, 200
_WIDE, _HIGH, _BREAK = 700, 170, 12
# Untouched elements are drawn in gaps up to this long.
_BRIDGED = 3
_Cells = Iterable[tuple[int, int]]


class _Ruler:
    """The coordinates in use on one axis, with long gaps closed up."""

    def __init__(self, used: Iterable[int], most: int, room: int) -> None:
        shown: list[int] = []
        for at in sorted(set(used)):
            shown += range(shown[-1] + 1, at + 1) if shown and at - shown[-1] <= _BRIDGED + 1 else [at]
        self.shown = shown if len(shown) <= most else shown[: most // 2] + shown[-most // 2 :]
        self.starts = [b for a, b in zip([-2, *self.shown], self.shown) if b > a + 1]
        self.unit = max(min(room // len(self.shown), 12), 3)

    def places(self) -> dict[int, int]:
        gap = _BREAK if len(self.starts) <= 6 else 2
        return {
            at: n * self.unit + gap * (sum(start <= at for start in self.starts) - 1) for n, at in enumerate(self.shown)
        }


def draw(
    canvas: Canvas, program: Program, nest: Nest, blocks: Sequence[tuple[Sequence[range], str]], left: float
) -> list[list[Box]]:
    """`blocks` holds the points and the colour of each block. Returns where the elements of each were drawn."""
    footprints = [Touched(nest, box).addresses for box, _ in blocks]
    uses = list(dict.fromkeys(use for found in footprints for use, addresses in found.items() if addresses.size))
    names = {access.buffer.slot: access.buffer.name for access in nest.loads} | {
        s.buffer.slot: s.buffer.name for s in nest.stores
    }
    fresh = [spec for spec, slot in zip(program.outputs, program.output_slots) if slot >= len(program.inputs)]
    specs = [*program.inputs, *fresh, *program.temporaries]
    drawn: list[list[Box]] = [[] for _ in blocks]
    x, top = 0.0, canvas.height + 12
    for slot, is_written in sorted(uses[:_MOST_TENSORS], key=lambda use: use[::-1]):
        shape = specs[slot].shape
        layout = program.layouts[slot] if slot < len(program.layouts) else Layout.dense(shape)
        touched = [found.get((slot, is_written), np.zeros(0, np.int64)) for found in footprints]
        cells = [row_and_column(addresses, shape, layout.strides) for addresses in touched]
        rows = _Ruler((row for own in cells for row, _ in own), _MOST_ROWS, _HIGH)
        columns = _Ruler((column for own in cells for _, column in own), _MOST_COLUMNS, _WIDE)
        width = left + columns.places()[columns.shown[-1]] + columns.unit
        if x + width > left + _WIDE:
            x, top = 0, canvas.height + 12
        canvas.text(x, top + 12, "They write" if is_written else "They read")
        end = grid.heading(canvas, x + 68, top, names[slot], str(shape))
        placed = _tensor(canvas, x + left, top + 33, shape, rows, columns, cells)
        for own, boxes, (_, color) in zip(drawn, placed, blocks):
            canvas.shape([box.inset(0.5) for box in boxes], color)
            own += boxes
        x = round(max(end, x + width)) + 24
    return drawn


def _tensor(
    canvas: Canvas, x: float, y: float, shape: Sequence[int], rows: _Ruler, columns: _Ruler, cells: Sequence[_Cells]
) -> list[list[Box]]:
    """Draws the ground and the labels. Returns the boxes that each list of cells makes up."""
    down, across = rows.places(), columns.places()

    def boxes(own: _Cells) -> list[Box]:
        inside = ((row, column) for row, column in own if row in down and column in across)
        return merged(Box(x + across[column], y + down[row], columns.unit, rows.unit) for row, column in inside)

    for box in boxes((row, column) for row in down for column in across):
        canvas.rect(box.inset(0.5), INK, 1, fill_opacity=0.15)
    free = 0.0
    for start in columns.starts:
        if x + across[start] >= free:
            free = canvas.text(x + across[start], y - 4, str(start), "plane") + 4
    free = 0.0
    for start in rows.starts if len(shape) > 1 else ():
        if y + down[start] >= free:
            text = ",".join(map(str, np.unravel_index(start, shape[:-1])))
            text = text if len(text) <= 11 else "…" + text[-10:]
            canvas.text(x - 4 - 5.5 * len(text), y + down[start] + 8, text, "plane")
            free = y + down[start] + 10
    return [boxes(own) for own in cells]
