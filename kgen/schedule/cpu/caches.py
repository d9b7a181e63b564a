"""How a tile meets a CPU's caches: alignment to lines, set conflicts and 4K aliasing, and the remedies for each."""

from __future__ import annotations

import math
from collections.abc import Sequence

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access
from kgen.powers import floor_power
from kgen.schedule.access_analysis import LINE, SQUARE_BYTES, AccessAnalysis, Counts
from kgen.schedule.cpu.cores import core_of
from kgen.schedule.local_layout import LocalLayout
from kgen.schedule.plans import Shift
from kgen.schedule.tiles import filled

#: A load compares only so much of its address with those of the stores before it.
ALIASING_BYTES = 4096
# Enough to pay for a share of prefetching and write-back, and too few to leave memory idle.
_BATCH_LINES = 8
# No more runs than this fit the two sets that they may share.
_FEW_RUNS = 16
# Shifting adds a tile to an axis, which hardly counts among this many.
_SHIFTED_TILES = 32
# A shorter segment of a run does not repay the copy of a line.
_LEAST_SEGMENT_BYTES = 96
# The stores of one transpose, to segments this long, fall in four sets of the cache.
_CONFLICT_SEGMENT_BYTES = 1024


def is_aligned(analysis: AccessAnalysis, access: Access, tile: Counts) -> bool:
    """Whether every run of a tile is whole cache lines."""
    return math.gcd(analysis.alignment(access, tile, True), access.run(tile)[0]) * access.size % LINE == 0


def read_alignment(analysis: AccessAnalysis, tile: Counts) -> int:
    """The bytes, up to a line, that divide where a tile's runs start and end, if the input starts on a line."""
    source, box = analysis.dominant_input, {**analysis.unrolled, **tile}
    run, across = source.contiguous_run(box)
    steps = (source.step_unit(a) * (1 if a in across else box.get(a, 1) % a.hint) for a in source.steps)
    return math.gcd(LINE, *(int(step * source.size) for step in (run, *steps)))


def shift_of(analysis: AccessAnalysis, tile: Counts) -> Shift | None:
    """The shift, where tiles would read whole lines if the input started on one.

    A tile one line wide would otherwise read every line twice. NumPy's large arrays start 16 bytes into one.
    """
    source, aligned = analysis.dominant_input, read_alignment(analysis, tile)
    axis = next((axis for axis in source.chain if tile.get(axis, 1) < axis.hint), None)
    if axis not in analysis.axes[: analysis.local_layout(tile, LINE).first] or analysis.has_border(axis):
        return None
    step = arith.coefficient(source.address, axis) * source.size
    pays = aligned >= LINE // 2 and axis.hint >= _SHIFTED_TILES * tile.get(axis, 1)
    is_possible = 0 < step < aligned and aligned % step == 0
    return Shift(analysis.axes.index(axis), aligned // step) if pays and is_possible else None


def touch_bytes(analysis: AccessAnalysis, tile: Counts, block: Counts, is_listed: bool) -> int:
    """The narrowest loads of a block that are worth a touch, or 0. Its rows may be `listed` in a table.

    A load that runs on into a line which is not in the nearest cache waits for the non-temporal stores before it,
    unless that line has been asked for. Whole registers do so even in aligned rows, as NumPy's start 16 bytes into a
    line.
    """
    source = analysis.dominant_input
    if source.run(block)[1] == 1 or has_set_conflicts(source, tile) or not core_of(analysis.target).likes_touches:
        return 0
    return SQUARE_BYTES if read_alignment(analysis, tile) < SQUARE_BYTES and not is_listed else 2 * SQUARE_BYTES


def segmented(
    analysis: AccessAnalysis, plain: LocalLayout, sizes: Sequence[int], place: int, store_bytes: int
) -> LocalLayout:
    """A CPU's tile, for stores of `store_bytes` that run along the axes from `place` on.

    Stores that straddle lines are slow among non-temporal ones. So where those axes make up an odd segment of a longer
    run, each segment gets an aligned start, after room for a copy of the line before it. The gaps also part segments
    that would meet in a few cache sets.
    """
    size = analysis.out.size
    segment = math.prod(sizes[place:]) * size
    if not core_of(analysis.target).likes_segments and not _is_near_multiple(segment, _CONFLICT_SEGMENT_BYTES):
        return plain
    if segment == plain.run * size or place < plain.first or segment < _LEAST_SEGMENT_BYTES:
        return plain
    if store_bytes < SQUARE_BYTES or segment % min(floor_power(store_bytes), LINE // 2) == 0:
        return plain
    return plain.in_segments(sizes, place, (LINE + -segment % (LINE // 2)) // size, LINE // size)


def _is_near_multiple(distance: float, of: int) -> bool:
    return (distance + 8) % of <= 16


def has_set_conflicts(access: Access, box: Counts) -> bool:
    """Whether runs are a multiple of 2 KiB apart, or nearly, and so meet in the same cache sets."""
    across = access.contiguous_run(box)[1]
    axes = across[:1] + [axis for axis in across[1:] if box[axis] > _FEW_RUNS]
    return any(_is_near_multiple(access.steps[axis] * access.size, 2048) for axis in axes)


def has_4k_aliasing(out: Access, box: Counts) -> bool:
    """Whether neighbouring runs of the output start in lines whose addresses have the same low bits.

    A load with those bits then seems to depend on several waiting stores, and may take ten times as long.
    """
    across = out.contiguous_run(box)[1]
    return bool(across) and (out.steps[across[0]] * out.size + LINE) % (ALIASING_BYTES // 2) < 2 * LINE


def batch_lines(analysis: AccessAnalysis, tile: Counts) -> int:
    """The lines that are computed between two shares of write-back. Rows with 4K aliasing go one at a time."""
    row = max(analysis.out.run(tile)[0] * analysis.out.size // LINE, 1)
    return min(row, _BATCH_LINES) if has_4k_aliasing(analysis.out, tile) else _BATCH_LINES


def is_crossing(analysis: AccessAnalysis, within: int, run_bytes: int) -> bool:
    """Whether `within` points taken in the output's order read the input in runs under `run_bytes` bytes."""
    source = analysis.dominant_input
    if source is analysis.out or not source.chain:
        return False
    tile = filled({}, {}, reversed(analysis.axes), within)
    reduced = {axis: axis.hint for axis in source.chain if axis not in analysis.axes}
    best = source.run({axis: axis.hint for axis in source.chain})[0]
    return source.run({**reduced, **tile})[0] < min(best, run_bytes // source.size)


def halo_of(analysis: AccessAnalysis, tile: Counts) -> tuple[Var, int]:
    """The axis on which a tile's rows end, and how many of its points hold a cache line."""
    local_layout = analysis.local_layout(tile, LINE)
    return analysis.axes[local_layout.first], arith.ceil_div(
        LINE, local_layout.strides[local_layout.first] * analysis.out.size
    )


def with_halo(analysis: AccessAnalysis, tile: Counts, block: Counts) -> tuple[dict[Var, int], int] | None:
    """A like tile whose rows share a cache line with the next tile's, and the points that they share."""
    axis, halo = halo_of(analysis, tile)
    size, lanes = tile.get(axis, 1), block.get(axis, 1)
    if size < 3 * halo or size + halo >= axis.hint:
        return None
    advance = size if axis.is_open else arith.ceil_div(axis.hint - halo, arith.ceil_div(axis.hint - halo, size))
    size = arith.ceil_div(advance + halo, lanes) * lanes
    return ({**tile, axis: size}, halo) if size < axis.hint else None
