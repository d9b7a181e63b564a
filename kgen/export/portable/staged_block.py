"""Chooses the block of a size-generic kernel whose input and output cross, for a CPU. Its tile is chosen at run time.

The ordinary planner picks the block, for a stand-in: a plain move with the same strides at typical sizes.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kgen import arith, targets
from kgen.arith import TRUE, Term, Var
from kgen.export.strided_storage import SHORT_AXIS, StridedStorage, longest
from kgen.lowering.accesses import slope
from kgen.lowering.nodes import Buffer, Let, Load, Nest, Store, Substitute, points
from kgen.schedule import LINE, AccessAnalysis, RegisterTranspose, StagedPlan
from kgen.schedule.cpu import candidates as cpu
from kgen.schedule.cpu.cost_model import block_cost
from kgen.schedule.cpu.staged import StagedPlanner
from kgen.schedule.cpu.transposes import free_axes, stepping_axes
from kgen.schedule.register_tiles import ranked_blocks

#: The most bytes in a tile.
TILE_BYTES = 64 << 10
#: What a tile costs, in the units of `schedule.cpu.cost_model`. These kernels prefetch one tile ahead, and each tile
#: and each row costs them more to start, so their best tiles are larger.
TILE_COSTS = {
    "again": 0.69,
    "partial_line": 1.75,
    "short_write": 3.0,
    "short_read": 0.095,
    "conflict_run": 0.11,
    "doubling": 0.03,
    "many_runs": 0.093,
    "near_bytes": 8 << 10,
}
_TARGET = replace(targets.CPU, local_bytes=2 * TILE_BYTES)
# Input and output may cross only where rows are long, or only where they are short. Both sizes have many factors.
_SIZES = (240, 48)
# More rows than this would push each other out of the cache at some strides.
_MOST_ROWS = 8
# A stride between lanes is built in if it is a constant up to this in a dense tensor.
_SHORT_STRIDE = 256


@dataclass(frozen=True)
class Run:
    """Lanes that follow memory across these axes, innermost first, as far as the tile and the strides let them."""

    axes: tuple[Var, ...] = ()
    lanes: int = 1


@dataclass(frozen=True)
class StagedBlock:
    """The block that fills the tiles of a portable kernel on a CPU."""

    #: Its axes are in the output's order. It is right where the tensors have `strides`.
    nest: Nest
    strides: dict[Var, int]
    source: Load
    #: The axes as the source has them, outermost first.
    order: tuple[Var, ...]
    #: The axes that do nothing but step through the output and the source.
    free: frozenset[Var]
    #: The lanes of each axis that is in no run.
    lanes: dict[Var, int]
    read: Run
    written: Run
    #: The fewest points that a tile may have on each axis.
    least: dict[Var, int]
    #: A plain interleave gains only if it is large, and this axis ends in part of a line.
    ragged: Var | None


def staging(nest: Nest, storage: StridedStorage) -> StagedBlock | None:
    if (source := _source(nest)) is None:
        return None
    store = nest.stores[0]
    axes = tuple(sorted(nest.axes, key=lambda axis: -slope(storage.typical(store.address), axis)))
    free = stepping_axes(nest, source, arith.grouped(source.address, nest.axes)[0])
    analyses = [analysis for size in _SIZES if (analysis := _stand_in(axes, store, source, storage, size))]
    crossed = [analysis for analysis in analyses if cpu.is_crossed(analysis, ranked_blocks(analysis, block_cost)[0])]
    analysis = next(iter(crossed or analyses), None)
    if analysis is None or (plan := _best_plan(analysis, [axis in free for axis in axes])) is None:
        return None
    lanes = {axis: n for axis, n in zip(axes, plan.lanes) if n > 1}
    cut = [axis for axis, n in lanes.items() if n != axis.length]
    interleaves = len(cut) == 1 < len(lanes) and free == set(axes) and len(analysis.dominant_input.steps) == len(axes)
    is_ragged = interleaves and arith.divisor(cut[0].length) * store.buffer.dtype.itemsize % LINE != 0
    is_backwards = interleaves and slope(storage.typical(source.address), cut[0]) < 0
    if not crossed and not is_ragged and not is_backwards:
        return None
    read = written = Run()
    if plan.transpose:
        runs = _runs(plan.transpose, [analysis.axes.index(axis) for axis in analysis.dominant_input.chain], axes, free)
        lanes = {run.axes[0]: run.lanes for run in runs if len(run.axes) == 1}
        read, written = (run if len(run.axes) > 1 else Run() for run in runs)
    least = lanes | _least(read) | _least(written)
    strides = storage.inner_strides(nest, set(least), _SHORT_STRIDE)
    settled = Substitute(dict(strides))
    source = Load(source.dtype, source.buffer, settled.term(source.address))
    nest = Nest(axes, settled.stores(nest.stores), nest.statements)
    if not (_is_run(source.address, _least(read)) and _is_run(nest.stores[0].address, _least(written))):
        return None
    order = tuple(axes[place] for place in analysis.input_order)
    return StagedBlock(
        nest, strides, source, order, free, lanes, read, written, least, None if crossed or is_backwards else cut[0]
    )


def unclamped(address: Term, axes: tuple[Var, ...]) -> Term:
    """About where an address is, for prefetching ahead: each clamp gives way to its side that moves most."""

    def rule(node: Term) -> Term:
        if isinstance(node, arith.Min | arith.Max | arith.Choice):
            return max(node.args[-2:], key=lambda arm: len(arith.variables(arm).intersection(axes)))
        return node

    return arith.transformed(address, rule)


def _source(nest: Nest) -> Load | None:
    """The heaviest load, if the nest is one plain store of every point, and both addresses have constant strides."""
    store = nest.stores[0]
    is_plain = len(nest.stores) == 1 and store.guard == TRUE and not store.lets and not nest.in_place
    if not is_plain or not nest.loads or nest.reductions or any(isinstance(node, Let) for node in nest.nodes):
        return None
    source = max(nest.loads, key=lambda load: len(load.free.intersection(nest.axes)))
    read, written = (
        set(arith.grouped(term, nest.axes)[0]) for term in (unclamped(source.address, nest.axes), store.address)
    )
    return source if read <= written == set(nest.axes) else None


def _best_plan(analysis: AccessAnalysis, is_free: Sequence[bool]) -> StagedPlan | None:
    free = free_axes(analysis) & set(itertools.compress(analysis.axes, is_free))
    return next(
        StagedPlanner(analysis, True, True, 1, ragged=False).plans(ranked_blocks(analysis, block_cost)[:2], free), None
    )


def _runs(transpose: RegisterTranspose, chain: Sequence[int], axes: Sequence[Var], free: frozenset[Var]) -> list[Run]:
    """A transpose's runs, fitted to extents that may be short. `chain` has the places of the source's axes."""
    rows = min(transpose.rows, _MOST_ROWS)
    read = _shortest(transpose.read, transpose.columns, axes)
    places = {place for place, axis in enumerate(axes) if axis in free}
    written = _extended(
        _shortest(transpose.written, rows, axes), rows, range(len(axes))[::-1], places - set(read), axes
    )
    read = _extended(read, transpose.columns, chain, places - set(written), axes)
    return [Run(tuple(axes[p] for p in run), lanes) for run, lanes in ((read, transpose.columns), (written, rows))]


def _stand_in(
    axes: Sequence[Var], store: Store, source: Load, storage: StridedStorage, size: int
) -> AccessAnalysis | None:
    extents = [arith.constant(storage.typical(axis.length, size)) or 0 for axis in axes]
    if min(extents, default=0) < 2:
        return None
    twins = tuple(arith.counter(axis.name, extent) for axis, extent in zip(axes, extents))

    def moved(buffer: Buffer, address: Term) -> tuple[Buffer, Term]:
        typical = storage.typical(address, size)
        linear = arith.join((twin, round(slope(typical, axis))) for twin, axis in zip(twins, axes))
        return replace(buffer, span=arith.bounds(linear), alignment=LINE), linear

    value = Load(source.dtype, *moved(source.buffer, source.address))
    analysis = AccessAnalysis(Nest(twins, (Store(*moved(store.buffer, store.address), value),)), _TARGET, None)
    return analysis if points(twins) < 1 << 56 and analysis.dense else None


def _is_busy(run: Sequence[int], lanes: int, axes: Sequence[Var]) -> bool:
    """Whether few lanes are lost to stepping back, even if an open axis is short. One long axis saves a table."""
    extents = [longest(axes[place]) for place in run]
    length = math.prod(extents)
    return (
        len(run) == 1
        if extents[-1] > SHORT_AXIS
        else length >= max(0.85 * (arith.ceil_div(length, lanes) * lanes), lanes)
    )


def _shortest(run: Sequence[int], lanes: int, axes: Sequence[Var]) -> Sequence[int]:
    return next((run[:count] for count in range(1, len(run)) if _is_busy(run[:count], lanes, axes)), run)


def _extended(
    run: Sequence[int], lanes: int, chain: Sequence[int], open_to: set[int], axes: Sequence[Var]
) -> list[int]:
    """A run, with the axes that it would go on into if its last were short."""
    following = () if _is_busy(run, lanes, axes) else chain[len(run) :]
    return [*run, *itertools.takewhile(open_to.__contains__, following)]


def _least(run: Run) -> dict[Var, int]:
    """The points of its first axes that give a run its lanes."""
    least: dict[Var, int] = {}
    for axis in run.axes:
        if (count := math.prod(least.values())) < run.lanes:
            least[axis] = min(arith.ceil_div(run.lanes, count), longest(axis))
    return least


def _is_run(address: Term, counts: Mapping[Var, int]) -> bool:
    """Whether these points follow one another in memory, forwards or backwards, at all sizes."""
    steps = arith.grouped(address, counts)[0]
    wanted = [math.prod(list(counts.values())[:place]) for place in range(len(counts))]
    return any([steps.get(axis) for axis in counts] == [sign * step for step in wanted] for sign in (1, -1))
