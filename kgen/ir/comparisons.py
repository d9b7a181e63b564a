"""Exact comparisons of an integer with a float. Neither is rounded, and the device needs no doubles unless one is."""

from __future__ import annotations

import math
import operator
from functools import reduce

from kgen import dtypes
from kgen.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from kgen.ir import numerics
from kgen.ir.expr import Const, Expr, scalars_in, walk
from kgen.ir.typed_nodes import always, cast, const, convert_number, on_device, operation

_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
#: A whole number travels to the kernel in float32 pieces of so many bits.
_PIECE_BITS = 22
#: Times this, even the least double keeps its sign as a float32.
_MAGNIFIER = 1e300


def exact(op: str, a: Expr, b: Expr, operand: DType) -> Expr:
    """The comparison `op` of an integer or bool and a float, in either order. `operand` is their common type."""
    swapped = dtypes.is_float(a.dtype)
    test, integer, real = (_MIRRORED[op], b, a) if swapped else (op, a, b)
    is_double = real.weak and real.uniform
    if (a.uniform and b.uniform) or (_holds(operand, integer) and not is_double):
        return operation(op, (a, b), operand, BOOL, a.weak and b.weak)
    if isinstance(integer, Const):
        return _with_constant_integer(_MIRRORED[test], real, int(integer.value))
    if not real.uniform:
        return _with_varying_float(test, on_device(integer, integer.dtype) if integer.uniform else integer, real)
    # As with any float, the proofs take the answer for data.
    dtype = dtypes.unsigned(1) if integer.dtype == BOOL else integer.dtype
    integer = operation("cast", (integer,), dtype, dtype)
    if isinstance(real, Const):
        return _with_constant_float(test, integer, float(real.value))
    return _with_scalar_float(test, integer, cast(real, FLOAT64))


def _holds(dtype: DType, integer: Expr) -> bool:
    """Whether a float type has every value that an integer can take."""
    if isinstance(integer, Const):
        return bool(float(convert_number(integer.value, dtype)) == int(integer.value))
    return dtypes.limits(integer.dtype)[1] <= numerics.largest_consecutive(dtype)


def _test(op: str, a: Expr, b: Expr) -> Expr:
    return operation(op, (a, b), a.dtype, BOOL)


def _calculate(op: str, a: Expr, b: Expr) -> Expr:
    return operation(op, (a, b), a.dtype, a.dtype)


def _not(condition: Expr) -> Expr:
    return operation("not", (condition,), BOOL, BOOL)


def _with_constant_integer(op: str, real: Expr, number: int) -> Expr:
    """`real op number`, for a number that falls between two floats."""
    nearest = float(convert_number(number, real.dtype))
    if op in ("eq", "ne"):
        return _test(op, real, const(math.nan))
    less, greater = ("lt", "ge") if nearest > number else ("le", "gt")
    return _test(less if op in ("lt", "le") else greater, real, const(nearest))


def _with_constant_float(op: str, integer: Expr, number: float) -> Expr:
    """`integer op number`, as a comparison with a whole number."""
    low, high = dtypes.limits(integer.dtype)
    if not low <= number <= high or (op in ("eq", "ne") and not number.is_integer()):
        return always(getattr(operator, op)(0, number), integer)
    return _test(op, integer, const(math.ceil(number) if op in ("lt", "ge") else math.floor(number)))


def _with_scalar_float(op: str, integer: Expr, double: Expr) -> Expr:
    """`integer op double`, as a comparison with the whole number nearest to a run-time double.

    The host takes the double apart with sums and products, which an exported host has too.
    """
    dtype, zero = integer.dtype, const(0)
    rest, pieces = double, []
    for shift in reversed(range(0, 8 * dtype.itemsize, _PIECE_BITS)):
        rounder = const(1.5 * 2.0 ** (52 + shift))
        piece = _calculate("sub", _calculate("add", rest, rounder), rounder)  # The nearest multiple of 2**shift.
        rest = _calculate("sub", rest, piece)
        digits = cast(cast(on_device(_calculate("mul", piece, const(2.0**-shift)), FLOAT32), dtypes.INT32), dtype)
        pieces.append(_calculate("shl", digits, const(shift)) if shift else digits)
    nearest = reduce(lambda a, b: _calculate("add", a, b), pieces)

    def sign(value: Expr) -> Expr:
        return on_device(_calculate("mul", value, const(_MAGNIFIER)), FLOAT32)

    low, high = dtypes.limits(dtype)
    highest = float(high) if float(high) == high else math.nextafter(high, 0)
    over_low, over_high = (sign(_calculate("sub", double, const(end))) for end in (float(low), highest))
    in_range = _calculate("and", _test("ge", over_low, zero), _test("le", over_high, zero))
    # How the double lies to the nearest whole number or, out of range, to any integer of the type.
    excess = operation("where", (in_range, sign(rest), over_high), FLOAT32, FLOAT32)
    differs = _calculate("and", _test("ne", integer, nearest), in_range)
    by_excess = _calculate("and", _not(differs), _test(_MIRRORED[op], excess, zero))
    return _calculate("or", _calculate("and", differs, _test(op, integer, nearest)), by_excess)


def _with_varying_float(op: str, integer: Expr, real: Expr) -> Expr:
    """`integer op real`. Rounding the integer keeps their order, except that it may make them equal."""
    dtype = dtypes.accumulator(real.dtype)
    rounded = cast(integer, dtype)
    back = cast(rounded, integer.dtype)
    # The largest integers round to a float beyond their type, from which the way back saturates.
    is_beyond = _test("ge", rounded, const(float(dtypes.limits(integer.dtype)[1] + 1)))
    went_up, went_down = _calculate("or", _test("gt", back, integer), is_beyond), _test("lt", back, integer)
    moved = {"lt": went_up, "ge": went_up, "gt": went_down, "le": went_down}.get(op)
    moved = moved or _calculate("or", went_up, went_down)
    if _is_modest_position(integer):  # The ranges of the indices mostly settle this, and the correction drops out.
        size = operation("abs", (integer,), INT64, INT64, True)
        moved = _calculate("and", _test("gt", size, const(numerics.largest_consecutive(dtype))), moved)
    is_false_tie = _calculate("and", _test("eq", rounded, real), moved)
    if op in ("lt", "gt", "ne"):
        return _calculate("or", _test(op, rounded, real), is_false_tie)
    return _calculate("and", _test(op, rounded, real), _not(is_false_tie))


def _is_modest_position(integer: Expr) -> bool:
    """Whether an integer is index arithmetic with no run-time scalar and no large constant, as a hash would have."""
    if not (integer.weak and integer.positional) or scalars_in(integer):
        return False
    return all(abs(node.value) < 1 << 24 for node in walk(integer) if isinstance(node, Const))
