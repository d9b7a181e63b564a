"""Operators keep wide integers, the nearest codes, tiny scales and the ends of the floats."""

from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from ops_kit import FLOATS, data, same

from kgen import ops

WIDE = np.int32([[2**24 + 1, 2**24 + 3], [2**31 - 1, 2**31 - 3]])


@pytest.mark.parametrize("dtype", ["int32", "uint32", "int64"])
def test_averages_of_wide_integers_are_those_of_numpy(dtype):
    x = WIDE.astype(dtype)
    same(ops.mean(x, 1), x.mean(1))
    same(ops.avg_pool(x, (1, 2)), x.mean(1, keepdims=True))
    same(ops.normalize(x[None], 2**24, 2), (x[None] - 2.0**24) / 2)


@pytest.mark.parametrize("other", ["float32", "float16", "uint64", "int8"])
def test_joining_has_the_type_of_numpy(other):
    parts = [WIDE, np.ones((2, 2), other)]
    same(ops.concat(parts), np.concatenate(parts))
    same(ops.stack.reference(parts), np.stack(parts))


@pytest.mark.parametrize(
    ("x", "low", "high"),
    [
        (WIDE, 0.5, 3e9),
        (WIDE, np.float32(0), None),
        (WIDE, -(2**70), 2**40),
        (np.uint8([0, 7, 255]), -5, 300),
        (np.uint64([0, 2**64 - 1]), -1, 2**64 - 2),
    ],
)
def test_clip_is_that_of_numpy(x, low, high):
    same(ops.clip(x, low, high), np.clip(x, low, high))


def test_clip_widens_for_a_bound_that_every_element_becomes():
    same(ops.clip(np.uint8([0, 255]), 300, 400), np.int16([300, 300]))


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint64"])
def test_bilinear_keeps_wide_integers(dtype):
    top = np.iinfo(dtype).max
    x = np.array([[top, top - 8]], dtype)
    same(ops.resize(x, (1, 4), mode="bilinear"), np.array([[top, top - 2, top - 6, top - 8]], dtype))


def test_fixed_point_and_softmax_keep_wide_integers():
    same(ops.to_fixed(WIDE, 2, "int32"), np.int32([[2**26 + 4, 2**26 + 12], [2**31 - 1] * 2]))
    same(ops.from_fixed(WIDE, 3), WIDE / 8)
    same(ops.quantize(WIDE, 1.0, dtype="int32"), WIDE)
    same(ops.softmax(WIDE), ops.softmax(np.float32([[0, 2], [2, 0]])))


@pytest.mark.parametrize("dtype", FLOATS)
def test_bilinear_keeps_infinities_and_does_not_overflow(dtype):
    top = ml_dtypes.finfo(dtype).max
    below = np.nextafter(top, np.dtype(dtype).type(0))
    x = np.array([[top, -top], [top, top], [top, below], [below, top], [np.inf, 0], [-np.inf, -np.inf]], dtype)
    for width in (3, 1001):
        got = ops.resize(x, (6, width), mode="bilinear", coordinate_transformation_mode="align_corners")
        assert np.isfinite(got[:4]).all() and got[0, width // 2] == 0
        same(got[:, [0, -1]], x)
        assert (got[4, :-1] == np.inf).all() and (got[5] == -np.inf).all()


def test_interpolate_keeps_infinities():
    x = np.float32([[[0, 0, -np.inf]]])
    same(ops.interpolate(x, 5, mode="linear", align_corners=True), np.float32([[[0, 0, 0, -np.inf, -np.inf]]]))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_quantization_of_16_bit_floats_gives_the_nearest_code(dtype):
    x = data((8, 99), dtype)
    q, scale = ops.quantize_dynamic(x)
    nearest = [[round(Fraction(float(v)) / Fraction(float(s))) for v in row] for row, s in zip(x, scale)]
    same(q, np.clip(nearest, -127, 127).astype("int8"))
    same(ops.quantize(x, scale, np.zeros(8, "int16"), axis=0), np.int16(nearest))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_row_at_either_end_of_its_type_survives_quantization(dtype):
    info = ml_dtypes.finfo(dtype)
    tiny = float(info.smallest_subnormal)
    x = np.array([[0, -top] for top in (tiny, 50 * tiny, 180 * tiny, 1000 * tiny, float(info.max))]).astype(dtype)
    q, scale = ops.quantize_dynamic(x)
    error = np.abs(ops.dequantize_symmetric(q, scale).astype("float64") - x.astype("float64"))
    assert (scale > 0).all() and (error[:-1, 1] <= scale[:-1].astype("float64") / 2).all()
    assert error[-1, 1] <= 2 * float(info.eps) * float(info.max)


def test_equal_values_have_no_spread_however_large():
    x = np.repeat(np.float32([[1e6 + 0.1], [1000.1], [3e38]]), 1000, axis=1)
    assert not ops.layer_norm(x, 1000).any()
    assert not ops.var(x, 1).any()


@pytest.mark.parametrize("place", [0, 499, 999])
def test_an_outlier_does_not_spoil_the_mean_of_a_norm(place):
    x = np.random.default_rng(0).standard_normal(1000, "float32")
    x[place] = 1e4
    exact = x.astype("float64")
    np.testing.assert_allclose(ops.layer_norm(x, 1000, eps=0.0), (exact - exact.mean()) / exact.std(), 1e-5)
