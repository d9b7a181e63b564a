"""What a kernel computes: values over addresses, in a loop nest. Equal values are one object."""

from __future__ import annotations

import math
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from kgen import arith, dtypes
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.dtypes import DType
from kgen.ir import numerics


@dataclass(frozen=True)
class Buffer:
    """Memory as one kernel sees it. Addresses count elements of `dtype` from element [0, ..., 0]."""

    slot: int
    name: str
    dtype: DType
    #: The least and greatest address that the tensor has.
    span: tuple[Term, Term]
    #: In bytes, of address 0.
    alignment: int
    padded: bool
    #: Elements of `dtype` in each unit of the offset argument; 0 if there is no such argument.
    offset_scale: int = 1
    space: str = "global"
    #: Every address of the span is an element.
    dense: bool = False

    @property
    def reach(self) -> Term:
        """How many addresses the span has."""
        return self.span[1] - self.span[0] + 1

    def holds(self, address: Term) -> bool:
        """Whether every value of an address lies in the span."""
        return arith.bounds(address - self.span[0])[0] >= 0 and arith.bounds(self.span[1] - address)[0] >= 0


class _Interned(type):
    _nodes: ClassVar[weakref.WeakValueDictionary[tuple[Any, ...], Any]] = weakref.WeakValueDictionary()

    def __call__(cls, *fields: Any) -> Any:
        node = cls._nodes.get((cls, *fields))
        if node is None:
            node = cls._nodes[(cls, *fields)] = super().__call__(*fields)
        return node


@dataclass(frozen=True, eq=False, repr=False)
class Node(metaclass=_Interned):
    """A value in a nest. Nodes are immutable, and equal ones are one object."""

    dtype: DType

    @property
    def children(self) -> tuple[Node, ...]:
        return ()

    @property
    def terms(self) -> tuple[Term, ...]:
        return ()

    @property
    def binds(self) -> tuple[Var, ...]:
        return ()

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        """The same node over transformed children and terms."""
        return self

    @cached_property
    def free(self) -> frozenset[Var]:
        parts = [child.free for child in self.children] + [arith.variables(term) for term in self.terms]
        return frozenset().union(*parts).difference(self.binds)


@dataclass(frozen=True, eq=False, repr=False)
class Literal(Node):
    """A constant, held as its bits."""

    bits: int

    @property
    def value(self) -> Any:
        return np.array(self.bits, dtypes.unsigned(self.dtype.itemsize)).view(self.dtype)[()]


def literal(value: Any, dtype: DType) -> Literal:
    return Literal(dtype, int(np.asarray(value).astype(dtype).view(dtypes.unsigned(dtype.itemsize))))


@dataclass(frozen=True, eq=False, repr=False)
class Parameter(Node):
    """A scalar argument of the kernel."""

    number: int
    name: str


@dataclass(frozen=True, eq=False, repr=False)
class Position(Node):
    """Index arithmetic used as a value."""

    term: Term

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.term,)

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        return position(term(self.term), self.dtype)


def position(term: Term, dtype: DType) -> Node:
    value = arith.constant(term)
    return Position(dtype, term) if value is None else literal(value, dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Load(Node):
    """The element of a buffer at an address."""

    buffer: Buffer
    address: Term

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.address,)

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        return Load(self.dtype, self.buffer, term(self.address))


#: Operations that need a routine on any device, which costs about `ROUTINE_COST` plain ones.
ROUTINES, ROUTINE_COST = frozenset({*numerics.ROUTINES, "floordiv", "mod", "fmod"}), 8


@dataclass(frozen=True, eq=False, repr=False)
class Operation(Node):
    """An operation on values.

    Every argument is evaluated. `op` is an operation of the map or, after `codegen.numerics`, a C template.
    """

    op: str
    args: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.args

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        return Operation(self.dtype, self.op, tuple([child(arg) for arg in self.args]))


@dataclass(frozen=True, eq=False, repr=False)
class Branch(Node):
    """A choice by position. Only the arm taken may touch memory."""

    condition: Term
    then: Node
    otherwise: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return self.then, self.otherwise

    @property
    def terms(self) -> tuple[Term, ...]:
        return (self.condition,)

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        condition = term(self.condition)
        if condition in (TRUE, FALSE):
            return child(self.then if condition == TRUE else self.otherwise)
        return branch(condition, child(self.then), child(self.otherwise))


