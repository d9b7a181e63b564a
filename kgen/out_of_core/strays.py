"""Finds the position from data that failed a call's check, at about the cost of the call.

Only positions and their conditions are evaluated, never the op's values. NumPy searches a few points at a time, and a
kernel searches where there are too many. The reference words the error.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from kgen import reference, runtime
from kgen.dtypes import BOOL, INT64
from kgen.errors import BoundsError, Error, RaceError
from kgen.exclusive import compiling
from kgen.ir import Graph, Read, Scalar, Statement, Tensor, build, walk
from kgen.options import Options
from kgen.out_of_core import boxes
from kgen.out_of_core.boxes import Box
from kgen.out_of_core.runners import runner_for
from kgen.proof import PositionCheck, RepeatCheck, position_checks, repeat_checks
from kgen.proof.faults import CheckedAccess
from kgen.proof.races import Point, written_twice
from kgen.proof.scope import listed

# The reference holds several 8-byte numbers for each point that it evaluates.
_POINTS_AT_ONCE = 1 << 15
# NumPy searches this many points in less time than it takes to build a kernel.
_MOST_POINTS_ON_HOST = 1 << 24


def find_stray(graph: Graph, arrays: Sequence[Any], scalars: Mapping[str, Any], options: Options) -> Error:
    """The error for a call on these arrays that raised `runtime.PositionFault`."""
    values = _Values(graph, arrays, scalars, options)
    with compiling():
        checks = [(check, check.accesses()) for check in position_checks(graph)]
        repeats = {check.target: check for check in repeat_checks(graph)}
    for tensor in graph.tensors():
        for check, accesses in (pair for pair in checks if pair[0].target is tensor):
            for box in _suspects(check, accesses, values):
                try:
                    _visit(check.statement, accesses, box, values)
                except BoundsError as error:
                    return _counted_from_zero(box, check.statement, error)
        if tensor in repeats and (race := _first_repeat(repeats[tensor], values)):
            return race
    return BoundsError("a position taken from data is too large for 64-bit index arithmetic")


class _Values(dict[Tensor, Any]):
    """The tensors of a call, each fetched or computed when the reference first reads it."""

    def __init__(self, graph: Graph, arrays: Sequence[Any], scalars: Mapping[str, Any], options: Options) -> None:
        self.name, self.scalars, self._options = graph.name, scalars, options
        self._arrays = dict(zip(graph.inputs, arrays))

    def is_cheap(self, tensor: Tensor) -> bool:
        """Whether the host can have all of the tensor."""
        computed = [t for t in _ancestry(tensor) if t.statements]
        sizes = [math.prod(t.shape) for t in computed]
        return max(sizes + [_points(s.extents) for t in computed for s in t.statements], default=0) <= _POINTS_AT_ONCE

    def __missing__(self, tensor: Tensor) -> Any:
        if not tensor.statements:
            self[tensor] = runtime.to_host(self._arrays[tensor])
        elif self.is_cheap(tensor):
            for source in _ancestry(tensor):
                if source.statements and source not in self:
                    self[source] = reference.compute(source, self, self.scalars)
        else:
            self[tensor] = _Elements(tensor, self)
        return self[tensor]

    def on_device(self, wanted: Tensor, more_scalars: Mapping[str, Any]) -> np.ndarray:
        """All of a tensor."""
        inputs = tuple(tensor for tensor in _ancestry(wanted) if not tensor.statements)
        runner = runner_for(Graph(f"{self.name}_{wanted.name}", inputs, (wanted,)), self._options, checked=False)
        (result,) = runner([self._arrays[tensor] for tensor in inputs], None, {**self.scalars, **more_scalars})
        return runtime.to_host(result)


class _Elements:
    """A computed tensor that is too large for the reference, which reads it at single points."""

    def __init__(self, tensor: Tensor, values: _Values) -> None:
        self.size, self.dtype = math.prod(tensor.shape), tensor.dtype
        self._names = [f"stray_position{axis}" for axis in range(len(tensor.shape))]
        position = tuple(Scalar(INT64, True, name) for name in self._names)
        statement = Statement("element", (), Read(tensor.dtype, False, tensor, position), None, None, {})
        self._compute = partial(values.on_device, Tensor("element", (), tensor.dtype, (statement,)))

    def __getitem__(self, position: tuple[np.ndarray, ...]) -> np.ndarray:
        return self._compute({name: place.item() for name, place in zip(self._names, position)})


def _ancestry(tensor: Tensor) -> list[Tensor]:
    return Graph(tensor.name, (), (tensor,)).tensors()


def _points(extents: Mapping[Any, int]) -> int:
    return math.prod(extents.values())


def _suspects(check: PositionCheck, accesses: Sequence[CheckedAccess], values: _Values) -> Iterator[Box]:
    """Boxes of the statement's points that hold its first fault, if it has one. Idle indices stay at 0."""
    extents = check.extents
    shape = [extents.get(i, 1) for i in check.statement.extents]
    needed = [expr for a in accesses for expr in (*a.owner.subscripts, *(test for test, _ in a.conditions))]
    read = {node.tensor for node in walk(*needed) if isinstance(node, Read)}
    if _points(extents) <= _MOST_POINTS_ON_HOST and all(map(values.is_cheap, read)):
        steps = [min(max(_POINTS_AT_ONCE // math.prod(shape[axis + 1 :]), 1), n) for axis, n in enumerate(shape)]
        yield from boxes.grid(shape, steps)
    elif (first := int(values.on_device(_first_fault(check), {}))) < _points(extents):
        yield tuple((int(n), int(n)) for n in np.unravel_index(first, shape))


def _first_fault(check: PositionCheck) -> Tensor:
    """The row-major number of the first point with a fault, or the greatest int64."""
    used = check.extents
    extents = {i: extent for i, extent in check.statement.extents.items() if i in used}
    number = build.point_number(extents)
    return Tensor("stray", (), INT64, (Statement("stray", (), number, check.fault, "min", extents),))


def _visit(statement: Statement, accesses: Sequence[CheckedAccess], box: Box, values: _Values) -> None:
    """Raises if an access misses at a point of the box. The error's indices count from the box's corner."""
    part = replace(statement, extents=dict(zip(statement.extents, boxes.shape_of(box))))
    points = reference.Points(part, values, values.scalars)
    points.grids = {i: grid + first for (i, grid), (first, _) in zip(points.grids.items(), box)}
    with compiling():
        for owner, tensor, conditions in accesses:
            live: Any = np.True_
            for test, truth in conditions:
                live = live & (points.typed(test, BOOL, live) == truth)
            points.flat_position(part if owner is statement else owner, tensor, live)


def _counted_from_zero(box: Box, statement: Statement, error: BoundsError) -> BoundsError:
    """The error, with its indices counted from 0 rather than from the box's corner."""
    assert error.example is not None
    (inside,) = error.example.indices
    corner = {i.name: first for i, (first, _) in zip(statement.extents, box)}
    indices = {name: value + corner[name] for name, value in inside.items()}
    advice = error.advice.replace(listed(inside), listed(indices), 1)
    return BoundsError(error.headline, error.span, advice, replace(error.example, indices=(indices,)))


def _first_repeat(check: RepeatCheck, values: _Values) -> RaceError | None:
    """The error for the first point that writes where an earlier one has, if there is one. None is out of bounds."""
    nodes = walk(*(expr for statement in check.statements for expr in statement.expressions))
    read = {node.tensor for node in nodes if isinstance(node, Read)}
    whole = {tensor: values[tensor] if values.is_cheap(tensor) else values.on_device(tensor, {}) for tensor in read}
    every = []
    with compiling():
        for statement in check.statements:
            points = reference.Points(statement, whole, values.scalars)
            place = np.where(live := points.live(), points.flat_position(statement, check.target, live), -1)
            every.append(np.broadcast_to(place, points.shape).reshape(-1))
    places = np.concatenate(every)
    is_repeat = places >= 0
    is_repeat[np.unique(places, return_index=True)[1]] = False
    if not is_repeat.any():
        return None
    second = int(is_repeat.argmax())
    first, later = (_numbered_point(check, n) for n in (int((places == places[second]).argmax()), second))
    statement, indices = later
    at = reference.Points(statement, whole, values.scalars)
    at.grids = {i: np.asarray(indices[i.name]) for i in statement.extents}
    with compiling():
        position = tuple(int(at.position(subscript, np.True_)) for subscript in statement.subscripts)
    return written_twice(check.target, position, first, later)


def _numbered_point(check: RepeatCheck, number: int) -> Point:
    """A point of the target's own statements, by its number among those of the check. Idle indices stay at 0."""
    for part, statement in zip(check.statements, (s for s in check.target.statements if not s.is_empty)):
        if number < _points(part.extents):
            found = dict(zip(part.extents, np.unravel_index(number, tuple(part.extents.values()))))
            return statement, {i.name: int(found.get(i, 0)) for i in statement.extents}
        number -= _points(part.extents)
    raise IndexError(number)
