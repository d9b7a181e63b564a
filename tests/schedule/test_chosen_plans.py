"""The default plans for kinds of map, and the accesses they emit. A lost vectorization fails here, with no timer."""

import math
import re
from dataclasses import replace

import pytest
from plan_kit import named

import kgen
from kgen import Spec, ops
from kgen.targets import Target

CPU = Target("a CPU", "cpu", 4, 1, 256 << 10, 32)
GPU = Target("a large GPU", "gpu", 100, 1024, 48 << 10, 16)
PLANES = ((0, 0), (1, 1), (1, 1))

TRANSPOSE = kgen.op("out[x, y] = in[y, x]")
SPREAD = kgen.op("out[2y, 2x] = in[y, x]")
TO_PLANES = kgen.op("out[c, y, x] = in[y, x, c]")
TO_PIXELS = kgen.op("out[y, x, c] = in[c, y, x]")
MIRROR = kgen.op("in: [H, W, C]; out[y, x, c] = in[y, W - 1 - x, c]")
EDGE_PAD = kgen.op(lambda x: ops.pad(x, PLANES, "edge"))
NORMALISE = kgen.op("out[c, y, x] = float16((in[y, x, c] - 127.5) / 127.5)")
CROP = kgen.op("out[y, x] = in[y + 1, x + 3]")


def only_launch(op, shape, dtype, target):
    (launch,) = op.lower(Spec(shape, dtype), target=target).launches
    return launch


@pytest.mark.parametrize(
    ("op", "shape", "dtype", "load", "store"),
    [
        (TRANSPOSE, (3000, 5000), "float32", 16, 32),
        (TRANSPOSE, (3001, 4999), "float16", 16, 32),
        (TRANSPOSE, (6000, 5000), "uint8", 16, 32),
        (TRANSPOSE, (200, 300), "float32", 32, 32),
        (SPREAD, (3000, 1024), "float32", 32, 32),
        (TO_PLANES, (3000, 4096, 3), "uint8", 16, 32),
        (TO_PIXELS, (4, 3000, 4096), "uint8", 16, 16),
        (MIRROR, (3000, 4000, 3), "uint8", 16, 32),
        (EDGE_PAD, (3000, 60, 61), "float32", 32, 32),
        (NORMALISE, (3000, 4096, 3), "uint8", 16, 32),
        (NORMALISE, (3001, 4000, 3), "uint8", 16, 32),
    ],
)
def test_cpu(op, shape, dtype, load, store):
    launch = only_launch(op, shape, dtype, CPU)
    assert launch.widest["load"] >= load
    assert launch.widest["store"] >= store
    assert launch.plan.nontemporal == (math.prod(shape) > 1 << 20)


@pytest.mark.parametrize(
    ("op", "shape", "dtype", "load", "store"),
    [
        (TRANSPOSE, (6144, 10240), "float32", 8, 16),
        (TRANSPOSE, (6001, 9999), "float32", 4, 16),
        (TRANSPOSE, (6001, 9999), "float16", 4, 16),
        (TRANSPOSE, (6144, 10240), "uint8", 4, 16),
        (SPREAD, (30000, 1024), "float32", 8, 16),
        (TO_PLANES, (30000, 4096, 3), "uint8", 4, 4),
        (TO_PIXELS, (3, 30000, 4096), "uint8", 4, 16),
        (MIRROR, (30000, 4001, 3), "uint8", 4, 16),
        (EDGE_PAD, (30000, 224, 224), "uint8", 4, 8),
        (NORMALISE, (30000, 4096, 3), "uint8", 4, 8),
        (CROP, (30000, 4100), "uint8", 4, 4),
    ],
)
def test_gpu(op, shape, dtype, load, store):
    launch = only_launch(op, shape, dtype, GPU)
    assert launch.widest["load"] >= load
    assert launch.widest["store"] >= store
    assert "VLOAD" not in launch.source  # An unaligned vector is one access for each element there.


