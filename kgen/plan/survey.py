"""What the planners need to know about a nest: how its output and its heaviest input lie in memory."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access, loads_under
from kgen.lowering.interior import Interior, interior_of
from kgen.lowering.nodes import Nest, Operation, Reduce, guarded_reductions, points, walk
from kgen.plan.inputs import foremost, leading_inputs
from kgen.plan.irregular import gather_of, unrolls
from kgen.plan.plan import Plan, Shape, Tail
from kgen.plan.scratch import Scratch, lay_out
from kgen.powers import ceil_power, floor_power
from kgen.quirks import Quirk
from kgen.target import Target

#: OpenCL's widest vector.
MOST_LANES = 16
#: A cache line on a CPU, and two sectors on a GPU.
LINE = 64
#: What a CPU's shuffles mix freely, and so the side of the squares that it transposes.
SQUARE_BYTES = 16
# A window of up to 5x5, or a row of up to 32, is unrolled into lanes, so its taps share loads and lose their tests.
_UNROLLED = 32
# Of a longer reduction, only a short innermost axis is unrolled; or a longer one, if that settles tests at a border.
_UNROLLED_INSIDE_LOOP, _UNROLLED_AT_BORDER = 8, 16
_VECTORS_PER_TRIP = 4
_FEW_INPUTS = 4

Counts = Mapping[Var, int]


class Survey:
    def __init__(self, nest: Nest, target: Target, vec_size: int | None) -> None:
        self.nest, self.target, self.forced = nest, target, vec_size
        self.axes = nest.axes
        stores = [Access(store.buffer, store.address, nest.axes, gap=0) for store in nest.stores]
        self.out = stores[0]
        self.loads = loads_under([root for store in nest.stores for root in store.roots], nest.axes)
        #: The input that the plan follows, and others as heavy that it does not.
        self.source, *self.rivals = leading_inputs(self.out, self.loads, nest.axes)
        heaviest = {access.buffer.slot: access.bytes for access in reversed(self.loads)}
        #: About how many bytes the kernel moves.
        self.traffic = sum(heaviest.values()) + sum(store.bytes for store in stores)
        self.operations = sum(isinstance(node, Operation) for node in nest.nodes)
        has_int8 = any(node.dtype.name == "int8" for node in nest.nodes)
        #: Whether bytes may be cut from shifted words.
        self.may_shift = not (has_int8 and Quirk.SHIFTED_INT8 in target.quirks)
        self.may_repeat = not nest.in_place
        self.reduced = {axis: axis.extent for node in nest.reductions for axis in node.axes}
        self.unrolled = {axis: axis.extent for node in nest.reductions for axis in self._unrolled_axes(node)}

    def _unrolled_axes(self, node: Reduce) -> tuple[Var, ...]:
        if any(isinstance(inner, Reduce) and not inner.shared for inner in walk(node.body)):
            return ()
        if points(node.axes) <= _UNROLLED:
            return node.axes
        most = _UNROLLED_AT_BORDER if self.has_border(node.axes[-1]) else _UNROLLED_INSIDE_LOOP
        return node.axes[-1:] if node.axes[-1].extent <= most else ()

    @property
    def fingerprint(self) -> str:
        """Identifies the kernel for tuning results, which must outlive changes to the generated text."""
        accesses = [(a.size, [(axis.extent, step) for axis, step in a.steps.items()]) for a in (self.out, *self.loads)]
        operations = sorted(
            {(node.op, node.dtype.name) for node in self.nest.nodes if isinstance(node, Operation | Reduce)}
        )
        facts = [axis.extent for axis in self.axes], accesses, operations, self.may_repeat, self.forced
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

    @property
    def is_predictable(self) -> bool:
        """Whether there is a heaviest input, and its addresses depend on no data."""
        return bool(self.loads) and self.source.is_predictable

    @property
    def fetched(self) -> list[Access]:
        """The loads that a staged plan prefetches for."""
        return [foremost(self.source, self.loads), *self.rivals]

    @cached_property
    def dense(self) -> int:
        """How many of the last axes run through the output with no gap, if it is one plain store of every point."""
        (store, *others), count, stride = self.nest.stores, 0, 1
        linear = all(isinstance(atom, Var) for atom in arith.split(store.address)[0])
        if others or store.guard != arith.TRUE or store.lets or self.nest.serial or not linear:
            return 0
        for axis in reversed(self.axes):
            if arith.coefficient(store.address, axis) != stride:
                break
            count, stride = count + 1, stride * axis.extent
        return count

    @cached_property
    def interior(self) -> Interior | None:
        """If the nest is one plain store, with a border."""
        return interior_of(self.nest) if self.dense and self.may_repeat and self._bordered else None

    @cached_property
    def inside(self) -> Survey:
        """Of the interior, if there is one."""
        return Survey(self.interior.nest, self.target, self.forced) if self.interior else self

    def has_border(self, axis: Var | None) -> bool:
        """Whether tests or clamps depend on an axis, so that blocks along it take different paths."""
        return axis in self._bordered

    @cached_property
    def _bordered(self) -> frozenset[Var]:
        nodes = (node for term in self.nest.terms for node in arith.subterms(term))
        return frozenset().union(
            *(arith.variables(n) for n in nodes if isinstance(n, arith.NonNegative | arith.Min | arith.Max))
        )

    @cached_property
    def reduced_run(self) -> Var | None:
        """The looped reduction axis to vectorize along, if the input's first long axis is one."""
        for axis in self.source.chain:
            if axis not in self.axes and axis not in self.unrolled:
                rival = any(
                    other in self.axes and other.extent >= MOST_LANES
                    for other in self.source.chain[:2]
                    if self.source.steps[other] <= self.source.steps[axis]
                )
                return None if rival else axis
            if axis in self.axes and axis.extent >= MOST_LANES // 2:
                return None
        return None

    @cached_property
    def row(self) -> frozenset[Var] | None:
        """The axes that the reductions depend on, if other axes use their results again."""
        reductions = guarded_reductions(self.nest, frozenset(self.axes)) if self.nest.reductions else {}
        used = [frozenset(self.axes) & (node.free | arith.variables(guard)) for node, guard in reductions.items()]
        axes = frozenset().union(*(own for own in used if len(own) < len(self.axes)))
        reused = any(len(own) < len(self.axes) for own in used) and len(axes) < len(self.axes)
        return axes if reused and not self.nest.serial else None

    def reduce_lanes(self, vector: int) -> dict[Var, int]:
        """The lanes of each reduction axis, with `vector` along those that run through memory."""
        lanes = dict(self.unrolled)
        for node in self.nest.reductions if vector > 1 else ():
            loads = loads_under([node], self.axes)
            run = next((a for load in loads for a in load.chain if a in node.axes and a not in lanes), None)
            if run is not None:
                # Adding several vectors plainly first keeps a compensated sum's arithmetic off the critical path.
                deep = vector * _VECTORS_PER_TRIP if run.extent >= 4 * vector * _VECTORS_PER_TRIP else vector
                lanes[run] = min(deep if self.target.kind == "cpu" else vector, floor_power(run.extent))
        return lanes

    def alignment(self, access: Access, counts: Counts, step_back: bool, each_stretch: bool = True) -> int:
        """How many elements are sure to divide the address at which each stretch of a box starts, or its first."""
        across = access.stretch(counts)[1] if each_stretch else ()
        known = [access.alignment]
        for axis, step in access.steps.items():
            count = 1 if axis in across else counts.get(axis, 1)
            if count < axis.extent:
                known.append(int(step * (math.gcd(count, axis.extent) if step_back else count)) or 1)
        return math.gcd(*known)

    def scratch(self, tile: Counts, unit: int, across: tuple[int, int] | None = None, spare: int = 0) -> Scratch:
        """`unit` is in bytes. See `lay_out`."""
        extents = [axis.extent for axis in self.axes]
        return lay_out(extents, self.sizes(tile), self.dense, max(unit // self.out.size, 1), across, spare)

    def sizes(self, counts: Counts) -> tuple[int, ...]:
        return tuple(counts.get(axis, 1) for axis in self.axes)

    def vector_axis(self, lanes: Counts) -> Var | None:
        """The axis with the most lanes, preferring one that is cut into vectors and runs through memory."""
        cut = [axis for axis in self.axes if 1 < lanes.get(axis, 1) < axis.extent]
        across = set(self.out.stretch(lanes)[1]).difference(set(self.source.steps) - set(self.source.stretch(lanes)[1]))
        cut = [axis for axis in cut if axis not in across] or cut
        return max(reversed(cut or self.axes), key=lambda axis: lanes.get(axis, 1), default=None)

    def tail(self, lanes: Counts, keep_grid: bool) -> Tail:
        """`keep_grid` asks that blocks start at multiples of their lanes, which keeps them aligned."""
        axis = self.vector_axis(lanes)
        if axis is None or axis.extent % lanes.get(axis, 1) == 0:
            return "exact"
        return "partial" if keep_grid or self.divides(lanes) or not self.may_repeat else "step back"

    def divides(self, lanes: Counts) -> bool:
        """Whether the vector axis stands under a division."""
        axis = self.vector_axis(lanes)
        return any(axis in arith.variables(node) for node in self.divisions)

    def joins(self, lanes: Counts) -> bool:
        """Whether many inputs follow one another on the vector axis. Only blocks on its grid know which to read."""
        inputs = {load.buffer.slot for load in self.loads}
        return len(inputs) > _FEW_INPUTS and self.has_border(self.vector_axis(lanes))

    def uneven_axis(self, lanes: Counts) -> Var | None:
        """The vector axis, if each block along it should have its own code."""
        axis = self.vector_axis(lanes) if self.target.kind == "cpu" and self.divisions else None
        if axis is None or lanes.get(axis, 1) == 1:
            return None
        return axis if unrolls(self.nest, self.divisions, axis, lanes) else None

    @cached_property
    def divisions(self) -> list[arith.Term]:
        return arith.divisions(*self.nest.terms)

    @cached_property
    def overlaps(self) -> dict[Var, tuple[int, int]]:
        """The axes that lead from a row of windows to one that shares input rows with it: their stride and taps."""
        steps, found = self.source.steps, {}
        for axis, tap in itertools.product(self.axes, [tap for tap in steps if tap in self.unrolled][1:]):
            if (stride := steps.get(axis, 0) / steps[tap]) in range(1, tap.extent):
                found[axis] = int(stride), tap.extent
        return found

    @cached_property
    def gather(self) -> tuple[int, int] | None:
        is_plain = self.target.kind == "cpu" and self.dense and self.may_repeat
        return gather_of(self.nest, self.source) if is_plain else None

    def plan(self, shape: Shape, lanes: Counts, tile: Counts, vector: int = 1, **choices: Any) -> Plan:
        """`vector` is the lanes for reductions that run through memory."""
        axis = self.vector_axis(lanes)
        width = max(lanes.get(axis, 1) if axis is not None else 1, vector)
        return Plan(
            shape,
            self.axes,
            self.sizes(lanes),
            self.sizes({**lanes, **tile}),
            None if axis is None else self.axes.index(axis),
            self.forced or min(ceil_power(width), MOST_LANES),
            gather=self.gather,
            unrolled=self.uneven_axis(lanes) is not None,
            reduce_lanes=tuple(self.reduce_lanes(vector).items()),
            **{"order": tuple(range(len(self.axes))), **choices},
        )

    @cached_property
    def input_order(self) -> tuple[int, ...]:
        """The axes as the heaviest input has them, outermost first."""
        steps = self.source.steps
        rank = {axis: place for place, axis in enumerate(steps)}
        return tuple(sorted(range(len(self.axes)), key=lambda n: -rank.get(self.axes[n], len(rank))))
