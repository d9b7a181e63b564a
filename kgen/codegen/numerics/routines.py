"""Calls of the driver's maths library, with the workarounds for its faults. `operations` describes the templates."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kgen.codegen.c.spelling import ctype
from kgen.codegen.numerics.primitives import c, compare, select
from kgen.dtypes import FLOAT64, DType
from kgen.lowering.nodes import Node, literal
from kgen.targets.quirks import Quirk


def approximated(op: str, args: Sequence[Node], quirks: frozenset[Quirk]) -> Node:
    """One of `numerics.ROUTINES`."""
    name = op.replace("arc", "a")
    if name in ("sin", "cos", "tan") and Quirk.HUGE_ANGLES in quirks:
        return _periodic(name, args[0], quirks)
    if name == "pow" and Quirk.SLOW_ZEROS in quirks:
        return _power(args[0], args[1], quirks)
    if name == "hypot" and Quirk.SLOW_ZEROS in quirks:
        return _hypotenuse(args[0], args[1], quirks)
    result = _call(name, args, quirks)
    return _with_one_nan(result) if name in ("log", "log2", "log10") and Quirk.LOGARITHM_NANS in quirks else result


def remainder(a: Node, b: Node, quirks: frozenset[Quirk]) -> Node:
    """C's remainder, which is exact and has the sign of `a`."""
    rest, dtype = _call("fmod", (a, b), quirks), a.dtype
    if Quirk.WHOLE_REMAINDER not in quirks:
        return rest
    is_whole = compare("==", c("fabs({0})", dtype, rest), c("fabs({0})", dtype, b))
    return select(is_whole, c("copysign({0}, {1})", dtype, literal(0, dtype), a), rest)


def _periodic(name: str, x: Node, quirks: frozenset[Quirk]) -> Node:
    """A function of an angle, with the lanes that PoCL takes for huge, NaN among them, apart from the others."""
    is_usual = compare("<", c("fabs({0})", x.dtype, x), 2.0**23)
    usual = _call(name, [select(is_usual, x, literal(0, x.dtype))], quirks)
    huge = _function(name, x.dtype, quirks) + "({1})"
    return c(f"all({{0}}) ? {{2}} : ({{0}} ? {{2}} : {huge})", x.dtype, is_usual, x, usual)


def _power(a: Node, b: Node, quirks: frozenset[Quirk]) -> Node:
    """C's `pow`, for which the driver sees only positive bases."""
    dtype = a.dtype
    zero, one, nan = (literal(value, dtype) for value in (0, 1, np.nan))
    is_zero = compare("==", a, zero)
    of_zero = select(compare("==", b, zero), one, c("fabs({0}) * {1}", dtype, b, literal(np.inf, dtype)))
    of_others = _call("pow", (select(is_zero, one, c("fabs({0})", dtype, a)), b), quirks)
    size = select(is_zero, select(compare(">", b, zero), zero, of_zero), of_others)
    is_even = compare("==", c("trunc({0} * {1}) * 2", dtype, b, literal(0.5, dtype)), b)
    whole = select(is_even, size, c("copysign({0}, {1})", dtype, size, a))
    fraction = select(compare("<", a, zero), select(compare(">", a, -np.inf), nan, size), size)
    return select(compare("==", c("trunc({0})", dtype, b), b), whole, fraction)


def _hypotenuse(a: Node, b: Node, quirks: frozenset[Quirk]) -> Node:
    """C's `hypot`, for which the driver never sees two zeros."""
    is_zero = compare("==", a, 0)
    of_others = _call("hypot", (select(is_zero, literal(1, a.dtype), a), b), quirks)
    return select(is_zero, c("fabs({0})", b.dtype, b), of_others)


def _with_one_nan(x: Node) -> Node:
    return select(compare("==", x, x), x, literal(np.nan, x.dtype))


def _function(name: str, dtype: DType, quirks: frozenset[Quirk]) -> str:
    """A function of the driver's library, or the helper that stands for it."""
    if name == "cos" and dtype != FLOAT64 and Quirk.SLOW_COSINE in quirks:
        return "cosine_float<#>"
    in_fours = dtype == FLOAT64 and name in ("pow", "fmod") and Quirk.WIDE_DOUBLE_ROUTINES in quirks
    widened = name != "fmod" and Quirk.NARROW_ROUTINES in quirks
    return f"{name}_{ctype(dtype)}<#>" if in_fours or widened else name


def _call(name: str, args: Sequence[Node], quirks: frozenset[Quirk]) -> Node:
    places = ", ".join(f"{{{place}}}" for place in range(len(args)))
    return c(f"{_function(name, args[0].dtype, quirks)}({places})", args[0].dtype, *args)
