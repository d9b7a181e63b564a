"""Follows the addresses of one warp: its instructions, how well they coalesce, and their bank conflicts."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access
from kgen.powers import floor_power
from kgen.schedule.access_analysis import AccessAnalysis, Counts
from kgen.schedule.local_layout import LocalLayout

#: Work-items that issue together, and banks of local memory.
WARP = 32
#: In bytes: the widest access, a bank's word, the unit of a write to the second-level cache, and a first-level line.
VECTOR, WORD, SECTOR, WIDE_LINE = 16, 4, 32, 128

# Large enough to hide the cost of scheduling a group. Drivers often allow a kernel no more, whatever the device does.
_GROUP = 256

#: For each axis along which its work-items differ, where the block of each starts.
Warp = Mapping[Var, Sequence[int]]


def largest_group(analysis: AccessAnalysis) -> int:
    return min(_GROUP, floor_power(analysis.target.max_group_size))


def group_for(analysis: AccessAnalysis, items: int) -> int:
    """The size of a work-group. Small tensors get smaller groups, so that every compute unit has some."""
    return min(largest_group(analysis), floor_power(max(items // (2 * analysis.target.compute_units), WARP)))


def first_warp(order: Sequence[Var], box: Counts, block: Counts) -> Warp:
    """The first warp, if blocks fill a box with the last axis of `order` fastest."""
    warp, inner = {}, 1
    for axis in reversed(order):
        lanes = block.get(axis, 1)
        if inner < WARP and (count := arith.ceil_div(box.get(axis, 1), lanes)) > 1:
            warp[axis] = [item // inner % count * lanes for item in range(WARP)]
            inner *= count
    return warp


def _addresses(steps: Mapping[Var, float], size: int, warp: Warp) -> list[int]:
    offsets = [0.0] * WARP
    for axis, starts in warp.items():
        step = steps.get(axis, 0)
        offsets = [offset + step * start for offset, start in zip(offsets, starts)]
    return [int(offset) * size for offset in offsets]


def cells(access: Access, warp: Warp, size: int) -> int:
    """How many aligned cells of `size` bytes one instruction touches."""
    return len({address // size for address in _addresses(access.steps, access.size, warp)})


def is_sector_aligned(analysis: AccessAnalysis, access: Access, box: Counts, sectors: int = 1) -> bool:
    return math.gcd(analysis.alignment(access, box, True), access.run(box)[0]) * access.size % (sectors * SECTOR) == 0


def _plain(access: Access, counts: Counts, aligned: int) -> tuple[float, int]:
    run, runs = access.run(counts)
    width = max(min(aligned, VECTOR // access.size, floor_power(run)), 1)
    return runs * arith.ceil_div(run, width), width * access.size


def instructions(analysis: AccessAnalysis, access: Access, counts: Counts, step_back: bool) -> tuple[float, int]:
    """How many accesses a block makes to global memory, and of how many bytes."""
    run, runs = access.run(counts)
    ways = [_plain(access, counts, analysis.alignment(access, counts, step_back))]
    # If only the block as a whole is aligned, each run is off by a constant, and has a ragged end or two.
    count, width = _plain(access, counts, analysis.alignment(access, counts, step_back, each_run=False))
    ways.append((count + runs * (math.log2(width // access.size) if access is analysis.out else 1) * 0.75, width))
    may_shift = analysis.may_shift and access is not analysis.out and access.buffer.padded
    if may_shift and run > 2 and ways[0][1] < WORD <= run * access.size:
        # Each word is a load of its own. At a whole vector apart, they meet the same few banks of the cache.
        words = arith.ceil_div(run * access.size, WORD) + 1
        ways.append((runs * words * (1.5 if run * access.size % VECTOR == 0 else 1), WORD))
    return min(ways, key=lambda way: way[0])


def tile_stores(
    analysis: AccessAnalysis, block: Counts, tile: Counts, local_layout: LocalLayout, warp: Warp
) -> tuple[float, float]:
    """How many stores a block makes to local memory, and the cycles that they take for a warp."""
    out = analysis.out
    steps: dict[Var, float] = dict(zip(analysis.axes, local_layout.strides))
    starts = [steps[a] * math.gcd(block.get(a, 1), size) for a, size in tile.items() if size > block.get(a, 1)]
    starts += [steps[axis] for axis in out.contiguous_run(block)[1]]
    count, width = _plain(out, block, math.gcd(VECTOR, *map(int, starts)))
    steps[analysis.axes[local_layout.bank_padding[0]]] += local_layout.bank_padding[2] / local_layout.bank_padding[1]
    # An access is served a line's worth of work-items at a time, and two words of one bank in turn: a bank conflict.
    words, each = [address // WORD for address in _addresses(steps, out.size, warp)], min(WIDE_LINE // width, WARP)
    phases = (set(words[first : first + each]) for first in range(0, len(words), each))
    return count, count * sum(max(Counter(word % WARP for word in phase).values()) for phase in phases)
