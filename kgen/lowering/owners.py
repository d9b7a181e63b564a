"""Parallelises a scatter into a large target, with no atomics and no copies of the target.

Each row of the target has one owner, who looks through all the points in order and takes its own. The bits are
therefore those of one loop. A GPU has so many owners that a first kernel marks the chunks in which each has a point.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import reduce

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.bind.size import is_size
from kgen.dtypes import INT32, unsigned
from kgen.lowering.nests import Nest, Store, Substitute, points, volume
from kgen.lowering.nodes import Load, branch, literal, position
from kgen.lowering.privatise import count_parts
from kgen.lowering.storage import Storage
from kgen.lowering.translate import cast, with_lets
from kgen.targets import Target

# A shorter scatter ends sooner than two more launches would.
_SHORTEST = 512
# This many copies of the target do better, and however the positions are spread.
_ENOUGH_PARTS = 16
# The work-items of a compute unit at a quarter of its occupancy, times 16 elements for each. Each further owner has to
# look too.
_ELEMENTS_PER_UNIT = 512 * 16
# Primes, so that positions with a common step still reach every owner.
_OWNERS = 7, 13, 31, 61, 127, 251, 509, 1021, 2039, 4093
# There may be this many marks, or one for each element that is added.
_FREE_MARKS = 1 << 26
_MARK = unsigned(1)
# A core that owns rows under the first size would mostly look. Those over the second are shared out by columns.
_SHORT_ROW_BYTES, _LONG_ROW_BYTES = 64, 16 << 10
# Fewer bytes than this are scattered before a second core has woken.
_FEW_BYTES = 1 << 20


def among_cores(nest: Nest, storage: Storage, target: Target) -> list[Nest] | None:
    """Gives each core of a CPU a range of the rows. None if that is not possible, or would not pay."""
    if nest.reductions or target.compute_units == 1 or (row := row_of(nest)) is None:
        return None
    (store,), (low, high) = nest.stores, arith.ends(row)
    width = arith.hint(volume(nest.axes)) * store.buffer.dtype.itemsize
    if not _SHORT_ROW_BYTES <= width <= _LONG_ROW_BYTES or width * points(nest.serial) < _FEW_BYTES:
        return None
    owner = arith.counter(storage.fresh("owner"), target.compute_units)
    each = arith.ceil_div(high - low + 1, target.compute_units)
    is_own = arith.within(row - low - arith.multiply(each, owner), each)
    own = replace(store, guard=arith.all_of(store.guard, is_own))
    return [replace(nest, axes=(owner, *nest.axes), stores=(own,))]


def among_owners(nest: Nest, storage: Storage, target: Target) -> list[Nest] | None:
    """None if that is not possible, or would not pay. A nest with serial axes has one store."""
    length = volume(nest.serial)
    if nest.reductions or (row := row_of(nest)) is None:
        return None
    # A chunk has as many points as the root of the owners' number, so an owner looks at as many marks as points.
    # That root is then also the marks for each point.
    width, (low, high) = volume(nest.axes), arith.ends(row)
    most_marks = arith.maximum(arith.floor_divide(_FREE_MARKS, length), width)
    resident = arith.floor_divide(_ELEMENTS_PER_UNIT * target.compute_units, width)
    wanted = reduce(
        arith.minimum, (resident, arith.multiply(most_marks, most_marks), arith.floor_divide(high - low, 2))
    )
    pays = (
        arith.at_most(_SHORTEST, length),
        arith.at_most(_OWNERS[0], wanted),
        arith.less(count_parts(nest, target), _ENOUGH_PARTS),
    )
    if not guards.decide(arith.all_of(*pays)):
        return None
    count = next(count for count in reversed(_OWNERS) if guards.assume(arith.at_most(count, wanted)))
    size = round(math.sqrt(count))
    chunks, (store,), its_owner = arith.floor_divide(length, size), nest.stores, arith.modulo(row, count)
    marks, owners = storage.temporary("marks", (count, chunks), _MARK), storage.temporary("owners", (length,), INT32)
    owner, chunk, step, everywhere = (
        arith.counter(storage.fresh(name), extent)
        for name, extent in (("owner", count), ("chunk", chunks), ("step", size), ("i", count * chunks))
    )
    clear = Nest((everywhere,), (Store(marks.buffer, everywhere, literal(0, _MARK)),))
    mark = Store(marks.buffer, marks.address((its_owner, chunk)), literal(1, _MARK), store.guard, store.lets)

    # Every owner asks whose each point of a marked chunk is, so that is worked out only once.
    point, whose = size * chunk + step, branch(store.guard, position(its_owner, INT32), literal(count, INT32))
    note = Store(owners.buffer, point, with_lets(store.lets, whose))
    marked, noted = Var(storage.fresh("marked"), 0, 1), Var(storage.fresh("noted"), 0, count)
    is_marked = cast(Load(_MARK, marks.buffer, marks.address((owner, chunk))), INT32)
    lets = (marked, is_marked), (noted, Load(INT32, owners.buffer, point)), *store.lets
    own = replace(store, guard=arith.all_of(arith.less(0, marked), arith.equal(noted, owner), store.guard), lets=lets)
    in_chunks = at_point(nest, point)
    nests = [
        clear,
        Nest((chunk,), in_chunks.stores((mark,)), (), (step,)),
        Nest((chunk, step), in_chunks.stores((note,))),
        Nest((owner, *nest.axes), in_chunks.stores((own,)), nest.statements, (chunk, step)),
    ]
    if (left := arith.modulo(length, size)) != 0:
        last = storage.axis("step", arith.bounds(left)[1])
        rest = replace(store, guard=arith.all_of(store.guard, arith.less(last, left)))
        stores = at_point(nest, size * chunks + last).stores((rest,))
        nests.append(replace(nest, stores=stores, serial=tuple(arith.variables(last))))
    return nests


def row_of(nest: Nest) -> Term | None:
    """A number that two points share if they write the same element, where data picks whole rows."""
    (store,), axes = nest.stores, frozenset(nest.axes)
    data = frozenset().union(arith.variables(store.guard), *(value.free for _, value in store.lets))
    if not store.lets or not axes.isdisjoint(data):
        return None
    parts = arith.strides(store.address)
    steps = {
        atom: step for atom, step in parts.items() if not all(v in axes or is_size(v) for v in arith.variables(atom))
    }
    if not steps or any(axes & arith.variables(atom) for atom in steps):
        return None
    if len(steps) == 1:
        return next(iter(steps))
    return arith.floor_divide(arith.dot(steps, steps.values()), math.gcd(*map(arith.divisor, steps.values())))


def at_point(nest: Nest, number: Term) -> Substitute:
    return Substitute(dict(zip(nest.serial, arith.digits(number, [axis.length for axis in nest.serial]))))
