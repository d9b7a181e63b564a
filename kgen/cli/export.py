"""`kgen export`."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import click

import kgen
from kgen.cli.invocation import Invocation, fill_option, set_option, target_option, vec_size_option
from kgen.cli.map_loading import load_ops
from kgen.cli.values import split_name
from kgen.codegen.c.spelling import identifier
from kgen.export import export_name, files_of, shared_files, stale, write
from kgen.export.manifest import Manifest
from kgen.jit.exporting import module_for
from kgen.jit.patterns import parse_pattern
from kgen.targets import Target


def _with_sizes(value: Any, names: tuple[str, ...]) -> Any:
    """A setting such as `HxW` or `H,224`, if it is made of numbers and of names that --size declares."""
    parts = re.split(r"\s*[x,]\s*", value.strip("() ")) if isinstance(value, str) and value not in names else [value]
    if not isinstance(value, str) or not all(part in names or part.isdecimal() for part in parts):
        return value
    found = tuple(kgen.Size(part) if part in names else int(part) for part in parts)
    return found if len(found) > 1 else found[0]


def _typical_sizes(_: click.Context, option: click.Parameter, texts: tuple[str, ...]) -> list[dict[str, int]]:
    pair = r"(\w+)\s*=\s*([0-9]{1,18})"
    for text in texts:
        if not re.fullmatch(rf"\s*(?:{pair}(?![0-9])[\s,]*)+", text):
            raise click.BadParameter(f"{text!r} is not a list of sizes such as H=1080,W=1920", param=option)
    return [{name: int(value) for name, value in re.findall(pair, text)} for text in texts]


def _report(manifest: Manifest, target: Target | None) -> None:
    """What the op asks of its calls, and what the target brought."""
    for condition in manifest.conditions:
        types = ", ".join(manifest.variants[number].data_type for number in condition.variants or ())
        click.echo(f"{manifest.name} {condition.message}{f' (for {types})' * bool(types)}", err=True)
    if target is not None and not manifest.fast:
        advice = "Give short extents, and any that the op divides by, as numbers, or give --typical sizes."
        click.echo(f"{manifest.name} has no fast variant for {target.name}. {advice}", err=True)


@click.command()
@click.argument("given", metavar="MAP")
@click.option("--name", help="Names the files and the C functions. [default: the op's name]")
@click.option(
    "--output", "-o", "folder", required=True, type=click.Path(path_type=Path), help="The folder to write to."
)
@click.option(
    "--input",
    "-i",
    "inputs",
    multiple=True,
    metavar="[NAME=]SHAPE[:TYPE]",
    help="An input, such as NxHxWx3:uint8. Names stay open, and so does a type that is left out.",
)
@set_option
@click.option("--size", "sizes", multiple=True, metavar="NAME", help="A run-time size that --set uses, as in size=HxW.")
@fill_option
@target_option
@vec_size_option
@click.option("--abi", type=click.Choice(["native", "acl"]), default="native", help="How tensors are passed.")
@click.option(
    "--typical",
    multiple=True,
    callback=_typical_sizes,
    metavar="NAME=N,...",
    help="With --target: the sizes of a call that matters, such as H=1080,W=1920. It gets a variant of its own.",
)
@click.option("--embed-source", is_flag=True, help="Also write NAME.source.h, which holds the text of NAME.cl.")
@click.option("--check", is_flag=True, help="Write nothing, and fail if the files are out of date.")
def export(
    given: str,
    name: str | None,
    folder: Path,
    inputs: tuple[str, ...],
    settings: dict[str, Any],
    sizes: tuple[str, ...],
    fill: Any,
    abi: str,
    typical: list[dict[str, int]],
    embed_source: bool,
    check: bool,
    **forced: Any,
) -> None:
    """Write NAME.cl, NAME.h and NAME.json for a program without Python.

    The portable kernel takes any sizes and strides, and --target adds fast variants for one device.
    A Python file with several ops exports each. No device is needed.

    \b
        kgen export 'out[2y, 2x] = in[y, x]' --name spread -o kernels
    """
    ops = load_ops(given, fill)
    if name is not None and len(ops) > 1:
        raise click.UsageError(f"--name is for one op, and {given} has {', '.join(ops)}. Pick one with {given}:NAME.")
    patterns = [(label, parse_pattern(text)) for label, text in map(split_name, inputs)]
    settings = {key: _with_sizes(value, sizes) for key, value in settings.items()}
    exports, reports = [], []
    for label, op in ops.items():
        op = op.with_options(**{option: value for option, value in forced.items() if value is not None})
        args, kwargs = Invocation(op, settings).arguments(patterns, required=False)
        own = export_name(name if name is not None else identifier(label), op.name)
        module = module_for(op.definition, op.options, args, kwargs, own, abi, typical)
        exports.append(files_of(module, folder, embed_source))
        reports.append((module.manifest, op.options.target))
    exports.append(shared_files(folder, abi))
    if not check:
        write(*exports)
        click.echo("\n".join(str(path) for files in exports for path in files))
        for manifest, target in reports:
            _report(manifest, target)
    elif outdated := stale(*exports):
        raise click.ClickException(f"out of date: {', '.join(map(str, outdated))}. Run it again without --check.")
