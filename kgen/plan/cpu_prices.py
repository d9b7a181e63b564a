"""Estimates what a block or a tile costs on a CPU. The constants are fitted to timings on an AMD Zen 3."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence

import numpy as np

from kgen.lowering.accesses import Access
from kgen.plan.plan import Turn
from kgen.plan.survey import LINE, MOST_LANES, SQUARE_BYTES, Counts, Survey, floor_power
from kgen.plan.tiles import is_aligned, overlap

# In instructions: stepping to the next block, one load, and one store, of which a core retires few in a cycle.
_STEP, _LOAD, _STORE = 4, 1.5, 4
# Memory delivers about this much in the time of an instruction, so a block much cheaper than that gains little.
_BYTES_PER_INSTRUCTION = 4
# Rows a power of two apart compete for one cache set; a block that reads this many at once takes twice as long.
_CROWDED_ROWS = 24
#: Two staged tiles of this size stay in a first-level cache.
NEAR_TILE_BYTES = 8 << 10
# The prices of a staged plan are times for each line of the output, where a copy takes 1. In memory: a point that is
# visited twice, a partial line, the square of the share of a written stretch that one line is, and the root of that
# share of a read stretch.
_AGAIN, _PARTIAL_LINE, _SHORT_WRITE, _SHORT_READ = 0.69, 1.75, 1.25, 0.19
# In cache: each doubling of a tile beyond a near one, more stretches than the prefetchers follow, and a stretch among
# so many that compete for one set, which counts twice if they start at different places in a line.
_DOUBLING, _MANY_STRETCHES, _CROWDED_STRETCH = 0.084, 0.093, 0.11
# Blocks of a tile that cuts an axis with a border are not on the axis's grid, so those near the border test each lane.
_CUT_BORDER = 0.3
# In the core: a block, the start of an innermost loop, an access or a shuffle, an offset from a table, and a load that
# the block's other loads push out of the cache.
_BLOCK, _LOOP, _INSTRUCTION, _LOOKUP, _EVICTED = 0.04, 0.062, 0.0035, 0.003, 0.047
# A first-level cache has this many ways of this many bytes.
_WAYS, _WAY_BYTES = 8, 4096
#: For size-generic kernels, which price their tiles at run time. Each tile and each row costs them more to start.
TILE_PRICES = {
    "again": _AGAIN,
    "partial_line": _PARTIAL_LINE,
    "short_write": 3.0,
    "short_read": _SHORT_READ / 2,
    "crowded_stretch": _CROWDED_STRETCH,
    "doubling": 0.03,
    "many_stretches": _MANY_STRETCHES,
    "near_bytes": NEAR_TILE_BYTES,
}


def _accesses(survey: Survey, access: Access, counts: Counts) -> tuple[int, int]:
    """The instructions that a block needs for an access, and their width."""
    run, stretches = access.run(counts)
    width = min(survey.target.vector_bytes // access.size, MOST_LANES, 1 << run.bit_length() - 1)
    return stretches * -(-run // width), width


def _shuffles(survey: Survey, block: Counts, store_width: int, load_width: int) -> float:
    """For one stored vector: a power of two of sources mix in a network, others by a shuffle and a blend each."""
    steps = [[int(survey.source.steps.get(axis, 0) * lane) for lane in range(n)] for axis, n in block.items()]
    offsets = map(sum, itertools.islice(itertools.product(*steps), store_width))
    sources = len({offset // load_width for offset in offsets})
    return 1.5 * math.log2(sources) if sources & sources - 1 == 0 else 2 * sources - 1


def block_price(survey: Survey, block: Counts) -> float:
    """Instructions for each point."""
    out, source, count = survey.out, survey.source, math.prod(block.values())
    stores, store_width = _accesses(survey, out, block)
    loads, load_width = _accesses(survey, source, {**survey.unrolled, **block})
    work = _STEP + _LOAD * loads + stores * (_STORE + _shuffles(survey, block, store_width, load_width))
    price = (work / count + (out.size + source.size) / _BYTES_PER_INSTRUCTION) * overlap(block)
    # Among blocks of about the same price the smaller wins: it builds faster, and has shorter tails and borders.
    return price * (1 + count / 2048) * (1 + (source.run(block)[1] / _CROWDED_ROWS) ** 2)


def _crowd(access: Access, box: Counts) -> int:
    """The most stretches of a box that fall in one set of the cache."""
    run, across = access.stretch(box)
    starts = np.zeros(1, np.int64)
    for axis in across:
        starts = np.add.outer(starts, np.arange(box[axis]) * (int(access.steps[axis] * access.size) % _WAY_BYTES))
    return int(np.bincount(starts.ravel() % _WAY_BYTES // max(floor_power(run * access.size), LINE)).max())


def _cover(survey: Survey, tile: Counts, halo: int) -> tuple[float, int]:
    """How much more than the nest's points the tiles have, and how many of them write one row of the output."""
    if not halo:
        return overlap(tile), 1
    axis = survey.axes[survey.scratch(tile, LINE).first]
    count = -(-(axis.extent - halo) // (tile[axis] - halo))
    return overlap({**tile, axis: 1}) * count * tile[axis] / axis.extent, count


def tile_price(survey: Survey, tile: Counts, halo: int) -> float:
    out, source, box = survey.out, survey.source, {**survey.unrolled, **tile}
    (cover, sharers), (run, stretches) = _cover(survey, tile, halo), source.run(box)
    written, read = LINE / (out.run(tile)[0] * out.size), LINE / (run * source.size)
    writing = _SHORT_WRITE * written**2
    writing += 0 if is_aligned(survey, out, tile) else _PARTIAL_LINE * written * cover / sharers
    reading = _SHORT_READ * math.sqrt(read)
    if stretches > 2 * _WAYS:
        twice = 1 + any(source.steps[axis] * source.size % LINE for axis in source.stretch(box)[1])
        reading += _MANY_STRETCHES + _CROWDED_STRETCH * read * twice * (_crowd(source, box) > 2 * _WAYS)
    doublings = max(math.log2(math.prod(tile.values()) * out.size / NEAR_TILE_BYTES), 0)
    return _AGAIN * (cover - 1) + writing + reading * min(source.bytes / out.bytes, 1) + _DOUBLING * doublings


def _for_each_line(survey: Survey, tile: Counts, halo: int, trips: Sequence[int], each: float) -> float:
    """For loops round a block that costs `each`, outermost first."""
    innermost = next((count for count in reversed(trips) if count > 1), 1)
    lines = math.prod(tile.values()) * survey.out.size / LINE / _cover(survey, tile, halo)[0]
    return math.prod(trips) * (_BLOCK + _LOOP / innermost + each) / lines


def filling_price(survey: Survey, tile: Counts, halo: int, block: Counts, order: Sequence[int]) -> float:
    box = {**survey.unrolled, **block}
    (stores, store_width), (loads, load_width) = (
        _accesses(survey, survey.out, block),
        _accesses(survey, survey.source, box),
    )
    each = _INSTRUCTION * (loads + stores * (1 + _shuffles(survey, block, store_width, load_width)))
    each += _EVICTED * loads * (_crowd(survey.source, box) > _WAYS)
    sizes, lanes = survey.sizes(tile), survey.sizes(block)
    border = _CUT_BORDER * any(tile[axis] < axis.extent and survey.has_border(axis) for axis in block)
    return border + _for_each_line(survey, tile, halo, [-(-sizes[place] // lanes[place]) for place in order], each)


def turning_price(survey: Survey, tile: Counts, halo: int, turn: Turn) -> float:
    sizes, rows, left = survey.sizes(tile), {}, turn.rows
    for place in turn.written:
        rows[survey.axes[place]], left = min(left, sizes[place]), -(-left // sizes[place])
    side = SQUARE_BYTES // survey.out.size
    shuffles = turn.columns * math.log2(min(turn.rows, side)) * min(turn.rows / side, 1)
    shuffles += turn.rows / 2 * (turn.columns < side)
    each = _INSTRUCTION * (turn.rows + turn.columns + shuffles)
    each += _LOOKUP * (turn.rows * (len(turn.written) > 1) + turn.columns * (len(turn.read) > 1))
    each += _EVICTED * turn.rows * (turn.rows > _WAYS and _crowd(survey.source, rows) > _WAYS)
    trips = turn.trips(sizes)
    return _for_each_line(survey, tile, halo, [trips[place] for place in survey.input_order], each)
