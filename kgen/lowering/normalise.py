"""Puts a nest's axes in a form that depends on the addresses alone, however the map was written.

Axes are split where that turns a division into strides, ordered as the output lies in memory, and merged where every
address runs straight across them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace

from kgen import arith
from kgen.arith import Term, Var
from kgen.lowering.accesses import loads_under, slope
from kgen.lowering.nodes import Nest, Node, Reduce, Rewrite, Substitute, walk
from kgen.lowering.storage import Storage
from kgen.lowering.widths import Widths

_Change = tuple[tuple[Var, ...], dict[Var, Term]]


def normalise(nest: Nest, storage: Storage) -> Nest:
    nest = nest.mapped(Rewrite(Widths()))
    nest = nest.mapped(Rewrite(lambda node: _normal_reduction(node, storage) if isinstance(node, Reduce) else node))
    for step in (_merged, _split, _split, _ordered, _merged):
        axes, values = step(nest.axes, nest.terms, storage)
        nest = replace(nest, axes=axes, stores=Substitute(values).stores(nest.stores) if values else nest.stores)
    return nest


def _normal_reduction(node: Reduce, storage: Storage) -> Node:
    loads = [load for load in loads_under([node], ()) if not set(load.steps).isdisjoint(node.axes)]
    axes = tuple(sorted(node.axes, key=lambda axis: -loads[0].steps.get(axis, math.inf))) if loads else node.axes
    axes, values = _merged(axes, [term for inner in walk(node.body) for term in inner.terms], storage)
    return Reduce(node.dtype, node.op, axes, Substitute(values).node(node.body), node.shared)


def _linear_forms(terms: Iterable[Term]) -> list[Term]:
    """The terms, and whatever stands directly inside their divisions, clamps and comparisons."""
    inner = (
        arg for term in terms for node in arith.subterms(term) if isinstance(node, arith.Node) for arg in node.args
    )
    return list(dict.fromkeys([*terms, *inner]))


def _merged(axes: Sequence[Var], terms: Sequence[Term], storage: Storage) -> _Change:
    forms = [arith.split(form)[0] for form in _linear_forms(terms)]
    runs: list[list[Var]] = []
    for axis in axes:
        if runs and all(form.get(runs[-1][-1], 0) == axis.extent * form.get(axis, 0) for form in forms):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    merged: list[Var] = []
    values: dict[Var, Term] = {}
    for run in runs:
        if len(run) > 1:
            name = "_".join(axis.name.partition("#")[0] for axis in (run[0], run[-1]))
            whole = arith.counter(storage.fresh(name), math.prod(axis.extent for axis in run))
            values |= dict.fromkeys(run[:-1], 0) | {run[-1]: whole}
        merged.append(whole if len(run) > 1 else run[0])
    return tuple(merged), values


def periods_of(axes: Sequence[Var], terms: Sequence[Term]) -> dict[Var, set[int]]:
    """Those with which each axis appears under `//` and `%`."""
    periods: dict[Var, set[int]] = {axis: set() for axis in axes}
    for node in arith.divisions(*terms):
        by = arith.denominator(node) or 1
        for atom, factor in arith.split(node.args[0])[0].items():
            periods.get(atom, set()).add(by // math.gcd(by, factor))
    return periods


def _split(axes: Sequence[Var], terms: Sequence[Term], storage: Storage) -> _Change:
    """Splits each axis at its periods."""
    periods = periods_of(axes, terms)
    result: list[Var] = []
    values = {}
    for axis in axes:
        steps = [1]
        for period in sorted(periods[axis]):
            if steps[-1] < period < axis.extent and axis.extent % period == 0 and period % steps[-1] == 0:
                steps.append(period)
        digits = [axis]
        if len(steps) > 1:
            name = axis.name.partition("#")[0]
            sizes = [above // step for step, above in zip(steps, [*steps[1:], axis.extent])]
            digits = [arith.counter(storage.fresh(f"{name}_{n}"), size) for n, size in enumerate(sizes)]
            values[axis] = arith.join(zip(digits, steps))
        result += reversed(digits)
    return tuple(result), values


def _ordered(axes: Sequence[Var], terms: Sequence[Term], storage: Storage) -> _Change:
    """Outermost in the output first, and each running forwards there."""
    steps = {axis: slope(terms[0], axis) for axis in axes}
    backwards = {axis: axis.high - axis for axis in axes if steps[axis] < 0}
    return tuple(sorted(axes, key=lambda axis: -abs(steps[axis]) or -math.inf)), backwards
