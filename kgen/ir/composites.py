"""The functions that are written in terms of others, so that no later pass needs to know them."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

from kgen import dtypes
from kgen.ir.build import apply, clip, common_type, where
from kgen.ir.expr import Expr
from kgen.ir.typed_nodes import cast, const


def _sign(x: Expr) -> Expr:
    if x.dtype.kind in "bu":
        return x if x.dtype == dtypes.BOOL else apply("min", x, const(1))
    if x.dtype.kind == "i":
        return clip(x, const(-1), const(1))
    zero_or_nan = apply("abs", x)
    return where(apply("gt", zero_or_nan, const(0)), apply("copysign", const(1), x), zero_or_nan)


def _signbit(x: Expr) -> Expr:
    return apply("lt", apply("copysign", const(1), x) if dtypes.is_float(x.dtype) else x, const(0))


def _isfinite(x: Expr) -> Expr:
    return apply("lt", apply("abs", x), const(math.inf)) if dtypes.is_float(x.dtype) else apply("eq", x, x)


def _ignoring_nan(op: str, a: Expr, b: Expr) -> Expr:
    if not dtypes.is_float(common_type(a, b)):
        return apply(op, a, b)
    return where(apply("isnan", a), b, where(apply("isnan", b), a, apply(op, a, b)))


def _fmod(a: Expr, b: Expr) -> Expr:
    if dtypes.is_float(common_type(a, b)):
        return apply("fmod", a, b)
    floored = apply("mod", a, b)
    is_beyond = apply("and", apply("ne", floored, const(0)), apply("bitxor", _signbit(a), _signbit(b)))
    return where(is_beyond, apply("sub", floored, b), floored)


def _logaddexp(a: Expr, b: Expr) -> Expr:
    weak = a.weak and b.weak
    result = dtypes.inexact(common_type(a, b))
    a, b = (x if weak else cast(cast(x, result), dtypes.accumulator(result)) for x in (a, b))
    # One choice, where `max` and `abs` would each have a kink, keeps the derivatives right at a tie.
    is_first = apply("gt", a, b)
    high, low = where(is_first, a, b), where(is_first, b, a)
    gap = where(apply("and", apply("eq", a, b), apply("isinf", a)), const(0), apply("sub", low, high))
    total = apply("add", high, apply("log1p", apply("exp", gap)))
    return total if total.dtype == result else cast(total, result)


def _counted(op: str, x: Expr) -> Expr:
    x = cast(x, dtypes.unsigned(1) if x.dtype == dtypes.BOOL else x.dtype)
    return cast(apply(op, x), dtypes.unsigned(1))


COMPOSITES: dict[str, Callable[..., Expr]] = {
    "sign": _sign,
    "signbit": _signbit,
    "isfinite": _isfinite,
    "fmin": partial(_ignoring_nan, "min"),
    "fmax": partial(_ignoring_nan, "max"),
    "fmod": _fmod,
    "logaddexp": _logaddexp,
    "bitwise_count": partial(_counted, "bitwise_count"),
    "leading_zeros": partial(_counted, "leading_zeros"),
}


def call(name: str, *args: Expr) -> Expr:
    """The function of that name, whether it is one operation or several."""
    return COMPOSITES[name](*args) if name in COMPOSITES else apply(name, *args)
