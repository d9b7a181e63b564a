"""Numbers keep their bits: indices and sizes as values, wider targets, exact comparisons, and the bounds of clip."""

import math
import operator
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from language_kit import INF, NAN, equal, gives, marked, meaning, refusal

import kgen
from kgen.targets import Target

SIGNS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne}
NO_DOUBLES = replace(Target("small", "gpu", 4, 64, 16 << 10, 16), float64=False)
HUNDREDS, BYTES = np.int8([100, -100, 100]), np.uint8([0, 7, 200, 255])


def every_comparison(a, b):
    return "; ".join(f"out{n}[i] = {a} {sign} {b}" for n, sign in enumerate(SIGNS))


def compared(a, b):
    """As Python compares numbers, which is exactly."""
    a, b = (np.asarray(x).astype(object) for x in (a, b))
    with np.errstate(invalid="ignore"):
        return tuple(function(a, b).astype(bool) for function in SIGNS.values())


def near_the_edges(dtype):
    info = np.iinfo(dtype)
    edges = [0, 2**11, 2**24, 2**31, 2**53, 1_700_000_000, -(2**24), -(2**53), info.min, info.max]
    return np.array([n + step for n in edges for step in (-1, 0, 1) if info.min <= n + step <= info.max], dtype)


# Indices and sizes


def test_an_index_is_an_int64():
    a, half, i = np.full(3000, 3, "uint8"), np.full(3000, 0.3, "float16"), np.arange(3000)
    want = (a * i, np.maximum(a, i), half * i.astype("float32"), half * (i.astype("float32") / 7))
    gives(want, "p[i] = a[i] * i; q[i] = max(a[i], i); r[i] = h[i] * i; s[i] = h[i] * (i / 7)", a, half)

    @kgen.op
    def moment(x):
        i, out = kgen.indices("i"), kgen.tensor()
        out[()] += x[i] * i
        return out

    equal(meaning(moment, a), np.array(a @ i))


def test_an_index_costs_no_operand_its_bits():
    large = np.uint64([2**64 - 9, 2**53 + 1])
    equal(meaning("out[i] = a[i] + i", large), large + np.uint64([0, 1]))
    equal(meaning("out[i] = a[i] * (i / 3)", np.ones(5)), np.arange(5) / 3)
    equal(meaning("out[i] = t[ids[i] + i]", np.arange(9), np.uint64([5, 5])), np.array([5, 6]))


def test_an_index_that_only_chooses_leaves_the_type_alone():
    equal(meaning("out[i] = a[i] * (1 if i < 2 else 0) + (i < 1)", BYTES), np.uint8([1, 7, 0, 0]))


@pytest.mark.parametrize("form", ["text", "python"])
def test_a_size_stays_finite_beside_float16_known_or_not(form, tmp_path):
    op = kgen.op("x: [N]; a[i] = x[i] / N; b[i] = x[i] * (N + 1)")
    if form == "python":
        op = kgen.op(lambda x: (x / x.shape[0], x * (x.shape[0] + 1)))
    exported = kgen.load(op.export(tmp_path, "N:float16", name="scaled")[2])
    for n in (2049, 65518, 65520, 70_000):
        x = np.random.default_rng(n).uniform(-0.9, 0.9, n).astype("float16")
        wide = x.astype("float32")
        want = (x / n, x * (n + 1)) if n < 65519 else ((wide / n).astype(x.dtype), (wide * (n + 1)).astype(x.dtype))
        equal(op.reference(x), want)
        equal(exported(x), want)
    equal(op(x), want)


def test_numbers_made_from_sizes_and_run_time_integers_stay_finite(tmp_path):
    x = np.full(140_000, 35_000, "float16")
    want = (x.astype("float32") / 70_000).astype("float16")
    halved = kgen.op("x: [N]; out[i] = x[i] / (N / 2)")
    equal(halved.reference(x), want)
    equal(kgen.load(halved.export(tmp_path, "N:float16", name="halved")[2])(x), want)
    gives(want, "out[i] = x[i] / count", x, count=70_000)
    gives(want, "x: [N]; out[i] = x[i] / (N * share)", x, share=0.5)
    gives(want, "x: [N]; out[i] = x[i] / (N // 2 if x[i] > 0 else 1)", x)


def test_an_export_for_every_type_has_those_that_need_more_scalars(tmp_path):
    op = kgen.op("x: [N]; mean[i] = x[i] / N; above[i] = x[i] > s")
    exported = kgen.load(op.with_options(vec_size=1).export(tmp_path, name="each")[2])
    for dtype in ("float16", "float32", "uint8", "int64"):
        x = (np.arange(70_000) % 200).astype(dtype)
        equal(exported(x, s=99.5), op.reference(x, s=99.5))


# Wider targets


@pytest.mark.parametrize(
    ("text", "want"),
    [
        ("out: int32; out[] += a[i] * a[i]", np.int32(30000)),
        ("out: uint32; out[] += a[i] * a[i] // -a[i] + 200", np.uint32(500)),
        ("out: int16; out[i] = a[i] * 300", np.int16([30000, -30000, 30000])),
        ("out: int16; out[i] = clip(a[i] * 4, -300, 300)", np.int16([300, -300, 300])),
        ("out: int32; out[i] = 1 if a[i] + a[i] > 150 else 0", np.int32([1, 0, 1])),
        ("out: int32; out[] += 1 if a[i] + a[i] > 150", np.int32(2)),
        ("out: int32; out[i] = a[i] + int8(100) * 2", np.int32([300, 100, 300])),
        ("out: float64; out[i] = a[i] / 3 + sqrt(abs(a[i]) + 1) * 0.1", HUNDREDS / 3 + math.sqrt(101) * 0.1),
        # A cast stands, and so does an operation of another kind.
        ("out: int32; out[] += int8(a[i] * a[i])", np.int32(48)),
        ("out: float64; out[i] = float32(a[i] / 3)", np.float64(np.float32(HUNDREDS) / 3)),
        ("out: float32; out[i] = a[i] * a[i]", np.float32([16, 16, 16])),
        ("out: int8; out[i] = int32(a[i]) * a[i] // 100", np.int8([100, 100, 100])),
    ],
)
def test_a_statement_computes_in_a_wider_target(text, want):
    equal(meaning(text, HUNDREDS), np.asarray(want))


