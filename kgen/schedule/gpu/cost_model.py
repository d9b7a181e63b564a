"""The GPU's cost model: estimates what a plan costs, in cycles of one compute unit for each point.

Three things work at once: memory, the load-store unit and the issue of instructions. `Weights` suit an NVIDIA H200,
whose timings are in `benchmarks/calibration/data`. Other GPUs have the same three parts.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from kgen import arith
from kgen.lowering.nests import points
from kgen.schedule.access_analysis import AccessAnalysis, Counts
from kgen.schedule.gpu import operation_counts as work
from kgen.schedule.gpu import warps
from kgen.schedule.gpu.warps import SECTOR, VECTOR, WARP, WIDE_LINE, WORD, Warp
from kgen.schedule.local_layout import LocalLayout
from kgen.schedule.tiles import filled, overlap

# A compute unit's share of memory bandwidth, and the instructions that it issues for a warp, in each cycle.
_BYTES_PER_CYCLE, _INSTRUCTIONS_PER_CYCLE = 18, 2.5
# Beyond this many values in registers, or this much local memory, occupancy falls.
_FREE_REGISTERS, _FREE_TILE_BYTES = 16, 20 << 10
_LONG_READ, _FREE_ROWS = 48, 8
# The tiles for each compute unit that run at about the same time: a wave.
_WAVE_TILES = 16
# Further loads are taken to be like the heaviest few.
_COUNTED_LOADS = 4
# A compute unit is busy with this many work-items. With no loop, only blocks of more than a vector can starve it.
_BUSY_ITEMS, _FREE_LANES = 512, 4


class Weights:
    """The weights of the cost model, which `benchmarks.calibration` fits. A weight of 0 removes its term."""

    # Bytes that could be moved in the time it takes to start a run. An unaligned write shares its end sectors.
    aligned_read_start = 30
    unaligned_read_start = 25
    unaligned_write_start = 150
    # The same for an unaligned read in the runs of a wave, which are not joined in the second-level cache.
    # And the share of the writing time that is added where they are a line long, which falls with the root.
    wave_read_start = 27
    wave_write = 0.16
    # Shares of memory time added by: versions of a block in one warp, a work-item's reads of over `_LONG_READ` bytes,
    # each doubling of the rows that it reads, and each `_FREE_LANES` more totals that its loop carries.
    divergence = 0.31
    long_reads = 0.07
    rows = 0.038
    carried = 0.2
    # By each doubling of what a work-item moves beyond a vector: more in flight at once keeps less order in memory.
    window = 0.035
    # And by a tile, each `_FREE_TILE_BYTES` more of it, and each `_FREE_REGISTERS` more values.
    tile = 0.042
    large_tile = 0.46
    register_pressure = 0.1
    # Shares of a stream's writing time added by stores that fill part of their sectors, and by peeling.
    partial_sectors = 0.041
    peeled = 0.23
    # Shares of a stream's memory time added by each doubling of the joined inputs that a warp meets, and of the rows
    # that it reads beyond `_FREE_ROWS`.
    joined = 1.7
    scattered = 0.034
    # And by each halving of the part of its sectors that one load uses.
    partial_reads = 0.037
    # Cycles of the load-store unit: a line read, a sector written, a bank conflict, a store of less than a word to a
    # tile, and a byte of each work-item copied out of one, to an aligned row or not.
    line = 0.22
    sector = 1.7
    bank = 1
    narrow_tile_store = 0.21
    aligned_copy_cycles = 0.083
    unaligned_copy_cycles = 0.85
    # Instructions to find a block: a work-item of a stream, each axis, and a division in an address.
    setup = 55
    axis = 1.1
    quotient = 0.31
    # Instructions: a load, a store to a tile, an operation, and a byte copied out of a tile.
    load = 4.7
    tile_store = 1.6
    operation = 1.8
    copy = 4.1
    # The share of instructions added where a warp's blocks have different versions, in a stream and in a tile.
    versions = 0.55
    tile_versions = 0.098
    # How many times more that is in a stream if the versions are those of a border.
    border_versions = 2
    # The three times join as a norm whose order is 1 more than this, since they never overlap perfectly.
    concurrency = 1.5
    # Powers of: the work-items that a tile's last round leaves idle, the points that tiles cover twice, and the
    # shortfall of work-items in a kernel with no loop.
    idle_items = 0.5
    tile_overlap = 0.5
    starving = 0.3
    # And of the shortfall from the widest vectors, where local memory is fast and where it is not.
    narrow = 0.012
    narrow_without_local = 0.6
    # Shares added by one point for each work-item, which leaves GPUs with vector units idle, and by one phase of a
    # resize for each, whose addresses and weights would be constants in a block with all the phases.
    scalar = 0.2
    split_phases = 0.5


def memory_cost(analysis: AccessAnalysis, box: Counts, haloed: bool = False) -> float:
    """The time for memory to deliver a point, if work-groups take boxes of this size."""
    out, counts = analysis.out, {**analysis.reduced, **box}
    start = 0 if haloed or warps.is_sector_aligned(analysis, out, box) else Weights.unaligned_write_start
    moved = out.bytes * (1 + start / (out.run(box)[0] * out.size))
    for source in (analysis.dominant_input, *analysis.secondary_inputs):
        is_aligned = warps.is_sector_aligned(analysis, source, counts)
        start = Weights.aligned_read_start if is_aligned else Weights.unaligned_read_start
        moved += source.bytes * (1 + start / (source.run(counts)[0] * source.size))
    return moved / points(analysis.axes) / _BYTES_PER_CYCLE


def wave_cost(analysis: AccessAnalysis, tile: Counts, order: Sequence[int]) -> float:
    """What `memory_cost` rises by, for the runs that a wave of tiles covers if they are taken in an order.

    The second-level cache joins the short runs of tiles that run at the same time.
    """
    wave, left = dict(tile), _WAVE_TILES * analysis.target.compute_units
    for axis in (analysis.axes[place] for place in reversed(order)):
        wave[axis] = min(tile.get(axis, 1) * max(left, 1), axis.hint)
        left //= arith.ceil_div(axis.hint, tile.get(axis, 1))
    out, counts = analysis.out, {**analysis.reduced, **tile}
    moved = out.bytes * Weights.wave_write * math.sqrt(WIDE_LINE / (out.run(wave)[0] * out.size))
    for source in (analysis.dominant_input, *analysis.secondary_inputs):
        start = Weights.wave_read_start * (not warps.is_sector_aligned(analysis, source, counts, 2))
        moved += source.bytes * start / (source.run({**counts, **wave})[0] * source.size)
    return moved / points(analysis.axes) / _BYTES_PER_CYCLE


def _computing(analysis: AccessAnalysis, block: Counts, warp: Warp, step_back: bool) -> tuple[float, float]:
    """The cycles of the load-store unit for a warp's loads, and the instructions of a block."""
    source, box = analysis.dominant_input, {**analysis.unrolled, **block}
    cycles, loads, counted = 0.0, 0.0, [source, *(analysis.secondary_inputs or analysis.loads[1:])][:_COUNTED_LOADS]
    for load in counted:
        number, width = warps.instructions(analysis, load, box, step_back)
        if work.is_scattered(load, block):
            number, width = math.prod(box.get(axis, 1) for axis in load.steps), load.size
        number *= math.prod(n for axis, n in analysis.reduced.items() if axis in load.steps and axis not in box)
        number *= work.own_share(analysis, block) * work.stencil_share(analysis, block)
        lines = max(warps.cells(load, warp, WIDE_LINE), WARP * width / WIDE_LINE)
        cycles += number * lines * min(load.bytes / source.bytes, 1)
        loads += number
    finding = Weights.axis * len(analysis.axes) + Weights.quotient * work.divisions(analysis, block)
    accesses = Weights.load * loads * max(len(analysis.loads) / len(counted), 1)
    return Weights.line * cycles, finding + accesses + Weights.operation * work.operations(analysis, block)


