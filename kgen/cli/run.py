"""`kgen run`."""

from pathlib import Path

import click

from kgen.cli.arrayfiles import check_outputs, read_inputs
from kgen.cli.invocation import Invocation, takes_call
from kgen.cli.large_files import run_to_files


@click.command()
@takes_call
@click.argument("files", nargs=-1, metavar="[[NAME=]FILE]...")
@click.option(
    "--output",
    "-o",
    "outputs",
    multiple=True,
    required=True,
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Where a result goes. Repeat it for each output.",
)
def run(call: Invocation, files: tuple[str, ...], outputs: tuple[Path, ...]) -> None:
    """Run a map on .npy, PNG or JPEG files.

    An image is an array of shape (H, W) or (H, W, C). Only the -o files are written, even by a map that updates an
    input in place, and only if the whole run succeeds. Large .npy files stream through the device in blocks.

    \b
        kgen run 'out[2y, 2x, c] = in[y, x, c]' photo.jpg -o spread.png
    """
    args, kwargs = call.arguments(read_inputs(files))
    bound, arguments = call.op.bind(*args, **kwargs)
    check_outputs(outputs, bound.outputs)
    bound.check(arguments.scalars)
    run_to_files(bound, arguments, outputs)
