"""Random maps, as exported kernels, against the reference."""

import random
from collections import Counter

from fuzz import maps, running, values
from fuzz.case import as_tuple, compare

import kgen


def exported(rng, case, folder):
    def pattern(array):
        return ",".join("?" if rng.random() < 0.75 else str(n) for n in array.shape) + f":{array.dtype.name}"

    op = case.op.with_options(vec_size=rng.choice([1, 2, 3, 4, 4, 8, 16]))
    patterns = {name: pattern(array) for name, array in case.inputs.items()}
    loaded = kgen.load(op.export(folder, abi=rng.choice(["native", "acl"]), **patterns, **case.scalars)[2])
    taken = {tensor.name for tensor in loaded.recipe.tensors}
    return lambda **arguments: loaded(**{name: value for name, value in arguments.items() if name in taken})


def attempt(seed, folder):
    """Whatever is not refused has to be right, and whatever is unsafe has to be refused."""
    rng = random.Random(seed)
    case = (values if seed % 5 == 4 else maps).generate(rng, running.Session(most_points=20_000))
    try:
        wanted = as_tuple(case.op.reference(**case.inputs, **case.scalars))
    except (kgen.BoundsError, kgen.RaceError):
        wanted = None
    inputs = {name: array.copy() for name, array in case.inputs.items()}
    try:
        results = exported(rng, case, folder)(**inputs, **case.scalars)
    except kgen.DeviceError:
        raise
    except kgen.Error:
        return "refused"
    assert wanted is not None, case.description
    for number, (got, expected) in enumerate(zip(as_tuple(results), wanted, strict=True)):
        compare(case, got, expected, f"output {number} of case {seed}, {case.description}")
    return "ran"


def test_random_maps(tmp_path):
    outcomes = Counter(attempt(seed, tmp_path) for seed in range(18))
    assert outcomes["ran"] >= 8
