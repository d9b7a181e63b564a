"""Kernels with open sizes beside each shape's own, on the cases of `core`, `maps` and `fused`.

Run it as `python -m benchmarks.open_sizes`.
"""

from __future__ import annotations

import copy
import math
import statistics
from collections.abc import Sequence
from functools import partial
from typing import Any

import click
import pyopencl.array

import kgen
from benchmarks.case import Case
from benchmarks.speed import as_tuple, check
from benchmarks.suites import LEAST_BYTES, SUITES
from kgen import runtime
from kgen.tuning import medians

#: Only the leading extent and those above this vary: the lengths of images and sequences, or all but the shortest.
LONGER_THAN = {"long": 256, "all": 16}
# So many other shapes come first, which is enough for the JIT to open even a short axis.
_EARLIER_SHAPES = 4


def _other_shape(shape: Sequence[int], step: int, varied: set[int]) -> tuple[int, ...]:
    """The varied extents grow by a few percent for each step, and keep their factors of two up to 16."""
    return tuple(n + step * math.gcd(n, 16) * (n // (32 * math.gcd(n, 16)) | 1) if n in varied else n for n in shape)


def opened(case: Case, arrays: Sequence[Any], longer_than: int) -> kgen.Op:
    """The case's op after calls with other shapes. If it forbids the others to vary, only the leading extent does."""
    extents = [arrays[0].shape[0], *(n for array in arrays for n in array.shape if n > longer_than)]
    for varied in (set(extents), {arrays[0].shape[0]}):
        op = copy.copy(case.op)
        shapes = [
            [_other_shape(array.shape, step, varied) for array in arrays] for step in range(_EARLIER_SHAPES, 0, -1)
        ]
        try:
            for shape in shapes:
                op.lower(*(kgen.Spec(own, array.dtype) for own, array in zip(shape, arrays)), target="cpu")
        except kgen.Error:
            continue
        for shape in shapes:
            op(*(pyopencl.array.zeros(array.queue, own, array.dtype) for own, array in zip(shape, arrays)))
        return op
    raise kgen.ShapeError("it takes no other shape")


def relative_speed(case: Case, least_bytes: int, longer_than: int, rounds: int) -> tuple[float, str]:
    """The speed of the open kernel over that of the shape's own, and the open kernel's plans."""
    factor = case.factor(least_bytes)
    arrays = [kgen.to_device(given.array(factor)) for given in case.inputs]
    op, own = opened(case, arrays, longer_than), copy.copy(case.op)
    bound, _ = op.bind(*arrays)
    works = {"open": lambda: as_tuple(bound.runner(bound.all_arrays(arrays), None, {})), "own": partial(own, *arrays)}
    check(case, *([part.get() for part in as_tuple(work())] for work in works.values()))
    times = medians(works, runtime.default_queue().finish, rounds)  # The runner alone never finds the shape hot.
    notes = op.lower(*arrays).notes
    return times["own"] / times["open"], "; ".join(note.strip() for note in notes if "plan:" in note) or "not open"


@click.command()
@click.option("--suite", "suites", type=click.Choice(list(SUITES)), multiple=True, default=("core", "maps", "fused"))
@click.option("--only", default="", help="Run the cases whose names hold this.")
@click.option("--rounds", default=11, help="How many times each kernel is timed.")
@click.option("--vary", type=click.Choice(list(LONGER_THAN)), default="long", help="Which extents are open.")
def main(suites: tuple[str, ...], only: str, rounds: int, vary: str) -> None:
    """Prints the speed of each open kernel as a share of the shape's own."""
    target = runtime.target_of(runtime.default_queue().device)
    print(target.name)
    for suite in suites:
        ratios = []
        for case in (case for case in SUITES[suite] if only in case.name):
            ratio, plans = relative_speed(case, LEAST_BYTES[target.kind], LONGER_THAN[vary], rounds)
            ratios.append(ratio)
            print(f"{ratio:6.2f}  {case.name}: {plans}", flush=True)
        if ratios:
            print(f"{statistics.geometric_mean(ratios):6.2f}  geometric mean of the {suite} suite\n")


if __name__ == "__main__":
    main()
