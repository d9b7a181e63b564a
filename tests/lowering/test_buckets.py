"""A GPU gathers most rows of a float scatter through buckets, and scatters the rest."""

import numpy as np
import pytest

import kgen
from kgen.lowering import buckets
from kgen.targets import Target

GPU = Target("a GPU", "gpu", 2, 64, 16 << 10, 16, long_atomics=True)
ROWS, WIDTH, POINTS = 130, 67, 2003
ADD = "a: inout; a[i[r], d] += b[r, d]"
RNG = np.random.default_rng(0)
POSITIONS = {
    "random": RNG.integers(-ROWS, ROWS, POINTS),
    "sorted": np.arange(POINTS) * ROWS // POINTS,
    "in one row": np.full(POINTS, 7),
}


@pytest.fixture(autouse=True)
def small_scatters_too(monkeypatch):
    monkeypatch.setattr(buckets, "_FEWEST_TERMS", 1)


def whole_numbers(*shape, dtype="float32"):
    return np.random.default_rng(1).integers(-9, 9, shape).astype(dtype)


def has_buckets(op, *arrays, **named):
    return "slots_ptr" in op.lower(*arrays, **named).source


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_each_point_is_added_once(dtype):
    op, b = kgen.op(ADD).with_options(target=GPU), whole_numbers(POINTS, WIDTH, dtype=dtype)
    for i in POSITIONS.values():
        a = whole_numbers(ROWS, WIDTH, dtype=dtype)
        want = op.reference(a, i, b)
        assert has_buckets(op, a, i, b) and np.array_equal(op(a, i, b), want)


@pytest.mark.parametrize(
    "text",
    [
        "out: [130, 67]; out[i[r, s], d] += b[r, s, d] if s != 3",
        "out: [130, 67]; out[i[r, s], d] += b[r, s, d] * b[0, clip(i[r, s], 0, 28), d] if i[r, s] > 5",
        "out: [67, 130]; out[d, i[r, s]] += b[r, s, d]",
    ],
)
def test_guards_and_points_on_two_axes(text):
    op, i, b = kgen.op(text).with_options(target=GPU), RNG.integers(0, ROWS, (37, 29)), whole_numbers(37, 29, WIDTH)
    assert has_buckets(op, i=i, b=b) and np.array_equal(op(i=i, b=b), op.reference(i=i, b=b))


def test_a_view_keeps_its_gaps_and_a_row_with_no_point_its_bits():
    op, i, b = kgen.op(ADD).with_options(target=GPU), POSITIONS["in one row"], whole_numbers(POINTS, WIDTH)
    for width in (WIDTH, WIDTH + 3):
        whole = np.full((ROWS, width), -0.0, "float32")
        want = whole.copy()
        want[7, :WIDTH] = b.sum(0)
        op(whole[:, :WIDTH], i, b)
        assert np.array_equal(whole, want) and np.signbit(np.delete(whole, 7, 0)).all()


def test_open_sizes_give_the_bits_of_a_shapes_own_kernel():
    shared = kgen.op(ADD).with_options(target=GPU)
    for points in (2003, 1500, 2777, 1900):
        i, b = RNG.integers(0, ROWS, points), RNG.standard_normal((points, WIDTH), "float32")
        got, want = (op(np.ones((ROWS, WIDTH), "float32"), i, b) for op in (shared, shared.with_options()))
        assert got.tobytes() == want.tobytes()
    assert has_buckets(shared, got, i, b)
