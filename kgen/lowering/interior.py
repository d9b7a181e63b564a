"""Splits a nest with a thin border into a plainer one that is right nearly everywhere, and boxes where it is not."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

from kgen import arith
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.lowering.nests import Nest, points
from kgen.lowering.nodes import Let, Load

#: The positions on some axes; the others are whole.
Box = Mapping[Var, range]


@dataclass(frozen=True)
class Interior:
    """A nest without its border, and the boxes that the border consists of."""

    #: It has no linear tests or clamps. In the border its values mean nothing, and it may read outside its tensors.
    nest: Nest
    border: tuple[Box, ...]
    #: Whether a test takes in several axes, as at the edges of sliding windows.
    slides: bool

    @property
    def border_share(self) -> float:
        return sum(map(_share, self.border))

    @property
    def stray_loads(self) -> list[Load]:
        """Those that may leave their tensors."""
        reach = ((load, *arith.bounds(load.address)) for load in self.nest.loads)
        return [load for load, low, high in reach if low < load.buffer.span[0] or high > load.buffer.span[1]]


def interior_of(nest: Nest) -> Interior | None:
    """For a nest of one plain store."""
    if nest.reductions or any(isinstance(node, Let) for node in nest.nodes):
        return None
    border: dict[Term, Box] = {}

    def usually(form: Term) -> bool | None:
        """Whether a form is at least 0, outside a box that is noted; None if it is not linear in the axes."""
        if not set(arith.split(form)[0]) <= set(nest.axes):
            return None
        below, above = _negative(form), _negative(-form - 1)
        border[form] = min(below, above, key=_share)
        return border[form] is below

    def settled(node: Term) -> Term:
        if isinstance(node, arith.NonNegative) and (holds := usually(node.args[0])) is not None:
            return TRUE if holds else FALSE
        if isinstance(node, arith.Min | arith.Max):
            a, b = node.args
            if (holds := usually(a - b)) is not None:
                return a if holds == isinstance(node, arith.Max) else b
        return node

    inner = nest.with_terms(settled)
    found = Interior(inner, tuple(border.values()), any(len(arith.variables(form)) > 1 for form in border))
    is_bounded = all(set(arith.split(load.address)[0]) <= set(nest.axes) for load in found.stray_loads)
    return found if border and inner.loads and is_bounded else None


def _negative(form: Term) -> Box:
    """A box that holds every point at which a linear form is below 0."""
    box = {}
    for axis, step in arith.split(form)[0].items():
        slack = -1 - arith.bounds(form - step * axis)[0]
        start, stop = (0, slack // step + 1) if step > 0 else (-(slack // -step), axis.extent)
        box[axis] = range(max(start, 0), min(stop, axis.extent))
    return box


def _share(box: Box) -> float:
    return math.prod(map(len, box.values())) / points(box)
