"""Runs a call on large files: results go straight into .npy files, with a progress bar over the blocks."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
from rich.console import Console
from rich.progress import Progress

from kgen import Spec, out_of_core
from kgen.cli.arrayfiles import MOST_IN_MEMORY, save, write_errors
from kgen.files import transaction
from kgen.jit.arguments import Arguments
from kgen.jit.bound import Bound


def run_to_files(bound: Bound, arguments: Arguments, paths: Sequence[Path]) -> None:
    """No file is replaced until all are written."""
    graph, arrays = bound.graph, list(bound.all_arrays(arguments.arrays))
    with write_errors(*paths), transaction() as new:
        files, slots = [], {}
        for path, spec, slot in zip(paths, bound.outputs, graph.output_slots):
            with write_errors(path):
                files.append(new.open(path))
                if path.suffix.lower() == ".npy" and spec.nbytes > MOST_IN_MEMORY and slot not in slots:
                    slots[slot] = _npy_array(files[-1], spec)
        for slot, tensor in enumerate(graph.inputs):
            if graph.final(tensor) is not tensor:  # An input's own file is never written.
                spec = Spec(tensor.shape, tensor.dtype)
                copy = slots[slot] if slot in slots else out_of_core.temporary_array(spec, MOST_IN_MEMORY)
                copy[...] = arrays[slot]
                arrays[slot] = copy
        with _progress(graph.name):
            outs = bound.outs(tuple(slots.get(slot) for slot in graph.output_slots))
            results = bound.results(arrays, arguments.scalars, outs)
        for path, file, result in zip(paths, files, results):
            if not file.tell():
                with write_errors(path):
                    save(path, file, result)


def _npy_array(file: BinaryIO, spec: Spec) -> np.ndarray:
    header = np.lib.format.header_data_from_array_1_0(np.empty(0, spec.dtype)) | {"shape": spec.shape}
    np.lib.format.write_array_header_1_0(file, header)
    return out_of_core.mapped(file, spec)


@contextmanager
def _progress(name: str) -> Iterator[None]:
    """The bar appears only if the call streams."""
    bar = Progress(console=Console(stderr=True))
    task = bar.add_task(name)

    def report(done: int, count: int) -> None:
        bar.update(task, completed=done, total=count)
        bar.start()

    try:
        with out_of_core.reporting(report):
            yield
    finally:
        if bar.live.is_started:
            bar.stop()
