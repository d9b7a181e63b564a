"""Integer operations as NumPy has them: they wrap, division floors, and nothing traps."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import dtypes
from kgen.codegen.c.spelling import ctype
from kgen.codegen.numerics.primitives import binary_template, c, compare, convert, integer_barrier, select, wrapping
from kgen.dtypes import FLOAT32, FLOAT64, INT32, UINT64, DType
from kgen.lowering.nodes import Literal, Node, literal
from kgen.targets.quirks import PORTABLE, Quirk

_BITWISE = {
    "bitand": "{0} & {1}",
    "bitor": "{0} | {1}",
    "bitxor": "{0} ^ {1}",
    "invert": "~{0}",
    "leading_zeros": "clz({0})",
}


def operation(op: str, dtype: DType, args: Sequence[Node], quirks: frozenset[Quirk] = PORTABLE) -> Node:
    if op in _BITWISE:
        return c(_BITWISE[op], dtype, *args)
    if op in ("sub", "neg") and dtype == dtypes.signed(2) and Quirk.INT16_MAGNITUDE in quirks:
        first = args[0] if op == "sub" else literal(0, dtype)
        return c(
            wrapping("{0} - {1}", dtype),
            dtype,
            integer_barrier(first) if isinstance(first, Literal) else first,
            args[-1],
        )
    if op in ("sub", "neg"):
        return c(wrapping("{0} - {1}" if op == "sub" else "-{0}", dtype), dtype, *args)
    if op == "abs":
        return _magnitude(args[0], quirks)
    if op == "bitwise_count":  # NumPy counts the bits of the magnitude.
        return c("popcount({0})", dtype, _magnitude(args[0], quirks))
    if op == "saturate":
        return _saturate(args[0], dtype)
    if op in ("floordiv", "mod"):
        return _divmod(args[0], args[1])[op == "mod"]
    if op in ("shl", "shr"):
        return _shift(op, args[0], args[1])
    if op == "pow":
        return _power(args[0], args[1], quirks)
    return c(binary_template(op, dtype), dtype, *args)


def _magnitude(x: Node, quirks: frozenset[Quirk] = PORTABLE) -> Node:
    """The least integer stays as it is, which `abs` does not promise: see Quirk.UNDEFINED_ABS."""
    if dtypes.limits(x.dtype)[0] == 0:
        return x
    sign = c(f"{{0}} >> {8 * x.dtype.itemsize - 1}", x.dtype, x)
    if x.dtype.itemsize == 2 and Quirk.INT16_MAGNITUDE in quirks:
        sign = integer_barrier(sign)
    return c(wrapping("{0} - {1}", x.dtype), x.dtype, c("{0} ^ {1}", x.dtype, x, sign), sign)


def long_to_double(x: Node) -> Node:
    """A 64-bit integer as a float64, made from its two words, for Quirk.LONG_CONVERSIONS."""
    word = INT32 if x.dtype != UINT64 else dtypes.unsigned(4)
    high, low = convert(c("{0} >> 32", x.dtype, x), word), convert(x, dtypes.unsigned(4))
    parts = convert(high, FLOAT64), literal(2.0**32, FLOAT64), convert(low, FLOAT64)
    return c("{0} * {1} + {2}", FLOAT64, *parts)


def long_to_float(x: Node) -> Node:
    """A 64-bit integer as a float32, made from its leading 31 or 32 bits.

    The last stands for all beyond, so it rounds only once.
    """
    word = dtypes.unsigned(4)
    size = c("as_<ulong>({0})", UINT64, _magnitude(x))
    high = convert(convert(c("{0} >> 32", UINT64, size), word), FLOAT32)
    dropped = c("max(as_<uint>({0}) >> 23, {1}) - {1}", word, high, literal(126, word))
    kept = c("{0} >> convert_<ulong>({1})", UINT64, size, dropped)
    inexact = compare("!=", c("{0} << convert_<ulong>({1})", UINT64, kept, dropped), size)
    leading = c("convert_<uint>({0}) | (convert_<uint>({1}) & 1u)", word, kept, inexact)
    scale = c("({0} + 127u) << 23", word, dropped)
    if x.dtype != UINT64:
        scale = c("{0} | (convert_<uint>({1} >> 32) & 0x80000000u)", word, scale, x)
    return c("convert_<float>({0}) * as_<float>({1})", FLOAT32, leading, scale)


def _saturate(x: Node, dtype: DType) -> Node:
    (low, high), (least, most) = dtypes.limits(dtype), dtypes.limits(x.dtype)
    if low > least:
        x = c("max({0}, {1})", x.dtype, x, literal(low, x.dtype))
    if high < most:
        x = c("min({0}, {1})", x.dtype, x, literal(high, x.dtype))
    return convert(x, dtype)


def _divmod(a: Node, b: Node) -> tuple[Node, Node]:
    dtype = a.dtype
    zero, one = literal(0, dtype), literal(1, dtype)
    is_positive = isinstance(b, Literal) and b.value > 0
    if isinstance(b, Literal) and is_positive and b.bits & b.bits - 1 == 0:
        shift, low_bits = literal(b.bits.bit_length() - 1, dtype), literal(b.bits - 1, dtype)
        return c("{0} >> {1}", dtype, a, shift), c("{0} & {1}", dtype, a, low_bits)
    # Dividing by 0 traps, and so does the least integer by -1.
    by = b if is_positive else select(compare("==", b, zero), one, b)
    if dtype.kind == "i" and not is_positive:
        by = select(compare("==", b, -1), one, by)
    quotient = c("{0} / {1}", dtype, a, by)
    remainder = c("{0} - {1} * {2}", dtype, a, quotient, by)
    if dtype.kind == "i":
        opposite = compare("<", c("{0} ^ {1}", dtype, remainder, by), zero)
        short = c("{0} & {1}", dtype, compare("!=", remainder, zero), opposite)
        quotient, remainder = (
            c("{0} + {1}", dtype, quotient, short),
            c("{0} + ({1} & {2})", dtype, remainder, short, by),
        )
        if not is_positive:
            quotient = select(compare("==", b, -1), operation("neg", dtype, [a]), quotient)
    return quotient if is_positive else select(compare("==", b, zero), zero, quotient), remainder


def _shift(op: str, a: Node, count: Node) -> Node:
    """A shift in which a count that is negative, or the width or more, shifts everything out."""
    dtype, bits = a.dtype, 8 * a.dtype.itemsize
    bare = dtypes.unsigned(dtype.itemsize)
    beyond = literal(-1 if isinstance(count, Literal) and count.bits >= bits else 0, dtypes.signed(dtype.itemsize))
    mask = beyond if isinstance(count, Literal) else compare(">=", convert(count, bare), bits)
    safe = select(mask, literal(bits - 1, dtype), count)
    shifted = c(wrapping("{0} << {1}", dtype) if op == "shl" else "{0} >> {1}", dtype, a, safe)
    return shifted if op == "shr" and dtype.kind == "i" else select(mask, literal(0, dtype), shifted)


def _power(base: Node, exponent: Node, quirks: frozenset[Quirk]) -> Node:
    dtype = base.dtype
    wide = dtypes.unsigned(max(dtype.itemsize, 4))
    power = convert(
        c(f"power_{ctype(wide)}<#>({{0}}, {{1}})", wide, convert(base, wide), convert(exponent, wide)), dtype
    )
    if dtype.kind == "u" or isinstance(exponent, Literal):
        return power
    is_unit = compare("==", _magnitude(base, quirks), 1)
    return select(c("{0} & ~{1}", dtype, compare("<", exponent, 0), is_unit), literal(0, dtype), power)
