"""Chooses the block of a size-generic kernel whose input and output cross, for a CPU. Its tile is chosen at run time.

The ordinary planner picks the block, for a stand-in: a plain move with the same strides at typical sizes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from kgen import arith, target
from kgen.arith import TRUE, Term, Var
from kgen.bind.intervals import grouped
from kgen.generic.space import Space
from kgen.lowering.accesses import slope
from kgen.lowering.nodes import Buffer, Let, Load, Nest, Store, Substitute, points
from kgen.plan import LINE, Plan, Survey, cpu, cpu_staged
from kgen.plan.blocks import ranked_blocks
from kgen.plan.cpu_prices import block_price
from kgen.plan.turns import free_axes

#: The most bytes in a tile.
TILE_BYTES = 64 << 10
_TARGET = replace(target.CPU, local_bytes=2 * TILE_BYTES)
# Input and output may cross only where rows are long, or only where they are short. Both sizes have many factors.
_SIZES = (240, 48)
# More rows than this would push each other out of the cache at some strides.
_MOST_ROWS = 8
_SHORT_AXIS = 16
# A stride between lanes is built in if it is a constant up to this in a dense tensor.
_SHORT_STRIDE = 256


@dataclass(frozen=True)
class Run:
    """Lanes that follow memory across these axes, innermost first, as far as the tile and the strides let them."""

    axes: tuple[Var, ...] = ()
    lanes: int = 1


@dataclass(frozen=True)
class Staging:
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


def staging(nest: Nest, space: Space) -> Staging | None:
    store = nest.stores[0]
    plain = len(nest.stores) == 1 and store.guard == TRUE and not store.lets and not nest.in_place
    if not plain or not nest.loads or nest.reductions or any(isinstance(node, Let) for node in nest.nodes):
        return None
    if set(grouped(store.address, nest.axes)[0]) != set(nest.axes):
        return None
    axes = tuple(sorted(nest.axes, key=lambda axis: -slope(space.typical(store.address), axis)))
    number = max(range(len(nest.loads)), key=lambda n: len(nest.loads[n].free.intersection(axes)))
    source = nest.loads[number]
    free = _free(nest, source)
    if (found := next(filter(None, (_planned(axes, store, source, free, space, n) for n in _SIZES)), None)) is None:
        return None
    survey, plan = found
    lanes = {axis: n for axis, n in zip(axes, plan.lanes) if n > 1}
    read, written = Run(), Run()
    if turn := plan.turn:
        chain = [survey.axes.index(axis) for axis in survey.source.chain]
        inward = _shortest(turn.read, turn.columns, axes)
        rows = min(turn.rows, _MOST_ROWS)
        outward = _extended(_shortest(turn.written, rows, axes), range(len(axes))[::-1], inward, axes, free)
        inward = _extended(inward, chain, outward, axes, free)
        runs = [Run(tuple(axes[p] for p in places), n) for places, n in ((inward, turn.columns), (outward, rows))]
        lanes = {run.axes[0]: run.lanes for run in runs if len(run.axes) == 1}
        read, written = (run if len(run.axes) > 1 else Run() for run in runs)
    least = lanes | _least(read) | _least(written)
    strides = space.inner_strides(nest, set(least), _SHORT_STRIDE)
    settled = Substitute(dict(strides))
    source = settled.node(source)  # type: ignore[assignment]
    nest = Nest(axes, settled.stores(nest.stores), nest.statements)
    if not (_is_run(source.address, _least(read)) and _is_run(nest.stores[0].address, _least(written))):
        return None
    return Staging(nest, strides, source, tuple(axes[p] for p in survey.input_order), free, lanes, read, written, least)


def _free(nest: Nest, source: Load) -> frozenset[Var]:
    others = [term for node in nest.nodes if node is not source for term in node.terms]
    others += [atom for atom in grouped(source.address, nest.axes)[0] if not isinstance(atom, Var)]
    return frozenset(nest.axes).difference(*map(arith.variables, others))


def _planned(
    axes: Sequence[Var], store: Store, source: Load, free: frozenset[Var], space: Space, size: int
) -> tuple[Survey, Plan] | None:
    """The stand-in's best staged plan, if its input and output cross."""
    extents = [arith.constant(space.typical(space.extents[axis], size)) or 0 for axis in axes]
    if min(extents, default=0) < 2:
        return None
    twins = tuple(arith.counter(axis.name, extent) for axis, extent in zip(axes, extents))

    def moved(buffer: Buffer, address: Term) -> tuple[Buffer, Term]:
        typical = space.typical(address, size)
        linear = arith.join((twin, round(slope(typical, axis))) for twin, axis in zip(twins, axes))
        return replace(buffer, span=arith.bounds(linear), alignment=LINE), linear

    value = Load(source.dtype, *moved(source.buffer, source.address))
    survey = Survey(Nest(twins, (Store(*moved(store.buffer, store.address), value),)), _TARGET, None)
    blocks = ranked_blocks(survey, block_price)[:2]
    if points(twins) >= 1 << 56 or not survey.dense or not cpu.is_crossed(survey, blocks[0]):
        return None
    own = free_axes(survey) & {twin for twin, axis in zip(twins, axes) if axis in free}
    plan = next(cpu_staged.staged(survey, blocks, own, True, True, 1), None)
    return None if plan is None else (survey, plan)


def _shortest(run: Sequence[int], lanes: int, axes: Sequence[Var]) -> Sequence[int]:
    """As little of a run as keeps its lanes busy."""
    heads = (run[:count] for count in range(1, len(run)))
    lengths = ((head, points(axes[place] for place in head)) for head in heads)
    return next((head for head, n in lengths if n >= 0.85 * (-(-n // lanes) * lanes) and n >= lanes), run)


def _extended(
    run: Sequence[int], chain: Sequence[int], taken: Sequence[int], axes: Sequence[Var], free: frozenset[Var]
) -> list[int]:
    """A run, with the axes that it would go on into if its last were short. One long axis needs no table."""
    places = list(run)
    for place in chain[len(run) :] if len(run) > 1 or axes[run[0]].extent <= _SHORT_AXIS else ():
        if place in taken or axes[place] not in free:
            break
        places.append(place)
    return places


def _least(run: Run) -> dict[Var, int]:
    """The points of its first axes that give a run its lanes."""
    least: dict[Var, int] = {}
    for axis in run.axes:
        if (count := math.prod(least.values())) < run.lanes:
            least[axis] = min(-(-run.lanes // count), axis.extent)
    return least


def _is_run(address: Term, counts: Mapping[Var, int]) -> bool:
    """Whether these points follow one another in memory, forwards or backwards, at all sizes."""
    steps = grouped(address, counts)[0]
    wanted = [math.prod(list(counts.values())[:place]) for place in range(len(counts))]
    return any([steps.get(axis) for axis in counts] == [sign * step for step in wanted] for sign in (1, -1))
