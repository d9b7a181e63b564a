"""The arguments and options that the commands share, gathered into a `Invocation`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import click

import kgen
from kgen.cli.map_loading import load_op
from kgen.cli.values import parse_settings, parse_spec, parse_value, split_name
from kgen.options import VEC_SIZES
from kgen.targets.profiles import NAMES

#: Arrays or specs, each with the name it was given, if any.
Inputs: TypeAlias = Sequence[tuple[str | None, Any]]


@dataclass(frozen=True)
class Invocation:
    """An op, with the user's choices forced, and its sizes, scalars and parameters."""

    op: kgen.Op
    settings: dict[str, Any]

    def arguments(self, inputs: Inputs, required: bool = True) -> tuple[list[Any], dict[str, Any]]:
        """What to call the op with. An op that takes a list of tensors gets all the unnamed inputs as that list."""
        args, kwargs = [value for name, value in inputs if name is None], dict(self.settings)
        for name, value in inputs:
            if name in kwargs:
                raise click.UsageError(f"`{name}` is given twice")
            if name is not None:
                kwargs[name] = value
        definition = self.op.definition
        if required and not inputs and definition.takes(first := definition.parameter(0)) and first not in kwargs:
            raise click.UsageError(f"input `{first}` is missing. Give a file to run on, or a shape with --input.")
        return [args] if args and definition.role(0) == "arrays" else args, kwargs


def _specs(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> Inputs:
    return [(name, parse_spec(rest)) for name, rest in map(split_name, texts)]


input_option = click.option(
    "--input",
    "-i",
    "specs",
    multiple=True,
    metavar="[NAME=]SHAPE:TYPE",
    callback=_specs,
    help="An input, such as 1080x1920:float32. Repeat it for each input.",
)
set_option = click.option(
    "--set",
    "-s",
    "settings",
    multiple=True,
    metavar="NAME=VALUE",
    callback=lambda _context, _option, texts: parse_settings(texts),
    help="A size, a scalar or a parameter, such as W=7, mode=edge or kernel=3x3.",
)
fill_option = click.option(
    "--fill",
    metavar="NUMBER",
    callback=lambda _context, _option, text: None if text is None else parse_value(text),
    help="What a text map leaves in the elements it does not write. [default: 0]",
)
target_option = click.option(
    "--target", metavar="PROFILE", help=f"Plan for {', '.join(NAMES)}, or the file that `kgen devices --profile` wrote."
)
vec_size_option = click.option("--vec-size", type=click.Choice(VEC_SIZES), help="Force the elements in a vector.")
device_option = click.option("--device", help="A number from `kgen devices`, or part of a name.")


def takes_call(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command MAP and the options that go with it, and hands it a `Invocation` as its first argument."""

    @click.argument("given", metavar="MAP")
    @set_option
    @fill_option
    @target_option
    @vec_size_option
    @device_option
    @functools.wraps(command)
    def with_call(given: str, settings: dict[str, Any], fill: Any, **others: Any) -> None:
        forced = {name: others.pop(name) for name in ("target", "vec_size", "device")}
        op = load_op(given, fill).with_options(**{name: value for name, value in forced.items() if value is not None})
        command(Invocation(op, settings), **others)

    return with_call
