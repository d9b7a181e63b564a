"""Draws inputs and results as grids, in which each element keeps its colour."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kgen import ir, reference
from kgen.display import grid
from kgen.display.canvas import Box, Canvas, shortened
from kgen.display.colors import INK, shade
from kgen.display.follow import CellValues, Flow, steering
from kgen.display.window import Position, Viewport, window_on
from kgen.ir.host import host_value

_MOST_TENSORS, _MOST_STRIPES, _MOST_NAMED = 8, 4, 3
_LEGEND = {
    "gap": "Dashed: not written, so it holds the fill.",
    "constant": "Grey: made from no input.",
    "several": "Striped: made from several elements.",
    "kept": "Pale: left as it was.",
    "unread": "Hollow: not read for the cells shown.",
    "elsewhere": "Hollow, on the right: made from elements that are not shown.",
}


@dataclass(eq=False)
class _Cell:
    tensor: ir.Tensor
    position: Position
    name: str
    box: Box
    color: str = ""
    text: str = ""
    #: The cells on the other side that it goes to or comes from.
    partners: list[_Cell] = field(default_factory=list)


def draw(
    canvas: Canvas,
    graph: ir.Graph,
    results: Mapping[ir.Tensor, str],
    values: CellValues,
    contents: Mapping[ir.Tensor, np.ndarray] | None,
    has_data: bool,
) -> None:
    """`contents` holds all tensors, if they were computed. Cells show values if there is data, else numbers."""
    shown, inputs = list(results)[:_MOST_TENSORS], graph.inputs[:_MOST_TENSORS]
    after = {tensor: window_on(tensor.shape, crowd=len(shown)) for tensor in shown}
    flow = Flow(graph, {tensor: window.cells for tensor, window in after.items()}, values)
    if flow.strays and has_data and contents is None:
        reference.evaluate(graph, [values[tensor] for tensor in graph.inputs], values.scalars)  # It names the stray.
    before = {tensor: window_on(tensor.shape, flow.reached[tensor], len(inputs)) for tensor in inputs}

    top = canvas.height + 14
    sources, left = _column(canvas, 0, top, before, {})
    targets, right = _column(canvas, left.right + 60 * bool(inputs), top, after, results)
    if inputs:
        canvas.arrow(left.right + 14, top + 16 + min(left.height, right.height) / 2, 32)
    _color(sources, before)
    elsewhere = _connect(flow, graph, sources, before, targets, after)

    painter = _Painter(canvas, flow, values, contents, has_data and contents is not None, steering(graph))
    for number, cell in enumerate(sources, 1):
        painter.source(cell, number)
    for cell in targets:
        painter.target(cell, cell in elsewhere)

    notes = [" ".join(text for kind, text in _LEGEND.items() if kind in painter.kinds)]
    if not all(window.is_whole for window in (*before.values(), *after.values())):
        notes.append("Only a part is shown: the first corner of the result, and what that reads.")
    if flow.is_cut:
        notes.append("A long reduction is followed through its first terms only.")
    if flow.strays and not has_data:
        notes.append("Some positions from data lie outside their tensor.")
    if hidden := len(results) + len(graph.inputs) - len(shown) - len(inputs):
        notes.append(f"{hidden} more tensors are not shown.")
    canvas.notes(notes)


def _column(
    canvas: Canvas, x: float, y: float, windows: Mapping[ir.Tensor, Viewport], names: Mapping[ir.Tensor, str]
) -> tuple[list[_Cell], Box]:
    """Lays tensors out one under another."""
    cells, right, at = [], x, y
    for tensor, window in windows.items():
        name = shortened(names.get(tensor, tensor.name), 28)
        end = grid.heading(canvas, x, at, name, str(tensor.shape))
        boxes, whole = grid.lay_out(canvas, x, at + 20, window)
        cells += [_Cell(tensor, position, grid.subscripted(name, position), box) for position, box in boxes.items()]
        right, at = max(right, end, whole.right), whole.bottom + 14
    return cells, Box(x, y, math.ceil(right - x), at - 14 - y)


def _color(cells: Sequence[_Cell], windows: Mapping[ir.Tensor, Viewport]) -> None:
    """Each input, and each plane of it, has its own band of hues. Hue runs along a row, and depth down a column."""
    remaining = iter(cells)
    for number, window in enumerate(windows.values()):
        planes, rows, columns = len(window.planes), len(window.rows), len(window.columns)
        alone = len(windows) * planes == 1
        for plane, row, column in np.ndindex(planes, rows, columns):
            across = column / max(columns - 1, 1)
            hue = 0.78 * across if alone else (number + (plane + 0.45 * across) / planes) / len(windows)
            depth = row / (rows - 1) if rows > 1 else 0.5 if alone else 0.15 + 0.7 * across
            next(remaining).color = shade(hue, depth)


def _connect(
    flow: Flow,
    graph: ir.Graph,
    sources: Sequence[_Cell],
    before: Mapping[ir.Tensor, Viewport],
    targets: Sequence[_Cell],
    after: Mapping[ir.Tensor, Viewport],
) -> set[_Cell]:
    """Fills in the partners. Returns the targets that also depend on elements that are not drawn."""
    undrawn = 1 << len(sources)
    drawn = [(tensor, cell) for tensor, window in before.items() for cell in window.cells.tolist()]
    bit = {key: 1 << number for number, key in enumerate(drawn)}
    marks = {t: np.array([bit.get((t, n), undrawn) for n in flow.reached[t].tolist()], object) for t in graph.inputs}
    flowed = flow.sources(marks)
    found = [bits for t, w in after.items() for bits in flowed[t][np.searchsorted(flow.reached[t], w.cells)]]
    for target, bits in zip(targets, found):
        target.partners = [cell for cell, digit in zip(sources, bin(bits)[:1:-1]) if digit == "1"]
        for source in target.partners:
            source.partners.append(target)
    return {target for target, bits in zip(targets, found) if bits & undrawn}


def _brief(value: Any) -> str:
    """A number in at most four characters, or nothing."""
    if np.iscomplexobj(value):
        return ""
    number = float(value)
    forms = [f"{number:.{digits}g}" for digits in (4, 3, 2, 1)] + [f"{number:.2f}"]
    short = (form.replace("e+0", "e").replace("e-0", "e-") for form in forms)
    trimmed = (form.replace("0.", ".", 1) if abs(number) < 1 and len(form) > 4 else form for form in short)
    return next((form for form in trimmed if len(form) <= 4), "")


@dataclass
class _Painter:
    canvas: Canvas
    flow: Flow
    values: CellValues
    contents: Mapping[ir.Tensor, np.ndarray] | None
    shows_values: bool
    #: Inputs that give positions. They show their values, and lend no colour to what they fetch.
    steering: set[ir.Tensor]
    kinds: set[str] = field(default_factory=set)

    def source(self, cell: _Cell, number: int) -> None:
        cell.text = _brief(self._value(cell)) if self.shows_values else str(number)
        if cell.tensor in self.steering:
            cell.text = _brief(self.values[cell.tensor][cell.position]) if cell.tensor in self.values else cell.text
        if cell.partners:
            self.canvas.rect(cell.box.inset(1), cell.color)
            grid.label(self.canvas, cell.box, cell.text)
        else:
            self._plain(cell, "unread", cell.text, stroke=cell.color)
        self._hover(cell, f" → {_listed(cell.partners, False)}" if cell.partners else "")

    def target(self, cell: _Cell, elsewhere: bool) -> None:
        partners = [partner for partner in cell.partners if partner.tensor not in self.steering] or cell.partners
        is_written = self._is_written(cell)
        text = _brief(self._value(cell)) if self.shows_values or not (partners or elsewhere) else ""
        if len(partners) == 1 and not elsewhere and not self.shows_values:
            text = partners[0].text
        if partners and not is_written and cell.tensor.base is not None:
            self._plain(cell, "kept", text, fill=partners[0].color, fill_opacity=0.3)
        elif partners:
            self._stripes(cell.box, partners)
            grid.label(self.canvas, cell.box, text)
        elif elsewhere:
            self._plain(cell, "elsewhere", text, stroke=INK)
        elif is_written:
            self._plain(cell, "constant", text, fill=INK, fill_opacity=0.2)
        else:
            self._plain(cell, "gap", text, stroke=INK, stroke_opacity=0.55, stroke_dasharray="3 2")
        origin = "no input" if is_written else "the fill"
        self._hover(cell, f" ← {_listed(cell.partners, elsewhere) if partners or elsewhere else origin}")

    def _value(self, cell: _Cell) -> Any:
        """What a cell holds; a complex NaN, which is not drawn, if that is unknown."""
        if self.contents is not None:
            return self.contents[cell.tensor][cell.position]
        fill = cell.tensor.fill
        return complex("nan") if fill is None or self._is_written(cell) else host_value(fill, self.values.scalars)

    def _is_written(self, cell: _Cell) -> bool:
        tensor: ir.Tensor | None = cell.tensor
        number = sum(at * math.prod(cell.tensor.shape[axis + 1 :]) for axis, at in enumerate(cell.position))
        while tensor is not None and number not in self.flow.written[tensor]:
            tensor = tensor.base
        return tensor is not None

    def _plain(self, cell: _Cell, kind: str, text: str, fill: str = "none", **style: Any) -> None:
        self.kinds.add(kind)
        self.canvas.rect(cell.box.inset(1.5 if fill == "none" else 1), fill, **style)
        grid.label(self.canvas, cell.box, text, "faint")

    def _stripes(self, box: Box, partners: Sequence[_Cell]) -> None:
        count = min(len(partners), _MOST_STRIPES)
        box = box.inset(2 if count > 1 else 1)
        for number in range(count):
            color = partners[number * (len(partners) - 1) // max(count - 1, 1)].color
            start = box.width * number / count
            self.canvas.rect(Box(box.x + start, box.y, box.width - start, box.height), color, 1 if count > 1 else 3)
        if count > 1:
            self.canvas.rect(box, radius=2, stroke=INK)
            self.kinds.add("several")

    def _hover(self, cell: _Cell, link: str) -> None:
        value = f" = {self._value(cell)}" if self.shows_values else ""
        self.canvas.hover(cell.box, cell.name + value + link, [partner.box for partner in cell.partners])


def _listed(cells: Sequence[_Cell], more: bool) -> str:
    names = [cell.name for cell in cells[:_MOST_NAMED]]
    rest = ["elements not shown"] if more else [f"{len(cells) - len(names)} more"] * (len(cells) > len(names))
    return " and ".join(filter(None, [", ".join(names), *rest]))
