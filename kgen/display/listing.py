"""A `Program` as HTML: its plans, its macros and its highlighted source."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import CLexer
from pygments.token import Keyword, Name

from kgen.display.colors import ACCENT, INK
from kgen.program import Launch, Program, Spec

# Pygments' classes: keywords, comments, directives, numbers and functions.
_TOKENS = {".k,.kr,.kt": "#2c9a4b", ".cm,.c1": INK, ".cp,.cpf": "#9a6ee8", ".mi,.mf,.mh,.mo": "#c4771b", ".nf": ACCENT}
_STYLE = Markup(
    "<style>.kgen-program{display:grid;grid-template-columns:minmax(0,1fr);overflow-wrap:anywhere}"
    ".kgen-program dl{display:grid;grid-template-columns:max-content minmax(0,1fr);gap:2px 14px;margin:6px 0 8px}"
    ".kgen-program dl>dt,.kgen-program dl>dd{float:none;width:auto;margin:0;padding:0}"
    f".kgen-program dl>dt{{color:{INK};font-weight:400}}.kgen-program summary{{cursor:pointer;color:{INK}}}"
    ".kgen-program code{font-size:12px}"
    ".kgen-program dd>code{background:#8882;padding:1px 6px;margin-right:6px;border-radius:4px;display:inline-block}"
    "div.kgen-program details[open]>pre{font-size:12px;background:#8881;margin:6px 0 12px;padding:10px 12px;"
    "border-radius:6px;max-height:26em;overflow:auto;white-space:pre;line-height:1.35}"
    + "".join(f".kgen-program pre :is({classes}){{color:{color}}}" for classes, color in _TOKENS.items())
    + "</style>"
)


class _OpenCL(CLexer):
    """C, with OpenCL's qualifiers and vector types."""

    _WORDS = re.compile(r"kernel|global|local|index_t|DATA_TYPE\w*|(u?(char|short|int|long)|half|float|double)\d*")

    def get_tokens_unprocessed(self, text: str, stack: Any = ("root",)) -> Iterator[Any]:
        for place, token, value in super().get_tokens_unprocessed(text, stack):
            yield place, Keyword if token in Name and self._WORDS.fullmatch(value) else token, value


def program_html(program: Program) -> str:
    launches = [*program.checks, *program.launches]
    head = Markup("<p><b>{}</b> &nbsp;<code>{} → {}</code></p>").format(
        program.name, _listed(program.inputs), _listed(program.outputs)
    )
    notes = Markup().join(Markup("<p>{}</p>").format(note) for note in program.notes)
    kernels = Markup().join(_launch(launch, len(launches) == 1) for launch in launches)
    # These classes keep MathJax away from dollar signs in names.
    frame = Markup('<div class="kgen-program mathjax_ignore tex2jax_ignore">{}{}{}{}</div>')
    return str(frame.format(_STYLE, head, notes, kernels))


def _listed(specs: Sequence[Spec]) -> str:
    return ", ".join(f"{spec.dtype.name}{list(spec.shape)}" for spec in specs) or "nothing"


def _codes(texts: Iterable[str]) -> Markup:
    return Markup().join(Markup("<code>{}</code>").format(text) for text in texts)


def _launch(launch: Launch, is_open: bool) -> Markup:
    items = math.prod(launch.global_size)
    facts = [(key, escape(text)) for key, _, text in (line.partition(": ") for line in launch.explanation.splitlines())]
    facts += [
        ("grid", escape(f"{items:,} work-item{'s' * (items > 1)} in groups of {math.prod(launch.local_size)}")),
        ("macros", _codes(f"{name}={value}" for name, value in launch.macros.items())),
    ]
    return Markup("<dl>{}</dl><details{}><summary>{}: {} lines of OpenCL C</summary><pre>{}</pre></details>").format(
        Markup().join(Markup("<dt>{}</dt><dd>{}</dd>").format(*fact) for fact in facts),
        " open" * is_open,
        launch.name,
        len(launch.source.splitlines()),
        _highlighted(launch.source),
    )


def _highlighted(source: str) -> Markup:
    html = highlight(source, _OpenCL(), HtmlFormatter(nowrap=True))
    # Plain names, signs and spaces have no colour, and their tags would be most of a notebook's size.
    return Markup(re.sub(r'<span class="[nopw]">([^<]*)</span>', r"\1", html))
