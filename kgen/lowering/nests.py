"""Loop nests: their stores and axes, and the rewrites that passes are made of."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

from kgen import arith
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.lowering.nodes import Branch, Buffer, Load, Node, Prefix, Reduce, unchanged, walk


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

    def rebuilt(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Store:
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

    def mapped(self, child: Callable[[Node], Node], term: Callable[[Term], Term] = unchanged) -> Nest:
        return replace(self, stores=tuple(store.rebuilt(child, term) for store in self.stores))

    def with_terms(self, rule: Callable[[Term], Term]) -> Nest:
        """The nest with all its index arithmetic `transformed` by a rule."""
        change = partial(arith.transformed, rule=rule)
        return self.mapped(Rewrite(term=change), change)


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


class Rewrite:
    """Applies `rule` to every node, children first, and `term` to the terms in it."""

    def __init__(self, rule: Callable[[Node], Node] = unchanged, term: Callable[[Term], Term] = unchanged) -> None:
        self._rule, self._term = rule, term
        self._done: dict[Node, Node] = {}

    def __call__(self, node: Node) -> Node:
        if node not in self._done:
            self._done[node] = self._rule(node.rebuilt(self.__call__, self._term))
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
