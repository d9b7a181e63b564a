"""Benchmarks and tuning trials as bars, against the speed of a plain copy."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import NamedTuple

from kgen.display.canvas import ADVANCE, Box, Canvas, shortened
from kgen.display.colors import ACCENT, INK
from kgen.display.picture import Picture
from kgen.display.sheet import Sheet
from kgen.tuning.results import Benchmark, Trial, Tuning, duration

_MOST_TRIALS = 12
_WIDE, _THICK = 380, 14
_PLAIN, _DEFAULT = "#8b949e80", "#d29922"


class _Bar(NamedTuple):
    label: str
    ratio: float
    remark: str
    color: str


def benchmarks(results: Sequence[Benchmark]) -> Picture:
    bars = [_Bar(r.name, r.copy_ratio, f"{duration(r.seconds)}, {r.gb_per_s:,.1f} GB/s", ACCENT) for r in results]
    devices = ", ".join(dict.fromkeys(result.device for result in results))
    return _chart(bars, [f"Share of copy speed on {devices}."], "; ".join(map(repr, results)))


def tuning(result: Tuning) -> Picture:
    if not result.trials:
        return benchmarks([result.best])
    kept = sorted(result.trials, key=lambda trial: (not (trial.is_chosen or trial.is_default), trial.seconds))
    shown = sorted(kept[:_MOST_TRIALS], key=lambda trial: (trial.kernel, trial.seconds))
    several = any(trial.kernel for trial in result.trials)

    def bar(trial: Trial) -> _Bar:
        marks = ", default" * trial.is_default + ", chosen" * trial.is_chosen
        color = ACCENT if trial.is_chosen else _DEFAULT if trial.is_default else _PLAIN
        label = f"kernel {trial.kernel + 1}: " * several + trial.plan
        return _Bar(label, result.best.copy_seconds / trial.seconds, duration(trial.seconds) + marks, color)

    left_out = [(len(kept) - len(shown), "slower plans not shown"), (result.skipped, "not tried within the budget")]
    notes = [
        f"The plans of {result.best.name}, as a share of copy speed on {result.best.device}.",
        ", ".join(f"{count} {what}" for count, what in left_out if count),
    ]
    return _chart(list(map(bar, shown)), notes, f"tuning of {result.best!r}")


def _chart(bars: Sequence[_Bar], notes: Sequence[str], description: str) -> Picture:
    """Each bar has its words above it, so that the chart is narrow."""
    canvas, sheet = Canvas(), Sheet()
    copy = round(_WIDE / max(1, *(bar.ratio for bar in bars)))
    canvas.text(max(copy - 4 * ADVANCE[""], 0), 10, "copy")
    for bar in bars:
        for line in textwrap.wrap(shortened(bar.label, 160), int(_WIDE / ADVANCE[""])):
            canvas.text(0, canvas.height + 12, line)
        figures = f"{bar.ratio:.0%}: {bar.remark}"
        canvas.text(0, canvas.height + 12, figures, "strong")
        top = canvas.height + 2
        canvas.rect(Box(0, top, copy, _THICK), INK, 0, fill_opacity=0.1)
        canvas.rect(Box(0, top, max(round(copy * bar.ratio), 1), _THICK), bar.color, 0)
        canvas.path(f"M{copy} {top - 3:g}v{_THICK + 6}", stroke_width=1.5)
        canvas.reach(0, top + _THICK + 8)
    sheet.row(canvas)
    for note in notes:
        sheet.text(note)
    return sheet.picture(description)