def _total(
    analysis: AccessAnalysis, block: Counts, each: float, memory: float, cycles: float, instructions: float
) -> float:
    """The cost of a plan, from the times of its three parts. `each` is how many points one work-item takes."""
    source, count = analysis.dominant_input, math.prod(block.values())
    run, runs = source.run({**analysis.unrolled, **block})
    memory *= 1 + Weights.long_reads * (run * source.size > _LONG_READ) + Weights.rows * math.log2(runs)
    memory *= 1 + Weights.carried * work.is_looped(analysis) * max(count / _FREE_LANES - 1, 0)
    memory *= 1 + Weights.window * math.log2(max(each * max(source.size, analysis.out.size) / VECTOR, 1))
    times = memory, cycles / count / WARP, instructions / _INSTRUCTIONS_PER_CYCLE / count / WARP
    values = max(run * runs, count) * max(source.size / WORD, 0.75)
    register_pressure = 1 + Weights.register_pressure * max(values / _FREE_REGISTERS - 1, 0)
    idle = _BUSY_ITEMS * analysis.target.compute_units / points(analysis.axes)
    is_looped = work.is_looped(analysis)
    starving = max(idle * each, 1) if is_looped else max(idle * max(each, _FREE_LANES), 1) ** Weights.starving
    # All else being equal, the widest vectors. With no local memory to transpose a tile in, they are the only way.
    width = min(run * source.size, analysis.out.run(block)[0] * analysis.out.size, VECTOR)
    narrow = (VECTOR / width) ** (Weights.narrow if analysis.target.fast_local else Weights.narrow_without_local)
    narrow *= 1 + (Weights.split_phases if work.splits_phases(analysis, block) else Weights.scalar * (count == 1))
    norm = 1 + Weights.concurrency
    return sum(time**norm for time in times) ** (1 / norm) * register_pressure * starving * narrow


