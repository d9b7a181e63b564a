"""Gives each axis of a size-generic nest its part, going by how dense tensors of the example sizes lie in memory."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from kgen import arith
from kgen.arith import Term, Var
from kgen.export.portable.merging import Merged, merged
from kgen.export.strided_storage import StridedStorage, most_points
from kgen.lowering.accesses import slope
from kgen.lowering.nodes import Nest, Reduce, walk

# Short axes of fixed length are taken whole into a block, up to this many points, such as a 3x3 window or 12 = 2*2*3.
_MOST_WHOLE = 12
# A reduction of up to so many points is unrolled.
UNROLLED = 32


def is_unrolled(node: Reduce) -> bool:
    """The points of reductions inside it count too, as each would be written out again."""
    return most_points(axis for inner in walk(node) if isinstance(inner, Reduce) for axis in inner.axes) <= UNROLLED


@dataclass(frozen=True)
class Schedule:
    """The part that each axis of a nest has in a portable kernel."""

    forms: Merged
    #: The axes of the grid's first two dimensions. Vectors run along `x`.
    x: Var | None
    y: Var | None
    #: The axes of its third, outermost first.
    outer: tuple[Var, ...]
    #: Short axes that lie between `x` and `y` in the output, which each work-item loops over.
    inner: tuple[Var, ...]
    #: Short axes that every block covers.
    whole: tuple[Var, ...]
    #: The input runs along `y`, so blocks are squares that are transposed in registers.
    transposes: bool
    #: Positions along `x` take divisions, so each block works them out once and then sweeps down several rows.
    sweeps: bool
    #: The input runs along this axis of a reduction, so the vectors do too, and not along `x`.
    reduced: Var | None
    #: The strides that the vector code counts on.
    strides: dict[Var, int]

    @property
    def walks_columns(self) -> bool:
        """Whether each vector is a long reduction down the input's columns."""
        is_long = not all(map(is_unrolled, self.nest.reductions))
        return is_long and self.x is not None and self.reduced is None

    @property
    def nest(self) -> Nest:
        return self.forms.general


def schedule(nest: Nest, storage: StridedStorage) -> Schedule:
    forms = merged(nest, storage, lambda address, axes: list(_steps(address, axes, storage)))
    nest = forms.straight
    reduced = [axis for node in nest.reductions for axis in node.axes]
    every = (*nest.axes, *reduced)
    written = _steps(nest.stores[0].address, nest.axes, storage)
    order = sorted(nest.axes, key=lambda axis: (written.get(axis, math.inf), -nest.axes.index(axis)))
    read = max((_steps(load.address, every, storage) for load in nest.loads), key=len, default={})
    whole: list[Var] = []

    def take(axes: Sequence[Var], limit: int = _MOST_WHOLE) -> list[Var]:
        """Takes the short ones at the head of some axes, and gives back the rest."""
        rest = [axis for axis in axes if axis not in whole]
        while rest and rest[0] in order and most_points((*whole, rest[0])) <= limit and len(whole) < len(order) - 1:
            whole.append(rest.pop(0))
        return rest

    x = next(iter(take(order)), None)
    looped = [axis for node in nest.reductions if not is_unrolled(node) for axis in node.axes]
    along = next(iter(take([axis for axis in read if axis in order or axis in looped])), None)
    if x in whole:
        whole.remove(x)
    for axis in order:
        if whole and read and axis not in read and axis != x:
            take([axis], 4)
    rest = [axis for axis in order if axis != x and axis not in whole]
    transposes = (
        along in rest and not whole and not reduced and x in read and read[x] > 16 and _is_plain(nest, x, storage)
    )
    inner: list[Var] = []
    while not transposes and len(rest) > 1 and most_points((*inner, rest[0])) <= _MOST_WHOLE:
        inner.insert(0, rest.pop(0))
    y = along if transposes else next(iter(rest), None)
    outer = tuple(axis for axis in reversed(rest) if axis != y)
    across = along if along in looped and not whole else None
    lanes = {*whole, across or x, y if transposes else None, *(axis for axis in reduced if axis not in looped)}
    sweeps = not (transposes or inner or looped or nest.in_place) and _is_costly(nest, x, y)
    whole.sort(key=order.index, reverse=True)
    return Schedule(
        forms,
        x,
        y,
        outer,
        tuple(inner),
        tuple(whole),
        transposes,
        sweeps,
        across,
        storage.inner_strides(nest, lanes, _MOST_WHOLE),
    )


def _is_costly(nest: Nest, x: Var | None, y: Var | None) -> bool:
    """Whether an address divides `x`, and no test or clamp has both axes."""
    divided = (n for load in nest.loads for n in arith.subterms(load.address) if isinstance(n, arith.FloorDiv))
    nodes = (node for term in nest.terms for node in arith.subterms(term) if isinstance(node, arith.TermNode))
    is_mixed = any({x, y} <= arith.variables(node) for node in nodes if not isinstance(node, arith.AllOf | arith.AnyOf))
    return y is not None and any(x in arith.variables(node) for node in divided) and not is_mixed


def _is_plain(nest: Nest, x: Var, storage: StridedStorage) -> bool:
    """Whether the nest stores every point, to another tensor, in rows that have no gaps along `x`."""
    (store,), strides = nest.stores, storage.inner_strides(nest, {x}, _MOST_WHOLE)
    address = arith.substitute(store.address, strides)
    factors = (factor for atom in arith.split(address)[0] for factor in arith.factors(atom))
    steps = arith.grouped(address, nest.axes)[0]
    linear = all(isinstance(factor, Var) for factor in factors) and set(steps) == set(nest.axes)
    return linear and steps[x] == 1 and store.guard == arith.TRUE and not nest.in_place


def _steps(address: Term, axes: Sequence[Var], storage: StridedStorage) -> dict[Var, float]:
    """How far each axis moves an address, nearest first."""
    typical = storage.typical(address)
    steps = {axis: step for axis in axes if (step := abs(slope(typical, axis)))}
    return dict(sorted(steps.items(), key=lambda item: item[1]))
