"""NumPy arrays to a device and back, through an op: `python -m benchmarks.transfers`."""

from __future__ import annotations

import click
import numpy as np

import kgen
from benchmarks.case import Input
from kgen import runtime
from kgen.tuning import medians

ROUNDS = 5
WIDTH = 16384


@click.command()
@click.option("--gigabytes", default=1.0, help="The size of the input, and of the result.")
def main(gigabytes: float) -> None:
    """Prints the bytes that go there and back in a second."""
    click.echo(runtime.target_of(runtime.default_queue().device).name)
    x = Input((max(round(gigabytes * 1e9 / 4 / WIDTH), 1), WIDTH)).array(1)
    transpose = kgen.op("out[x, y] = in[y, x]")
    out = transpose(x)
    np.testing.assert_array_equal(out[::97], x.T[::97])
    works = {"a new result": lambda: transpose(x), "out=": lambda: transpose(x, out=out)}
    for name, seconds in medians(works, lambda: None, ROUNDS).items():
        click.echo(f"{2 * x.nbytes / seconds / 1e9:6.1f} GB/s  {name}")


if __name__ == "__main__":
    main()
