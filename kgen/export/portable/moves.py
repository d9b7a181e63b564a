"""Recognises values that are only moved. A program of those works on their bits, so all types share its text."""

from __future__ import annotations

from collections.abc import Sequence

from kgen.lowering.nests import Nest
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
