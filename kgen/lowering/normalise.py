"""Puts a nest's axes in a form that depends on the addresses alone, however the map was written.

Axes are split where that turns a division into strides, ordered as the output lies in memory, and merged where every
address runs straight across them.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.lowering.accesses import guarded_loads, loads_under, slope
from kgen.lowering.nests import Nest, Rewrite, Substitute, nonlinear_nodes, volume
from kgen.lowering.nodes import Node, Reduce, walk
from kgen.lowering.padding import is_unrolled
from kgen.lowering.storage import Storage
from kgen.lowering.widths import Widths

_Change = tuple[tuple[Var, ...], dict[Var, Term]]


def normalise(nest: Nest, storage: Storage) -> Nest:
    return _with_normal_axes(_with_normal_values(nest, storage), storage)


def normalise_all(nests: Sequence[Nest], storage: Storage) -> list[Nest]:
    """The nests of one program.

    Only the order of a loop or a scan depends on the axes around it. Without those, an open axis is not split or merged
    for the sake of that order, as it would be wherever its length happens to be even.
    """
    nests = [_with_normal_values(nest, storage) for nest in nests]
    has_loops = any(nest.scans or not all(map(is_unrolled, nest.reductions)) for nest in nests)
    with nullcontext() if has_loops else guards.ignoring_order():
        return [_with_normal_axes(nest, storage) for nest in nests]


def _with_normal_values(nest: Nest, storage: Storage) -> Nest:
    nest = nest.mapped(Rewrite(Widths()))
    return nest.mapped(Rewrite(lambda node: _normal_reduction(node, storage) if isinstance(node, Reduce) else node))


def _with_normal_axes(nest: Nest, storage: Storage) -> Nest:
    # A scan's axis stays whole, and runs the way that the scan does.
    scanned = {axis: scan.axis for scan in nest.scans for axis in nest.axes if axis in arith.variables(scan.axis)}
    if scanned:
        others = tuple(axis for axis in nest.axes if axis not in scanned)
        nest = replace(nest, axes=others, stores=Substitute(scanned).stores(nest.stores))
    for step in (_merged, _split, _split, _ordered, _merged):
        axes, values = step(nest.axes, [*_leading(nest), *nest.terms], storage)
        nest = replace(nest, axes=axes, stores=Substitute(values).stores(nest.stores) if values else nest.stores)
    return replace(nest, axes=_ordered((*nest.axes, *scanned), nest.terms, storage)[0]) if scanned else nest


def _leading(nest: Nest) -> list[Term]:
    """An atomic store may land anywhere, so an input that every axis moves gives the order, if there is one."""
    loads = loads_under(nest.stores[0].roots, nest.axes) if nest.is_atomic else []
    return [load.address for load in loads if load.is_predictable and len(load.steps) == len(nest.axes)][:1]


def _normal_reduction(node: Reduce, storage: Storage) -> Node:
    loads = guarded_loads([node], ()) if len(node.axes) > 1 else []
    loads = [load for load in loads if not set(load.steps).isdisjoint(node.axes)]
    axes = tuple(outermost_first(node.axes, loads[0].steps)) if loads else node.axes
    axes, values = _merged(axes, [term for inner in walk(node.body) for term in inner.terms], storage)
    return Reduce(node.dtype, node.op, axes, Substitute(values).node(node.body), node.shared)


def outermost_first(axes: Iterable[Var], steps: Mapping[Var, float]) -> list[Var]:
    """Those that have no step come before all others."""
    return sorted(axes, key=lambda axis: (axis in steps, -steps.get(axis, 0)))


def _linear_forms(terms: Iterable[Term]) -> list[Term]:
    """The terms, and whatever stands directly inside their divisions, clamps and comparisons."""
    inner = (arg for term in terms for node in nonlinear_nodes(term) for arg in node.args)
    return list(dict.fromkeys([*terms, *inner]))


def _merged(axes: Sequence[Var], terms: Sequence[Term], storage: Storage) -> _Change:
    forms = list(map(arith.strides, _linear_forms(terms)))

    def runs_into(inner: Var, outer: Var) -> bool:
        gaps = [form.get(outer, 0) - arith.product((inner.length, form.get(inner, 0))) for form in forms]
        return guards.is_known(arith.all_of(*(arith.equal(gap, 0) for gap in dict.fromkeys(gaps))))

    runs: list[list[Var]] = []
    for axis in axes:
        if runs and runs_into(axis, runs[-1][-1]):
            runs[-1].append(axis)
        else:
            runs.append([axis])
    merged: list[Var] = []
    values: dict[Var, Term] = {}
    for run in runs:
        if len(run) > 1:
            name = "_".join(axis.name.partition("#")[0] for axis in (run[0], run[-1]))
            whole = arith.counter(storage.fresh(name), volume(run))
            values |= dict.fromkeys(run[:-1], 0) | {run[-1]: whole}
        merged.append(whole if len(run) > 1 else run[0])
    return tuple(merged), values


def periods_of(axes: Sequence[Var], terms: Sequence[Term]) -> dict[Var, list[Term]]:
    """Those with which each axis appears under `//` and `%`, shortest first."""
    periods: dict[Var, set[Term]] = {axis: set() for axis in axes}
    for node in (node for term in terms for node in nonlinear_nodes(term)):
        if isinstance(node, arith.FloorDiv | arith.Mod) and arith.is_uniform(by := arith.plain(node.args[1])):
            for atom, factor in arith.split(node.args[0])[0].items():
                period = arith.floor_divide(by, math.gcd(arith.divisor(by), factor))
                periods.get(atom, set()).add(arith.plain(period))
    return {axis: sorted(found, key=lambda n: (arith.hint(n), str(n))) for axis, found in periods.items()}


def _divides(period: Term, length: Term) -> Term:
    """The condition that a length is several whole periods."""
    if arith.bounds(period)[0] < 1:
        return arith.FALSE
    is_longer = arith.less(period, length)
    if not guards.keeps_order(is_longer) and period != length and is_longer != arith.FALSE:
        is_longer = arith.TRUE  # An open axis may have just one point.
    is_multiple = isinstance(period, int) and arith.is_multiple(length, period)
    return is_longer if is_multiple else arith.all_of(is_longer, arith.equal(arith.modulo(length, period), 0))


def _split(axes: Sequence[Var], terms: Sequence[Term], storage: Storage) -> _Change:
    """Splits each axis at its periods."""
    periods = periods_of(axes, terms)
    result: list[Var] = []
    values = {}
    for axis in axes:
        steps: list[Term] = [1]
        for period in periods[axis]:
            if guards.is_known(arith.all_of(_divides(steps[-1], period), _divides(period, axis.length))):
                steps.append(period)
        digits = [axis]
        if len(steps) > 1:
            name = axis.name.partition("#")[0]
            sizes = [arith.floor_divide(above, step) for step, above in zip(steps, [*steps[1:], axis.length])]
            digits = [arith.counter(storage.fresh(f"{name}_{n}"), size) for n, size in enumerate(sizes)]
            values[axis] = arith.dot(digits, steps)
        result += reversed(digits)
    return tuple(result), values


def _ordered(axes: Sequence[Var], terms: Sequence[Term], storage: Storage) -> _Change:
    """Outermost in the output first, and each running forwards there."""
    steps = {axis: step for axis in axes if (step := slope(terms[0], axis, guards.measure))}
    backwards = {axis: axis.last - axis for axis, step in steps.items() if step < 0}
    return tuple(outermost_first(axes, {axis: abs(step) for axis, step in steps.items()})), backwards
