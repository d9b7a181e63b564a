"""`Picture`, which every `show` returns."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from kgen.errors import NotationError
from kgen.files import replacing

_HEAD = """<!DOCTYPE html>
<meta charset="utf-8">
<meta name="color-scheme" content="light dark">
<meta name="viewport" content="width=device-width">
<body style="font-family:system-ui,sans-serif">
"""


@dataclass(frozen=True, repr=False)
class Picture:
    """A drawing that suits light and dark pages alike, and loads nothing."""

    #: The drawing as a static SVG document.
    svg: str
    #: The drawing with its hover effects, laid out to suit the width of the page.
    html: str
    #: What it shows, in words.
    description: str

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a static `.svg` file, or an `.html` page with the hover effects."""
        path = Path(path)
        if path.suffix.lower() not in (".svg", ".html"):
            raise NotationError(f"a picture is saved as .svg or .html, not as `{path.name}`")
        page = _HEAD + self.html + "\n"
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