def test_a_gpu_tile_spans_several_short_axes():
    plan = only_launch(kgen.op("out[e, d, c, b, a] = in[a, b, c, d, e]"), (5, 7, 9000, 6, 3), "float32", GPU).plan
    assert plan.local_layout is not None
    assert all(size == axis.extent for axis, size in zip(plan.axes, plan.tile) if axis.extent < 8)


def test_a_cpu_transposes_full_squares_across_short_odd_axes():
    op = kgen.op("out[a, f, b, e, d, c] = in[a, b, c, d, e, f]")
    launch = only_launch(op, (90, 30, 13, 29, 3, 7), "float32", CPU)
    turn = launch.plan.transpose
    assert turn.columns >= 4 and turn.rows * 4 >= CPU.vector_bytes
    assert len(turn.read) > 1
    assert launch.source.count("= SHUFFLE8(") == 2 * turn.columns  # Two rounds.


def test_a_cpu_transposes_two_squares_of_bytes_in_each_register():
    launch = only_launch(TRANSPOSE, (4096, 8192), "uint8", CPU)
    turn = launch.plan.transpose
    assert turn.columns == CPU.vector_bytes
    assert turn.rows <= 8  # More would not fit in one cache set.
    assert launch.source.count("= SHUFFLE_TWICE(") == turn.rows * math.log2(turn.rows)
    assert "SHUFFLE_TWICE" not in only_launch(TRANSPOSE, (4096, 8192), "uint8", replace(CPU, vector_bytes=16)).source


@pytest.mark.parametrize("shape", [(4096, 8192), (3001, 4999)])
def test_a_cpu_transposes_small_tiles_but_prefetches_long_runs(shape):
    plan = only_launch(TRANSPOSE, shape, "float32", CPU).plan
    assert math.prod(plan.tile) * 4 <= 16 << 10
    assert plan.prefetch_schedules[0].unit[0] * plan.prefetch_schedules[0].count * 4 >= 768


def test_a_cpu_gathers_odd_rows_of_bytes_in_whole_aligned_registers():
    plan = only_launch(kgen.op("out[b, a, c] = in[a, b, c]"), (900, 200, 251), "uint8", CPU).plan
    assert plan.lanes[-1] % CPU.vector_bytes == 0
    assert [stride % 32 for stride in plan.local_layout.strides] == [0, 0, 1]


@pytest.mark.parametrize("columns", [90, 5000, 8192])
def test_only_unaligned_tiles_of_a_cpu_share_a_line_with_the_next(columns):
    rows = (1 << 24) // columns // 16 * 16
    aligned, odd = (only_launch(TRANSPOSE, (n, columns), "float32", CPU) for n in (rows, rows - 1))
    assert (aligned.plan.halo, aligned.plan.carry) == (0, None)
    assert "write_part" not in aligned.source
    assert odd.plan.halo == 16 or odd.plan.carry


def test_a_cpu_touches_the_end_of_each_row_that_it_transposes_unless_they_share_a_cache_set():
    spread, crowded = (only_launch(TRANSPOSE, (4096, columns), "float32", CPU) for columns in (5000, 8192))
    assert spread.source.count("    TOUCH(") == spread.source.count("VLOAD(global") > 0
    assert "TOUCH" not in crowded.source


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_a_cpu_transposes_padded_windows_in_full_squares(dtype):
    launch = only_launch(kgen.op(lambda x: ops.im2col(x, 3, padding=1)), (90, 48, 38, 38), dtype, CPU)
    assert launch.plan.has_fixup
    assert launch.plan.transpose.columns * Spec((), dtype).dtype.itemsize >= 16


