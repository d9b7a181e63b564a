"""Split reductions: for a long reduction with few outputs, one kernel makes partial results and the next joins them.

The split is fixed by the shapes and the target, so the bits are the same on every run. On a CPU, long columns are added
four rows at a time to a row of totals. Statistics of small planes reduce the batch first, as columns, and then each
plane's totals.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.dtypes import FLOAT32, FLOAT64
from kgen.lowering.accesses import guarded_loads
from kgen.lowering.nests import Nest, Rewrite, Store, Substitute, guarded_reductions, volume
from kgen.lowering.nodes import Load, Node, Reduce, branch, walk
from kgen.lowering.normalise import normalise, outermost_first
from kgen.lowering.padding import UNROLLED
from kgen.lowering.storage import Array, Storage
from kgen.lowering.translate import cast, combine, identity
from kgen.targets import Target

# With fewer points than this, a second launch costs more than it saves.
_SMALL_WORK = 1 << 16
# A GPU's thread ends a loop shorter than the first number about as soon as a second launch would start, unless the
# whole kernel has more points than the second.
_SHORT_LOOP, _MODERATE_WORK = 256, 1 << 20
# The work-items of a GPU's compute unit at full occupancy, times four elements to a vector, times two waves.
_GPU_ELEMENTS_PER_UNIT = 2048 * 4 * 2
# Down columns, a CPU reads this many rows side by side, which its prefetchers and cache sets can follow, and adds
# this many such bands into one row of partial results, which stays in cache and keeps the plain sums short.
_BAND, _BANDS_PER_PART = 4, 32
# Rows under the first length are reduced in registers. Those under the second are too short to be followed side by
# side, so a band takes one from each quarter of the tensor, and each quarter is read in order.
_SHORTEST_BANDED_ROW, _LONG_ROW = 64, 4096
# Less than this stays in a second-level cache while its columns are walked, and needs no bands.
_CACHED_BYTES = 768 << 10
# The least that a partial result should stand for.
_SHORTEST_PART = 16
_FEW_OUTPUTS = 256
# An axis this long fills a vector.
_LONG_AXIS = 16


def split_reductions(nest: Nest, storage: Storage, target: Target) -> list[Nest]:
    for node, guard in guarded_reductions(nest, frozenset(nest.axes)).items() if nest.reductions else ():
        kept = [axis for axis in nest.axes if axis in node.free | arith.variables(guard)]
        if nest.serial or any(isinstance(inner, Reduce) for inner in walk(node.body)):
            continue
        if guards.prefer(arith.at_most(volume(node.axes), UNROLLED)):
            continue
        if row := _short_row(node, kept, target):
            first, total = _column_results(node, guard, kept, row, storage)
        elif choice := _choose(node, kept, target):
            first, total = _partial_results(node, guard, kept, *choice, storage)
        else:
            continue
        joined: Node = total
        has_doubles = target.float64 and not target.portable
        if has_doubles and (total.op, total.dtype) == ("add", FLOAT32) and _count(kept) <= _FEW_OUTPUTS:
            # The last additions have the largest rounding errors, and are too few for doubles to cost anything.
            joined = cast(Reduce(FLOAT64, "add", total.axes, cast(total.body, FLOAT64), total.shared), FLOAT32)
        first = normalise(replace(first, statements=nest.statements), storage)
        rest = nest.mapped(Rewrite(lambda other: joined if other is node else other))  # noqa: B023
        return [
            *(split_reductions(first, storage, target) if row else [first]),
            *split_reductions(rest, storage, target),
        ]
    return [nest]


def _count(axes: Sequence[Var]) -> int:
    return guards.measure(volume(axes))


def _short_row(node: Reduce, kept: list[Var], target: Target) -> Var | None:
    """Its axis, if a CPU would jump from one short row to another, as in the statistics of small planes."""
    if target.kind != "cpu" or len(node.axes) < 2 or _count((*kept, *node.axes)) < _SMALL_WORK:
        return None
    loads = guarded_loads([node], kept)
    if not loads or len(chain := loads[0].chain) < 2 or chain[0] not in node.axes or chain[1] not in kept:
        return None
    source, row = loads[0], chain[0]
    is_short = _LONG_AXIS <= source.extent(row) < _LONG_ROW // source.size
    is_tall = _count([axis for axis in node.axes if axis != row]) * source.size >= _SHORTEST_PART * node.dtype.itemsize
    return row if is_short and is_tall and _count((*kept, *node.axes)) * source.size <= source.bytes else None


def _column_results(node: Reduce, guard: Term, kept: list[Var], row: Var, storage: Storage) -> tuple[Nest, Reduce]:
    """The nest that reduces every axis but that of the `row`, and the reduction that finishes."""
    place, again = (arith.counter(storage.fresh(row.name), row.length) for _ in range(2))
    others = tuple(axis for axis in node.axes if axis != row)
    value = Reduce(node.dtype, node.op, others, Substitute({row: place}).node(node.body), False)
    array, axes = _partial_array(node, kept, place, row, storage)
    load = Load(node.dtype, array.buffer, array.address([again if axis == place else axis for axis in axes]))
    store = Store(array.buffer, array.address(axes), value, guard)
    return Nest(tuple(axes), (store,)), Reduce(node.dtype, node.op, (again,), load, node.shared)


def _partial_array(node: Reduce, kept: list[Var], new: Var, old: Var, storage: Storage) -> tuple[Array, list[Var]]:
    """And its axes, which lie in the order of the input, so that one block serves both. `new` lies where `old` does."""
    steps = guarded_loads([node], kept)[0].steps
    ordered = [new if axis == old else axis for axis in outermost_first((*kept, old), steps)]
    return storage.temporary("partial", [axis.length for axis in ordered], node.dtype), ordered


def _choose(node: Reduce, kept: list[Var], target: Target) -> tuple[Var, Term, str] | None:
    """The axis to split into how many parts, and how."""
    outputs, length = volume(kept), volume(node.axes)
    work = arith.multiply(outputs, length)
    if not (loads := guarded_loads([node], kept)):
        return None
    source = loads[0]
    # The first long axis in memory: if it is reduced, a reduction runs along rows; if not, down columns.
    leading = next((axis for axis in source.chain if source.extent(axis) >= _LONG_AXIS), None)
    along_rows, axis, pays = leading in node.axes, max(node.axes, key=source.extent), [arith.at_most(_SMALL_WORK, work)]
    if target.kind == "gpu":
        if along_rows and leading == source.chain[0]:  # Several threads share each row.
            pays += [arith.less(outputs, 4 * target.compute_units), arith.at_most(_SMALL_WORK, length)]
        pays.append(arith.any_of(arith.at_most(_SHORT_LOOP, length), arith.at_most(_MODERATE_WORK, work)))
        parts = arith.floor_divide(target.compute_units * _GPU_ELEMENTS_PER_UNIT, outputs)
        parts, way = (
            reduce(arith.minimum, (parts, arith.floor_divide(length, _SHORTEST_PART), axis.length)),
            "interleaved",
        )
    elif along_rows or leading is None or _count(kept) * source.size < _SHORTEST_BANDED_ROW:
        parts = arith.minimum(arith.floor_divide(8 * target.compute_units, outputs), arith.floor_divide(length, 4096))
        axis = next((axis for axis in node.axes if guards.prefer(arith.at_most(parts, axis.length))), node.axes[0])
        parts, way = arith.minimum(parts, axis.length), "runs"
    else:
        if guards.measure(work) * source.size > 2 * source.bytes:  # As in a matrix product, which does not stream.
            return None
        pays.append(arith.at_most(_CACHED_BYTES, work * source.size))
        parts, way = arith.ceil_div(axis.length, _BAND * _BANDS_PER_PART), "bands"
    if not guards.decide(arith.all_of(*pays, arith.less(1, parts))):
        return None
    if way != "interleaved":
        return axis, parts, way
    # With fewer parts than that, some would take two elements from each row and the others one.
    has_part_for_each = len(node.axes) > 1 and guards.decide(arith.at_most(axis.length, parts))
    return axis, axis.length if has_part_for_each else _power_of_two(parts), way


def _power_of_two(parts: Term) -> Term:
    """Rounded down, which keeps the parts aligned. The form of the term shows that."""
    unit = _LONG_AXIS if guards.assume(arith.at_most(_LONG_AXIS, parts)) else 2
    return unit * arith.exp2(arith.log2(arith.floor_divide(parts, unit)))


def _partial_results(
    node: Reduce, guard: Term, kept: list[Var], axis: Var, parts: Term, way: str, storage: Storage
) -> tuple[Nest, Reduce]:
    """The nest that computes the parts, and the reduction that joins them.

    Neighbouring work-items of a GPU take neighbouring elements; a CPU's take one contiguous run each.
    """

    def over(start: Term, step: Term, count: Term) -> Node:
        inner = storage.axis(axis.name, count)
        axes = tuple(inner if other == axis else other for other in node.axes if other != axis or inner != 0)
        body = Substitute({axis: start + arith.multiply(step, inner)}).node(node.body)
        return Reduce(node.dtype, node.op, axes, body, False) if axes else body

    length = axis.length
    each = arith.floor_divide(length, parts) if way == "interleaved" else arith.ceil_div(length, parts)
    parts = arith.ceil_div(length, each) if way == "runs" else parts
    part, again = (arith.counter(storage.fresh("part"), parts) for _ in range(2))
    nothing, serial = identity(node.op, node.dtype), []
    if way == "bands":
        serial = [arith.counter(storage.fresh("band"), _BANDS_PER_PART)]
        band, bands = _BANDS_PER_PART * part + serial[0], arith.floor_divide(length, _BAND)
        source = guarded_loads([node], kept)[0]
        is_short = source.steps.get(axis, 0) * source.size < _LONG_ROW
        whole = over(band, bands, _BAND) if is_short else over(_BAND * band, 1, _BAND)
        last: Node = nothing
        for left in reversed(range(1, _BAND)):
            if (is_left := arith.equal(arith.modulo(length, _BAND), left)) != arith.FALSE:
                last = branch(is_left, over(_BAND * band, 1, left), last)
        value = branch(arith.less(band, bands), whole, branch(arith.equal(band, bands), last, nothing))
    elif way == "interleaved":
        value = over(part, parts, each)
        if (left := arith.modulo(length, parts)) != 0:
            last = branch(arith.less(part, left), over(part + arith.multiply(parts, each), 1, 1), nothing)
            value = combine(node.op, value, last)
    else:
        value, start = over(arith.multiply(each, part), 1, each), arith.multiply(each, parts - 1)
        if length - start != each:
            value = branch(arith.less(part, parts - 1), value, over(start, 1, length - start))
    array, axes = _partial_array(node, kept, part, axis, storage)
    load = Load(node.dtype, array.buffer, array.address([again if axis == part else axis for axis in axes]))
    if serial:
        so_far = branch(arith.less(0, serial[0]), Load(node.dtype, array.buffer, array.address(axes)), nothing)
        value = combine(node.op, so_far, value)
    store = Store(array.buffer, array.address(axes), value, guard)
    return Nest(tuple(axes), (store,), serial=tuple(serial)), Reduce(node.dtype, node.op, (again,), load, node.shared)
