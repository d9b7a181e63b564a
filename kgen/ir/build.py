"""Typed constructors for expressions: the rules of promotion."""

from __future__ import annotations

import math
import operator
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from kgen import dtypes
from kgen.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType
from kgen.errors import DTypeError
from kgen.ir import comparisons, numerics
from kgen.ir.expr import COMPARISONS, LOGIC, Apply, Const, Expr, Index, Scalar, walk
from kgen.ir.typed_nodes import always, cast, const, on_device, operation
from kgen.ir.typed_nodes import convert_number as convert_number
from kgen.ir.typed_nodes import number_type as number_type

_BITWISE = frozenset({"bitand", "bitor", "bitxor", "invert", "shl", "shr", "bitwise_count", "leading_zeros"})
_INEXACT = frozenset({"rint", "round_away", "sqrt", "rsqrt", "copysign", *numerics.ROUTINES}) - {"pow"}
_ON_BOOLS = {"bitand": "and", "bitor": "or", "invert": "not"}
_ARITHMETIC = frozenset({"add", "sub", "mul", "div", "floordiv", "mod", "pow"})
#: As products, these stay within the 16 ulp of a driver's `pow`, which takes 30 to 70 times as long on a CPU.
MULTIPLIED_POWERS = frozenset({-2, -1, 3, 4, 5, 6, 7, 8})


def _fits(expr: Expr, dtype: DType) -> bool:
    low, high = dtypes.limits(dtype)
    return isinstance(expr, Const) and low <= expr.value <= high


def common_type(*args: Expr) -> DType:
    """NumPy's promotion, with an index as an int64. Beside a uint64 it is one too, where NumPy would round both."""
    has_uint64 = any(arg.dtype == UINT64 for arg in args)
    adapting = [arg for arg in args if arg.adapts or (has_uint64 and arg.weak and dtypes.is_integer(arg.dtype))]
    result = dtypes.promote([arg.dtype for arg in args if arg not in adapting], [arg.dtype for arg in adapting])
    if result.kind != "c" and any(arg.dtype.kind == "c" for arg in args):
        return np.result_type(result, np.complex64)
    return result


def truth(expr: Expr) -> Expr:
    return expr if expr.dtype == BOOL else apply("ne", expr, const(0))


def apply(op: str, *args: Expr, target: DType | None = None) -> Expr:
    """The operation `op`, "where" or one of `numerics.FUNCTIONS`, with NumPy's result type or a wider `target`."""
    result = _choice(*args, target=target) if op == "where" else _computed(op, args, target)
    if not isinstance(result, Apply | Const) or (result.weak and (result.uniform or result.positional)):
        return result
    return replace(result, written=(op, args))


def _choice(condition: Expr, *arms: Expr, target: DType | None) -> Expr:
    operand = dtypes.widened(common_type(*arms), target)
    return operation("where", (truth(condition), *arms), operand, operand, all(arm.weak for arm in arms))


def _computed(op: str, args: tuple[Expr, ...], target: DType | None) -> Expr:
    if any(arg.dtype.kind == "c" for arg in args):
        raise DTypeError("complex values can only be moved, not computed with")
    weak = all(arg.weak for arg in args)
    operand = common_type(*args)
    if operand == BOOL:
        op = _ON_BOOLS.get(op, op)
    if op in LOGIC:
        return operation(op, tuple(map(truth, args)), BOOL, BOOL, weak)
    if op in COMPARISONS:
        return _compare(op, args[0], args[1], operand)
    if op in _BITWISE and dtypes.is_float(operand):
        headline = f"bitwise operations need integers, not {' and '.join(a.dtype.name for a in args)}"
        raise DTypeError(headline, advice="A power is written `**`." if op == "bitxor" else "")
    if not dtypes.is_float(operand):
        if op in ("isnan", "isinf"):
            return apply("ne", args[0], args[0])
        if op in ("floor", "ceil", "trunc"):
            return args[0]
        operand = _integer_operand(op, operand, weak)
    if op not in ("isnan", "isinf"):
        operand = dtypes.widened(operand, target)
    if op in ("min", "max") and dtypes.is_integer(operand) and not weak:
        return _extreme(op, args, operand)
    has_short_range = dtypes.is_float8(operand) or (op in _ARITHMETIC and operand == FLOAT16)
    if has_short_range and any(_may_overflow(arg, operand) for arg in args):
        finite = tuple(_kept_finite(arg, operand) if arg.weak else arg for arg in args)
        return cast(operation(op, finite, FLOAT32, FLOAT32), operand)
    if op == "pow" and isinstance(args[1], Const) and not isinstance(args[0], Const):
        if dtypes.is_integer(operand) and args[1].value < 0:
            raise DTypeError("an integer cannot be raised to a negative power", advice="Cast it to a float first.")
        if args[1].value == 2:  # As NumPy does, so that the bits match.
            return operation("mul", (args[0], args[0]), operand, operand, weak)
        if args[1].value == 0.5:
            return operation("sqrt", args[:1], operand, operand, weak)
        if args[1].value in MULTIPLIED_POWERS and dtypes.is_float(operand) and not weak:
            base = cast(cast(args[0], operand), dtypes.accumulator(operand))
            return cast(_multiplied_out(base, int(args[1].value)), operand)
    return operation(op, args, operand, BOOL if op in ("isnan", "isinf") else operand, weak)


