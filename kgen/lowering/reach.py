"""What each tensor would load if everything behind it were inlined, back to an input or a reduction."""

from __future__ import annotations

from collections.abc import Sequence

from kgen.ir import Read, Statement, Tensor, walk


class Reach:
    """The analysis of which leaves each tensor loads once it is inlined."""

    def __init__(self, order: Sequence[Tensor], most: int) -> None:
        """A tensor with more than `most` leaves cannot be inlined whole, and counts as a leaf."""
        #: For each tensor, its leaves, each with a number for the chain of index maps that leads there.
        self.leaves: dict[Tensor, dict[Tensor, int]] = {}
        #: The tensors that load one leaf at several places for each element.
        self.stencils: set[Tensor] = set()
        self._chains: dict[tuple[Read, int], int] = {}
        for tensor in order:
            leaves, is_stencil = self._behind(tensor)
            if not leaves or tensor.reduction or len(leaves) > most:
                leaves, is_stencil = {tensor: 0}, False
            self.leaves[tensor] = leaves
            if is_stencil:
                self.stencils.add(tensor)

    def _behind(self, tensor: Tensor) -> tuple[dict[Tensor, int], bool]:
        leaves: dict[Tensor, int] = {}
        is_stencil = False
        for statement in tensor.statements:
            own: dict[Tensor, int] = {}
            for read in reads_of(statement):
                is_stencil |= read.tensor in self.stencils
                for leaf, chain in self.leaves[read.tensor].items():
                    if read.subscripts != statement.subscripts:
                        chain = self._chains.setdefault((read, chain), len(self._chains) + 1)
                    is_stencil |= own.setdefault(leaf, chain) != chain
            leaves |= own
        return leaves, is_stencil


def reads_of(statement: Statement) -> list[Read]:
    return [node for node in walk(*statement.expressions) if isinstance(node, Read)]
