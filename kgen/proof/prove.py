"""Runs the proofs over a whole op."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from cachetools import FIFOCache

from kgen.exclusive import compiling
from kgen.ir import Graph, Scalar, Tensor, walk
from kgen.proof.bounds import prove_bounds
from kgen.proof.races import prove_distinct
from kgen.proof.scope import NeedsScalars, ProofScope

# Enough remembered calls for a decoder that steps through the positions of a cache again and again.
_REMEMBERED = 1 << 13


class Proof:
    """Proves a graph safe on construction. What depends on run-time integers is proved by `check`, at each call."""

    def __init__(self, graph: Graph) -> None:
        self.deferred: list[Tensor] = []
        for tensor in graph.tensors():
            try:
                _prove(tensor, None)
            except NeedsScalars:
                self.deferred.append(tensor)
        nodes = walk(*(e for tensor in self.deferred for s in tensor.statements for e in s.expressions))
        self._names = [node.name for node in nodes if isinstance(node, Scalar) and node.positional]
        self._passed: FIFOCache[tuple[Any, ...], None] = FIFOCache(_REMEMBERED)

    def check(self, scalars: Mapping[str, Any]) -> None:
        values = tuple(scalars[name] for name in self._names)
        if values not in self._passed:
            with compiling():
                for tensor in self.deferred:
                    _prove(tensor, scalars)
                self._passed[values] = None


def prove_ahead(graph: Graph, integers: Mapping[str, Any], with_data: bool) -> None:
    """Leaves guards to a call, and not proofs. `integers` has a size variable for each run-time integer."""
    for tensor in graph.tensors():
        _prove(tensor, integers, with_data)


def _prove(tensor: Tensor, scalars: Mapping[str, Any] | None, with_data: bool = False) -> None:
    for statement in tensor.statements:
        if not statement.is_empty:
            prove_bounds(tensor, ProofScope(statement, scalars), with_data)
    prove_distinct(tensor, scalars)