def stream_cost(analysis: AccessAnalysis, block: Counts, peeled: bool = False) -> float:
    out, count = analysis.out, math.prod(block.values())
    warp = warps.first_warp(analysis.axes, {axis: axis.hint for axis in analysis.axes}, block)
    stores, width = (1.0, count * out.size) if peeled else warps.instructions(analysis, out, block, False)
    cycles, instructions = _computing(analysis, block, warp, peeled)
    reach = {**block, **{axis: max(starts) + block.get(axis, 1) for axis, starts in warp.items()}}
    sectors = warps.cells(out, warp, SECTOR)
    cycles += Weights.sector * sectors * stores * len(analysis.nest.stores)
    memory = memory_cost(analysis, filled(block, block, reversed(analysis.axes), 8 * WARP * count))
    slower = Weights.partial_sectors * max(sectors * SECTOR / (WARP * width) - 1, 0) + Weights.peeled * peeled
    memory *= 1 + slower * 2 * out.bytes / (analysis.dominant_input.bytes + out.bytes)
    memory *= 1 + Weights.scattered * math.log2(
        max(analysis.dominant_input.run({**analysis.unrolled, **reach})[1] / _FREE_ROWS, 1)
    )
    read = WARP * warps.instructions(analysis, analysis.dominant_input, {**analysis.unrolled, **block}, peeled)[1]
    memory *= 1 + Weights.partial_reads * math.log2(
        max(warps.cells(analysis.dominant_input, warp, SECTOR) * SECTOR / read, 1)
    )
    instructions += Weights.setup
    if analysis.nest.serial:  # Each work-item looks at every point of the loop for itself.
        instructions += Weights.setup * points(analysis.nest.serial)
    for axis, lanes in block.items():
        if axis in warp and (analysis.has_border(axis) or not arith.is_multiple(axis.length, lanes) or peeled):
            mixed = min(reach[axis] / axis.hint, 1)
            memory *= 1 + Weights.divergence * min(mixed + 0.5 * peeled, 1)
            if analysis.joins(block):
                memory *= 1 + Weights.joined * math.log2(max(mixed * len(analysis.loads), 1))
            instructions *= 1 + Weights.versions * mixed * (1 + Weights.border_versions * analysis.has_border(axis))
    return _total(analysis, block, count, memory, cycles, instructions) * overlap(block)


def tile_cost(
    analysis: AccessAnalysis,
    block: Counts,
    tile: Counts,
    local_layout: LocalLayout,
    group: int,
    halo: int,
    order: Sequence[int],
) -> float:
    out, count, size = analysis.out, math.prod(block.values()), math.prod(tile.values())
    warp = warps.first_warp([analysis.axes[place] for place in analysis.input_order], tile, block)
    stores, turns = warps.tile_stores(analysis, block, tile, local_layout, warp)
    cycles, instructions = _computing(analysis, block, warp, True)
    is_aligned = math.gcd(analysis.alignment(out, tile, True), local_layout.run) * out.size >= 2 * WORD
    written = count * out.size
    cycles += Weights.bank * turns + written * (
        Weights.aligned_copy_cycles if is_aligned else Weights.unaligned_copy_cycles
    )
    instructions += Weights.copy * written + Weights.tile_store * stores
    if block and analysis.has_border(analysis.vector_axis(block)):
        instructions *= 1 + Weights.tile_versions
    blocks = [arith.ceil_div(length, block.get(axis, 1)) for axis, length in tile.items()]
    repeated = (arith.ceil_div(math.prod(blocks), group) * group * count / size) ** Weights.idle_items
    cycles += Weights.narrow_tile_store * stores * (count * out.size / stores < WORD)
    repeated /= 1 - halo / tile.get(analysis.axes[local_layout.first], 1)
    excess = max(local_layout.elements * out.size / _FREE_TILE_BYTES - 1, 0)
    memory = memory_cost(analysis, tile, halo > 0) + wave_cost(analysis, tile, order)
    memory *= 1 + Weights.tile + Weights.large_tile * excess
    if analysis.unrolled and analysis.has_border(analysis.vector_axis(block)):  # Each partition waits for its own taps.
        memory *= 1 + Weights.divergence
    cost = _total(analysis, block, size / group, memory, cycles * repeated, instructions * repeated)
    return cost * overlap(tile) ** Weights.tile_overlap
