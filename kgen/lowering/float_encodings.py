"""Floats as integers that atomics can reduce: ordered keys for minima and maxima, and fixed point for sums."""

from __future__ import annotations

import numpy as np

from kgen import dtypes
from kgen.dtypes import BOOL, FLOAT32, INT64, DType
from kgen.lowering.nodes import Node, Operation, literal
from kgen.lowering.translate import cast

_UINT32 = dtypes.unsigned(4)
# Of a float32: the bits of its fraction, and those of infinity.
_FRACTION, _INFINITY = 23, 0x7F800000
# The largest term of a sum has this many bits in fixed point, which is eight more than a float32 holds.
_TERM_BITS = 32
#: So many terms cannot overflow 64 bits, even if each is rounded up.
MOST_TERMS = (1 << 63 - _TERM_BITS) - 1


def _apply(op: str, a: Node, b: Node | float) -> Node:
    other = b if isinstance(b, Node) else literal(b, a.dtype)
    return Operation(BOOL if op in ("eq", "ne", "lt", "gt") else a.dtype, op, (a, other))


def _where(test: Node, a: Node, b: Node) -> Node:
    return Operation(a.dtype, "where", (test, a, b))


def _bits(x: Node, dtype: DType) -> Node:
    return Operation(dtype, "bitcast", (x,))


def _reflected(bits: Node) -> Node:
    """Turns sign and magnitude into an integer of the same order, and back."""
    sign = _apply("shr", bits, 8 * bits.dtype.itemsize - 1)
    return _apply("bitxor", bits, _apply("bitand", sign, dtypes.limits(bits.dtype)[1]))


def ordered_key(x: Node, reduction: str) -> Node:
    """A signed integer that orders as the float does. A NaN gets the key that wins, which is a NaN's too."""
    dtype = dtypes.signed(x.dtype.itemsize)
    winner = literal(dtypes.limits(dtype)[reduction == "max"], dtype)
    return _where(Operation(BOOL, "isnan", (x,)), winner, _reflected(_bits(x, dtype)))


def from_ordered_key(key: Node, dtype: DType) -> Node:
    return _bits(_reflected(key), dtype)


def magnitude(x: Node) -> Node:
    """The bits of a float32 without its sign. They order as magnitudes do, with NaN above infinity."""
    return _apply("bitand", _bits(x, _UINT32), 0x7FFFFFFF)


def _exponent(size: Node) -> Node:
    """The biased exponent of a `magnitude`. A denormal has that of the least normal number."""
    return _apply("max", _apply("shr", size, _FRACTION), 1)


def fixed_point(x: Node, largest: Node) -> Node:
    """A float32 as an int64, rounded to `_TERM_BITS` at the scale of the `largest` magnitude in its sum.

    Where that is not finite, the sum counts infinities: the positive in its low word, the negative in its high word.
    """
    size, exponent = magnitude(x), _exponent(magnitude(x))
    significand = _apply("sub", size, _apply("shl", _apply("sub", exponent, 1), _FRACTION))
    # One spare bit rounds. Another allows for a routine that gives this kernel an ulp more than it gave the first.
    widened = _apply("shl", cast(significand, INT64), _TERM_BITS - (_FRACTION + 1) + 2)
    shift = _apply("min", _apply("sub", _apply("add", _exponent(largest), 1), exponent), 63)
    rounded = _apply("shr", _apply("add", _apply("shr", widened, cast(shift, INT64)), 1), 1)
    is_negative = _apply("ne", _bits(x, _UINT32), size)
    finite = _where(is_negative, Operation(INT64, "neg", (rounded,)), rounded)
    counted = _where(is_negative, literal(1 << 32, INT64), literal(1, INT64))
    infinite = _where(_apply("eq", size, _INFINITY), counted, literal(0, INT64))
    return _where(_apply("lt", largest, _INFINITY), finite, infinite)


def from_fixed_point(largest: Node, total: Node) -> Node:
    """A sum of `fixed_point` terms as a float32. It is scaled in two steps, as their product may be too small."""
    power = _bits(_apply("shl", _exponent(largest), _FRACTION), FLOAT32)
    finite = _apply("mul", _apply("mul", cast(total, FLOAT32), 2.0 ** (1 - _TERM_BITS)), power)
    above, below = (_apply("ne", cast(word, _UINT32), 0) for word in (total, _apply("shr", total, 32)))
    inf, minus_inf, nan = (literal(value, FLOAT32) for value in (np.inf, -np.inf, np.nan))
    infinite = _where(below, _where(above, nan, minus_inf), inf)
    return _where(_apply("lt", largest, _INFINITY), finite, _where(_apply("gt", largest, _INFINITY), nan, infinite))
