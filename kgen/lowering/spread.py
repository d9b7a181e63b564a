"""Spreads a long reduction with few outputs over the device: one kernel makes partial results, the next joins them.

The split is fixed by the shapes and the target, so the bits are the same on every run.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kgen import arith
from kgen.arith import Term, Var
from kgen.dtypes import FLOAT32, FLOAT64
from kgen.lowering.accesses import loads_under
from kgen.lowering.nodes import (
    Load,
    Nest,
    Node,
    Reduce,
    Rewrite,
    Store,
    Substitute,
    branch,
    guarded_reductions,
    points,
    walk,
)
from kgen.lowering.normalise import normalise
from kgen.lowering.storage import Array, Storage
from kgen.lowering.translate import cast, combine, identity
from kgen.powers import floor_power
from kgen.target import Target

# With fewer points than this, a second launch costs more than it saves.
_SMALL_WORK = 1 << 16
# Resident work-items of a GPU's compute unit, times four elements to a vector, times two waves.
_GPU_ELEMENTS_PER_UNIT = 2048 * 4 * 2
# Down columns, a CPU reads this many rows side by side, which its prefetchers and cache sets can follow, and adds
# this many such bands into one row of partial results, which stays in cache and keeps the plain sums short.
_BAND, _BANDS_PER_PART = 4, 32
# Rows under the first length are reduced in registers. Those under the second are too short to be followed side by
# side, so a band takes one from each quarter of the tensor, and each quarter is read in order.
_SHORTEST_BANDED_ROW, _LONG_ROW = 64, 4096
# The least that a partial result should stand for.
_SHORTEST_PART = 16
_FEW_OUTPUTS = 256
# An axis this long fills a vector.
_LONG_AXIS = 16


def spread(nest: Nest, storage: Storage, target: Target) -> list[Nest]:
    for node, guard in guarded_reductions(nest, frozenset(nest.axes)).items() if nest.reductions else ():
        kept = [axis for axis in nest.axes if axis in node.free | arith.variables(guard)]
        if nest.serial or any(isinstance(inner, Reduce) for inner in walk(node.body)):
            continue
        if row := _short_row(node, kept, target):
            first, total = _column_results(node, guard, kept, row, storage)
        elif choice := _choose(node, kept, target):
            first, total = _partial_results(node, guard, kept, *choice, storage)
        else:
            continue
        joined: Node = total
        has_doubles = target.float64 and not target.portable
        if has_doubles and (total.op, total.dtype) == ("add", FLOAT32) and points(kept) <= _FEW_OUTPUTS:
            # The last additions have the largest rounding errors, and are too few for doubles to cost anything.
            joined = cast(Reduce(FLOAT64, "add", total.axes, cast(total.body, FLOAT64), total.shared), FLOAT32)
        first = normalise(replace(first, statements=nest.statements), storage)
        rest = nest.mapped(Rewrite(lambda other: joined if other is node else other))  # noqa: B023
        return [*(spread(first, storage, target) if row else [first]), *spread(rest, storage, target)]
    return [nest]


def _short_row(node: Reduce, kept: list[Var], target: Target) -> Var | None:
    """Its axis, if a CPU would jump from one short row to another, as in the statistics of small planes."""
    loads = loads_under([node], kept)
    if target.kind != "cpu" or not loads or points(kept) * points(node.axes) < _SMALL_WORK:
        return None
    source = loads[0]
    if len(source.chain) < 2 or source.chain[0] not in node.axes or source.chain[1] not in kept:
        return None
    row = source.chain[0]
    is_short = _LONG_AXIS <= row.extent < _LONG_ROW // source.size
    is_tall = points(node.axes) // row.extent * source.size >= _SHORTEST_PART * node.dtype.itemsize
    return row if is_short and is_tall and points(kept) * points(node.axes) * source.size <= source.bytes else None


def _column_results(node: Reduce, guard: Term, kept: list[Var], row: Var, storage: Storage) -> tuple[Nest, Reduce]:
    """The nest that reduces every axis but that of the `row`, and the reduction that finishes."""
    place, again = (arith.counter(storage.fresh(row.name), row.extent) for _ in range(2))
    others = tuple(axis for axis in node.axes if axis != row)
    value = Reduce(node.dtype, node.op, others, Substitute({row: place}).node(node.body), False)
    array, axes = _partial_array(value, (*kept, place), (), storage)
    load = Load(node.dtype, array.buffer, array.address([again if axis == place else axis for axis in axes]))
    store = Store(array.buffer, array.address(axes), value, guard)
    return Nest(tuple(axes), (store,)), Reduce(node.dtype, node.op, (again,), load, node.shared)


def _partial_array(
    value: Node, axes: Sequence[Var], serial: Sequence[Var], storage: Storage
) -> tuple[Array, list[Var]]:
    """And its axes, which lie in the order of the input, so that one block serves both."""
    steps = loads_under([value], (*axes, *serial))[0].steps
    ordered = sorted(axes, key=lambda axis: -steps.get(axis, float("inf")))
    return storage.temporary("partial", [axis.extent for axis in ordered], value.dtype), ordered


def _choose(node: Reduce, kept: list[Var], target: Target) -> tuple[Var, int, str] | None:
    """The axis to split into how many parts, and how."""
    outputs, length = points(kept), points(node.axes)
    loads = loads_under([node], kept)
    if outputs * length < _SMALL_WORK or not loads:
        return None
    # The first long axis in memory: if it is reduced, a reduction runs along rows; if not, down columns.
    leading = next((axis for axis in loads[0].chain if axis.extent >= _LONG_AXIS), None)
    along_rows = leading in node.axes
    if target.kind == "gpu":
        axis = max(node.axes, key=lambda axis: axis.extent)
        cooperative = along_rows and leading == loads[0].chain[0]
        if cooperative and (outputs >= 4 * target.compute_units or length < _SMALL_WORK):
            return None
        parts = min(target.compute_units * _GPU_ELEMENTS_PER_UNIT // outputs, length // _SHORTEST_PART, axis.extent)
        parts = floor_power(parts)  # That keeps the parts aligned.
    elif along_rows or leading is None or outputs * loads[0].size < _SHORTEST_BANDED_ROW:
        parts = min(8 * target.compute_units // outputs, length // 4096)
        axis = next((axis for axis in node.axes if axis.extent >= parts), node.axes[0])
        parts = min(parts, axis.extent)
    else:
        axis = max(node.axes, key=lambda axis: axis.extent)
        streams = outputs * length * loads[0].size <= 2 * loads[0].bytes  # Not so in a matrix product.
        return (
            (axis, -(-axis.extent // (_BAND * _BANDS_PER_PART)), "bands")
            if streams and axis.extent > _BAND * _BANDS_PER_PART
            else None
        )
    return (axis, parts, "interleaved" if target.kind == "gpu" else "stretches") if parts > 1 else None


def _partial_results(
    node: Reduce, guard: Term, kept: list[Var], axis: Var, parts: int, way: str, storage: Storage
) -> tuple[Nest, Reduce]:
    """The nest that computes the parts, and the reduction that joins them.

    Neighbouring work-items of a GPU take neighbouring elements; a CPU's take one stretch each.
    """

    def over(start: Term, step: int, count: int) -> Node:
        inner = storage.axis(axis.name, count)
        axes = tuple(inner if other == axis else other for other in node.axes if other != axis or count > 1)
        body = Substitute({axis: start + step * inner}).node(node.body)
        return Reduce(node.dtype, node.op, axes, body, False) if axes else body

    each = axis.extent // parts if way == "interleaved" else -(-axis.extent // parts)
    parts = parts if way == "interleaved" else -(-axis.extent // each)
    part, again = (arith.counter(storage.fresh("part"), parts) for _ in range(2))
    nothing, serial = identity(node.op, node.dtype), []
    if way == "bands":
        serial = [arith.counter(storage.fresh("band"), _BANDS_PER_PART)]
        band, (bands, left) = _BANDS_PER_PART * part + serial[0], divmod(axis.extent, _BAND)
        source = loads_under([node], kept)[0]
        is_short = source.steps.get(axis, 0) * source.size < _LONG_ROW
        whole = over(band, bands, _BAND) if is_short else over(_BAND * band, 1, _BAND)
        value = branch(arith.equal(band, bands), over(_BAND * band, 1, left), nothing) if left else nothing
        value = branch(arith.less(band, bands), whole, value)
    elif way == "interleaved":
        value = over(part, parts, each)
        if left := axis.extent % parts:
            last = branch(arith.less(part, left), over(part + parts * each, 1, 1), nothing)
            value = combine(node.op, value, last)
    else:
        value = over(each * part, 1, each)
        if left := axis.extent % each:
            value = branch(arith.less(part, parts - 1), value, over(arith.lift(each * (parts - 1)), 1, left))
    array, axes = _partial_array(value, (*kept, part), serial, storage)
    load = Load(node.dtype, array.buffer, array.address([again if axis == part else axis for axis in axes]))
    if serial:
        so_far = branch(arith.less(0, serial[0]), Load(node.dtype, array.buffer, array.address(axes)), nothing)
        value = combine(node.op, so_far, value)
    store = Store(array.buffer, array.address(axes), value, guard)
    return Nest(tuple(axes), (store,), serial=tuple(serial)), Reduce(node.dtype, node.op, (again,), load, node.shared)
