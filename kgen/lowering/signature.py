"""A nest's signature: what it computes, apart from the names of its variables and which buffers it is given.

Nests with equal signatures, such as the steps of an unrolled loop, can run one kernel.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import fields, replace
from typing import Any

from kgen import arith
from kgen.arith import Var
from kgen.lowering.nests import Nest, Store
from kgen.lowering.nodes import Buffer, Node


class NestSignature:
    """A key that is equal for nests which can share a kernel."""

    def __init__(self, nest: Nest) -> None:
        #: The slots of its buffers, in the order of their first use.
        self.slots: list[int] = []
        bound = [*nest.axes, *nest.serial, *(var for node in nest.nodes for var in node.binds)]
        bound += [var for store in nest.stores for var, _ in store.lets]
        self._variables = {var: number for number, var in enumerate(bound)}
        self._nodes = {node: number for number, node in enumerate(nest.nodes)}
        self._terms: dict[arith.Term, Hashable] = {}
        parts: list[Node | Store] = [*nest.nodes, *nest.stores]
        self.key: Hashable = self._of((nest.axes, nest.serial)), tuple(map(self._fields, parts))

    def _fields(self, part: Node | Store) -> Hashable:
        return type(part).__name__, *(self._of(getattr(part, field.name)) for field in fields(part))

    def _of(self, value: Any) -> Hashable:
        if isinstance(value, tuple):
            return tuple(map(self._of, value))
        if isinstance(value, Node):
            return self._nodes[value]
        if isinstance(value, Buffer):
            if value.slot not in self.slots:
                self.slots.append(value.slot)
            return replace(value, slot=self.slots.index(value.slot), name="")
        if not arith.is_term(value):
            return value
        if value not in self._terms:
            self._terms[value] = self._term(value)
        return self._terms[value]

    def _term(self, term: arith.Term) -> Hashable:
        if isinstance(term, Var):
            return (self._variables[term], self._of((term.first, term.last))) if term in self._variables else term
        if isinstance(term, arith.TermNode):
            return type(term).__name__, self._of(term.args)
        parts, offset = arith.split(term)  # The order of a sum's parts depends on their names.
        return frozenset(map(self._of, parts.items())), offset
