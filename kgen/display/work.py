"""`program.show`: the points of each kernel, cut into blocks and tiles, and coloured by work-item."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kgen.display import grid, memory
from kgen.display.assignment import Assignment, Side
from kgen.display.canvas import Box, Canvas, shortened
from kgen.display.colors import ON_CELL, distinct
from kgen.display.picture import Picture
from kgen.display.sheet import Sheet
from kgen.display.touched import MOST_TERMS, Touched
from kgen.program import Launch, Program
from kgen.schedule import LocalTilePlan, Plan, RowPlan, ScanPlan, StreamPlan, TilePlan

_MOST_LAUNCHES = 4
_WIDE, _BREAK, _LEFT, _TOP = 680, 20, 64, 26
_TILE_WIDTH, _TILE_HEIGHT = 50, 20
_TAILS = {
    "partial": "The last block of a row has fewer lanes, as no point may be computed twice.",
    "peel": "Blocks shift along each row so that stores are aligned; the rows drawn here start aligned.",
}


@dataclass(frozen=True)
class _Axis:
    """The blocks drawn along one axis of the picture: all of them, or the first few and the last few."""

    place: int | None
    name: str
    sides: Sequence[Side]
    #: Pixels for each point.
    unit: int
    #: The points that are left out.
    skipped: range = range(0)

    def at(self, point: int, is_end: bool = False) -> float:
        past = bool(self.skipped) and point - is_end >= self.skipped.stop
        return (point - len(self.skipped) * past) * self.unit + _BREAK * past

    @property
    def length(self) -> float:
        return self.at(max(side.stop for side in self.sides), True)


class _Block(NamedTuple):
    box: Box
    points: Sequence[range]
    owner: int
    steps_back: bool


def show(program: Program) -> Picture:
    sheet = Sheet()
    for launch in program.launches[:_MOST_LAUNCHES]:
        _launch(sheet, program, launch)
    if not program.launches:
        sheet.text("There is nothing to compute, so no kernel is launched.")
    if (hidden := len(program.launches) - _MOST_LAUNCHES) > 0:
        sheet.text(f"{hidden} more launches are not shown.")
    return sheet.picture(f"the work-items of {shortened(program.name, 60)}")


def _launch(sheet: Sheet, program: Program, launch: Launch) -> None:
    plan: Plan = launch.plan
    sheet.text(launch.name, "name")
    sheet.text(plan.label, "code")
    if not plan.axes:
        sheet.text(
            "One work-item takes all points in turn." if launch.nest.serial else "There is one point to compute."
        )
        return
    canvas = Canvas()
    assignment = Assignment(launch)
    across = len(plan.axes) - 1 if plan.vector_axis is None else plan.vector_axis
    others = [place for place in assignment.places if place != across]
    down = max(others, key=lambda p: (plan.lanes[p] > 1 and p < across, plan.axes[p].extent > 3, p), default=None)
    wide = max(min(16, 112 // plan.lanes[across]), -(-(6 * len(str(launch.global_size[0])) + 14) // plan.lanes[across]))
    columns = _axis(assignment, across, wide, min(max(_WIDE // (wide * plan.lanes[across]), 4), 12))
    lanes = 1 if down is None else plan.lanes[down]
    rows = _axis(assignment, down, 20 if lanes == 1 else max(min(12, 48 // lanes), 2), 5 if lanes < 3 else 4)
    blocks = list(_blocks(assignment, rows, columns, _TOP))
    colors = {owner: distinct(n) for n, owner in enumerate(dict.fromkeys(block.owner for block in blocks))}
    _paint(canvas, blocks, colors, rows.unit, columns.unit)
    _rulers(canvas, plan, rows, columns, _TOP)
    elements = memory.draw(canvas, program, launch.nest, [(b.points, colors[b.owner]) for b in blocks], _LEFT)
    for block, lit in zip(blocks, elements):
        spans = (f"{_name(plan, place)} = {_span(points)}" for place, points in enumerate(block.points))
        canvas.hover(block.box, f"work-item {block.owner}: {', '.join(spans)}", lit)
    sheet.row(canvas)
    sheet.text(_notes(launch, [p for p in others if p != down and assignment.counts[p] > 1], blocks))
    has_tiles = isinstance(plan, LocalTilePlan) or (isinstance(plan, StreamPlan) and not plan.interleaving)
    if has_tiles and math.prod(assignment.tiles) > 1 and plan.tile != plan.lanes:
        _tiles(sheet, assignment, rows, columns, {} if isinstance(plan, TilePlan) else colors)


def _name(plan: Plan, place: int) -> str:
    return shortened(plan.axes[place].name.partition("#")[0], 24)


def _ends(count: int, most: int) -> list[int]:
    """All numbers below `count`, or the first and the last few."""
    last = 2 if most > 3 else 1
    return list(range(count)) if count <= most else [*range(most - last), *range(count - last, count)]


def _axis(assignment: Assignment, place: int | None, unit: int, most: int) -> _Axis:
    if place is None:
        return _Axis(None, "", [Side(0, 1, 0, 0, False)], unit)
    sides = [assignment.side(place, number) for number in _ends(assignment.counts[place], most)]
    sides = [side for side in sides if side.start < side.stop]
    gaps = (range(a.stop, b.start) for a, b in itertools.pairwise(sides))
    return _Axis(place, _name(assignment.plan, place), sides, unit, next(filter(None, gaps), range(0)))


def _completed(assignment: Assignment, chosen: Mapping[int | None, Side]) -> list[Side]:
    """A block that is the first on the axes that are not chosen."""
    return [chosen.get(place) or assignment.side(place, 0) for place in assignment.places]


def _blocks(assignment: Assignment, rows: _Axis, columns: _Axis, top: float) -> Iterator[_Block]:
    for row, column in itertools.product(rows.sides, columns.sides):
        x, y = _LEFT + columns.at(column.start), top + rows.at(row.start)
        box = Box(x, y, (column.stop - column.start) * columns.unit, (row.stop - row.start) * rows.unit)
        sides = _completed(assignment, {rows.place: row, columns.place: column})
        points = [range(side.start, side.stop) for side in sides]
        yield _Block(box, points, assignment.owner(sides), row.steps_back or column.steps_back)


def _paint(canvas: Canvas, blocks: Sequence[_Block], colors: Mapping[int, str], high: int, wide: int) -> None:
    """`high` and `wide` are the pixels of one point."""
    for box, _, owner, _ in blocks:
        canvas.rect(box.inset(1), colors[owner])
        lanes = [f"M{x:g} {box.y + 1:g}v{box.height - 2:g}" for x in _between(box.x, box.width, wide)]
        lanes += [f"M{box.x + 1:g} {y:g}h{box.width - 2:g}" for y in _between(box.y, box.height, high)]
        if lanes:
            canvas.path("".join(lanes), ON_CELL, stroke_opacity=0.1)
    for number, (box, _, owner, steps_back) in enumerate(blocks):
        later = [twice for block in blocks[number + 1 :] if (twice := _overlap(box, block.box))]
        width = min([box.width, *(twice.x - box.x for twice in later if twice.y == box.y)])
        height = min([box.height, *(twice.y - box.y for twice in later if twice.x == box.x)])
        for twice in later:
            canvas.hatch(twice.inset(1))
        if steps_back:
            canvas.rect(box.inset(2.5), stroke=ON_CELL, stroke_width=1.2, stroke_dasharray="4 2")
        if 6 * len(str(owner)) + 4 <= width and height >= 12:
            if any(_overlap(box, earlier.box) for earlier in blocks[:number]):  # A clear patch in the hatching.
                half = 3 * len(str(owner)) + 2
                canvas.rect(Box(box.x + width / 2 - half, box.y + height / 2 - 5, 2 * half, 10), colors[owner], 2)
            grid.label(canvas, Box(box.x, box.y, width, height), str(owner))


def _overlap(a: Box, b: Box) -> Box | None:
    x, y, right, bottom = max(a.x, b.x), max(a.y, b.y), min(a.right, b.right), min(a.bottom, b.bottom)
    return Box(x, y, right - x, bottom - y) if x < right and y < bottom else None


def _between(start: float, length: float, unit: int) -> list[float]:
    return [start + step for step in range(unit, int(length), unit)] if unit >= 5 else []


def _span(points: range) -> str:
    return f"{points[0]} to {points[-1]}" if len(points) > 1 else str(points[0])


def _rulers(canvas: Canvas, plan: Plan, rows: _Axis, columns: _Axis, top: float) -> None:
    canvas.text(_LEFT, top - 17, f"{columns.name} →", "plane")
    free = 0.0
    for side in columns.sides:
        if (x := _LEFT + columns.at(side.start) + 2) >= free:
            free = canvas.text(x, top - 4, str(side.start), "plane") + 3
    if rows.place is not None:
        canvas.text(0, top - 4, f"{shortened(rows.name, 9)} ↓", "plane")
        for side in rows.sides:
            text = str(side.start)
            canvas.text(_LEFT - 5 - 5.5 * len(text), top + rows.at(side.start) + 4 + rows.unit / 2, text, "plane")
    if columns.skipped:
        canvas.dots([(_LEFT + columns.at(columns.skipped.start, True) + 6, top + 10, "h")])
    if rows.skipped:
        canvas.dots([(_LEFT + 12, top + rows.at(rows.skipped.start, True) + 6, "v")])
    place = plan.vector_axis
    if place is not None and plan.lanes[place] > 1:
        start = plan.last_accessed_x
        if start not in columns.skipped:
            x, y = _LEFT + columns.at(start), top + rows.length
            text = f"LAST_ACCESSED_X = {start}"
            canvas.path(f"M{x:g} {y:g}v20", stroke_width=1.6)
            canvas.text(x + 6 if x < 220 else x - 6 - 7.9 * len(text), y + 19, text, "code")


def _tiles(sheet: Sheet, assignment: Assignment, rows: _Axis, columns: _Axis, colors: dict[int, str]) -> None:
    plan, canvas = assignment.plan, Canvas()
    kind = "work-group" if isinstance(plan, TilePlan) else "work-item"
    size = " \N{MULTIPLICATION SIGN} ".join(map(str, plan.tile))
    sheet.text(f"The whole kernel has tiles of {size} points. Each names the {kind} that takes it.")
    shown = [[0] if a.place is None else _ends(assignment.tiles[a.place], n) for a, n in ((rows, 5), (columns, 12))]
    for (down, row), (across, column) in itertools.product(*map(enumerate, shown)):
        firsts = ((a.place, n) for a, n in ((rows, row), (columns, column)) if a.place is not None)
        block = _completed(assignment, {p: assignment.side(p, n * assignment.each[p]) for p, n in firsts})
        owner = assignment.owner(block) // (plan.group if isinstance(plan, TilePlan) else 1)
        x = across * _TILE_WIDTH + _BREAK * (column != across)
        box = Box(x, down * _TILE_HEIGHT + _BREAK * (row != down), _TILE_WIDTH, _TILE_HEIGHT)
        canvas.rect(box.inset(1), colors.setdefault(owner, distinct(len(colors))))
        grid.label(canvas, box, str(owner))
        if down == 0 and column - shown[1][across - 1] > 1:
            canvas.dots([(x - 14, box.y + 10, "h")])
        if across == 0 and row - shown[0][down - 1] > 1:
            canvas.dots([(x + 25, box.y - 14, "v")])
        starts = (f"{_name(plan, place)} = {side.start}" for place, side in enumerate(block))
        canvas.hover(box, f"{kind} {owner}: the tile from {', '.join(starts)}", [])
    sheet.row(canvas)


def _notes_on_kind(plan: Plan) -> Iterator[str]:
    if isinstance(plan, TilePlan):
        yield "Blocks fill a tile in local memory; the work-group then writes it out row by row."
    if isinstance(plan, StreamPlan) and plan.interleaving:
        yield "A work-item takes its blocks from several far-apart parts in turn: interleaved streams."
    if isinstance(plan, LocalTilePlan) and plan.halo:
        yield f"Tiles overlap by {plan.halo} points, so that each writes whole sectors only."
    if isinstance(plan, ScanPlan):
        yield "Blocks follow one another along the scanned axis, and each carries its total to the next."
    if isinstance(plan, ScanPlan) and plan.striped:
        yield "Work-items load and store neighbouring points, and trade them in local memory for the blocks shown."
    if isinstance(plan, RowPlan) and plan.threads_per_row > 1:
        yield f"{plan.threads_per_row} work-items share the reduction of each row."


def _notes(launch: Launch, hidden: Sequence[int], blocks: Sequence[_Block]) -> str:
    plan: Plan = launch.plan
    items = math.prod(launch.global_size)
    axes = ", ".join(f"{_name(plan, place)} < {axis.extent}" for place, axis in enumerate(plan.axes))
    first = ", ".join(_name(plan, place) for place in hidden)
    omits_accesses = Touched(launch.nest, blocks[0].points).omits_some
    notes = {
        f"The kernel runs over {axes}, with {items:,} work-item{'s' * (items > 1)}.": True,
        "At the top, a box is one block of points, computed at once in registers by the work-item it names.": True,
        f"Only the first block is shown on {first}.": bool(hidden),
        "Dashed blocks step back to stay whole.": any(block.steps_back for block in blocks),
        "Hatched points are computed twice.": any(_overlap(a.box, b.box) for a, b in itertools.combinations(blocks, 2)),
        _TAILS.get(plan.tail, ""): plan.tail in _TAILS,
        **dict.fromkeys(_notes_on_kind(plan), True),
        "Accesses that depend on data or on run-time scalars are not drawn.": omits_accesses,
        f"Of a reduction, up to {MOST_TERMS} terms are shown.": bool(launch.nest.reductions or launch.nest.serial),
    }
    return " ".join(note for note, applies in notes.items() if applies)