@pytest.mark.parametrize(("mode", "dtype"), [("nearest", "uint8"), ("bilinear", "float32")])
def test_a_cpu_resizes_by_any_ratio_with_wide_loads(mode, dtype):
    resize = kgen.op(lambda x: ops.resize(x, (301, 401), mode=mode))
    launch = only_launch(resize, (90, 3, 250, 330), dtype, CPU)
    assert launch.widest["load"] >= 16
    assert launch.source.count("x_ptr[") < 8
    assert not only_launch(resize, (90, 3, 250, 330), dtype, GPU).plan.unrolled


def test_a_cpu_loads_each_vector_of_padded_pixels_in_one_piece():
    source = only_launch(kgen.op(lambda x: ops.pad(x, ((0, 0), (0, 1)))), (1 << 24, 3), "uint8", CPU).source
    stores = [line for line in source.splitlines() if "SHUFFLE16(uchar, x_v" in line]
    assert len(stores) == source.count("VLOAD(global") > 0


def every_launch(op, shape, dtype, target):
    count = []
    op.with_options(choose=lambda _, plans: count.append(len(plans)) or plans[0]).lower(
        Spec(shape, dtype), target=target
    )
    for number in range(count[0]):
        yield only_launch(op.with_options(choose=lambda _, plans, n=number: plans[n]), shape, dtype, target)


@pytest.mark.parametrize(
    "target", [replace(GPU, max_group_size=64, local_bytes=4 << 10), replace(CPU, local_bytes=8 << 10)]
)
@pytest.mark.parametrize(("op", "dtype"), [(TRANSPOSE, "float64"), (TRANSPOSE, "uint8"), (ops.softmax, "float32")])
def test_every_plan_keeps_within_the_limits(op, dtype, target):
    for launch in every_launch(op, (3001, 5003), dtype, target):
        assert launch.local_size[0] <= target.max_group_size
        assert launch.global_size[0] % launch.local_size[0] == 0
        if local_layout := getattr(launch.plan, "local_layout", None):
            copies = 2 if target.kind == "cpu" else 1
            carried = 64 * (1 + launch.plan.carry.distance * local_layout.rows) if "carry" in launch.plan.choices else 0
            assert copies * local_layout.elements * Spec((), dtype).dtype.itemsize + carried <= target.local_bytes


@pytest.mark.parametrize("dtype", ["uint8", "float16", "float32"])
def test_without_fast_local_memory_a_transpose_stays_in_registers(dtype):
    launch = only_launch(TRANSPOSE, (4096, 4096), dtype, replace(GPU, fast_local=False))
    assert launch.plan.kind == "stream"
    assert "barrier" not in launch.source
    assert min(launch.widest.values()) >= 8


@pytest.mark.parametrize("op", [TRANSPOSE, SPREAD, CROP, ops.sum])
def test_a_small_tensor_has_work_for_every_compute_unit(op):
    for target in (CPU, GPU):
        launch = op.lower(Spec((512, 512), "float32"), target=target).launches[0]
        assert launch.global_size[0] // launch.local_size[0] >= min(target.compute_units, 64)


@pytest.mark.parametrize("target", [CPU, GPU])
def test_indices_are_as_narrow_as_the_bounds_allow(target):
    assert "typedef int index_t" in only_launch(TRANSPOSE, (20000, 20000), "uint8", target).source
    assert "typedef long index_t" in only_launch(TRANSPOSE, (50000, 50000), "uint8", target).source
    wide_product = kgen.op("out[x] = in[(x * 60000) // 60001] for x < 60001")
    assert "typedef long index_t" in only_launch(wide_product, (60000,), "uint8", target).source


@pytest.mark.parametrize("target", [CPU, GPU])
def test_more_data_makes_no_more_code(target):
    small, large = (only_launch(EDGE_PAD, (count, 100, 100), "float32", target).source for count in (5000, 50000))
    assert len(large.splitlines()) <= len(small.splitlines()) + 2


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_the_plan_comes_from_the_addresses_not_the_spelling(target):
    spellings = [
        "out[2y + dy, 2x + dx] = in[y, x] for dy < 2, dx < 2",
        "out[y, x] = in[y // 2, x // 2]",
        "out[b + 2a, d + 2c] = in[a, c] for d < 2, b < 2",
    ]
    assert len({only_launch(kgen.op(text), (900, 640), "int16", target).plan.label for text in spellings}) == 1


