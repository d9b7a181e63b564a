"""What a kernel computes: values over addresses. Equal values are one object."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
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


def unchanged(part: Any) -> Any:
    return part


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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
        condition = term(self.condition)
        if condition in (TRUE, FALSE):
            return child(self.then if condition == TRUE else self.otherwise)
        return branch(condition, child(self.then), child(self.otherwise))


def branch(condition: Term, then: Node, otherwise: Node) -> Node:
    if condition == TRUE or then is otherwise:
        return then
    return otherwise if condition == FALSE else Branch(then.dtype, condition, then, otherwise)


def arms_of(node: Node) -> tuple[Node, ...]:
    """The two values that a node chooses between, by position or by data. Any other node has none."""
    is_choice = isinstance(node, Branch) or (isinstance(node, Operation) and node.op == "where")
    return node.children[-2:] if is_choice else ()


def with_arms(node: Node, change: Callable[[Node], Node]) -> Node:
    """The same choice between changed values, which may have another type."""
    a, b = map(change, arms_of(node))
    if isinstance(node, Branch):
        return branch(node.condition, a, b)
    return Operation(a.dtype, "where", (node.children[0], a, b))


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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Node:
        body, start = child(self.body), child(self.start)
        limits = tuple((term(place), limit) for place, limit in self.limits)
        return Prefix(body.dtype, self.op, body, limits, self.exclusive, start, self.part)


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
