"""Decides which reductions a size-generic export computes once for each row, in the kernel that writes the row."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from kgen import arith, limits, targets
from kgen.arith import Term
from kgen.bind.size import number_of, points_in
from kgen.ir import Tensor
from kgen.lowering.builder import PendingKernel, Reference
from kgen.lowering.inlining import Group, Inlining
from kgen.lowering.inverse import Inverse
from kgen.lowering.nests import volume
from kgen.proof.scope import never
from kgen.trees import distinct

# Chained windows multiply the places at which a tensor is computed.
_MOST_INLINED = 2000


def behind(tensor: Tensor) -> list[Tensor]:
    """A tensor, and all that it is computed from."""
    return list(distinct([tensor], Tensor.sources))


def statistics_in(tensors: Sequence[Tensor]) -> set[Tensor]:
    """The reductions that a later tensor depends on which has as many elements as they have points."""
    found = set()
    for user in (user for user in tensors if not user.reduction):
        for tensor in (tensor for tensor in behind(user) if tensor.reduction and tensor.base is None):
            points = {points_in(statement.extents.values()) for statement in tensor.statements}
            if points == {points_in(user.shape)} != {points_in(tensor.shape)}:
                found.add(tensor)
    return found


class RowInlining(Inlining):
    """Inlines whatever a compiler can take, but a statistic only where it is computed once."""

    def __init__(self, order: Sequence[Tensor], statistics: set[Tensor]) -> None:
        super().__init__(order, targets.CPU)
        self._statistics = statistics

    def objection(self, tensor: Tensor, inverses: Sequence[Inverse], references: Sequence[Reference]) -> str | None:
        is_deep = any(reference.kernel.reads[tensor] > limits.NESTING for reference in references)
        if is_deep or len(references) > _MOST_INLINED:
            return "the fused expression would be too large"
        if tensor in self._statistics and not self._takes_row(tensor, inverses, references):
            return "its reduction would be repeated"
        return None

    def _takes_row(self, tensor: Tensor, inverses: Sequence[Inverse], references: Sequence[Reference]) -> bool:
        kernel, subscripts = references[0].kernel, references[0].subscripts
        if kernel.serial or kernel.written is not None:
            return False
        if any((other.kernel, other.subscripts) != (kernel, subscripts) for other in references):
            return False
        row, extents = frozenset(term for term in subscripts if term != 0), list(map(number_of, tensor.shape))
        if not row <= set(kernel.axes):
            self._look_for_groups(kernel, dict(zip(subscripts, extents)))
            return False
        # A work-item that reduces a few points must not be left to write many.
        rest = volume(axis for axis in kernel.axes if axis not in row)
        is_balanced = all(rest in (1, volume(inverse.loops)) for inverse in inverses)
        is_inside = all(arith.within(*pair) == arith.TRUE for pair in zip(subscripts, extents))
        if is_taken := is_balanced and is_inside and kernel.row in (None, row):
            kernel.row = row
        return is_taken

    def _look_for_groups(self, kernel: PendingKernel, extents: Mapping[Term, Term]) -> None:
        for subscript, groups in extents.items():
            if isinstance(subscript, arith.FloorDiv) and subscript.args[0] in kernel.axes and kernel.shape is not None:
                axis, size = subscript.args
                if arith.is_uniform(size) and never(
                    arith.negate(arith.equal(arith.multiply(groups, size), axis.length))
                ):
                    self.groups.setdefault(kernel.tensor, Group(kernel.subscripts.index(axis), groups, size))
