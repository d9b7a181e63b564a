"""Renders a nest and its plan as one OpenCL C kernel. Only this module imports Jinja."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache, partial

import jinja2

from kgen import arith, dtypes
from kgen.arith import Var
from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import comment, ctype, identifier, string_literal
from kgen.codegen.cpu.boundary_fixup import border_of
from kgen.codegen.cpu.staged_kernel import staged_kernel
from kgen.codegen.explain import explanation
from kgen.codegen.gpu.binned_kernel import binned_kernel
from kgen.codegen.gpu.tile_kernel import tile_kernel
from kgen.codegen.local_tile import TILE_SLOT
from kgen.codegen.loops import Body, Loops
from kgen.codegen.numerics.narrowing import Narrowing
from kgen.codegen.numerics.operations import Operations
from kgen.codegen.row_kernel import row_kernel
from kgen.codegen.scan_kernel import scan_kernel
from kgen.codegen.stream_kernel import stream_kernel
from kgen.codegen.vector.lanes import fitted
from kgen.codegen.vector.loads_stores import AccessStyle, MemoryWriter, widest_access
from kgen.codegen.vector.reducer import Reducer
from kgen.codegen.vector.registers import Registers
from kgen.codegen.vector.vectorizer import Vectorizer
from kgen.dtypes import DType
from kgen.lowering.nests import Nest, Rewrite
from kgen.lowering.nodes import Buffer, Let, Node, Parameter, walk
from kgen.program import Argument, Launch
from kgen.schedule import MOST_LANES, AccessAnalysis, Plan, RowPlan, ScanPlan, StagedPlan, StreamPlan, TilePlan
from kgen.targets.quirks import PORTABLE, Driver, Quirk

_MOST_STATEMENTS = 24


@cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader("kgen"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    made.filters.update(comment=comment, string_literal=string_literal)
    made.globals.update(Driver=Driver, Quirk=Quirk, quirks=PORTABLE)
    return made


def _data_types(analysis: AccessAnalysis) -> dict[DType, str]:
    source, out = analysis.dominant_input.buffer.dtype, analysis.out.buffer.dtype
    return {out: "DATA_TYPE"} if source == out else {source: "DATA_TYPE_IN", out: "DATA_TYPE_OUT"}


def _buffers(nest: Nest) -> list[Buffer]:
    found = {
        buffer.slot: buffer for buffer in [*(load.buffer for load in nest.loads), *(s.buffer for s in nest.stores)]
    }
    return [found[slot] for slot in sorted(found)]


def _indexes_with_longs(nest: Nest) -> bool:
    data = [node.value for node in nest.nodes if isinstance(node, Let)]
    data += [value for store in nest.stores for _, value in store.lets]
    return any(node.dtype in (dtypes.INT64, dtypes.UINT64) for node in walk(*data))


def _is_shared_divisor(analysis: AccessAnalysis, plan: Plan, node: Node) -> bool:
    """Whether a value is the same in all lanes of a GPU whose fused multiply-adds can stand in for a division."""
    target = analysis.target
    if target.kind != "gpu" or not (target.exact_division and target.denormals):
        return False
    lanes = {axis for axis, count in (*zip(analysis.axes, plan.lanes), *plan.reduce_lanes) if count > 1}
    if isinstance(plan, RowPlan):
        lanes.update(axis for axis, size in zip(analysis.axes, plan.tile) if size > 1)
        lanes.update(axis for reduction in analysis.nest.reductions for axis in reduction.axes)
    return lanes.isdisjoint(node.free)


def _body(
    analysis: AccessAnalysis, plan: Plan, vectorizer: Vectorizer, reducer: Reducer, in_c: Callable[[Node], Node]
) -> Body:
    """The kernel's statements, from the emitter for its kind of plan."""
    if isinstance(plan, StagedPlan):
        filled = analysis.inside if plan.has_fixup else analysis
        loops = Loops(vectorizer, filled.nest.mapped(in_c), plan)
        return staged_kernel(loops, filled.dominant_input, filled.prefetched, border_of(analysis, plan, in_c))
    nest = analysis.nest.mapped(in_c)
    if isinstance(plan, TilePlan):
        return tile_kernel(Loops(vectorizer, nest, plan))
    if isinstance(plan, ScanPlan):
        return scan_kernel(Loops(vectorizer, nest, plan))
    if isinstance(plan, RowPlan):
        return row_kernel(Loops(vectorizer, nest, plan), reducer, analysis.dominant_input)
    assert isinstance(plan, StreamPlan)
    return (binned_kernel if plan.bins else stream_kernel)(Loops(vectorizer, nest, plan))


