"""A key that is equal for two graphs exactly when they are the same map."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from kgen import ir


def fingerprint(graph: ir.Graph) -> Hashable:
    """The graph's nodes in order, each with its fields, and with numbers in place of the nodes that it refers to."""
    numbers: dict[Any, int] = {}
    nodes: list[Hashable] = []

    def describe(value: Any) -> Hashable:
        if isinstance(value, ir.Graph | ir.Tensor | ir.Statement | ir.Expr):
            if value not in numbers:
                nodes.append((type(value), *(describe(getattr(value, f.name)) for f in dataclasses.fields(value))))
                numbers[value] = len(nodes)
            return numbers[value]
        if isinstance(value, Mapping):
            return tuple(map(describe, value.items()))
        if type(value) is tuple:
            return tuple(map(describe, value))
        if isinstance(value, float | complex | np.generic):  # By their bits, for the two zeros and the NaNs.
            return type(value), np.asarray(value).tobytes()
        return type(value), value

    for tensor in graph.tensors():  # Sources come first, which keeps the recursion shallow.
        describe(tensor)
    describe(graph)
    return tuple(nodes)
