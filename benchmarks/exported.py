"""Exported size-generic kernels beside the specialised ones.

Run it as `python -m benchmarks.exported`.
"""

from __future__ import annotations

import statistics
import tempfile
from functools import partial

import click

import kgen
from benchmarks.case import Case
from benchmarks.speed import as_tuple, check
from benchmarks.suites import LEAST_BYTES, SUITES
from kgen import runtime
from kgen.tuning import medians

# A short extent such as three channels is built in.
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


@click.command()
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, help="By default, all.")
@click.option("--only", default="", help="Run the cases whose names hold this.")
@click.option("--rounds", default=11, help="How many times each kernel is timed.")
def main(suites: tuple[str, ...], only: str, rounds: int) -> None:
    """Prints the speed of generic kernels as a share of specialised ones'."""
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


if __name__ == "__main__":
    main()
