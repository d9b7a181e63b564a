"""Single nodes whose types are already chosen: constants, conversions, and folding."""

from __future__ import annotations

import operator
from dataclasses import replace
from typing import Any

import numpy as np

from kgen import dtypes, limits
from kgen.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType
from kgen.errors import DTypeError
from kgen.ir import numerics
from kgen.ir.expr import COMPARISONS, Apply, Const, Expr, Measure, Symbolic

_ON_SIZES = frozenset({"add", "sub", "mul", "floordiv", "mod", "neg", "abs", "min", "max"})
_ON_PYTHON_INTS: dict[str, Any] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "floordiv": lambda a, b: a // b if b else 0,
    "mod": lambda a, b: a % b if b else 0,
    "pow": lambda a, b: a ** min(b, 256 + b % 2) if b >= 0 else float(a) ** b if a else float("inf"),
    "neg": operator.neg,
    "abs": abs,
    "min": min,
    "max": max,
    "bitand": operator.and_,
    "bitor": operator.or_,
    "bitxor": operator.xor,
    "invert": operator.invert,
    "shl": lambda a, b: a << min(b, 256) if b >= 0 else 0,
    "shr": lambda a, b: a >> b if b >= 0 else -(a < 0),
}


def number_type(value: Any) -> tuple[DType, bool]:
    """The type of a Python or NumPy number, and whether it is weak."""
    if isinstance(value, np.generic):
        return dtypes.resolve(value.dtype), False
    for kind, dtype in ((bool, BOOL), (int, INT64), (float, FLOAT32), (complex, dtypes.BY_NAME["complex64"])):
        if isinstance(value, kind):
            return dtype, True
    raise DTypeError(f"expected a number, not {type(value).__name__}")


def const(value: Any) -> Const | Measure:
    if isinstance(value, Symbolic):
        return Measure(INT64, True, f"({value})" if " " in str(value) else str(value), value)
    dtype, weak = number_type(value)
    if isinstance(value, int):
        limits.check("bits in an integer constant", value.bit_length(), limits.CONSTANT_BITS)
    return Const(dtype, weak, value)


def convert_number(value: Any, dtype: DType) -> Any:
    """A Python or NumPy number as a 0-d array of `dtype`. A Python integer must fit an integer type."""
    if isinstance(value, int):
        if dtypes.is_integer(dtype):
            low, high = dtypes.limits(dtype)
            if not low <= value <= high:
                advice = f"{dtype.name} holds {low} to {high}. Cast the other operand to a wider type."
                raise DTypeError(f"{value} does not fit {dtype.name}", advice=advice)
            return np.asarray(value, dtype)
        value = float(value)
    if type(value) is float and dtype == FLOAT32 and 1e-37 < abs(value) < 1e38:
        return np.asarray(value, dtype)  # A warm call's usual scalar. It raises no warning that `cast` would silence.
    return numerics.cast(value, dtype)


def prepared(expr: Expr, dtype: DType) -> Expr:
    """An operand that is about to be converted to `dtype`, as precise as `dtype` if it is weak."""
    if (expr.dtype.kind == "c") != (dtype.kind == "c") or (dtype.kind == "c" and expr.dtype != dtype):
        if not (expr.uniform and dtype.kind == "c"):
            raise DTypeError(f"complex values can only be moved, not converted from {expr.dtype} to {dtype}")
    elif dtype == FLOAT64 and isinstance(expr, Apply) and expr.weak and expr.dtype == FLOAT32 and not expr.uniform:
        return replace(expr, dtype=dtype, operand=dtype, args=tuple(prepared(arg, dtype) for arg in expr.args))
    return expr


def require_fit(expr: Expr, dtype: DType) -> None:
    """Refuses an integer constant that `dtype` does not hold."""
    if isinstance(expr, Const) and isinstance(expr.value, int):
        convert_number(expr.value, dtype)


