"""Sets drawings and text out as a `Picture`.

In HTML nothing is scaled, so the smallest text keeps its 9 pixels: text wraps, drawings stack, and a wide one scrolls.
"""

from __future__ import annotations

import base64
import textwrap
from typing import NamedTuple

from markupsafe import Markup

from kgen.display.canvas import ADVANCE, MONO, Canvas, printable
from kgen.display.picture import Picture

_GAP, _FEWEST_COLUMNS = 12, 80
_HOVER = Markup(
    "<style>.kgen-hover a>rect{fill:none;pointer-events:all}.kgen-hover a>path{display:none;pointer-events:none;"
    "fill:var(--jp-layout-color0,Canvas);fill-opacity:.72;fill-rule:evenodd;stroke-width:2;stroke-linejoin:round;"
    "stroke:var(--jp-content-font-color0,CanvasText)}.kgen-hover a:hover>path{display:inline}</style>"
)
# The grid keeps a wide drawing from widening what holds it. The classes keep MathJax away from dollar signs in names.
_FRAME = Markup(
    '<div class="kgen-picture mathjax_ignore tex2jax_ignore" '
    'style="display:grid;grid-template-columns:minmax(0,1fr);font-size:13px;line-height:1.4">{}</div>'
)
_TEXT = Markup('<div style="margin:2px 6px;max-width:60em;overflow-wrap:anywhere;{}">{}</div>')
_DRAWING = Markup(
    '<div style="display:inline-block;vertical-align:top;max-width:100%;overflow-x:auto">'
    '<div style="position:relative;width:{}px;line-height:0">'
    '<img alt="{}" style="margin:0" src="data:image/svg+xml;base64,{}">{}</div></div>'
)


class _Text(NamedTuple):
    text: str
    #: A style of `Canvas.text`.
    kind: str


class Sheet:
    """Lines of text and rows of drawings, from the top down."""

    def __init__(self) -> None:
        self._blocks: list[_Text | tuple[Canvas, ...]] = []

    def text(self, text: str, kind: str = "") -> None:
        if text:
            self._blocks.append(_Text(printable(text), kind))

    def row(self, *drawings: Canvas) -> None:
        self._blocks.append(drawings)

    def picture(self, description: str) -> Picture:
        description = printable(description)
        return Picture(self._flattened().svg(description), self._html(description), description)

    def _flattened(self) -> Canvas:
        rows = [block for block in self._blocks if not isinstance(block, _Text)]
        width = max((sum(drawing.width + _GAP for drawing in row) for row in rows), default=0)
        whole = Canvas()
        for block in self._blocks:
            if isinstance(block, _Text):
                columns = max(int(width / ADVANCE[block.kind]), _FEWEST_COLUMNS)
                for line in textwrap.wrap(block.text, columns):
                    whole.text(0, whole.height + 14, line, block.kind)
                continue
            x, y = 0.0, whole.height + _GAP * bool(whole.height)
            for drawing in block:
                whole.place(drawing, x, y)
                x += drawing.width + _GAP
            whole.reach(0, whole.height + _GAP / 2)
        return whole

    def _html(self, description: str) -> str:
        parts, hovers = [], False
        for block in self._blocks:
            if isinstance(block, _Text):
                font = f"font-family:{MONO};" * bool(block.kind) + "font-weight:700" * (block.kind == "name")
                parts.append(_TEXT.format(font, block.text))
            else:
                parts.append(Markup("<div>{}</div>").format(Markup().join(_image(d, description) for d in block)))
                hovers |= any(drawing.responds for drawing in block)
        return str(_FRAME.format(_HOVER * hovers + Markup().join(parts)))


def _image(drawing: Canvas, description: str) -> Markup:
    """A drawing is an image, so it outlives viewers that strip styles and SVG."""
    encoded = base64.b64encode(drawing.svg(description).encode()).decode()
    return _DRAWING.format(round(drawing.frame.width), description, encoded, Markup(drawing.overlay()))
