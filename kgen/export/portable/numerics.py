"""The map's operations for a portable kernel, which leaves its conversions to functions of the support file."""

from __future__ import annotations

from dataclasses import replace

from kgen.codegen.c.spelling import ctype
from kgen.codegen.numerics.operations import Operations, memoised
from kgen.codegen.numerics.primitives import c
from kgen.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, DType, is_float8, is_narrow_float
from kgen.export.manifest import type_name
from kgen.export.portable.moves import is_move
from kgen.export.portable.versions import hole
from kgen.lowering.nests import Nest, Rewrite
from kgen.lowering.nodes import Branch, Literal, Load, Node, Operation, Reduce, branch, literal
from kgen.lowering.translate import cast

#: These round once in `half`, just as they do through float32.
HALF_ARITHMETIC = {"add": "+", "sub": "-", "mul": "*"}
_KEEP_BITS = ("where", "cast", "bitcast")


class PortableOperations(Operations):
    """The rewriter of a map's operations into templates that differ little from one DATA_TYPE to the next."""

    def __init__(self) -> None:
        super().__init__("gpu")

    @memoised
    def value(self, node: Node) -> Node:
        if isinstance(node, Operation) and node.dtype == FLOAT16 and node.op in HALF_ARITHMETIC:
            return c(f"{node.op.upper()}_HALVES<~>({{0}}, {{1}})", FLOAT16, *map(self.value, node.args))
        if node.dtype == BOOL and is_move(node) and _has_load(node):  # Any byte but 0 is true.
            return c("min({0}, {1})", BOOL, node, literal(1, BOOL))
        return super().value(node)

    def _cast(self, source: Node, dtype: DType) -> Node:
        if source.dtype == dtype or (isinstance(source, Load) and source.dtype == BOOL and dtype in (FLOAT32, FLOAT64)):
            return _call(source if isinstance(source, Load) else self.value(source), dtype)
        return super()._cast(source, dtype)

    def as_float(self, x: Node, dtype: DType) -> Node:
        if is_float8(x.dtype) or is_float8(dtype):
            return super().as_float(x, dtype)
        if is_narrow_float(dtype) and (x.dtype, dtype) != (FLOAT64, FLOAT16):
            x = self.as_float(x, FLOAT32)
        return x if x.dtype == dtype else _call(x, dtype)

    def _hidden(self, x: Node) -> Node:
        return c(f"HIDDEN<~>({hole(ctype(x.dtype))}, {{0}})", x.dtype, x)


def _call(x: Node, dtype: DType) -> Node:
    return c(f"CAST<~>({hole(type_name(dtype))}, {hole(type_name(x.dtype))}, {{0}})", dtype, x)


def with_casts_outside(nest: Nest) -> Nest:
    """A choice between a converted load and a constant is made before the conversion, where it needs no mask."""

    def rule(node: Node) -> Node:
        if not (isinstance(node, Branch) and isinstance(node.then, Operation) and isinstance(node.otherwise, Literal)):
            return node
        source = node.then.args[0]
        if node.then.op != "cast" or source.dtype in (BOOL, node.dtype) or not is_move(source):
            return node
        constant = cast(node.otherwise, source.dtype)
        is_exact = cast(constant, node.dtype) is node.otherwise
        return cast(branch(node.condition, source, constant), node.dtype) if is_exact else node

    return nest.mapped(Rewrite(rule))


def with_idle_casts(nest: Nest, dtype: DType) -> Nest:
    """Where narrower types are converted, after a load and before a store, a float gets a cast to its own type.

    The versions of a kernel then share those lines.
    """

    def idle(node: Node) -> Node:
        return Operation(dtype, "cast", (node,)) if node.dtype == dtype else node

    def read(node: Node) -> Node:
        return idle(node) if is_move(node) and _has_load(node) else node

    def rule(node: Node) -> Node:
        return node.rebuilt(read) if _computes(node) else node

    if dtype not in (FLOAT32, FLOAT64):
        return nest
    stores = nest.mapped(Rewrite(rule)).stores
    return replace(nest, stores=tuple(replace(s, value=idle(s.value)) if _computes(s.value) else s for s in stores))


def _has_load(node: Node) -> bool:
    return isinstance(node, Load) or any(map(_has_load, node.children))


def _computes(node: Node) -> bool:
    return isinstance(node, Reduce) or (isinstance(node, Operation) and node.op not in _KEEP_BITS)
