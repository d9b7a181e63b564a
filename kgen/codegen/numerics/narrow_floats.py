"""Conversions of the floats of 8 and 16 bits, which a kernel holds as their bits. `operations` has the templates."""

from __future__ import annotations

import math

import numpy as np

from kgen import dtypes
from kgen.codegen.c.spelling import ctype
from kgen.codegen.numerics.primitives import c, compare, convert, select
from kgen.dtypes import FLOAT16, FLOAT32, FLOAT64, DType
from kgen.lowering.nodes import Node, literal

_SHORT, _WORD = dtypes.unsigned(2), dtypes.unsigned(4)


def widened(x: Node) -> Node:
    """A narrow float as a float32. An 8-bit one goes by way of the float16 with the same bits."""
    if dtypes.is_bfloat16(x.dtype):
        return c("as_<float>(convert_<uint>({0}) << 16)", FLOAT32, x)
    if x.dtype.name == "float8_e5m2":
        x = c("convert_<ushort>({0}) << 8", _SHORT, x)
    elif x.dtype.name == "float8_e4m3fn":
        # Its exponent has one bit less. That bit is set only for NaN, whose magnitude alone carries into it.
        spread = c("as_<ushort>((<short>)(convert_<short>(as_<char>({0})) * (short)128)) & (ushort)0xbf80", _SHORT, x)
        half = c("{0} | (({0} + (ushort)0x80) & (ushort)0x4000)", _SHORT, spread)
        return c("half_to_float<#>({0}) * {1}", FLOAT32, half, literal(256, FLOAT32))
    return c("half_to_float<#>({0})", FLOAT32, x)


def narrowed(x: Node, dtype: DType) -> Node:
    """A number rounded to a narrow float, with the roundings that NumPy and ml_dtypes make."""
    if x.dtype != FLOAT64 or dtypes.is_bfloat16(dtype):
        x = convert(x, FLOAT32)
    if dtype == FLOAT16:
        return c(f"{ctype(x.dtype)}_to_half<#>({{0}})", dtype, x)
    if dtype.itemsize == 1:
        return _to_eight_bits(x, dtype)
    bits = c("as_<uint>({0})", _WORD, x)
    rounded = c("({0} + 0x7fffu + (({0} >> 16) & 1u)) >> 16", _WORD, bits)
    return c(
        "convert_<ushort>({0})", dtype, select(compare("!=", x, x), c("({0} >> 16) | 0x40u", _WORD, bits), rounded)
    )


def _to_eight_bits(x: Node, dtype: DType) -> Node:
    """Rounds to even. What overflows gets the code after the largest number: infinity, or NaN where there is none."""
    wide, narrow, word = np.finfo(x.dtype), dtypes.float_info(dtype), dtypes.unsigned(x.dtype.itemsize)
    dropped, as_word = wide.nmant - narrow.nmant, f"as_<{ctype(word)}>"
    size = c("fabs({0})", x.dtype, x)
    bits = c(f"{as_word}({{0}})", word, size)
    # One addition moves the exponent to its new bias, and carries what lies beyond half of the last place.
    addend = (1 << dropped - 1) - 1 - (int(narrow.minexp - wide.minexp) << wide.nmant)
    terms = bits, literal(addend % (1 << wide.bits), word), literal(1, word)
    normal = c(f"({{0}} + {{1}} + (({{0}} >> {dropped}) & {{2}})) >> {dropped}", word, *terms)
    # The last place of this number is the least denormal, so adding it rounds and leaves the code in the low bits.
    rounder = literal(2.0 ** (narrow.minexp + dropped), x.dtype)
    denormal = c(f"{as_word}({{0}} + {{1}}) - {{2}}", word, size, rounder, literal(rounder.bits, word))
    code = select(compare("<", size, 2.0**narrow.minexp), denormal, normal)
    overflow, nan = (literal(literal(value, dtype).bits, word) for value in (math.inf, math.nan))
    code = c("min({0}, {1})", word, code, overflow)
    if nan.bits != overflow.bits:
        code = select(compare("==", x, x), code, nan)
    sign = c(f"({as_word}({{0}}) >> {wide.bits - 8}) & {{1}}", word, x, literal(0x80, word))
    return c("convert_<uchar>({0} | {1})", dtype, code, sign)
