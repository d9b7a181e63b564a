"""The inputs that `bench` and `tune` measure on: the user's files, or seeded random data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import click
import numpy as np

import kgen
from kgen import dtypes, ir
from kgen.cli.arrayfiles import read_inputs
from kgen.cli.invocation import Inputs, Invocation

files_argument = click.argument("files", nargs=-1, metavar="[FILE]...")


def sample_arguments(call: Invocation, files: Sequence[str], specs: Inputs) -> tuple[list[Any], dict[str, Any]]:
    """The op's arguments: the files, then random arrays of the specs."""
    args, kwargs = call.arguments([*read_inputs(files), *specs])
    bound, arguments = call.op.bind(*args, **kwargs)
    extents, rng = _indexed_extents(bound.graph), np.random.default_rng(0)
    arrays = [
        _random(given, extents.get(tensor), rng) if isinstance(given, kgen.Spec) else given
        for given, tensor in zip(arguments.arrays, bound.graph.inputs)
    ]
    return arguments.replaced(lambda slot: arguments.scalars[slot.name] if slot.number is None else arrays[slot.number])


def _indexed_extents(graph: ir.Graph) -> dict[ir.Tensor, int]:
    """For each tensor whose elements serve as positions, the shortest axis that they point into."""
    extents: dict[ir.Tensor, int] = {}
    for tensor in graph.tensors():
        for statement in tensor.statements:
            reads = [node for node in ir.walk(*statement.expressions) if isinstance(node, ir.Read)]
            for target, subscripts in ((tensor, statement.subscripts), *((r.tensor, r.subscripts) for r in reads)):
                for extent, subscript in zip(target.shape, subscripts):
                    for source in (node.tensor for node in ir.walk(subscript) if isinstance(node, ir.Read)):
                        extents[source] = min(extents.get(source, extent), extent)
    return extents


def _random(spec: kgen.Spec, extent: int | None, rng: np.random.Generator) -> np.ndarray:
    if spec.dtype.kind not in "biu":
        return rng.standard_normal(spec.shape, np.float32).astype(spec.dtype, copy=False)
    low, high = dtypes.limits(spec.dtype)
    if extent is not None:
        low, high = 0, min(high, max(extent - 1, 0))
    return rng.integers(low, high, spec.shape, spec.dtype, endpoint=True)
