"""Turns most of a GPU's scatter of float rows into a gather, since repeatable atomics take two passes over every term.

Each row of the target has a bucket of slots. Each point claims one slot in its row's bucket, and the last point to
want a slot gets it, on every run. Each row then sums the points in its bucket. Those that got no slot remain a scatter.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.dtypes import BOOL, INT32
from kgen.lowering.atomics import term_of, with_atomics
from kgen.lowering.nests import Nest, Store, volume
from kgen.lowering.nodes import Let, Load, Node, Operation, Reduce, branch, literal, position
from kgen.lowering.owners import at_point, row_of
from kgen.lowering.padding import UNROLLED
from kgen.lowering.storage import Storage
from kgen.lowering.translate import cast, combine, with_lets
from kgen.targets import Target

# With so many slots for each point, about one random point in eight is left over.
_SLOTS_PER_POINT = 4
# A narrower row costs less than its slots. With fewer points for each row, sweeping the target takes most of the time.
_NARROWEST_ROW, _FEWEST_PER_ROW = 64, 4
# With fewer terms, the further launches cost more than they save.
_FEWEST_TERMS = 1 << 22
_MOST_POINTS = 1 << 28
# A target with no more elements than this is summed in local memory, which is as quick.
_SMALL_TARGET = 1 << 13
# A work-item looks through so many points for those that are left over.
_POINTS_EACH = 64
_FLAG = dtypes.unsigned(1)


def through_buckets(nest: Nest, storage: Storage, target: Target) -> list[Nest] | None:
    """None if that is not possible, or would not pay. A nest with serial axes has one store."""
    store, length, width = nest.stores[0], volume(nest.serial), volume(nest.axes)
    if nest.reductions or store.reduction != "add" or not dtypes.is_float(store.buffer.dtype) or not store.buffer.dense:
        return None
    row, term = row_of(nest), term_of(store)
    if row is None or term is None or (rows := arith.ends(row)[1] + 1) == 1 or arith.ends(row)[0] != 0:
        return None
    own_row = arith.counter(storage.fresh("row"), rows)
    address = arith.transformed(store.address, lambda part: own_row if part == row else part)
    if own_row not in arith.variables(address) or not store.buffer.holds(address):
        return None
    pays = (
        arith.equal(arith.multiply(rows, width), store.buffer.reach),
        arith.at_most(_NARROWEST_ROW, width),
        arith.at_most(_FEWEST_PER_ROW * rows, length),
        arith.at_most(_FEWEST_TERMS, arith.multiply(length, width)),
        arith.at_most(length, _MOST_POINTS),
        arith.less(_SMALL_TARGET, store.buffer.reach),
    )
    if not guards.decide(arith.all_of(*pays)):
        return None
    buckets = _Buckets(nest, row, rows, storage)
    if (rest := with_atomics(buckets.left_over(), storage, target)) is None:
        return None
    rest = [buckets.in_loops(part) if part.is_atomic else part for part in rest]
    return [buckets.cleared(), buckets.claimed(), buckets.flagged(), buckets.summed(own_row, address, term), *rest]


class _Buckets:
    """The kernels for one scatter. A slot holds the number of a point, counted from 1, or else 0."""

    def __init__(self, nest: Nest, row: Term, rows: Term, storage: Storage) -> None:
        self.nest, self.storage, (self.store,) = nest, storage, nest.stores
        self.length = volume(nest.serial)
        # It is odd, so that the points of a row find different slots if they come at even steps.
        half = arith.maximum(arith.floor_divide(_SLOTS_PER_POINT // 2 * self.length, rows), UNROLLED // 2)
        self.size = 2 * half + 1
        self.slots = storage.temporary("slots", (rows, self.size), INT32)
        self.flags = storage.temporary("is_left", [axis.length for axis in nest.serial], _FLAG)
        self.point = self.flags.address(nest.serial)
        self.wanted = self.slots.address((row, arith.modulo(self.point, self.size)))

    def cleared(self) -> Nest:
        slot = arith.counter(self.storage.fresh("slot"), self.slots.buffer.reach)
        return Nest((slot,), (Store(self.slots.buffer, slot, literal(0, INT32)),))

    def claimed(self) -> Nest:
        number, axes = position(self.point + 1, INT32), self.nest.serial
        claim = replace(self.store, buffer=self.slots.buffer, address=self.wanted, value=number)
        return Nest(axes, (replace(claim, reduction="max", point=axes),))

    def flagged(self) -> Nest:
        holder = Load(INT32, self.slots.buffer, self.wanted)
        has_lost = cast(Operation(BOOL, "ne", (holder, position(self.point + 1, INT32))), _FLAG)
        flag = with_lets(self.store.lets, branch(self.store.guard, has_lost, literal(0, _FLAG)))
        return Nest(self.nest.serial, (Store(self.flags.buffer, self.point, flag),))

    def summed(self, row: Var, address: Term, term: Node) -> Nest:
        """An element whose sum is 0 keeps its bits."""
        target, zero = self.store.buffer, literal(0, term.dtype)
        slot = arith.counter(self.storage.fresh("slot"), self.size)
        holder = Var(self.storage.fresh("holder"), 0, arith.bounds(self.length)[1])
        held = at_point(self.nest, holder - 1).node(with_lets(self.store.lets, term))
        body = branch(arith.within(holder - 1, self.length), held, zero)
        body = Let(term.dtype, holder, Load(INT32, self.slots.buffer, self.slots.address((row, slot))), body)
        old, total = Load(target.dtype, target, address), Reduce(term.dtype, "add", (slot,), body, False)
        new = Operation(old.dtype, "where", (Operation(BOOL, "eq", (total, zero)), old, combine("add", old, total)))
        return Nest((row, *self.nest.axes), (Store(target, address, new),), self.nest.statements)

    def left_over(self) -> Nest:
        is_left = Var(self.storage.fresh("is_left"), 0, 1)
        lets = (is_left, cast(Load(_FLAG, self.flags.buffer, self.point), INT32)), *self.store.lets
        guard = arith.all_of(arith.less(0, is_left), self.store.guard)
        return replace(self.nest, stores=(replace(self.store, guard=guard, lets=lets),))

    def in_loops(self, atomic: Nest) -> Nest:
        """A kernel over the points that are left, whose work-items skip the others."""
        chunk = arith.counter(self.storage.fresh("chunk"), arith.ceil_div(self.length, _POINTS_EACH))
        step = arith.counter(self.storage.fresh("step"), _POINTS_EACH)
        point = _POINTS_EACH * chunk + step
        (store,) = at_point(self.nest, arith.minimum(point, self.length - 1)).stores(atomic.stores)
        store = replace(store, guard=arith.all_of(store.guard, arith.less(point, self.length)))
        return Nest((chunk, *self.nest.axes), (store,), atomic.statements, (step,))
