"""Reductions that use the result of another over the same data: variance, softmax's sum and `argmax`.

Where a GPU's registers cannot hold a whole row, each would read it again. So one kernel takes parts of the row, and
does both reductions on each, the second from the part's own *pivot* in place of the row's mean or maximum. The parts'
results are then corrected and joined, as in online softmax and in Chan's parallel variance.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

import numpy as np

from kgen import arith, dtypes
from kgen.arith import TRUE, Var
from kgen.bind import guards
from kgen.dtypes import BOOL, INT32
from kgen.lowering.accesses import guarded_loads
from kgen.lowering.nests import Nest, Rewrite, Store, Substitute, guarded_reductions, volume
from kgen.lowering.nodes import Let, Load, Node, Operation, Reduce, branch, literal, position, walk
from kgen.lowering.normalise import normalise
from kgen.lowering.storage import Storage
from kgen.lowering.translate import cast, identity
from kgen.targets import Target

#: A run in memory is one part if its length lies between the first two. A longer one is cut into parts of the third.
_SHORTEST_RUN, _LONGEST_RUN, _PART = 128, 8192, 4096
# One kernel keeps a row of this length in registers.
_PERSISTENT_ROW = 16384
# With fewer points, the data stay in cache, and another launch costs more than another pass.
_SMALL_WORK = 1 << 20


class Parts:
    """The kernel that reduces each part of each row, while it is being made."""

    def __init__(self, node: Reduce, run: Var, kept: Sequence[Var], storage: Storage) -> None:
        """The axes of the `node` are cut along the one that is a `run` in memory."""
        self._storage, self._run, self._kept = storage, run, tuple(kept)
        self._others = {axis: storage.twin(axis) for axis in node.axes if axis != run}
        self._axes, self._length, self._start = list(self._others.values()), run.length, arith.lift(0)
        if guards.decide(arith.less(_LONGEST_RUN, run.length)):
            self._axes.append(arith.counter(storage.fresh("part"), arith.ceil_div(run.length, _PART)))
            self._length, self._start = _PART, _PART * self._axes[-1]
        self._stores: dict[Node, Store] = {}

    @property
    def count(self) -> Node:
        """How many terms a part has."""
        return position(arith.minimum(self._length, self._run.length - self._start), INT32)

    def reduced(self, op: str, body: Node) -> Node:
        """A body over the row's axes, reduced over one part."""
        axis = arith.counter(self._storage.fresh(self._run.name), self._length)
        place = self._start + axis
        body = Substitute({**self._others, self._run: place}).node(body)
        body = branch(arith.less(place, self._run.length), body, identity(op, body.dtype))
        return Reduce(body.dtype, op, (axis,), body, True)

    def stored(self, value: Node) -> Node:
        """A value of a part, for a later kernel."""
        if value not in self._stores:
            axes = (*self._kept, *self._axes)
            array = self._storage.temporary("partial", [axis.length for axis in axes], value.dtype)
            self._stores[value] = Store(array.buffer, array.address(axes), value)
        return Load(value.dtype, self._stores[value].buffer, self._stores[value].address)

    def joined(self, like: Reduce, term: Node) -> Node:
        """The reduction of one term for each part."""
        again = {axis: self._storage.twin(axis) for axis in self._axes}
        body = Substitute(dict(again)).node(term)
        return Reduce(like.dtype, like.op, tuple(again.values()), body, like.shared) if again else body

    def nest(self, statements: tuple[str, ...]) -> Nest:
        return normalise(Nest((*self._kept, *self._axes), tuple(self._stores.values()), statements), self._storage)


class Dependent(ABC):
    """A reduction whose terms depend on values `x`, and on a `centre` that is the same for all of them."""

    def __init__(self, node: Reduce, x: Node, centre: Node) -> None:
        self.node, self.x, self.centre = node, x, centre

    @property
    def data(self) -> list[Node]:
        """All that goes into its terms, but for the centre."""
        return list(walk(self.x))

    def sources(self, operation: Operation) -> Sequence[Node]:
        """The arguments by which the first reduction may reach the centre."""
        return operation.args

    def origins(self, value: Node) -> list[Node]:
        """A value, and what may reach the centre by way of it."""
        found = [value]
        for node in found:
            found += [new for new in self.sources(node) if new not in found] if isinstance(node, Operation) else []
        return found

    @abstractmethod
    def may_follow(self, op: str, body: Node) -> bool:
        """Whether the first reduction may be this one. Its body is over the node's axes."""

    @abstractmethod
    def term(self, parts: Parts, body: Node, result: Node) -> Node:
        """What a part brings to the node, given the first reduction's body and its result for the part."""


