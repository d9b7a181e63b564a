"""Quantized arrays keep their parameters through operators that only move elements."""

import numpy as np
import pytest
from language_kit import equal, meaning, ramp, refusal

import kgen
from kgen import Quantized, ops

DATA = ramp(2, 3, dtype="uint8")
Q = Quantized(DATA, 0.5, 100)


def test_a_move_keeps_the_parameters_and_pads_with_the_zero_point():
    result = ops.pad(Q, 1)
    assert (result.scale, result.zero_point) == (0.5, 100)
    equal(result.data, np.pad(DATA, 1, constant_values=100))


def test_constants_of_a_text_map_are_real_numbers():
    result = meaning(kgen.op("out[y, 2x] = a[y, x] if x else 3", fill=2), Q)
    equal(result.data[0], np.uint8([106, 104, 11, 104, 12, 104]))


def test_an_update_in_place_returns_the_same_object():
    q = Quantized(ramp(3, 3, dtype="int8"), 0.25, -7)
    assert ops.fill_border(q, 1) is q
    equal(q.data, np.pad(np.int8([[14]]), 1, constant_values=-7))


def test_fixed_point_is_a_power_of_two():
    q = Quantized.fixed(np.int16([1]), 12)
    assert (q.scale, q.zero_point, q.shape, q.dtype) == (1 / 4096, 0, (1,), "int16")


@pytest.mark.parametrize("other", [Quantized(DATA, 0.25, 100), Quantized(DATA, 0.5), DATA])
def test_inputs_with_other_parameters_are_refused(other):
    assert "would mix" in str(refusal(kgen.DTypeError, ops.concat, [Q, other]))


@pytest.mark.parametrize("text", ["b[y, x] = a[y, x] + 1", "b[y] += a[y, x]", "b[y, x] = a[y, x] if a[y, x] > 11"])
def test_computing_with_quantized_values_is_refused(text):
    assert "dequantize" in str(refusal(kgen.DTypeError, text, Q))


@pytest.mark.parametrize("text", ["b[y, x] = float32(a[y, x])", "_f[y, x] = float32(a[y, x]); b[y] += _f[y, x]"])
def test_half_an_average_is_refused(text):
    assert "dequantize" in str(refusal(kgen.DTypeError, text, Q))


POOLS = {
    "max": lambda x: ops.max_pool2d(x, 3, 2, 1),
    "average": lambda x: ops.avg_pool2d(x, 3, 2, 1),
    "adaptive, then padded": lambda x: ops.pad(ops.adaptive_avg_pool2d(x, (3, 2)), 1, value=4),
    "saturated": lambda x: ops.avg_pool2d(x, 3, divisor_override=1),
    "twice": lambda x: ops.max(ops.mean(ops.max_pool(x, 2), -1), 0),
}


@pytest.mark.parametrize("name", POOLS)
def test_pooling_gives_the_nearest_codes_of_the_same_form(name):
    codes, pool = np.random.default_rng(0).integers(0, 256, (2, 7, 9), "uint8"), kgen.op(POOLS[name])
    got = pool(Quantized(codes, 0.5, 100))
    assert got.parameters == (0.5, 100)
    equal(got.data, (np.rint(pool.reference((codes - 100.0) / 2) * 2) + 100).clip(0, 255).astype("uint8"))


def test_out_must_have_the_results_parameters():
    out = np.zeros((3, 2), "uint8")
    with pytest.raises(kgen.DTypeError, match="zero point"):
        ops.transpose(Q, out=Quantized(out, 0.5, 99))
    assert not out.any()


@pytest.mark.parametrize(
    "make",
    [
        lambda: Quantized(DATA.astype("float32"), 1),
        lambda: Quantized(DATA, 0),
        lambda: Quantized(DATA, [1, 2]),
        lambda: Quantized(DATA, 1, -1),
        lambda: Quantized.fixed(DATA, 3),
        lambda: Quantized.fixed(np.int8([1]), 8),
    ],
)
def test_senseless_parameters_are_refused(make):
    with pytest.raises(kgen.DTypeError):
        make()