def render(name: str, analysis: AccessAnalysis, plan: Plan, positions: Mapping[Var, Parameter]) -> Launch:
    """The kernel for a plan. `positions` has the argument for each run-time integer that index arithmetic may use."""
    nest, target = analysis.nest, analysis.target
    code = Code(plan.vec_size, _data_types(analysis), target.quirks)
    has_transpose = isinstance(plan, StagedPlan) and plan.transpose is not None
    if target.kind == "cpu" and not analysis.forced and plan.vector_axis is not None and not has_transpose:
        # The short axes inside the vector axis share its vectors.
        code.vec_size = max(plan.vec_size, fitted(min(math.prod(plan.lanes[plan.vector_axis :]), MOST_LANES)))
    has_sizes = analysis.is_open or any(arith.has_sizes(end) for buffer in _buffers(nest) for end in buffer.span)
    from_host = code.take_sizes_from_host() if has_sizes else None
    written = frozenset(store.buffer.slot for store in nest.stores)
    buffers = _buffers(nest)
    pointers = {buffer.slot: code.unique(f"{identifier(buffer.name)}_ptr") for buffer in buffers}
    used = frozenset().union(*map(arith.variables, nest.terms))
    integers = {var: parameter for var, parameter in positions.items() if var in used}
    parameters = {p.number: p for p in [*integers.values(), *(n for n in nest.nodes if isinstance(n, Parameter))]}
    scalars = {number: code.unique(f"{identifier(parameters[number].name)}_value") for number in sorted(parameters)}
    for var, parameter in integers.items():
        code.adopt(var, f"(index_t){scalars[parameter.number]}")
    is_gpu = target.kind == "gpu"
    most_lanes = fitted(analysis.forced) if analysis.forced else MOST_LANES
    reachable = {**pointers, TILE_SLOT: "tile"}
    widest_bytes = widest_access(
        target.vector_bytes, () if has_transpose else plan.lanes, (analysis.out.size, analysis.dominant_input.size)
    )
    style = AccessStyle(
        reachable,
        written,
        widest_bytes,
        most_lanes,
        aligned=is_gpu,
        nontemporal=plan.nontemporal,
        shifting=analysis.may_shift,
        touch_bytes=plan.touch_bytes if isinstance(plan, StagedPlan) else 0,
        ahead=dict(plan.ahead) if isinstance(plan, StreamPlan | ScanPlan) else {},
    )
    if is_gpu and Quirk.CUT_ADDRESSES in target.quirks and (integers or _indexes_with_longs(nest)):
        code.widen()
    memory = MemoryWriter(Registers(code, 0 if is_gpu else target.vector_bytes), style)
    reducer = Reducer(dict(plan.reduce_lanes), analysis.unrolled)
    # Fused multiply-adds came with registers of 32 bytes.
    has_fma = not is_gpu and target.vector_bytes >= 32
    operations = Operations(target.kind, target.quirks, has_fma, partial(_is_shared_divisor, analysis, plan))
    narrowing = Rewrite(Narrowing(is_simd=not is_gpu))

    def in_c(node: Node) -> Node:
        return operations.value(narrowing(node))

    body = _body(analysis, plan, Vectorizer(memory, scalars, reducer), reducer, in_c)
    kernel = f"{identifier(name)}_kernel"
    sizes = from_host.listed(4 if code.index_type == "int" else 8) if from_host else []
    source = (
        environment()
        .get_template(f"{plan.kind}.cl.j2")
        .render(
            name=kernel,
            statements=nest.statements[:_MOST_STATEMENTS],
            more_statements=len(nest.statements) - _MOST_STATEMENTS,
            plan=plan,
            buffers=[(b, pointers[b.slot], code.type(b.dtype, 1, of_tensor=True), b.slot in written) for b in buffers],
            scalars=[(ctype(parameters[number].dtype), text) for number, text in scalars.items()],
            sizes=[(ctype(size.dtype), size.name, size.meaning) for size in sizes],
            helpers=list(code.helpers),
            macros=code.macros,
            index_type=code.index_type,
            doubles=any(node.dtype == dtypes.FLOAT64 for node in nest.nodes),
            long_atomics=nest.is_atomic and analysis.out.size == 8,
            is_gpu=is_gpu,
            quirks=target.quirks,
            **body.parts,
        )
    )
    macros: dict[str, int | str] = {macro: ctype(dtype) for dtype, macro in code.data_types.items()}
    macros["VEC_SIZE"] = plan.vec_size
    if isinstance(plan.last_accessed_x, int):
        macros["LAST_ACCESSED_X"] = plan.last_accessed_x
    arguments: list[Argument] = []
    for buffer in buffers:
        arguments.append(Argument("buffer", buffer.slot))
        if buffer.offset_scale:
            arguments.append(Argument("offset", buffer.slot))
    arguments += [Argument("scalar", number) for number in scalars]
    arguments += [Argument("size", number) for number in range(len(sizes))]
    widest = {kind: max(widths) for kind, widths in memory.widths.items() if widths}
    why = explanation(analysis, plan, widest, code.index_type)
    grid, terms = ((arith.plain(body.groups * plan.group),), (plan.group,)), tuple((s.term, s.dtype) for s in sizes)
    return Launch(kernel, source, macros, *grid, tuple(arguments), plan, widest, why, nest, terms)
