"""Grows a block into a tile that covers long stretches of both the input and the output."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access
from kgen.powers import floor_power
from kgen.schedule.access_analysis import LINE, SQUARE_BYTES, AccessAnalysis, Counts
from kgen.schedule.cpu.cores import core_of
from kgen.schedule.local_layout import LocalLayout
from kgen.schedule.plans import Shift

#: A load compares only so much of its address with those of the stores before it.
ALIASING_BYTES = 4096
# Enough to pay for a turn, and too few to leave memory idle.
_BATCH_LINES = 8
# No more stretches than this fit the two sets that they may share.
_FEW_RUNS = 16
# Shifting adds a tile to an axis, which hardly counts among this many.
_SHIFTED_TILES = 32
# A tile takes at most this share of the hint of an open axis.
_OPEN_SHARE = 0.625
# A shorter piece of a run does not repay the copy of a line.
_LEAST_SEGMENT_BYTES = 96
# The stores of one turn, to pieces this long, fall in four sets of the cache.
_CONFLICT_SEGMENT_BYTES = 1024


def _balanced(axis: Var, wanted: int, unit: int, is_local: bool) -> int:
    """About `wanted` points of an axis, in whole `unit`s, chosen so that the last tile overlaps little."""
    if axis.is_open and is_local:  # The tile has a fixed size, and should serve lengths well below the hint.
        most = min(wanted, int(axis.hint * _OPEN_SHARE))
        return unit * floor_power(most // unit) if most < wanted else max(round(wanted / unit), 1) * unit
    if wanted * 5 >= axis.hint * 4:
        return axis.hint
    tiles = arith.ceil_div(axis.hint, max(wanted, unit))
    sizes = [arith.ceil_div(axis.hint, count * unit) * unit for count in range(tiles, tiles + tiles // 2 + 1)[:16]]
    # A tile of half the size costs about as much as computing an eighth of the points twice.
    size = min(sizes, key=lambda size: arith.ceil_div(axis.hint, size) * size / axis.hint + (1 - size / sizes[0]) / 4)
    return min(size, axis.hint)


def overlap(box: Counts) -> float:
    """How much more than the nest's points a cover by whole boxes has."""
    return math.prod(arith.ceil_div(axis.hint, size) * size / axis.hint for axis, size in box.items())


def is_whole_blocks(tile: Counts, block: Counts) -> bool:
    """Whether blocks fill a tile. Only on an axis that it has whole may the last be a tail."""
    return all(tile[axis] == axis.length or tile[axis] % lanes == 0 for axis, lanes in block.items())


def along(
    analysis: AccessAnalysis, access: Access, tile: Counts, block: Counts, run_bytes: int, *units: int
) -> dict[Var, int]:
    """The tile, grown until a stretch of `access` has `run_bytes` bytes.

    For a tile in local memory, that is a multiple of the first of `units` that fits.
    """
    grown = dict(tile)
    for axis in access.chain:
        if axis not in analysis.axes:
            continue
        if access.run({**analysis.unrolled, **grown})[0] * access.size >= run_bytes:
            break
        step = access.steps[axis] * access.size
        lanes, wanted = block.get(axis, 1), math.ceil(run_bytes / step)
        wholes = (math.lcm(lanes, unit // math.gcd(unit, max(int(step), 1))) for unit in units)
        size = _balanced(axis, wanted, next((whole for whole in wholes if whole <= wanted), lanes), bool(units))
        grown[axis] = max(grown.get(axis, 1), size)
        if grown[axis] < axis.hint:
            break
    return grown


def filled(
    tile: Counts, block: Counts, axes: Iterable[Var], count: int, unit: int = 1, is_local: bool = False
) -> dict[Var, int]:
    """The tile, grown along `axes` in turn until it has about `count` points, a multiple of `unit` if it can."""
    grown, inner = dict(tile), 1
    for axis in axes:
        others = math.prod(grown.values()) // grown.get(axis, 1)
        if others * grown.get(axis, 1) * 2 > count:
            break
        whole = math.lcm(block.get(axis, 1), unit // math.gcd(unit, inner))
        size = _balanced(axis, count // others, whole if whole <= count // others else block.get(axis, 1), is_local)
        grown[axis] = max(grown.get(axis, 1), size)
        inner *= grown[axis]
    return grown


def is_aligned(analysis: AccessAnalysis, access: Access, tile: Counts) -> bool:
    """Whether every stretch of a tile is whole cache lines."""
    return math.gcd(analysis.alignment(access, tile, True), access.run(tile)[0]) * access.size % LINE == 0


def read_alignment(analysis: AccessAnalysis, tile: Counts) -> int:
    """The bytes, up to a line, that divide where a tile's stretches start and end, if the input starts on a line."""
    source, box = analysis.dominant_input, {**analysis.unrolled, **tile}
    run, across = source.contiguous_run(box)
    steps = (source.step_unit(a) * (1 if a in across else box.get(a, 1) % a.hint) for a in source.steps)
    return math.gcd(LINE, *(int(step * source.size) for step in (run, *steps)))


def shift_of(analysis: AccessAnalysis, tile: Counts) -> Shift | None:
    """The shift, where tiles would read whole lines if the input started on one.

    NumPy's large arrays start 16 bytes into one.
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

    A load that runs on into a line which is not in the nearest cache waits for the streaming stores before it, unless
    that line has been asked for. Whole registers do so even in aligned rows, as NumPy's start 16 bytes into a line.
    """
    source = analysis.dominant_input
    if source.run(block)[1] == 1 or has_set_conflicts(source, tile) or not core_of(analysis.target).likes_touches:
        return 0
    return SQUARE_BYTES if read_alignment(analysis, tile) < SQUARE_BYTES and not is_listed else 2 * SQUARE_BYTES


def segmented(
    analysis: AccessAnalysis, plain: LocalLayout, sizes: Sequence[int], place: int, store_bytes: int
) -> LocalLayout:
    """A CPU's tile, for stores of `store_bytes` that run along the axes from `place` on.

    Stores that straddle lines are slow among streaming ones. So where those axes make up an odd piece of a longer run,
    each piece gets an aligned start, after room for a copy of the line before it. The gaps also part pieces that
    would meet in a few cache sets.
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
    """Whether stretches are a multiple of 2 KiB apart, or nearly, and so meet in the same cache sets."""
    across = access.contiguous_run(box)[1]
    axes = across[:1] + [axis for axis in across[1:] if box[axis] > _FEW_RUNS]
    return any(_is_near_multiple(access.steps[axis] * access.size, 2048) for axis in axes)


def has_4k_aliasing(out: Access, box: Counts) -> bool:
    """Whether neighbouring stretches of the output start in lines whose addresses have the same low bits.

    A load with those bits then seems to depend on several waiting stores, and may take ten times as long.
    """
    across = out.contiguous_run(box)[1]
    return bool(across) and (out.steps[across[0]] * out.size + LINE) % (ALIASING_BYTES // 2) < 2 * LINE


def batch_lines(analysis: AccessAnalysis, tile: Counts) -> int:
    """The lines that are computed between two turns at writing. Rows that look alike each get a turn."""
    row = max(analysis.out.run(tile)[0] * analysis.out.size // LINE, 1)
    return min(row, _BATCH_LINES) if has_4k_aliasing(analysis.out, tile) else _BATCH_LINES


def is_crossing(analysis: AccessAnalysis, within: int, run_bytes: int) -> bool:
    """Whether `within` points taken in the output's order read the input in stretches under `run_bytes` bytes."""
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
