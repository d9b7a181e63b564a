"""A maths routine gives an element the same bits in every kernel: at any vector width, and beside any other lanes."""

import numpy as np
import pytest

import kgen

ROUTINES = [
    "exp(a[i])",
    "log(a[i])",
    "tanh(a[i])",
    "erf(a[i])",
    "sin(a[i])",
    "cos(a[i])",
    "tan(a[i])",
    "log10(a[i])",
    "arctan2(a[i], b[i])",
    "a[i] ** b[i]",
    "a[i] % b[i]",
]
ALL = kgen.op("; ".join(f"out{number}[i] = {routine}" for number, routine in enumerate(ROUTINES)))
COUNT = 1 << 15


def arguments(dtype, seed):
    """Small and large numbers, arbitrary bits and special values, mixed."""
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    special = [0.0, -0.0, 1, -1, 2**23, 2**23 - 1, np.inf, -np.inf, np.nan, info.max, info.smallest_subnormal]
    kinds = [
        random.normal(0, 5, COUNT),
        random.choice([-1, 1], COUNT) * 2 ** random.uniform(-10, 60, COUNT),
        np.frombuffer(random.bytes(COUNT * info.bits // 8), dtype),
        random.choice(special, COUNT),
    ]
    return random.permutation(np.concatenate([kind.astype(dtype) for kind in kinds]))


def differing(results, others):
    pairs = zip(ROUTINES, results, others)
    counts = {name: int((a.view(f"u{a.itemsize}") != b.view(f"u{b.itemsize}")).sum()) for name, a, b in pairs}
    return {name: count for name, count in counts.items() if count}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_width_and_every_order_gives_the_same_bits(dtype):
    a, b = arguments(dtype, 0), arguments(dtype, 1)
    scalar = ALL.with_options(vec_size=1)(a, b)
    found = {width: differing(scalar, ALL.with_options(vec_size=width)(a, b)) for width in (2, 4, 8, 16)}
    order = np.argsort(np.abs(a))
    found["sorted"] = differing([x[order] for x in scalar], ALL.with_options(vec_size=16)(a[order], b[order]))
    assert not any(found.values()), found
