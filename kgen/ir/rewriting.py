"""Makes expressions and tensors from existing ones, for passes that map a graph to a graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from kgen.dtypes import DType
from kgen.ir.expr import Apply, Expr, Read, Statement, Tensor, index, walk


def read(tensor: Tensor, subscripts: Sequence[Expr]) -> Read:
    return Read(tensor.dtype, False, tensor, tuple(subscripts))


def copy_of(tensor: Tensor, name: str, dtype: DType | None = None) -> Tensor:
    """Another tensor with the same elements. Fusion removes it."""
    extents = {index(f"i{axis}", extent): extent for axis, extent in enumerate(tensor.shape)}
    statement = Statement(name, tuple(extents), read(tensor, tuple(extents)), None, None, extents)
    return Tensor(name, tensor.shape, tensor.dtype if dtype is None else dtype, (statement,))


def substituted(
    roots: Sequence[Expr], changes: Mapping[Expr, Expr], on_read: Callable[[Read], Read] = lambda node: node
) -> list[Expr]:
    """Expressions with some nodes replaced by others of the same type, and each read passed through `on_read`."""
    new = dict(changes)
    for node in sorted(walk(*roots), key=lambda node: node.depth):
        if node in new:
            continue
        children = tuple(new[child] for child in node.children)
        if isinstance(node, Read):
            new[node] = on_read(node if children == node.children else replace(node, subscripts=children, spans=None))
        elif isinstance(node, Apply) and children != node.children:
            new[node] = replace(node, args=children, written=None)
        else:
            new[node] = node
    return [new[root] for root in roots]
