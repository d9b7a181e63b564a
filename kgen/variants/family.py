"""A graph with open sizes, and the variants that have been compiled for it."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind.size import Assumptions, is_symbolic, sized
from kgen.compiler import compile_graph
from kgen.errors import Error
from kgen.ir import Graph
from kgen.options import Options
from kgen.program import Layout, Program
from kgen.targets import Target
from kgen.variants.classes import CallClass, Sample
from kgen.variants.skeleton import with_numbers
from kgen.variants.variant import Variant

_MOST_VARIANTS, _REMEMBERED_CALLS = 64, 32
_ARGUMENT_BYTES = 8


def has_float_reductions(graph: Graph) -> bool:
    """Whether the graph's bits depend on the order in which a kernel combines terms."""
    return any(tensor.reduction and dtypes.is_float(tensor.dtype) for tensor in graph.tensors())


def _form(sample: Sample) -> tuple[Any, ...]:
    """What calls have in common whose arrays lie the same way round."""
    return tuple(
        tuple(
            (axis, stride > 0) for axis, stride in sorted(enumerate(layout.strides), key=lambda s: -abs(s[1])) if stride
        )
        for layout in sample.layouts
    )


class Family:
    """A graph with open sizes, and its variants.

    It proves nothing: whoever asks for a program has proved the call safe.
    """

    def __init__(
        self,
        graph: Graph,
        sizes: Sequence[Var],
        seen: Iterable[Sequence[int]],
        floats: Collection[str] = (),
        conditions: Iterable[Term] = (),
    ) -> None:
        """`seen` has values of the sizes from earlier calls, and `floats` names the constants that have varied."""
        self.graph, self._sizes = graph, sizes
        #: What the graph's trace and proof have relied on. Whoever asks for a program has checked it.
        self.conditions = tuple(conditions)
        self._has_varied = bool(sizes or floats)
        self.keeps_order = has_float_reductions(graph)
        self._seen = deque(seen, _REMEMBERED_CALLS)
        self._samples: deque[Sample] = deque(maxlen=_REMEMBERED_CALLS)
        self._variants: dict[Target, deque[Variant]] = {}

    def variant_for(self, sample: Sample, target: Target) -> tuple[Variant, Sequence[int]] | None:
        """The newest that is right for a call, with the values of its sizes."""
        for variant in self._variants.get(target, ()):
            if (sizes := variant.sizes_for(sample)) is not None:
                return variant, sizes
        return None

    def program(
        self, sizes: tuple[int, ...], floats: Mapping[str, Any], target: Target, layouts: Sequence[Layout]
    ) -> Program | None:
        """None if the call should have a kernel of its own."""
        sample = Sample(sizes, layouts)
        self._seen.append(sizes)
        self._samples.append(sample)
        if (found := self.variant_for(sample, target)) is None and (variant := self._compile(target)) is not None:
            self._variants.setdefault(target, deque(maxlen=_MOST_VARIANTS)).appendleft(variant)
            found = self.variant_for(sample, target)
        return found and found[0].program(found[1], layouts, floats)

    def _compile(self, target: Target) -> Variant | None:
        """For the latest call."""
        last = self._samples[-1]
        samples = [sample for sample in self._samples if _form(sample) == _form(last)]
        if not self._has_varied and all(sample == last for sample in samples):
            return None
        if _needs_same_alignment(self.keeps_order, target):
            alignments = [layout.alignment for layout in last.layouts]
            samples = [s for s in samples if [layout.alignment for layout in s.layouts] == alignments]
        # On the same hints, the kernels that a failed guard leaves as they were get the same plans, and need no build.
        earlier = [variant.kind for variant in self._variants.get(target, ()) if len(variant.open_program.launches) > 1]
        return compile_variant(
            self.graph, self._sizes, self._seen, samples, target, Options(), self.keeps_order, earlier
        )


def compile_variant(
    graph: Graph,
    sizes: Sequence[Var],
    seen: Sequence[Sequence[int]],
    samples: Sequence[Sample],
    target: Target,
    options: Options,
    keeps_order: bool,
    earlier: Sequence[CallClass] = (),
) -> Variant | None:
    """A variant for the last of the samples. A size whose value the compiler turns out to need is pinned."""
    pinned: dict[str, str] = {}
    while True:
        kind = CallClass(graph, sizes, seen, samples, target, pinned, 1 + keeps_order, earlier)
        given = Assumptions(kind.examples)
        given.may_specialise, given.keeps_order = True, keeps_order
        try:
            with given.active():
                program = compile_graph(_substituted(graph, kind), kind.layouts, target, options)
        except Error:
            if not given.needed:  # The call's own kernel either works, or gets the better message.
                return None
            reason = "the order of a reduction depends on it" if keeps_order else "the kernel needs its value"
            pinned |= {var.name: reason for var in given.needed}
        else:
            fits = all(
                _ARGUMENT_BYTES * len(launch.arguments) <= target.max_argument_bytes for launch in program.launches
            )
            return Variant(program, kind, given, _needs_same_alignment(keeps_order, target)) if fits else None


def _needs_same_alignment(keeps_order: bool, target: Target) -> bool:
    """How a GPU reduces a row may depend on its alignment."""
    return keeps_order and target.kind == "gpu"


def _substituted(graph: Graph, kind: CallClass) -> Graph:
    change = arith.Substitution(kind.sizes)
    return with_numbers(graph, lambda number: sized(change(number.term)) if is_symbolic(number) else number)
