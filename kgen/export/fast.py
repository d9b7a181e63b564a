"""Adds a target's fast variants to an export: the JIT's kernels, with their guards and arguments as formulas."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind.size import number_of, plain_name, size_variable
from kgen.codegen.render import environment
from kgen.errors import LimitError, NotationError, ShapeError
from kgen.export import formulas
from kgen.export.formulas import Formula
from kgen.export.manifest import ArgumentEntry, DeviceEntry, FastVariant, KernelEntry, Manifest, Temporary
from kgen.export.module import Module, SymbolicTrace
from kgen.export.typical_calls import TypicalCalls
from kgen.options import Options
from kgen.program import Launch
from kgen.targets import Target
from kgen.variants import Variant, compile_variant


def with_fast_variants(
    module: Module, traces: Sequence[SymbolicTrace], options: Options, typical: Sequence[Mapping[str, int]]
) -> Module:
    """`traces` has one for each of the module's types, and `typical` some sizes of the calls that matter most."""
    assert options.target is not None
    manifest = module.manifest
    target = replace(options.target, driver=None, portable=True)  # Any driver may build the source.
    options = replace(options, shares_scratch=True)
    sizes = [size_variable(size.name) for size in manifest.sizes]
    wanted = [_known_sizes(manifest, given) for given in typical]
    sections: list[Launch] = []
    fast: list[FastVariant] = []
    for number, trace in enumerate(traces):
        for variant in _variants(trace, manifest.name, sizes, wanted, target, options):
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
    group = max(kernel.local_size for variant in fast for kernel in variant.kernels)
    device = DeviceEntry(target.name, target.kind, group, target.local_bytes, target.long_atomics)
    manifest = replace(manifest, device=device, fast=fast)
    template = environment().get_template("fast.cl.j2")
    source = template.render(manifest=manifest, portable=module.source, sections=sections, macro=_macro(manifest.name))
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
    found = []
    for call in calls.listed(wanted):
        if (sample := calls.sample(call)) is None:
            continue
        variant = compile_variant(graph, sizes, call.history(), [sample], target, options, keeps_order=False)
        # A kernel that has a made-up size built in would hardly ever run.
        if variant and variant.open_program.launches and {n.lstrip("$") for n in variant.kind.pinned} <= chosen:
            found.append((variant, sample))
    for (variant, sample), (wider, _) in zip(found, found[1:]):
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
        option = f"-D{_macro(name)}={texts.index((launch.source, launch.macros))}"
        extents = [formula(launch.global_size[0]), 1, 1]
        kernels.append(KernelEntry(launch.name, arguments, extents, local_size=launch.local_size[0], options=option))
    # The host tests that the tensors are dense, which is all that the class says of strides.
    in_class = [part for condition in kind.conditions for part in arith.conjuncts(condition)]
    strides = frozenset(kind.inputs[len(kind.sizes) :])
    guards: list[Any] = [formulas.of_term(_capped(part)) for part in in_class if strides.isdisjoint(arith.variables(part))]
    guards += [formula(_capped(guard)) for guard in variant.guards]
    entry = FastVariant(
        types=[],
        plans=[launch.plan.label for launch in program.launches],
        guards=list({repr(guard): guard for guard in guards}.values()),
        alignments=[layout.alignment for layout in kind.layouts],
        padded=[layout.padded for layout in kind.layouts],
        temporaries=[
            Temporary(spec.dtype.name, formula(arith.product(map(number_of, spec.shape))))
            for spec in program.temporaries
        ],
        values=values,
        value_types=types,
        kernels=kernels,
        checks=len(program.checks),
        fault=program.fault_slot,
    )
    return entry, sections


def _capped(guard: Term) -> Term:
    """A guard that implies this one, and whose limits on sizes a host can hold."""

    def cap(node: Term) -> Term:
        if not isinstance(node, arith.NonNegative):
            return node
        parts, offset = arith.split(node.args[0])
        return arith.non_negative(arith.join(parts.items(), min(offset, formulas.LARGEST_PRODUCT)))

    return arith.transformed(guard, cap)
