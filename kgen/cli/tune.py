"""`kgen tune`."""

import sys

import click

from kgen.cli.invocation import Inputs, Invocation, input_option, takes_call
from kgen.cli.samples import files_argument, sample_arguments


@click.command()
@takes_call
@files_argument
@input_option
@click.option("--budget", default=30.0, show_default=True, metavar="SECONDS", help="Stop trying plans after this long.")
def tune(call: Invocation, files: tuple[str, ...], specs: Inputs, budget: float) -> None:
    """Time the legal plans of a map, and remember the fastest.

    Each plan is checked against the NumPy reference first. Later calls on this device with the same shapes and
    types use the winner. The inputs are the FILEs, then random data for each --input.

    \b
        kgen tune transpose --input 4095x4097:uint8 --budget 10
    """
    args, kwargs = sample_arguments(call, files, specs)
    click.echo(call.op.tune(*args, budget=budget, progress=sys.stderr.isatty(), **kwargs))
