"""Builds the module of a size-generic export, a source and its manifest, from one trace for each element type."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from kgen import arith
from kgen.bind.size import Assumptions, is_named_size, plain_name, term_of
from kgen.dtypes import DType
from kgen.errors import Error, NotationError
from kgen.export import formulas
from kgen.export.lowering import lower
from kgen.export.manifest import (
    Abi,
    ArgumentEntry,
    Condition,
    KernelEntry,
    Manifest,
    ScalarEntry,
    SizeEntry,
    TensorEntry,
    TypeVariant,
    arguments_for,
    type_name,
)
from kgen.export.portable import moves
from kgen.export.portable.numerics import with_idle_casts
from kgen.export.portable.schedule import schedule
from kgen.export.portable.source import portable_source, support_source
from kgen.export.portable.writer import Writer
from kgen.export.preconditions import conditions, narrow_reaches
from kgen.export.slots import ScalarSlot, ScalarSlots
from kgen.export.strided_storage import StridedStorage, refusal
from kgen.ir import Graph, Measure, Scalar, describe, scalars_in, walk
from kgen.lowering import untyped
from kgen.lowering.nests import Nest
from kgen.lowering.nodes import Literal, Parameter

# OpenCL promises this many bytes of arguments.
_ARGUMENT_BYTES = 1024


@dataclass(frozen=True)
class SymbolicTrace:
    """An op traced with symbolic extents, for one DATA_TYPE."""

    graph: Graph
    assumptions: Assumptions
    data_type: DType
    #: The run-time scalars that have a default.
    defaults: Mapping[str, Any] = field(default_factory=dict)
    #: The data of the graph's last inputs, if the host is to provide it.
    constants: Sequence[np.ndarray] = ()


@dataclass(frozen=True)
class Module:
    """An exported op: its OpenCL source, and the manifest by which a host calls it."""

    manifest: Manifest
    source: str
    #: The text of the support file, which the source includes unless it is put first.
    support: str = ""


def scalars_of(graph: Graph) -> list[Scalar]:
    roots = [expr for tensor in graph.tensors() for s in tensor.statements for expr in s.expressions]
    fills = (tensor.fill for tensor in graph.tensors() if tensor.fill is not None)
    return list({scalar.name: scalar for scalar in scalars_in(*roots, *fills)}.values())


def interface(trace: SymbolicTrace, name: str, abi: Abi, shapes: Sequence[tuple[str, Sequence[Any]]]) -> Manifest:
    """The part of a manifest that does not depend on the kernels. `shapes` has a name and a shape for each slot."""
    graph, tensors = trace.graph, []
    first_constant = len(graph.inputs) - len(trace.constants)
    for slot, (label, shape) in enumerate(shapes):
        extents = [formulas.of_term(term_of(extent)) for extent in shape]
        if slot >= len(graph.inputs):
            tensors.append(TensorEntry(label, "output" if slot in graph.output_slots else "temporary", extents))
        elif slot >= first_constant:
            data = trace.constants[slot - first_constant].astype(graph.inputs[slot].dtype).tobytes().hex()
            tensors.append(TensorEntry(label, "constant", extents, data))
        else:
            updated = graph.final(graph.inputs[slot]) is not graph.inputs[slot]
            tensors.append(TensorEntry(label, "inout" if updated else "input", extents))
    scalars = []
    for scalar in scalars_of(graph):
        default = trace.defaults.get(scalar.name)
        default = None if default is None else int(default) if scalar.positional else float(default)
        finite = default if default is not None and math.isfinite(default) else None
        scalars.append(ScalarEntry(scalar.name, "integer" if scalar.positional else "real", finite))
    statements = list(dict.fromkeys(describe(s) for tensor in graph.tensors() for s in tensor.statements))
    return Manifest(name, abi, statements, tensors, list(graph.output_slots), [], [], scalars=scalars)


class _Version:
    """The program for one DATA_TYPE."""

    def __init__(self, trace: SymbolicTrace, name: str, abi: Abi, slots: Sequence[ScalarSlot], is_alone: bool) -> None:
        self.trace, graph = trace, trace.graph
        if any(tensor.dtype.kind == "c" for tensor in graph.tensors()):
            raise refusal("it has complex elements", "View them as pairs of floats.")
        self.storage = storage = StridedStorage()
        lowered = lower(graph, scalars_of(graph), storage)
        nests, parameters = lowered.nests, lowered.parameters
        if len(nests) == lowered.checks:
            raise refusal("it writes no element")
        self.types = [array.buffer.dtype for array in storage.arrays]
        carries = pads = False
        if only_moves := moves.only_moves(nests):
            nests = list(map(untyped, nests))
            nodes = [node for nest in nests for node in nest.nodes]
            constants = [node.bits for node in nodes if isinstance(node, Literal)]
            carries = not (any(constants) or any(isinstance(node, Parameter) for node in nodes) or trace.constants)
            pads = 0 in constants
        elif not is_alone:
            nests = [with_idle_casts(nest, trace.data_type) for nest in nests]
        self.schedules = [schedule(nest, storage) for nest in nests]
        manifest = interface(trace, name, abi, [(array.buffer.name, array.shape) for array in storage.arrays])
        self.slots = ScalarSlots(parameters, slots)
        values = [slot.formula for slot in self.slots.all]
        sizes = _sizes(trace, storage, [term for nest in nests for term in nest.terms])
        if clash := {size.name for size in sizes} & {scalar.name for scalar in manifest.scalars}:
            raise NotationError(f"`{min(clash)}` names both a size and a scalar")
        arguments = _arguments(storage, abi, len(sizes), len(values))
        kernels = [
            KernelEntry(
                f"{name}_kernel" + f"_{number}" * (len(nests) > 1),
                arguments,
                list(map(formulas.of_term, plan.extents)),
                plan.vector_dimensions,
            )
            for number, plan in enumerate(self.schedules, 1)
        ]
        tensors = [replace(tensor, quantized_as=0 if carries else None) for tensor in manifest.tensors]
        written = _elementwise(nests[lowered.checks :], storage)
        if written is not None and tensors[written[0]].role == "output":
            inputs = [slot for slot in written[1] if tensors[slot].role == "input"]
            tensors[written[0]] = replace(tensors[written[0]], may_overwrite=inputs)
        long_vectors = only_moves and all(plan.holds_one_vector for plan in self.schedules)
        manifest = replace(manifest, checks=lowered.checks, fault=lowered.fault, long_vectors=long_vectors)
        self.manifest = replace(manifest, tensors=tensors, kernels=kernels, sizes=sizes, values=values, pads=pads)
        self.writer = Writer(self.manifest, storage, self.schedules, self.slots)
        self.variant = TypeVariant(
            type_name(trace.data_type),
            [dtype.name for dtype in self.types],
            [dtype.name for dtype in self.slots.types],
        )

    def fits(self, first: _Version) -> bool:
        """Whether one header and one signature serve both, given the same slots."""

        def outline(manifest: Manifest) -> Manifest:
            kernels = [replace(kernel, arguments=[]) for kernel in manifest.kernels]
            return replace(manifest, statements=[], values=[], kernels=kernels, long_vectors=False)

        return outline(self.manifest) == outline(first.manifest)


def build_module(
    traces: Sequence[SymbolicTrace], name: str, abi: Abi, vec_sizes: Sequence[int], slots: Sequence[ScalarSlot] = ()
) -> Module:
    """The first trace has to work. A later one is left out if it cannot share the first one's interface."""
    versions: list[_Version] = []
    texts: dict[DType, str] = {}
    needs: list[list[Condition]] = []
    for trace in traces:
        try:
            with trace.assumptions.active():
                version = _Version(trace, name, abi, versions[-1].slots.all if versions else slots, len(traces) == 1)
                if versions and not version.fits(versions[0]):
                    continue
                text, nests = version.writer.kernels(), [plan.nest for plan in version.schedules]
                need = conditions(version.storage, nests, scalars_of(trace.graph))
        except Error:
            if not versions:
                raise
            continue
        versions, needs, texts[trace.data_type] = [*versions, version], [*needs, need], text
    first = versions[0]
    if len(versions[-1].slots.all) > len(first.slots.all):  # A later type needs more arguments, so all take them.
        return build_module([v.trace for v in versions], name, abi, vec_sizes, versions[-1].slots.all)
    shared = []
    for condition in {repr(condition): condition for need in needs for condition in need}.values():
        users = [number for number, need in enumerate(needs) if condition in need]
        shared.append(replace(condition, variants=None if len(users) == len(needs) else users))
    variants = [version.variant for version in versions]
    terms = {term: None for version in versions for term in version.writer.terms}
    manifest = replace(first.manifest, variants=variants, conditions=shared, vec_sizes=list(vec_sizes))
    manifest = replace(manifest, reaches=narrow_reaches(terms, first.storage))
    doubles = [version.trace.data_type for version in versions if version.writer.has_doubles]
    return Module(manifest, portable_source(manifest, first.writer, texts, doubles), support_source())


