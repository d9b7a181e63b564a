"""Walks expressions whose nodes may be shared."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

_Node = TypeVar("_Node")


def distinct(roots: Sequence[_Node], children: Callable[[_Node], Sequence[_Node]]) -> Iterator[_Node]:
    """Every distinct node under the roots, from left to right, parents first."""
    seen: set[_Node] = set()
    stack = list(reversed(roots))
    while stack:
        node = stack.pop()
        if node not in seen:
            seen.add(node)
            yield node
            stack.extend(reversed(children(node)))
