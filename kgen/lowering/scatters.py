"""Chooses how the points of a scatter share the device. Every way gives the same bits on each run."""

from __future__ import annotations

from kgen import arith, dtypes
from kgen.bind import guards
from kgen.lowering.atomics import with_atomics
from kgen.lowering.buckets import through_buckets
from kgen.lowering.nests import Nest, volume
from kgen.lowering.owners import among_cores, among_owners
from kgen.lowering.privatise import privatise
from kgen.lowering.storage import Storage
from kgen.targets import Target

# Owners take as long for each row that is scattered as atomics do to sweep this many elements of the target.
_ELEMENTS_PER_ROW = 1024


def parallelise_scatter(nest: Nest, storage: Storage, target: Target) -> list[Nest]:
    """Any other nest stays as it is."""
    if not nest.serial:
        return [nest]
    if target.kind == "cpu":
        ways = [privatise, among_cores]
    elif _is_sparse(nest):
        ways = [among_owners, with_atomics, privatise]
    else:
        ways = [through_buckets, with_atomics, among_owners, privatise]
    return next((nests for way in ways if (nests := way(nest, storage, target))), [nest])


def _is_sparse(nest: Nest) -> bool:
    """Whether floats are so few that atomics would spend most of their time on sweeping their temporaries."""
    buffer, length = nest.stores[0].buffer, volume(nest.serial)
    return dtypes.is_float(buffer.dtype) and guards.prefer(arith.less(_ELEMENTS_PER_ROW * length, buffer.reach))
