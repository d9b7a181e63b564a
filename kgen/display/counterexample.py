"""Draws the element at which a proof fails."""

from __future__ import annotations

from collections.abc import Sequence

from kgen.display import grid
from kgen.display.canvas import Canvas, shortened
from kgen.display.colors import ALARM, INK
from kgen.display.picture import Picture
from kgen.display.sheet import Sheet
from kgen.display.window import Viewport
from kgen.errors import Counterexample, Error, NotationError

_ROWS, _COLUMNS = 5, 10


def show(error: Error) -> Picture:
    if error.example is None:
        raise NotationError(f"this {type(error).__name__} has no counterexample to draw")
    return draw(error.example)


def _near(at: int, extent: int, count: int) -> Sequence[int]:
    """Some coordinates of the axis, as close to `at` as there are, and `at` itself."""
    start = max(min(at - count // 2, extent - count), 0)
    return sorted({*range(start, min(start + count, extent)), at})


def draw(example: Counterexample) -> Picture:
    shape, at = example.shape, example.position
    rows, columns = (_near(*axis) for axis in zip((0, 0, *at)[-2:], (1, 1, *shape)[-2:], (_ROWS, _COLUMNS)))
    nearest = tuple(max(min(n, extent - 1), 0) for n, extent in zip(at[:-2], shape))
    canvas = Canvas()
    grid.heading(canvas, 0, 0, example.tensor, str(shape))
    boxes, _ = grid.lay_out(canvas, 0, 20, Viewport(shape, sorted({nearest, at[:-2]}), rows, columns))
    inside = {position for position in boxes if all(0 <= n < extent for n, extent in zip(position, shape))}
    for position in sorted(inside - {at}):
        canvas.rect(boxes[position].inset(1), INK, fill_opacity=0.22)
    for position in sorted(boxes.keys() - inside - {at}) if nearest != at[:-2] else ():
        canvas.rect(boxes[position].inset(1.5), stroke=INK, stroke_opacity=0.3, stroke_dasharray="3 2")
    box = boxes[at]
    if at in inside:
        canvas.rect(box.inset(1), ALARM)
        grid.label(canvas, box, f"{len(example.indices)}\N{MULTIPLICATION SIGN}")
    else:
        canvas.rect(box.inset(2), ALARM, fill_opacity=0.2, stroke=ALARM, stroke_width=1.6, stroke_dasharray="4 2")
    verdict = "is written twice" if at in inside else "is outside"
    headline = f"{grid.subscripted(shortened(example.tensor, 28), at)} {verdict}"
    sheet = Sheet()
    sheet.row(canvas)
    sheet.text(headline, "name")
    for number, indices in enumerate(filter(None, example.indices)):
        values = ", ".join(f"{name} = {value}" for name, value in indices.items())
        sheet.text(shortened(f"{'and ' * bool(number)}at {values}", 160), "code")
    return sheet.picture(f"{headline}, in the shape {shape}")
