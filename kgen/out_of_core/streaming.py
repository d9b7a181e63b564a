"""Runs an op on host arrays block by block, when they are too large to take at once."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from kgen import runtime
from kgen.errors import LimitError, NotationError
from kgen.exclusive import compiling
from kgen.ir import Graph, Tensor
from kgen.options import Options
from kgen.out_of_core import boxes
from kgen.out_of_core.boxes import Box
from kgen.out_of_core.file_arrays import temporary_array
from kgen.out_of_core.local import local_graph
from kgen.out_of_core.runners import spec_of
from kgen.out_of_core.running import run_block
from kgen.out_of_core.sizing import RunBytes, Sizer, TooLarge
from kgen.out_of_core.stages import Stage, Stages, split_into_stages
from kgen.proof import fault_tensor

DEFAULT_BYTES = 256 << 20
# OpenCL guarantees buffers of twice this, so smaller calls never have to ask the device.
_ALWAYS_FITS = 64 << 20
# Larger blocks are tried while the op would move more than this many times its own bytes.
_MOST_REREADING = 8
_MOST_BLOCKS = 1 << 22

#: Is given the number of blocks done, and of all blocks.
Report = Callable[[int, int], object]
_report: ContextVar[Report] = ContextVar("report", default=lambda done, count: None)


@contextmanager
def reporting(report: Report) -> Iterator[None]:
    """Calls that stream in this context tell `report` how far they are."""
    token = _report.set(report)
    try:
        yield
    finally:
        _report.reset(token)


def block_bytes(options: Options) -> int | None:
    """The user's limit on the bytes of one block, if there is one."""
    text = os.environ.get("KGEN_BLOCK_BYTES", "").strip()
    if options.block_bytes is not None or not text:
        return options.block_bytes
    if not text.isdecimal() or not int(text):
        raise NotationError(f"KGEN_BLOCK_BYTES must be a positive number of bytes, not {text!r}")
    return int(text)


def _fresh(graph: Graph) -> list[Tensor]:
    return [tensor for tensor, slot in zip(graph.outputs, graph.output_slots) if slot >= len(graph.inputs)]


def may_stream(nbytes: int, options: Options) -> bool:
    """False if no call whose inputs and outputs have so many bytes streams, on any device."""
    return nbytes > min(block_bytes(options) or _ALWAYS_FITS, _ALWAYS_FITS)


