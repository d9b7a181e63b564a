"""Builds the Dask graph of an op: one task for each block, which depends on the chunks in its footprint."""

from __future__ import annotations

import itertools
import math
import statistics
from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from kgen import runtime
from kgen.errors import LimitError
from kgen.ir import Graph, Tensor
from kgen.options import Options
from kgen.out_of_core import boxes, tasks
from kgen.out_of_core.boxes import Box
from kgen.out_of_core.chunking import Following
from kgen.out_of_core.footprint import Footprint
from kgen.out_of_core.sizing import Sizer, TooLarge, Weigh
from kgen.out_of_core.sources import MappedArray
from kgen.out_of_core.stages import Stage, split_into_stages
from kgen.out_of_core.streaming import block_bytes

# The workers' devices are not known here. A worker streams a block that is too large for its own.
_TASK_BYTES = 2 << 30
# A block that spans this many times the usual chunks is read in a few pieces if that helps, as where a map wraps.
_UNUSUAL, _FEW = 2, 16


def lazy_results(graph: Graph, arrays: Sequence[Any], scalars: Mapping[str, Any], options: Options) -> list[da.Array]:
    """One Dask array for each output of a proved graph that updates nothing. Nothing is computed."""
    given = dict(zip(graph.inputs, arrays))
    typical = {t: tuple(map(_typical, array.chunks)) for t, array in given.items() if isinstance(array, da.Array)}
    stored = {t: array if t in typical else _as_dask(array) for t, array in given.items()}
    options = replace(options, block_bytes=block_bytes(options))
    limit = options.block_bytes or _TASK_BYTES
    try:
        plan = split_into_stages(graph, scalars, Following(typical, limit))
        for stage in plan.stages:
            stored[stage.tensor] = _stage_array(graph.name, stage, stored, options, limit)
    except TooLarge as error:
        raise LimitError(error.headline, error.span, error.advice) from None
    return [stored[plan.results[slot]] for slot in graph.output_slots]


def _as_dask(array: np.ndarray) -> da.Array:
    """Dask takes a copy of an ordinary array. A memory map is left in its file."""
    if isinstance(array, np.memmap) or runtime.file_map(array):
        return da.from_array(MappedArray(array), name=False, meta=np.empty((0,) * array.ndim, array.dtype))
    return da.from_array(array, name=False)


def _typical(sizes: Sequence[int]) -> int:
    return statistics.median_high([size for size in sizes if size] or [1])


class _Chunks:
    """Finds the chunks of one source that a box touches."""

    def __init__(self, number: int, array: da.Array) -> None:
        self.number, self.name = number, array.name
        self._starts = [[0, *itertools.accumulate(sizes)] for sizes in array.chunks]
        self._typical = tuple(map(_typical, array.chunks))
        self._known: dict[tuple[int, ...], tuple[TaskRef, tuple[int, Box]]] = {}

    def spanned(self, box: Box) -> int:
        """About how many chunks a box of this shape touches, wherever it lies."""
        return math.prod([(last - first) // size + 2 for (first, last), size in zip(box, self._typical)])

    def touched(self, box: Box) -> list[tuple[TaskRef, tuple[int, Box]]]:
        along = [
            [n for n in range(bisect_right(starts, first) - 1, bisect_right(starts, last)) if starts[n] < starts[n + 1]]
            for starts, (first, last) in zip(self._starts, box)
        ]
        return [self._known.get(index) or self._add(index) for index in itertools.product(*along)]

    def _add(self, index: tuple[int, ...]) -> tuple[TaskRef, tuple[int, Box]]:
        place = tuple([(starts[n], starts[n + 1] - 1) for starts, n in zip(self._starts, index)])
        self._known[index] = found = TaskRef((self.name, *index)), (self.number, place)
        return found


def _stage_array(name: str, stage: Stage, stored: Mapping[Tensor, da.Array], options: Options, limit: int) -> da.Array:
    analysis, shape, dtype = stage.sizer.analysis, stage.tensor.shape, stage.tensor.dtype
    if not math.prod(shape):
        return da.from_array(np.empty(shape, dtype), chunks=-1)
    arrays = [stored[tensor] for tensor in analysis.sources]
    sources = {tensor: _Chunks(number, stored[tensor]) for number, tensor in enumerate(analysis.sources)}
    description = tasks.describe(name, analysis, options)
    key = f"{name}-{tokenize(description, stage.steps, [array.name for array in arrays])}"
    common = TaskRef(f"map-of-{key}")
    layer: dict[Any, Any] = {common.key: DataNode(common.key, description)}

    def weigh(footprint: Footprint) -> int:
        return sum([sources[window.tensor].spanned(window.box) for window in footprint.read])

    usual = _UNUSUAL * statistics.median_high(map(weigh, stage.sizer.samples(stage.steps)))
    cuts = list(map(boxes.cuts, shape, stage.steps))
    for index, box in zip(itertools.product(*(range(len(along)) for along in cuts)), itertools.product(*cuts)):
        pieces = _pieces(stage.sizer, box, weigh, usual, limit)
        windows = [window for _, footprint in pieces for window in footprint.read if window.nbytes]
        needed = {place: ref for window in windows for ref, place in sources[window.tensor].touched(window.box)}
        arguments = box, [piece for piece, _ in pieces], list(needed), common, *needed.values()
        layer[key, *index] = Task((key, *index), tasks.compute_chunk, *arguments)
    chunks = tuple(boxes.shape_of(along) for along in cuts)
    graph = HighLevelGraph.from_collections(key, layer, dependencies=arrays)
    return da.Array(graph, key, chunks, meta=np.empty((0,) * len(shape), dtype))


def _pieces(sizer: Sizer, box: Box, weigh: Weigh, usual: int, limit: int) -> list[tuple[Box, Footprint]]:
    try:
        few = list(itertools.islice(sizer.pieces(box, usual, weigh), _FEW))
    except TooLarge:
        few = []
    if 0 < len(few) < _FEW and all(sizer.nbytes(footprint) <= limit for _, footprint in few):
        return few
    return list(sizer.pieces(box, limit))