def check_constants(*exprs: Expr) -> None:
    """Refuses constants that do not fit these operations. That waits for the target, which may widen them."""
    for expr in exprs:
        if isinstance(expr, Apply) and not (expr.weak and all(arg.uniform for arg in expr.args)):
            for arg in expr.args[1:] if expr.op == "where" else expr.args:
                require_fit(arg, expr.operand)


def operation(op: str, args: tuple[Expr, ...], operand: DType, result: DType, weak: bool = False) -> Expr:
    """The node, or its value if that is known."""
    conditions = 1 if op == "where" else 0
    if not (weak and all(arg.uniform for arg in args)):
        args = (*args[:conditions], *(prepared(arg, operand) for arg in args[conditions:]))
    node = Apply(result, weak, op, args, operand)
    limits.check("levels of nesting in an expression", node.depth, limits.NESTING)
    if weak and op in _ON_SIZES and operand == INT64 and all(isinstance(arg, Const | Measure) for arg in args):
        numbers = [arg.value for arg in args if isinstance(arg, Const | Measure)]
        if sizes := [arg.value for arg in args if isinstance(arg, Measure)]:
            extremes = {"min": sizes[0].least, "max": sizes[0].largest}
            return const((_ON_PYTHON_INTS | extremes)[op](*numbers))
    values = [arg.value for arg in args if isinstance(arg, Const)]
    return const(fold(node, values)) if len(values) == len(args) else node


def fold(node: Apply, values: list[Any]) -> Any:
    """The operation on numbers. Weak ones compute as Python does, in double precision or without limit."""
    if not node.weak:
        first = [np.asarray(bool(values[0]))] if node.op == "where" else []
        if node.op in COMPARISONS and not all(dtypes.is_float(arg.dtype) for arg in node.args):
            exact = (float(v) if dtypes.is_float(arg.dtype) else int(v) for arg, v in zip(node.args, values))
            return np.bool_(getattr(operator, node.op)(*exact))
        arrays = [*first, *(convert_number(value, node.operand) for value in values[len(first) :])]
        return numerics.compute(node.op, arrays, node.operand, node.dtype)[()]
    if node.op == "where":
        chosen = values[1] if values[0] else values[2]
        return float(chosen) if dtypes.is_float(node.dtype) else chosen
    if node.op in COMPARISONS:
        return getattr(operator, node.op)(*values)
    if node.operand == INT64:
        return _ON_PYTHON_INTS[node.op](*values)
    operand, result = (FLOAT64 if dtypes.is_float(t) else t for t in (node.operand, node.dtype))
    return numerics.compute(node.op, [np.asarray(float(value)) for value in values], operand, result).item()


def cast(value: Expr, dtype: DType) -> Expr:
    """An explicit conversion. No target widens what is inside it."""
    if value.dtype == dtype and not value.weak:
        return replace(value, written=None) if value.written else value
    if isinstance(value, Const) and value.weak and dtypes.is_integer(dtype) and isinstance(value.value, int):
        return const(np.asarray(value.value % (1 << 64), UINT64).astype(dtype)[()])
    if value.weak and dtypes.is_float(value.dtype) and not dtypes.is_float(dtype):
        return operation("cast", (value,), FLOAT64 if value.uniform else value.dtype, dtype)
    if value.weak and value.dtype == INT64 and dtypes.is_integer(dtype):
        return operation("cast", (value,), INT64, dtype)
    return operation("cast", (value,), dtype, dtype)


def on_device(value: Expr, dtype: DType) -> Expr:
    """A number from the host as a `dtype`, with which the kernel computes on. An exported host can compute little."""
    return Apply(dtype, False, "cast", (value,), dtype, on_device=True)


def always(answer: bool, operand: Expr) -> Expr:
    """A comparison whose answer is known. It still reads its integer operand, which may give an index its range."""
    itself = operation("eq", (operand, operand), operand.dtype, BOOL, operand.weak)
    return operation("where", (itself, const(np.bool_(answer)), const(not answer)), BOOL, BOOL)
