"""Gives each axis of a size-generic nest its part, going by how dense tensors of the example sizes lie in memory."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kgen import arith
from kgen.arith import Term, Var
from kgen.export.strided_storage import MOST_CASES, SHORT_AXIS, StridedStorage, longest, most_points
from kgen.lowering.accesses import slope
from kgen.lowering.nests import Nest, Store
from kgen.lowering.nodes import Branch, Load, Node, Reduce, walk
from kgen.lowering.padding import UNROLLED

_DIMENSIONS = 3


@dataclass(frozen=True)
class Schedule:
    """The part that each axis of a nest has in a portable kernel."""

    nest: Nest
    #: The axis along which vectors run.
    x: Var | None
    #: The input runs along this axis, so a work-item takes a square of it and `x`, and transposes that in registers.
    y: Var | None
    #: The axis of each dimension of the grid. Nothing divides a work-item's number, so no dimension has two.
    grid: tuple[Var, ...]
    #: The axes of the grid and those that it has no dimension for, outermost first.
    outer: tuple[Var, ...]
    #: The axes of a row, outermost first. A work-item computes the row's reductions, and then loops over these.
    row: tuple[Var, ...]
    #: Short axes, whose points are all written out.
    whole: tuple[Var, ...]
    #: To compute an element twice does no harm. So the last vector of a row moves back to end with the row.
    may_repeat: bool

    @property
    def extents(self) -> list[Term]:
        return [arith.lift(axis.length) for axis in self.grid] + [arith.lift(1)] * (_DIMENSIONS - len(self.grid))

    @property
    def holds_one_vector(self) -> bool:
        """Whether a work-item shuffles nothing, and loads the same at all points of its short axes."""
        return self.y is None and all(load.free.isdisjoint(self.whole) for load in self.nest.loads)

    @property
    def vector_dimensions(self) -> int:
        return (self.x in self.grid) + (self.y is not None)


def schedule(nest: Nest, storage: StridedStorage) -> Schedule:
    looped = [axis for node in nest.reductions if not is_short(node) for axis in node.axes]
    written = _steps(nest.stores[0].address, nest.axes, storage)
    order = sorted(nest.axes, key=lambda axis: (written.get(axis, math.inf), -nest.axes.index(axis)))
    read = max((_steps(load.address, (*nest.axes, *looped), storage) for load in nest.loads), key=len, default={})
    row = _row(nest, order)
    shares = any(node.shared for node in nest.reductions)
    whole = [] if row or shares else _whole(nest, order, list(read))
    rest = [axis for axis in order if axis not in whole]
    x, along = next(iter(rest), None), next((axis for axis in read if axis not in whole), None)
    if along in looped and x not in row:
        x = None
    y = None
    if (
        x is not None
        and along is not None
        and along in rest
        and along != x
        and not (whole or row or shares or nest.serial)
    ):
        y = along if any(transposed_loads(nest.stores, x, along, storage)) else None
    outer = [axis for axis in (x, y) if axis is not None and axis not in row]
    others = [axis for axis in rest if axis not in outer and axis not in row]
    grid = (*outer, *sorted(others, key=lambda axis: longest(axis) <= SHORT_AXIS))[:_DIMENSIONS]
    may_repeat = not (nest.in_place or nest.serial or row or _may_share_memory(nest, storage))
    return Schedule(nest, x, y, grid, (*outer, *others)[::-1], tuple(row[::-1]), tuple(whole[::-1]), may_repeat)


def is_short(node: Reduce) -> bool:
    """The points of reductions inside it count too, as each would be unrolled again."""
    return most_points(axis for inner in walk(node) if isinstance(inner, Reduce) for axis in inner.axes) <= UNROLLED


def vector_axis(node: Reduce, storage: StridedStorage) -> Var | None:
    """The axis of a long reduction along which its input runs, if there is one."""
    loads = [] if is_short(node) else [load for load in walk(node.body) if isinstance(load, Load)]
    steps = [pair for load in loads for pair in _steps(load.address, node.axes, storage).items()]
    near = [(axis, step) for axis, step in steps if step <= SHORT_AXIS < longest(axis)]
    return min(near, key=lambda pair: pair[1])[0] if near else None


def step_along(address: Term, axis: Var) -> Term | None:
    """What an address gains with each point of an axis. None if that varies."""
    steps = arith.grouped(address, {axis})[0]
    return arith.lift(steps.get(axis, 0)) if set(steps) <= {axis} else None


def certain_loads(stores: Sequence[Store]) -> list[Load]:
    """Those that every point makes, and that depend on no data."""
    pending: list[Node] = [store.value for store in stores if store.guard == arith.TRUE and not store.lets]
    seen: dict[Node, None] = {}
    for node in pending:  # The list grows on the way.
        if node not in seen and not isinstance(node, Branch) and not node.binds:
            seen[node] = None
            pending += node.children
    return [node for node in seen if isinstance(node, Load)]


def transposed_loads(stores: Sequence[Store], x: Var, y: Var, storage: StridedStorage) -> Iterator[Load]:
    """Those that run along `y` in a dense tensor, and across `x`."""
    for load in certain_loads(stores):
        across, along = step_along(load.address, x), step_along(load.address, y)
        is_linear = across is not None and along is not None and y not in arith.variables(across)
        if is_linear and across != 0 and storage.typical(along) == 1:
            yield load


def _row(nest: Nest, order: Sequence[Var]) -> list[Var]:
    """The axes that a shared reduction or one of several outputs does not have."""
    kept = [node.free for node in nest.reductions if node.shared]
    kept = [frozenset().union(*kept)] if kept else []
    kept += [arith.variables(store.address) for store in nest.stores[1:]]
    return [axis for axis in order if any(axis not in axes for axes in kept)]


def _whole(nest: Nest, written: Sequence[Var], read: Sequence[Var]) -> list[Var]:
    """The short axes that choose between statements, that lie innermost in a tensor, or that repeat the input."""
    whole: list[Var] = []

    def take(axis: Var, limit: int = SHORT_AXIS) -> bool:
        leaves_one = len(whole) < len(written) - 1
        if axis not in whole and axis in written and leaves_one and most_points((*whole, axis)) <= limit:
            whole.append(axis)
        return axis in whole

    tests = [arith.variables(node.condition) for node in nest.nodes if isinstance(node, Branch)]
    for axis in written:
        cases = sum(axis in tested and most_points(tested) <= MOST_CASES for tested in tests)
        if longest(axis) <= 2 * cases:
            take(axis, MOST_CASES)
    for axes in (written, read):
        # An axis that could fill a vector is left to do so.
        list(itertools.takewhile(lambda axis: longest(axis) < SHORT_AXIS and take(axis), axes))
    for axis in written:
        if read and axis not in read:
            take(axis)
    return sorted(whole, key=written.index)


def _may_share_memory(nest: Nest, storage: StridedStorage) -> bool:
    """Whether some input is read at the very position that is written, so that a caller may make it the output."""
    written = [storage.subscripts(store.buffer, store.address) for store in nest.stores]
    return any(storage.subscripts(load.buffer, load.address) in written for load in nest.loads)


def _steps(address: Term, axes: Sequence[Var], storage: StridedStorage) -> dict[Var, float]:
    """How far each axis moves an address, nearest first."""
    typical = storage.typical(address)
    steps = {axis: step for axis in axes if (step := abs(slope(typical, axis)))}
    return dict(sorted(steps.items(), key=lambda item: item[1]))
