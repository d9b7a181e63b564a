"""A NumPy interpreter of the map as written. It shares nothing with the prover, the simplifier or the generator.

It visits every point of every statement, so it finds a stray access or a collision by enumeration.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kgen import dtypes
from kgen.dtypes import DType
from kgen.errors import BoundsError, Counterexample, RaceError
from kgen.ir import COMPARISONS, POSITION_OPS, Apply, Const, Expr, Graph, Index, Read, Statement, Tensor, numerics
from kgen.ir.build import convert_number
from kgen.ir.host import host_value
from kgen.ir.printing import locate, whole
from kgen.ir.scans import Scan, scan_of

# A scan has a point for each pair of an element and a term. With more than this, it is accumulated instead.
_MOST_SCANNED_POINTS = 1 << 18


def evaluate(graph: Graph, inputs: Sequence[np.ndarray], scalars: Mapping[str, Any]) -> dict[Tensor, np.ndarray]:
    """Every tensor of the graph. The inputs are left as they are."""
    values = {tensor: array.astype(tensor.dtype, copy=False) for tensor, array in zip(graph.inputs, inputs)}
    for tensor in graph.tensors():
        if tensor.statements:
            values[tensor] = compute(tensor, values, scalars)
    return values


def compute(tensor: Tensor, values: Mapping[Tensor, np.ndarray], scalars: Mapping[str, Any]) -> np.ndarray:
    """One tensor, from the `values` of those that it reads."""
    reduction = tensor.reduction
    dtype = dtypes.accumulator(tensor.dtype) if reduction else tensor.dtype
    # Sums run in double precision, so that the reference is the most accurate of all orders of addition.
    running = dtypes.FLOAT64 if reduction == "add" and dtypes.is_float(dtype) else dtype
    if (scan := scan_of(tensor)) and math.prod(scan.statement.extents.values()) > _MOST_SCANNED_POINTS:
        return numerics.cast(_accumulated(tensor, scan, running, values, scalars), tensor.dtype)
    start: Any
    if tensor.base is not None:
        start = values[tensor.base]
    elif reduction:
        start = numerics.identity(reduction, dtype)
    else:
        start = 0 if tensor.fill is None else convert_number(host_value(tensor.fill, scalars), dtype)
    result = np.empty(tensor.shape, running)
    result[...] = numerics.cast(start, running)
    flat = result.reshape(-1)
    written = np.zeros(0 if reduction else flat.size, bool)
    count = 0
    for statement in tensor.statements:
        if statement.is_empty:
            continue
        points = Points(statement, values, scalars)
        live = points.live()
        places, data = points.flat_position(statement, tensor, live), points.typed(statement.value, dtype, live)
        places, data, live = (np.broadcast_to(array, points.shape).reshape(-1) for array in (places, data, live))
        if statement.guard is not None:
            places, data = places[live], data[live]
        if reduction:
            with np.errstate(all="ignore"):
                numerics.FUNCTIONS[reduction].at(flat, places, numerics.cast(data, running))  # type: ignore[attr-defined]
            continue
        flat[places], written[places] = data, True
        count += places.size
        if np.count_nonzero(written) != count:
            raise RaceError(f"an element of `{tensor.name}` is written twice", whole(statement))
    return numerics.cast(result, tensor.dtype)


def _accumulated(
    tensor: Tensor, scan: Scan, running: DType, values: Mapping[Tensor, np.ndarray], scalars: Mapping[str, Any]
) -> np.ndarray:
    """A scan that is too long to enumerate, from its terms."""
    op, terms = tensor.reduction, scan.terms
    assert op
    points, dtype = Points(terms, values, scalars), dtypes.accumulator(tensor.dtype)
    live, nothing = points.live(), numerics.cast(numerics.identity(op, dtype), running)
    found = np.where(live, numerics.cast(points.typed(terms.value, dtype, live), running), nothing)
    found = np.broadcast_to(found, points.shape).transpose([[*terms.extents].index(i) for i in terms.subscripts])  # type: ignore[arg-type]
    result = np.full(tensor.shape, nothing)
    source, rows = (np.moveaxis(array, scan.axis, 0)[:: -1 if scan.reverse else 1] for array in (found, result))
    count = min(len(source), len(rows) - scan.exclusive)
    rows[int(scan.exclusive) : scan.exclusive + count] = source[:count]
    with np.errstate(all="ignore"):
        rows[...] = numerics.FUNCTIONS[op].accumulate(rows, 0, running)  # type: ignore[attr-defined]
    return result


class Points:
    """Evaluates expressions at all points of a statement. `live` marks the points where a read really happens."""

    def __init__(self, statement: Statement, values: Mapping[Tensor, np.ndarray], scalars: Mapping[str, Any]) -> None:
        self.statement, self.values, self.scalars = statement, values, scalars
        self.shape = tuple(statement.extents.values())
        self.grids = dict(zip(statement.extents, np.ix_(*(np.arange(n, dtype=np.int64) for n in self.shape))))
        # Each entry holds its mask, so that the mask's id stays its own.
        self._known: dict[tuple[Expr, bool, int], tuple[Any, Any]] = {}

    def live(self) -> Any:
        """Where the statement writes."""
        guard = self.statement.guard
        return np.True_ if guard is None else self.typed(guard, dtypes.BOOL, np.True_)

    def typed(self, expr: Expr, dtype: DType, live: Any) -> Any:
        if expr.uniform:
            return convert_number(host_value(expr, self.scalars), dtype)
        return numerics.cast(self._memo(expr, False, live), dtype)

    def position(self, expr: Expr, live: Any) -> Any:
        """An integer expression, without overflow."""
        return self._memo(expr, True, live)

    def _memo(self, expr: Expr, exact: bool, live: Any) -> Any:
        key = expr, exact, id(live)
        if key not in self._known:
            self._known[key] = (self._position if exact else self._value)(expr, live), live
        return self._known[key][0]

    def _value(self, expr: Expr, live: Any) -> Any:
        if isinstance(expr, Index):
            return self.grids[expr]
        if isinstance(expr, Read):
            source = self.values[expr.tensor]
            places = self._inside(expr, expr.tensor, live)
            return np.asarray(source[places]) if source.size else np.zeros((), source.dtype)
        assert isinstance(expr, Apply)
        op, args = expr.op, expr.args
        if op in COMPARISONS and expr.positional:
            return np.asarray(numerics.FUNCTIONS[op](*(self.position(arg, live) for arg in args)), bool)
        if op in ("where", "and", "or"):
            test = self.typed(args[0], dtypes.BOOL, live)
            masks = [live & test, live & ~test][op == "or" :]
            arms = [self.typed(arg, expr.operand, mask) for arg, mask in zip(args[1:], masks)]
            return numerics.compute(op, [test, *arms], expr.operand, expr.dtype)
        return numerics.compute(op, [self.typed(arg, expr.operand, live) for arg in args], expr.operand, expr.dtype)

    def _position(self, expr: Expr, live: Any) -> Any:
        if isinstance(expr, Const):
            return _exact(np.asarray(int(expr.value), object))
        if not (isinstance(expr, Apply) and expr.op in POSITION_OPS and dtypes.is_integer(expr.dtype)):
            return _exact(self.typed(expr, expr.dtype, live))
        if expr.op == "where":
            test = self.typed(expr.args[0], dtypes.BOOL, live)
            return np.where(test, self.position(expr.args[1], live & test), self.position(expr.args[2], live & ~test))
        args = [self.position(arg, live) for arg in expr.args]
        if math.prod(int(np.max(np.abs(arg))) + 1 for arg in args) >= 1 << 62:
            args = [np.asarray(arg).astype(object) for arg in args]
        if expr.op == "wrap":
            return _exact(np.where(args[0] < 0, args[0] + args[1], args[0]))
        function = numerics.FUNCTIONS[expr.op]
        if expr.op in ("floordiv", "mod"):
            zero = np.asarray(args[1] == 0)
            return _exact(function(args[0], args[1] + zero) * ~zero)
        return _exact(function(*args))

    def _inside(self, owner: Read | Statement, tensor: Tensor, live: Any) -> tuple[Any, ...]:
        """The positions of an access, with 0 in place of those that are never reached."""
        places = [self.position(subscript, live) for subscript in owner.subscripts]
        safe = []
        for axis, (place, extent) in enumerate(zip(places, tensor.shape)):
            misses = np.asarray((place < 0) | (place >= extent))
            if misses.any() and (misses & live).any():
                raise self._stray(owner, tensor, axis, places, misses & live)
            safe.append(np.where(misses, 0, place).astype(np.int64))
        return tuple(safe)

    def flat_position(self, owner: Read | Statement, tensor: Tensor, live: Any) -> Any:
        flat = np.zeros((), np.int64)
        for place, extent in zip(self._inside(owner, tensor, live), tensor.shape):
            flat = flat * extent + place
        return flat

    def _stray(self, owner: Read | Statement, tensor: Tensor, axis: int, places: list[Any], bad: Any) -> BoundsError:
        point = np.unravel_index(np.argmax(np.broadcast_to(bad, self.shape)), self.shape)
        position = tuple(int(np.broadcast_to(place, self.shape)[point]) for place in places)
        subscript, shown = owner.subscripts[axis], position[axis]
        if isinstance(subscript, Apply) and subscript.op == "wrap" and shown < 0:
            shown -= tensor.shape[axis]
        indices = {i.name: int(value) for i, value in zip(self.statement.extents, point)}
        where = ", ".join(f"{name} = {value}" for name, value in indices.items())
        return BoundsError(
            f"`{tensor.name}` is {'read' if isinstance(owner, Read) else 'written'} outside its shape {tensor.shape}",
            locate(self.statement, owner, axis),
            f"{f'At {where} this' if where else 'This'} is {shown}, and axis {axis} has {tensor.shape[axis]} elements. "
            "Correct the positions, guard the access with `if`, or use clip().",
            Counterexample(tensor.name, tensor.shape, position, (indices,)),
        )


def _exact(values: Any) -> Any:
    """Integers as int64 where there is room to spare, else as Python's."""
    values = np.asarray(values, object) if isinstance(values, int) else np.asarray(values)
    roomy = max(-int(values.min()), int(values.max())) < 1 << 62
    return values.astype(np.int64 if roomy else object)
