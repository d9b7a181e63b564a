"""Decides the order of a nest's reductions: what is unrolled, what has lanes, and how many work-items share a row.

The bits of a float reduction follow from these choices, so they are made with `guards.measure`, not on hints.
"""

from __future__ import annotations

from functools import cached_property

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.lowering.accesses import Access, guarded_loads
from kgen.lowering.nests import Nest, guarded_reductions, nonlinear_nodes
from kgen.lowering.nodes import Reduce
from kgen.lowering.padding import is_unrolled, may_unroll
from kgen.targets import Target

#: OpenCL's widest vector.
MOST_LANES = 16
# Of a longer reduction, only a short innermost axis is unrolled; or a longer one, if that settles tests at a border.
_UNROLLED_INSIDE_LOOP, _UNROLLED_AT_BORDER = 8, 16


def bordered_variables(nest: Nest) -> frozenset[Var]:
    """The variables that tests or clamps depend on, so that blocks along them take different paths."""
    nodes = (node for term in nest.terms for node in nonlinear_nodes(term))
    edges = (node for node in nodes if isinstance(node, arith.NonNegative | arith.Min | arith.Max))
    return frozenset().union(*map(arith.variables, edges))


class ReductionOrder:
    """The choices that fix the order in which a nest's reductions combine their terms."""

    def __init__(self, nest: Nest, target: Target) -> None:
        self.nest, self.target = nest, target
        self.unrolled = {axis: axis.extent for node in nest.reductions for axis in self._unrolled_axes(node)}

    def _unrolled_axes(self, node: Reduce) -> tuple[Var, ...]:
        if is_unrolled(node):
            return node.axes
        if not may_unroll(node):
            return ()
        last = node.axes[-1]
        most = _UNROLLED_AT_BORDER if last in bordered_variables(self.nest) else _UNROLLED_INSIDE_LOOP
        if guards.keeps_order(last):
            guards.insist(arith.less(most, last.length), last.length)
        return (last,) if not last.is_open and last.extent <= most else ()

    @cached_property
    def dominant_input(self) -> Access | None:
        """The heaviest load."""
        roots = [root for store in self.nest.stores for root in store.roots]
        return next(iter(guarded_loads(roots, self.nest.axes)), None)

    @cached_property
    def run(self) -> Var | None:
        """The looped axis to vectorize along, if the input's first long axis is one."""
        if (
            all(axis in self.unrolled for node in self.nest.reductions for axis in node.axes)
            or self.dominant_input is None
        ):
            return None
        source, kept = self.dominant_input, self.nest.axes
        for axis in source.chain:
            if axis not in kept and axis not in self.unrolled:
                nearer = (other for other in source.chain[:2] if source.steps[other] <= source.steps[axis])
                return None if any(other in kept and source.extent(other) >= MOST_LANES for other in nearer) else axis
            if axis in kept and source.extent(axis) >= MOST_LANES // 2:
                return None
        return None

    @cached_property
    def row(self) -> frozenset[Var] | None:
        """The axes that the reductions depend on, if other axes use their results again."""
        every = frozenset(self.nest.axes)
        reductions = guarded_reductions(self.nest, every) if self.nest.reductions else {}
        used = [every & (node.free | arith.variables(guard)) for node, guard in reductions.items()]
        axes = frozenset().union(*(own for own in used if own != every))
        reused = any(own != every for own in used) and axes != every
        return axes if reused and not self.nest.serial else None

    def lanes(self, vector: int) -> dict[Var, int]:
        """The lanes of each reduction axis, with up to `vector` along those that run through memory."""
        lanes = dict(self.unrolled)
        for node in self.nest.reductions if vector > 1 else ():
            if set(node.axes) <= set(lanes):
                continue
            loads = guarded_loads([node], self.nest.axes, along=node.axes)  # Not those of the reductions that it uses.
            run = next((a for load in loads for a in load.chain if a in node.axes and a not in lanes), None)
            if run is not None:
                lanes[run] = vector if guards.measure(run.length) >= vector else _floor_power(run.length)
        return lanes


def _floor_power(length: Term) -> int:
    return next(power for power in (8, 4, 2, 1) if guards.measure(length) >= power or power == 1)
