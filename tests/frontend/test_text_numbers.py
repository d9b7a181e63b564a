"""Values: operators, functions, casts, and the types that they give."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
from language_kit import INF, NAN, equal, floats, gives, ints, meaning, prove, refusal

import kgen

TYPES = ["bool", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)), "float16", "float32", "float64"]
A, B = ints([-9, -1, 0, 4, 7, 100]), ints([2, -3, 5, 4, 1, 3])
X = floats([-2.5, -0.5, 0.5, 1.5, 2.25, 9])


def each(*values):
    """One map with an output for each value, so that one kernel tests them all."""
    return "; ".join(f"out{n}[i] = {value}" for n, value in enumerate(values))


def type_of(value, *types, sign="=", **scalars):
    return prove(f"out[i] {sign} {value} for i < 1", *(kgen.Spec(1, t) for t in types), **scalars)[0].dtype


def test_integer_operators():
    signs = ["+", "-", "*", "//", "%", "&", "|", "^", "<", "<=", ">", ">=", "==", "!="]
    want = (A + B, A - B, A * B, A // B, A % B, A & B, A | B, A ^ B, A < B, A <= B, A > B, A >= B, A == B, A != B)
    gives(want, each(*(f"a[i] {sign} b[i]" for sign in signs)), A, B)


def test_precedence_is_pythons():
    values = ["-a[i] ** 2", "2 ** 3 ** 2 - a[i]", "~a[i] << 1 + 1", "a[i] >> 1 & 6 | 1", "a[i] - 3 - 2 * 5 % 3"]
    gives((-(A**2), 512 - A, ~A << 2, A >> 1 & 6 | 1, A - 4), each(*values), A)


def test_logic_and_chained_comparisons():
    values = ["-1 <= a[i] < b[i]", "not a[i] > 0 and b[i] > 0", "a[i] == 0 or not b[i] - 4"]
    gives(((A >= -1) & (A < B), (A <= 0) & (B > 0), (A == 0) | (B == 4)), each(*values), A, B)


def test_rounding_functions():
    names = ["abs", "floor", "ceil", "trunc", "rint", "round_away"]
    want = (np.abs(X), np.floor(X), np.ceil(X), np.trunc(X), np.rint(X), floats([-3, -1, 1, 2, 2, 9]))
    gives(want, each(*(f"{name}(x[i])" for name in names)), X)


def test_approximate_functions():
    names, x = ["exp", "log", "tanh", "erf", "sin", "cos"], np.abs(X)
    op = kgen.op(each(*(f"{name}(x[i])" for name in names)))
    for name, got, reference in zip(names, op(x), op.reference(x)):
        np.testing.assert_allclose([got, reference], [[getattr(math, name)(v) for v in x]] * 2, rtol=2e-6)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_float_arithmetic_has_numpys_bits(dtype):
    a, b = np.random.default_rng(0).uniform(0.1, 9, (2, 99)).astype(dtype)
    gives(
        (a * b + a, a / b - b, np.sqrt(a), a * 0.1),
        each("a[i] * b[i] + a[i]", "a[i] / b[i] - b[i]", "sqrt(a[i])", "a[i] * 0.1"),
        a,
        b,
    )


def test_nan_and_infinity():
    x = floats([NAN, -INF, 3])
    values = [
        "min(x[i], 1)",
        "max(1, x[i])",
        "clip(x[i], 0, 2)",
        "x[i] - x[i]",
        "0 * x[i]",
        "nan if x[i] > -inf else 0",
    ]
    want = [[NAN, -INF, 1], [NAN, 1, 3], [NAN, 0, 2], [NAN, NAN, 0], [NAN, NAN, 0], [0, 0, NAN]]
    gives((*floats(want), np.isnan(x), np.isinf(x)), each(*values, "isnan(x[i])", "isinf(x[i])"), x)


def test_a_zero_divisor_gives_zero():
    gives(
        (ints([0, -(1 << 31)]), ints([0, 0])), each("a[i] // b[i]", "a[i] % b[i]"), ints([5, -(1 << 31)]), ints([0, -1])
    )


def test_conversions():
    x, n = floats([-1e20, -2.7, NAN, 255.9, 256, INF]), ints([-200, -1, 0, 127, 128, 1000])
    want = (np.uint8([0, 0, 0, 255, 255, 255]), n.astype("int8"), n.clip(-128, 127).astype("int8"), x.view("uint32"))
    gives(want, each("uint8(x[i])", "int8(n[i])", "saturate(n[i], int8)", "bitcast(x[i], uint32)"), x, n)


def test_promotion_is_numpys_without_a_new_float64():
    for a, b in itertools.product(TYPES, repeat=2):
        want = np.result_type(a, b)
        assert type_of("a[i] + b[i]", a, b) == ("float32" if want == "float64" and "float64" not in (a, b) else want)


@pytest.mark.parametrize(
    ("value", "given", "want"),
    [
        ("a[i] - 128", "uint8", "uint8"),
        ("a[i] + i", "int8", "int64"),
        ("a[i] + i", "bfloat16", "float32"),
        ("a[i] * 0.5", "float16", "float16"),
        ("a[i] * 0.5", "bfloat16", "bfloat16"),
        ("a[i] * 0.5", "int64", "float32"),
        ("a[i] / a[i]", "uint8", "float32"),
        ("float64(a[i]) / 3", "uint8", "float64"),
        ("sqrt(a[i])", "int32", "float32"),
        ("i if a[i] else 0", "uint8", "int64"),
        ("a[i] + 1", "bool", "int64"),
    ],
)
def test_literals_are_weak_and_indices_are_not(value, given, want):
    assert type_of(value, given).name == want


def test_python_scalars_are_weak_and_numpy_scalars_are_not():
    assert type_of("a[i] * s", "float16", s=0.5) == "float16"
    assert type_of("a[i] * s", "float16", s=np.float64(0.5)) == "float64"
    equal(meaning("out[i] = a[i] - s", np.uint8([3]), s=4), np.uint8([255]))
    assert "does not fit uint8" in str(refusal(kgen.DTypeError, "out[i] = a[i] + 256", np.uint8([3])))


def test_sums_and_products_have_the_type_of_np_sum():
    for dtype, sign in itertools.product(TYPES, ["+=", "*="]):
        assert type_of("a[i]", dtype, sign=sign) == np.zeros(1, dtype).sum().dtype


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_halves_are_summed_in_float32(dtype):
    gives(np.array(4096, dtype), "out[] += a[i]", np.ones(4096, dtype))


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.complex64, np.complex128])
def test_a_move_keeps_every_bit(dtype):
    noise = np.random.default_rng(0).choice(np.uint8([0xFF, 0x7F, 0xF1, 0x81, 0x7C, 0, 1]), (5, 7 * 16))
    x = noise.view(dtype)
    assert kgen.op("out[x, y] = a[y, x]")(x).tobytes() == x.T.tobytes()


def test_complex_values_only_move():
    assert "only be moved" in str(refusal(kgen.DTypeError, "out[i] = a[i] + 1", np.ones(2, "complex64")))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize(("sign", "narrow", "limit"), [("/", "int8", 127), ("*", "int16", 256), ("+", "int16", 30000)])
def test_every_half_is_rounded_to_its_type_before_it_is_rounded_to_an_integer(dtype, sign, narrow, limit):
    x = np.arange(1 << 16, dtype="uint16").view(kgen.Spec((), dtype).dtype)
    y = np.float32([0, 1, 3, 0.37, -0.0123, 1.5, 1e-4, 700]).astype(x.dtype)
    op = kgen.op(f"out[j, i] = {narrow}(clip(rint(x[i] {sign} y[j]), -{limit}, {limit}))")
    np.testing.assert_array_equal(op(x=x, y=y), op.reference(x=x, y=y), strict=True)


def test_every_pair_of_float16_significands_divides_to_the_nearest_float16():
    x = np.arange(1024, 2048).astype("float16")
    # From 1024 up, every digit of a float16 is one of the integer.
    op = kgen.op("out[j, i] = int16(clip(rint(x[i] / y[j]), -2048, 2048))")
    for divisors in (x / np.float16(1024), x / np.float16(2048)):
        np.testing.assert_array_equal(op(x=x, y=divisors), np.minimum(np.rint(x / divisors[:, None]), 2048))
