"""A key that is equal for two graphs exactly when they are the same map."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from kgen import ir


def fingerprint(graph: ir.Graph) -> tuple[Any, ...]:
    """The graph's nodes in order, each with its fields, and with numbers in place of the nodes that it refers to."""
    numbers: dict[Any, int] = {graph: 0}
    nodes: list[Any] = [graph]

    def describe(value: Any) -> Any:
        if isinstance(value, ir.Tensor | ir.Statement | ir.Expr):
            if value not in numbers:
                numbers[value] = len(nodes)
                nodes.append(value)
            return numbers[value]
        if isinstance(value, Mapping):
            return tuple(map(describe, value.items()))
        if type(value) is tuple:
            return tuple(map(describe, value))
        if isinstance(value, float | complex | np.generic):  # By their bits, for the two zeros and the NaNs.
            return type(value), np.asarray(value).tobytes()
        return type(value), value

    # Describing a node adds those that it refers to at the end of the list.
    return tuple((type(node), *(describe(getattr(node, f.name)) for f in dataclasses.fields(node))) for node in nodes)
