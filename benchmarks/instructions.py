"""The instructions that default exports execute for each output element under Oclgrind.

Run it as `python -m benchmarks.instructions`. Each kernel gets the options and the grid that a GPU would.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import click
import numpy as np
import pyopencl as cl

import kgen
from kgen import ops
from kgen.export import HostCall
from kgen.export.calls import usual_vec_size
from kgen.program import Layout
from kgen.targets import GPU


class Counted(NamedTuple):
    """An op on one small tensor, all of whose extents stay open."""

    function: Callable[[kgen.Tensor], kgen.Tensor]
    shape: tuple[int, ...]
    dtype: str
    #: What the Arm Compute Library 24.11's kernel for the same work executes.
    library: float


CASES = {
    "transpose, 16 bits": Counted(lambda x: x.T, (64, 64), "uint16", 2.5),
    "upsample, NHWC": Counted(lambda x: ops.upsample(x, 2, layout="NHWC"), (1, 8, 8, 32), "uint8", 1.5),
    "quantize": Counted(lambda x: ops.quantize(x, 0.1, 3, "uint8"), (1, 4, 16, 64), "float32", 20.8),
    "pad": Counted(lambda x: ops.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (1, 4, 30, 62), "float32", 11.8),
    "max pool": Counted(lambda x: ops.max_pool(x, 3, 2, 1, layout="NHWC"), (1, 16, 16, 32), "float32", 100.1),
}


def launch(case: Counted) -> int:
    """Runs the kernels once, checks their result, and gives its number of elements.

    It goes round kgen's runtime, which turns Oclgrind's optimiser off.
    """
    op, x = kgen.op(case.function), np.random.default_rng(0).integers(0, 100, case.shape).astype(case.dtype)
    with tempfile.TemporaryDirectory() as folder:
        loaded = kgen.load(op.export(folder, ",".join("?" * x.ndim) + f":{case.dtype}", name="counted")[2])
    call = HostCall(loaded.recipe, [kgen.Spec(x.shape, x.dtype)], {})
    layouts = [Layout.dense(spec.shape) for spec in call.specs]
    program = call.program(loaded.source, GPU, layouts, usual_vec_size(GPU, call.specs))
    queue = cl.CommandQueue(cl.create_some_context(interactive=False))
    arrays = x, np.zeros(call.specs[1].shape, call.specs[1].dtype)
    buffers = [cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=array) for array in arrays]
    values = {"buffer": buffers, "offset": [np.uint64(0)] * len(buffers), "scalar": program.scalar_values({})}
    for kernel in program.launches:
        built = cl.Program(queue.context, kernel.source).build(list(kernel.options), cache_dir=False)
        arguments = (values[argument.kind][argument.number] for argument in kernel.arguments)
        cl.Kernel(built, kernel.name)(queue, kernel.global_size, kernel.local_size, *arguments)
    cl.enqueue_copy(queue, arrays[1], buffers[1])
    np.testing.assert_array_equal(arrays[1], op.reference(x))
    return arrays[1].size


def counts(name: str) -> tuple[dict[str, int], int]:
    """How often each instruction ran, and the elements of the output."""
    command = "oclgrind", "--inst-counts", sys.executable, "-m", "benchmarks.instructions", "--launch", name
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    found = {kind: int(count.replace(",", "")) for count, kind in re.findall(r"^ *([\d,]+) - (.*)$", text, re.M)}
    return found, int(text.partition("elements: ")[2].split()[0])


@click.command()
@click.option("--launch", "launched", type=click.Choice(list(CASES)), hidden=True)
@click.option("--only", default="", help="Count the cases whose names hold this.")
@click.option("-v", "--verbose", is_flag=True, help="List the instructions.")
def main(launched: str | None, only: str, verbose: bool) -> None:
    """Prints the instructions for each output element, beside the Arm Compute Library's."""
    if launched:
        print(f"elements: {launch(CASES[launched])}")
        return
    print(f"{'':20}{'kgen':>8}{'library':>9}{'ratio':>7}{'divisions':>11}")
    for name in (name for name in CASES if only in name):
        found, elements = counts(name)
        each, library = sum(found.values()) / elements, CASES[name].library
        divisions = sum(count for kind, count in found.items() if kind in ("sdiv", "udiv", "srem", "urem"))
        print(f"{name:20}{each:8.2f}{library:9.1f}{each / library:7.2f}{divisions:11}", flush=True)
        for kind, count in found.items() if verbose else ():
            print(f"{count / elements:28.2f}  {kind}")


if __name__ == "__main__":
    main()
