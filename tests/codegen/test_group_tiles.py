"""How a GPU's work-group shares a tile, and how its rows lie in the banks."""

import math
import random
import re

import numpy as np
import pytest
from codegen_kit import noise
from plan_kit import named

import kgen
from kgen import Spec
from kgen.codegen.gpu.thread_layout import thread_layout
from kgen.schedule.gpu import warps
from kgen.targets import Target

GPU = Target("a large GPU", "gpu", 100, 1024, 48 << 10, 16)
TRANSPOSE = kgen.op("out[x, y] = in[y, x]")


def forced(op, label, target):
    return op.with_options(target=target, choose=lambda _, plans: named(plans, label))


def test_a_thread_layout_fits_its_group_and_keeps_neighbours_together():
    rng = random.Random(0)
    for _ in range(500):
        counts = tuple(rng.choice([1, 2, 3, 7, 16, 31, 33, 100, 257]) for _ in range(rng.randint(1, 4)))
        group, together = rng.choice([1, 8, 64, 256]), rng.choice([1, 8, 32])
        members = thread_layout(counts, group, together)
        assert math.prod(members) <= group
        assert all(1 <= along <= count for along, count in zip(members, counts, strict=True))
        cut = max((axis for axis, count in enumerate(counts) if members[axis] < count), default=None)
        assert cut is None or 2 * math.prod(members[cut:]) > min(together, group)


def test_no_trip_through_a_tile_of_odd_rows_divides():
    source = TRANSPOSE.lower(Spec((8191, 8193), "float32"), target=GPU).source
    fill = source.partition("Read in")[2].partition("barrier")[0]
    assert "trip" in fill
    assert not re.search(r"(DIV|MOD)\(.*(trip|item)", source)


@pytest.mark.parametrize(("dtype", "lanes", "halo"), [("uint8", "4x4", 32), ("float16", "2x2", 16)])
def test_words_of_odd_rows_enter_a_tile_through_every_bank(dtype, lanes, halo):
    label = f"tile lanes={lanes} vec={lanes[0]} tile={4 * halo}x128 step back group=256 copy_bytes=16 halo={halo}"
    listings = []
    watched = TRANSPOSE.with_options(choose=lambda _, plans: listings.append(plans) or plans[0])
    watched.lower(Spec((8191, 8193), dtype), target=GPU)
    plan, analysis = named(listings[0], label), listings[0].analysis
    block = dict(zip(plan.axes, plan.lanes))
    warp = warps.first_warp(plan.axes[::-1], plan.box, block)
    stores, turns = warps.tile_stores(analysis, block, plan.box, plan.local_layout, warp)
    assert turns == stores


@pytest.mark.parametrize("copy_bytes", [8, 16])
@pytest.mark.parametrize("halo", [False, True])
@pytest.mark.parametrize(("dtype", "shape"), [("uint8", (1001, 203)), ("uint16", (515, 403)), ("uint32", (450, 203))])
def test_rows_at_every_misalignment_are_written_whole(dtype, shape, halo, copy_bytes):
    size, x = np.dtype(dtype).itemsize, noise(shape, dtype)
    label = f"tile lanes=4x4 vec=4 tile=12x{160 // size} step back group=32 copy_bytes={copy_bytes}"
    op = forced(TRANSPOSE, label + f" halo={32 // size}" * halo, Target("a small GPU", "gpu", 1, 256, 32 << 10, 16))
    assert np.array_equal(op(x), x.T)
