"""What each operation means, in NumPy. The reference, constant folding and host-side scalars all use this."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kgen import dtypes
from kgen.dtypes import DType


def cast(value: Any, dtype: DType) -> Any:
    """Float to integer truncates and saturates, and NaN gives 0. Integer to integer wraps."""
    value = np.asarray(value)
    if value.dtype == dtype:
        return value
    with np.errstate(all="ignore"):
        if dtypes.is_narrow_float(value.dtype):
            value = value.astype(np.float32)
        if value.dtype.kind == "f" and dtypes.is_integer(dtype):
            low, high = dtypes.limits(dtype)
            wide = np.nan_to_num(value.astype(np.float64))
            above = wide >= float(high)
            return np.where(above, dtype.type(high), np.where(above, 0, np.maximum(wide, float(low))).astype(dtype))
        if dtypes.is_extra_float(dtype) and not (dtypes.is_float8(dtype) and value.dtype == dtypes.FLOAT64):
            value = value.astype(np.float32)
        return value.astype(dtype)


def saturate(value: Any, dtype: DType) -> Any:
    """Integer to integer, stopping at the ends of the new type."""
    (low, high), (least, most) = dtypes.limits(dtype), dtypes.limits(value.dtype)
    return np.clip(value, max(low, least), min(high, most)).astype(dtype)


def largest(dtype: DType) -> float:
    return float(dtypes.float_info(dtype).max)


def largest_consecutive(dtype: DType) -> int:
    """A float type holds every integer up to this."""
    return 1 << int(dtypes.float_info(dtype).nmant) + 1


def identity(reduction: str, dtype: DType) -> Any:
    """What a reduction starts from."""
    if reduction in ("add", "mul"):
        return dtype.type(reduction == "mul")
    low, high = (-math.inf, math.inf) if dtypes.is_float(dtype) else dtypes.limits(dtype)
    return dtype.type(low if reduction == "max" else high)


def _round_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(np.abs(x - whole) >= 0.5, whole + np.copysign(x.dtype.type(1), x), whole)


def _power(a: Any, b: Any) -> Any:
    if a.dtype.kind != "i":
        return np.power(a, b)
    # A negative exponent gives the fraction, truncated.
    return np.where(b >= 0, np.power(a, np.maximum(b, 0)), np.where(np.abs(a) == 1, np.power(a, b & 1), 0))


def _leading_zeros(x: Any) -> Any:
    bits = 8 * x.dtype.itemsize
    bare = x.view(dtypes.unsigned(x.dtype.itemsize))
    return sum(bare >> place == 0 for place in range(bits))


#: The functions that a driver's library approximates, within the error that OpenCL allows it.
ROUTINES: dict[str, Callable[..., Any]] = {
    "pow": _power,
    "erf": np.vectorize(math.erf, otypes=[np.float64]),
    "erfc": np.vectorize(math.erfc, otypes=[np.float64]),
    **{
        function.__name__: function
        for function in (
            np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.cbrt, np.hypot,
            np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2,
            np.sinh, np.cosh, np.tanh, np.arcsinh, np.arccosh, np.arctanh,
        )
    },
}  # fmt: skip
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **ROUTINES,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "floordiv": np.floor_divide,
    "mod": np.remainder,
    "fmod": np.fmod,
    "neg": np.negative,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "bitand": np.bitwise_and,
    "bitor": np.bitwise_or,
    "bitxor": np.bitwise_xor,
    "invert": np.invert,
    "shl": np.left_shift,
    "shr": np.right_shift,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
    "and": np.logical_and,
    "or": np.logical_or,
    "not": np.logical_not,
    "floor": np.floor,
    "ceil": np.ceil,
    "trunc": np.trunc,
    "rint": np.rint,
    "round_away": _round_away,
    "sqrt": np.sqrt,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "copysign": np.copysign,
    "bitwise_count": np.bitwise_count,
    "leading_zeros": _leading_zeros,
    "isnan": np.isnan,
    "isinf": np.isinf,
}


def compute(op: str, args: list[Any], operand: DType, result: DType) -> Any:
    """Applies an operation to arrays, converting them to `operand` first. Narrow floats compute in float32."""
    if op == "where":
        return np.where(args[0], cast(args[1], operand), cast(args[2], operand))
    args = [cast(arg, operand) for arg in args]
    if op == "cast":
        return cast(args[0], result)
    if op == "saturate":
        return saturate(args[0], result)
    if op == "bitcast":
        return args[0].view(result)
    with np.errstate(all="ignore"):
        return cast(FUNCTIONS[op](*(cast(arg, dtypes.accumulator(operand)) for arg in args)), result)
