"""Finds the op that a MAP argument means."""

from __future__ import annotations

import difflib
import importlib
import os
import runpy
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

import kgen
from kgen.cli.failures import reason

_BUILT_IN = {name: getattr(kgen.ops, name) for name in kgen.ops.__all__}


def load_op(given: str, fill: Any = None) -> kgen.Op:
    """The one op that `given` means. `fill` is for a map in text."""
    found = load_ops(given, fill)
    if len(found) > 1:
        first = next(iter(found))
        raise click.ClickException(f"{given} has the ops {', '.join(found)}. Pick one, as in {given}:{first}")
    return next(iter(found.values()))


def load_ops(given: str, fill: Any = None) -> dict[str, kgen.Op]:
    """Every op that `given` means, by name: one, unless it is a Python file or module with no `:name`."""
    is_file = os.path.isfile(given)
    if is_file and not given.lower().endswith(".py"):
        return _from_text(_read_text(Path(given)), Path(given).stem, fill)
    source, colon, name = given.rpartition(":")
    if not (colon and name.isidentifier()):
        source, name = given, ""
    if not os.path.isfile(source) and any(sign in given for sign in "[]=\N{FULLWIDTH EQUALS SIGN}"):
        return _from_text(given, None, fill)
    if fill is not None:
        raise click.UsageError("--fill is for a map in text. Give an op's parameters with --set.")
    if (short := given.removeprefix("kgen.").removeprefix("ops.")) in _BUILT_IN:
        return {short: _BUILT_IN[short]}
    return _pick(source, name, _python_names(source))


def _from_text(text: str, name: str | None, fill: Any) -> dict[str, kgen.Op]:
    op = kgen.op(text, name=name, fill=0 if fill is None else fill)
    return {op.name: op}


def _read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise click.ClickException(f"{path} is not UTF-8 text. MAP comes first; save a map file as UTF-8.") from None
    except OSError as error:
        raise click.ClickException(f"cannot read {path}: {reason(error)}") from None


def _python_names(source: str) -> Mapping[str, Any]:
    """Runs a file or imports a module, which finds its neighbours as it would under `python`."""
    if source.lower().endswith(".py"):
        if not os.path.isfile(source):
            raise click.ClickException(f"there is no file {source}")
        sys.path.insert(0, str(Path(source).resolve().parent))
        return runpy.run_path(source, run_name=f"kgen_file_{Path(source).stem}")
    if all(map(str.isidentifier, source.split("."))):
        sys.path.insert(0, os.getcwd())
        try:
            return vars(importlib.import_module(source))
        except ModuleNotFoundError as error:
            if not f"{source}.".startswith(f"{error.name}."):
                raise
    close = difflib.get_close_matches(source.lower(), _BUILT_IN, n=1)
    advice = f"Did you mean {close[0]}?" if close else "A map goes in quotes, as in 'out[x, y] = in[y, x]'."
    raise click.ClickException(f"`{source}` is not a map, a file, an operator of kgen.ops or a module. {advice}")


def _pick(source: str, name: str, names: Mapping[str, Any]) -> dict[str, kgen.Op]:
    ops = {key: value for key, value in names.items() if isinstance(value, kgen.Op)}
    if name in ops:
        return {name: ops[name]}
    public = {key: op for key, op in ops.items() if not key.startswith("_")}
    own = {key: op for key, op in public.items() if op not in _BUILT_IN.values()} or public
    if name or not own:
        advice = f"Its ops are {', '.join(own)}." if own else "Make one with kgen.op."
        raise click.ClickException(f"{source} has no op{f' `{name}`' if name else ''}. {advice}")
    return own
