"""Blocks that turn a run of the input into a run of the output, however many axes each run crosses.

Such a block is a full square even where the axes are short or odd. It finds its rows through tables.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from kgen import arith
from kgen.arith import Var
from kgen.lowering.nodes import Load, Nest
from kgen.plan.plan import Turn
from kgen.plan.survey import LINE, MOST_LANES, SQUARE_BYTES, Counts, Survey
from kgen.plan.tiles import is_crowded
from kgen.powers import floor_power

# No CPU has the registers to turn more.
_MOST_BYTES = 1024


def free_axes(survey: Survey) -> frozenset[Var]:
    """The axes that do nothing but step through the output and the heaviest input."""
    nest, source = survey.nest, survey.source
    if not survey.dense or not survey.is_predictable or nest.reductions or survey.forced:
        return frozenset()
    own = Load(source.buffer.dtype, source.buffer, source.address)
    return stepping_axes(nest, own, arith.strides(source.address))


def stepping_axes(nest: Nest, source: Load, atoms: Iterable[arith.Term]) -> frozenset[Var]:
    """The axes that no other value uses, and that stand alone among the `atoms` of the source's address."""
    others = [term for node in nest.nodes if node is not source for term in node.terms]
    others += [atom for atom in atoms if not isinstance(atom, Var)]
    return frozenset(nest.axes).difference(*map(arith.variables, others))


def turns(survey: Survey, free: frozenset[Var], tile: Counts) -> Iterator[Turn]:
    """The ways to share a tile's axes between the two runs, with the widest lanes and some narrower ones."""
    read = _run(survey.source.address, survey.source.chain, free, tile)
    written = _run(survey.out.address, survey.out.chain, free, tile)
    size = max(survey.source.size, survey.out.size)
    register, two_squares = survey.target.vector_bytes // size, 2 * SQUARE_BYTES // size
    widths = min(register, two_squares), min(register, max(two_squares, MOST_LANES))
    # Among crowded rows a line is gone before the next block wants the rest of it.
    widest = register if survey.target.vector_bytes == LINE and is_crowded(survey.source, tile) else widths[1]
    for first, second in itertools.product(_heads(read), _heads(written)):
        if set(first).isdisjoint(second):
            wide, tall = (math.prod(tile[axis] for axis in axes) for axes in (first, second))
            lengths = floor_power(wide), floor_power(tall)
            columns, rows = ([min(pair) // part for part in (1, 2, 4)] for pair in zip(lengths, widths))
            if wide < min(register, MOST_LANES) and _may_read_on(survey):
                columns.append(wide)
            if tall < widths[1] and _may_write_on(survey, tile, second):
                rows.append(tall)
            places = [tuple(map(survey.axes.index, axes)) for axes in (first, second)]
            for lanes in itertools.product(dict.fromkeys([min(lengths[0], widest), *columns]), dict.fromkeys(rows)):
                turn = Turn(places[0], places[1], *lanes)
                if min(lanes) > 1 and turn.loaded * turn.stored * size <= _MOST_BYTES:
                    yield turn


def _may_read_on(survey: Survey) -> bool:
    """Whether loads may pass the end of a run: the few tiles in which they would leave the input can be told apart."""
    return survey.source.is_affine and not any(map(survey.has_border, survey.axes))


def _may_write_on(survey: Survey, tile: Counts, run: Sequence[Var]) -> bool:
    """Whether stores may pass the end of a run: what follows it in a row of the tile is always stored later."""
    others = range(survey.scratch(tile, LINE).first, len(survey.axes))
    visited = [n for n in survey.input_order if n in others and tile.get(survey.axes[n], 1) > 1]
    return all(a < b for a, b in itertools.pairwise(n for n in visited if survey.axes[n] not in run))


def _heads(axes: Sequence[Var]) -> list[Sequence[Var]]:
    return [axes[:count] for count in range(1, len(axes) + 1)]


def _run(address: arith.Term, chain: Sequence[Var], free: frozenset[Var], tile: Counts) -> list[Var]:
    """The axes along which a tile's elements follow one another, forwards or backwards, innermost first."""
    run: list[Var] = []
    step = arith.coefficient(address, chain[0]) if chain else 0
    for axis in chain if abs(step) == 1 else ():
        if axis not in free or tile.get(axis, 1) == 1 or arith.coefficient(address, axis) != step:
            break
        run.append(axis)
        step *= tile[axis]
    return run
