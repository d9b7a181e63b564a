"""The door to `kgen.display`, which is loaded only when something is to be shown."""

from __future__ import annotations

import importlib
import importlib.util
from typing import Any

_EXTRA = ("IPython", "ipywidgets")


def missing() -> list[str]:
    """The packages of the extra `notebook` that are not installed."""
    return [name for name in _EXTRA if importlib.util.find_spec(name) is None]


def view(module: str, caller: str) -> Any:
    """A module of `kgen.display`, for a call that the user knows as `caller`."""
    if absent := missing():
        raise ModuleNotFoundError(
            f"{caller} needs kgen's extra `notebook` (missing: {', '.join(absent)}). "
            'In your clone of kgen, run: pip install ".[notebook]"',
            name=absent[0],
        )
    return importlib.import_module(f"kgen.display.{module}")


def rich(module: str, function: str, value: object) -> str | None:
    """For the display hooks of IPython, which fall back on plain text without the extra."""
    return None if missing() else getattr(view(module, "display"), function)(value)
