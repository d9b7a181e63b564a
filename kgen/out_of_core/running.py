"""Runs one block on this process's device."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kgen import runtime
from kgen.errors import BoundsError, Error, RaceError
from kgen.ir import Graph
from kgen.options import Options
from kgen.out_of_core.runners import runner_for
from kgen.out_of_core.strays import find_stray
from kgen.proof.races import REMEDY


def run_block(
    graph: Graph, arrays: Sequence[np.ndarray], out: np.ndarray, scalars: Mapping[str, Any], options: Options
) -> None:
    """`graph` comes from `local_graph`, and needs no proof: it is a part of one that has been proved."""
    arrays = _apart(arrays, options)
    try:
        runner_for(graph, options)(arrays, (out,), scalars)
    except runtime.PositionFault:
        raise _without_numbers(find_stray(graph, arrays, scalars, options)) from None


def _apart(arrays: Sequence[np.ndarray], options: Options) -> Sequence[np.ndarray]:
    """Windows that interleave in memory would share a buffer, so they are copied if that could be too large."""
    spans = [high - low for low, high in map(np.lib.array_utils.byte_bounds, arrays)]
    if len(arrays) < 2 or sum(spans) <= runtime.memory_limits(options.device)[0]:
        return arrays
    shared = [any(np.may_share_memory(a, b) for b in arrays[:n]) for n, a in enumerate(arrays)]
    return [array.copy("K") if is_shared else array for array, is_shared in zip(arrays, shared)]


def _without_numbers(error: Error) -> Error:
    """They count from the block's corner, and would mislead."""
    if error.example is None:
        return error
    name = error.example.tensor.removesuffix("_parts")
    if isinstance(error, RaceError):
        return RaceError(f"a position taken from data is written twice in `{name}`", error.span, REMEDY)
    advice = "Correct the positions, guard the access with `if`, or use clip()."
    return BoundsError(f"a position taken from data is outside `{name}`", error.span, advice)
