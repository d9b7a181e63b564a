"""A program that only moves elements works on their bits, so they stay exact and all types share its text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kgen import dtypes
from kgen.lowering.nests import Nest, Rewrite
from kgen.lowering.nodes import Branch, Literal, Load, Node, Parameter, Position


def only_moves(nests: Sequence[Nest]) -> bool:
    nodes = [node for nest in nests for node in nest.nodes]
    plain = all(isinstance(node, Load | Literal | Parameter | Branch) for node in nodes)
    return plain and len({node.dtype for node in nodes}) == 1


def is_move(node: Node) -> bool:
    """Whether a value is only chosen by position, among loads and values that need none."""
    if isinstance(node, Branch):
        return all(map(is_move, node.children))
    return isinstance(node, Load | Literal | Parameter | Position)


def as_bits(nest: Nest) -> Nest:
    dtype = dtypes.unsigned(nest.stores[0].buffer.dtype.itemsize)

    def rule(node: Node) -> Node:
        if isinstance(node, Load):
            return Load(dtype, replace(node.buffer, dtype=dtype), node.address)
        if isinstance(node, Parameter):
            return Parameter(dtype, node.number, node.name)
        return Literal(dtype, node.bits) if isinstance(node, Literal) else node

    nest = nest.mapped(Rewrite(rule))
    return replace(nest, stores=tuple(replace(s, buffer=replace(s.buffer, dtype=dtype)) for s in nest.stores))
