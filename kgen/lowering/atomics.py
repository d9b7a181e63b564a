"""Runs all the points of a scatter at once on a GPU, through integer atomics.

Integer sums, minima and maxima do not depend on their order, so the bits are the same on every run. A target that
atomics cannot reach directly gets a temporary of integers, which a last kernel joins to it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from kgen import arith, dtypes
from kgen.arith import Var
from kgen.bind import guards
from kgen.dtypes import BOOL, INT32, INT64, DType
from kgen.lowering import float_encodings
from kgen.lowering.nests import Nest, Rewrite, Store, volume
from kgen.lowering.nodes import Buffer, Literal, Load, Node, Operation, arms_of, literal
from kgen.lowering.storage import Storage
from kgen.lowering.translate import cast, combine, identity
from kgen.targets import Target

_UINT32 = dtypes.unsigned(4)
# A shorter scatter ends sooner in one loop than a launch would, or than the further launches for a temporary.
_SHORTEST_DIRECT, _SHORTEST = 16, 128
# One step of that loop waits for memory about as long as a sweep over this many elements of a temporary takes.
_ELEMENTS_PER_STEP = 4096
# With this many loops for each compute unit, the device is busy as it is.
_BUSY_LOOPS = 2048
# A temporary may take this part of the largest buffer.
_BUFFER_PART = 4


def with_atomics(nest: Nest, storage: Storage, target: Target) -> list[Nest] | None:
    """None if that is not possible, or would not pay. A nest with serial axes has one store."""
    store = nest.stores[0]
    if nest.reductions or store.reduction not in ("add", "min", "max"):
        return None
    if (term := term_of(store)) is None:
        return None
    scatter, dtype = _Scatter(nest, storage, store.reduction), store.buffer.dtype
    words = _word_type(nest, term)
    if words is None or (words.itemsize == 8 and not target.long_atomics):
        return None
    if words == dtype:
        is_long = guards.prefer(arith.at_most(_SHORTEST_DIRECT, volume(nest.serial)))
        return [scatter.at_once(store.buffer, store.address, store.reduction, term)] if is_long else None
    if not _repays_temporary(nest, words, target):
        return None
    if not dtypes.is_float(dtype):
        return scatter.of_integers(cast(term, words))
    return scatter.of_float_sums(term) if store.reduction == "add" else scatter.of_float_extremes(term)


def term_of(store: Store) -> Node | None:
    """What a point brings to its element. None if it reads the target for more than the old value."""
    assert store.reduction
    old, nothing = Load(store.buffer.dtype, store.buffer, store.address), identity(store.reduction, store.buffer.dtype)

    def without_old(node: Node) -> Node:
        if isinstance(node, Operation) and node.op == store.reduction and node.args[0] is nothing:
            return node.args[1]
        return nothing if node is old else node

    term = Rewrite(without_old)(store.value)
    return None if Nest((), (replace(store, value=term),)).in_place else term


def _word_type(nest: Nest, term: Node) -> DType | None:
    """The widest integers that the atomics work on. None if a sum of floats could overflow them."""
    dtype, count = term.dtype, volume(nest.serial)
    is_sum = nest.stores[0].reduction == "add"
    if dtypes.is_float(dtype) and is_sum:
        fits = guards.decide(arith.at_most(count, float_encodings.MOST_TERMS))
        return INT64 if fits else None
    if dtypes.is_float(dtype):
        return dtypes.signed(dtype.itemsize)
    if dtype.itemsize < 4:
        return INT32
    if dtype.itemsize == 8 and is_sum and (most := _largest_count(term)) is not None:
        is_short = guards.assume(arith.less(count * most, 1 << 32))
        is_dense = guards.prefer(arith.at_most(nest.stores[0].buffer.reach, volume((*nest.serial, *nest.axes))))
        return _UINT32 if is_short and is_dense else dtype
    return dtype


def _largest_count(node: Node) -> int | None:
    """A bound on an integer that is never negative, if its form gives one."""
    if isinstance(node, Literal):
        return int(node.value) if node.value >= 0 else None
    if arms := arms_of(node):
        first, second = map(_largest_count, arms)
        return None if first is None or second is None else max(first, second)
    if isinstance(node, Operation) and node.op == "cast" and node.args[0].dtype.kind in "bu":
        return dtypes.limits(node.args[0].dtype)[1]
    return None


def _repays_temporary(nest: Nest, words: DType, target: Target) -> bool:
    length, size = volume(nest.serial), nest.stores[0].buffer.reach
    pays = (
        arith.at_most(_SHORTEST, length),
        arith.at_most(size, _ELEMENTS_PER_STEP * length),
        arith.less(volume(nest.axes), _BUSY_LOOPS * target.compute_units),
        arith.at_most(size * words.itemsize, target.max_buffer_bytes // _BUFFER_PART),
    )
    return guards.decide(arith.all_of(*pays))


class _Scatter:
    """The kernels for one scatter. A temporary has an element for each address in the target's span."""

    def __init__(self, nest: Nest, storage: Storage, reduction: str) -> None:
        self.nest, self.storage, self.reduction = nest, storage, reduction
        (self.store,) = nest.stores
        self.target = self.store.buffer
        self.place = self.store.address - self.target.span[0]

    def at_once(self, buffer: Buffer, address: arith.Term, reduction: str, term: Node) -> Nest:
        axes = (*self.nest.serial, *self.nest.axes)
        store = replace(self.store, buffer=buffer, address=address, value=term, reduction=reduction, point=axes)
        return Nest(axes, (store,), self.nest.statements)

    def of_integers(self, term: Node) -> list[Nest]:
        """Narrow integers wrap as the low bits of their sum do, and a sum of bools is their maximum."""
        reduction = "max" if self.target.dtype == BOOL and self.reduction == "add" else self.reduction
        totals, nothing = self._temporary("totals", term.dtype), identity(reduction, term.dtype)
        return [
            self._filled({totals: nothing}),
            self.at_once(totals, self.place, reduction, term),
            self._joined([totals], nothing, lambda total: cast(total, self.target.dtype)),
        ]

    def of_float_extremes(self, term: Node) -> list[Nest]:
        key = float_encodings.ordered_key(term, self.reduction)
        keys, nothing = self._temporary("keys", key.dtype), identity(self.reduction, key.dtype)
        return [
            self._filled({keys: nothing}),
            self.at_once(keys, self.place, self.reduction, key),
            self._joined([keys], nothing, lambda found: float_encodings.from_ordered_key(found, term.dtype)),
        ]

    def of_float_sums(self, term: Node) -> list[Nest]:
        """One pass finds each element's largest term, and another adds in fixed point at the scale of that."""
        size = float_encodings.magnitude(term)
        largest = self._temporary("largest", size.dtype)
        parts = float_encodings.fixed_point(term, Load(size.dtype, largest, self.place))
        sums = {self._temporary("sums", INT64): part for part in parts}
        return [
            self._filled({buffer: literal(0, buffer.dtype) for buffer in (largest, *sums)}),
            self.at_once(largest, self.place, "max", size),
            *(self.at_once(buffer, self.place, "add", part) for buffer, part in sums.items()),
            self._joined([largest, *sums], literal(0, size.dtype), float_encodings.from_fixed_point),
        ]

    def _temporary(self, name: str, dtype: DType) -> Buffer:
        return self.storage.temporary(name, (self.target.reach,), dtype).buffer

    def _filled(self, values: dict[Buffer, Node]) -> Nest:
        element = self.storage.axis("i", self.target.reach)
        stores = tuple(Store(buffer, element, value) for buffer, value in values.items())
        return Nest(tuple(arith.variables(element)), stores)

    def _joined(self, temporaries: list[Buffer], nothing: Node, decode: Callable[..., Node]) -> Nest:
        """Where the first temporary still holds `nothing`, an element keeps its bits, and a gap is not written."""
        element = self.storage.axis("i", self.target.reach)
        address, dtype = element + self.target.span[0], self.target.dtype
        found = [Load(buffer.dtype, buffer, element) for buffer in temporaries]
        old, is_reached = Load(dtype, self.target, address), Operation(BOOL, "ne", (found[0], nothing))
        new = combine(self.reduction, old, decode(*found))
        if self.target.dense:
            store = Store(self.target, address, Operation(dtype, "where", (is_reached, new, old)))
        else:
            reached = Var(self.storage.fresh("reached"), 0, 1)
            store = Store(self.target, address, new, arith.less(0, reached), ((reached, cast(is_reached, INT32)),))
        return Nest(tuple(arith.variables(element)), (store,), self.nest.statements)
