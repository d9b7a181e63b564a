"""A GPU runs the points of a scatter at once through integer atomics, so their order leaves no trace."""

import math
from dataclasses import replace

import numpy as np
import pytest

import kgen
from kgen import Spec
from kgen.targets import Target

GPU = Target("a GPU", "gpu", 2, 64, 16 << 10, 16, long_atomics=True)
SMALL, LARGE = 37, 5003


def scatter(sign, target=GPU):
    return kgen.op(f"a: inout; a[i[r]] {sign}= b[r]").with_options(target=target)


def numbers(dtype, shape, seed=0):
    rng = np.random.default_rng(seed)
    if dtype == "bool":
        return rng.random(shape) < 0.5
    if np.dtype(dtype).kind == "f":
        return rng.integers(-99, 99, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)


def positions(shape, size):
    return np.random.default_rng(1).integers(-size, size, shape).astype("int32")


def atomic_launches(op, *arrays, **named):
    return [launch for launch in op.lower(*arrays, **named).launches if launch.nest.is_atomic]


@pytest.mark.parametrize(
    ("sign", "dtype", "size"),
    [
        *((sign, dtype, SMALL) for sign in ("+", "min", "max") for dtype in ("int32", "uint64", "float32")),
        *((sign, dtype, LARGE) for sign in ("+", "min") for dtype in ("bool", "int8", "int64", "float16")),
        ("+", "int64", SMALL),
        ("+", "float64", SMALL),
        ("max", "uint16", LARGE),
        ("max", "uint32", LARGE),
        ("max", "float64", LARGE),
    ],
)
def test_every_type_is_reduced_into_the_old_values(sign, dtype, size):
    op, a, i, b = scatter(sign), numbers(dtype, size, 2), positions(6007, size), numbers(dtype, 6007)
    assert {launch.plan.bins is not None for launch in atomic_launches(op, a, i, b)} == {size == SMALL}
    want = a.astype("float32" if dtype == "float16" else dtype)
    {"+": np.add, "min": np.minimum, "max": np.maximum}[sign].at(want, i, b)
    op(a, i, b)
    np.testing.assert_array_equal(a, want.astype(dtype))


@pytest.mark.parametrize(
    "text",
    [
        "out: [40]; out[i[r, s]] += 1 if b[r, s, 0] > 9",
        "out: [400, 9]; out[i[r, s], d] max= b[r, s, d]",
        "out: [9, 40]; out[d, i[r, s]] += float32(b[r, s, d]) if s != r",
        "out: [37, 99]; out[r, b[r, s, d]] += int32(1)",
        "out: [40]; out[i[r, s // 4]] += int32(1) for s < 64",
    ],
)
def test_every_plan_counts_each_point_once(text):
    arrays = {"i": positions((37, 29), 40), "b": np.random.default_rng(1).integers(0, 99, (37, 29, 9), "int32")}
    arrays = {name: array for name, array in arrays.items() if f"{name}[" in text}
    op, counts = kgen.op(text).with_options(target=GPU), [1]
    want, number = op.reference(**arrays), 0

    def choose(kernel, plans):
        if not plans.analysis.nest.is_atomic:
            return plans[0]
        counts.append(len(plans))
        return plans[number % len(plans)]

    while number < max(counts):
        np.testing.assert_array_equal(op.with_options(choose=lambda *given: choose(*given))(**arrays), want)
        number += 2
    assert max(counts) > 2


@pytest.mark.parametrize(("dtype", "size"), [("float32", SMALL), ("float32", LARGE), ("float64", SMALL)])
@pytest.mark.parametrize("sign", ["+", "min", "max"])
def test_special_floats_reach_only_their_own_elements(sign, dtype, size):
    inf, nan, tiny, huge = np.inf, np.nan, np.finfo(dtype).smallest_subnormal, np.finfo(dtype).max
    terms = [[inf, 1], [-inf, 1], [inf, -inf], [nan, inf], [-nan, 1], [inf, inf], [huge, huge], [tiny, 2 * tiny]]
    terms += [[-1e-30, 0], [1e30, -1e30], [-inf, -inf], [-0.0, -0.0]]
    i, b = np.full(6000, 20, "int32"), np.ones(6000, dtype)
    i[:24], b[:24] = np.arange(24) // 2, np.ravel(terms)
    a = np.full(size, {"+": 0, "min": inf, "max": -inf}[sign], dtype)
    a[30:32] = -0.0, -nan
    want = a.copy()
    with np.errstate(all="ignore"):
        {"+": np.add, "min": np.minimum, "max": np.maximum}[sign].at(want, i, b)
    scatter(sign)(a, i, b)
    np.testing.assert_array_equal(a, want)
    assert a[30:].tobytes() == want[30:].tobytes()


