"""Turns whatever stops a command into one message and a non-zero exit."""

from __future__ import annotations

import sysconfig
import traceback
from pathlib import Path
from typing import Any

import click

import kgen

_LIBRARIES = ("<", str(Path(click.__file__).parent), *(sysconfig.get_path(name) for name in ("stdlib", "purelib")))


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.Abort, click.exceptions.Exit, BrokenPipeError):
            raise
        except Exception as error:
            click.echo(_message(error), err=True)
            ctx.exit(1)


def _message(error: Exception) -> str:
    """The error, and the last line of the user's own Python on the way to it."""
    if isinstance(error, MemoryError):
        return f"Error: out of memory. {error}".rstrip()
    frames = traceback.extract_tb(error.__traceback__)
    package = Path(kgen.__file__).parent
    own = [f for f in frames if not f.filename.startswith(_LIBRARIES) and package not in Path(f.filename).parents]
    place = f"\nIn {own[-1].filename}, line {own[-1].lineno}: {own[-1].line}" if own else ""
    return f"{type(error).__name__}: {error}{place}"


def reason(error: Exception) -> str:
    """Why a file could not be read or written, without its name."""
    return getattr(error, "strerror", None) or str(error)
