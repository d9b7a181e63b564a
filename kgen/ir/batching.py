"""Gives a graph one more leading axis, so that it computes a batch of independent calls."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from kgen.ir.expr import Graph, Read, Statement, Tensor, index
from kgen.ir.rewriting import copy_of, substituted


class Batching:
    """The batched twin of each tensor that depends on a batched input."""

    def __init__(self, inputs: Mapping[Tensor, Tensor], size: int) -> None:
        self.twins, self.size, self.sample = dict(inputs), size, index("sample", size)

    def of(self, results: Sequence[Tensor], surrogates: dict[Tensor, Tensor | None]) -> list[Tensor]:
        """The results for the whole batch. The twin of a tensor with a surrogate gets the twin of that."""

        def sources(tensor: Tensor) -> list[Tensor]:
            return [*tensor.sources(), *filter(None, [surrogates.get(tensor)])]

        for tensor in Graph("", (), tuple(results)).tensors(sources):
            if any(source in self.twins for source in sources(tensor)):
                self.twins[tensor] = twin = self._batched(tensor)
                if tensor in surrogates:
                    surrogates[twin] = (surrogate := surrogates[tensor]) and self._spread(surrogate)
        return [self._spread(result) for result in results]

    def _spread(self, tensor: Tensor) -> Tensor:
        """Its twin or, if it is the same for all samples, a copy for each."""
        return self.twins.get(tensor) or self._batched(copy_of(tensor, tensor.name))

    def _batched(self, tensor: Tensor) -> Tensor:
        statements, base = tuple(map(self._statement, tensor.statements)), tensor.base and self._spread(tensor.base)
        return replace(tensor, shape=(self.size, *tensor.shape), statements=statements, base=base)

    def _statement(self, statement: Statement) -> Statement:
        expressions = substituted(statement.expressions, {}, self._read)
        guard = None if statement.guard is None else expressions.pop()
        *subscripts, value = expressions
        return replace(
            statement,
            subscripts=(self.sample, *subscripts),
            value=value,
            guard=guard,
            extents={self.sample: self.size, **statement.extents},
            spans=None,
            span=None,
        )

    def _read(self, read: Read) -> Read:
        if read.tensor not in self.twins:
            return read
        return replace(read, tensor=self.twins[read.tensor], subscripts=(self.sample, *read.subscripts), spans=None)
