"""The variables and arrays of a size-generic program, whose extents and strides are expressions."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kgen import arith, solver
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.bind import Size, intervals
from kgen.bind.size import USUAL, assumptions, sized, term_of
from kgen.dtypes import DType
from kgen.errors import LimitError
from kgen.lowering import Array, Storage
from kgen.lowering.nodes import Buffer, Nest

#: An extent up to this is short: it may be built in, as three channels are, and may lie inside one block.
SHORT_AXIS = 16
_LARGEST_STRIDE = 1 << 40


def refusal(reason: str, advice: str = "") -> LimitError:
    fixed = "Give numbers for all extents, and a target, to export the kernel for one shape."
    return LimitError(f"cannot make a size-generic kernel: {reason}", advice=f"{advice} {fixed}".strip())


def never(*conditions: Term) -> bool:
    """Whether conditions are proved not to hold together at any sizes that the trace admits."""
    return is_impossible(arith.all_of(*conditions, *assumptions().conditions))


@arith.cached
def is_impossible(condition: Term) -> bool:
    try:
        return solver.witness(condition) is None
    except LimitError:
        return False


@dataclass(frozen=True)
class Strided(Array):
    """Its strides are variables."""

    shape: tuple[Any, ...]

    def address(self, subscripts: Sequence[Term], word: Term = 0) -> Term:
        return arith.join((arith.multiply(*pair), 1) for pair in zip(subscripts, self.strides))

    @property
    def dense(self) -> dict[Var, Term]:
        """Each stride's value in row-major order."""
        strides: Sequence[Any] = self.strides
        return {stride: term_of(math.prod(self.shape[axis + 1 :])) for axis, stride in enumerate(strides)}


class Space(Storage):
    def __init__(self) -> None:
        super().__init__(())
        self.arrays: list[Strided] = []
        self.extents: dict[Var, Term] = {}

    def add(self, name: str, shape: Sequence[Any], dtype: DType) -> Strided:
        slot = len(self.arrays)
        strides: Any = tuple(Var(f"$#{slot}.{axis}", -_LARGEST_STRIDE, _LARGEST_STRIDE) for axis in range(len(shape)))
        # No address is known to be inside an empty span, so every load keeps its guard.
        buffer = Buffer(slot, name, dtype, (0, -1), dtype.itemsize, False)
        self.arrays.append(Strided(buffer, strides, 1, tuple(shape)))
        return self.arrays[-1]

    def axis(self, name: str, extent: Any) -> Term:
        if Size.same(extent, 1):
            return arith.lift(0)
        var = intervals.counter(self.fresh(name), extent)
        self.extents[var] = term_of(extent)
        return var

    def twin(self, var: Var) -> Var:
        """Another variable with the same range."""
        return self.axis(var.name, sized(self.extents[var]))

    def domain(self, variables: Iterable[Var]) -> Term:
        return arith.all_of(*(arith.less(var, self.extents[var]) for var in variables if var in self.extents))

    def typical(self, term: Term, size: int | None = None) -> Term:
        """Its value for dense tensors whose sizes are all `size`; or else are the examples, but none of them short."""
        dense = arith.substitute(term, {s: value for array in self.arrays for s, value in array.dense.items()})
        steady = [var for var in arith.variables(dense) if var.name.startswith("$")]
        return arith.substitute(dense, {var: size or max(int(assumptions().example(var)), USUAL) for var in steady})

    def inner_strides(self, nest: Nest, lanes: Collection[Var | None], most: int) -> dict[Var, int]:
        """The strides between lanes that are constants up to `most` in a dense tensor."""
        addresses = [nest.stores[0].address, *(load.address for load in nest.loads)]
        products = (arith.variables(atom) for address in addresses for atom in arith.split(address)[0])
        crossed = frozenset().union(*(found for found in products if found.intersection(lanes)))
        dense = ((stride, arith.constant(value)) for array in self.arrays for stride, value in array.dense.items())
        return {stride: value for stride, value in dense if stride in crossed and value and value <= most}

    def simplified(self, term: Term) -> Term:
        """Drops the tests and clamps that the ranges of the variables settle."""

        def sign(difference: Term) -> Term:
            low, high = intervals.interval(difference, self.extents)
            return TRUE if arith.bounds(low)[0] >= 0 else FALSE if arith.bounds(high)[1] < 0 else None

        def rule(node: Term) -> Term:
            if isinstance(node, arith.NonNegative):
                return node if (settled := sign(node.args[0])) is None else settled
            if isinstance(node, arith.Min | arith.Max):
                for high, low in (node.args, node.args[::-1]):
                    if sign(high - low) == TRUE:
                        return high if isinstance(node, arith.Max) else low
            return node

        return arith.transformed(term, rule)
