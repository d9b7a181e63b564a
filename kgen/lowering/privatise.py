"""Privatisation: parallelises a long scatter, such as a histogram, with no atomics.

Each part of the points is reduced into its own copy of the target, and the copies are then joined in a fixed order.
The bits are the same on every run, and the sums are shorter, so more accurate.
"""

from __future__ import annotations

from dataclasses import replace
from functools import reduce

from kgen import arith
from kgen.arith import Term
from kgen.bind import guards
from kgen.lowering.nodes import Load, Nest, Node, Reduce, Rewrite, Store, Substitute, volume
from kgen.lowering.storage import Storage
from kgen.lowering.translate import combine, identity

# A part has at least this many points, and this many for each element of its copy, so that the copies cost little.
_SHORTEST_PART, _POINTS_PER_ELEMENT = 1024, 8
_MOST_ELEMENTS = 1 << 24


def count_parts(nest: Nest) -> Term:
    store = nest.stores[0]
    if not nest.serial or store.reduction is None or not store.buffer.dense:
        return 1
    size, length = store.buffer.span[1] + 1, volume(nest.serial)
    limits = [
        arith.floor_divide(length, _SHORTEST_PART),
        arith.floor_divide(arith.multiply(length, volume(nest.axes)), _POINTS_PER_ELEMENT * size),
        arith.floor_divide(_MOST_ELEMENTS, size),
        arith.floor_divide(reduce(arith.maximum, (axis.length for axis in nest.serial)), 2),
    ]
    return reduce(arith.minimum, limits)


def privatise(nest: Nest, storage: Storage) -> list[Nest]:
    store, parts = nest.stores[0], count_parts(nest)
    if store.reduction is None or guards.decide(arith.less(parts, 2)):
        return [nest]
    target, axis = store.buffer, max(nest.serial, key=lambda axis: guards.measure(axis.length))
    size, each = target.span[1] + 1, arith.ceil_div(axis.length, parts)
    parts = arith.ceil_div(axis.length, each)
    part, step = storage.axis("part", parts), storage.axis(axis.name, each)
    copies = storage.temporary("partial", (parts, size), target.dtype)

    def private(node: Node) -> Node:
        is_own = isinstance(node, Load) and node.buffer.slot == target.slot and node.address == store.address
        return Load(node.dtype, copies.buffer, copies.address((part, store.address))) if is_own else node

    own = replace(store.rebuilt(Rewrite(private)), buffer=copies.buffer, address=copies.address((part, store.address)))
    place = arith.multiply(each, part) + step
    own = replace(own, guard=arith.all_of(own.guard, arith.less(place, axis.length)))
    serial = tuple(step if other == axis else other for other in nest.serial)
    scatter = Nest((part, *nest.axes), Substitute({axis: place}).stores((own,)), nest.statements, serial)

    everywhere = storage.axis("i", arith.multiply(parts, size))
    element, again = storage.axis("i", size), storage.axis("part", parts)
    clear = Nest((everywhere,), (Store(copies.buffer, everywhere, identity(store.reduction, target.dtype)),))
    total = Reduce(
        target.dtype,
        store.reduction,
        (again,),
        Load(target.dtype, copies.buffer, copies.address((again, element))),
        False,
    )
    joined = Store(target, element, combine(store.reduction, Load(target.dtype, target, element), total))
    return [clear, scatter, Nest((element,) if size != 1 else (), (joined,), nest.statements)]
