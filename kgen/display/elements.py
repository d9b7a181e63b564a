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
from kgen.display.numerals import brief, is_rounded
from kgen.display.sheet import Sheet
from kgen.display.window import Position, Viewport, window_on
from kgen.ir.host import host_value

_MOST_TENSORS, _MOST_STRIPES, _MOST_NAMED = 8, 4, 3
_LEGEND = {
    "gap": "Dashed: not written, so it holds the fill.",
    "identity": "Dashed: no value reaches it, so it holds the identity of its reduction.",
    "constant": "Grey: made from no input.",
    "several": "Striped: made from several elements.",
    "kept": "Pale: left as it was.",
    "unread": "Hollow: goes into no cell shown.",
    "elsewhere": "Hollow, on the right: made from elements that are not shown.",
    "rounded": "Long numbers are rounded: point at a cell for its value.",
}
_REDUCTIONS = {"add": "+=", "mul": "*=", "max": "max=", "min": "min="}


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
    sheet: Sheet,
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

    canvas = Canvas()
    painter = _Painter(canvas, flow, values, contents, has_data and contents is not None, steering(graph))
    sources, left = _column(canvas, 0, before, {}, painter.numbers(before))
    targets, right = _column(canvas, left.right + 60 * bool(inputs), after, results, painter.numbers(after))
    if inputs:
        canvas.arrow(left.right + 14, 16 + min(left.height, right.height) / 2, 32)
    _color(sources, before)
    elsewhere = _connect(flow, graph, sources, before, targets, after)

    for number, cell in enumerate(sources, 1):
        painter.source(cell, number)
    for cell in targets:
        painter.target(cell, cell in elsewhere)

    notes = [" ".join(text for kind, text in _LEGEND.items() if kind in painter.kinds)]
    if not painter.shows_values and _numbers_may_pass_for_values(graph, values):
        notes.append("Numbers tell which input cell is which, and are not computed values.")
    if not all(window.is_whole for window in (*before.values(), *after.values())):
        notes.append("Only a part is shown: the first corner of the result, and what that reads.")
    if flow.is_cut:
        notes.append("A long reduction is followed through its first terms only.")
    if flow.strays and not has_data:
        notes.append("Some positions from data lie outside their tensor.")
    if hidden := len(results) + len(graph.inputs) - len(shown) - len(inputs):
        notes.append(f"{hidden} more tensors are not shown.")
    sheet.row(canvas)
    sheet.text(" ".join(filter(None, notes)))


def _numbers_may_pass_for_values(graph: ir.Graph, values: CellValues) -> bool:
    """Whether there are values besides the cells' numbers: those of an array that was given, or computed ones."""
    has_array = any(tensor in values for tensor in set(graph.inputs) - steering(graph))
    statements = (statement for tensor in graph.tensors() for statement in tensor.statements)
    return bool(graph.inputs) and (has_array or not all(_is_moved(statement.value) for statement in statements))


def _is_moved(value: ir.Expr) -> bool:
    if isinstance(value, ir.Apply) and value.op == "where":
        return all(map(_is_moved, value.args[1:]))
    return isinstance(value, ir.Read) or value.uniform


def _column(
    canvas: Canvas,
    x: float,
    windows: Mapping[ir.Tensor, Viewport],
    names: Mapping[ir.Tensor, str],
    numbers: Mapping[ir.Tensor, Sequence[str]],
) -> tuple[list[_Cell], Box]:
    """Lays tensors out one under another, with cells wide enough for their `numbers`."""
    cells, right, at = [], x, 0.0
    for tensor, window in windows.items():
        name = shortened(names.get(tensor, tensor.name), 28)
        end = grid.heading(canvas, x, at, name, str(tensor.shape))
        boxes, whole = grid.lay_out(canvas, x, at + 20, window, grid.cell_width(numbers[tensor]))
        cells += [_Cell(tensor, position, grid.subscripted(name, position), box) for position, box in boxes.items()]
        right, at = max(right, end, whole.right), whole.bottom + 14
    return cells, Box(x, 0, math.ceil(right - x), at - 14)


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

    def numbers(self, windows: Mapping[ir.Tensor, Viewport]) -> dict[ir.Tensor, list[str]]:
        """For each tensor, the values that its cells may show."""
        return {t: [brief(self._shown(t, at)) for at in window.positions] for t, window in windows.items()}

    def source(self, cell: _Cell, number: int) -> None:
        cell.text = self._label(cell) or str(number)
        if cell.partners:
            self.canvas.rect(cell.box.inset(1), cell.color)
            grid.label(self.canvas, cell.box, cell.text)
        else:
            self._plain(cell, "unread", cell.text, stroke=cell.color)
        self._hover(cell, f" → {_listed(cell.partners, False)}" if cell.partners else "", bool(self._label(cell)))

    def target(self, cell: _Cell, elsewhere: bool) -> None:
        partners = [partner for partner in cell.partners if partner.tensor not in self.steering] or cell.partners
        is_written, reduction = self._is_written(cell.tensor, cell.position), cell.tensor.origin.reduction
        shows_value = self.shows_values or not (partners or elsewhere)
        text = self._label(cell) if shows_value else ""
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
            kind = "identity" if reduction else "gap"
            self._plain(cell, kind, text, stroke=INK, stroke_opacity=0.55, stroke_dasharray="3 2")
        unwritten = f"the identity of {_REDUCTIONS.get(reduction, reduction)}" if reduction else "the fill"
        origin = "no input" if is_written else unwritten
        self._hover(cell, f" ← {_listed(cell.partners, elsewhere) if partners or elsewhere else origin}", shows_value)

    def _label(self, cell: _Cell) -> str:
        value = self._shown(cell.tensor, cell.position)
        if is_rounded(value):
            self.kinds.add("rounded")
        return brief(value)

    def _shown(self, tensor: ir.Tensor, position: Position) -> Any:
        """What a cell holds, or None if that is unknown, or stands for no data."""
        if not (tensor.statements or self.shows_values):
            return self.values[tensor][position] if tensor in self.steering and tensor in self.values else None
        if self.contents is not None:
            return self.contents[tensor][position]
        fill = tensor.fill
        return None if fill is None or self._is_written(tensor, position) else host_value(fill, self.values.scalars)

    def _is_written(self, result: ir.Tensor, position: Position) -> bool:
        tensor: ir.Tensor | None = result
        number = sum(at * math.prod(result.shape[axis + 1 :]) for axis, at in enumerate(position))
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

    def _hover(self, cell: _Cell, link: str, shows_value: bool) -> None:
        held = self._shown(cell.tensor, cell.position) if shows_value else None
        value = "" if held is None else f" = {held!s}"
        self.canvas.hover(cell.box, cell.name + value + link, [partner.box for partner in cell.partners])


def _listed(cells: Sequence[_Cell], more: bool) -> str:
    names = [cell.name for cell in cells[:_MOST_NAMED]]
    rest = ["elements not shown"] if more else [f"{len(cells) - len(names)} more"] * (len(cells) > len(names))
    return " and ".join(filter(None, [", ".join(names), *rest]))
