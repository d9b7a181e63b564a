"""Horizontal fusion: nests that reduce the same data become one, which reads it once.

A sum and a sum of squares are such siblings, and so are the first kernels of their split reductions.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.lowering.accesses import Access, guarded_loads
from kgen.lowering.inlining import most_buffers
from kgen.lowering.nests import Nest, Substitute, guarded_reductions, volume
from kgen.targets import Target


def fuse_siblings(nests: Sequence[Nest], target: Target) -> list[Nest]:
    fused: list[Nest] = []
    for nest in nests:
        if _only_reduces(nest) and (found := _with_sibling(fused, nest, target)):
            place, fused[place] = found
        else:
            fused.append(nest)
    return fused


def _with_sibling(earlier: Sequence[Nest], nest: Nest, target: Target) -> tuple[int, Nest] | None:
    """The place of one that the nest can join, and the two as one. It cannot move up past a nest that it depends on."""
    for place, other in reversed(list(enumerate(earlier))):
        if not (_written(other).isdisjoint(_touched(nest)) and _written(nest).isdisjoint(_touched(other))):
            return None
        fits = len(_touched(other) | _touched(nest)) <= most_buffers(target)
        if fits and _only_reduces(other):
            finer, coarser = (nest, other) if len(nest.axes) > len(other.axes) else (other, nest)
            if (renamed := _common_sweep(finer, coarser)) is not None:
                stores = (*finer.stores, *Substitute(renamed).stores(coarser.stores))
                statements = tuple(dict.fromkeys((*other.statements, *nest.statements)))
                return place, Nest(finer.axes, stores, statements, finer.serial)
    return None


def _written(nest: Nest) -> set[int]:
    return {store.buffer.slot for store in nest.stores}


def _touched(nest: Nest) -> set[int]:
    return _written(nest) | {load.buffer.slot for load in nest.loads}


def _only_reduces(nest: Nest) -> bool:
    """Whether each point has reductions of its own, whose results it stores at a place that depends on no data."""
    if not nest.reductions or nest.scans or any(store.lets or store.is_atomic for store in nest.stores):
        return False
    found = guarded_reductions(nest, frozenset((*nest.axes, *nest.serial)))
    return all((node.free | arith.variables(guard)).issuperset(nest.axes) for node, guard in found.items())


def _common_sweep(finer: Nest, coarser: Nest) -> dict[Var, Term] | None:
    """The coarser nest's axes in terms of the other's, if their first reductions read the same address in each trip."""
    loads = _common_loads(finer, coarser)
    ours, theirs = ([nest.serial, nest.reductions[0].axes] for nest in (finer, coarser))
    if loads is None or list(map(len, ours)) != list(map(len, theirs)):
        return None
    if (runs := _runs(finer.axes, coarser.axes)) is None:
        return None
    runs |= {b: [a] for pair in zip(ours, theirs) for a, b in zip(*pair)}
    renamed = {axis: arith.dot(run, [volume(run[n + 1 :]) for n in range(len(run))]) for axis, run in runs.items()}
    gaps = [volume(run) - axis.length for axis, run in runs.items()]
    gaps.append(loads[0].address - arith.substitute(loads[1].address, renamed))
    if all(map(arith.is_uniform, gaps)) and guards.is_known(arith.all_of(*(arith.equal(gap, 0) for gap in gaps))):
        return {axis: renamed[axis] for axis in (*coarser.axes, *coarser.serial)}
    return None


def _common_loads(first: Nest, second: Nest) -> tuple[Access, Access] | None:
    """Each one's load of a buffer that both read, and that is the heaviest for one of them."""
    ours, theirs = (guarded_loads(nest.reductions[:1], nest.axes) for nest in (first, second))
    pairs = [*itertools.product(ours[:1], theirs), *itertools.product(ours, theirs[:1])]
    return next(((a, b) for a, b in pairs if a.buffer == b.buffer), None)


def _runs(finer: Sequence[Var], coarser: Sequence[Var]) -> dict[Var, list[Var]] | None:
    """For each coarser axis, the neighbouring finer ones that may have been merged into it."""
    if len(finer) == len(coarser):
        return {b: [a] for a, b in zip(finer, coarser)}
    runs, left = {}, list(finer)
    for axis in coarser:
        counts = range(1, len(left) + 1)
        count = next((n for n in counts if guards.is_known(arith.equal(volume(left[:n]), axis.length))), None)
        if count is None:
            return None
        runs[axis], left = left[:count], left[count:]
    return None if left else runs
