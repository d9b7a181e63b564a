"""Access analysis: how a nest's output and its dominant input lie in memory, as strides, runs and alignments."""

from __future__ import annotations

import hashlib
import itertools
import json
import math
from collections.abc import Mapping
from functools import cached_property
from typing import Any, TypeVar

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access, loads_under
from kgen.lowering.interior import Interior, interior_of
from kgen.lowering.nests import Nest
from kgen.lowering.nodes import Operation, Reduce
from kgen.powers import ceil_power
from kgen.schedule.dominant_input import foremost, leading_inputs
from kgen.schedule.irregular import gather_of, unrolls
from kgen.schedule.local_layout import LocalLayout, lay_out
from kgen.schedule.plans import Plan, Tail
from kgen.schedule.reduction_order import MOST_LANES as MOST_LANES
from kgen.schedule.reduction_order import ReductionOrder, bordered_variables
from kgen.targets import Target
from kgen.targets.quirks import Quirk

#: A cache line on a CPU, and two sectors on a GPU.
LINE = 64
#: What a CPU's shuffles mix freely, and so the side of the squares that it transposes.
SQUARE_BYTES = 16
_FEW_INPUTS = 4

Counts = Mapping[Var, int]

_Kind = TypeVar("_Kind", bound=Plan)


class AccessAnalysis:
    """The analysis of a nest's accesses, for one target."""

    def __init__(self, nest: Nest, target: Target, vec_size: int | None) -> None:
        self.nest, self.target, self.forced = nest, target, vec_size
        self.axes = nest.axes
        stores = [Access(store.buffer, store.address, nest.axes, gap=0) for store in nest.stores]
        self.out = stores[0]
        self.loads = loads_under([root for store in nest.stores for root in store.roots], nest.axes)
        #: The input that the plan follows, and others as heavy that it does not.
        self.dominant_input, *self.secondary_inputs = leading_inputs(self.out, self.loads, nest.axes)
        heaviest = {access.buffer.slot: access.bytes for access in reversed(self.loads)}
        #: About how many bytes the kernel moves.
        self.traffic = sum(heaviest.values()) + sum(store.bytes for store in stores)
        self.operations = sum(isinstance(node, Operation) for node in nest.nodes)
        has_int8 = any(node.dtype.name == "int8" for node in nest.nodes)
        #: Whether bytes may be cut from shifted words.
        self.may_shift = not (has_int8 and Quirk.SHIFTED_INT8 in target.quirks)
        self.may_repeat = not nest.in_place
        self.reduced = {axis: axis.hint for node in nest.reductions for axis in node.axes}
        self.order = ReductionOrder(nest, target)
        self.unrolled, self.reduced_run, self.row = self.order.unrolled, self.order.run, self.order.row
        #: Whether any extent, stride or position is known only at run time.
        self.is_open = any(map(arith.has_sizes, (*nest.axes, *nest.serial, *self.reduced, *nest.terms)))

    @property
    def fingerprint(self) -> str:
        """Identifies the kernel for tuning results, which must outlive changes to the generated text."""
        every = self.out, *self.loads
        accesses = [(a.size, [(axis.hint, float(step)) for axis, step in a.steps.items()]) for a in every]
        operations = sorted(
            {(node.op, node.dtype.name) for node in self.nest.nodes if isinstance(node, Operation | Reduce)}
        )
        facts = [axis.hint for axis in self.axes], accesses, operations, self.may_repeat, self.forced
        return hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:32]

    @property
    def is_predictable(self) -> bool:
        """Whether there is a heaviest input, and its addresses depend on no data."""
        return bool(self.loads) and self.dominant_input.is_predictable

    @property
    def prefetched(self) -> list[Access]:
        """The loads that a staged plan prefetches for."""
        return [foremost(self.dominant_input, self.loads), *self.secondary_inputs]

    @cached_property
    def dense(self) -> int:
        """How many of the last axes run through the output with no gap, if it is one plain store of every point."""
        (store, *others), count, stride = self.nest.stores, 0, 1
        linear = all(isinstance(atom, Var) for atom in arith.strides(store.address))
        if others or store.guard != arith.TRUE or store.lets or self.nest.serial or not linear:
            return 0
        for axis in reversed(self.axes):
            if arith.stride(store.address, axis) != stride:
                break
            count, stride = count + 1, arith.product((stride, axis.length))
        return count

    @cached_property
    def interior(self) -> Interior | None:
        """The nest without its border, if it is one plain store that has one."""
        is_plain = self.dense and self.may_repeat and not self.is_open
        return interior_of(self.nest) if is_plain and self._bordered else None

    @cached_property
    def inside(self) -> AccessAnalysis:
        """The analysis of the interior if there is one, and else this one."""
        return AccessAnalysis(self.interior.nest, self.target, self.forced) if self.interior else self

    def has_border(self, axis: Var | None) -> bool:
        """Whether tests or clamps depend on an axis, so that blocks along it take different paths."""
        return axis in self._bordered

    @cached_property
    def _bordered(self) -> frozenset[Var]:
        return bordered_variables(self.nest)

    def alignment(self, access: Access, counts: Counts, step_back: bool, each_run: bool = True) -> int:
        """How many elements are sure to divide the address at which each run of a box starts, or its first."""
        across = access.contiguous_run(counts)[1] if each_run else ()
        known = [access.alignment]
        for axis in access.steps:
            count = 1 if axis in across else counts.get(axis, 1)
            if count < axis.hint:
                starts = math.gcd(count, arith.divisor(axis.length)) if step_back else count
                known.append(int(access.step_unit(axis) * starts) or 1)
        return math.gcd(*known)

    def local_layout(
        self, tile: Counts, unit: int, across: tuple[int, int] | None = None, spare: int = 0
    ) -> LocalLayout:
        """The layout of a tile in local memory. `unit` is in bytes. See `lay_out`."""
        extents = [axis.length for axis in self.axes]
        return lay_out(extents, self.sizes(tile), self.dense, max(unit // self.out.size, 1), across, spare)

    def sizes(self, counts: Counts) -> tuple[int, ...]:
        return tuple(counts.get(axis, 1) for axis in self.axes)

    def vector_axis(self, lanes: Counts) -> Var | None:
        """The axis with the most lanes, preferring one that is cut into vectors and runs through memory."""
        cut = [axis for axis in self.axes if 1 < lanes.get(axis, 1) < axis.hint]
        across = set(self.out.contiguous_run(lanes)[1]).difference(
            set(self.dominant_input.steps) - set(self.dominant_input.contiguous_run(lanes)[1])
        )
        cut = [axis for axis in cut if axis not in across] or cut
        return max(reversed(cut or self.axes), key=lambda axis: lanes.get(axis, 1), default=None)

    def tail(self, lanes: Counts, keep_grid: bool) -> Tail:
        """What the vector axis does at its end.

        `keep_grid` asks that blocks start at multiples of their lanes, which keeps them aligned.
        """
        axis = self.vector_axis(lanes)
        if axis is None or arith.is_multiple(axis.length, lanes.get(axis, 1)):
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
        if axis is None or lanes.get(axis, 1) == 1 or axis.is_open:
            return None
        return axis if unrolls(self.nest, self.divisions, axis, lanes) else None

    @cached_property
    def divisions(self) -> list[arith.Term]:
        return [node for node in arith.divisions(*self.nest.terms) if not arith.is_uniform(node)]

    @cached_property
    def overlaps(self) -> dict[Var, tuple[int, int]]:
        """The axes that lead from a row of windows to one that shares input rows with it: their stride and taps."""
        steps, found = self.dominant_input.steps, {}
        for axis, tap in itertools.product(self.axes, [tap for tap in steps if tap in self.unrolled][1:]):
            if (stride := steps.get(axis, 0) / steps[tap]) in range(1, tap.hint):
                found[axis] = int(stride), tap.hint
        return found

    @cached_property
    def gather(self) -> tuple[int, int] | None:
        is_plain = self.target.kind == "cpu" and self.dense and self.may_repeat
        return gather_of(self.nest, self.dominant_input) if is_plain else None

    def plan(self, kind: type[_Kind], lanes: Counts, tile: Counts, vector: int = 1, **choices: Any) -> _Kind:
        """A plan for this nest. `vector` is the lanes for reductions that run through memory."""
        axis = self.vector_axis(lanes)
        width = max(lanes.get(axis, 1) if axis is not None else 1, vector)
        return kind(
            axes=self.axes,
            lanes=self.sizes(lanes),
            tile=self.sizes({**lanes, **tile}),
            vector_axis=None if axis is None else self.axes.index(axis),
            vec_size=self.forced or min(ceil_power(width), MOST_LANES),
            gather=self.gather,
            unrolled=self.uneven_axis(lanes) is not None,
            reduce_lanes=tuple(self.order.lanes(vector).items()),
            **{"order": tuple(range(len(self.axes))), **choices},
        )

    @cached_property
    def input_order(self) -> tuple[int, ...]:
        """The axes as the heaviest input has them, outermost first."""
        steps = self.dominant_input.steps
        rank = {axis: place for place, axis in enumerate(steps)}
        return tuple(sorted(range(len(self.axes)), key=lambda n: -rank.get(self.axes[n], len(rank))))
