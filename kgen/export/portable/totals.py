"""The running values of reductions in a portable kernel."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import dtypes
from kgen.codegen.numerics.primitives import binary_template
from kgen.dtypes import DType
from kgen.export.portable.text import Text, Value, broadcast, lane_of, type_of
from kgen.lowering.translate import identity
from kgen.powers import ceil_power


class Total:
    """A variable that takes one term after another. A sum of floats also keeps its rounding errors."""

    def __init__(self, code: Text, op: str, dtype: DType, is_vector: bool) -> None:
        self._code, self._op, self._dtype = code, op, dtype
        start = broadcast(code.constant(identity(op, dtype)), is_vector)
        self._value = code.mutable("total", start)
        self._error = code.mutable("error", start) if op == "add" and dtypes.is_float(dtype) else None

    def add(self, term: Value) -> None:
        code, total = self._code, self._value
        term = code.named_value(broadcast(term, total.is_vector), "term")
        if self._error is None:
            code.line(f"{total.text} = {_joined(code, self._op, total, term).text};")
        else:
            kind = type_of(self._dtype, total.is_vector)
            code.line(f"ADD_COMPENSATED({kind}, {total.text}, {self._error.text}, {term.text});")

    def result(self) -> Value:
        if self._error is None:
            return self._value
        text = f"COMPENSATED({self._value.text}, {self._error.text})"
        return self._code.named_value(Value(text, self._dtype, self._value.is_vector), "sum")

    def across_lanes(self) -> Value:
        code, dtype = self._code, self._dtype
        if self._error is not None:
            text = f"SUM_OF_LANES({type_of(dtype)}, {self._value.text}, {self._error.text})"
            return code.named_value(Value(text, dtype), "sum")
        joined = Total(code, self._op, dtype, is_vector=False)
        with code.scope("FOR_LANES(lane, VEC_SIZE)"):
            joined.add(Value(lane_of(self._value), dtype))
        return joined.result()


def by_halves(code: Text, op: str, values: Sequence[Value]) -> Value:
    """Joins each value of the first half with its like in the second, until one is left."""
    while len(values) > 1:
        half = ceil_power(len(values)) // 2
        pairs = zip(values, values[half:])
        joined = [code.shortened(_joined(code, op, a, b)) for a, b in pairs]
        values = [*joined, *values[len(joined) : half]]
    return values[0]


def _joined(code: Text, op: str, a: Value, b: Value) -> Value:
    return code.applied(binary_template(op, a.dtype, is_simd=False), a.dtype, [a, b])
