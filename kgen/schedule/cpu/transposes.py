"""In-register transposes from a run of the input to a run of the output, however many axes each run crosses.

Such a block is a full square even where the axes are short or odd. It finds its rows through tables.

Where both runs want the same axis, one of them stays short, such as 12 bytes. It then moves in one access with spare
lanes. Those of a store fall on what is stored later, or on padding. A tile whose loads would leave the tensor is
computed point by point.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

from kgen import arith
from kgen.arith import Var
from kgen.lowering.nests import Nest
from kgen.lowering.nodes import Load
from kgen.powers import floor_power
from kgen.schedule.access_analysis import LINE, MOST_LANES, SQUARE_BYTES, AccessAnalysis, Counts
from kgen.schedule.cpu.caches import has_set_conflicts
from kgen.schedule.plans import RegisterTranspose

# No CPU has the registers to transpose more.
_MOST_BYTES = 1024


def free_axes(analysis: AccessAnalysis) -> frozenset[Var]:
    """The axes that do nothing but step through the output and the heaviest input."""
    nest, source = analysis.nest, analysis.dominant_input
    if not analysis.dense or not analysis.is_predictable or nest.reductions or analysis.forced:
        return frozenset()
    own = Load(source.buffer.dtype, source.buffer, source.address)
    return stepping_axes(nest, own, arith.strides(source.address))


def stepping_axes(nest: Nest, source: Load, atoms: Iterable[arith.Term]) -> frozenset[Var]:
    """The axes that no other value uses, and that stand alone among the `atoms` of the source's address."""
    others = [term for node in nest.nodes if node is not source for term in node.terms]
    others += [atom for atom in atoms if not isinstance(atom, Var)]
    return frozenset(nest.axes).difference(*map(arith.variables, others))


def transposes(analysis: AccessAnalysis, free: frozenset[Var], tile: Counts) -> Iterator[RegisterTranspose]:
    """The ways to share a tile's axes between the two runs, with the widest lanes and some narrower ones."""
    read = _run(analysis.dominant_input.address, analysis.dominant_input.chain, free, tile)
    written = _run(analysis.out.address, analysis.out.chain, free, tile)
    size = max(analysis.dominant_input.size, analysis.out.size)
    register, two_squares = analysis.target.vector_bytes // size, 2 * SQUARE_BYTES // size
    widths = min(register, two_squares), min(register, max(two_squares, MOST_LANES))
    # Among rows with set conflicts a line is gone before the next block wants the rest of it.
    widest = (
        register
        if analysis.target.vector_bytes == LINE and has_set_conflicts(analysis.dominant_input, tile)
        else widths[1]
    )
    for first, second in itertools.product(_heads(read), _heads(written)):
        if set(first).isdisjoint(second):
            wide, tall = (math.prod(tile[axis] for axis in axes) for axes in (first, second))
            lengths = floor_power(wide), floor_power(tall)
            columns, rows = ([min(pair) // part for part in (1, 2, 4)] for pair in zip(lengths, widths))
            if wide < min(register, MOST_LANES) and _may_read_on(analysis):
                columns.append(wide)
            if tall < widths[1] and _may_write_on(analysis, tile, second):
                rows.append(tall)
            places = [tuple(map(analysis.axes.index, axes)) for axes in (first, second)]
            for lanes in itertools.product(dict.fromkeys([min(lengths[0], widest), *columns]), dict.fromkeys(rows)):
                transpose = RegisterTranspose(places[0], places[1], *lanes)
                if min(lanes) > 1 and transpose.loaded * transpose.stored * size <= _MOST_BYTES:
                    yield transpose


def _may_read_on(analysis: AccessAnalysis) -> bool:
    """Whether loads may pass the end of a run: the few tiles in which they would leave the input can be told apart."""
    return analysis.dominant_input.is_affine and not any(map(analysis.has_border, analysis.axes))


def _may_write_on(analysis: AccessAnalysis, tile: Counts, run: Sequence[Var]) -> bool:
    """Whether stores may pass the end of a run: what follows it in a row of the tile is always stored later."""
    others = range(analysis.local_layout(tile, LINE).first, len(analysis.axes))
    visited = [n for n in analysis.input_order if n in others and tile.get(analysis.axes[n], 1) > 1]
    return all(a < b for a, b in itertools.pairwise(n for n in visited if analysis.axes[n] not in run))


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
