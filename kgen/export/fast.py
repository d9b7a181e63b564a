"""Adds a target's fast variants to an export: the JIT's kernels, with their guards and arguments as formulas."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind.open_ranges import involves_sizes
from kgen.bind.size import is_symbolic, plain_name, points_in, size_variable
from kgen.codegen.render import environment
from kgen.errors import LimitError, NotationError, ShapeError
from kgen.export import formulas
from kgen.export.formulas import Formula
from kgen.export.manifest import (
    Abi,
    ArgumentEntry,
    DeviceEntry,
    FastVariant,
    KernelEntry,
    Manifest,
    Temporary,
    TypeVariant,
    type_name,
)
from kgen.export.module import Module, SymbolicTrace, build_module, interface
from kgen.export.typical_calls import TypicalCalls
from kgen.options import Options
from kgen.program import Launch
from kgen.proof import Proof
from kgen.targets import Target
from kgen.variants import Variant, compile_variant
from kgen.variants.classes import Sample, given_tensors

#: In the source, the fast variants follow this line.
_DIVIDER = "/* ---- Fast variants ---- */\n"


def without_fast_variants(source: str) -> str:
    """The portable part of a source. Some devices must not even be offered the rest."""
    return source.partition(_DIVIDER)[0]


def build_for_target(
    traces: Sequence[SymbolicTrace],
    name: str,
    abi: Abi,
    vec_sizes: Sequence[int],
    options: Options,
    typical: Sequence[Mapping[str, int]],
) -> Module:
    """The portable module with fast variants for the target in `options`, first of all for the `typical` sizes."""
    try:
        module = build_module(traces, name, abi, vec_sizes)
    except LimitError:
        alone = _without_kernels(traces[0], name, abi)
        if alone is None or not (module := _with_fast_variants(alone, traces, options, typical)).manifest.fast:
            raise
        return module
    return _with_fast_variants(module, traces, options, typical)


def _without_kernels(trace: SymbolicTrace, name: str, abi: Abi) -> Module | None:
    """The interface of an op for one shape that is proved safe, and so needs no portable kernel to fall back on."""
    graph = trace.graph
    tensors, given = graph.tensors(), given_tensors(graph)
    statements = [statement for tensor in tensors for statement in tensor.statements]
    if is_symbolic(*(n for tensor in tensors for n in tensor.shape)) or any(t.dtype.kind == "c" for t in tensors):
        return None
    if any(involves_sizes(s.extents, *s.expressions) for s in statements):
        return None
    manifest = interface(trace, name, abi, [(tensor.name, tensor.shape) for tensor in given])
    if Proof(graph).deferred or any(scalar.kind == "integer" for scalar in manifest.scalars):
        return None
    types = TypeVariant(type_name(trace.data_type), [tensor.dtype.name for tensor in given], [])
    return Module(replace(manifest, variants=[types]), "")


def _with_fast_variants(
    module: Module, traces: Sequence[SymbolicTrace], options: Options, typical: Sequence[Mapping[str, int]]
) -> Module:
    assert options.target is not None
    manifest = module.manifest
    target = replace(options.target, driver=None, portable=True)  # Any driver may build the source.
    options = replace(options, shares_scratch=True)
    sizes = [size_variable(size.name) for size in manifest.sizes]
    wanted = [_known_sizes(manifest, given) for given in typical]
    sections: list[Launch] = []
    fast: list[FastVariant] = []
    by_type = {type_name(trace.data_type): trace for trace in traces}
    for number, types in enumerate(manifest.variants):
        for variant in _variants(by_type[types.data_type], manifest.name, sizes, wanted, target, options):
            try:
                entry, sections = _entry(variant, manifest.name, sections)
            except LimitError:  # The portable kernel takes these calls.
                continue
            twin = next((place for place, other in enumerate(fast) if replace(other, types=[]) == entry), None)
            if twin is None:
                fast.append(replace(entry, types=[number]))
            elif number not in fast[twin].types:
                fast[twin].types.append(number)
    if not fast:
        return module
    uses_long_atomics = any(launch.nest.is_atomic for launch in sections) and target.long_atomics
    local_bytes = (
        target.local_bytes if any(launch.plan.kind != "stream" or launch.plan.bins for launch in sections) else 0
    )
    device = DeviceEntry(target.name, target.kind, local_bytes, uses_long_atomics)
    manifest = replace(manifest, device=device, fast=fast)
    template = environment().get_template("fast.cl.j2")
    source = template.render(
        manifest=manifest, portable=module.source, divider=_DIVIDER, sections=sections, macro=_macro(manifest.name)
    )
    return replace(module, manifest=manifest, source=source)


def _known_sizes(manifest: Manifest, given: Mapping[str, int]) -> dict[Var, int]:
    names = [size.name for size in manifest.sizes]
    for name, value in given.items():
        if name not in names:
            advice = f"Its open sizes are {', '.join(names)}." if names else "It has no open size."
            raise NotationError(f"`{manifest.name}` has no size `{name}`", advice=advice)
        if not isinstance(value, int) or not 0 < value <= size_variable(name).high:
            raise ShapeError(f"a typical size is a positive integer, but `{name}` is {value!r}")
    return {size_variable(name): value for name, value in given.items()}


def _variants(
    trace: SymbolicTrace,
    name: str,
    sizes: Sequence[Var],
    wanted: Sequence[Mapping[Var, int]],
    target: Target,
    options: Options,
) -> Iterator[Variant]:
    """One for each typical call, unless the next one has the same kernels, and so takes its calls too."""
    graph = replace(trace.graph, name=f"{name}_fast")
    calls = TypicalCalls(graph, sizes, list(trace.assumptions.conditions), target)
    chosen = frozenset(plain_name(var) for given in wanted for var in given)
    found: list[tuple[Variant, Sample]] = []
    for call in calls.listed(wanted):
        if (sample := calls.sample(call)) is None:
            continue
        if call.fills_gap and any(variant.sizes_for(sample) is not None for variant, _ in found):
            continue
        variant = compile_variant(graph, sizes, call.history(), [sample], target, options, keeps_order=False)
        # A kernel that has a made-up size built in would hardly ever run.
        if variant and variant.open_program.launches and {n.lstrip("$") for n in variant.kind.pinned} <= chosen:
            found.append((variant, sample))
    for (variant, sample), (wider, _) in itertools.pairwise(found):
        if variant.open_program.source != wider.open_program.source or wider.sizes_for(sample) is None:
            yield variant
    yield from (variant for variant, _ in found[-1:])


def _macro(name: str) -> str:
    """Its value selects one fast kernel of the source."""
    return f"{name}_FAST"


def _entry(variant: Variant, name: str, sections: Sequence[Launch]) -> tuple[FastVariant, list[Launch]]:
    """The variant as data, and the `sections` of the source with its own among them."""
    program, kind, sections = variant.open_program, variant.kind, list(sections)
    own_sizes = {plain_name(var): formulas.of_term(term) for var, term in kind.definitions.items()}

    def formula(term: Term) -> Formula:
        return formulas.substituted(formulas.of_term(arith.lift(term)), own_sizes)

    values = [formulas.substituted(formulas.of_scalars(*source), own_sizes) for source in program.scalar_sources]
    types = [dtype.name for _, dtype in program.scalar_sources]
    kernels = []
    for launch in (*program.checks, *program.launches):
        texts = [(section.source, section.macros) for section in sections]
        if (launch.source, launch.macros) not in texts:
            sections.append(launch)
            texts.append((launch.source, launch.macros))
        arguments = [
            ArgumentEntry("value", a.number + len(values) * (a.kind == "size"))
            if a.kind in ("scalar", "size")
            else ArgumentEntry(a.kind, a.number)
            for a in launch.arguments
        ]
        values += [formula(term) for term, _ in launch.sizes]
        types += [dtype.name for _, dtype in launch.sizes]
        # A fast kernel has its own macros, so its options set the guard of the support file.
        option = f"-DKGEN_SUPPORT=1 -D{_macro(name)}={texts.index((launch.source, launch.macros))}"
        extents = [formula(launch.global_size[0]), 1, 1]
        kernels.append(KernelEntry(launch.name, arguments, extents, local_size=launch.local_size[0], options=option))
    # The host tests that the tensors are dense, which is all that the class says of strides.
    strides = frozenset(kind.inputs[len(kind.sizes) :])
    in_class = (part for condition in kind.conditions for part in arith.conjuncts(condition))
    guards = [part for part in in_class if strides.isdisjoint(arith.variables(part))]
    guards = _tightest([*guards, *map(arith.Substitution(kind.definitions), variant.guards)])
    entry = FastVariant(
        types=[],
        plans=[launch.plan.label for launch in program.launches],
        guards=list(map(formulas.of_term, guards)),
        alignments=[layout.alignment for layout in kind.layouts],
        padded=[layout.padded for layout in kind.layouts],
        temporaries=[Temporary(spec.dtype.name, formula(points_in(spec.shape))) for spec in program.temporaries],
        values=values,
        value_types=types,
        kernels=kernels,
        checks=len(program.checks),
        fault=program.fault_slot,
    )
    return entry, sections


def _tightest(guards: Iterable[Term]) -> list[Term]:
    """Guards that imply these, with one limit on each sum of sizes, which a host can hold."""
    limits: dict[Term, int] = {}
    others = []
    for guard in itertools.chain.from_iterable(map(arith.conjuncts, guards)):
        if isinstance(guard, arith.NonNegative):
            offset = arith.split(guard.args[0])[1]
            limited = guard.args[0] - offset
            limits[limited] = min(offset, limits.get(limited, formulas.LARGEST_PRODUCT))
        else:
            others.append(guard)
    return [*(arith.non_negative(limited + offset) for limited, offset in limits.items()), *dict.fromkeys(others)]
