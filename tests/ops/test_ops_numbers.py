"""Casts, quantization and activations, against NumPy."""

import math

import numpy as np
import pytest
from ops_kit import FLOATS, NUMBERS, Case, data, each, over, rounded, same

from kgen import ops

ROWS = ((3, 5, 19), (1, 1), (0, 4))
ANY = (*ROWS, ())
SIGNED = ("int8", "int16")


def exact(function):
    """An activation, computed in float64."""
    return lambda x, **params: rounded(function(x.astype("float64"), **params), x)


def gelu(x, approximate):
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2)))


def saturated(values, dtype):
    return np.clip(np.nan_to_num(np.asarray(values, "float64")), np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)


def row_scales(x):
    return x, (np.abs(data(x.shape[:-1], seed=1)) / 50 + 0.01).astype("float32" if x.dtype.kind == "i" else x.dtype)


def scale_of(x):
    return np.abs(x).max(-1) / x.dtype.type(127)


def symmetric(x, scale):
    return np.clip(np.rint(x.astype("float64") / scale[..., None].astype("float64")), -127, 127).astype("int8")


def rescaled(acc, row_scale, column_scale=1, dtype="float32"):
    return (acc.astype("float32") * row_scale[..., None] * column_scale).astype(dtype)


def along(parameter, axis, rank):
    return np.reshape(parameter, [-1 if a == axis % rank else 1 for a in range(rank)])


def quantized(x, scale, zero_point=0, dtype="uint8", axis=1):
    steps = x.astype("float64" if x.dtype == "float64" else "float32") / along(np.float32(scale), axis, x.ndim)
    return saturated(np.rint(steps) + along(zero_point, axis, x.ndim), getattr(zero_point, "dtype", dtype))


def dequantized(q, scale, zero_point=0, dtype="float32", axis=1):
    steps = q.astype("int64") - along(zero_point, axis, q.ndim)
    return (steps.astype("float32") * along(np.float32(scale), axis, q.ndim)).astype(dtype)


def requantized(q, scale, zero_point, new_scale, new_zero_point=0, axis=1):
    return quantized(dequantized(q, scale, zero_point, axis=axis), new_scale, new_zero_point, q.dtype, axis)


def fixed(x, frac_bits, dtype):
    scaled = x.astype("float64") * 2**frac_bits
    return saturated(np.copysign(np.floor(np.abs(scaled) + 0.5), scaled), dtype)


def packed(x, axis):
    x = np.moveaxis(x, axis, 0).astype("int64") % 16
    x = np.concatenate([x, np.zeros((len(x) % 2, *x.shape[1:]), "int64")])
    return np.moveaxis(x[::2] + 16 * x[1::2], 0, axis).astype("uint8")


