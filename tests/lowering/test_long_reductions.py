"""Long reductions are split over the device, accurate, and the same on every run."""

import numpy as np
import pytest

import kgen
from kgen import Spec, ops

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_hundred_million_floats_sum_as_accurately_as_in_numpy(target):
    x = np.resize(RANDOM.random(1_000_003, "float32"), 10**8)
    exact = x.sum(dtype="float64")
    total = ops.sum.with_options(target=target)(x)
    assert abs(float(total) - exact) <= max(abs(float(x.sum()) - exact), np.spacing(np.float32(exact)))


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("shape", "axis"), [((3, 200_003), 1), ((200_003, 3), 0), ((1031, 517), 0), ((40, 5, 3001), (0, 2))]
)
def test_few_outputs_are_computed_in_parallel_and_repeatably(shape, axis, target):
    x, total = RANDOM.normal(1, 1, shape).astype("float32"), ops.sum.with_options(target=target)
    first = total.lower(x, axis).launches[0]
    assert first.global_size[0] >= 8
    assert first.widest["load"] >= 4 * (1 + (target == "cpu"))
    result = total(x, axis)
    np.testing.assert_allclose(result, x.sum(axis, dtype="float64"), rtol=1e-6)
    assert total(x, axis).tobytes() == result.tobytes()


@pytest.mark.parametrize("shape", [(16387, 16), (3458, 65), (257, 1023), (259, 1024)])
def test_a_cpu_adds_every_row_once_whichever_rows_a_band_takes(shape):
    x = RANDOM.integers(-1000, 1000, shape, "int32")
    total = ops.sum.with_options(target="cpu")
    assert total.lower(x, 0).launches[0].nest.serial
    np.testing.assert_array_equal(total(x, 0), x.sum(0))


@pytest.mark.parametrize(("shape", "dtype"), [((301, 9, 49), "int16"), ((40, 33, 100), "int64"), ((70, 4, 400), "f2")])
@pytest.mark.parametrize("op", [ops.sum, ops.max])
def test_a_cpu_reduces_small_planes_down_the_batch_first(op, shape, dtype):
    x, total = RANDOM.integers(-3, 4, shape).astype(dtype), op.with_options(target="cpu")
    x[..., 0] += np.arange(shape[1], dtype=dtype)
    assert total.lower(x, (0, 2)).launches[0].nest.axes[-1].extent == shape[1] * shape[2]
    np.testing.assert_array_equal(total(x, (0, 2)), op.reference(x, (0, 2)), strict=True)


@pytest.mark.parametrize("shape", [(170_003, 101), (7, 24_001, 101)])
def test_a_cpu_reduces_every_row_once_though_it_takes_them_from_interleaved_streams(shape):
    x, total = RANDOM.integers(0, 256, shape, "uint8"), ops.sum.with_options(target="cpu")
    assert total.lower(x[..., ::-1, :], -1).launches[0].plan.interleaving.count > 1
    np.testing.assert_array_equal(total(x[..., ::-1, :], -1), x[..., ::-1, :].sum(-1))


def test_a_compensated_sum_keeps_infinities():
    x = np.ones((3, 5000), "float32")
    x[0, 77], x[1, :2] = np.inf, (np.inf, -np.inf)
    np.testing.assert_array_equal(ops.sum(x, 1), [np.inf, np.nan, 5000])


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_histogram_is_privatised_without_atomics(target):
    count = kgen.op("out: [37]; out[bins[i]] += weights[i]").with_options(target=target)
    bins, weights = RANDOM.integers(0, 37, 300_007), RANDOM.random(300_007, "float32")
    program = count.lower(bins, weights)
    assert "atom" not in program.source
    assert any(spec.shape[0] > 100 for spec in program.temporaries if spec.shape)
    np.testing.assert_allclose(count(bins, weights), np.bincount(bins, weights), rtol=1e-6)


def test_a_long_scatter_in_place_starts_from_the_old_values():
    rows, updates = RANDOM.integers(-5, 5, 20_000), RANDOM.integers(0, 9, (20_000, 6))
    table = RANDOM.integers(0, 9, (5, 6))
    want = table.copy()
    np.add.at(want, rows, updates)
    kgen.op("table: inout; table[rows[i], d] += updates[i, d]")(table, rows, updates)
    np.testing.assert_array_equal(table, want)


@pytest.mark.parametrize(("target", "width"), [("cpu", 32), ("gpu", 16)])
def test_a_gather_copies_whole_rows_as_vectors(target, width):
    (launch,) = ops.embedding.lower(Spec(50_000, "int64"), Spec((1000, 768), "float32"), target=target).launches
    assert launch.widest == {"load": width, "store": width}


def test_a_cpu_scatters_the_sums_of_short_rows_in_order():
    op = kgen.op("out: [2, 50001]; out[at[n], y] += in[n, y, x]").with_options(target="cpu")
    x, at = RANDOM.integers(0, 9, (4, 50001, 101), "int32"), np.arange(4) % 2
    np.testing.assert_array_equal(op(**{"in": x, "at": at}), x.sum(2).reshape(2, 2, 50001).sum(0))