def branch(condition: Term, then: Node, otherwise: Node) -> Node:
    if condition == TRUE or then is otherwise:
        return then
    return otherwise if condition == FALSE else Branch(then.dtype, condition, then, otherwise)


@dataclass(frozen=True, eq=False, repr=False)
class Let(Node):
    """`body`, in whose addresses `var` stands for an integer computed from data."""

    var: Var
    value: Node
    body: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return self.value, self.body

    @property
    def binds(self) -> tuple[Var, ...]:
        return (self.var,)

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        body = child(self.body)
        return Let(body.dtype, self.var, child(self.value), body) if self.var in body.free else body


@dataclass(frozen=True, eq=False, repr=False)
class Reduce(Node):
    """The values of `body` over `axes`, combined by `op`."""

    op: str
    axes: tuple[Var, ...]
    body: Node
    #: It is used at several points, and may be computed ahead of the conditions that tell those points apart.
    shared: bool

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.body,)

    @property
    def binds(self) -> tuple[Var, ...]:
        return self.axes

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        body = child(self.body)
        return Reduce(body.dtype, self.op, self.axes, body, self.shared)


@dataclass(frozen=True, eq=False, repr=False)
class Prefix(Node):
    """A scan: `start` and the values of `body` so far along an axis of the nest, combined by `op`."""

    op: str
    body: Node
    #: A term counts, and is safe to compute, only where each of these places is below its limit. `axis` is the first.
    limits: tuple[tuple[Term, Term], ...]
    #: A point's own term is left out.
    exclusive: bool
    start: Node
    #: It begins again from `start` after every so many points; 0 for never.
    part: int

    @property
    def axis(self) -> Term:
        """How far along the scan a point is: the axis or, until the nest is normalised, perhaps the axis backwards."""
        return self.limits[0][0]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.body, self.start

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(place for place, _ in self.limits)

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term]) -> Node:
        body, start = child(self.body), child(self.start)
        limits = tuple((term(place), limit) for place, limit in self.limits)
        return Prefix(body.dtype, self.op, body, limits, self.exclusive, start, self.part)


@dataclass(frozen=True)
class Store:
    """A write of a value to an address, where its guard holds."""

    buffer: Buffer
    address: Term
    value: Node
    guard: Term = TRUE
    #: Integers from data that the address uses.
    lets: tuple[tuple[Var, Node], ...] = ()
    #: The value is the old one at the address, combined in this way with something that does not depend on it.
    reduction: str | None = None
    #: An atomic store has the position of its point here, since it counts once for each even where they look alike.
    #: Its value leaves out the old one.
    point: tuple[Term, ...] = ()

    @property
    def is_atomic(self) -> bool:
        return bool(self.point)

    @property
    def roots(self) -> tuple[Node, ...]:
        return (*(value for _, value in self.lets), self.value)

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = lambda term: term) -> Store:
        lets = tuple((var, child(value)) for var, value in self.lets)
        point = tuple(map(term, self.point))
        return Store(self.buffer, term(self.address), child(self.value), term(self.guard), lets, self.reduction, point)


@dataclass(frozen=True)
class Nest:
    """One kernel: the stores, made at every point of `axes` in any order."""

    axes: tuple[Var, ...]
    stores: tuple[Store, ...]
    #: The statements it comes from, as text.
    statements: tuple[str, ...] = ()
    #: Further axes, which one work-item must visit in order because their points may write the same element.
    serial: tuple[Var, ...] = ()

    @cached_property
    def nodes(self) -> list[Node]:
        return list(walk(*(root for store in self.stores for root in store.roots)))

    @property
    def terms(self) -> list[Term]:
        own = [term for store in self.stores for term in (store.address, store.guard)]
        return list(dict.fromkeys(own + [term for node in self.nodes for term in node.terms]))

    @property
    def loads(self) -> list[Load]:
        return [node for node in self.nodes if isinstance(node, Load)]

    @property
    def reductions(self) -> list[Reduce]:
        return [node for node in self.nodes if isinstance(node, Reduce)]

    @property
    def scans(self) -> list[Prefix]:
        """Inner ones first. The points of their axes are visited in order."""
        return [node for node in self.nodes if isinstance(node, Prefix)]

    @property
    def is_atomic(self) -> bool:
        return any(store.is_atomic for store in self.stores)

    @property
    def in_place(self) -> bool:
        """Whether it reads memory that it writes, so that no point may be visited twice."""
        written = {store.buffer.slot for store in self.stores}
        return self.is_atomic or not written.isdisjoint(load.buffer.slot for load in self.loads)

    def mapped(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = lambda term: term) -> Nest:
        return replace(self, stores=tuple(store.rebuilt(child, term) for store in self.stores))

    def with_terms(self, change: Callable[[Term], Term]) -> Nest:
        """The nest with a function applied to all its index arithmetic."""
        done: dict[Node, Node] = {}

        def visit(node: Node) -> Node:
            if node not in done:
                done[node] = node.rebuilt(visit, change)
            return done[node]

        return self.mapped(visit, change)


