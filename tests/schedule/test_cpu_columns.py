"""Reductions down the columns of large tensors on a CPU."""

import re
from dataclasses import replace

import pytest

import kgen
from kgen import Spec, ops
from kgen.targets import Target

WIDE = Target("a wide CPU", "cpu", 4, 1, 256 << 10, 64)
NARROW = replace(WIDE, vector_bytes=32)


def launches(function, shape, dtype, target=WIDE):
    return kgen.op(function).lower(Spec(shape, dtype), target=target).launches


@pytest.mark.parametrize(
    ("shape", "dtype", "target"),
    [
        ((200, 64, 3136), "float32", WIDE),
        ((200, 64, 3136), "float32", NARROW),
        ((800, 64, 3136), "uint8", WIDE),
        ((200, 100, 4096), "uint8", WIDE),
        ((2000, 49, 500), "float32", WIDE),
    ],
)
def test_a_loop_down_columns_takes_whole_vectors_and_prefetches_lines_early(shape, dtype, target):
    (launch,) = launches(lambda x: ops.max(x, 1), shape, dtype, target)
    ((slot, distance),) = launch.plan.ahead
    assert launch.plan.lanes[-1] % 16 == 0
    assert slot == 0 and distance >= 64
    assert "PREFETCH((size_t)(" in launch.source


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_bands_prefetch_the_input_and_not_their_totals(dtype):
    first = launches("out[x] += in[y, x]", (20000, 5001), dtype)[0]
    assert set(re.findall(r"PREFETCH\(\(size_t\)\((\w+)", first.source)) == {"in_ptr"}


@pytest.mark.parametrize(("rows", "is_fused"), [(2, True), (21, True), (128, True), (5000, False)])
def test_only_short_columns_are_read_twice_by_one_kernel(rows, is_fused):
    assert (len(launches(lambda x: ops.argmax(x, 1), (4, rows, 9000), "float32")) == 1) == is_fused


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_a_wide_core_prefetches_the_planes_of_a_fold(dtype):
    (launch,) = launches(lambda x: ops.fold(x, (28, 28), 3, padding=1), (100, 576, 784), dtype)
    assert launch.plan.prefetches
