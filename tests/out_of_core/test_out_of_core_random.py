"""Random maps, in blocks against whole.

`python tests/out_of_core/test_out_of_core_random.py FIRST LAST [MODE]` runs more.
"""

import random
import sys
from unittest import mock

import dask.array as da
import numpy as np
import pytest
from fuzz import maps
from fuzz.case import as_tuple, compare
from fuzz.running import Session

import kgen
from kgen import reference
from kgen.out_of_core import reporting


def _interpret(graph, arrays, out, scalars, options):
    """The reference also finds any access of a block that strays from its windows."""
    out[...] = reference.evaluate(graph, arrays, scalars)[graph.outputs[0]]


def _uneven(rng, array):
    edges = [sorted({0, n, *(rng.randint(0, n) for _ in range(rng.randint(0, 3)))}) for n in array.shape]
    return da.from_array(array, chunks=tuple(tuple(map(int, np.diff(e))) or (0,) for e in edges))


def check(seed, lazy):
    """Returns whether the case was really split."""
    rng = random.Random(f"blocks {seed}")
    case = maps.generate(rng, Session(most_points=3000))
    try:
        wanted = as_tuple(case.op.reference(**case.inputs, **case.scalars))
        case.op.bind(**case.inputs, **case.scalars)[0].check(case.scalars)
    except (kgen.BoundsError, kgen.RaceError):
        return False
    inputs = {name: array.copy() for name, array in case.inputs.items()}
    counts = [0]
    if lazy:
        if case.updated or not inputs:
            return False
        results = as_tuple(case.op(**{name: _uneven(rng, array) for name, array in inputs.items()}, **case.scalars))
        counts += [len(result.dask) - 2 * len(inputs) for result in results]
        results = da.compute(*results, scheduler="synchronous")
    else:
        budget = max(sum(array.nbytes for array in (*inputs.values(), *wanted)) // rng.choice([2, 3, 5, 9]), 64)
        try:
            with reporting(lambda done, count: counts.append(count)):
                results = as_tuple(case.op.with_options(block_bytes=budget)(**inputs, **case.scalars))
        except kgen.LimitError as error:
            assert "cannot be split" in str(error) and counts == [0]
            return False
    try:
        for number, (got, expected) in enumerate(zip(results, wanted, strict=True)):
            compare(case, np.asarray(got), expected, f"output {number}")
        for name in inputs.keys() - case.updated:
            assert inputs[name].tobytes() == case.inputs[name].tobytes()
    except AssertionError as error:
        error.add_note(f"seed {seed}\n{case.description}")
        raise
    return max(counts) > 1


def interpreted(seed, lazy):
    with (
        mock.patch("kgen.out_of_core.streaming.run_block", _interpret),
        mock.patch("kgen.out_of_core.tasks.run_block", _interpret),
    ):
        return check(seed, lazy)


@pytest.mark.parametrize("lazy", [False, True])
def test_out_of_core_mean_what_the_whole_map_means(lazy):
    assert sum(interpreted(seed, lazy) for seed in range(30)) >= 12


def test_out_of_core_compute_it_on_the_device():
    assert sum(check(seed, False) for seed in range(2)) >= 1


if __name__ == "__main__":
    first, last, mode = int(sys.argv[1]), int(sys.argv[2]), " ".join(sys.argv[3:])
    split = 0
    for seed in range(first, last):
        try:
            split += (check if "device" in mode else interpreted)(seed, "lazy" in mode)
        except Exception as error:
            print(f"seed {seed}: {type(error).__name__}: {error}", *getattr(error, "__notes__", ()), flush=True)
    print(f"{split} of {last - first} cases were split")
