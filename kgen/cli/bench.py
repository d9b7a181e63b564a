"""`kgen bench`."""

import click

from kgen.cli.invocation import Inputs, Invocation, input_option, takes_call
from kgen.cli.samples import files_argument, sample_arguments


@click.command()
@takes_call
@files_argument
@input_option
def bench(call: Invocation, files: tuple[str, ...], specs: Inputs) -> None:
    """Time a map beside a plain copy of as many bytes.

    The inputs are the FILEs, then random data for each --input. A copy ratio of 1.0 is the speed of memory.

    \b
        kgen bench 'out[x, y] = in[y, x]' --input 4096x4096:float32
    """
    args, kwargs = sample_arguments(call, files, specs)
    click.echo(call.op.benchmark(*args, **kwargs))
