"""A program that only moves elements is written once, in terms of ELEMENT, for every type."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kgen import dtypes
from kgen.dtypes import DType
from kgen.lowering.nodes import Branch, Buffer, Literal, Load, Nest, Node, Parameter, Rewrite

#: The type in which such code is generated, and the macros that spell it and the type of its tests.
_STAND_IN = dtypes.unsigned(4)
MACROS = {_STAND_IN: "ELEMENT", dtypes.signed(4): "MASK"}


def only_moves(nests: Sequence[Nest]) -> bool:
    nodes = [node for nest in nests for node in nest.nodes]
    plain = all(isinstance(node, Load | Literal | Parameter | Branch) for node in nodes)
    return plain and len({node.dtype for node in nodes}) == 1


def as_elements(nest: Nest, constants: list[int], dtype: DType = _STAND_IN) -> Nest:
    """The nest with `dtype` for its type. Each literal joins `constants`, and becomes the parameter `~place`."""

    def untyped(buffer: Buffer) -> Buffer:
        return replace(buffer, dtype=dtype, alignment=dtype.itemsize)

    def rule(node: Node) -> Node:
        if isinstance(node, Load):
            return Load(dtype, untyped(node.buffer), node.address)
        if isinstance(node, Literal):
            constants.extend({node.bits}.difference(constants))
            return Parameter(dtype, ~constants.index(node.bits), "")
        return Parameter(dtype, node.number, node.name) if isinstance(node, Parameter) else node

    nest = nest.mapped(Rewrite(rule))
    return replace(nest, stores=tuple(replace(store, buffer=untyped(store.buffer)) for store in nest.stores))
