"""Lets the calls of an op share kernels, by making whatever has varied between them a run-time value.

The op is traced once more, with sizes in place of the numbers that have varied, and proved safe for all that meet some
conditions. Such calls then need no trace and no proof. If the op's Python needs the numbers themselves, each call is
traced and proved, and the graphs are generalised instead.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from cachetools import LRUCache

from kgen.ir import Graph
from kgen.jit.arguments import Arguments
from kgen.jit.open_trace import OpenTrace, open_trace, split_key
from kgen.program import Layout, Program
from kgen.targets import Target
from kgen.variants import Family, History, Template, skeleton_of
from kgen.variants.classes import Sample

_MOST_FORMS, _MOST_TRACES, _MOST_FAILURES, _MOST_TEMPLATES = 64, 16, 2, 16


@dataclass(frozen=True)
class Member:
    """A call as one of a family."""

    family: Family
    sizes: tuple[int, ...]
    floats: Mapping[str, Any] = field(default_factory=dict)

    def program(self, target: Target, layouts: Sequence[Layout]) -> Program | None:
        return self.family.program(self.sizes, self.floats, target, layouts)

    def explain(self, target: Target, layouts: Sequence[Layout]) -> list[str]:
        found = self.family.variant_for(Sample(self.sizes, layouts), target)
        return [] if found is None else found[0].explain(self.family.conditions)


@dataclass
class _Calls:
    """Those whose arguments differ in their extents and integers alone."""

    history: History = field(default_factory=History)
    traces: list[OpenTrace] = field(default_factory=list)
    failures: int = 0


@dataclass
class _Graphs:
    """Those with one skeleton."""

    history: History = field(default_factory=History)
    templates: list[Template] = field(default_factory=list)

    def member(self, numbers: Sequence[Any]) -> Member | None:
        matches = ((template, template.match(numbers)) for template in self.templates)
        return next((Member(template.family, *found) for template, found in matches if found), None)


class Sharing:
    """What one op has seen vary. The caller holds the compiler's lock."""

    def __init__(self) -> None:
        self._calls: LRUCache[Hashable, _Calls] = LRUCache(_MOST_FORMS)
        self._graphs: LRUCache[Hashable, _Graphs] = LRUCache(_MOST_FORMS)

    def trace_for(self, arguments: Arguments) -> tuple[OpenTrace, tuple[int, ...]] | None:
        """An open trace that holds for a call, with the values of its sizes."""
        form, numbers = split_key(arguments.key)
        if (calls := self._calls.get(form)) is not None:
            calls.traces[:] = [trace for trace in calls.traces if trace.snapshot.holds()]
            for trace in calls.traces:
                if (sizes := trace.match(numbers)) is not None:
                    return trace, sizes
        return None

    def known(self, arguments: Arguments, graph: Graph) -> Member | None:
        """The family of a call, if it has one already."""
        if found := self.trace_for(arguments):
            return Member(found[0].family, found[1])
        skeleton, numbers = skeleton_of(graph)
        return self._graphs[skeleton].member(numbers) if skeleton in self._graphs else None

    def join(self, arguments: Arguments, graph: Graph) -> Member | None:
        """Notes that a call with a proved graph runs, and gives its family."""
        if any(0 in tensor.shape for tensor in graph.inputs):
            return None
        form, numbers = split_key(arguments.key)
        calls = self._calls.setdefault(form, _Calls())
        calls.history.add(numbers)
        may_trace = calls.history.has_varied and calls.failures < _MOST_FAILURES and len(calls.traces) < _MOST_TRACES
        if may_trace and self.trace_for(arguments) is None:
            if (trace := open_trace(arguments, graph, numbers, calls.history.columns())) is None:
                calls.failures += 1
            else:
                calls.traces.insert(0, trace)
        if found := self.trace_for(arguments):
            return Member(found[0].family, found[1])
        return self._generalised(graph)

    def _generalised(self, graph: Graph) -> Member | None:
        skeleton, numbers = skeleton_of(graph)
        graphs = self._graphs.setdefault(skeleton, _Graphs())
        graphs.history.add(numbers)
        if graphs.member(numbers) is None:
            graphs.templates.insert(0, Template(graph, numbers, graphs.history.columns()))
            del graphs.templates[_MOST_TEMPLATES:]
        return graphs.member(numbers)
