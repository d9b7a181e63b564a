"""Scans in nests: where one may be computed, and how few long rows are shared among a device's work-items.

The bits of a float scan follow from the choices here, so they are guarded and never made on hints alone.
"""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith
from kgen.arith import TRUE, Term, Var
from kgen.bind import guards
from kgen.bind.size import number_of
from kgen.ir import Tensor
from kgen.ir.scans import Scan
from kgen.lowering.builder import Reference
from kgen.lowering.inlining import Inlining
from kgen.lowering.nests import Nest, Rewrite, Store, Substitute, volume
from kgen.lowering.nodes import Load, Node, Prefix, Reduce, branch
from kgen.lowering.normalise import normalise
from kgen.lowering.storage import Storage
from kgen.lowering.translate import identity, running_type
from kgen.targets import Target

#: A scan with no more points than this after its axis, as of a pixel's channels, runs along rows and not down columns.
MOST_CHANNELS = 4
#: The most that a CPU's work-item keeps of a row of running totals.
CARRY_BYTES = 64 << 10
# With fewer points than this, two more launches cost more than they save.
_SMALL_WORK = 1 << 18
# A scan is cut only into this many parts or more.
_LEAST_PARTS = 4
# The length of a part: along rows, down rows that are narrower than `_WIDE_ROW`, and down wider ones.
_PARTS = {"cpu": (1 << 15, 1 << 11, 1 << 7), "gpu": (1 << 13, 1 << 10, 1 << 8)}
_WIDE_ROW = 256
# To fill a GPU's compute unit takes so many rows, or so many columns.
_ROWS_PER_UNIT, _COLUMNS_PER_UNIT = 4, 16


def may_join(tensor: Tensor, scan: Scan, references: Sequence[Reference], inlining: Inlining) -> bool:
    """Whether the one kernel that uses a scan visits each of its elements once, and can do so in the scan's order."""
    first, kernel, target = references[0], references[0].kernel, inlining.target
    if any((r.kernel, r.subscripts, r.guard) != (kernel, first.subscripts, TRUE) for r in references):
        return False
    if kernel.has_loops or kernel.serial or kernel.written is not None or inlining.size_objection(tensor, references):
        return False
    axes = [next((a for a in kernel.axes if s in (a, a.last - a)), None) for s in first.subscripts]
    along, rows = axes[scan.axis], [axis for axis, _ in kernel.scanned]
    if along is None or any(axes.count(axis) != 1 for axis in kernel.axes):
        return False
    sides = ((1 if axis is None else axis.length, n) for axis, n in zip(axes, tensor.shape) if axis not in rows)
    if not guards.is_known(arith.all_of(*(arith.equal(length, number_of(extent)) for length, extent in sides))):
        return False
    if not kernel.scanned:
        return True
    # A CPU's kernel that scans along rows can first scan down columns too, as for an integral image.
    (row, outer), *others = kernel.scanned
    is_inside = not others and outer.sources() == [tensor] and kernel.axes.index(along) < kernel.axes.index(row)
    if target.kind != "cpu" or not is_inside:
        return False
    channels = volume(kernel.axes[kernel.axes.index(row) + 1 :])
    room = min(CARRY_BYTES, target.local_bytes) // running_type(tensor).itemsize
    return guards.decide(arith.all_of(arith.at_most(channels, MOST_CHANNELS), arith.at_most(row.length, room)))


def runs_along_rows(nest: Nest, axis: Var) -> bool:
    return guards.prefer(arith.at_most(_after(nest, axis), MOST_CHANNELS))


def _after(nest: Nest, axis: Var) -> Term:
    return volume(nest.axes[nest.axes.index(axis) + 1 :])


def split_scan(nest: Nest, storage: Storage, target: Target) -> list[Nest]:
    """Reduce-then-scan: the totals of a long axis's parts, their scan, and the parts, each starting from that."""
    if not nest.scans or not (length := _part_length(nest, target)):
        return [nest]
    scan = nest.scans[0]
    axis, parts = scan.axis, arith.ceil_div(scan.axis.length, length)
    # No part starts from the last one's total. A part with terms that do not count is left to a kernel of one part.
    if not guards.decide(arith.at_most(length * (parts - 1), scan.limits[0][1])):
        return [nest]
    summed, part = storage.axis("part", parts - 1), storage.axis("part", parts)
    step = storage.axis(axis.name, length)

    def at(place: Term) -> tuple[Term, ...]:
        return tuple(place if other == axis else other for other in nest.axes)

    totals = storage.temporary("totals", [a.length for a in at(summed)], scan.dtype)
    starts = storage.temporary("starts", [a.length for a in at(part)], scan.dtype)
    nothing, counts = identity(scan.op, scan.dtype), arith.all_of(*(arith.less(*pair) for pair in scan.limits[1:]))
    total = Reduce(scan.dtype, scan.op, (step,), Substitute({axis: length * summed + step}).node(scan.body), False)
    term = Load(scan.dtype, totals.buffer, totals.address(at(part)))
    before = Prefix(scan.dtype, scan.op, term, ((part, parts - 1),), True, nothing, 0)
    start = Load(scan.dtype, starts.buffer, starts.address(at(arith.floor_divide(axis, length))))
    restarted: Node = Prefix(scan.dtype, scan.op, scan.body, scan.limits, scan.exclusive, start, length)
    first = Nest(
        at(summed), (Store(totals.buffer, totals.address(at(summed)), branch(counts, total, nothing)),), nest.statements
    )
    second = Nest(at(part), (Store(starts.buffer, starts.address(at(part)), before),), nest.statements)
    return [
        normalise(first, storage),
        *split_scan(normalise(second, storage), storage, target),
        nest.mapped(Rewrite(lambda node: restarted if node is scan else node)),
    ]


def _part_length(nest: Nest, target: Target) -> int:
    """0 if the rows are enough to fill the device, or too short to cut."""
    axis, units = nest.scans[0].axis, target.compute_units
    rows, inner = volume(nest.axes[: nest.axes.index(axis)]), _after(nest, axis)
    along_rows, narrow, wide = _PARTS[target.kind]
    if runs_along_rows(nest, axis):
        length, are_few = along_rows, arith.less(rows, units * (_ROWS_PER_UNIT if target.kind == "gpu" else 1))
    else:
        length = narrow if guards.prefer(arith.less(inner, _WIDE_ROW)) else wide
        if target.kind == "gpu":
            are_few = arith.less(arith.multiply(rows, inner), units * _COLUMNS_PER_UNIT)
        else:  # Work-items share the columns, unless each has to scan whole rows too.
            shared = TRUE if len(nest.scans) > 1 else arith.less(arith.multiply(rows, inner), units * _WIDE_ROW)
            are_few = arith.all_of(arith.less(rows, units), shared)
    is_long, is_large = arith.at_most(_LEAST_PARTS * length, axis.length), arith.less(_SMALL_WORK, volume(nest.axes))
    return length if guards.decide(arith.all_of(is_long, is_large, are_few)) else 0
