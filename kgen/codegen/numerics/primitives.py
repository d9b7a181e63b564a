"""The smallest pieces that operations are built from. `operations` describes the templates."""

from __future__ import annotations

from kgen import dtypes
from kgen.codegen.c.spelling import ctype
from kgen.dtypes import BOOL, DType
from kgen.lowering.nodes import Literal, Node, Operation, literal


def c(template: str, dtype: DType, *args: Node) -> Node:
    return Operation(dtype, template, args)


def compare(sign: str, a: Node, b: Node | float) -> Node:
    other = b if isinstance(b, Node) else literal(b, a.dtype)
    return c(f"<mask>({{0}} {sign} {{1}})", dtypes.signed(a.dtype.itemsize), a, other)


def convert(x: Node, dtype: DType) -> Node:
    return x if x.dtype == dtype else c(f"convert_<{ctype(dtype)}>({{0}})", dtype, x)


def select(mask: Node, a: Node, b: Node) -> Node:
    if isinstance(mask, Literal):
        return a if mask.bits else b
    return c("<CHOOSE>({0}, {1}, {2})", a.dtype, convert(mask, dtypes.signed(a.dtype.itemsize)), a, b)


def integer_barrier(x: Node) -> Node:
    """An optimisation barrier: the same integer, of which NVIDIA's compiler knows nothing."""
    return c(f"{{0}} ^ ({ctype(x.dtype)})<UNSEEN_ZERO>", x.dtype, x)


def float_barrier(x: Node) -> Node:
    """An optimisation barrier: the same float, of which Mesa's compiler knows nothing."""
    bits = ctype(dtypes.unsigned(x.dtype.itemsize))
    return c(f"as_<{ctype(x.dtype)}>(as_<{bits}>({{0}}) ^ ({bits})<OPAQUE_ZERO>)", x.dtype, x)


def wrapping(expression: str, dtype: DType, multiplies: bool = False) -> str:
    """Integer arithmetic on `{0}` and `{1}` that wraps, where C's signed overflow would be undefined."""
    name, bare = ctype(dtype), ctype(dtypes.unsigned(dtype.itemsize))
    if dtype.itemsize == 2 and multiplies:  # Scalars of 16 bits multiply as signed ints.
        return f"convert_<{name}>({expression.format('convert_<uint>({0})', 'convert_<uint>({1})')})"
    if name == bare:
        return expression
    return f"as_<{name}>((<{bare}>)({expression.format(f'as_<{bare}>({{0}})', f'as_<{bare}>({{1}})')}))"


def binary_template(op: str, dtype: DType, is_simd: bool = True) -> str:
    """The four operations that also reduce: add, mul, min and max."""
    if dtype == BOOL:
        return "{0} | {1}" if op in ("add", "max") else "{0} & {1}"
    if op in ("add", "mul"):
        expression = "{0} + {1}" if op == "add" else "{0} * {1}"
        return expression if dtypes.is_float(dtype) else wrapping(expression, dtype, multiplies=op == "mul")
    if dtypes.is_float(dtype):
        # The comparison passes on a NaN in the second place. A GPU joins a test of the first to it at no cost.
        wins = f"{{0}} {'<' if op == 'min' else '>'} {{1}}"
        if not is_simd:
            return f"(({wins}) | ({{0}} != {{0}})) ? {{0}} : {{1}}"
        # A CPU has one instruction for the plain choice. There, a NaN in the first sets every bit, which is a NaN too.
        bits = ctype(dtypes.signed(dtype.itemsize))
        return f"as_<{ctype(dtype)}>(as_<{bits}>({wins} ? {{0}} : {{1}}) | (<{bits}>)(<mask>({{0}} != {{0}})))"
    return f"{op}({{0}}, {{1}})"
