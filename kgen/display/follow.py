"""Follows cells of the results back to the inputs, through every statement on the way.

Only those cells are visited, so the work does not grow with the tensors. A condition on data that is not at hand counts
as possibly true, as in the proofs.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kgen import dtypes, ir, reference
from kgen.display.preimage import Grids, candidates
from kgen.errors import NotationError

_NONE = np.zeros(0, np.int64)


class CellValues(dict[ir.Tensor, np.ndarray]):
    """The contents of tensors. Only positions taken from data need any, and they are computed on demand."""

    def __init__(self, given: Mapping[ir.Tensor, np.ndarray], scalars: Mapping[str, Any]) -> None:
        super().__init__(given)
        self.scalars = scalars

    def __missing__(self, tensor: ir.Tensor) -> np.ndarray:
        if not tensor.statements:
            advice = "Pass an array for it, not a shape."
            raise NotationError(f"where the elements go depends on the values in `{tensor.name}`", advice=advice)
        self[tensor] = reference.compute(tensor, self, self.scalars)
        return self[tensor]


def steering(graph: ir.Graph) -> set[ir.Tensor]:
    """The tensors that are read in subscripts."""
    statements = [statement for tensor in graph.tensors() for statement in tensor.statements]
    reads = [node for s in statements for node in ir.walk(*s.expressions) if isinstance(node, ir.Read)]
    subscripts = [*(part for s in statements for part in s.subscripts), *(part for r in reads for part in r.subscripts)]
    return {node.tensor for node in ir.walk(*subscripts) if isinstance(node, ir.Read)}


@dataclass(frozen=True)
class _Link:
    """Each of `cells` is made from the matching one of `origins`, in `source`."""

    cells: np.ndarray
    source: ir.Tensor
    origins: np.ndarray


class Flow:
    """Cells are row-major numbers."""

    def __init__(self, graph: ir.Graph, wanted: Mapping[ir.Tensor, np.ndarray], values: CellValues) -> None:
        self._order, self._values = graph.tensors(), values
        #: The cells of each tensor that the wanted ones depend on, in ascending order.
        self.reached: dict[ir.Tensor, np.ndarray] = defaultdict(lambda: _NONE, wanted)
        #: Those of them that the tensor's own statements write.
        self.written: dict[ir.Tensor, np.ndarray] = defaultdict(lambda: _NONE)
        #: Some reduction was too long to follow to its end.
        self.is_cut = False
        #: Some position from data lies outside its tensor.
        self.strays = False
        self._links: dict[ir.Tensor, list[_Link]] = defaultdict(list)
        for tensor in reversed(self._order):
            cells = self.reached[tensor]
            for statement in tensor.statements:
                if cells.size and not statement.is_empty:
                    self._follow(tensor, statement, cells)
            if tensor.base is not None:
                kept = cells if tensor.reduction else np.setdiff1d(cells, self.written[tensor])
                self._link(tensor, _Link(kept, tensor.base, kept))

    def sources(self, marks: Mapping[ir.Tensor, np.ndarray]) -> dict[ir.Tensor, np.ndarray]:
        """Given bits for the reached cells of the inputs, the bits that flow into every reached cell."""
        bits = dict(marks)
        for tensor in self._order:
            if tensor.statements:
                bits[tensor] = np.zeros(len(self.reached[tensor]), object)
            for link in self._links[tensor]:
                arriving = bits[link.source][np.searchsorted(self.reached[link.source], link.origins)]
                np.bitwise_or.at(bits[tensor], np.searchsorted(self.reached[tensor], link.cells), arriving)
        return bits

    def _link(self, tensor: ir.Tensor, link: _Link) -> None:
        self._links[tensor].append(link)
        self.reached[link.source] = np.union1d(self.reached[link.source], link.origins)

    def _follow(self, tensor: ir.Tensor, statement: ir.Statement, cells: np.ndarray) -> None:
        grids, count, cut = candidates(statement, tensor.shape, cells, self._values.scalars)
        self.is_cut |= cut
        if not count:
            return
        points = _Sample(statement, self._values, grids, count)
        live = np.ones(count, bool) if statement.guard is None else points.may(statement.guard, True, np.True_)
        places, live = self._cells(points, statement.subscripts, tensor.shape, live)
        live = live & np.isin(places, cells)
        self.written[tensor] = np.union1d(self.written[tensor], places[live])
        for read, where in points.reads([*statement.subscripts, statement.value, statement.guard], live):
            origins, where = self._cells(points, read.subscripts, read.tensor.shape, where)
            self._link(tensor, _Link(places[where], read.tensor, origins[where]))

    def _cells(
        self, points: _Sample, subscripts: Sequence[ir.Expr], shape: Sequence[int], live: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """The cell that each point touches, and the points at which it really does."""
        cells, inside = np.zeros(points.shape, np.int64), np.broadcast_to(live, points.shape)
        for subscript, extent in zip(subscripts, shape):
            place = points.position(subscript, live)
            inside = inside & (place >= 0) & (place < extent)
            cells = cells * extent + np.where(inside, place, 0).astype(np.int64)
        self.strays |= bool((live & ~inside).any())
        return cells, inside


class _Sample(reference.Points):
    """The reference's evaluator, on a list of points."""

    def __init__(self, statement: ir.Statement, values: CellValues, grids: Grids, count: int) -> None:
        super().__init__(replace(statement, extents={}), values, values.scalars)
        self.shape, self.grids = (count,), grids

    def may(self, test: ir.Expr, truth: bool, live: Any) -> Any:
        """The live points at which a condition can have this truth."""
        if all(node.tensor in self.values for node in ir.walk(test) if isinstance(node, ir.Read)):
            return live & (self.typed(test, dtypes.BOOL, live) == truth)
        if isinstance(test, ir.Apply) and test.op == "not":
            return self.may(test.args[0], not truth, live)
        if isinstance(test, ir.Apply) and test.op in ("and", "or", "bitand", "bitor") and test.dtype.kind == "b":
            a, b = (self.may(arg, truth, live) for arg in test.args)
            return a & b if test.op.endswith("and") == truth else a | b
        return live

    def reads(self, roots: Sequence[ir.Expr | None], live: Any) -> Iterator[tuple[ir.Read, Any]]:
        """Each read, with the points at which it happens."""
        masks = {root: live for root in roots if root is not None}
        for expr in sorted(ir.walk(*masks), key=lambda expr: -expr.depth):
            if isinstance(expr, ir.Read):
                yield expr, masks[expr]
            for child, under in ir.branches(expr):
                mask = masks[expr] if under is None else self.may(*under, masks[expr])
                masks[child] = masks[child] | mask if child in masks else mask
