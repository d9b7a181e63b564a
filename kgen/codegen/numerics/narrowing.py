"""Runs a reduction in a narrower type where that gives the very same result, so that a register holds more of it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from kgen import arith, dtypes
from kgen.bind import guards
from kgen.dtypes import BOOL, DType, is_narrow_float
from kgen.lowering.nests import volume
from kgen.lowering.nodes import (
    Literal,
    Load,
    Node,
    Operation,
    Position,
    Reduce,
    arms_of,
    literal,
    walk,
    with_arms,
)
from kgen.lowering.translate import cast, identity

_SHORT = dtypes.signed(2)
# A float32 holds every integer up to this, so a sum that stays below it is never rounded.
_EXACT_FLOAT = 1 << 24
# A sum of open length is narrowed for up to so many terms.
_OPEN_TERMS = 1 << 16


@dataclass(frozen=True)
class Narrowing:
    """A rule for `Rewrite`. Fewer than 32 bits gain only where arithmetic `is_simd`."""

    is_simd: bool

    def __call__(self, node: Node) -> Node:
        if isinstance(node, Reduce) and node.op == "add":
            return self._sum(node) or node
        if isinstance(node, Reduce) and node.op in ("min", "max"):
            return self._place(node) or (_half_extreme(node) if self.is_simd else None) or node
        # An extreme that has been found as a 16-bit float need not be widened and narrowed again.
        if (wide := _uncast(node)) and _is_half(node.dtype) and (half := _uncast(wide)) and half.dtype == node.dtype:
            return half if dtypes.is_float(wide.dtype) and wide.dtype.itemsize > 2 else node
        return node

    def _holding(self, low: int, high: int, least_bytes: int = 2) -> DType | None:
        sizes = (size for size in (2, 4) if size >= least_bytes and (self.is_simd or size == 4))
        kinds = (kind(size) for size in sizes for kind in (dtypes.signed, dtypes.unsigned))
        return next((kind for kind in kinds if dtypes.limits(kind)[0] <= low and high <= dtypes.limits(kind)[1]), None)

    def _sum(self, node: Reduce) -> Node | None:
        """A sum of narrow integers, in the narrowest type that holds it."""
        terms = [_uncast(term) for term in _terms(node, node.body)]
        if not terms or not all(term and (dtypes.is_integer(term.dtype) or term.dtype == BOOL) for term in terms):
            return None
        count = volume(node.axes)
        if not isinstance(count, int):
            count = _OPEN_TERMS if guards.assume(arith.at_most(count, _OPEN_TERMS)) else arith.bounds(count)[1]
        limits = [limit * count for term in terms if term for limit in dtypes.limits(term.dtype)]
        dtype = self._holding(min(limits), max(limits))
        if dtypes.is_float(node.dtype) and max(map(abs, limits)) > _EXACT_FLOAT:
            return None
        if dtype is None or (not dtypes.is_float(node.dtype) and dtype.itemsize >= node.dtype.itemsize):
            return None
        return cast(_again(node, node.op, dtype, lambda term: cast(term.children[0], dtype)), node.dtype)

    def _place(self, node: Reduce) -> Node | None:
        """The first or last position at which something holds."""
        terms = _terms(node, node.body)
        if not terms or not dtypes.is_integer(node.dtype) or not all(isinstance(term, Position) for term in terms):
            return None
        bounds = [bound for term in terms for bound in arith.bounds(term.terms[0])]
        # The positions are chosen by masks, which are as wide as what was compared.
        sizes = [
            4 if is_narrow_float(load.dtype) else load.dtype.itemsize for load in walk(node) if isinstance(load, Load)
        ]
        dtype = self._holding(min(bounds) - 1, max(bounds) + 1, max(sizes, default=1))
        if dtype is None or dtype.itemsize >= node.dtype.itemsize:
            return None
        found = _again(node, node.op, dtype, lambda term: Position(dtype, term.terms[0]))
        is_none = Operation(BOOL, "eq", (found, identity(node.op, dtype)))
        return Operation(node.dtype, "where", (is_none, identity(node.op, node.dtype), cast(found, node.dtype)))


def _is_half(dtype: DType) -> bool:
    return dtype.itemsize == 2 and dtypes.is_float(dtype)


def _half_extreme(node: Reduce) -> Node | None:
    """An extreme of 16-bit floats, as the greatest of integer keys.

    The least is the negative of the greatest negative.
    """
    kinds = {half.dtype if (half := _uncast(term)) else node.dtype for term in _terms(node, node.body)}
    if len(kinds) != 1 or not _is_half(dtype := kinds.pop()) or not dtypes.is_float(node.dtype):
        return None
    infinity = literal(float("inf"), dtype).bits

    def signed(bits: Node) -> Node:
        return _short("bitxor", bits, 0x8000) if node.op == "min" else bits

    def key(bits: Node) -> Node:
        """A key that orders floats, and is its own inverse.

        Minus infinity becomes the least, and a negative NaN wraps round to a positive one.
        """
        sign = _short("shr", bits, 15)
        return _short("add", _short("bitxor", bits, sign), _short("bitand", sign, infinity + 1))

    top = _again(node, "max", _SHORT, lambda term: key(signed(Operation(_SHORT, "bitcast", term.children))))
    return cast(Operation(dtype, "bitcast", (signed(key(top)),)), node.dtype)


def _short(op: str, *args: Node | int) -> Node:
    return Operation(_SHORT, op, tuple(arg if isinstance(arg, Node) else Literal(_SHORT, arg) for arg in args))


def _uncast(node: Node) -> Node | None:
    return node.args[0] if isinstance(node, Operation) and node.op == "cast" else None


def _terms(node: Reduce, part: Node) -> list[Node]:
    """What a part of a reduction's body may contribute."""
    if arms := arms_of(part):
        return [term for arm in arms for term in _terms(node, arm)]
    return [] if part is identity(node.op, node.dtype) else [part]


def _again(node: Reduce, op: str, dtype: DType, change: Callable[[Node], Node]) -> Reduce:
    """The reduction in another type, with each of its terms changed."""

    def body(part: Node) -> Node:
        if arms_of(part):
            return with_arms(part, body)
        return identity(op, dtype) if part is identity(node.op, node.dtype) else change(part)

    return Reduce(dtype, op, node.axes, body(node.body), node.shared)
