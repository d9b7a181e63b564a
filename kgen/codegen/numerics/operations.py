"""Rewrites the map's operations as OpenCL C expressions with NumPy's results, the same for scalars and vectors.

In a template, `{0}` is an argument, `<float>` that type at the operation's width, `<#>` the width alone, and `<mask>`
the sign that makes a scalar comparison give -1 as a vector one does. A mask is a signed integer, 0 or -1. A name in
capitals, such as `<CHOOSE>`, is a macro that the kernel then defines.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kgen import dtypes
from kgen.codegen.c.spelling import ctype
from kgen.codegen.numerics import integers, narrow_floats, routines
from kgen.codegen.numerics.primitives import (
    binary_template,
    c,
    compare,
    convert,
    float_barrier,
    integer_barrier,
    select,
)
from kgen.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT32, DType, is_narrow_float
from kgen.ir.numerics import ROUTINES
from kgen.lowering.nodes import Branch, Literal, Load, Node, Operation, Parameter, Prefix, Reduce, branch, literal
from kgen.targets.quirks import PORTABLE, Quirk

_SIGNS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
_FUNCTIONS = {"abs": "fabs", **{name: name for name in ("floor", "ceil", "trunc", "rint", "sqrt")}}
# The routines that `elementary.cl.j2` has.
_INLINED = frozenset({"exp", "erf", "tanh"})
# These give a narrow float exactly, so a result that is used again needs no rounding in between.
_EXACT = frozenset({"abs", "neg", "min", "max", "floor", "ceil", "trunc", "rint", "round_away", "copysign", "fmod"})
# The operations that Quirk.FOLDED_ZEROS bears on.
_FOLDED_ON_ZERO = frozenset({"add", "sub", "mul", "div", "floordiv", "mod"})
_SIGN_BIT = {"abs": "{{0}} & ({type}){rest:#x}", "neg": "{{0}} ^ ({type}){sign:#x}"}
# Adding 1.5 * 2**23 rounds a small float32 to even, and leaves the integer in the low bits.
_ROUNDER = 12582912.0
_DIGITS = {"float16": 11, "bfloat16": 8}


def memoised(method: Callable[..., Node]) -> Callable[..., Node]:
    def remembered(self: Operations, *key: Any) -> Node:
        if (method, *key) not in self.done:
            self.done[(method, *key)] = method(self, *key)
        return self.done[(method, *key)]

    return remembered


class Operations:
    """The rewriter of a map's operations into templates of OpenCL C."""

    def __init__(
        self,
        kind: str | None = None,
        quirks: frozenset[Quirk] = PORTABLE,
        has_fma: bool = False,
        is_shared: Callable[[Node], bool] = lambda _: False,
    ) -> None:
        """`kind` is that of the target, if the code is for only one. `has_fma` is for a CPU with that instruction.

        `is_shared` tells the divisors for which a work-item should keep a reciprocal.
        """
        self.has_fma, self.is_shared = has_fma, is_shared
        #: Converting to a 16-bit float and back takes longer than three operations.
        self.slow_halves = kind == "cpu"
        self.is_simd = kind != "gpu"
        self.quirks = quirks
        self.done: dict[tuple[Any, ...], Node] = {}

    @memoised
    def value(self, node: Node) -> Node:
        if isinstance(node, Load) and node.dtype == BOOL:  # Any byte but 0 is true; Pillow's masks hold 255.
            return c("min({0}, {1})", BOOL, node, literal(1, BOOL))
        if isinstance(node, Reduce | Prefix) and node.dtype == BOOL:
            return node.rebuilt(lambda body: self._flag(self.value(body)))
        if isinstance(node, Reduce | Prefix) and node.op == "mul" and dtypes.is_float(node.dtype):
            return node.rebuilt(lambda body: self._operand(body, self.value(body)))
        if not isinstance(node, Operation):
            return node.rebuilt(self.value)
        op, args, dtype = node.op, node.args, node.dtype
        if dtype == BOOL:
            return c("convert_<uchar>({0}) & {1}", BOOL, self.mask(node, 1), self._flag(literal(1, BOOL)))
        if op == "where":
            return select(self.mask(args[0], dtype.itemsize), self.value(args[1]), self.value(args[2]))
        if op == "cast":
            return self._cast(args[0], dtype)
        if op == "bitcast":
            return c(f"as_<{ctype(dtype)}>({{0}})", dtype, self.value(args[0]))
        if is_narrow_float(dtype) and op in _SIGN_BIT:
            sign = 1 << 8 * dtype.itemsize - 1
            return c(_SIGN_BIT[op].format(type=ctype(dtype), sign=sign, rest=sign - 1), dtype, self.value(args[0]))
        if dtypes.is_float(dtype):
            return self.as_float(self._float(node), dtype)
        return integers.operation(op, dtype, [self.value(arg) for arg in args], self.quirks)

    @memoised
    def real(self, node: Node) -> Node:
        """The value, as a float32 if it is a narrow float."""
        if not is_narrow_float(node.dtype):
            return self.value(node)
        if isinstance(node, Literal):
            return literal(node.value, FLOAT32)
        if isinstance(node, Operation) and node.op in _EXACT:
            return self._float(node)
        return self.as_float(self.value(node), FLOAT32)

    @memoised
    def mask(self, node: Node, size: int) -> Node:
        """A bool, as a mask of `size` bytes."""
        dtype = dtypes.signed(size)
        if isinstance(node, Literal):
            return literal(-node.bits, dtype)
        if isinstance(node, Branch):
            return branch(node.condition, self.mask(node.then, size), self.mask(node.otherwise, size))
        if not isinstance(node, Operation):
            flag = node if isinstance(node, Load) else self.value(node)
            return convert(self._test("!=", flag, literal(0, BOOL)), dtype)
        op, args = node.op, node.args
        if op in _SIGNS:
            return convert(self._test(_SIGNS[op], *map(self.real, args)), dtype)
        if op in ("isnan", "isinf", "cast") and args[0].dtype != BOOL:
            x = self.real(args[0])
            if op == "isinf":
                return convert(compare("==", c("fabs({0})", x.dtype, x), np.inf), dtype)
            return convert(self._test("!=", x, x if op == "isnan" else literal(0, x.dtype)), dtype)
        masks = [self.mask(arg, size) for arg in args]
        if op == "where":
            return select(*masks)
        templates = {"not": "~{0}", "abs": "{0}", "bitxor": "{0} ^ {1}", "mul": "{0} & {1}", "min": "{0} & {1}"}
        return c(templates.get(op, "{0} | {1}"), dtype, *masks)

    @memoised
    def _float(self, node: Operation) -> Node:
        op, args = node.op, [self.real(arg) for arg in node.args]
        if op in _FOLDED_ON_ZERO:
            args = list(map(self._operand, node.args, args))
        x, dtype = args[0], args[0].dtype
        if op in _INLINED and dtype == FLOAT32 and self.has_fma:
            return c(f"inline_{op}<#>({{0}})", dtype, x)
        if op in ROUTINES:
            return routines.approximated(op, args, self.quirks)
        if op == "div" and dtype == FLOAT32 and not self.is_shared(node.args[0]) and self.is_shared(node.args[1]):
            return _shared_quotient(x, args[1])
        if op == "fmod":
            return routines.remainder(x, args[1], self.quirks)
        if op == "rsqrt":  # OpenCL's own differs from one device to the next.
            return c("{0} / sqrt({1})", dtype, literal(1, dtype), x)
        if op in _FUNCTIONS:
            return c(f"{_FUNCTIONS[op]}({{0}})", dtype, x)
        if op == "round_away":  # The largest float below a half carries exactly the ties and what lies beyond them.
            below_half = literal(np.nextafter(dtype.type(0.5), dtype.type(0)), dtype)
            return c("trunc({0} + copysign({1}, {0}))", dtype, x, below_half)
        if op in ("floordiv", "mod"):
            return _divmod(x, args[1], self.quirks)[op == "mod"]
        if op in ("min", "max") and isinstance(args[1], Literal) and not np.isnan(args[1].value):
            return _bounded(x, op, args[1])
        templates = {"neg": "-{0}", "sub": "{0} - {1}", "div": "{0} / {1}", "copysign": "copysign({0}, {1})"}
        return c(templates.get(op) or binary_template(op, dtype, self.is_simd), dtype, *args)

    def _flag(self, x: Node) -> Node:
        """A bool that a reduction may join."""
        return integer_barrier(x) if Quirk.INVERTED_FLAGS in self.quirks else x

    def _test(self, sign: str, a: Node, b: Node) -> Node:
        """A comparison in the map."""
        if Quirk.DROPPED_CHOICE in self.quirks:
            a, b = (
                integer_barrier(x) if isinstance(x, Literal) and not dtypes.is_float(x.dtype) else x for x in (a, b)
            )
        return compare(sign, a, b)

    def _operand(self, node: Node, value: Node) -> Node:
        """The node's `value`, for float arithmetic."""
        return self._hidden(value) if Quirk.FOLDED_ZEROS in self.quirks and _may_fold_to_zero(node) else value

    def _hidden(self, x: Node) -> Node:
        return float_barrier(x)

    def _cast(self, source: Node, dtype: DType) -> Node:
        if dtypes.is_float(source.dtype) and dtypes.is_integer(dtype):
            return self._rounded_to_narrow(source, dtype) or _saturated(self.real(source), dtype)
        if not self.is_simd and source.dtype == BOOL and isinstance(source, Operation) and dtype.itemsize == 4:
            # A GPU would pack the bools into bytes, and unpack them again.
            flag = c("{0} & {1}", INT32, self.mask(source, 4), self._flag(literal(1, INT32)))
            return convert(flag, dtype)
        x = self.real(source)
        return self.as_float(x, dtype) if dtypes.is_float(dtype) else convert(x, dtype)

    def as_float(self, x: Node, dtype: DType) -> Node:
        """A value in C, converted to a type of float. A narrow float converts to float32 alone."""
        if is_narrow_float(x.dtype):
            return narrow_floats.widened(x)
        if dtypes.is_integer(x.dtype) and x.dtype.itemsize == 8 and Quirk.LONG_CONVERSIONS in self.quirks:
            x = integers.long_to_double(x) if dtype == FLOAT64 else integers.long_to_float(x)
        return narrow_floats.narrowed(x, dtype) if is_narrow_float(dtype) else convert(x, dtype)

    def _rounded_to_narrow(self, source: Node, dtype: DType) -> Node | None:
        """`int8(clip(rint(x), a, b))` and its like, with one addition in place of a rounding and a conversion."""
        if dtype.itemsize > 2 or source.dtype == FLOAT64:
            return None
        low, high = dtypes.limits(dtype)
        # Bounds apply from the inside out, so an inner one matters only within the outer ones.
        while isinstance(source, Operation) and source.op in ("min", "max") and isinstance(source.args[1], Literal):
            bound = float(source.args[1].value)
            if not bound.is_integer():
                return None
            kept = min(max(int(bound), low), high)
            low, high = (low, kept) if source.op == "min" else (kept, high)
            source = source.args[0]
        if not (isinstance(source, Operation) and source.op == "rint"):
            return None
        x = self._clamped(source.args[0], low, high)
        return convert(c("as_<int>({0} + {1})", INT32, x, literal(_ROUNDER, FLOAT32)), dtype)

    def _clamped(self, node: Node, low: int, high: int) -> Node:
        """A float32 that rounds to the same integer as the node does between two bounds.

        Between them a 16-bit result cannot overflow, and what underflows rounds to 0 anyway. So Veltkamp's splitting
        can round it, with no conversion.
        """
        digits = _DIGITS.get(node.dtype.name)
        may_split = self.slow_halves and digits and max(-low, high) <= 1 << digits
        if not (digits and may_split and isinstance(node, Operation) and node.op in ("add", "sub", "mul", "div")):
            return _clamped_number(self.real(node), low, high)
        if node.op == "div" and node.dtype == FLOAT16 and low <= 0 <= high:
            return _clamped_number(_half_quotient(*map(self.real, node.args)), low, high)
        x = _clamped_number(self._float(node), low, high)
        scaled = c("{0} * {1}", FLOAT32, x, literal((1 << 24 - digits) + 1, FLOAT32))
        return c("{0} - ({0} - {1})", FLOAT32, scaled, x)


