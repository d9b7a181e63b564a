"""Dependence analysis for updates in place: which reads may meet a write, and how little has to be saved for them."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.bind.size import number_of, points_in
from kgen.lowering.builder import KernelBuilder, Reference
from kgen.lowering.nests import Store, is_scalar, volume
from kgen.lowering.nodes import Load, Node, branch
from kgen.lowering.storage import Array
from kgen.lowering.translate import zero
from kgen.proof.scope import never

# Each read that is saved apart takes a launch and an argument.
_MOST_SAVED_READS = 4


def is_overwritten(reference: Reference, update_time: tuple[int, ...]) -> bool:
    """Whether the next update in place may have changed the element by the time it is read."""
    kernel = reference.kernel
    if kernel.time[:2] != update_time:
        return kernel.time[:2] > update_time
    if kernel.written is None:
        return True
    if reference.subscripts == kernel.written:
        return False
    # The writer is a second point of the same kernel. Both see the same run-time integers.
    axes = [axis for axis in kernel.axes if axis != kernel.word]
    writer = arith.Substitution(
        {v: arith.ranging(f"{v.name}'", v.first, v.last) for v in _varying((*axes, *kernel.written))}
    )
    conflict = [arith.equal(read, writer(written)) for read, written in zip(reference.subscripts, kernel.written)]
    if not reference.loops:  # A point reads before it writes, unless its reduction is split.
        conflict.append(arith.negate(arith.all_of(*(arith.equal(axis, writer(axis)) for axis in axes))))
    return not never(*conflict, reference.guard, writer(kernel.stores[0].guard))


def are_few_elements(references: Sequence[Reference]) -> bool:
    """Whether saving just what the references read is possible, and cheaper than copying their tensor."""
    if len(references) > _MOST_SAVED_READS:
        return False
    if any(not set(_varying(r.subscripts)) <= {*r.kernel.axes, *r.loops} for r in references):
        return False  # Positions come from data.
    read = sum(volume(_varying(reference.subscripts)) for reference in references)
    return guards.prefer(arith.at_most(2 * read, points_in(references[0].tensor.shape)))


def saved_read(reference: Reference, array: Array, builder: KernelBuilder, time: tuple[int, ...]) -> Node:
    """The reference's value, from a temporary into which a new kernel copies the elements that it reads."""
    tensor, storage = reference.tensor, builder.storage
    used = reference.free
    variables = [var for var in (*reference.kernel.axes, *reference.loops) if var in used]
    saved = storage.temporary(tensor.name, [var.length for var in variables], tensor.dtype)
    axes = tuple(storage.axis(var.name, var.length) for var in variables)
    kernel = builder.kernel(time, axes, tensor)
    subscripts = list(map(arith.Substitution(dict(zip(variables, axes))), reference.subscripts))
    inside = arith.all_of(*map(arith.within, subscripts, map(number_of, tensor.shape)))
    value = branch(
        inside, Load(reference.dtype, array.buffer, array.address(subscripts, kernel.word)), zero(tensor.dtype)
    )
    kernel.stores.append(Store(saved.buffer, saved.address(axes, kernel.word), value))
    return Load(reference.dtype, saved.buffer, saved.address(variables, reference.kernel.word))


def _varying(terms: Sequence[Term]) -> set[Var]:
    return {var for term in terms for var in arith.variables(term) if not is_scalar(var)}
