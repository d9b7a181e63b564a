"""Grows a block into a tile that covers long runs of both the input and the output."""

from __future__ import annotations

import math
from collections.abc import Iterable

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access
from kgen.powers import floor_power
from kgen.schedule.access_analysis import AccessAnalysis, Counts

# A tile takes at most this share of the hint of an open axis.
_OPEN_SHARE = 0.625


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
    """The tile, grown until a run of `access` has `run_bytes` bytes.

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
