"""Spreads a long scatter, such as a histogram, over the device with no atomics.

Each part of the points is reduced into its own copy of the target, and the copies are then joined in a fixed order.
The bits are the same on every run, and the sums are shorter, so more accurate.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import arith
from kgen.lowering.nodes import Load, Nest, Node, Reduce, Rewrite, Store, Substitute, points
from kgen.lowering.storage import Storage
from kgen.lowering.translate import combine, identity

# A part has at least this many points, and this many for each element of its copy, so that the copies cost little.
_SHORTEST_PART, _POINTS_PER_ELEMENT = 1024, 8
_MOST_ELEMENTS = 1 << 24


def count_parts(nest: Nest) -> int:
    store = nest.stores[0]
    if not nest.serial or store.reduction is None or not store.buffer.dense:
        return 1
    size, length = store.buffer.span[1] + 1, points(nest.serial)
    wanted = min(length // _SHORTEST_PART, length * points(nest.axes) // (_POINTS_PER_ELEMENT * size))
    return min(wanted, _MOST_ELEMENTS // size, max(axis.extent for axis in nest.serial) // 2)


def privatise(nest: Nest, storage: Storage) -> list[Nest]:
    store, parts = nest.stores[0], count_parts(nest)
    if parts < 2 or store.reduction is None:
        return [nest]
    target, axis = store.buffer, max(nest.serial, key=lambda axis: axis.extent)
    size, each = target.span[1] + 1, -(-axis.extent // parts)
    parts = -(-axis.extent // each)
    part, step = storage.axis("part", parts), storage.axis(axis.name, each)
    copies = storage.temporary("partial", (parts, size), target.dtype)

    def private(node: Node) -> Node:
        is_own = isinstance(node, Load) and node.buffer.slot == target.slot and node.address == store.address
        return Load(node.dtype, copies.buffer, copies.address((part, store.address))) if is_own else node

    own = replace(store.rebuilt(Rewrite(private)), buffer=copies.buffer, address=copies.address((part, store.address)))
    own = replace(own, guard=arith.all_of(own.guard, arith.less(each * part + step, axis.extent)))
    serial = tuple(step if other == axis else other for other in nest.serial)
    scatter = Nest((part, *nest.axes), Substitute({axis: each * part + step}).stores((own,)), nest.statements, serial)

    everywhere, element, again = storage.axis("i", parts * size), storage.axis("i", size), storage.axis("part", parts)
    clear = Nest((everywhere,), (Store(copies.buffer, everywhere, identity(store.reduction, target.dtype)),))
    total = Reduce(
        target.dtype,
        store.reduction,
        (again,),
        Load(target.dtype, copies.buffer, copies.address((again, element))),
        False,
    )
    joined = Store(target, element, combine(store.reduction, Load(target.dtype, target, element), total))
    return [clear, scatter, Nest((element,) if size > 1 else (), (joined,), nest.statements)]
