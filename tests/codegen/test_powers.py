"""Powers of floats: low ones as products, and the rest through the driver at any sign of the base."""

import copy

import numpy as np
import pytest

import kgen

EDGES = [0.0, -0.0, 1, -1, 2, -2, 3, -3, 0.5, -0.5, 2.5, -2.5, 11, -11, 1e30, -1e30, np.inf, -np.inf, np.nan]
FLOATS = ["float32", "float64"]


def assert_near(got, wanted, ulp):
    with np.errstate(all="ignore"):
        wanted = wanted.astype(got.dtype)
    info, known = np.finfo(got.dtype), ~np.isnan(wanted)
    np.testing.assert_allclose(got.astype("float64"), wanted, rtol=ulp * info.eps, atol=ulp * info.smallest_subnormal)
    np.testing.assert_array_equal(np.signbit(got[known]), np.signbit(wanted[known]))


def exact(base, exponent):
    with np.errstate(all="ignore"):
        return np.power(base.astype(np.longdouble), exponent)


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("vec_size", [1, 16])
def test_every_pair_of_edges_has_numpys_power(dtype, vec_size):
    a, b = (part.ravel() for part in np.meshgrid(*[np.array(EDGES, dtype)] * 2))
    power = kgen.op("out[i] = a[i] ** b[i]").with_options(vec_size=vec_size)
    assert_near(power(a, b), exact(a, b), 16)


@pytest.mark.parametrize(("dtype", "ulp"), [("float16", 1), ("float32", 8), ("float64", 8)])
def test_a_low_whole_power_is_a_product_within_the_stated_error(dtype, ulp):
    exponents = (-2, -1, 3, 4.0, 5, 6, 7, 8)
    with np.errstate(over="ignore"):
        x = np.concatenate([EDGES, np.random.default_rng(0).standard_normal(2000) * 3]).astype(dtype)
    powers = kgen.op(lambda x: tuple(x**n for n in exponents))
    assert "pow" not in powers.lower(x).source
    for n, got in zip(exponents, powers(x), strict=True):
        assert got.dtype == dtype
        assert_near(got, exact(x, n), ulp)


def test_a_power_has_the_same_bits_whatever_exponents_came_before():
    x = np.random.default_rng(0).standard_normal(500).astype("float32")
    power = kgen.op(lambda x, n: x**n)
    for n in (12, 13, 11, 8, 3, -1):
        np.testing.assert_array_equal(power(x, n), copy.copy(power)(x, n))


@pytest.mark.parametrize("dtype", FLOATS)
def test_every_pair_of_edges_has_numpys_hypotenuse(dtype):
    a, b = (part.ravel() for part in np.meshgrid(*[np.array(EDGES, dtype)] * 2))
    assert_near(kgen.op("out[i] = hypot(a[i], b[i])")(a, b), np.hypot(a, b), 4)