def _multiplied_out(base: Expr, exponent: int) -> Expr:
    """A whole power, by repeated squaring."""
    if exponent < 0:
        return _multiplied_out(operation("div", (const(1), base), base.dtype, base.dtype), -exponent)
    if exponent == 1:
        return base
    root = _multiplied_out(base, exponent // 2)
    square = operation("mul", (root, root), base.dtype, base.dtype)
    return operation("mul", (square, base), base.dtype, base.dtype) if exponent % 2 else square


def _integer_operand(op: str, operand: DType, weak: bool) -> DType:
    if op == "div" or op in _INEXACT:
        return FLOAT32 if op == "div" or weak else dtypes.inexact(operand)
    if operand == BOOL and op != "bitxor":
        if weak:
            return INT64
        if op in ("sub", "neg"):
            raise DTypeError("bools cannot be subtracted or negated", advice="Use `^` or `not`, or cast them first.")
        if op in ("floordiv", "mod", "pow", "shl", "shr"):
            return dtypes.signed(1)
    return operand


def _may_overflow(number: Expr, dtype: DType) -> bool:
    """Whether a weak number can be too large for a narrow float. A run-time float is taken to fit a float16."""
    if not number.weak or number.dtype == BOOL:
        return False
    if isinstance(number, Const):
        converted = float(convert_number(number.value, dtype))
        return not (math.isfinite(converted) or converted == number.value or math.isnan(number.value))
    if isinstance(number, Apply) and number.op == "where":
        return any(_may_overflow(arm, dtype) for arm in number.args[1:])
    is_float = all(isinstance(node, Apply | Scalar) and dtypes.is_float(node.dtype) for node in walk(number))
    return dtypes.is_float8(dtype) or not is_float


def _kept_finite(number: Expr, dtype: DType) -> Expr:
    """A weak number as a float32: rounded to a narrow type, as NumPy has it, unless it would overflow."""
    if isinstance(number, Const):
        return number
    narrow, single = on_device(number, dtype), on_device(number, FLOAT32)
    overflows = apply("isinf" if math.isinf(convert_number(math.inf, dtype)) else "isnan", narrow)
    return operation("where", (overflows, single, narrow), FLOAT32, FLOAT32)


def _extreme(op: str, args: tuple[Expr, ...], operand: DType) -> Expr:
    """The minimum or maximum of integers. A bound beyond the type, as in `clip(uint8, -5, 300)`, never applies."""
    low, high = dtypes.limits(operand)
    end = high if op == "min" else low
    bound, other = args if args[0].weak else args[::-1]
    if isinstance(bound, Const):
        if bound.weak and (bound.value > end if op == "min" else bound.value < end):
            return cast(other, operand)
    elif bound.weak and bound.dtype == INT64 and not other.positional:
        least, most = dtypes.limits(INT64)
        if bound.uniform or least < end < most:  # Only the host has integers beyond int64.
            args = other, apply(op, bound, const(end))
    return operation(op, args, operand, operand)


def _compare(op: str, a: Expr, b: Expr, operand: DType) -> Expr:
    """Integers compare exactly, whatever the other type."""
    weak = a.weak and b.weak
    if dtypes.is_float8(operand) and any(not dtypes.is_float(x.dtype) or _may_overflow(x, operand) for x in (a, b)):
        a, b = (_kept_finite(x, operand) if x.weak and dtypes.is_float(x.dtype) else x for x in (a, b))
        a, b = (cast(x, FLOAT32) if x.dtype == operand else x for x in (a, b))
        operand = FLOAT32
    if dtypes.is_float(a.dtype) != dtypes.is_float(b.dtype):
        return comparisons.exact(op, a, b, operand)
    if a.dtype.kind in "biu" and b.dtype.kind in "biu":
        if dtypes.is_float(operand) or any(arg.weak and not _fits(arg, operand) for arg in (a, b)):
            operand = INT64
        for wide, other, if_negative in ((a, b, op in ("gt", "ge", "ne")), (b, a, op in ("lt", "le", "ne"))):
            fits = _fits(other, INT64) or _fits(other, wide.dtype)
            if isinstance(other, Const) and other.weak and not (fits or wide.positional):
                return always(getattr(operator, op)(*((0, other.value) if wide is a else (other.value, 0))), wide)
            if operand == INT64 and wide.dtype == UINT64:
                if other.weak and other.uniform and not wide.positional:  # The host tests its sign, at any magnitude.
                    kept = apply("max", other, const(0))
                    compared = operation(op, (wide, kept) if wide is a else (kept, wide), UINT64, BOOL)
                    return where(apply("lt", apply("shr", other, const(63)), const(0)), const(if_negative), compared)
                negative = apply("lt", other, const(0))
                if isinstance(negative, Const) and negative.value:
                    return always(if_negative, wide)
                return where(negative, const(if_negative), operation(op, (a, b), UINT64, BOOL))
    return operation(op, (a, b), operand, BOOL, weak)


def where(condition: Expr, a: Expr, b: Expr) -> Expr:
    return apply("where", condition, a, b)


def clip(value: Expr, low: Expr, high: Expr) -> Expr:
    return apply("min", apply("max", value, low), high)


def saturate(value: Expr, dtype: DType) -> Expr:
    """A conversion that stops at the largest and least finite values of `dtype`."""
    if dtype == BOOL or dtype.kind == "c":
        raise DTypeError(f"cannot saturate to {dtype.name}")
    if dtypes.is_float(dtype):
        largest = numerics.largest(dtype)
        if dtypes.is_float8(dtype):  # Its overflow may be a NaN, which no bound would catch.
            wide = cast(value, FLOAT64 if value.dtype == FLOAT64 else FLOAT32)
            return cast(clip(wide, const(-largest), const(largest)), dtype)
        return clip(cast(value, dtype), const(-largest), const(largest))
    if not dtypes.is_integer(value.dtype):
        return cast(value, dtype)
    return operation("saturate", (value,), value.dtype, dtype)


def bitcast(value: Expr, dtype: DType) -> Expr:
    if value.weak and dtype.itemsize <= 8:
        floating = dtypes.is_float(value.dtype) and dtype.itemsize > 1
        value = cast(value, np.dtype(f"{'f' if floating else 'u'}{dtype.itemsize}"))
    if value.dtype.itemsize != dtype.itemsize or dtype == BOOL or "c" in (dtype.kind, value.dtype.kind):
        advice = "bitcast needs a real type of the same size, other than bool."
        raise DTypeError(f"cannot bitcast {value.dtype.name} to {dtype.name}", advice=advice)
    return operation("bitcast", (value,), value.dtype, dtype)


def integer(op: str, *args: Expr) -> Expr:
    """Index arithmetic, as it is given."""
    return Apply(INT64, True, op, args, INT64)


def point_number(extents: Mapping[Index, int]) -> Expr:
    """The row-major number of a point among all those of some indices."""
    number: Expr = const(0)
    for i, extent in extents.items():
        number = integer("add", integer("mul", number, const(extent)), i)
    return number


def wrap(position: Expr, extent: int) -> Expr:
    """A gathered position, counted from the end if it is negative."""
    return Apply(INT64, False, "wrap", (position, const(extent)), INT64)


def outside(position: Expr, extent: int) -> Expr:
    """The condition that a subscript misses an axis of `extent` elements."""
    return Apply(BOOL, False, "outside", (position, const(extent)), INT64)
