"""The CPU's cost model: estimates what a block or a tile costs, by counting instructions, runs and cache conflicts.

Costs only order plans. A stored tuning result is used while it is legal, whatever its cost.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kgen import arith
from kgen.lowering.accesses import Access
from kgen.lowering.nests import points
from kgen.powers import floor_power
from kgen.schedule.access_analysis import LINE, MOST_LANES, SQUARE_BYTES, AccessAnalysis, Counts
from kgen.schedule.cpu.caches import has_4k_aliasing, has_set_conflicts, is_aligned, read_alignment
from kgen.schedule.cpu.cores import core_of
from kgen.schedule.cpu.prefetch import MOST_RUNS
from kgen.schedule.local_layout import LocalLayout
from kgen.schedule.plans import RegisterTranspose, StagedPlan
from kgen.schedule.tiles import overlap

# Rows a power of two apart compete for one cache set. `Core.block_rows` is for a block that reads this many at once.
_CONFLICT_ROWS = 24
#: Two staged tiles of this size stay in a first-level cache.
NEAR_TILE_BYTES = 8 << 10
# If more rows than this are begun before one is continued, its page and its last line are cold by then.
_WARM_ROWS = 1024
# What a tile may touch at no cost in the first-level cache, and the doublings after which none of it stays there.
_LEAST_TOUCHED, _MOST_DOUBLINGS = 8 << 10, 3
# What it may touch before it starts to overflow the first-level cache, and at no cost in the second.
_NEAR_BYTES, _FAR_BYTES = 32 << 10, 128 << 10
# Of a first-level cache.
_WAY_BYTES = 4096
# Of a second-level cache.
_FAR_WAY_BYTES, _FAR_WAYS = 64 << 10, 16
# AVX-512 has twice as many, but its transposes slow down at the same point.
_REGISTERS = 16


class _Work(NamedTuple):
    """The instructions and the accesses of one block."""

    points: int
    #: The box that it reads.
    rows: Counts
    loads: int
    loaded_bytes: int
    #: In the local tile, from one of its runs to another, or to those of another block.
    steps: Sequence[int]
    stores: int
    store_bytes: int
    #: A cost.
    shuffling: float


def _accesses(analysis: AccessAnalysis, access: Access, counts: Counts) -> tuple[int, int]:
    """The instructions that a block needs for an access, and their width."""
    run, runs = access.run(counts)
    width = min(analysis.target.vector_bytes // access.size, MOST_LANES, floor_power(run))
    return runs * arith.ceil_div(run, width), width


def _shuffles(analysis: AccessAnalysis, block: Counts, store_width: int, load_width: int) -> float:
    """The shuffles for one stored vector.

    A power of two of sources mix in a network; others take a shuffle and a blend each.
    """
    steps = [[int(analysis.dominant_input.steps.get(axis, 0) * lane) for lane in range(n)] for axis, n in block.items()]
    offsets = map(sum, itertools.islice(itertools.product(*steps), store_width))
    sources = len({offset // load_width for offset in offsets})
    return core_of(analysis.target).network * math.log2(sources) if sources & sources - 1 == 0 else 2 * sources - 1


def block_cost(analysis: AccessAnalysis, block: Counts) -> float:
    """The cost of a block, in instructions for each point."""
    out, source, count = analysis.out, analysis.dominant_input, math.prod(block.values())
    stores, store_width = _accesses(analysis, out, block)
    loads, load_width = _accesses(analysis, source, {**analysis.unrolled, **block})
    core, shuffles = core_of(analysis.target), _shuffles(analysis, block, store_width, load_width)
    work = core.block_step + core.block_load * loads + stores * (core.block_store + shuffles)
    work += analysis.operations * count / min(max(block.values(), default=1), analysis.target.vector_bytes // 4)
    cost = (work / count + (out.size + source.size) * core.block_byte) * overlap(block)
    # Among blocks of about the same cost the smaller wins: it builds faster, and has shorter tails and borders.
    return cost * (1 + core.block_point * count) * (1 + core.block_rows * (source.run(block)[1] / _CONFLICT_ROWS) ** 2)


def _set_pressure(access: Access, box: Counts, way: int = _WAY_BYTES) -> int:
    """The most runs of a box that fall in one set of a cache, each of whose ways has `way` bytes."""
    run, across = access.contiguous_run(box)
    starts = np.zeros(1, np.int64)
    for axis in across:
        starts = np.add.outer(starts, np.arange(box[axis]) * (int(access.steps[axis] * access.size) % way))
    return int(np.bincount(starts.ravel() % way // max(floor_power(run * access.size), LINE)).max())


def _cover(plan: StagedPlan) -> float:
    """How much more than the nest's points the tiles have."""
    return plan.tile_count * math.prod(plan.tile) / points(plan.axes)


