"""What changes for a CPU with 64-byte vectors, and what keeps its hardware from working against a kernel."""

import re
from dataclasses import replace
from types import SimpleNamespace

import pyopencl as cl
import pytest
from plan_kit import named

import kgen
from kgen import Spec, ops
from kgen.runtime.properties import is_amd_cpu
from kgen.targets import Target

WIDE = Target("a wide CPU", "cpu", 4, 1, 256 << 10, 64)
NARROW = replace(WIDE, vector_bytes=32)
TRANSPOSE = "out[x, y] = in[y, x]"


def only_launch(op, shape, dtype, target=WIDE, **options):
    (launch,) = kgen.op(op).with_options(**options).lower(Spec(shape, dtype), target=target).launches
    return launch


@pytest.mark.parametrize(
    ("op", "shape", "dtype", "load"),
    [
        (lambda x: x + 1, (1 << 24,), "float32", 64),
        (lambda x: x.astype("float16"), (1 << 24,), "float32", 64),
        (ops.upsample, (9, 64, 128, 128), "float32", 64),
        ("out[y, x, c] = in[c, y, x]", (3, 3000, 4096), "uint8", 16),
        ("out[b, a, c] = in[a, b, c]", (900, 8, 1280), "float64", 64),
        ("out[b, a, d, c] = in[a, b, c, d]", (900, 100, 4, 128), "float16", 32),
        (lambda x: ops.unfold(x, 3, padding=1), (40, 32, 56, 56), "float16", 32),
        (lambda x: ops.max_pool(x, 3, 2, 1, layout="NHWC"), (32, 112, 112, 64), "float32", 64),
    ],
)
def test_long_streams_are_prefetched_or_staged(op, shape, dtype, load):
    launch = only_launch(op, shape, dtype)
    assert launch.plan.nontemporal and "strands" not in launch.plan.choices
    assert launch.widest["load"] >= load
    assert launch.plan.kind == "staged" or launch.plan.ahead


@pytest.mark.parametrize("width", [100, 8192])
def test_rows_are_reduced_one_at_a_time_behind_a_prefetch(width):
    launch = only_launch("out[y] += in[y, x]", (2**25 // width, width), "float32")
    assert (launch.plan.lanes, launch.plan.interleaving) == ((1,), None)
    assert "PREFETCH((size_t)(in_ptr" in launch.source


def test_a_stream_prefetches_neither_past_short_rows_nor_a_light_input():
    table, bias = Spec((9000, 2048), "float32"), Spec(2048, "float32")
    (whole,) = kgen.op(lambda x, b: x + b).lower(table, bias, target=NARROW).launches
    (cropped,) = kgen.op(lambda x: x[:, :1024]).lower(table, target=NARROW).launches
    assert [slot for slot, _ in whole.plan.ahead] == [0]
    assert not cropped.plan.ahead


@pytest.mark.parametrize(("dtype", "result"), [("int32", "int8"), ("int16", "uint8"), ("int32", "int16")])
def test_narrowed_values_are_kept_apart_from_their_streaming_stores(dtype, result):
    wide, narrow = (only_launch(lambda x: x.astype(result), 1 << 25, dtype, target) for target in (WIDE, NARROW))
    assert wide.source.count("STORE_NONTEMPORAL(APART(") == wide.source.count("    STORE_NONTEMPORAL(") > 0
    assert "APART" not in narrow.source


def test_each_interleaved_part_has_loads_of_its_own():
    launch = only_launch(lambda x: x + 1, 1 << 24, "float32", NARROW)
    assert re.search(
        rf"#pragma unroll\s+for \(index_t part = 0; part < {launch.plan.interleaving.count};", launch.source
    )


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_a_transpose_takes_whole_lines_of_rows_with_set_conflicts(dtype):
    turn = only_launch(TRANSPOSE, (5120, 8192), dtype).plan.transpose
    assert turn.columns * Spec((), dtype).dtype.itemsize == 64


@pytest.mark.parametrize(("shape", "dtype"), [((4001, 5003), "uint8"), ((4096, 8192), "float16"), ((900, 9000), "f8")])
def test_the_labels_of_a_narrow_cores_tiles_are_legal_on_a_wide_one(shape, dtype):
    listings = []
    for target in (NARROW, WIDE):
        only_launch(TRANSPOSE, shape, dtype, target, choose=lambda _, plans: listings.append(plans) or plans[0])
    labels = [plan.label for plan in listings[0] if plan.kind == "staged" and plan.transpose]
    assert labels
    assert [named(listings[1], label).label for label in labels[:3]] == labels[:3]


@pytest.mark.parametrize(
    ("name", "vendor", "kind", "expected"),
    [
        ("AMD EPYC 9654", "Intel(R) Corporation", cl.device_type.CPU, True),
        ("pthread-znver3", "AuthenticAMD", cl.device_type.CPU, True),
        ("Intel(R) Xeon(R) Gold 6338", "Intel(R) Corporation", cl.device_type.CPU, False),
        ("AMD Radeon RX 7900", "Advanced Micro Devices, Inc.", cl.device_type.GPU, False),
    ],
)
def test_an_amd_cpu_is_known_on_either_runtime(name, vendor, kind, expected):
    assert is_amd_cpu(SimpleNamespace(name=name, vendor=vendor, type=kind)) == expected


@pytest.mark.parametrize(("dtype", "last"), [("float16", 7), ("float32", 3)])
def test_odd_rows_that_conflict_in_the_second_level_cache_are_read_in_runs_of_several_lines(dtype, last):
    plan = only_launch("out[d, c, b, a] = in[a, b, c, d]", (168, 256, 128, last), dtype).plan
    assert plan.tile[0] * plan.tile[1] * Spec((), dtype).dtype.itemsize >= 128


def test_a_tile_takes_every_channel_of_the_pixels_that_it_reads():
    def planes(frames):
        return ops.pad((frames.transpose(0, 3, 1, 2) / 255).astype("float16"), ((0, 0), (0, 0), (4, 4), (4, 4)))

    assert only_launch(planes, (8, 1080, 1920, 3), "uint8").plan.tile[1] == 3
