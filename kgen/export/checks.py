"""The kernels with which a size-generic export tests positions from data, before it writes anything."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from kgen import arith, dtypes
from kgen.arith import Var
from kgen.bind import guards
from kgen.bind.size import Size, assumptions, number_of
from kgen.ir import Graph, Index, Statement, Tensor
from kgen.lowering import Storage
from kgen.lowering.nests import Nest, Store
from kgen.lowering.nodes import Buffer, literal
from kgen.lowering.translate import cast
from kgen.proof import NeedsCheck, prove_ahead, repeat_checks
from kgen.proof.faults import PositionCheck, position_checks
from kgen.proof.scope import ProofScope, never


def unproved_positions(graph: Graph, integers: Mapping[str, Var]) -> list[Tensor]:
    """Proves what can be proved for all sizes. Each tensor that comes back is true at the points that are at fault."""
    prove_ahead(graph, integers, with_data=False)
    checks = list(position_checks(graph))
    for check in checks:
        # A kernel clamps a position before it knows that the position is wanted.
        accesses = (pair for access in check.accesses() for pair in zip(access.owner.subscripts, access.tensor.shape))
        with guards.unless(ProofScope(check.statement, integers).is_empty):
            for subscript, extent in accesses:
                if not subscript.positional:
                    assumptions().require(arith.less(0, number_of(extent)), "positions from data have somewhere to go")
    tests = [] if not checks or _stay_inside(graph, integers) else [(c.fault, _points(c)) for c in checks]
    tests += [test for check in repeat_checks(graph) for test in check.faults()]
    return [
        Tensor(
            "fault",
            tuple(extents.values()),
            dtypes.BOOL,
            (Statement("fault", tuple(extents), fault, None, None, extents),),
        )
        for fault, extents in tests
    ]


def _points(check: PositionCheck) -> Mapping[Index, int]:
    """An index that the fault does not depend on counts only if it is empty."""
    return {i: n if i in check.extents else Size.least(n, 1) for i, n in check.statement.extents.items()}


def _stay_inside(graph: Graph, integers: Mapping[str, Var]) -> bool:
    """Whether clamps or types hold all positions from data in range, with no further condition on the sizes."""
    given = assumptions()
    before = dict(given.conditions)
    try:
        prove_ahead(graph, integers, with_data=True)
    except NeedsCheck:
        return False
    finally:
        added, given.conditions = given.conditions.keys() - before.keys(), before
    return all(never(arith.negate(condition)) for condition in added)


def raising(nest: Nest, flag: Buffer, storage: Storage) -> Nest:
    """The nest with each store of a test changed, so that only the points at fault write the flag."""

    def changed(store: Store) -> Store:
        is_fault = Var(storage.fresh("fault"), 0, 1)
        guard, lets = arith.all_of(store.guard, arith.less(0, is_fault)), ((is_fault, cast(store.value, flag.dtype)),)
        return Store(flag, store.address, literal(1, flag.dtype), guard, lets)

    return replace(nest, stores=tuple(changed(s) if s.buffer.slot == flag.slot else s for s in nest.stores))