class Exponentials(Dependent):
    """The sum of `exp(x - centre)`, after the maximum of `x`."""

    def may_follow(self, op: str, body: Node) -> bool:
        return op == "max" and body is self.x

    def term(self, parts: Parts, body: Node, result: Node) -> Node:
        # A part that is masked with -inf has the sum 0.
        pivot = _where(Operation(BOOL, "isinf", (result,)), literal(0, result.dtype), result)
        total = parts.reduced("add", _apply("exp", _apply("sub", self.x, pivot)))
        return _apply("mul", parts.stored(total), _apply("exp", _apply("sub", parts.stored(result), self.centre)))


class Squares(Dependent):
    """The sum of `(x - centre) ** 2`, after that of `x`, or of its distance from an origin."""

    def sources(self, operation: Operation) -> Sequence[Node]:
        """The centre has to be infinite where the sum is, as the pivots are."""
        if operation.op in ("add", "mul"):
            return operation.args
        return operation.args[:1] if operation.op in ("div", "cast") and dtypes.is_float(operation.dtype) else ()

    def may_follow(self, op: str, body: Node) -> bool:
        is_distance = _is(body, "sub") and body.children[0] is self.x and _is_fixed(body.children[1], self.node)
        return op == "add" and (body is self.x or is_distance)

    def term(self, parts: Parts, body: Node, result: Node) -> Node:
        count = cast(parts.count, result.dtype)
        pivot = _apply("div", result, count)
        pivot = pivot if body is self.x else _apply("add", body.children[1], pivot)
        distance = _apply("sub", self.x, pivot)
        squares = parts.stored(parts.reduced("add", _apply("mul", distance, distance)))
        # It is not quite 0, as the pivot is rounded, and that matters where the mean is far larger than the spread.
        distances = parts.stored(parts.reduced("add", distance))
        shift = _apply("sub", parts.stored(pivot), self.centre)
        moved = _apply("mul", shift, _apply("add", _apply("add", distances, distances), _apply("mul", count, shift)))
        has_overflowed = Operation(BOOL, "eq", (squares, literal(np.inf, result.dtype)))
        return _where(has_overflowed, squares, _apply("add", squares, moved))


class Ties(Dependent):
    """A reduction over the points where `x` equals its own maximum or minimum, and perhaps those where it is NaN."""

    @property
    def data(self) -> list[Node]:
        return list(walk(self.x, self.node.body.children[1]))

    def sources(self, operation: Operation) -> Sequence[Node]:
        return operation.args if operation.op == "cast" and operation.dtype == self.x.dtype else ()

    def may_follow(self, op: str, body: Node) -> bool:
        return op in ("min", "max") and body in (self.x, cast(self.x, dtypes.accumulator(self.x.dtype)))

    def term(self, parts: Parts, body: Node, result: Node) -> Node:
        (test, value, nothing), pivot = self.node.body.children, cast(result, self.x.dtype)
        own = parts.reduced(self.node.op, _where(_swapped(self.centre, pivot)(test), value, nothing))
        return _where(_swapped(self.x, parts.stored(pivot))(test), parts.stored(own), nothing)


def _dependent(node: Reduce) -> Dependent | None:
    body = node.body
    kind: type[Dependent]
    if node.op == "add" and _is(body, "exp") and _is(body.children[0], "sub"):
        kind, (x, centre) = Exponentials, body.children[0].children
    elif node.op == "add" and _is(body, "mul") and len(set(body.children)) == 1 and _is(body.children[0], "sub"):
        kind, (x, centre) = Squares, body.children[0].children
    elif _is(body, "where") and body.children[2] is identity(node.op, node.dtype) and (pair := _tie(body.children[0])):
        kind, (x, centre) = Ties, pair
    else:
        return None
    found = kind(node, x, centre)
    is_simple = _is_fixed(centre, node) and not any(isinstance(inner, Reduce | Let) for inner in found.data)
    return found if is_simple and (kind is Ties or dtypes.is_float(x.dtype)) else None


def _tie(test: Node) -> tuple[Node, ...] | None:
    """The two sides of `x == centre`, or of `x == centre or isnan(x)`."""
    if _is(test, "where") and test.children[1] is literal(True, BOOL) and (pair := _tie(test.children[0])):
        is_nan = Operation(BOOL, "isnan", pair[:1]), Operation(BOOL, "ne", pair[:1] * 2)
        return pair if test.children[2] in is_nan else None
    return test.children if _is(test, "eq") else None


