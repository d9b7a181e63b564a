"""The arrays and axes of a size-generic export, whose extents and strides are arguments of its kernels."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind.size import LARGEST, LARGEST_STRIDE, USUAL, assumptions, is_size, number_of, sized, term_of
from kgen.dtypes import DType
from kgen.errors import LimitError
from kgen.export.formulas import integer_variable, of_scalars
from kgen.ir import Expr, Scalar, walk
from kgen.lowering import Array, Storage
from kgen.lowering.nodes import Buffer

#: An extent up to this is short: it may be built in, as three channels are, and may lie inside one block.
SHORT_AXIS = 16
#: One block may hold so many statements, each at its own position on short axes.
MOST_CASES = 64


def refusal(reason: str, advice: str = "") -> LimitError:
    fixed = "Give numbers for all extents, and a target, to export the kernel for one shape."
    return LimitError(f"cannot make a size-generic kernel: {reason}", advice=f"{advice} {fixed}".strip())


def longest(axis: Var) -> int:
    """The extent of an axis. An open one counts as long, whatever its hint."""
    return LARGEST if axis.is_open else axis.extent


def most_points(axes: Iterable[Var]) -> int:
    return math.prod(map(longest, axes))


@dataclass(frozen=True)
class Strided(Array):
    """An array whose strides are variables."""

    shape: tuple[Any, ...]
    #: Each stride's value in row-major order.
    dense: tuple[Term, ...]


class StridedStorage(Storage):
    """The storage of a size-generic export.

    Its `arrays` are the inputs, then the fresh outputs, then the temporaries.
    """

    def __init__(self) -> None:
        super().__init__(())
        self.arrays: list[Strided] = []
        #: The lengths of the open axes, each of which the host has to hold to `LARGEST`.
        self.lengths: dict[Term, None] = {}

    def array(self, slot: int, name: str, shape: Sequence[Any], dtype: DType) -> Strided:
        dense = tuple(term_of(math.prod(shape[axis + 1 :])) for axis in range(len(shape)))
        strides = tuple(
            arith.SizeVar(f"$#{slot}.{axis}", -LARGEST_STRIDE, LARGEST_STRIDE, hint=max(arith.hint(stride), 1))
            for axis, stride in enumerate(dense)
        )
        # No address is known to be inside an empty span, so every load keeps its guard.
        buffer = Buffer(slot, name, dtype, (0, -1), dtype.itemsize, False)
        self.arrays.append(Strided(buffer, strides, 1, tuple(shape), dense))
        return self.arrays[-1]

    def temporary(self, name: str, shape: Sequence[Any], dtype: DType) -> Strided:
        return self.array(len(self.arrays), name, [sized(number_of(extent)) for extent in shape], dtype)

    def axis(self, name: str, extent: Any) -> Term:
        """An open axis is held to 32 bits, so that its position is cheap as a value."""
        var = super().axis(name, extent)
        if not (isinstance(var, Var) and var.is_open):
            return var
        self.lengths[var.length] = None
        return Var(var.name, 0, min(var.high, LARGEST - 1), (0, var.last), var.hint)

    def takes_arguments(self, expr: Expr) -> bool:
        """What a value needs of the sizes is an argument too, which the host works out."""
        return any(isinstance(node, Scalar) for node in walk(expr))

    def host_computes(self, expr: Expr, dtype: DType) -> bool:
        """A C program computes what a formula can say. It must also take Python's floats, which are doubles."""
        operands = expr.children or (expr,)
        if all(operand.weak for operand in operands) and any(dtypes.is_float(e.dtype) for e in (expr, *operands)):
            return True
        try:
            of_scalars(expr, dtype)
        except LimitError:
            return isinstance(expr, Scalar) and not (expr.positional and expr.dtype == dtypes.BOOL)
        return True

    def position(self, scalar: Scalar) -> Var:
        var = integer_variable(scalar)
        self.positions.setdefault(var, self.parameter(scalar, dtypes.INT64, is_position=True))
        return var

    @property
    def dense_strides(self) -> dict[Var, Term]:
        return {stride: value for array in self.arrays for stride, value in zip(array.strides, array.dense)}

    def typical(self, term: Term) -> Term:
        """Its value for dense tensors whose sizes are the examples, but none of them short."""
        dense = arith.substitute(term, self.dense_strides)
        sizes = filter(is_size, arith.variables(dense))
        return arith.substitute(dense, {var: max(int(assumptions().example(var)), USUAL) for var in sizes})

    def subscripts(self, buffer: Buffer, address: Term) -> list[Term]:
        """What each stride is multiplied by in an address."""
        strides = self.arrays[buffer.slot].strides
        found = arith.grouped(address, strides)[0]
        return [arith.lift(found.get(stride, 0)) for stride in strides]
