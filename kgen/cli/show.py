"""`kgen show`."""

import click
from rich.console import Console
from rich.syntax import Syntax

from kgen.cli.invocation import Inputs, Invocation, input_option, takes_call


@click.command()
@takes_call
@input_option
@click.option("--only", type=click.Choice(["source", "macros", "plan"]), help="Print just this part.")
def show(call: Invocation, specs: Inputs, only: str | None) -> None:
    """Print the OpenCL source, macros and plan of a map.

    Nothing is built. With --target, no device is needed.

    \b
        kgen show 'out[2y, 2x] = in[y, x]' --input 1080x1920:float32
    """
    args, kwargs = call.arguments(specs)
    program = call.op.lower(*args, **kwargs)
    if only in (None, "source"):
        console = Console()
        if console.is_terminal:
            console.print(Syntax(program.source, "c", theme="ansi_dark", background_color="default"), soft_wrap=True)
        else:
            click.echo(program.source)
    if only == "macros":
        for launch in (*program.checks, *program.launches):
            click.echo(" ".join(launch.options))
    if only in (None, "plan"):
        click.echo(program.explain())