def test_a_wider_target_in_python_and_in_place():
    @kgen.op
    def accumulate(total, a, half):
        i, out = kgen.indices("i"), kgen.tensor(dtype="float32")
        total[i] += a[i] * a[i] + 1000
        out[i] = half[i] * half[i]
        return out

    total = np.int32([1, 2, 3])
    equal(accumulate(total, HUNDREDS, np.float16([300, 1025, 2])), np.float32([90_000, 1025**2, 4]))
    equal(total, np.int32([11001, 11002, 11003]))


def test_a_constant_must_fit_the_type_that_is_computed_in():
    assert marked(refusal(kgen.DTypeError, "out[i] = 1 + a[i] * 300", HUNDREDS)) == "a[i] * 300"
    assert "does not fit int16" in str(refusal(kgen.DTypeError, "out: int16; out[i] = a[i] * 40000", HUNDREDS))
    assert "does not fit int8" in str(refusal(kgen.DTypeError, "out: int32; out[i] = int8(a[i] * 300)", HUNDREDS))
    assert "does not fit int8" in str(refusal(kgen.DTypeError, lambda a: a * 300, HUNDREDS))


# Comparisons


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "uint64"])
def test_integers_compare_exactly_with_a_python_float(dtype, tmp_path):
    a, op = near_the_edges(dtype), kgen.op(every_comparison("a[i]", "s"))
    exported = kgen.load(op.export(tmp_path, f"N:{dtype}", s=0.5, name="above")[2])
    assert "double" not in op.lower(a, s=0.5, target=NO_DOUBLES).source
    beside = [math.nextafter(float(n), side) for n in a[1::3] for side in (-INF, float(n), INF)]
    for s in [*beside, 0.5, -0.5, 254.5, 1_700_000_000.5, 2.0**63, 2.0**64, -1e300, INF, -INF, NAN]:
        gives(compared(a, s), op, a, s=s)
        equal(exported(a, s=s), compared(a, s))
        equal(kgen.op(every_comparison(f"({s})", "a[i]")).reference(a), compared(s, a))


@pytest.mark.parametrize(
    ("integer", "real"), [("int32", "float32"), ("int64", "float16"), ("int64", "float64"), ("uint64", "float32")]
)
def test_integers_compare_exactly_with_an_array_of_floats(integer, real):
    edges, op = near_the_edges(integer), kgen.op(every_comparison("a[i]", "x[i]"))
    with np.errstate(over="ignore"):
        a, x = (grid.ravel() for grid in np.meshgrid(edges, np.append(edges, [0.5, NAN, INF]).astype(real)))
    gives(compared(a, x), op, a, x)
    assert real == "float64" or "double" not in op.lower(a, x, target=NO_DOUBLES).source


@pytest.mark.parametrize("dtype", ["float16", ml_dtypes.bfloat16, "float32"])
def test_floats_compare_exactly_with_a_python_integer(dtype):
    numbers, op = [257, 2049, 70_000, 2**24 + 1, -(2**24) - 1, 2**63 - 1], kgen.op(every_comparison("x[i]", "n"))
    with np.errstate(over="ignore"):
        x = np.float32([*numbers, NAN, INF]).astype(dtype)
    for n in numbers:
        gives(compared(x.astype(float), n), op, x, n=n)
        equal(kgen.op(every_comparison("x[i]", n)).reference(x), compared(x.astype(float), n))


def test_indices_compare_exactly_with_floats():
    at = np.arange(40) * 3 + 16_777_200
    x = at.astype("float32")
    gives(compared(at, x), every_comparison("3i + 16777200", "x[i]"), x)


# clip


def test_clip_takes_bounds_outside_the_type(tmp_path):
    op = kgen.op("out[i] = clip(a[i], low, high)")
    for low, high in [(-5, 300), (-(10**30), 100), (10, 10**30)]:
        gives(BYTES.clip(low, high), op, BYTES, low=low, high=high)
    by_size = kgen.op("a: [N]; out[i] = clip(a[i], -N, N)")
    exported = kgen.load(by_size.export(tmp_path, "N:uint8", name="held")[2])
    for a in (BYTES, np.tile(BYTES, 65)):
        equal(by_size.reference(a), a.clip(0, len(a)))
        equal(exported(a), a.clip(0, len(a)))
    assert "does not fit uint8" in str(refusal(kgen.DTypeError, "out[i] = clip(a[i], 300, 400)", BYTES))


def test_a_subscript_can_reach_a_bound_outside_the_type_of_its_data():
    text = "n: int32; p[i] = t[min(ids[i] + 100, 320)]; q[i] = t[clip(ids[i] + 100, 0, n)]"
    gives((np.array([100, 107, 300, 320]), np.array([100, 107, 300, 310])), text, np.arange(400), BYTES, n=310)
