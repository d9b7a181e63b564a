"""An index is an int64, but kernels compute with it in 32 bits or fewer where that gives the same result."""

import itertools
import re

import numpy as np
import pytest
from language_kit import gives

import kgen

OPERATORS = ["+", "-", "*", "//", "%", "&", "|", "^", ">>", "<<"]


def uses_long(text, dtype):
    source = kgen.op(text).lower(kgen.Spec((512, 1024), dtype), target="gpu").source
    return bool(re.search(r"\blong\d*\b", source))


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ("int32(a[y, x] + x)", "int32"),
        ("uint8(a[y, x] ^ x * y)", "uint8"),
        ("uint8((a[y, x] * x + y) % 251)", "uint8"),
        ("int32(max(a[y, x], x))", "int32"),
        ("saturate(a[y, x] * x >> 8, int16)", "int16"),
        ("(a[y, x] - x) / 2", "int16"),
        ("int16(a[y, x] - x if a[y, x] > y else y)", "int16"),
        ("a[y, x] * x", "float16"),
    ],
)
def test_what_fits_32_bits_stays_there(value, dtype):
    assert not uses_long(f"out[y, x] = {value}", dtype)


def test_what_may_not_fit_keeps_64_bits():
    assert uses_long("out[y, x] = int32((a[y, x] + x) // 2)", "int32")


@pytest.mark.parametrize(("dtype", "start"), [("int16", -70_000), ("uint8", 2**31 - 64), ("int32", -20)])
def test_results_at_the_ends_of_int32(dtype, start):
    info = np.iinfo(dtype)
    a = np.resize(np.array([info.min, info.max, 0, 1, info.max // 3, info.min + 1, 33], dtype), 40)
    values = [f"{p} {sign} {q}" for sign in OPERATORS for p, q in itertools.permutations(["a[i]", "(i + S)"])]
    values = [f"({value}) * 3 // 2" for value in values] + ["abs(-a[i] - (i + S)) // 2", "~(a[i] | i + S) % (i - 7)"]
    with np.errstate(all="ignore"):
        want = tuple(eval(value, {"a": a, "i": np.arange(40), "S": start}) for value in values)
    text = "; ".join(f"out{n}[i] = {value.replace('S', f'({start})')}" for n, value in enumerate(values))
    gives(want, text, a)
