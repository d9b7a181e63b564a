"""Splits a graph into stages: tensors that are computed block by block, and stored for the stages after them.

Every result is a stage. So is a reduction on the way if blocks would otherwise repeat it, as in `x - x.max()`. A
reduction that is longer than a block becomes a stage of partial results, and one that combines them. A
scan is a stage whose blocks take its axis whole, or else three: for its parts, for their totals, and to join those.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Protocol

from kgen.exclusive import compiling
from kgen.ir import Graph, Index, Statement, Tensor
from kgen.ir.scans import scan_of
from kgen.out_of_core import boxes, rewriting
from kgen.out_of_core.footprint import FootprintAnalysis, Rule
from kgen.out_of_core.sizing import RunBytes, Sizer, TooLarge, fixed_axes
from kgen.powers import floor_power

# An index that helps to place a value is still worth splitting if this many of its values reach one element.
_LONG_RUN = 1024
# The least that a part of a scan takes of its axis.
_SHORTEST_PART = 16


@dataclass(frozen=True)
class Stage:
    #: The tensor as later stages know it. The root of the analysis has the same values.
    tensor: Tensor
    sizer: Sizer
    #: The shape of its blocks.
    steps: tuple[int, ...]


class Policy(Protocol):
    """What differs between streaming and a cluster."""

    #: No block holds more bytes.
    limit: int
    run_bytes: RunBytes

    def steps(self, sizer: Sizer) -> tuple[int, ...]:
        """The preferred shape of a block."""

    def note(self, stage: Stage, reduced: int) -> None:
        """A stage has been planned, whose first `reduced` axes count partial results."""


@dataclass(frozen=True)
class Stages:
    stages: list[Stage]
    #: The tensor for each buffer that the op writes, by its slot.
    results: dict[int, Tensor]
    #: In bytes moved.
    cost: int


def split_into_stages(graph: Graph, scalars: Mapping[str, Any], policy: Policy) -> Stages:
    """The cheaper of two schedules: with the reductions on the way fused into the blocks, or stored."""
    results = {slot: graph.final(t) for slot, t in enumerate(graph.inputs) if graph.final(t) is not t}
    for slot, tensor in zip(graph.output_slots, graph.outputs):
        if slot not in results:
            is_new = tensor.statements and tensor not in results.values()
            results[slot] = tensor if is_new else rewriting.copy_of(tensor)
    order = [tensor for tensor in replace(graph, outputs=tuple(results.values())).tensors() if tensor.statements]
    needed = {*results.values(), *filter(fixed_axes, order)}
    reductions = needed.union(tensor for tensor in order if tensor.reduction)
    found, refusal = [], None
    for stored in (needed, reductions)[: 1 + (needed != reductions)]:
        planner = _Planner(set(stored), scalars, policy)
        try:
            with compiling():
                for tensor in order:
                    if tensor in stored:
                        planner.add(tensor, tensor)
        except TooLarge as error:
            refusal = error
        else:
            found.append(Stages(planner.stages, results, planner.cost))
    if refusal and not found:
        raise refusal
    return min(found, key=lambda split_into_stages: split_into_stages.cost)


class _Planner:
    def __init__(self, stored: set[Tensor], scalars: Mapping[str, Any], policy: Policy) -> None:
        self.stored, self.scalars, self.policy = stored, scalars, policy
        self.stages: list[Stage] = []
        self.cost = 0

    def _sizer(self, root: Tensor, reduced: int = 0) -> Sizer:
        return Sizer(FootprintAnalysis(root, self.stored, self.scalars), self.policy.run_bytes, reduced)

    def add(self, tensor: Tensor, root: Tensor, combining: Collection[Statement] = ()) -> None:
        if 0 in root.shape:
            self._append(Stage(tensor, self._sizer(root), (1,) * len(root.shape)), 0)
            return
        if (scan := scan_of(root)) and (length := self._part_length(root, scan.axis)):
            *steps, joined = rewriting.scanned_in_parts(root, scan, length)
            self.stored.update(steps)
            for step in steps:
                self.add(step, step)
            self.add(tensor, joined)
            return
        statements = (
            root.statements if scan else tuple(self._shortened(root, s, s in combining) for s in root.statements)
        )
        if statements != root.statements:
            self.add(tensor, replace(root, statements=statements), statements)
        else:
            sizer = self._sizer(root)
            self._append(Stage(tensor, sizer, self.policy.steps(sizer)), 0)

    def _part_length(self, root: Tensor, axis: int) -> int:
        """The length of a scan's parts; 0 if a block has room for all of its axis, with rows that are worth reading."""
        extent, width = root.shape[axis], min(math.prod(root.shape[axis + 1 :]), _LONG_RUN)
        column = self._sizer(root).measure([extent if other == axis else 1 for other in range(len(root.shape))])[0]
        if column * width <= self.policy.limit or extent <= _SHORTEST_PART:
            return 0
        return max(floor_power(max(self.policy.limit * extent // (2 * column * width), 1)), _SHORTEST_PART)

    def _shortened(self, root: Tensor, statement: Statement, must_shrink: bool) -> Statement:
        """The statement, or one that combines partial results in its place."""
        free = self._free_indices(statement)
        if not free:
            return statement
        unreduced = rewriting.partial_results(root, statement, dict.fromkeys(free, 1))
        steps = self.policy.steps(self._sizer(unreduced, len(free)))
        runs = {i: step for i, step in zip(free, steps) if step < statement.extents[i]}
        if not runs or (must_shrink and math.prod(steps[: len(free)]) == 1):
            return statement
        partial = rewriting.partial_results(root, statement, runs)
        self._append(Stage(partial, self._sizer(partial), (*[1] * len(runs), *steps[len(free) :])), len(runs))
        self.stored.add(partial)
        return rewriting.combining(root, partial)

    def _free_indices(self, statement: Statement) -> list[Index]:
        """The indices that a smaller block of the result does not shorten."""
        if statement.reduction is None or statement.is_empty:
            return []
        rule = Rule(replace(statement, guard=None), self.scalars)
        points = rule.points(rule.middle_element()) or boxes.whole(tuple(statement.extents.values()))
        lengths = zip(statement.extents.items(), boxes.shape_of(points))
        return [i for (i, extent), length in lengths if length > 1 and (length == extent or length >= _LONG_RUN)]

    def _append(self, stage: Stage, reduced: int) -> None:
        sizer = stage.sizer
        if 0 not in sizer.shape:
            nbytes, cost = sizer.measure(stage.steps)
            if nbytes > self.policy.limit:
                raise sizer.refusal(max(sizer.samples(stage.steps), key=sizer.nbytes), self.policy.limit)
            self.cost += cost
        self.stages.append(stage)
        self.policy.note(stage, reduced)
