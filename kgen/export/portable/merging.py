"""Joins a short inner axis with the next one out, where dense tensors run straight across both.

Vectors then span the two, as they do across the pixels and channels of an image. They count on the strides that make
this so; the code for single points splits the joined position again, and is right for any strides.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from kgen import arith
from kgen.arith import Term, Var
from kgen.export.strided_storage import SHORT_AXIS, StridedStorage, longest
from kgen.lowering.nodes import Branch, Load, Nest, Position, Substitute


@dataclass(frozen=True)
class Merged:
    """Two forms of one nest, over the same axes. `straight` is right where each of `zeros` is 0."""

    straight: Nest
    general: Nest
    zeros: tuple[Term, ...] = ()


def merged(nest: Nest, storage: StridedStorage, order: Callable[[Term, Sequence[Var]], Sequence[Var]]) -> Merged:
    """`order` gives the axes that move an address, nearest first."""
    result = Merged(nest, nest)
    while (found := _pair(result.straight, storage, order)) is not None:
        outer, inner, zeros = found
        joined = storage.axis(outer.name, outer.length * inner.extent)
        axes = tuple(joined if axis == inner else axis for axis in result.straight.axes if axis != outer)
        apart = {outer: arith.floor_divide(joined, inner.extent), inner: arith.modulo(joined, inner.extent)}
        straight, general = (
            replace(old, axes=axes, stores=Substitute(values).stores(old.stores))
            for old, values in ((result.straight, {outer: 0, inner: joined}), (result.general, apart))
        )
        result = Merged(straight, general, tuple(dict.fromkeys((*result.zeros, *zeros))))
    return result


def _pair(
    nest: Nest, storage: StridedStorage, order: Callable[[Term, Sequence[Var]], Sequence[Var]]
) -> tuple[Var, Var, list[Term]] | None:
    addresses = [nest.stores[0].address, *(node.address for node in nest.nodes if isinstance(node, Load))]
    others = [nest.stores[0].guard, *(t for n in nest.nodes if isinstance(n, Branch | Position) for t in n.terms)]
    steps = [arith.grouped(address, nest.axes)[0] for address in addresses]
    others += [atom for step in steps for atom in step if not isinstance(atom, Var)]
    free = set(nest.axes).difference(*map(arith.variables, others))
    dense = arith.Substitution(storage.dense_strides)
    for address in addresses:
        for inner, outer in itertools.pairwise(order(address, nest.axes)):
            if longest(inner) > SHORT_AXIS:
                break
            zeros = [arith.lift(step.get(outer, 0) - inner.extent * step.get(inner, 0)) for step in steps]
            plain = all(isinstance(atom, Var) for zero in zeros for atom in arith.split(zero)[0])
            if {inner, outer} <= free and plain and all(dense(zero) == 0 for zero in zeros):
                return outer, inner, [zero for zero in zeros if zero != 0]
    return None