def _writing_cost(analysis: AccessAnalysis, plan: StagedPlan) -> float:
    out, tile, first, levels = analysis.out, plan.box, plan.local_layout.first, plan.levels
    core, cover, written = core_of(analysis.target), _cover(plan), LINE / (plan.local_layout.run * out.size)
    partial = 1 / plan.tiles[first] if plan.halo or plan.carry else float(not is_aligned(analysis, out, tile))
    partial += plan.carry.distance / plan.repeat if plan.carry else 0
    carried = core.carried if plan.carry else 0
    cost = core.again * (cover - 1) + written * (core.partial_line * partial * cover + carried)
    between = itertools.takewhile(lambda level: level[0] != first, reversed(levels))
    if plan.local_layout.rows * math.prod(count for _, count in between) > _WARM_ROWS:
        cost = (1 + core.cold) * cost + core.short_write * written**2
    return cost + core.aliased_write * written * has_4k_aliasing(out, tile)


def tile_cost(analysis: AccessAnalysis, plan: StagedPlan) -> float:
    """The cost of moving a plan's tiles through memory, whatever their blocks."""
    core, tile, ahead = core_of(analysis.target), plan.box, plan.prefetch_schedules[0]
    out, source, box = analysis.out, analysis.dominant_input, {**analysis.unrolled, **tile}
    run, runs = source.run({**analysis.unrolled, **dict(zip(analysis.axes, ahead.unit))})
    prefetched, read = run * ahead.count * source.size, source.run(box)[0] * source.size
    reading = core.short_read * math.sqrt(LINE / prefetched)
    reading += core.lost_line * (LINE / read - 1) if read < LINE and _set_pressure(source, box) > core.ways else 0
    spanned, taken = math.prod(source.run(box)), math.prod(box.get(axis, 1) for axis in source.steps)
    reading += core.skipped * max(spanned / taken - 1, 0)
    aligned = read_alignment(analysis, tile)
    if core.far_lost_line and aligned < LINE and _set_pressure(source, box, _FAR_WAY_BYTES) > _FAR_WAYS:
        reading += core.far_lost_line * (LINE - aligned) / read
    reading += core.ragged_read * LINE / read * (aligned < SQUARE_BYTES) + core.in_turns / runs * (ahead.count > 1)
    reading += core.conflict_strip * has_set_conflicts(source, tile) * (plan.strip_axis is not None)
    reading += core.many_runs * (runs > MOST_RUNS)

    size, share = math.prod(tile.values()) * out.size, min(source.bytes / out.bytes, 1)
    touched = size * (2 + share * (1 + (LINE - aligned) / read))
    caches = core.doubling * min(_doublings(touched, _LEAST_TOUCHED), _MOST_DOUBLINGS)
    caches += core.overflow * min(_doublings(touched, _NEAR_BYTES), 1)
    if aligned == LINE and has_set_conflicts(source, tile):
        caches += core.conflict_doubling * _doublings(size, NEAR_TILE_BYTES)
    caches += core.far_doubling * _doublings(touched, _FAR_BYTES) + core.waiting * prefetched * runs / _FAR_BYTES
    return _writing_cost(analysis, plan) + reading * share + caches + core.tile * LINE / size


def _doublings(size: float, least: int) -> float:
    return max(math.log2(size / least), 0)