def test_a_large_gather_reads_several_rows_at_once_on_a_cpu_and_prefetches_later_ones():
    program = kgen.ops.embedding.lower(Spec(8192, "int64"), Spec((50000, 768), "float32"), target="cpu")
    plan = program.launches[-1].plan
    axis, distance = plan.gather
    assert 1 < plan.lanes[axis] <= distance


def test_long_rows_are_reduced_side_by_side_on_a_cpu_and_each_in_its_own_vectors():
    row_sums = kgen.op("out[y] += in[y, x]")
    long, short = (only_launch(row_sums, (2**25 // width, width), "float32", CPU) for width in (8192, 256))
    assert long.plan.lanes[0] > 1
    assert short.plan.interleaving.count > 1
    assert "SHUFFLE" not in long.source.partition("total")[2].partition("}")[0]


@pytest.mark.parametrize("target", [CPU, GPU])
@pytest.mark.parametrize("text", ["out[y, x] = a[y, x] + b[x, y]", "out[y, x] = a[x, y] + b[y, x]"])
def test_the_input_that_crosses_the_output_decides_the_plan(text, target):
    square = Spec((6000, 6000), "float32")
    (launch,) = kgen.op(text).lower(square, square, target=target).launches
    assert launch.plan.local_layout is not None
    assert min(launch.plan.tile) >= 16


@pytest.mark.parametrize(
    "text",
    [
        "out[y, x] = in[y, x] if x <= y",
        "out[y, x] = in[y, (x + y) % 5000] for x < 5000",
        "out[y, x] = in[y, clip(x + y // 2 - 900, 0, 4999)] for x < 5000",
        "out[i] = in[i // 4999, i % 4999] for i < 20000001",
    ],
)
def test_a_cpu_moves_whole_vectors_wherever_their_lanes_agree_at_run_time(text):
    launch = only_launch(kgen.op(text), (5000, 5000), "uint8", CPU)
    assert launch.widest["load"] == launch.plan.vec_size == 16
    assert "-(" not in launch.source.partition("kernel void")[2]  # No mask is built lane by lane.


def test_a_cpu_shares_the_rows_of_windows_that_overlap_and_shuffles_no_taps():
    launch = only_launch(kgen.op(lambda x: ops.max_pool(x, 3, 1)), (900, 8, 66, 66), "float32", CPU)
    rows, lanes = launch.plan.lanes[-2:]
    assert launch.source.count("VLOAD(global") == 3 * (rows + 2) * lanes // 8 < 9 * rows * lanes // 8
    assert "SHUFFLE" not in launch.source


@pytest.mark.parametrize(("count", "width"), [(16, 33), (40, 101), (12, 1001)])
def test_a_cpu_joins_many_inputs_with_no_test_on_any_load(count, width):
    parts = [Spec((40_000_000 // (count * width), width), "uint8")] * count
    (launch,) = kgen.op(lambda *parts: ops.concat(parts, 1)).lower(*parts, target=CPU).launches
    assert launch.widest["load"] == 16
    assert " ? " not in launch.source.rpartition("_block")[2].partition("pending")[0]


def test_the_lanes_of_a_gpu_row_plan_are_no_wider_than_its_rows_are_aligned():
    even, odd = (only_launch(ops.softmax, (90000, width), "float32", GPU) for width in (196, 197))
    assert even.widest["store"] == GPU.vector_bytes
    assert 196 % even.plan.vec_size == 197 % odd.plan.vec_size == 0


@pytest.mark.parametrize(
    ("op", "label", "is_legal"),
    [
        (TRANSPOSE, "tile lanes=2x2 vec=2 tile=32x16 group=32 copy_bytes=16", True),
        (TRANSPOSE, "tile lanes=2x2 vec=2 tile=32x16 group=32 copy_bytes=8", True),
        (TRANSPOSE, "tile lanes=2x2 vec=2 tile=32x16 group=32 copy_bytes=5", False),
        (TRANSPOSE, "tile lanes=2x2 vec=2 tile=512x512 group=256 copy_bytes=16", False),
        (TRANSPOSE, "tile lanes=4x4 vec=4 tile=32x18 group=64 copy_bytes=16", False),
        (TRANSPOSE, "stream lanes=2x16 vec=16 group=256", True),
        (TRANSPOSE, "tile lanes=4x4 vec=4 tile=32x32 group=64 copy_bytes=16 order=1x0", True),
        (TRANSPOSE, "tile lanes=4x4 vec=4 tile=32x32 group=64 copy_bytes=16 order=1x1", False),
        (TRANSPOSE, "stream lanes=3x1 vec=4 step back group=256", False),
        (TRANSPOSE, "row lanes=1x1 vec=1 group=256", False),
        (ops.softmax, "row lanes=1x2 vec=2 tile=1x2048 group=256 team=16", True),
        (ops.softmax, "row lanes=1x2 vec=2 tile=1x2048 group=256 team=16 resident", False),
        (ops.softmax, "stream lanes=1x4 vec=4 group=256", False),
    ],
)
def test_a_gpu_plan_that_is_not_listed_is_found_by_its_label_if_it_is_legal(op, label, is_legal):
    listings = []
    only_launch(op.with_options(choose=lambda _, plans: listings.append(plans) or plans[0]), (4096, 2048), "f4", GPU)
    assert label not in [plan.label for plan in listings[0]]
    assert (named(listings[0], label) is not None) == is_legal


def test_a_gpu_tile_of_many_joined_inputs_fills_each_partition_in_a_loop_with_no_test():
    join = kgen.op(lambda x: ops.concat([x[:, n:] for n in range(17)], 1))
    tiles = [launch for launch in every_launch(join, (50000, 45), "uint16", GPU) if launch.plan.kind == "tile"]
    fills = [
        launch.source.partition("Read in")[2].partition("barrier")[0] for launch in tiles if launch.plan.vec_size > 1
    ]
    assert fills
    # Every loop is unrolled, so a choice by its trip is settled when the kernel is built.
    assert all(fill.count("for (") == fill.count("#pragma unroll") for fill in fills)
    assert not any("if (" in fill or " ? " in re.sub(r"trip\w* <= \d+ \?", "", fill) for fill in fills)


@pytest.mark.parametrize("width", [24, 27, 32, 100])
def test_a_gpu_tile_has_one_version_of_its_block_whatever_pads_its_rows(width):
    tiles = [launch for launch in every_launch(TRANSPOSE, (2**20, width), "uint8", GPU) if launch.plan.kind == "tile"]
    padded = [launch for launch in tiles if launch.plan.local_layout.bank_padding[2] and launch.plan.tail != "partial"]
    assert padded
    assert not any("if (" in launch.source.partition("Read in")[2].partition("barrier")[0] for launch in padded)


@pytest.mark.parametrize("planes", [24, 96, 200])
def test_a_gpu_block_has_all_the_phases_of_a_resize(planes):
    resize = kgen.op(lambda x: ops.resize(x, (1080, 1920), mode="bilinear"))
    assert only_launch(resize, (1, planes, 720, 1280), "float32", GPU).plan.lanes[-1] % 3 == 0


def test_a_gpu_takes_the_tiles_of_a_short_output_row_together():
    plan = only_launch(kgen.op("out[c, b, a] = in[a, b, c]"), (304, 2052, 255), "float16", GPU).plan
    assert plan.levels[0][0] == 1
