"""Exports the kernels that the JIT would run for one shape."""

from __future__ import annotations

from dataclasses import replace

from kgen.codegen.render import environment
from kgen.compiler import compile_graph
from kgen.errors import LimitError
from kgen.export import formulas
from kgen.export.lowering import refuse_unchecked_scatters
from kgen.export.manifest import ArgumentEntry, KernelEntry, TypeVariant, type_name
from kgen.export.module import Module, SymbolicTrace, interface
from kgen.ir import Apply, Const, Graph, Read, Scalar, walk
from kgen.options import Options
from kgen.program import PADDING, Layout, Spec
from kgen.proof import Proof
from kgen.targets import Target


def tuned(trace: SymbolicTrace, name: str, target: Target, options: Options) -> Module:
    graph = replace(trace.graph, name=name)
    fresh = [tensor for tensor, slot in zip(graph.outputs, graph.output_slots) if slot >= len(graph.inputs)]
    given = [*graph.inputs, *fresh]
    if any(tensor.dtype.kind == "c" for tensor in given):
        raise LimitError("complex tensors cannot be exported", advice="View them as pairs of floats.")
    refuse_unchecked_scatters(graph)
    if Proof(graph).deferred:
        advice = "Leave the target out: the size-generic form checks them at each call."
        raise LimitError("a tuned export cannot take run-time integers in subscripts", advice=advice)
    specs = [Spec(tensor.shape, tensor.dtype) for tensor in given]
    layouts = [replace(Layout.dense(spec.shape), padded=spec.nbytes % PADDING == 0) for spec in specs]
    program = compile_graph(graph, layouts, replace(target, driver=None), options)  # Any driver may build it.
    if program.checks:
        raise LimitError("an exported op cannot check positions taken from data", advice="Hold them in with clip().")
    if not program.launches:
        raise LimitError(f"`{name}` writes no element at these shapes, so there is no kernel to export")
    labels = [*(tensor.name for tensor in given), *(f"temporary{n}" for n in range(len(program.temporaries)))]
    specs += program.temporaries
    manifest = interface(trace, name, "native", [(label, spec.shape) for label, spec in zip(labels, specs)])
    kernels = [
        KernelEntry(
            launch.name,
            [ArgumentEntry("value" if a.kind == "scalar" else a.kind, a.number) for a in launch.arguments],
            [*launch.global_size, 1, 1],
            local_size=launch.local_size[0],
            options=" ".join([f"-DKERNEL={number}"] * (len(program.launches) > 1) + list(launch.options)),
        )
        for number, launch in enumerate(program.launches)
    ]
    types = [dtype.name for _, dtype in program.scalar_sources]
    carries, pads = _moves(graph)
    manifest = replace(
        manifest,
        tuned=True,
        tensors=[replace(t, quantized_as=0 if carries and not trace.constants else None) for t in manifest.tensors],
        variants=[TypeVariant(type_name(trace.data_type), [spec.dtype.name for spec in specs], types)],
        kernels=kernels,
        values=[formulas.of_scalars(*source) for source in program.scalar_sources],
        pads=pads,
    )
    if any(scalar.kind == "integer" for scalar in manifest.scalars):
        raise LimitError("a tuned export cannot take run-time integers", advice="Leave the target out.")
    template = environment().get_template("tuned.cl.j2")
    source = template.render(manifest=manifest, launches=program.launches, kind=target.kind, shown=formulas.shown)
    return Module(manifest, source)


def _moves(graph: Graph) -> tuple[bool, bool]:
    """Whether a graph only moves elements of one type and zeros, and whether it writes zeros."""
    tensors = graph.tensors()
    pending = [s.value for t in tensors for s in t.statements] + [t.fill for t in tensors if t.fill is not None]
    leaves = []
    while pending:
        value = pending.pop()
        if isinstance(value, Apply) and value.op == "where" and value.args[0].positional:
            pending += value.args[1:]
        else:
            leaves.append(value)
    plain = all(isinstance(leaf, Read) or (isinstance(leaf, Const) and leaf.value == 0) for leaf in leaves)
    plain &= not any(isinstance(node, Scalar) for node in walk(*leaves))
    uniform = len({tensor.dtype for tensor in tensors}) == 1 and not any(tensor.reduction for tensor in tensors)
    return plain and uniform, any(isinstance(leaf, Const) for leaf in leaves)
