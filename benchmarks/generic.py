"""Size-generic kernels beside the specialised ones, and the builds that images of many sizes cost.

Run it as `python -m benchmarks.generic`.
"""

from __future__ import annotations

import os
import statistics
import tempfile
from functools import partial

import click
import numpy as np

import kgen
from benchmarks.case import Case, fixed
from benchmarks.speed import as_tuple, check
from benchmarks.suites import LEAST_BYTES, SUITES
from kgen import ops, runtime
from kgen.tuning import medians

IMAGES = 200
# As in the JIT, a short extent such as three channels is built in.
_SHORT = 16


def relative_speed(case: Case, least_bytes: int, rounds: int) -> float:
    """The speed of the exported kernel, with every long extent left open, over that of the JIT's for the shape."""
    factor = case.factor(least_bytes)
    arrays = [kgen.to_device(given.array(factor)) for given in case.inputs]
    patterns = [",".join("?" if n > _SHORT else str(n) for n in array.shape) + f":{array.dtype}" for array in arrays]
    with tempfile.TemporaryDirectory() as folder:
        generic = kgen.load(case.op.export(folder, *patterns, name="generic")[2])
    case.op.bind(*arrays)[0].specialise()
    works = {"generic": partial(generic, *arrays), "specialised": partial(case.op, *arrays)}
    results = [[part.get() for part in as_tuple(work())] for work in works.values()]
    check(case, *results)
    del results
    times = medians(works, runtime.default_queue().finish, rounds)
    return times["specialised"] / times["generic"]


@kgen.op
def prepare(image):
    planes = ops.transpose(ops.resize(image, (224, 224), mode="bilinear", layout="NHWC"), (2, 0, 1))
    return (planes.astype("float32") - 127.5) / 127.5


def builds(op: kgen.Op) -> int:
    """How many programs one op builds, from an empty cache, for images that all differ in size."""
    rng, before = np.random.default_rng(0), kgen.cache_info()
    for size in rng.choice(600 * 600, IMAGES, replace=False):
        op(rng.integers(0, 256, (40 + size // 600, 40 + size % 600, 3), np.uint8))
    return kgen.cache_info().builds - before.builds


@click.command()
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, help="By default, all.")
@click.option("--only", default="", help="Run the cases whose names hold this.")
@click.option("--rounds", default=11, help="How many times each kernel is timed.")
def main(suites: tuple[str, ...], only: str, rounds: int) -> None:
    """Prints the speed of generic kernels as a share of specialised ones', and the builds for 200 image sizes."""
    target = runtime.target_of(runtime.default_queue().device)
    print(target.name)
    every = []
    for suite in suites or SUITES:
        ratios = []
        for case in (case for case in SUITES[suite] if only in case.name):
            try:
                ratios.append(relative_speed(case, LEAST_BYTES[target.kind], rounds))
                print(f"{ratios[-1]:6.2f}  {case.name}", flush=True)
            except kgen.LimitError as error:
                print(f"     -  {case.name}: {error.headline}")
        if ratios:
            print(f"{statistics.geometric_mean(ratios):6.2f}  geometric mean of the {suite} suite\n")
        every += ratios
    if every:
        print(f"{statistics.geometric_mean(every):6.2f}  geometric mean of all {len(every)} cases\n")
    image_ops = {
        "transpose": fixed(ops.transpose, (2, 0, 1)),
        "pad": fixed(ops.pad, ((2, 2), (2, 2), (0, 0)), "reflect"),
        "upsample": fixed(ops.upsample, layout="NHWC"),
        "resize and normalise": prepare,
    }
    with tempfile.TemporaryDirectory() as os.environ["KGEN_CACHE_DIR"]:
        for name, op in image_ops.items():
            if only in f"builds {name}":
                print(f"{builds(op):6}  builds for {IMAGES} images of different sizes: {name}", flush=True)


if __name__ == "__main__":
    main()