def plan_stream(
    graph: Graph, arrays: Sequence[Any], outs: Sequence[Any] | None, scalars: Mapping[str, Any], options: Options
) -> Stream | None:
    """None if the call should run whole. Raises if it can do neither."""
    given = [*arrays, *(outs or ())]
    if any(map(runtime.is_device_array, given)):
        return None
    sizes = [*map(_distinct_bytes, arrays), *(spec_of(tensor).nbytes for tensor in _fresh(graph))]
    buffer, memory = runtime.memory_limits(options.device)
    fits = max(sizes) <= buffer and sum(sizes) <= memory * 3 // 4
    capacity, chosen = min(buffer, memory // 2), block_bytes(options)
    limit = min(chosen or DEFAULT_BYTES, capacity)
    if fits and (sum(sizes) <= limit or not (chosen or any(isinstance(array, np.memmap) for array in given))):
        return None
    while True:
        is_last = bool(chosen) or (limit == capacity and not fits)
        try:
            plan = split_into_stages(graph, scalars, _Fitting(limit, _run_bytes(sum(sizes[: len(arrays)]))))
            if is_last or plan.cost <= _MOST_REREADING * sum(sizes):
                return Stream(graph, plan, [_blocks(stage, limit) for stage in plan.stages], scalars, options, limit)
        except TooLarge as error:
            if is_last:
                raise LimitError(error.headline, error.span, error.advice) from None
        if limit == capacity or (fits and 2 * limit >= sum(sizes)):
            return None
        limit = min(2 * limit, capacity)


def _run_bytes(input_bytes: int) -> RunBytes:
    """A file is written fastest from start to end, which is worth short reads while the inputs stay in the cache."""
    ram = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0
    return RunBytes(256, 64 << 10) if input_bytes <= ram // 2 else RunBytes(4096, 4096)


def _distinct_bytes(array: np.ndarray) -> int:
    return array[(*(slice(None if stride else 1) for stride in array.strides), ...)].nbytes


@dataclass
class _Fitting:
    limit: int
    run_bytes: RunBytes

    def steps(self, sizer: Sizer) -> tuple[int, ...]:
        return sizer.shrunk(sizer.shape, self.limit)

    def note(self, stage: Stage, reduced: int) -> None:
        """Where a stage's blocks end makes no difference to the stages that read it from memory."""


def _blocks(stage: Stage, limit: int) -> list[Box]:
    shape = stage.tensor.shape
    if (count := boxes.grid_size(shape, stage.steps)) > _MOST_BLOCKS:
        advice = "Allow larger blocks with KGEN_BLOCK_BYTES."
        raise TooLarge(f"`{stage.tensor.name}` would take {count:,} blocks of {limit:,} bytes", advice=advice)
    return [piece for box in boxes.grid(shape, stage.steps) for piece, _ in stage.sizer.pieces(box, limit)]


@dataclass(frozen=True)
class Stream:
    """The blocks of one call, all known to fit."""

    graph: Graph
    plan: Stages
    blocks: list[list[Box]]
    scalars: Mapping[str, Any]
    options: Options
    limit: int

    def run(self, arrays: Sequence[np.ndarray], outs: Sequence[Any] | None) -> tuple[np.ndarray, ...]:
        """One array for each output. The caller has checked that `outs` and updated inputs can be written."""
        graph, plan = self.graph, self.plan
        slots = dict(enumerate(arrays)) | {s: o for s, o in zip(graph.output_slots, outs or ()) if o is not None}
        memory = dict(zip(graph.inputs, arrays))
        with compiling():
            may_fail = fault_tensor(graph) is not None
        # What later blocks may read, or an error must leave alone, is written last.
        delayed = {}
        for slot, tensor in plan.results.items():
            if slot not in slots:
                memory[tensor] = slots[slot] = runtime.host_array(spec_of(tensor))
            elif slot < len(arrays) or may_fail or any(_may_share(slots[slot], array) for array in arrays):
                delayed[tensor] = slot
            else:
                memory[tensor] = slots[slot]
        last_use = {source: stage for stage in plan.stages for source in stage.sizer.analysis.sources}
        report, done, count = _report.get(), 0, sum(map(len, self.blocks))
        copies = []
        report(done, count)
        for stage, blocks in zip(plan.stages, self.blocks):
            tensor = stage.tensor
            if tensor not in memory:
                memory[tensor] = temporary_array(spec_of(tensor), max(self.limit // 2, 1 << 20))
            only_changes = delayed.get(tensor, len(arrays)) < len(arrays) and tensor not in last_use
            for box in blocks:
                if self._run_block(stage, box, memory, only_changes) and tensor in delayed:
                    copies.append((slots[delayed[tensor]], memory[tensor], boxes.key(box)))
                done += 1
                report(done, count)
            for source in stage.sizer.analysis.sources:
                if last_use[source] is stage:
                    del memory[source]
        for target, source_array, key in copies:
            runtime.note_written(target)
            target[key] = source_array[key]
        return tuple(slots[slot] for slot in graph.output_slots)

    def _run_block(self, stage: Stage, box: Box, memory: Mapping[Tensor, np.ndarray], only_changes: bool) -> bool:
        footprint = stage.sizer.analysis(box)
        if only_changes and footprint.is_unchanged:
            return False
        with compiling():
            graph, scalars = local_graph(self.graph.name, footprint, self.scalars)
        windows = [np.asarray(memory[window.tensor])[boxes.key(window.box)] for window in footprint.read]
        run_block(graph, windows, np.asarray(memory[stage.tensor])[boxes.key(box)], scalars, self.options)
        return True


def _may_share(written: np.ndarray, other: np.ndarray) -> bool:
    return bool(np.may_share_memory(written, other)) or runtime.written_through(written, other)