@pytest.mark.parametrize(("dtype", "size"), [("float32", SMALL), ("float32", LARGE), ("float64", LARGE)])
def test_a_float_sum_is_accurate_at_every_scale_and_the_same_in_any_order(dtype, size):
    rng, op = np.random.default_rng(0), scatter("+")
    i = rng.integers(0, size, 20_000)
    b = (rng.normal(0, 1, i.size) * 10.0 ** (i % 61 - 30 + rng.uniform(-3, 3, i.size))).astype(dtype)
    first, second, order = np.zeros(size, dtype), np.zeros(size, dtype), rng.permutation(i.size)
    op(first, i, b)
    op(second, i[order], b[order])
    assert first.tobytes() == second.tobytes()
    exact = [math.fsum(b[i == element]) for element in range(size)]
    assert (abs(first - exact) <= np.finfo(dtype).eps * np.bincount(i, abs(b), size)).all()


@pytest.mark.parametrize(("dtype", "step"), [("int32", -3), ("uint8", 2), ("float32", -2)])
def test_the_gaps_of_a_view_stay_as_they_are(dtype, step):
    whole, i, b = numbers(dtype, 120), positions(3000, 40), numbers(dtype, 3000)
    want = whole.copy()
    np.add.at(want[::step], i, b)
    assert atomic_launches(scatter("+"), whole[::step], i, b)
    scatter("+")(whole[::step], i, b)
    np.testing.assert_array_equal(whole, want)


def test_nothing_is_written_if_a_position_misses():
    a, i = np.zeros(SMALL, "int32"), positions(3000, SMALL)
    i[-1] = SMALL
    with pytest.raises(kgen.BoundsError):
        scatter("+")(a, i, np.ones(3000, "int32"))
    assert not a.any()


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_changing_sizes_give_the_bits_of_their_own_kernels(dtype):
    rng, shared = np.random.default_rng(0), scatter("+")
    for size, count in [(37, 3001), (41, 2903), (53, 3307), (59, 4001), (700, 3511), (5003, 2999), (43, 100)]:
        i, b = positions(count, size), rng.normal(0, 99, count).astype(dtype)
        got, want = np.ones(size, dtype), np.ones(size, dtype)
        shared(got, i, b)
        scatter("+").with_options(choose=lambda kernel, plans: plans[0])(want, i, b)
        assert got.tobytes() == want.tobytes()


def test_a_histogram_counts_in_local_words_on_any_gpu():
    op = kgen.op("out: [256]; out[x[i]] += 1").with_options(target="gpu")
    (launch,) = atomic_launches(op, Spec(10**8, "uint8"))
    assert launch.plan.bins and launch.widest["load"] == 16 and "int64" not in launch.source
    (launch,) = atomic_launches(op.with_options(target=GPU), Spec(2**32, "uint8"))
    assert launch.nest.stores[0].buffer.dtype == "int64"


def test_neighbouring_work_items_reach_neighbours_in_a_row():
    op = kgen.op("a: inout; a[i[r], d] += b[r, d]").with_options(target=GPU)
    launches = atomic_launches(op, Spec((10**4, 32), "float32"), Spec(10**5, "int32"), Spec((10**5, 32), "float32"))
    assert [launch.plan.lanes[-1] for launch in launches] == [1, 1]


@pytest.mark.parametrize(
    ("sign", "dtype", "target"),
    [
        ("+", "float32", replace(GPU, long_atomics=False)),
        ("max", "int64", replace(GPU, long_atomics=False)),
        ("+", "float32", replace(GPU, max_buffer_bytes=8 * LARGE)),
        ("*", "int32", GPU),
        ("+", "int32", "cpu"),
    ],
)
def test_other_scatters_use_no_atomics(sign, dtype, target):
    assert not atomic_launches(scatter(sign, target), Spec(LARGE, dtype), Spec(10**5, "int32"), Spec(10**5, dtype))


def test_owners_take_a_few_wide_rows_and_atomics_many_single_points():
    op = kgen.op("a: inout; a[i[r], d] += b[r, d]").with_options(target=replace(GPU, max_buffer_bytes=1 << 32))
    assert not atomic_launches(
        op, Spec((50_000, 768), "float32"), Spec(16_000, "int32"), Spec((16_000, 768), "float32")
    )
    assert atomic_launches(op, Spec((1 << 24, 1), "float32"), Spec(1 << 20, "int32"), Spec((1 << 20, 1), "float32"))
