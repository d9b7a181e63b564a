"""Floats as integers that atomics can reduce: ordered keys for minima and maxima, and fixed point for sums."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from kgen import dtypes
from kgen.dtypes import BOOL, FLOAT32, FLOAT64, INT64, DType
from kgen.lowering.nodes import Node, Operation, literal
from kgen.lowering.translate import cast

# In fixed point, the largest term of a sum has this many more bits than its type.
_EXTRA_BITS = 8
# What a term adds to one int64 has at most this many bits.
_WORD = 32
#: So many terms cannot overflow an int64, even if each is rounded up.
MOST_TERMS = (1 << 63 - _WORD) - 1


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
    """The bits of a float without its sign. They order as magnitudes do, with NaN above infinity."""
    size = x.dtype.itemsize
    return _apply("bitand", _bits(x, dtypes.unsigned(size)), dtypes.limits(dtypes.signed(size))[1])


def _exponent(size: Node, dtype: DType) -> Node:
    """The biased exponent of a `magnitude`. A denormal has that of the least normal number."""
    return _apply("max", _apply("shr", size, np.finfo(dtype).nmant), 1)


def _halves(x: Node) -> tuple[Node, Node]:
    """The low word of an int64, and its high word with the sign, each as an int64."""
    return _apply("bitand", x, (1 << _WORD) - 1), _apply("shr", x, _WORD)


def fixed_point(x: Node, largest: Node) -> Sequence[Node]:
    """A float as an integer, at the scale of the `largest` magnitude in its sum: one int64, or two for a float64.

    Where that is not finite, the sum counts infinities: the positive in the low word, the negative in the high word.
    """
    fraction, infinity, size = np.finfo(x.dtype).nmant, literal(np.inf, x.dtype).bits, magnitude(x)
    exponent = _exponent(size, x.dtype)
    significand = _apply("sub", size, _apply("shl", _apply("sub", exponent, 1), fraction))
    # One spare bit rounds. Another allows for a routine that gives this kernel an ulp more than it gave the first.
    widened = _apply("shl", cast(significand, INT64), _EXTRA_BITS + 2)
    shift = _apply("min", _apply("sub", _apply("add", _exponent(largest, x.dtype), 1), exponent), 63)
    rounded = _apply("shr", _apply("add", _apply("shr", widened, cast(shift, INT64)), 1), 1)
    is_negative = _apply("ne", _bits(x, size.dtype), size)
    finite = _where(is_negative, Operation(INT64, "neg", (rounded,)), rounded)
    counted = _where(is_negative, literal(1 << _WORD, INT64), literal(1, INT64))
    infinite = _where(_apply("eq", size, infinity), counted, literal(0, INT64))
    whole = _where(_apply("lt", largest, infinity), finite, infinite)
    return (whole,) if x.dtype == FLOAT32 else _halves(whole)


def from_fixed_point(largest: Node, *totals: Node) -> Node:
    """The sums of `fixed_point` as a float. It is scaled in two steps, as their product may be too small."""
    dtype = FLOAT32 if len(totals) == 1 else FLOAT64
    fraction, infinity = np.finfo(dtype).nmant, literal(np.inf, dtype).bits
    if dtype == FLOAT32:
        (low, high), total = _halves(totals[0]), cast(totals[0], dtype)
    else:
        low, carried = _halves(totals[0])
        high = _apply("add", totals[1], carried)
        total = _apply("add", _apply("mul", cast(high, dtype), 2.0**_WORD), cast(low, dtype))
    power = _bits(_apply("shl", _exponent(largest, dtype), fraction), dtype)
    finite = _apply("mul", _apply("mul", total, 2.0 ** -(fraction + _EXTRA_BITS)), power)
    inf, minus_inf, nan = (literal(value, dtype) for value in (np.inf, -np.inf, np.nan))
    infinite = _where(_apply("ne", high, 0), _where(_apply("ne", low, 0), nan, minus_inf), inf)
    return _where(_apply("lt", largest, infinity), finite, _where(_apply("gt", largest, infinity), nan, infinite))
