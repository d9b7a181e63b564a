"""Estimates what a block or a tile costs on a CPU. The constants are fitted to timings on an AMD Zen 3."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kgen.arith import Var
from kgen.lowering.accesses import Access
from kgen.plan.lookahead import MOST_STRETCHES
from kgen.plan.plan import Lookahead, Turn
from kgen.plan.scratch import Scratch
from kgen.plan.survey import LINE, MOST_LANES, SQUARE_BYTES, Counts, Survey, floor_power
from kgen.plan.tiles import is_aligned, is_crowded, overlap, read_alignment

# In instructions: stepping to the next block, one load, and one store, of which a core retires few in a cycle.
_STEP, _LOAD, _STORE = 4, 1.5, 4
# Memory delivers about this much in the time of an instruction, so a block much cheaper than that gains little.
_BYTES_PER_INSTRUCTION = 4
# Rows a power of two apart compete for one cache set; a block that reads this many at once takes twice as long.
_CROWDED_ROWS = 24
#: Two staged tiles of this size stay in a first-level cache.
NEAR_TILE_BYTES = 8 << 10
# The prices of a staged plan are times for each line of the output, where a copy takes 1. Writing: a point that is
# visited twice, a partial line, and a stretch among others that are a multiple of 2 KiB apart.
_AGAIN, _PARTIAL_LINE, _CROWDED_WRITE = 0.6, 1.6, 0.82
# If more rows than this are begun before one is continued, its page and its last line are cold by then. The first two
# prices rise by this factor, and the square of the share of a stretch that one line is gets a price.
_WARM_ROWS, _COLD, _SHORT_WRITE = 1024, 1.6, 1.5
# Reading: the root of that share of a fetched stretch, and a line that has left its crowded set when the next tile
# wants the rest of it.
_SHORT_READ, _LOST_LINE = 0.3, 0.16
# The share itself of a stretch that starts at any byte, stretches that take turns over their number (a few make narrow
# bands), and more stretches than are worth lengthening.
_RAGGED_READ, _IN_TURNS, _MANY_STRETCHES = 0.031, 1.5, 0.087
# In the first-level cache: each doubling of what a tile touches, up to where none of it stays.
_DOUBLING, _LEAST_TOUCHED, _MOST_DOUBLINGS = 0.17, 8 << 10, 3
# In the second-level cache: each doubling beyond this much, and so much input that waits for its turn.
_FAR_BYTES = 128 << 10
_FAR_DOUBLING, _WAITING = 0.19, 0.13
# Blocks of a tile that cuts an axis with a border are not on the axis's grid, so those near the border test each lane.
_CUT_BORDER = 0.3
# In the core: a tile, a load, a store, a shuffle of a transpose and any other, and a line that spills from registers.
_TILE, _TILE_LOAD, _TILE_STORE, _INTERLEAVE, _SHUFFLE, _SPILLED = 12, 0.012, 0.03, 0.003, 0.004, 0.25
# A line's worth of loads that may straddle lines, and one store of a whole register that may.
_SPLIT_LOADS, _SPLIT_STORE = 0.054, 0.08
# A load among rows that fill a set of the cache, and for each further set's worth.
_FULL_SET, _EVICTED = 0.018, 0.1
# A first-level cache has this many ways of this many bytes.
_WAYS, _WAY_BYTES = 8, 4096
_REGISTERS = 16


class _Work(NamedTuple):
    """Of one block."""

    #: The box that it reads.
    rows: Counts
    loads: int
    loaded_bytes: int
    #: The axes that lead from one of its stores to another.
    across: Sequence[Var]
    stores: int
    store_bytes: int
    #: A price.
    shuffling: float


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


def _writing_price(survey: Survey, tile: Counts, halo: int) -> float:
    out, first, order = survey.out, survey.scratch(tile, LINE).first, survey.input_order
    (cover, sharers), written = _cover(survey, tile, halo), LINE / (out.run(tile)[0] * out.size)
    price = _AGAIN * (cover - 1) + (0 if is_aligned(survey, out, tile) else _PARTIAL_LINE * written * cover / sharers)
    if math.prod(survey.axes[place].extent for place in order[order.index(first) :] if place < first) > _WARM_ROWS:
        price = _COLD * price + _SHORT_WRITE * written**2
    return price + _CROWDED_WRITE * written * is_crowded(out, tile)


def tile_price(survey: Survey, tile: Counts, halo: int, ahead: Lookahead) -> float:
    out, source, box = survey.out, survey.source, {**survey.unrolled, **tile}
    run, stretches = source.run({**survey.unrolled, **dict(zip(survey.axes, ahead.unit))})
    fetched, read = run * ahead.count * source.size, source.run(box)[0] * source.size
    reading = _SHORT_READ * math.sqrt(LINE / fetched)
    reading += _LOST_LINE * (LINE / read - 1) if read < LINE and _crowd(source, box) > _WAYS else 0
    aligned = read_alignment(survey, tile)
    reading += _RAGGED_READ * LINE / read * (aligned < SQUARE_BYTES) + _IN_TURNS / stretches * (ahead.count > 1)
    reading += _MANY_STRETCHES * (stretches > MOST_STRETCHES)

    size, share = math.prod(tile.values()) * out.size, min(source.bytes / out.bytes, 1)
    touched = size * (2 + share * (1 + (LINE - aligned) / read))
    caches = _DOUBLING * min(_doublings(touched, _LEAST_TOUCHED), _MOST_DOUBLINGS)
    caches += _FAR_DOUBLING * _doublings(touched, _FAR_BYTES) + _WAITING * fetched * stretches / _FAR_BYTES
    return _writing_price(survey, tile, halo) + reading * share + caches + _TILE * LINE / size


def _doublings(size: float, least: int) -> float:
    return max(math.log2(size / least), 0)


def _blocks_price(survey: Survey, tile: Counts, halo: int, scratch: Scratch, count: int, work: _Work) -> float:
    size, crowd = survey.out.size, _crowd(survey.source, work.rows)
    load = _TILE_LOAD + _FULL_SET * (crowd == _WAYS) + _EVICTED * max(crowd / _WAYS - 1, 0)
    is_uneven = any(scratch.strides[survey.axes.index(axis)] * size % work.store_bytes for axis in work.across)
    store = _TILE_STORE + _SPLIT_STORE * (is_uneven and work.store_bytes > SQUARE_BYTES)
    each = load * work.loads + store * work.stores + work.shuffling
    each += _SPLIT_LOADS * work.loaded_bytes / LINE * (read_alignment(survey, tile) < SQUARE_BYTES)
    each += _SPILLED * max(work.loaded_bytes - _REGISTERS * survey.target.vector_bytes, 0) / LINE
    joins = (2 * (_TILE_LOAD + _TILE_STORE) + _SPLIT_STORE) / scratch.piece if scratch.piece else 0
    return (count * each / math.prod(tile.values()) + joins) * _cover(survey, tile, halo)[0] * LINE / size


def filling_price(survey: Survey, tile: Counts, halo: int, block: Counts, scratch: Scratch) -> float:
    out, source, box = survey.out, survey.source, {**survey.unrolled, **block}
    (stores, store_width), (loads, load_width) = _accesses(survey, out, block), _accesses(survey, source, box)
    shuffling = _SHUFFLE * stores * _shuffles(survey, block, store_width, load_width)
    loaded_bytes = loads * load_width * source.size
    work = _Work(box, loads, loaded_bytes, out.stretch(block)[1], stores, store_width * out.size, shuffling)
    count = math.prod(-(-size // lanes) for size, lanes in zip(survey.sizes(tile), survey.sizes(block)))
    border = _CUT_BORDER * any(tile[axis] < axis.extent and survey.has_border(axis) for axis in block)
    return border + _blocks_price(survey, tile, halo, scratch, count, work)


def turning_price(survey: Survey, tile: Counts, halo: int, turn: Turn, scratch: Scratch) -> float:
    sizes, rows, left = survey.sizes(tile), {}, turn.rows
    for place in turn.written:
        rows[survey.axes[place]], left = min(left, sizes[place]), -(-left // sizes[place])
    size = survey.out.size
    side, total = SQUARE_BYTES // size, turn.columns * turn.rows * size
    registers = total / (survey.target.vector_bytes if max(turn.columns, turn.rows) > side else SQUARE_BYTES)
    shuffles = registers * math.log2(min(turn.rows, side)) + turn.rows / 2 * (turn.columns < side)
    across = [survey.axes[turn.read[0]]]
    work = _Work(rows, turn.rows, total, across, turn.columns, turn.rows * size, _INTERLEAVE * shuffles)
    return _blocks_price(survey, tile, halo, scratch, math.prod(turn.trips(sizes)), work)