def _may_fold_to_zero(node: Node) -> bool:
    """Whether a compiler may find a float to be 0 or -0, when the operands of its arithmetic are not seen to be."""
    if isinstance(node, Literal):
        return bool(node.value == 0)
    if isinstance(node, Operation) and node.op in _FOLDED_ON_ZERO:
        return all(isinstance(arg, Literal) for arg in node.args)
    if isinstance(node, Operation) and node.op == "cast":
        return not isinstance(node.args[0], Load | Parameter)
    return not isinstance(node, Load | Parameter)


def _shared_quotient(a: Node, b: Node) -> Node:
    """`a / b` with the same bits, in half the instructions once the reciprocal is known."""
    is_moderate = c("{0} & {1}", INT32, compare(">=", b, 2.0**-40), compare("<=", b, 2.0**40))
    inverse = select(is_moderate, c("{0} / {1}", FLOAT32, literal(1, FLOAT32), b), literal(np.nan, FLOAT32))
    return c("shared_quotient<#>({0}, {1}, {2})", FLOAT32, a, b, inverse)


def _half_quotient(a: Node, b: Node) -> Node:
    """`a / b` for two float16, rounded to 11 digits whatever its exponent. One reciprocal may serve many lanes.

    No such quotient lies half way between two results, nor near enough for the error of the reciprocal to matter.
    """
    near = c("as_<uint>({0} * {1})", dtypes.unsigned(4), a, c("{0} / {1}", FLOAT32, literal(1, FLOAT32), b))
    return c("as_<float>(({0} + 0x1000u) & 0xffffe000u)", FLOAT32, near)


