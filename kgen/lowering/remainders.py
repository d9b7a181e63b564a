"""Cuts an axis after its last whole period, where only a split at that period lets the input be read in long runs."""

from __future__ import annotations

from dataclasses import replace

from kgen.arith import Var
from kgen.lowering.accesses import loads_under
from kgen.lowering.nests import Nest, Substitute, points
from kgen.lowering.normalise import normalise, periods_of
from kgen.lowering.storage import Storage

# Fewer points than this are gathered from cache, which is too quick to repay a second kernel.
_FEW_POINTS = 1 << 18
# A run of this many bytes is a cache line, and is read well enough as it is.
_LONG_RUN = 64


def without_remainder(nest: Nest, storage: Storage) -> list[Nest]:
    """The output's last axis stays whole, as two kernels would share the cache lines at the end of each row."""
    if nest.reductions or nest.scans or nest.serial or points(nest.axes) < _FEW_POINTS or not nest.loads:
        return [nest]
    fixed = [axis for axis in nest.axes[:-1] if not axis.is_open]
    for axis, periods in periods_of(fixed, nest.terms).items() if _run_bytes(nest) < _LONG_RUN else ():
        for period in (n for n in periods if isinstance(n, int) and n < axis.extent and axis.extent % n):
            whole = axis.extent // period * period
            if _run_bytes(first := _part(nest, axis, 0, whole, storage)) >= _LONG_RUN:
                return [first, _part(nest, axis, whole, axis.extent, storage)]
    return [nest]


def _run_bytes(nest: Nest) -> int:
    """In bytes, of the heaviest input."""
    loads = loads_under([root for store in nest.stores for root in store.roots], nest.axes)
    return loads[0].run({axis: axis.hint for axis in loads[0].chain})[0] * loads[0].size if loads else 0


def _part(nest: Nest, axis: Var, start: int, stop: int, storage: Storage) -> Nest:
    own = storage.axis(axis.name, stop - start)
    axes = tuple(own if other == axis else other for other in nest.axes if other != axis or stop - start > 1)
    return normalise(replace(nest, axes=axes, stores=Substitute({axis: start + own}).stores(nest.stores)), storage)