def unpacked(x, dtype, axis=-1):
    x = np.moveaxis(x.view("uint8"), axis, -1).astype("int64")
    values = np.stack([x % 16, x // 16], -1).reshape(*x.shape[:-1], 2 * x.shape[-1])
    return np.moveaxis(np.where((values > 7) & (dtype == "int8"), values - 16, values), -1, axis).astype(dtype)


ACTIVATIONS = {
    "leaky_relu": (lambda x, negative_slope: np.where(x < 0, negative_slope * x, x), over("negative_slope", 0.1)),
    "elu": (lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x), over("alpha", 1.5)),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), [{}]),
    "tanh": (np.tanh, [{}]),
    "silu": (lambda x: x / (1 + np.exp(-x)), [{}]),
    "gelu": (gelu, over("approximate", "none", "tanh")),
    "hardsigmoid": (lambda x: np.clip(x + 3, 0, 6) / 6, [{}]),
    "hardswish": (lambda x: x * np.clip(x / 6 + 0.5, 0, 1), [{}]),
    "softplus": (lambda x: np.logaddexp(0, x), [{}]),
    "mish": (lambda x: x * np.tanh(np.logaddexp(0, x)), [{}]),
}
PER_AXIS = {"scale": np.float32([0.5, 0.03, 0.125]), "zero_point": np.int8([-3, 0, 100]), "axis": -3}
AFFINE = ((3, 5, 19), (3, 1, 1), (3, 0, 2))
CASES = [
    *(Case(name, exact(want), variants, ANY, NUMBERS, ulps=32) for name, (want, variants) in ACTIVATIONS.items()),
    Case("relu", lambda x: np.maximum(x, 0).astype(x.dtype), [{}], ANY, NUMBERS),
    Case("relu6", lambda x: np.clip(x, 0, 6).astype(x.dtype), [{}], ANY, NUMBERS),
    Case("clip", lambda x, **bounds: np.clip(x, bounds.get("min"), bounds.get("max")).astype(x.dtype),
         [{"min": -1, "max": 300}, {}, {"max": 2}], ANY, NUMBERS),
    Case("cast", lambda x, dtype: x.astype(dtype), over("dtype", "float16", "bool", "bfloat16"), ANY, NUMBERS),
    Case("cast", lambda x, dtype: x.astype(dtype), over("dtype", "uint8"), ANY, ("int32", "int8")),
    Case("cast", lambda x, dtype, saturate: saturated(x, dtype), [{"dtype": "int8", "saturate": True}], ANY,
         ("int32", "uint8", "float32")),
    Case("symmetric_scale", scale_of, [{}], ROWS, FLOATS),
    Case("quantize_symmetric", symmetric, [{}], ROWS, FLOATS, arguments=row_scales),
    Case("quantize_dynamic", lambda x: (symmetric(x, scale_of(x)), scale_of(x)), [{}], ROWS, FLOATS),
    Case("dequantize_symmetric", lambda q, s: q * s[..., None], [{}], ROWS, SIGNED, arguments=row_scales),
    Case("dequantize_accumulator", rescaled,
         [{}, {"column_scale": data(19), "dtype": "float16"}], ((3, 5, 19), (0, 19)), ("int32",), arguments=row_scales),
    Case("to_fixed", fixed, [{"frac_bits": 5, "dtype": "int8"}, {"frac_bits": 15, "dtype": "int16"}], ANY, FLOATS),
    Case("from_fixed", lambda q, frac_bits: q.astype("float32") / 2**frac_bits, over("frac_bits", 7), ANY, SIGNED),
    Case("quantize", quantized, [{"scale": 0.03125, "zero_point": 128}, {"scale": 2**-13, "dtype": "int16"}, PER_AXIS],
         AFFINE, FLOATS),
    Case("dequantize", dequantized, [{"scale": 0.1, "zero_point": 100}, {**PER_AXIS, "dtype": "float16"}], AFFINE,
         ("uint8", "int8", "int32")),
    Case("requantize", requantized,
         [{"scale": 0.1, "zero_point": 9, "new_scale": 0.07, "new_zero_point": 3},
          {**PER_AXIS, "new_scale": 0.2, "new_zero_point": np.uint8(128)}], AFFINE, ("uint8", "int8", "int32")),
    Case("pack_int4", packed, over("axis", -1, 0), (*ROWS, (2, 38)), ("int8", "uint8", "int64")),
    Case("unpack_int4", unpacked, [{"dtype": "int8"}, {"dtype": "uint8", "axis": 0}], ROWS, ("uint8", "int8")),
]  # fmt: skip


@each(CASES)
def test_agrees_with_numpy(run):
    run()


@pytest.mark.parametrize("name", ["elu", "softplus", "sigmoid"])
def test_activations_keep_their_relative_accuracy_at_the_ends(name):
    x = np.float32([-np.inf, -60, -20, -1e-3, -1e-10, 0, 1e-10, 20, 100, np.inf, np.nan])
    want, (params,) = ACTIVATIONS[name]
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(getattr(ops, name)(x, **params), want(x.astype("float64"), **params), rtol=2e-6)


def test_a_row_of_zeros_quantizes_to_zeros():
    same(ops.quantize_dynamic(np.zeros((2, 19), "float16")), (np.zeros((2, 19), "int8"), np.zeros(2, "float16")))


def test_one_scale_serves_every_row():
    q = ops.quantize_symmetric.reference(np.float32([[0.25, 0.75], [np.nan, -300]]), 0.5)
    same(q, np.int8([[0, 2], [0, -127]]))
    same(ops.dequantize_symmetric.reference(q, 0.5), np.float32([[0, 1], [0, -63.5]]))
