"""A surface to draw SVG on. All text passes through `escaped`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from markupsafe import escape

from kgen.display.colors import INK, ON_CELL

_MARGIN, _HATCH = 6, 5
_SANS = "system-ui,-apple-system,'Segoe UI',Helvetica,Arial,sans-serif"
MONO = "ui-monospace,Menlo,Consolas,'DejaVu Sans Mono',monospace"
_STYLE = (
    f"text{{font:12px {_SANS};fill:{INK};white-space:pre}}.code,.name{{font:13px {MONO}}}"
    f".name,.strong{{font-weight:700}}.tick,.plane{{font:9px {MONO}}}.tick,.cell,.faint{{text-anchor:middle}}"
    f".cell,.faint{{font-size:10px}}.cell{{fill:{ON_CELL}}}"
)
#: The most that a character of each style advances; SVG cannot be asked.
ADVANCE = {"": 6.6, "strong": 7.2, "code": 7.9, "name": 7.9, "plane": 5.5}
# Past this many characters of hover shapes, the remaining cells keep their tooltips only.
_MOST_OVERLAY = 120_000


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.x + self.width

    @property
    def bottom(self) -> float:
        return self.y + self.height

    def inset(self, by: float) -> Box:
        return Box(self.x + by, self.y + by, self.width - 2 * by, self.height - 2 * by)

    @property
    def path(self) -> str:
        return f"M{self.x:g} {self.y:g}h{self.width:g}v{self.height:g}h{-self.width:g}z"

    @property
    def attributes(self) -> str:
        return f'x="{self.x:g}" y="{self.y:g}" width="{self.width:g}" height="{self.height:g}"'


def printable(text: str) -> str:
    """XML has no way to write control characters."""
    return "".join(character if character.isprintable() else " " for character in text)


def escaped(text: str) -> str:
    return str(escape(printable(text)))


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _attributes(style: dict[str, object]) -> str:
    return "".join(f' {name.replace("_", "-")}="{escaped(str(value))}"' for name, value in style.items())


def merged(boxes: Iterable[Box]) -> list[Box]:
    """Joins boxes that touch, along rows and then along columns."""
    rows: list[Box] = []
    for box in sorted(set(boxes), key=lambda box: (box.y, box.x)):
        if rows and (rows[-1].y, rows[-1].height, rows[-1].right) == (box.y, box.height, box.x):
            rows[-1] = rows[-1]._replace(width=rows[-1].width + box.width)
        else:
            rows.append(box)
    joined: list[Box] = []
    for box in sorted(rows, key=lambda box: (box.x, box.width, box.y)):
        if joined and (joined[-1].x, joined[-1].width, joined[-1].bottom) == (box.x, box.width, box.y):
            joined[-1] = joined[-1]._replace(height=joined[-1].height + box.height)
        else:
            joined.append(box)
    return joined


class Canvas:
    """It grows to the right and downwards to hold what is drawn."""

    def __init__(self) -> None:
        self.width = self.height = 0.0
        self._parts: list[str] = []
        self._hovers: list[tuple[Box, str, Sequence[Box]]] = []

    def reach(self, x: float, y: float) -> None:
        self.width, self.height = max(self.width, x), max(self.height, y)

    def rect(self, box: Box, fill: str = "none", radius: float = 3, **style: object) -> None:
        self.reach(box.right, box.bottom)
        self._parts.append(f'<rect {box.attributes} rx="{radius:g}" fill="{fill}"{_attributes(style)}/>')

    def shape(self, boxes: Sequence[Box], fill: str) -> None:
        """Many boxes of one colour, inside what is drawn already."""
        if boxes:
            self._parts.append(f'<path d="{"".join(box.path for box in boxes)}" fill="{fill}"/>')

    def dots(self, starts: Iterable[tuple[float, float, str]]) -> None:
        """Ellipses, each from a point and in the direction "h" or "v"."""
        if data := "".join(f"M{x:g} {y:g}{direction}8.5" for x, y, direction in starts):
            self.path(data, stroke_width=2, stroke_dasharray="0 4", stroke_linecap="round")

    def image(self, box: Box, address: str) -> None:
        self.reach(box.right, box.bottom)
        style = 'preserveAspectRatio="none" style="image-rendering:pixelated"'
        self._parts.append(f'<image {box.attributes} {style} href="{address}"/>')

    def path(self, data: str, stroke: str = INK, **style: object) -> None:
        self._parts.append(f'<path d="{data}" fill="none" stroke="{stroke}"{_attributes(style)}/>')

    def arrow(self, x: float, y: float, length: float, color: str = INK) -> None:
        """From (x, y) to the right, or to the left if `length` is negative."""
        back = -6 if length > 0 else 6
        data = f"M{x:g} {y:g}h{length:g}m{back} -5l{-back} 5l{back} 5"
        self.path(data, color, stroke_width=1.6, stroke_linecap="round", stroke_linejoin="round")

    def text(self, x: float, y: float, text: str, kind: str = "", color: str = "") -> float:
        """Writes on the baseline `y`, and returns where the text ends."""
        end = x + len(text) * ADVANCE.get(kind, 3)
        self.reach(end, y + 3)
        style = f' class="{kind}"' * bool(kind) + f' style="fill:{color}"' * bool(color)
        self._parts.append(f'<text x="{x:g}" y="{y:g}"{style}>{escaped(text)}</text>')
        return end

    def hatch(self, box: Box) -> None:
        """Diagonal lines across a box."""
        lines = []
        for reach in range(_HATCH // 2, round(box.width + box.height), _HATCH):
            x, y = min(reach, box.width), min(reach, box.height)
            lines.append(f"M{box.x + x:g} {box.y + reach - x:g}L{box.x + reach - y:g} {box.y + y:g}")
        self.path("".join(lines), ON_CELL, stroke_opacity=0.6, **{"class": "hatch"})

    def place(self, other: Canvas, x: float, y: float) -> None:
        """Draws another canvas, with its origin at (x, y)."""
        self.reach(x + other.width, y + other.height)
        self._parts += [f'<g transform="translate({x:g} {y:g})">', *other._parts, "</g>"]

    def hover(self, box: Box, tooltip: str, lit: Sequence[Box]) -> None:
        """While the pointer is in `box`, everything but it and `lit` fades."""
        self._hovers.append((box, tooltip, lit))

    @property
    def responds(self) -> bool:
        return bool(self._hovers)

    @property
    def frame(self) -> Box:
        return Box(0, 0, round(self.width), round(self.height)).inset(-_MARGIN)

    @property
    def _view(self) -> str:
        return f'viewBox="{" ".join(f"{n:g}" for n in self.frame)}"'

    def svg(self, description: str) -> str:
        size = f'width="{self.frame.width:g}" height="{self.frame.height:g}"'
        head = f'<svg xmlns="http://www.w3.org/2000/svg" {size} {self._view}>'
        title = f"<title>{escaped(description)}</title><style>{_STYLE}</style>"
        return "\n".join([head, title, *self._parts, "</svg>\n"])

    def overlay(self) -> str:
        """A transparent SVG to lie over the drawing and respond to the pointer."""
        if not self.responds:
            return ""
        parts, size = [], 0
        for box, tooltip, lit in self._hovers:
            holes = "".join(hole.path for hole in merged([box, *lit])) if size < _MOST_OVERLAY else ""
            size += len(holes)
            veil = f'<path d="{self.frame.inset(-4).path}{holes}"/>' * bool(holes)
            # A <title> element would spill its text onto pages that strip SVG; an attribute does not.
            parts.append(f'<a xlink:title="{escaped(tooltip)}"><rect {box.attributes}/>{veil}</a>')
        style = "position:absolute;left:0;top:0;width:100%;height:100%;margin:0;overflow:hidden"
        return f'<svg class="kgen-hover" {self._view} style="{style}">{"".join(parts)}</svg>'
