"""Owners share the rows of a large target, on a CPU and on a GPU with no 64-bit atomics, with the bits of one loop."""

import numpy as np
import pytest

import kgen
from kgen import Spec
from kgen.targets import CPU, Target

GPU = Target("a GPU", "gpu", 2, 64, 16 << 10, 16)
ROWS = kgen.op("a: inout; a[i[r], d] += b[r, d]")


def positions(spread, shape, rows):
    rng = np.random.default_rng(0)
    return {"even": rng.integers(-rows, rows, shape), "few": rng.integers(0, 3, shape) * 7}[spread]


@pytest.mark.parametrize("spread", ["even", "few"])
@pytest.mark.parametrize(("count", "width"), [(1500, 70), (1025, 1), (991, 16)])
def test_owners_add_in_the_order_of_the_points(count, width, spread):
    rng, op = np.random.default_rng(1), ROWS.with_options(target=GPU)
    a, b = (rng.normal(0, 1, (rows, width)).astype("float32") for rows in (800, count))
    i, want = positions(spread, count, 800), a.copy()
    assert max(launch.global_size[0] for launch in op.lower(a, i, b).launches if launch.nest.serial) > 200
    np.add.at(want, i, b)
    op(a, i, b)
    np.testing.assert_array_equal(a, want)


@pytest.mark.parametrize(
    "text",
    [
        "out: [400, 9]; out[i[r, s], d] *= b[r, s, d]",
        "out: [9, 400]; out[d, i[r, s]] += b[r, s, d] if s != r",
        "out: [400, 400, 9]; out[i[r, s], i[r, 0], d] += b[r, s, d] if b[r, s, d] > 9",
        "out: [440, 9]; out[abs(i[r, s]) + r, d] += b[r, s, d]",
    ],
)
def test_owners_take_any_scatter_of_whole_rows(text):
    arrays = {
        "i": positions("even", (37, 29), 400),
        "b": np.random.default_rng(1).integers(0, 99, (37, 29, 9), "int32"),
    }
    op = kgen.op(text).with_options(target=GPU)
    assert any("marks_ptr" in launch.source for launch in op.lower(**arrays).launches)
    np.testing.assert_array_equal(op(**arrays), op.reference(**arrays))


@pytest.mark.parametrize("guard", ["r < 581", "r >= 600", "r % 2 == 1"])
def test_a_guard_may_leave_nothing_of_the_chunks_or_of_the_rest(guard):
    op = kgen.op(f"out: [150, 8]; out[i[r], d] += b[r, d] if {guard}").with_options(target=GPU)
    i, b = np.arange(601) % 150, np.ones((601, 8), "int32")
    np.testing.assert_array_equal(op(i, b), op.reference(i, b))


def test_a_small_target_is_copied_instead():
    program = ROWS.lower(Spec((10, 64), "float32"), Spec(10**5, "int32"), Spec((10**5, 64), "float32"), target=GPU)
    assert all("marks_ptr" not in launch.source for launch in program.launches)


@pytest.mark.parametrize("step", [1, -1])
def test_each_core_owns_a_range_of_rows_at_fixed_and_open_sizes(step):
    rng, op = np.random.default_rng(1), ROWS.with_options(target=CPU)
    for rows, count in [(4001, 5000), (3000, 6001), (3503, 5500)]:
        a, b = (rng.normal(0, 1, (n, 70)).astype("float32")[::step] for n in (rows, count))
        i, want = positions("even", count, rows), a.copy()
        assert op.lower(a, i, b).launches[-1].global_size == (CPU.compute_units,)
        np.add.at(want, i, b)
        op(a, i, b)
        np.testing.assert_array_equal(a, want)


def test_a_histogram_on_a_cpu_has_small_copies_and_work_for_every_core():
    program = kgen.op("out: int64[256]; out[in[i]] += 1").lower(Spec((1 << 26,), "uint8"), target=CPU)
    assert sum(spec.nbytes for spec in program.temporaries) < (1 << 26) // 32
    assert next(launch for launch in program.launches if launch.nest.serial).global_size[0] >= CPU.compute_units
