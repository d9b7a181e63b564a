"""Lets an op that keeps meeting new shapes run size-generic kernels, so that it stops building.

Each shape is still bound and proved on its own. Only the built kernel is shared, where its conditions hold.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from kgen import dtypes
from kgen.bind import Size
from kgen.bind.size import size_variable
from kgen.calling.arguments import Arguments
from kgen.calling.bound import Share
from kgen.calling.state import Snapshot
from kgen.calling.symbolic import NeedsSizes, Shaped, trace_symbolic, with_inputs
from kgen.codegen.ctext import identifier
from kgen.errors import Error
from kgen.generic import Assembly, Call, Draft, assemble
from kgen.generic.assembly import scalars_of
from kgen.generic.calls import usual_vec_size
from kgen.generic.space import SHORT_AXIS
from kgen.ir import Graph, Read, walk
from kgen.options import Options
from kgen.program import Layout, Program, Spec
from kgen.target import Target

#: So many shapes get kernels of their own before an op starts to share.
OWN_SHAPES = 3
_MOST_ATTEMPTS, _MOST_FAMILIES = 5, 64
_Place = tuple[int, int]


@dataclass
class _Family:
    """Calls that differ in their extents alone."""

    first: list[Spec]
    seen: set[tuple[Spec, ...]] = field(default_factory=set)
    varied: set[_Place] = field(default_factory=set)
    assemblies: list[Assembly] = field(default_factory=list)
    attempts: int = 0
    #: The Python state in which the assemblies were traced.
    snapshot: Snapshot = field(default_factory=lambda: Snapshot(is_volatile=True))


class Sharing:
    """One op's shared kernels. The caller holds the compiler's lock."""

    def __init__(self) -> None:
        self._families: dict[Hashable, _Family] = {}

    def offer(self, arguments: Arguments, options: Options, snapshot: Snapshot) -> Share | None:
        """What a binding can ask for a shared program. A forced choice is one among a shape's own kernels."""
        if replace(options, device=None) != Options():
            return None
        shaped = with_inputs(arguments, [Shaped(a.shape, a.dtype) for a in arguments.arrays])
        return partial(self._program, shaped, snapshot)

    def _program(
        self, arguments: Arguments, snapshot: Snapshot, graph: Graph, target: Target, layouts: Sequence[Layout]
    ) -> Program | None:
        """A size-generic program for a proved graph; None if it should have kernels of its own."""
        if not snapshot.holds():
            return None
        specs = [Spec(tensor.shape, tensor.dtype) for tensor in graph.inputs]
        key = target, *(len(part) if _is_shape(part) else part for part in arguments.key)
        if key not in self._families and len(self._families) >= _MOST_FAMILIES:
            del self._families[next(iter(self._families))]
        family = self._families.setdefault(key, _Family(specs))
        if not family.snapshot.holds():
            family = self._families[key] = _Family(specs, snapshot=snapshot)
        for slot, (old, new) in enumerate(zip(family.first, specs)):
            family.varied.update((slot, axis) for axis, (a, b) in enumerate(zip(old.shape, new.shape)) if a != b)
        if len(family.seen) < OWN_SHAPES:
            family.seen.add(tuple(specs))
        if tuple(specs) in family.seen or not _may_share(graph, target):
            return None
        vec_size = usual_vec_size(target, [*specs, *(Spec((), tensor.dtype) for tensor in graph.outputs)])
        outputs = tuple(Spec(tensor.shape, tensor.dtype) for tensor in graph.outputs)

        def fitted(assembly: Assembly) -> Program | None:
            try:
                program = Call(assembly.recipe, specs, {}).program(assembly.source, target, layouts, vec_size)
            except Error:
                return None
            return program if (program.outputs, program.output_slots) == (outputs, graph.output_slots) else None

        program = next(filter(None, map(fitted, family.assemblies)), None)
        if program is None and family.attempts < _MOST_ATTEMPTS:
            family.attempts += 1
            if (assembly := _assembled(arguments, family.varied, vec_size)) is not None:
                family.assemblies.append(assembly)
                program = fitted(assembly)
        return program


def _is_shape(part: object) -> bool:
    return type(part) is tuple and all(type(extent) is int for extent in part)


def _may_share(graph: Graph, target: Target) -> bool:
    """Whether a size-generic kernel gives the same bits and the same errors, at a like speed."""
    tensors = graph.tensors()
    statements = [statement for tensor in tensors for statement in tensor.statements]
    reads = [node for node in walk(*(e for s in statements for e in s.expressions)) if isinstance(node, Read)]
    if not all(subscript.positional for access in (*statements, *reads) for subscript in access.subscripts):  # type: ignore[attr-defined]
        return False
    if any(scalar.positional for scalar in scalars_of(graph)) or any(0 in tensor.shape for tensor in tensors):
        return False
    if not target.float64 and any(node.dtype == dtypes.FLOAT64 for s in statements for node in walk(*s.expressions)):
        return False
    return not any(
        target.kind == "gpu" or (tensor.reduction in ("add", "mul") and dtypes.is_float(tensor.dtype))
        for tensor in tensors
        if tensor.reduction
    )


def _assembled(arguments: Arguments, varied: set[_Place], vec_size: int) -> Assembly | None:
    extents = {(slot, axis): n for slot, array in enumerate(arguments.arrays) for axis, n in enumerate(array.shape)}
    names = {place: "n{}_{}".format(*place) for place, n in extents.items() if place in varied or n > SHORT_AXIS}
    while True:
        inputs = [
            Shaped(tuple(Size(names[s, a]) if (s, a) in names else n for a, n in enumerate(array.shape)), array.dtype)
            for s, array in enumerate(arguments.arrays)
        ]
        examples = {size_variable(name): extents[place] for place, name in names.items()}
        try:
            traced, given = trace_symbolic(with_inputs(arguments, inputs), examples, is_export=False)
            draft = Draft(traced.graph, given, traced.graph.inputs[0].dtype)
            assembly = assemble([draft], identifier(traced.graph.name), "native", [vec_size], is_export=False)
        except NeedsSizes as error:
            needed = {place for place, name in names.items() if size_variable(name) in error.sizes}
            if not needed or needed & varied:
                return None
            names = {place: name for place, name in names.items() if place not in needed}
        except Exception:  # The op's own code may fail in any way on a stand-in. It has just worked on real extents.
            return None
        else:
            return assembly
