"""How a CPU's plans share memory's time: interleaved parts of one sweep, and stores with 4K aliasing."""

import math
import re

import numpy as np
import pytest
from plan_kit import named

import kgen
from kgen import Spec, ops
from kgen.targets import Target

CPU = Target("a CPU", "cpu", 4, 1, 256 << 10, 32)
SWEEPS = {
    "cast": (lambda x: x.astype("float16"), (1,), "float32"),
    "bytes": (lambda x: x + 1, (1,), "uint8"),
    "one channel": (lambda x: x[:, 1], (3,), "int16"),
    "rows of half lines": (lambda x: x + x[0], (1000,), "int32"),
    "pooling": (lambda x: ops.max(ops.reshape(x, (-1, 2, 56, 2)), (1, 3)), (224,), "int32"),
}


def default_plan(op, shape, dtype):
    return kgen.op(op).lower(Spec(shape, dtype), target=CPU).launches[0].plan


@pytest.mark.parametrize("name", SWEEPS)
def test_a_large_sweep_has_interleaved_parts_that_write_whole_lines_with_different_low_bits(name):
    op, row, dtype = SWEEPS[name]
    (launch,) = kgen.op(op).lower(Spec((2**26 // math.prod(row), *row), dtype), target=CPU).launches
    interleaving, block = (
        launch.plan.interleaving,
        math.prod(launch.plan.lanes) * launch.nest.stores[0].buffer.dtype.itemsize,
    )
    assert launch.plan.nontemporal
    assert interleaving.step * block % 64 == interleaving.length % interleaving.step == 0
    assert all(256 <= n * interleaving.length * block % 4096 <= 4096 - 256 for n in range(1, interleaving.count))


@pytest.mark.parametrize("points", [40_001, 300_007])
@pytest.mark.parametrize("name", SWEEPS)
def test_interleaved_parts_visit_every_block_though_the_last_are_short(name, points):
    op, row, dtype = SWEEPS[name]
    x = np.random.default_rng(0).integers(0, 250, (points // math.prod(row) | 1, *row)).astype(dtype)

    def interleaved(_, plans):
        return named(plans, next(plan.label for plan in plans if "strands" in plan.choices))

    np.testing.assert_array_equal(kgen.op(op).with_options(target=CPU, choose=interleaved)(x), kgen.op(op).reference(x))


@pytest.mark.parametrize("text", ["out[y, x] = in[y, 4095 - x]", "out[x, y] = in[y, x]", "out[y, 2x] = in[y, x]"])
def test_other_orders_are_not_interleaved(text):
    assert "strands" not in default_plan(text, (4096, 4096), "float32").choices


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_rows_that_alias_are_written_one_at_a_time(dtype):
    plan = default_plan("out[n, x, y] = in[n, y, x]", (64, 4096, 128), dtype)
    size = np.dtype(dtype).itemsize
    block = plan.transpose.columns * plan.transpose.rows if plan.transpose else math.prod(plan.lanes)
    assert max(plan.batch * 64, block * size) <= plan.local_layout.run * size


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
def test_windows_of_long_pixels_stream_no_rows_that_alias(dtype):
    plan = default_plan(lambda x: ops.max_pool(x, 3, 2, 1, layout="NHWC"), (64, 128, 128, 64), dtype)
    assert plan.nontemporal == (plan.lanes[1] == 1)


def test_a_stencil_is_prefetched_for_its_foremost_load():
    op = kgen.op("out[y, x] = in[y + 1, x] + in[y + 2, x + 1] + in[y, x + 2]").with_options(target="cpu")
    leads = []

    def choose(_, plans):
        leads.extend(load.at({}) for load in plans.analysis.prefetched)
        return plans[0]

    op.with_options(choose=choose).lower(Spec((9000, 1001), "float32"))
    assert leads == [2 * 1001 + 1]


def test_whole_vectors_move_on_both_sides_of_a_diagonal():
    op = kgen.op("out[y, x] = in[abs(x - y)] for y < 5000, x < 5000").with_options(target="cpu", vec_size=8)
    loads = re.findall(r"VLOAD\(global, VEC\(DATA_TYPE\), in_ptr \+ \((.*)\)\)", op.lower(Spec(5000, "float32")).source)
    assert {"- x" in address or "-x" in address for address in loads if "x" in address} == {False, True}
