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
from kgen.lowering.nests import Nest, Rewrite, Store, Substitute, volume
from kgen.lowering.nodes import Load, Node, Reduce
from kgen.lowering.storage import Storage
from kgen.lowering.translate import combine, identity
from kgen.targets import Target

# A part has at least this many points, and this many for each element of its copy, so that the copies cost little.
_SHORTEST_PART, _POINTS_PER_ELEMENT = 1024, 8
_MOST_ELEMENTS = 1 << 24
# A CPU joins copies in vectors, so where it scatters single elements, a copy for each core pays with this many points.
_LONE_POINTS_PER_ELEMENT = 2
# Further copies than this many for each core only shorten the sums, so they have to cost next to nothing: they have
# this many points for each element, or so few elements together that they stay in cache.
_PARTS_PER_CORE, _SPARE_POINTS_PER_ELEMENT, _CACHED_ELEMENTS = 4, 512, 1 << 15


def count_parts(nest: Nest, target: Target) -> Term:
    """Into how many copies of its target a scatter is best reduced."""
    store = nest.stores[0]
    if not nest.serial or store.reduction is None or not store.buffer.dense:
        return 1
    size, length = store.buffer.span[1] + 1, volume(nest.serial)

    def affordable(points_per_element: int) -> Term:
        return arith.floor_divide(arith.multiply(length, volume(nest.axes)), points_per_element * size)

    wanted = affordable(_POINTS_PER_ELEMENT)
    if target.kind == "cpu":
        cheap = arith.maximum(affordable(_SPARE_POINTS_PER_ELEMENT), arith.floor_divide(_CACHED_ELEMENTS, size))
        wanted = arith.minimum(wanted, arith.maximum(cheap, _PARTS_PER_CORE * target.compute_units))
        if not nest.axes:
            wanted = arith.maximum(wanted, arith.minimum(affordable(_LONE_POINTS_PER_ELEMENT), target.compute_units))
    limits = [
        wanted,
        arith.floor_divide(length, _SHORTEST_PART),
        arith.floor_divide(_MOST_ELEMENTS, size),
        arith.floor_divide(reduce(arith.maximum, (axis.length for axis in nest.serial)), 2),
    ]
    return reduce(arith.minimum, limits)


def privatise(nest: Nest, storage: Storage, target: Target) -> list[Nest] | None:
    """None if one copy is best."""
    store, parts = nest.stores[0], count_parts(nest, target)
    if store.reduction is None or guards.decide(arith.less(parts, 2)):
        return None
    buffer, axis = store.buffer, max(nest.serial, key=lambda axis: guards.measure(axis.length))
    size, each = buffer.span[1] + 1, arith.ceil_div(axis.length, parts)
    parts = arith.ceil_div(axis.length, each)
    part, step = storage.axis("part", parts), storage.axis(axis.name, each)
    copies = storage.temporary("partial", (parts, size), buffer.dtype)

    def private(node: Node) -> Node:
        is_own = isinstance(node, Load) and node.buffer.slot == buffer.slot and node.address == store.address
        return Load(node.dtype, copies.buffer, copies.address((part, store.address))) if is_own else node

    own = replace(store.rebuilt(Rewrite(private)), buffer=copies.buffer, address=copies.address((part, store.address)))
    place = arith.multiply(each, part) + step
    own = replace(own, guard=arith.all_of(own.guard, arith.less(place, axis.length)))
    serial = tuple(step if other == axis else other for other in nest.serial)
    scatter = Nest((part, *nest.axes), Substitute({axis: place}).stores((own,)), nest.statements, serial)

    everywhere = storage.axis("i", arith.multiply(parts, size))
    element, again = storage.axis("i", size), storage.axis("part", parts)
    clear = Nest((everywhere,), (Store(copies.buffer, everywhere, identity(store.reduction, buffer.dtype)),))
    total = Reduce(
        buffer.dtype,
        store.reduction,
        (again,),
        Load(buffer.dtype, copies.buffer, copies.address((again, element))),
        False,
    )
    joined = Store(buffer, element, combine(store.reduction, Load(buffer.dtype, buffer, element), total))
    return [clear, scatter, Nest((element,) if size != 1 else (), (joined,), nest.statements)]