def _blocks_cost(
    analysis: AccessAnalysis, plan: StagedPlan, local_layout: LocalLayout, count: int, work: _Work
) -> float:
    core, size, pressure = (
        core_of(analysis.target),
        analysis.out.size,
        _set_pressure(analysis.dominant_input, work.rows),
    )
    load = core.load + core.full_set * (pressure == core.ways) + core.evicted * max(pressure / core.ways - 1, 0)
    aligned = math.gcd(work.store_bytes, *(step * size for step in work.steps))
    store = core.store + core.split_store * (work.store_bytes - aligned) / LINE
    store += core.narrow_store * (work.store_bytes < SQUARE_BYTES)
    each = core.block + load * work.loads + store * work.stores + work.shuffling
    each += core.split_loads * work.loaded_bytes / LINE * (read_alignment(analysis, plan.box) < SQUARE_BYTES)
    each += core.spilled * max(work.loaded_bytes - _REGISTERS * analysis.target.vector_bytes, 0) / LINE
    joins = core.join / local_layout.segment if local_layout.segment else 0
    is_burst = work.points > local_layout.run and has_4k_aliasing(analysis.out, plan.box)
    return (count * each / math.prod(plan.tile) + joins) * _cover(plan) * LINE / size + core.burst * is_burst


def _steps(plan: StagedPlan, local_layout: LocalLayout, run: Counts) -> list[int]:
    """How far apart the runs of a tile start on each axis."""
    along = zip(plan.axes, plan.tile, local_layout.strides)
    return [stride * run.get(axis, 1) for axis, size, stride in along if run.get(axis, 1) < size]


def filling_cost(analysis: AccessAnalysis, plan: StagedPlan, block: Counts, local_layout: LocalLayout) -> float:
    out, source, box = analysis.out, analysis.dominant_input, {**analysis.unrolled, **block}
    (stores, store_width), (loads, load_width) = _accesses(analysis, out, block), _accesses(analysis, source, box)
    shuffling = core_of(analysis.target).shuffle * stores * _shuffles(analysis, block, store_width, load_width)
    loaded_bytes = loads * load_width * source.size
    across = out.contiguous_run(block)[1]
    steps = _steps(plan, local_layout, {axis: lanes for axis, lanes in block.items() if axis not in across})
    work = _Work(math.prod(block.values()), box, loads, loaded_bytes, steps, stores, store_width * out.size, shuffling)
    count = math.prod(arith.ceil_div(size, lanes) for size, lanes in zip(plan.tile, analysis.sizes(block)))
    is_cut = any(plan.box[axis] < axis.hint and analysis.has_border(axis) for axis in block)
    return core_of(analysis.target).cut_border * is_cut + _blocks_cost(analysis, plan, local_layout, count, work)


def transpose_cost(
    analysis: AccessAnalysis, plan: StagedPlan, transpose: RegisterTranspose, local_layout: LocalLayout
) -> float:
    sizes, rows, left = plan.tile, {}, transpose.rows
    for place in transpose.written:
        rows[analysis.axes[place]], left = min(left, sizes[place]), arith.ceil_div(left, sizes[place])
    core, size = core_of(analysis.target), analysis.out.size
    side, total = SQUARE_BYTES // size, transpose.loaded * transpose.stored * size
    registers = total / (
        analysis.target.vector_bytes if max(transpose.loaded, transpose.stored) > side else SQUARE_BYTES
    )
    shuffles = registers * math.log2(min(transpose.stored, side)) + transpose.rows / 2 * (transpose.loaded < side)
    steps = [
        transpose.rows,
        *_steps(plan, local_layout, {analysis.axes[place]: sizes[place] for place in transpose.written}),
    ]
    listed = transpose.rows * (len(transpose.written) > 1) + transpose.columns * (len(transpose.read) > 1)
    is_full = total >= _REGISTERS * analysis.target.vector_bytes and transpose.columns > side
    mixing = core.interleave * shuffles + core.listed * listed + core.ragged * transpose.is_ragged
    mixing += core.full_registers * is_full
    work = _Work(
        transpose.columns * transpose.rows,
        rows,
        transpose.rows,
        total,
        steps,
        transpose.columns,
        transpose.stored * size,
        mixing,
    )
    return _blocks_cost(analysis, plan, local_layout, math.prod(transpose.trips(sizes)), work)