@arith.cached
def nonlinear_nodes(term: Term) -> tuple[Term, ...]:
    """The divisions, clamps, tests and products of indices in a term. An index times a stride is none of them."""

    def counts(node: Term) -> bool:
        varying = sum(not arith.is_uniform(arg) for arg in node.args)
        return varying > (1 if isinstance(node, arith.Product) else 0)

    return tuple(node for node in arith.subterms(term) if isinstance(node, arith.TermNode) and counts(node))


def volume(axes: Iterable[Var]) -> Term:
    """How many points some axes have."""
    return arith.product(axis.length for axis in axes)


def points(axes: Iterable[Var]) -> int:
    """The hint of their volume."""
    return math.prod(axis.hint for axis in axes)


def walk(*roots: Node) -> Iterator[Node]:
    """Every distinct node under the roots, children first."""
    seen: set[Node] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, ready = stack.pop()
        if ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((child, False) for child in reversed(node.children))]


class Rewrite:
    """Applies `rule` to every node, children first."""

    def __init__(self, rule: Callable[[Node], Node]) -> None:
        self._rule = rule
        self._done: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Node:
        if node not in self._done:
            self._done[node] = self._rule(node.rebuilt(self.__call__, lambda term: term))
        return self._done[node]


class Substitute:
    """Replaces variables in nodes, stores and nests."""

    def __init__(self, values: dict[Var, Term]) -> None:
        self.term = arith.Substitution(values)
        self._done: dict[Node, Node] = {}

    def node(self, node: Node) -> Node:
        if self.term.replaced.isdisjoint(node.free):
            return node
        if node not in self._done:
            self._done[node] = node.rebuilt(self.node, self.term)
        return self._done[node]

    def stores(self, stores: tuple[Store, ...]) -> tuple[Store, ...]:
        return tuple(store.rebuilt(self.node, self.term) for store in stores if self.term(store.guard) != FALSE)


def guarded_reductions(nest: Nest, axes: frozenset[Var]) -> dict[Reduce, Term]:
    """The reductions that can be computed once `axes` are known, inner ones first, with where each is needed."""
    guards: dict[Node, Term] = {}
    loosened: set[Node] = set()

    def need(node: Node, *conditions: Term) -> None:
        parts = [part for condition in conditions for part in arith.conjuncts(condition)]
        kept = [part for part in parts if _only(arith.variables(part), axes)]
        guards[node] = arith.any_of(guards.get(node, FALSE), arith.all_of(*kept))
        if len(kept) < len(parts):
            loosened.add(node)

    for store in nest.stores:
        for root in store.roots:
            need(root, store.guard)
    for node in reversed(nest.nodes):
        tests = (node.condition, arith.negate(node.condition)) if isinstance(node, Branch) else ()
        for child, test in zip(node.children, tests or [TRUE] * len(node.children)):
            need(child, guards[node], test)
        if node in loosened:
            loosened.update(node.children)
    movable = (node for node in nest.reductions if node.shared or node not in loosened)
    return {node: guards[node] for node in movable if _only(node.free, axes)}


def is_scalar(var: Var) -> bool:
    """Whether a variable is a run-time integer, the same for the whole launch."""
    return var.name.startswith("$")


def _only(found: frozenset[Var], axes: frozenset[Var]) -> bool:
    return all(map(is_scalar, found - axes))
