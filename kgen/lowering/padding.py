"""Pads a short reduction of open length to a fixed one, so that it is unrolled into the tree that its own kernel has.

That tree pairs the same elements whatever identities follow them.
"""

from __future__ import annotations

from kgen import arith
from kgen.bind import guards
from kgen.lowering.nests import Nest, Rewrite, Substitute, volume
from kgen.lowering.nodes import Node, Reduce, branch, walk
from kgen.lowering.storage import Storage
from kgen.lowering.translate import identity

#: A window of up to 5x5, or a row of up to 32, is unrolled into lanes, so its taps share loads and lose their tests.
UNROLLED = 32


def may_unroll(node: Reduce) -> bool:
    """One that has another inside it stays a loop, however short it is."""
    return not any(isinstance(inner, Reduce) and not inner.shared for inner in walk(node.body))


def is_unrolled(node: Reduce) -> bool:
    """Whether it is one tree, which is the same in every plan."""
    return may_unroll(node) and isinstance(length := volume(node.axes), int) and length <= UNROLLED


def padded(nest: Nest, storage: Storage) -> Nest:
    def pad(node: Node) -> Node:
        if not isinstance(node, Reduce) or not guards.keeps_order(length := volume(node.axes)):
            return node
        if not may_unroll(node) or not guards.decide(arith.at_most(length, UNROLLED)):
            return node
        if len(node.axes) > 1:
            guards.pin(length)
        (axis,) = node.axes
        tap = arith.counter(storage.fresh(axis.name), min(axis.high + 1, UNROLLED))
        body = branch(arith.less(tap, length), Substitute({axis: tap}).node(node.body), identity(node.op, node.dtype))
        return Reduce(node.dtype, node.op, (tap,), body, node.shared)

    return nest.mapped(Rewrite(pad)) if nest.reductions else nest
