"""A `kgen.Error` as a notebook shows it."""

from __future__ import annotations

import textwrap

from markupsafe import Markup

from kgen.display.colors import ALARM
from kgen.errors import Error

# No colour: JupyterLab sets errors on red.
_BOLD, _PLAIN = "\x1b[1m", "\x1b[0m"


def marked_up(error: Error) -> str:
    """The message for a terminal, or for the place of a traceback."""
    lines = [f"{_BOLD}{type(error).__name__}{_PLAIN}: {error.headline}"]
    if error.span:
        text, carets = error.span.marked().split("\n")
        lines += [text, f"{_BOLD}{carets}{_PLAIN}"]
    return "\n".join(
        [*lines, *(textwrap.fill(line, 110) for line in error.advice.splitlines()), *getattr(error, "__notes__", ())]
    )


def error_html(error: Exception) -> str:
    message = Markup('<pre style="white-space:pre-wrap;line-height:1.4"><b style="color:{}">{}</b>: {}</pre>')
    picture = error.show().html if isinstance(error, Error) and error.example else ""
    return str(message.format(ALARM, type(error).__name__, error)) + picture
