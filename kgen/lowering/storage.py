"""The buffers and scalar arguments of one program, and fresh names for its variables."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from kgen import arith, dtypes, limits
from kgen.arith import Term, Var
from kgen.bind import guards, scalar_variable
from kgen.bind.size import assumptions, number_of, sized
from kgen.dtypes import DType
from kgen.errors import LimitError
from kgen.ir import Expr, Scalar, scalars_in, walk
from kgen.ir.build import convert_number
from kgen.ir.host import host_value
from kgen.lowering.nodes import Buffer, Parameter
from kgen.program import Layout, Shaped


def word_type(dtype: DType) -> DType:
    """The type that kernels see: complex numbers are only moved, as one or two 64-bit words."""
    return dtypes.UINT64 if dtype.kind == "c" else dtype


def words(dtype: DType) -> int:
    return dtype.itemsize // word_type(dtype).itemsize


def is_long(extent: Any) -> bool:
    """Whether an integer, a `Size` or a term needs an axis. Except in an export, an open axis has points."""
    length = arith.plain(number_of(extent))
    if isinstance(length, int):
        return length > 1
    if assumptions().may_specialise:
        guards.insist(arith.less(int(guards.keeps_order(length)), length), length)
    return True


@dataclass(frozen=True)
class Array:
    """A tensor in memory."""

    buffer: Buffer
    strides: tuple[Term, ...]
    words: int

    def address(self, subscripts: Sequence[Term], word: Term = 0) -> Term:
        return arith.recombine(arith.dot(subscripts, self.strides) + (self.words - 1) * word)


class Storage:
    """The buffers and scalar arguments of one program."""

    def __init__(self, layouts: Sequence[Layout], shares_scratch: bool = False, is_simd: bool = False) -> None:
        #: Whether values are computed in SIMD registers, and index arithmetic apart from them.
        self.is_simd = is_simd
        self._layouts, self._shares_scratch = layouts, shares_scratch
        self.temporaries: list[Shaped] = []
        #: For each scalar argument: its expression, its type, which word of it, and whether it is a position.
        self._scalars: dict[tuple[Expr, DType, int, bool], Parameter] = {}
        self.positions: dict[Var, Parameter] = {}
        self._serial = itertools.count()

    def array(self, slot: int, name: str, shape: Sequence[int], dtype: DType) -> Array:
        given = slot < len(self._layouts)
        layout = self._layouts[slot] if given else Layout.dense(shape)
        scale = words(dtype)
        strides, lengths = tuple(number_of(stride) * scale for stride in layout.strides), list(map(number_of, shape))
        reaches = [(stride, arith.multiply(stride, length - 1)) for stride, length in zip(strides, lengths)]
        first = sum(reach for stride, reach in reaches if arith.bounds(stride)[0] < 0)
        span = arith.plain(first), arith.plain(sum(reach for _, reach in reaches) - first + scale - 1)
        dense = span[0] == 0 and guards.is_known(arith.equal(span[1] + 1, arith.product(lengths) * scale))
        offset_scale = scale if given or self._shares_scratch else 0
        buffer = Buffer(slot, name, word_type(dtype), span, layout.alignment, layout.padded, offset_scale, dense=dense)
        return Array(buffer, strides, scale)

    def temporary(self, name: str, shape: Sequence[Any], dtype: DType) -> Array:
        """`shape` has integers, `Size`s or terms."""
        shape = tuple(sized(number_of(extent)) for extent in shape)
        self.temporaries.append(Shaped(shape, dtype))
        return self.array(len(self._layouts) + len(self.temporaries) - 1, name, shape, dtype)

    def fresh(self, name: str) -> str:
        """A unique name for a variable; what follows `#` is not printed."""
        return f"{name.partition('#')[0]}#{next(self._serial)}"

    def axis(self, name: str, extent: Any) -> Term:
        """A variable that counts to `extent`, or 0 if there is nothing to count."""
        return arith.counter(self.fresh(name), number_of(extent)) if is_long(extent) else arith.lift(0)

    def twin(self, var: Var) -> Var:
        """Another variable with the same range."""
        return Var(self.fresh(var.name), var.low, var.high, (var.first, var.last), var.hint)

    def takes_arguments(self, expr: Expr) -> bool:
        """Whether the value of some index arithmetic is computed from scalar arguments."""
        return bool(scalars_in(expr))

    def host_computes(self, expr: Expr, dtype: DType) -> bool:
        """Whether an expression of scalars alone becomes an argument of this type. If not, the kernel computes it."""
        return True

    def parameter(self, expr: Expr, dtype: DType, word: int = 0, is_position: bool = False) -> Parameter:
        key = expr, dtype, word, is_position
        if key not in self._scalars:
            name = "_".join([node.name for node in walk(expr) if isinstance(node, Scalar)][:2])
            self._scalars[key] = Parameter(word_type(dtype), len(self._scalars), name)
        return self._scalars[key]

    def position(self, scalar: Scalar) -> Var:
        var = scalar_variable(scalar)
        self.positions.setdefault(var, self.parameter(scalar, dtypes.INT64, is_position=True))
        return var

    @property
    def parameters(self) -> list[tuple[Expr, Parameter]]:
        """Each scalar argument, with the expression that the host evaluates for it."""
        return [(key[0], parameter) for key, parameter in self._scalars.items()]

    @property
    def scalar_types(self) -> tuple[DType, ...]:
        """Scalars travel as their bits."""
        return tuple(dtypes.unsigned(parameter.dtype.itemsize) for parameter in self._scalars.values())

    def scalar_values(self, scalars: Mapping[str, Any]) -> list[int]:
        values = []
        for (expr, dtype, word, is_position), parameter in self._scalars.items():
            value = host_value(expr, scalars)
            if is_position and abs(int(value)) > limits.SCALAR_POSITION:
                raise LimitError(
                    f"`{parameter.name}` is {value}; in a subscript or a test, the limit is {limits.SCALAR_POSITION}"
                )
            size, bits = parameter.dtype.itemsize, convert_number(value, dtype).tobytes()
            values.append(int.from_bytes(bits[word * size : (word + 1) * size], sys.byteorder))
        return values
