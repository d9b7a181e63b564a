"""A program with open sizes, its guards, and what the host computes to launch it."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind.size import Assumptions, number_of, plain_name
from kgen.errors import Error
from kgen.ir import Measure, scalars_in, walk
from kgen.program import Argument, Launch, Layout, Program, Spec
from kgen.variants.classes import CallClass, Sample

# A guard with a number this large is taken to be one of the many that keep indices within their type.
_FAR_LIMIT = 1 << 20


class Variant:
    """A program with open sizes, and the guards under which it is right."""

    def __init__(self, program: Program, kind: CallClass, given: Assumptions, needs_same_alignment: bool) -> None:
        #: The program, in the variant's own sizes, and the class of calls that defines those.
        self.open_program, self.kind = program, kind
        self._needs_same_alignment = needs_same_alignment
        self.guards = [guard for condition in given.conditions for guard in arith.conjuncts(condition)]
        self._classify = arith.compiled([arith.all_of(*kind.conditions), *kind.definitions.values()], kind.inputs)
        self._admits = arith.compiled([arith.all_of(*self.guards)], list(kind.definitions))
        sources = [expr for expr, _ in program.scalar_sources]
        self._measures = {node.name: node.value.term for node in walk(*sources) if isinstance(node, Measure)}
        #: The run-time scalars that it needs.
        self._scalars = {scalar.name for scalar in scalars_in(*sources)}
        launches = (*program.checks, *program.launches)
        firsts = itertools.accumulate((len(launch.sizes) for launch in launches), initial=len(sources))
        self._launches = list(map(_numbered, launches, firsts))
        sizes = [size for launch in launches for size in launch.sizes]
        self._types = (*program.scalar_types, *(dtypes.unsigned(dtype.itemsize) for _, dtype in sizes))
        self._masks = [(1 << 8 * dtype.itemsize) - 1 for _, dtype in sizes]
        self._specs = (*program.inputs, *program.outputs, *program.temporaries)
        terms = [
            *(number_of(extent) for spec in self._specs for extent in spec.shape),
            *(launch.global_size[0] for launch in launches),
            *self._measures.values(),
            *(term for term, _ in sizes),
        ]
        self._evaluate = arith.compiled(terms, list(kind.definitions))

    def sizes_for(self, sample: Sample) -> Sequence[int] | None:
        """The values of its own sizes, if it is right for a call."""
        is_member, *sizes = self._classify(*sample.values)
        if is_member and self._admits(*sizes)[0] and all(map(self._suits, self.kind.layouts, sample.layouts)):
            return sizes
        return None

    def _suits(self, own: Layout, given: Layout) -> bool:
        if self._needs_same_alignment and own.alignment != given.alignment:
            return False
        return own.alignment <= given.alignment and own.padded <= given.padded

    def program(self, sizes: Sequence[int], layouts: Sequence[Layout], floats: Mapping[str, Any]) -> Program | None:
        """The program at some sizes; None if one does not fit the type that the map uses it in."""
        program, values = self.open_program, iter(self._evaluate(*sizes))
        specs = [Spec([next(values) for _ in spec.shape], spec.dtype) for spec in self._specs]
        launches = [replace(launch, global_size=(next(values),)) for launch in self._launches]
        known = {name: next(values) for name in self._measures} | dict(floats)
        arguments = [value & mask for value, mask in zip(values, self._masks)]
        is_settled = self._scalars <= known.keys()
        try:
            settled = [*program.scalar_values(dict.fromkeys(self._scalars, 1) | known), *arguments]
        except Error:
            return None

        def scalar_values(scalars: Mapping[str, Any]) -> Sequence[Any]:
            return settled if is_settled else [*program.scalar_values({**scalars, **known}), *arguments]

        inputs, outputs = len(program.inputs), len(program.inputs) + len(program.outputs)
        return replace(
            program,
            inputs=tuple(specs[:inputs]),
            outputs=tuple(specs[inputs:outputs]),
            temporaries=tuple(specs[outputs:]),
            checks=tuple(launches[: len(program.checks)]),
            launches=tuple(launches[len(program.checks) :]),
            scalar_types=self._types,
            scalar_values=scalar_values,
            layouts=tuple(layouts),
        )

    def explain(self, traced_for: Sequence[Term]) -> list[str]:
        """What is open, what is pinned and why, and the guards, with those that its graph was `traced_for`."""
        kind = self.kind
        pinned = [f"  pinned: {_plain(name)}, as {reason}" for name, reason in kind.pinned.items()]
        least = [arith.at_most(var.low, term) for var, term in kind.definitions.items() if var.low > 0]
        own = map(arith.Substitution(kind.definitions), filter(_is_near, self.guards))
        every = arith.conjuncts(arith.all_of(*traced_for, *least, *own))
        guards = map(_written, _strongest(list(filter(_is_near, every))))
        return [
            f"  open: {', '.join(map(_written, kind.definitions.values())) or 'constants of the map'}",
            *pinned,
            "  pinned: all else, as it has not varied",
            f"  guards: {'; '.join(['large calls' if kind.is_large else 'small calls', *guards, 'indices that fit'])}",
            *(f"  plan: {launch.plan.label}" for launch in self.open_program.launches),
        ]


def _is_near(guard: Term) -> bool:
    return max(abs(arith.constant(node) or 0) for node in arith.subterms(guard)) < _FAR_LIMIT


def _implies(a: Term, b: Term) -> bool:
    """Whether that is plain from their form, as it is for two bounds on one sum."""
    if isinstance(a, arith.NonNegative) and isinstance(b, arith.NonNegative):
        slack = arith.constant(b.args[0] - a.args[0])
        return slack is not None and slack >= 0
    return isinstance(b, arith.AnyOf) and any(_implies(a, part) for part in b.args)


def _strongest(guards: Sequence[Term]) -> list[Term]:
    """Those of some distinct guards that no other one implies."""
    return [guard for guard in guards if not any(other != guard and _implies(other, guard) for other in guards)]


def _plain(name: str) -> str:
    return name.lstrip("$").partition("#")[0]


def _name(var: Var) -> str:
    return _plain(plain_name(var))


def _written(term: Term) -> str:
    return arith.written(term, _name)


def _numbered(launch: Launch, first: int) -> Launch:
    """With its sizes among the program's scalars, from the `first` on."""
    arguments = (Argument("scalar", first + a.number) if a.kind == "size" else a for a in launch.arguments)
    return replace(launch, arguments=tuple(arguments))