def _bounded(x: Node, op: str, bound: Node) -> Node:
    """The minimum or maximum with a number. NaN fails the comparison, and so is passed on."""
    return c(f"{{0}} {'>' if op == 'min' else '<'} {{1}} ? {{1}} : {{0}}", x.dtype, x, bound)


def _clamped_number(x: Node, low: int, high: int) -> Node:
    """x between two bounds, and 0 if it is NaN."""
    if low == 0:  # NaN fails the comparison.
        positive = c("{0} > {1} ? {0} : {1}", x.dtype, x, literal(0, x.dtype))
        return _bounded(positive, "min", literal(high, x.dtype))
    if low <= 0 <= high:  # This order takes fewer instructions.
        x = select(compare("==", x, x), x, literal(0, x.dtype))
    inside = _bounded(_bounded(x, "max", literal(low, x.dtype)), "min", literal(high, x.dtype))
    return inside if low <= 0 <= high else select(compare("==", x, x), inside, literal(0, x.dtype))


def _saturated(x: Node, dtype: DType) -> Node:
    low, high = dtypes.limits(dtype)
    if dtype.itemsize <= 2:
        return convert(convert(_clamped_number(x, low, high), INT32), dtype)
    below = compare("<", x, float(high + 1))  # False for NaN too.
    inside = convert(select(below, _bounded(x, "max", literal(low, x.dtype)), literal(0, x.dtype)), dtype)
    return select(compare(">=", x, float(high + 1)), literal(high, dtype), inside)


def _divmod(a: Node, b: Node, quirks: frozenset[Quirk]) -> tuple[Node, Node]:
    """Python's floor division and remainder of floats."""
    dtype = a.dtype
    zero, one = literal(0, dtype), literal(1, dtype)
    rest = routines.remainder(a, b, quirks)
    whole = c("({0} - {1}) / {2}", dtype, a, rest, b)
    exact = compare("==", rest, zero)
    other_side = c("~{0} & ({1} ^ {2})", exact.dtype, exact, compare("<", b, zero), compare("<", rest, zero))
    remainder = select(other_side, c("{0} + {1}", dtype, rest, b), rest)
    whole = select(other_side, c("{0} - {1}", dtype, whole, one), whole)
    floor = c("floor({0})", dtype, whole)
    nearest = select(compare(">", c("{0} - {1}", dtype, whole, floor), 0.5), c("{0} + {1}", dtype, floor, one), floor)
    ratio = c("{0} / {1}", dtype, a, b)
    quotient = select(compare("==", whole, zero), c("copysign({0}, {1})", dtype, zero, ratio), nearest)
    return select(compare("==", b, zero), ratio, quotient), select(
        exact, c("copysign({0}, {1})", dtype, zero, b), remainder
    )
