"""A kernel that only moves elements sees them as unsigned integers, so bits stay exact and types share a build."""

from __future__ import annotations

from dataclasses import replace

from kgen import dtypes
from kgen.lowering.nests import Nest
from kgen.lowering.nodes import Branch, Let, Literal, Load, Node, Operation, Parameter, walk, with_arms


def untyped(nest: Nest) -> Nest:
    if nest.is_atomic:
        return nest
    moved: set[Node] = set()
    tested: list[Node] = [value for store in nest.stores for _, value in store.lets]
    stack = [store.value for store in nest.stores]
    while stack:
        node = stack.pop()
        if node in moved:
            continue
        moved.add(node)
        if isinstance(node, Let) or (isinstance(node, Operation) and node.op == "where"):
            tested.append(node.children[0])
            stack += node.children[1:]
        elif isinstance(node, Load | Literal | Parameter | Branch):
            stack += node.children
        else:
            return nest
    slots = {node.buffer.slot for node in moved if isinstance(node, Load)} | {s.buffer.slot for s in nest.stores}
    if any(isinstance(node, Load) and node.buffer.slot in slots for node in walk(*tested)):
        return nest
    done: dict[Node, Node] = {}

    def untype(node: Node) -> Node:
        if node not in done:
            dtype = dtypes.unsigned(node.dtype.itemsize)
            if isinstance(node, Load):
                done[node] = Load(dtype, replace(node.buffer, dtype=dtype), node.address)
            elif isinstance(node, Literal):
                done[node] = Literal(dtype, node.bits)
            elif isinstance(node, Parameter):
                done[node] = Parameter(dtype, node.number, node.name)
            elif isinstance(node, Let):
                done[node] = Let(dtype, node.var, node.value, untype(node.body))
            else:
                done[node] = with_arms(node, untype)
        return done[node]

    stores = [replace(store, value=untype(store.value)) for store in nest.stores]
    return replace(nest, stores=tuple(replace(s, buffer=replace(s.buffer, dtype=s.value.dtype)) for s in stores))