def _elementwise(nests: Sequence[Nest], storage: StridedStorage) -> tuple[int, list[int]] | None:
    """The slot that a lone store writes, and those that are read only at the position that it writes."""
    if len(nests) != 1 or len(nests[0].stores) != 1 or nests[0].reductions or nests[0].serial:
        return None
    (store,), loads = nests[0].stores, nests[0].loads
    position = storage.subscripts(store.buffer, store.address)
    elsewhere = {load.buffer.slot for load in loads if storage.subscripts(load.buffer, load.address) != position}
    return None if store.lets else (store.buffer.slot, sorted({load.buffer.slot for load in loads} - elsewhere))


def _sizes(trace: SymbolicTrace, storage: StridedStorage, terms: Sequence[arith.Term]) -> list[SizeEntry]:
    """Those that are extents of inputs, in order, and then the others."""
    found: dict[str, SizeEntry] = {}
    for slot, tensor in enumerate(trace.graph.inputs):
        for axis, term in enumerate(map(term_of, tensor.shape)):
            if isinstance(term, arith.Var):
                found.setdefault(plain_name(term), SizeEntry(plain_name(term), slot, axis))
    shapes = (term_of(extent) for array in storage.arrays for extent in array.shape)
    measures = (n.value.term for expr, _ in storage.parameters for n in walk(expr) if isinstance(n, Measure))
    every = (*terms, *shapes, *measures, *storage.lengths, *trace.assumptions.conditions)
    others = sorted(
        {plain_name(var) for term in every for var in arith.variables(term) if is_named_size(var)} - set(found)
    )
    return [*found.values(), *map(SizeEntry, others)]


def _arguments(storage: StridedStorage, abi: Abi, sizes: int, values: int) -> list[ArgumentEntry]:
    arguments = arguments_for([len(array.shape) for array in storage.arrays], abi, sizes, values)
    narrow = ("size",) if abi == "native" else ("size", "stride", "step", "offset")
    if sum(4 if argument.kind in narrow else 8 for argument in arguments) > _ARGUMENT_BYTES:
        raise refusal(f"its arguments would take more than {_ARGUMENT_BYTES} bytes", "Export it as several ops.")
    return arguments
