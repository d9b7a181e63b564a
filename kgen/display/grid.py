"""Lays a window out as labelled grids, a plane to each."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kgen.display.canvas import Box, Canvas, shortened
from kgen.display.window import Position, Viewport

CELL = 26
_BREAK, _BETWEEN, _WIDEST = 12, 14, 440


def subscripted(name: str, position: Sequence[object]) -> str:
    return f"{name}[{', '.join(map(str, position))}]"


def heading(canvas: Canvas, x: float, y: float, name: str, detail: str) -> float:
    """A tensor's name and shape. Returns where they end."""
    return canvas.text(canvas.text(x, y + 12, shortened(name, 28), "name") + 6, y + 12, detail)


def cell_width(labels: Sequence[str]) -> int:
    """A width with room for each of the labels."""
    return max(CELL, 6 * max(map(len, labels), default=0) + 8)


def _offsets(shown: Sequence[int], extent: int, cell: int) -> tuple[list[int], list[int], int]:
    """Where each coordinate goes, where coordinates are left out, and the length of it all."""
    places, breaks, at = [], [], 0
    for before, coordinate in zip([-1, *shown], [*shown, max(extent, shown[-1] + 1)]):
        if coordinate > before + 1:
            breaks.append(at)
            at += _BREAK
        places.append(at)
        at += cell
    return places[:-1], breaks, at - cell


def lay_out(canvas: Canvas, x: float, y: float, window: Viewport, cell: int = CELL) -> tuple[dict[Position, Box], Box]:
    """Draws the labels. Returns the box of each cell, which is left to paint, and the box of the whole.

    `cell` is the width of a cell.
    """
    if not window.planes:
        return {}, Box(x, y, canvas.text(x, y + 16, "no elements") - x, 22)
    rank = len(window.shape)
    height, width = (1, 1, *window.shape)[-2:]
    across, column_breaks, wide = _offsets(window.columns, width, cell)
    down, row_breaks, high = _offsets(window.rows, height, CELL)
    labels = [subscripted("", [*plane, ":", ":"]) for plane in window.planes]
    is_stack = math.prod(window.shape[:-2]) > 1 or len(labels) > 1
    side = 6 * max(len(str(row)) for row in window.rows) + 5 if rank > 1 else 0
    top = 13 * (rank > 0) + 13 * is_stack
    pitch = side + max(wide, 6 * max(map(len, labels)) * is_stack) + _BETWEEN
    lines = -(-len(labels) // max(_WIDEST // pitch, 1))
    abreast = -(-len(labels) // lines)
    boxes = {}
    for number, plane in enumerate(window.planes):
        left, upper = x + number % abreast * pitch + side, y + number // abreast * (top + high + 8) + top
        if is_stack:
            canvas.text(left, upper - 17, labels[number], "plane")
        for place, (column, offset) in enumerate(zip(window.columns, across) if rank else ()):
            if len(str(column)) < 5 or place % 2 == 0:
                canvas.text(left + offset + cell / 2, upper - 4, str(column), "tick")
        for row, offset in zip(window.rows, down) if rank > 1 else ():
            canvas.text(left - side / 2 - 1, upper + offset + 16, str(row), "tick")
        canvas.dots((left + at + 2, upper + high / 2, "h") for at in column_breaks)
        canvas.dots((left + wide / 2, upper + at + 2, "v") for at in row_breaks)
        for row, dy in zip(window.rows, down):
            for column, dx in zip(window.columns, across):
                boxes[window.position(plane, row, column)] = Box(left + dx, upper + dy, cell, CELL)
    whole = Box(x, y, abreast * pitch - _BETWEEN, lines * (top + high + 8) - 8)
    canvas.reach(whole.right, whole.bottom)
    return boxes, whole


def label(canvas: Canvas, box: Box, text: str, kind: str = "cell") -> None:
    if text:
        canvas.text(box.x + box.width / 2, box.y + box.height / 2 + 3.5, text, kind)
