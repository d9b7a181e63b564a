"""A reduction that runs in a narrower type has the result of the wide one, right up to that type's limits."""

import re

import ml_dtypes
import numpy as np
import pytest

import kgen
from kgen import ops

RANDOM = np.random.default_rng(0)
TARGETS = pytest.mark.parametrize("target", ["cpu", "gpu"])


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
@pytest.mark.parametrize("name", ["max", "min"])
def test_the_extreme_of_every_16_bit_float_and_some_others(name, dtype):
    every = np.arange(1 << 16, dtype="uint16")
    partners = [every, np.roll(every, 1), RANDOM.permutation(every)]
    partners += [np.full(1 << 16, value, dtype).view("uint16") for value in (-np.inf, np.inf, -1, 0)]
    x = np.stack([np.tile(every, len(partners)), np.concatenate(partners)]).view(dtype)
    extreme = getattr(ops, name).with_options(target="cpu")
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(extreme(x, 0).astype("float32"), getattr(x.astype("float32"), name)(0))
    assert "float" not in extreme.lower(x, 0).source.partition("kernel void")[2]


@TARGETS
@pytest.mark.parametrize(
    ("dtype", "length"),
    [("uint8", n) for n in (128, 129, 257, 258)] + [("int8", 256), ("int8", 257), ("int16", 65537), ("bool", 65536)],
)
def test_sums_of_the_least_and_greatest_integers_do_not_wrap(dtype, length, target):
    ends = (False, True) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    x = np.repeat(np.array(ends * 20, dtype)[:, None], length, 1)
    np.testing.assert_array_equal(ops.sum.with_options(target=target)(x, 1), x.sum(1), strict=True)


@TARGETS
def test_bytes_are_added_as_integers_for_an_average(target):
    x, pool = RANDOM.integers(0, 256, (2, 3, 20, 37), "uint8"), ops.avg_pool.with_options(target=target)
    np.testing.assert_array_equal(pool(x, 3, 1, 1), pool.reference(x, 3, 1, 1), strict=True)
    body = pool.lower(x, 3, 1, 1).source.partition("kernel void")[2]
    assert not re.search(r"float\w*\)? v\d+ = v\d+\S* \+ ", body)


@TARGETS
@pytest.mark.parametrize("length", [32767, 32768, 65535, 65537])
@pytest.mark.parametrize("last", [False, True])
def test_an_extreme_is_found_at_either_end_of_a_row(length, last, target):
    x = np.zeros((40, length), "uint8")
    x[::2, 0] = x[1::2, -1] = 1
    found = ops.argmax.with_options(target=target)(x, 1, select_last_index=last)
    np.testing.assert_array_equal(found, [0, length - 1] * 20)


@TARGETS
@pytest.mark.parametrize("reduction", ["min", "max"])
def test_a_search_that_finds_nothing_gives_the_identity_of_the_wide_type(reduction, target):
    search = kgen.op(f"out[y] {reduction}= x if in[y, x] > 0").with_options(target=target)
    x = np.tri(9, 100, -1, "int8")
    np.testing.assert_array_equal(search(x), search.reference(x), strict=True)
    assert abs(search(x)[0].item()) >= 2**63 - 1
