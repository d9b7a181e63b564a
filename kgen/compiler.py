"""The passes, in order. From a graph, layouts and a target to a program; none of it needs OpenCL."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from kgen import dtypes
from kgen.bind import is_symbolic
from kgen.codegen.render import render
from kgen.errors import DTypeError
from kgen.ir import Graph, Tensor
from kgen.lowering import (
    Array,
    Storage,
    fuse,
    fuse_siblings,
    join_dependent_reductions,
    normalise_all,
    parallelise_scatter,
    split_reductions,
    untyped,
    without_remainder,
)
from kgen.lowering.fusion import homes_of
from kgen.lowering.nests import Nest
from kgen.lowering.padding import padded
from kgen.lowering.scans import split_scan
from kgen.lowering.signature import NestSignature
from kgen.options import Options
from kgen.program import Launch, Layout, Program, Shaped, Spec
from kgen.proof import fault_tensor
from kgen.schedule import AccessAnalysis, Listing, legal_plans
from kgen.targets import Target
from kgen.traffic import count_bytes

Homes = Mapping[Tensor, Sequence[Array]]
#: By signature and plan: the first launch of each kernel, and its slots in the order of the signature.
Rendered = dict[Hashable, tuple[Launch, list[int]]]


def _launches(
    graph: Graph, homes: Homes, storage: Storage, target: Target, options: Options
) -> tuple[list[Launch], list[str]]:
    nests, notes = fuse(graph, homes, storage, target)
    nests = [part for nest in nests for part in parallelise_scatter(nest, storage, target)]
    nests = normalise_all([nest for nest in nests if nest.stores], storage)
    nests = [part for nest in nests for part in split_scan(nest, storage, target)]
    nests = [part for nest in nests for part in without_remainder(nest, storage)]
    nests = fuse_siblings(join_dependent_reductions([nest for nest in nests if nest.stores], storage, target), target)
    nests = fuse_siblings([part for nest in nests for part in split_reductions(nest, storage, target)], target)
    nests = [untyped(padded(nest, storage)) for nest in nests]
    names = [graph.name if len(nests) == 1 else f"{graph.name}_{number}" for number in range(1, len(nests) + 1)]
    rendered: Rendered = {}
    return [_launch(name, nest, storage, target, options, rendered) for name, nest in zip(names, nests)], notes


def _launch(name: str, nest: Nest, storage: Storage, target: Target, options: Options, rendered: Rendered) -> Launch:
    if not target.float64 and any(node.dtype == dtypes.FLOAT64 for node in nest.nodes):
        advice = "It can still move float64 values. Convert the inputs to float32, or choose another device."
        raise DTypeError(f"`{name}` computes in float64, which {target.name} does not have", advice=advice)
    analysis = AccessAnalysis(nest, target, options.vec_size)
    plan = (
        next(legal_plans(analysis))
        if options.choose is None
        else options.choose(analysis.fingerprint, Listing(analysis))
    )
    signature = NestSignature(nest)
    key = signature.key, plan.label
    if key not in rendered:
        rendered[key] = render(name, analysis, plan, storage.positions), signature.slots
    first, slots = rendered[key]
    own = dict(zip(slots, signature.slots))
    arguments = tuple(
        replace(a, number=own[a.number]) if a.kind in ("buffer", "offset") else a for a in first.arguments
    )
    return replace(first, arguments=arguments, plan=plan, nest=nest)


def _spec(tensor: Tensor | Shaped) -> Any:
    return (Shaped if is_symbolic(*tensor.shape) else Spec)(tensor.shape, tensor.dtype)


def compile_graph(graph: Graph, layouts: Sequence[Layout], target: Target, options: Options) -> Program:
    """`layouts` has one entry for each input, then for each output that is not an updated input."""
    storage = Storage(layouts, options.shares_scratch, is_simd=target.kind == "cpu")
    homes = homes_of(graph, storage)
    inputs = {tensor: homes[tensor][:1] for tensor in graph.inputs}
    launches, notes = _launches(graph, homes, storage, target, options)

    checks: list[Launch] = []
    flag = None
    if (fault := fault_tensor(graph)) is not None:
        flag = storage.temporary("fault", (), dtypes.INT32)
        checks, _ = _launches(
            Graph(f"{graph.name}_check", graph.inputs, (fault,)), inputs | {fault: [flag]}, storage, target, options
        )

    return Program(
        name=graph.name,
        inputs=tuple(map(_spec, graph.inputs)),
        outputs=tuple(map(_spec, graph.outputs)),
        output_slots=graph.output_slots,
        temporaries=tuple(map(_spec, storage.temporaries)),
        launches=tuple(launches),
        checks=tuple(checks),
        fault_slot=None if flag is None else flag.buffer.slot,
        scalar_types=storage.scalar_types,
        scalar_values=storage.scalar_values,
        scalar_sources=tuple((expr, parameter.dtype) for expr, parameter in storage.parameters),
        count_bytes=partial(count_bytes, graph),
        notes=tuple(notes),
        layouts=tuple(layouts),
    )
