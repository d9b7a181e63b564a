"""The constants of the CPU's cost model for two generations of core, which the width of their vectors tells apart.

Those for 32-byte vectors suit an AMD Zen 3, and those for 64-byte vectors a Zen 5, both under Intel's runtime. The
Zen 5's timings are in `benchmarks/calibration/data`.
"""

from __future__ import annotations

from dataclasses import dataclass

from kgen.schedule.access_analysis import LINE
from kgen.targets import Target


@dataclass(frozen=True)
class Core:
    """The constants of the cost model for one kind of core.

    Costs are times for each line of the output, where a copy takes about 1. These are fitted to an AMD Zen 3.
    Each float is a weight, which `benchmarks.calibration` fits. A weight of 0 removes its term.
    """

    #: Of the first-level cache.
    ways: int = 8
    #: It reads several streams faster than one, and soon picks up one that jumps. If not, it needs them prefetched.
    follows_streams: bool = True
    #: A staged plan asks for its input at least so many bytes early. With half, small tiles often wait for it.
    lead_bytes: int = 8 << 10
    #: It gains from reading a byte of each line before a load that may straddle two.
    likes_touches: bool = True
    #: It gains more from aligned stores to a tile than the gaps and copies that they take cost.
    likes_segments: bool = True

    #: Writing a point that is visited twice, a partial line, and a carried one.
    again: float = 1.1
    partial_line: float = 2.1
    carried: float = 0.54
    #: 4K aliasing: a run among others a multiple of 2 KiB apart, and a block so large that one batch writes several.
    aliased_write: float = 0.8
    burst: float = 0.5
    #: For a row that has gone cold: the square of the share of a run that one line is.
    short_write: float = 0.76
    #: And the share that it adds to the other costs of writing.
    cold: float = 0.6

    #: Reading: the root of that share of a prefetched run, and the share itself if the run starts at any byte.
    short_read: float = 0.2
    ragged_read: float = 0.023
    #: Each element that a run skips for one that it takes. Another tile may have to read the line again.
    skipped: float = 0
    #: A line that a set conflict has evicted when the next tile wants the rest of it.
    lost_line: float = 0.13
    #: One that has left the second-level cache that way as well, as in rows a multiple of 64 KiB apart.
    far_lost_line: float = 0
    #: Runs that take turns, over their number (a few make narrow bands), and more than are worth lengthening.
    in_turns: float = 0.25
    many_runs: float = 0.052
    #: Strips of an axis cut short the sweeps along runs that share cache sets.
    conflict_strip: float = 0.28

    #: In the first-level cache: each doubling of what a tile touches.
    doubling: float = 0.089
    #: Whole lines of an input with set conflicts leave that cache to the tiles, so each doubling beyond a near tile
    #: counts again.
    conflict_doubling: float = 0.09
    #: The one doubling in which a tile outgrows that cache.
    overflow: float = 0
    #: In the second-level cache: each doubling, and input that waits for its turn.
    far_doubling: float = 0.2
    waiting: float = 0.11

    #: In the core: a tile, a block, a load, a store, and more for a store of less than 16 bytes.
    tile: float = 1.5
    block: float = 0
    load: float = 0.014
    store: float = 0.022
    narrow_store: float = 0
    #: A shuffle of a transpose, and any other.
    interleave: float = 0.0026
    shuffle: float = 0.0035
    #: A line's worth of loads that may straddle lines, a store that does, and joining one segment of a row to the next.
    split_loads: float = 0.042
    split_store: float = 0.31
    join: float = 0.23
    #: An entry of a table of rows.
    listed: float = 0.018
    #: A transpose with spare lanes. It needs no table, and would else win over full squares that are faster.
    ragged: float = 0.3
    #: A load among rows that overfill a set of the cache, for each further set's worth.
    evicted: float = 0.1
    #: One among rows that just fill it.
    full_set: float = 0.018
    #: A line that spills from registers, and a transpose whose loads take every register, so that its shuffles spill.
    spilled: float = 0.25
    full_registers: float = 0.77
    #: Blocks of a tile that cuts an axis with a border are off the axis's grid, so those near it test each lane.
    cut_border: float = 0.3
    #: Any block but the first. Blocks are ranked by a cost that knows more of their registers than a staged plan's.
    next_block: float = 0.05

    #: That cost is in instructions: stepping to the next block, a load, a store, and a stage of a network of shuffles.
    block_step: float = 4
    block_load: float = 1.5
    block_store: float = 4
    network: float = 1.5
    #: The time in which memory delivers a byte. A block much cheaper than that gains little.
    block_byte: float = 0.25
    #: Shares of it added by each point of a block, and by the square of the rows that it reads.
    block_point: float = 1 / 2048
    block_rows: float = 1


NARROW = Core()
# Fitted to an AMD Zen 5. Small tiles cost it more, and stores that straddle lines or alias hardly slow it.
WIDE = Core(
    ways=12,
    follows_streams=False,
    lead_bytes=24 << 10,
    likes_touches=False,
    likes_segments=False,
    again=0.83,
    partial_line=1.5,
    carried=0.5,
    aliased_write=0.2,
    burst=0,
    short_write=0.1,
    short_read=0.26,
    ragged_read=0,
    skipped=0.3,
    lost_line=0.2,
    far_lost_line=0.25,
    in_turns=3.2,
    many_runs=0,
    conflict_strip=0,
    doubling=0.047,
    conflict_doubling=0,
    overflow=0.2,
    far_doubling=0.093,
    waiting=0.09,
    tile=4.9,
    block=0.07,
    load=0.016,
    store=0.0045,
    narrow_store=0.01,
    interleave=0.0077,
    shuffle=0.0039,
    split_loads=0.017,
    split_store=0.01,
    join=0.1,
    listed=0.008,
    ragged=0,
    evicted=0.13,
)


def core_of(target: Target) -> Core:
    return WIDE if target.vector_bytes >= LINE else NARROW
