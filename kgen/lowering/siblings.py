"""Horizontal fusion: nests that reduce the same data become one, which reads it once.

A sum and a sum of squares are such siblings, and so are the first kernels of their split reductions.
"""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.lowering.accesses import guarded_loads
from kgen.lowering.inlining import most_buffers
from kgen.lowering.nests import Nest, Substitute, guarded_reductions
from kgen.targets import Target


def fuse_siblings(nests: Sequence[Nest], target: Target) -> list[Nest]:
    fused: list[Nest] = []
    for nest in nests:
        place = _sibling(fused, nest, target) if _only_reduces(nest) else None
        if place is None:
            fused.append(nest)
        else:
            fused[place] = _joined(fused[place], nest)
    return fused


def _sibling(earlier: Sequence[Nest], nest: Nest, target: Target) -> int | None:
    """The place of one that the nest can join. It cannot move up past a nest that it depends on."""
    for place, other in reversed(list(enumerate(earlier))):
        if not (_written(other).isdisjoint(_touched(nest)) and _written(nest).isdisjoint(_touched(other))):
            return None
        fits = len(_touched(other) | _touched(nest)) <= most_buffers(target)
        if fits and _only_reduces(other) and _sweep_alike(other, nest):
            return place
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


def _loops(nest: Nest) -> list[Sequence[Var]]:
    return [nest.axes, nest.serial, nest.reductions[0].axes]


def _sweep_alike(first: Nest, second: Nest) -> bool:
    """Whether their first reductions have loops of the same lengths, and read the same address in each trip."""
    ours, theirs = (guarded_loads(nest.reductions[:1], nest.axes) for nest in (first, second))
    if not ours or not theirs or ours[0].buffer != theirs[0].buffer:
        return False
    if list(map(len, _loops(first))) != list(map(len, _loops(second))):
        return False
    renamed: dict[Var, Term] = {b: a for pair in zip(_loops(first), _loops(second)) for a, b in zip(*pair)}
    gaps = [a.length - b.length for b, a in renamed.items() if isinstance(a, Var)]
    gaps.append(ours[0].address - arith.substitute(theirs[0].address, renamed))
    are_uniform = all(map(arith.is_uniform, gaps))
    return are_uniform and guards.is_known(arith.all_of(*(arith.equal(gap, 0) for gap in gaps)))


def _joined(first: Nest, second: Nest) -> Nest:
    renamed = Substitute(dict(zip((*second.axes, *second.serial), (*first.axes, *first.serial))))
    statements = tuple(dict.fromkeys((*first.statements, *second.statements)))
    return Nest(first.axes, (*first.stores, *renamed.stores(second.stores)), statements, first.serial)
