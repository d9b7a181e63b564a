"""Renders a nest and its plan as one OpenCL C kernel. Only this module imports Jinja."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import cache

import jinja2

from kgen import arith, dtypes
from kgen.arith import Var
from kgen.codegen import shapes, staging
from kgen.codegen.block import Block
from kgen.codegen.code import Code
from kgen.codegen.ctext import comment, ctype, identifier, string_literal
from kgen.codegen.explain import explanation
from kgen.codegen.group_tile import group_tile
from kgen.codegen.lanes import fitted
from kgen.codegen.memory import Memory, Style, widest_access
from kgen.codegen.narrowing import Narrowing
from kgen.codegen.operations import Operations
from kgen.codegen.patching import border_of
from kgen.codegen.pipeline import pipeline
from kgen.codegen.reductions import Reducer
from kgen.codegen.registers import Registers
from kgen.codegen.rows import row
from kgen.dtypes import DType
from kgen.lowering.nodes import Buffer, Let, Nest, Node, Parameter, Rewrite, walk
from kgen.plan import MOST_LANES, Plan, RowPlan, StagedPlan, StreamPlan, Survey, TilePlan
from kgen.program import Argument, Launch
from kgen.quirks import PORTABLE, Driver, Quirk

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


def _data_types(survey: Survey) -> dict[DType, str]:
    source, out = survey.source.buffer.dtype, survey.out.buffer.dtype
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


def _body(survey: Survey, plan: Plan, block: Block, reducer: Reducer, in_c: Callable[[Node], Node]) -> shapes.Body:
    """The kernel's statements, from the emitter for its kind of plan."""
    if isinstance(plan, StagedPlan):
        filled = survey.inside if plan.patched else survey
        loops = shapes.Loops(block, filled.nest.mapped(in_c), plan)
        return pipeline(loops, filled.source, filled.fetched, border_of(survey, plan, in_c))
    nest = survey.nest.mapped(in_c)
    if isinstance(plan, TilePlan):
        return group_tile(shapes.Loops(block, nest, plan))
    if isinstance(plan, RowPlan):
        return row(shapes.Loops(block, nest, plan), reducer, survey.source)
    assert isinstance(plan, StreamPlan)
    return shapes.stream(shapes.Loops(block, nest, plan))


def render(name: str, survey: Survey, plan: Plan, positions: Mapping[Var, Parameter]) -> Launch:
    """The kernel for a plan. `positions` has the argument for each run-time integer that index arithmetic may use."""
    nest, target = survey.nest, survey.target
    code = Code(plan.vec_size, _data_types(survey), target.quirks)
    has_turn = isinstance(plan, StagedPlan) and plan.turn is not None
    if target.kind == "cpu" and not survey.forced and plan.vector_axis is not None and not has_turn:
        # The short axes inside the vector axis share its vectors.
        code.vec_size = max(plan.vec_size, fitted(min(math.prod(plan.lanes[plan.vector_axis :]), MOST_LANES)))
    has_sizes = survey.is_open or any(arith.has_sizes(end) for buffer in _buffers(nest) for end in buffer.span)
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
    most_lanes = fitted(survey.forced) if survey.forced else MOST_LANES
    reachable = {**pointers, staging.TILE_SLOT: "tile"}
    widest_bytes = widest_access(
        target.vector_bytes, () if has_turn else plan.lanes, (survey.out.size, survey.source.size)
    )
    style = Style(
        reachable,
        written,
        widest_bytes,
        most_lanes,
        aligned=is_gpu,
        streaming=plan.streaming,
        shifting=survey.may_shift,
        touch_bytes=plan.touch_bytes if isinstance(plan, StagedPlan) else 0,
        ahead=dict(plan.ahead) if isinstance(plan, StreamPlan) else {},
    )
    if is_gpu and Quirk.CUT_ADDRESSES in target.quirks and (integers or _indexes_with_longs(nest)):
        code.widen()
    memory = Memory(Registers(code, 0 if is_gpu else target.vector_bytes), style)
    reducer = Reducer(dict(plan.reduce_lanes), survey.unrolled)
    operations, narrowing = Operations(target.kind, target.quirks), Rewrite(Narrowing(is_simd=not is_gpu))

    def in_c(node: Node) -> Node:
        return operations.value(narrowing(node))

    body = _body(survey, plan, Block(memory, scalars, reducer), reducer, in_c)
    kernel = f"{identifier(name)}_kernel"
    sizes = from_host.listed(4 if code.index_type == "int" else 8) if from_host else []
    source = (
        environment()
        .get_template(f"{plan.shape}.cl.j2")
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
    why = explanation(survey, plan, widest, code.index_type)
    grid, terms = ((arith.plain(body.groups * plan.group),), (plan.group,)), tuple((s.term, s.dtype) for s in sizes)
    return Launch(kernel, source, macros, *grid, tuple(arguments), plan, widest, why, nest, terms)
