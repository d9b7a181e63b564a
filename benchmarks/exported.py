"""Exports with open sizes beside each shape's own kernel, on the cases of `core`, `maps` and `fused`.

Run it as `python -m benchmarks.exported`. `python -m benchmarks.open_sizes` gives the same ratio for the JIT.
"""

from __future__ import annotations

import statistics
import tempfile
from collections.abc import Sequence
from functools import partial
from typing import Any

import click

import kgen
from benchmarks.case import Case
from benchmarks.open_sizes import LONGER_THAN
from benchmarks.speed import as_tuple, check
from benchmarks.suites import LEAST_BYTES, SUITES
from kgen import runtime, targets
from kgen.jit.loaded import Loaded
from kgen.tuning import medians


def exported(
    case: Case, specs: Sequence[Any], longer_than: int, target: targets.Target | None, typical: bool
) -> Loaded:
    """The case's op with its long extents left open. Those that are equal are one size."""
    sizes = {f"N{n}": n for spec in specs for n in spec.shape if n > longer_than}
    patterns = [",".join(f"N{n}" if n > longer_than else str(n) for n in s.shape) + f":{s.dtype}" for s in specs]
    with tempfile.TemporaryDirectory() as folder:
        loaded = kgen.load(case.op.export(folder, *patterns, name="exported", target=None if typical else target)[2])
        if typical:
            kept = {size.name: sizes[size.name] for size in loaded.recipe.sizes}
            loaded = kgen.load(case.op.export(folder, *patterns, name="exported", target=target, typical_sizes=kept)[2])
    return loaded


def relative_speed(case: Case, least_bytes: int, rounds: int, **options: Any) -> float:
    """The speed of the exported kernel over that of the JIT's for the shape."""
    factor = case.factor(least_bytes)
    arrays = [kgen.to_device(given.array(factor)) for given in case.inputs]
    loaded = exported(case, arrays, **options)
    case.op.bind(*arrays)[0].specialise()
    works = {"exported": partial(loaded, *arrays), "own": partial(case.op, *arrays)}
    results = [[part.get() for part in as_tuple(work())] for work in works.values()]
    check(case, *results)
    del results
    times = medians(works, runtime.default_queue().finish, rounds)
    return times["own"] / times["exported"]


@click.command()
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, default=("core", "maps", "fused"))
@click.option("--only", default="", help="Run the cases whose names hold this.")
@click.option("--rounds", default=11, help="How many times each kernel is timed.")
@click.option("--vary", type=click.Choice(list(LONGER_THAN)), default="all", help="Which extents are open.")
@click.option("--target", metavar="PROFILE", help="Add the fast variants of a profile, or of the `device` in use.")
@click.option("--typical", is_flag=True, help="With --target, give the case's sizes as the typical ones.")
def main(suites: tuple[str, ...], only: str, rounds: int, vary: str, target: str | None, typical: bool) -> None:
    """Prints the speed of each export as a share of that of the shape's own kernel."""
    if typical and target is None:
        raise click.UsageError("--typical needs --target")
    device = runtime.target_of(runtime.default_queue().device)
    profile = None if target is None else device if target == "device" else targets.named(target)
    options = {"longer_than": LONGER_THAN[vary], "target": profile, "typical": typical}
    print(device.name)
    every = []
    for suite in suites:
        ratios = []
        for case in (case for case in SUITES[suite] if only in case.name):
            try:
                ratios.append(relative_speed(case, LEAST_BYTES[device.kind], rounds, **options))
                print(f"{ratios[-1]:6.2f}  {case.name}", flush=True)
            except (kgen.LimitError, kgen.ShapeError) as error:
                print(f"     -  {case.name}: {error.headline}")
        if ratios:
            print(f"{statistics.geometric_mean(ratios):6.2f}  geometric mean of the {suite} suite\n")
        every += ratios
    if every:
        print(f"{statistics.geometric_mean(every):6.2f}  geometric mean of all {len(every)} cases\n")


if __name__ == "__main__":
    main()