def _is(node: Node, op: str) -> bool:
    return isinstance(node, Operation) and node.op == op


def _is_fixed(value: Node, reduction: Reduce) -> bool:
    return value.free.isdisjoint(reduction.axes)


def _apply(op: str, *args: Node) -> Node:
    return Operation(args[0].dtype, op, args)


def _where(test: Node, then: Node, otherwise: Node) -> Node:
    return Operation(then.dtype, "where", (test, then, otherwise))


def _swapped(old: Node, new: Node) -> Rewrite:
    return Rewrite(lambda node: new if node is old else node)


def join_dependent_reductions(nests: Sequence[Nest], storage: Storage, target: Target) -> list[Nest]:
    for place, nest in enumerate(nests) if target.kind == "gpu" else ():
        for dependent in filter(None, map(_dependent, _unconditional(nest))):
            if rewritten := _in_one_pass(list(nests), place, dependent, storage):
                return join_dependent_reductions(rewritten, storage, target)
    return list(nests)


def _unconditional(nest: Nest) -> list[Reduce]:
    if nest.serial or nest.scans or not nest.reductions:
        return []
    return [node for node, guard in guarded_reductions(nest, frozenset(nest.axes)).items() if guard == TRUE]


def _in_one_pass(nests: list[Nest], place: int, dependent: Dependent, storage: Storage) -> list[Nest] | None:
    """The nests with one more, for the parts; or None if the first reduction is not found, or that would not pay."""
    node, statements = dependent.node, nests[place].statements
    kept = [axis for axis in nests[place].axes if axis in node.free]
    for home, first, outer in _first_reductions(nests, place, kept, dependent):
        if len(first.axes) != len(node.axes) or not _are_alike(first.axes, node.axes):
            continue
        body = Substitute(dict(zip((*outer, *first.axes), (*kept, *node.axes)))).node(first.body)
        if not dependent.may_follow(first.op, body) or (run := _run(node, kept, home == place)) is None:
            continue
        parts = Parts(node, run, kept, storage)
        result = parts.reduced(first.op, body)
        nests[place] = nests[place].mapped(_swapped(node, parts.joined(node, dependent.term(parts, body, result))))
        joined = Substitute(dict(zip(kept, outer))).node(parts.joined(first, parts.stored(result)))
        nests[home] = nests[home].mapped(_swapped(first, joined))
        return [*nests[:home], parts.nest(tuple(dict.fromkeys(nests[home].statements + statements))), *nests[home:]]
    return None


def _first_reductions(
    nests: Sequence[Nest], place: int, kept: Sequence[Var], dependent: Dependent
) -> Iterator[tuple[int, Reduce, Sequence[Var]]]:
    """Those that the centre comes from, each with the place of its nest and the axes there that stand for `kept`."""
    read = {node.buffer.slot for node in dependent.data if isinstance(node, Load)}
    for origin in dependent.origins(dependent.centre):
        if isinstance(origin, Reduce) and origin in _unconditional(nests[place]):
            yield place, origin, kept
        if not isinstance(origin, Load):
            continue
        for home in reversed(range(place)):
            nest = nests[home]
            if not read.isdisjoint(store.buffer.slot for store in nest.stores):
                break
            if not (stores := [store for store in nest.stores if store.buffer.slot == origin.buffer.slot]):
                continue
            if len(stores) == 1 and len(nest.axes) == len(kept) and _are_alike(nest.axes, kept):
                is_same = arith.substitute(stores[0].address, dict(zip(nest.axes, kept))) == origin.address
                found = dependent.origins(stores[0].value) if is_same and stores[0].guard == TRUE else ()
                yield from ((home, node, nest.axes) for node in _unconditional(nest) if node in found)
            break


def _are_alike(ours: Sequence[Var], theirs: Sequence[Var]) -> bool:
    return all(guards.is_known(arith.equal(a.length, b.length)) for a, b in zip(ours, theirs))


def _run(node: Reduce, kept: Sequence[Var], is_one_kernel: bool) -> Var | None:
    """The axis of the reduction that runs through memory, if parts along it would pay."""
    loads = guarded_loads([node], kept, along=node.axes)
    if not loads or not loads[0].chain or (run := loads[0].chain[0]) not in node.axes:
        return None
    pays = [arith.at_most(_SHORTEST_RUN, run.length), arith.at_most(_SMALL_WORK, volume((*kept, *node.axes)))]
    if is_one_kernel and len(node.axes) == 1:
        pays.append(arith.less(_PERSISTENT_ROW, run.length))
    return run if guards.decide(arith.all_of(*pays)) else None
