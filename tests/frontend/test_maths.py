"""Each mathematical function has NumPy's result, within the error that docs/guarantees.md states for it."""

import math
import re
from pathlib import Path

import numpy as np
import pytest

import kgen
from kgen.frontend.names import FUNCTIONS
from kgen.ir.numerics import ROUTINES

PAGE = (Path(__file__).parents[2] / "docs" / "guarantees.md").read_text()
ULPS = {
    name: int(ulps)
    for names, ulps in re.findall(r"^\| (.*) \| Within (\d+) ulp", PAGE, re.M)
    for name in re.findall(r"`(\w+)`", names)
}
EXACT = ["sign", "signbit", "isfinite", "copysign", "fmod", "fmin", "fmax"]


def samples(dtype, count=4000):
    """Two arrays with every pair of special values, then numbers of all magnitudes."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    special = [0.0, -0.0, 1, -1, 0.5, np.inf, -np.inf, np.nan, info.max, info.min, info.tiny, info.smallest_subnormal]
    kinds = [
        np.reshape(np.meshgrid(special, special), (2, -1)),
        random.uniform(-1, 1, (2, count)),
        random.normal(0, 20, (2, count)),
        random.choice([-1, 1], (2, count)) * 2 ** random.uniform(info.minexp, info.maxexp - 1, (2, count)),
    ]
    return np.concatenate([kind.astype(dtype) for kind in kinds], axis=1)


def together(names):
    calls = (f"{name}({'a[i]' if FUNCTIONS[name] == 1 else 'a[i], b[i]'})" for name in names)
    return kgen.op("; ".join(f"out{number}[i] = {call}" for number, call in enumerate(calls)))


def exactly(name, a, b):
    """The function in the widest type that there is."""
    if name in ("erf", "erfc"):
        return np.vectorize(getattr(math, name))(a.astype(float))
    return getattr(np, name)(*(x.astype(np.longdouble) for x in (a, b)[: FUNCTIONS[name]]))


def ulps_apart(got, want, scale=None):
    rounded = want.astype(got.dtype)
    unit = np.spacing(np.minimum(np.abs(rounded if scale is None else scale), np.finfo(got.dtype).max / 2))
    same = (got == rounded) | (np.isnan(got) & np.isnan(rounded))
    return np.where(same, 0, np.nan_to_num(np.abs(got - want) / unit, nan=np.inf))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@np.errstate(all="ignore")
def test_routines_keep_to_their_stated_error(dtype):
    assert set(ULPS) >= set(ROUTINES) - {"pow"}
    (a, b), op, beyond = samples(dtype), together(ULPS), {}
    for name, got, reference in zip(ULPS, op(a, b), op.reference(a, b)):
        want = exactly(name, a, b)
        scale = np.fmax(np.abs(want), 1).astype(dtype) if name == "logaddexp" else None
        errors = np.maximum(ulps_apart(got, want, scale), ulps_apart(reference, want, scale))
        if errors.max() > (1 if dtype == "float16" else ULPS[name]):
            beyond[name] = errors.max(), a[errors.argmax()], b[errors.argmax()], got[errors.argmax()]
    assert not beyond


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int8", "uint16", "int64"])
@np.errstate(all="ignore")
def test_exact_functions_have_numpys_results(dtype):
    if dtype.startswith("float"):
        (a, b), names = samples(dtype, 300), EXACT
    else:
        info = np.iinfo(dtype)
        values = np.array([info.min, info.max, -7, -1, 0, 1, 2, 5, 100]).astype(dtype)
        (a, b), names = np.reshape(np.meshgrid(values, values), (2, -1)), [*EXACT, "bitwise_count"]
        names.remove("copysign")
    op = together(names)
    for name, got, reference in zip(names, op(a, b), op.reference(a, b)):
        want = getattr(np, name)(*(a, b)[: FUNCTIONS[name]])
        for result in (got, reference):
            np.testing.assert_array_equal(result, want, name, strict=True)
            if name in ("sign", "copysign", "fmod"):
                np.testing.assert_array_equal(np.signbit(result[want == 0]), np.signbit(want[want == 0]), name)


def test_rsqrt_is_one_over_the_root():
    x = np.abs(samples("float32", 300)[0])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(kgen.op(lambda x: kgen.rsqrt(x))(x), 1 / np.sqrt(x), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint32", "int64"])
def test_leading_zeros_count_within_the_type(dtype):
    x, op = np.array([0, 1, 2, 100, -1]).astype(dtype), kgen.op("out[i] = leading_zeros(in[i])")
    bits = 8 * x.itemsize
    assert op(x).tolist() == op.reference(x).tolist() == [bits, bits - 1, bits - 2, bits - 7, 0]


def test_functions_of_indices_sizes_and_scalars():
    op = kgen.op("a: [N]; out[i] = a[i] * rsqrt(N) + bitwise_count(i) + leading_zeros(i) + sign(k) + hypot(k, 4)")
    assert op(np.float32([2, 4, 6, 8]), k=-3.0).tolist() == [69, 70, 70, 72]


def test_pi_is_a_constant_unless_the_map_or_the_call_says_otherwise():
    op, x = kgen.op("out[i] = in[i] * 2pi"), np.float64([1])
    assert op.reference(x) == [2 * kgen.pi] == [2 * np.pi]
    assert op.reference(x, pi=3.0) == [6]
    assert kgen.op("out[pi] = in[pi] + pi").reference(x) == [1]


@pytest.mark.parametrize(
    ("value", "error", "message"),
    [
        ("bitwise_count(a[i])", kgen.DTypeError, "need integers"),
        ("atan2(a[i], 1)", kgen.NotationError, "write `arctan2`"),
        ("hypot(a[i])", kgen.NotationError, "takes 2 arguments"),
    ],
)
def test_misuse_is_named(value, error, message):
    with pytest.raises(error, match=message):
        kgen.op(f"out[i] = {value}").reference(np.float32([1]))
