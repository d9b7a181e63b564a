"""What a worker does for one chunk of a lazy result. It does not import Dask."""

from __future__ import annotations

import functools
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kgen import runtime
from kgen.errors import ShapeError
from kgen.exclusive import compiling
from kgen.options import Options
from kgen.out_of_core import boxes
from kgen.out_of_core.boxes import Box
from kgen.out_of_core.footprint import FootprintAnalysis, Region
from kgen.out_of_core.local import local_graph
from kgen.out_of_core.running import run_block
from kgen.out_of_core.streaming import may_stream, plan_stream
from kgen.program import Spec


def describe(name: str, analysis: FootprintAnalysis, options: Options) -> bytes:
    """All that the tasks of one stage have in common."""
    with compiling():
        return pickle.dumps((name, analysis.root, analysis.sources, dict(analysis.scalars), options))


@functools.lru_cache(maxsize=32)
def _opened(description: bytes) -> tuple[str, FootprintAnalysis, Mapping[Any, int], Options]:
    with compiling():
        name, root, sources, scalars, options = pickle.loads(description)
    numbers = {tensor: number for number, tensor in enumerate(sources)}
    return name, FootprintAnalysis(root, numbers, scalars), numbers, options


def compute_chunk(
    box: Box, pieces: Sequence[Box], places: Sequence[tuple[int, Box]], description: bytes, *chunks: Any
) -> np.ndarray:
    """The block `box`, which consists of `pieces`. `places` has the source and the box of each of the `chunks`."""
    name, analysis, numbers, options = _opened(description)
    held: dict[int, list[tuple[Box, np.ndarray]]] = {}
    for (number, place), chunk in zip(places, chunks):
        chunk = runtime.to_host(runtime.as_array(chunk, "a chunk"))
        if chunk.shape != boxes.shape_of(place):
            raise ShapeError(f"a chunk has shape {chunk.shape}, where its Dask array declares {boxes.shape_of(place)}")
        held.setdefault(number, []).append((place, chunk))
    out = np.empty(boxes.shape_of(box), analysis.root.dtype)
    for piece in pieces:
        footprint = analysis(piece)
        with compiling():
            graph, scalars = local_graph(name, footprint, analysis.scalars)
        windows = [_assembled(window, held.get(numbers[window.tensor], ())) for window in footprint.read]
        part = out[boxes.key(piece, box)]
        nbytes = sum(array.nbytes for array in (*windows, part))
        if may_stream(nbytes, options) and (stream := plan_stream(graph, windows, (part,), scalars, options)):
            stream.run(windows, (part,))
        else:
            run_block(graph, windows, part, scalars, options)
    return out


def _assembled(window: Region, chunks: Sequence[tuple[Box, np.ndarray]]) -> np.ndarray:
    """The window in row-major order: a layout that varied with the chunks would need a kernel for each."""
    spec = Spec(boxes.shape_of(window.box), window.tensor.dtype)
    for place, chunk in chunks:
        if place == window.box:
            return np.asarray(chunk, spec.dtype, "C")
    array = runtime.host_array(spec)
    for place, chunk in chunks:
        shared = boxes.common(place, window.box)
        if all(first <= last for first, last in shared):
            array[boxes.key(shared, window.box)] = chunk[boxes.key(shared, place)]
    return array
