"""`Picture`, which every `show` returns."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass
from pathlib import Path

from markupsafe import Markup

from kgen.errors import NotationError
from kgen.files import replacing

_HOVER = Markup(
    "<style>.kgen-hover a>rect{fill:none;pointer-events:all}.kgen-hover a>path{display:none;pointer-events:none;"
    "fill:var(--jp-layout-color0,Canvas);fill-opacity:.72;fill-rule:evenodd;stroke-width:2;stroke-linejoin:round;"
    "stroke:var(--jp-content-font-color0,CanvasText)}.kgen-hover a:hover>path{display:inline}</style>"
)


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing that suits light and dark pages alike, and loads nothing."""

    #: The drawing as a static SVG document.
    svg: str
    #: What it shows, in words.
    description: str
    #: A transparent SVG that lies over the drawing and responds to the pointer.
    overlay: str = ""

    @property
    def html(self) -> str:
        """The drawing with its hover effects. It is an image, so it outlives viewers that strip styles and SVG."""
        return str(
            Markup(
                '<div class="kgen-picture" style="position:relative;display:inline-block;line-height:0">'
                '<img alt="{}" style="max-width:100%;margin:0" src="data:image/svg+xml;base64,{}">{}</div>'
            ).format(
                self.description,
                base64.b64encode(self.svg.encode()).decode(),
                _HOVER + Markup(self.overlay) if self.overlay else "",
            )
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a static `.svg` file, or an `.html` page with the hover effects."""
        path = Path(path)
        if path.suffix.lower() not in (".svg", ".html"):
            raise NotationError(f"a picture is saved as .svg or .html, not as `{path.name}`")
        page = (
            f'<!DOCTYPE html>\n<meta charset="utf-8">\n<meta name="color-scheme" content="light dark">\n{self.html}\n'
        )
        if path.exists():
            path.open("ab").close()  # This refuses a read-only file.
        with replacing(path) as file:
            file.write((self.svg if path.suffix.lower() == ".svg" else page).encode())

    def _repr_html_(self) -> str:
        return self.html

    def _repr_svg_(self) -> str:
        return self.svg

    def __repr__(self) -> str:
        return f"<kgen picture: {self.description}>"
