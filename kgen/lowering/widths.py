"""Takes arithmetic on the value of an index, which is an int64, to 32 bits or fewer where the result is the same."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith, dtypes
from kgen.bind import guards
from kgen.bind.positions import ARITHMETIC
from kgen.dtypes import INT32, INT64, DType
from kgen.ir import COMPARISONS
from kgen.lowering.nodes import Literal, Node, Operation, Position, arms_of, with_arms
from kgen.lowering.translate import cast

_Interval = tuple[int, int]
# With open sizes, a guard keeps positions below this, which leaves room for some arithmetic in 32 bits.
_USUAL_POSITION = 1 << 26
#: Operations whose low bits depend only on the low bits of their operands.
_MODULAR = frozenset({"add", "sub", "mul", "neg", "bitand", "bitor", "bitxor", "invert"})


class Widths:
    """A rule for `Rewrite`. It narrows what provably fits an int32, and what is cut to a narrower type anyway."""

    def __init__(self) -> None:
        #: The int64 values that are computed from an index.
        self._intervals: dict[Node, _Interval] = {}
        self._cut: dict[tuple[Node, DType], Node] = {}

    def __call__(self, node: Node) -> Node:
        if isinstance(node, Position) and node.dtype == INT64:
            low, high = arith.bounds(node.term)
            if arith.has_sizes(node.term) and guards.fits(node.term, _USUAL_POSITION):
                low, high = max(low, -_USUAL_POSITION), min(high, _USUAL_POSITION)
            self._intervals[node] = low, high
        elif any(child in self._intervals for child in node.children):
            interval = self._result(node)
            node = self._narrowed(node, interval) if isinstance(node, Operation) else node
            if node.dtype == INT64:
                self._intervals[node] = interval
        return node

    def _interval(self, node: Node) -> _Interval:
        if isinstance(node, Literal):
            return int(node.value), int(node.value)
        source = _extended(node)
        return self._intervals.get(node) or dtypes.limits((source or node).dtype)

    def _result(self, node: Node) -> _Interval:
        """Bounds on an int64. They are those of the type if it may have wrapped."""
        found = None
        if node.dtype == INT64 and arms_of(node):
            ends = [end for arm in arms_of(node) for end in self._interval(arm)]
            found = min(ends), max(ends)
        elif node.dtype == INT64 and isinstance(node, Operation):
            found = _interval_of(node.op, [self._interval(arg) for arg in node.args])
        return found if found and _fits(found, INT64) else dtypes.limits(INT64)

    def _narrowed(self, node: Operation, interval: _Interval) -> Node:
        if node.op == "cast" and dtypes.is_integer(node.dtype) and node.dtype.itemsize < 8:
            return self._low_bits(node.args[0], node.dtype)
        if node.op == "where" or not all(_fits(self._interval(arg), INT32) for arg in node.args):
            return node
        args = tuple(self._low_bits(arg, INT32) for arg in node.args)
        if node.op == "cast":
            return cast(args[0], node.dtype)
        if node.op in COMPARISONS or node.op == "saturate":
            return Operation(node.dtype, node.op, args)
        return cast(Operation(INT32, node.op, args), INT64) if _fits(interval, INT32) else node

    def _low_bits(self, node: Node, dtype: DType) -> Node:
        """An int64 wrapped to a narrower type."""
        if (node, dtype) not in self._cut:
            self._cut[node, dtype] = self._computed_in(node, dtype)
        return self._cut[node, dtype]

    def _computed_in(self, node: Node, dtype: DType) -> Node:
        node = _extended(node) or node
        is_wider = dtypes.is_integer(node.dtype) and node.dtype.itemsize > dtype.itemsize
        if is_wider and arms_of(node):
            return with_arms(node, lambda arm: self._low_bits(arm, dtype))
        if is_wider and isinstance(node, Operation) and node.op in _MODULAR:
            return Operation(dtype, node.op, tuple(self._low_bits(arg, dtype) for arg in node.args))
        return cast(node, dtype)


def _extended(node: Node) -> Node | None:
    """The integer or bool of which a node is a wider copy, with the same value."""
    if not (isinstance(node, Operation) and node.op == "cast" and dtypes.is_integer(node.dtype)):
        return None
    source = node.args[0]
    return source if source.dtype.kind in "biu" and _fits(dtypes.limits(source.dtype), node.dtype) else None


def _fits(interval: _Interval, dtype: DType) -> bool:
    low, high = dtypes.limits(dtype)
    return low <= interval[0] and interval[1] <= high


def _interval_of(op: str, operands: Sequence[_Interval]) -> _Interval | None:
    """Bounds on the exact result of an operation on integers, if any are known."""
    (low, high), (least, most) = operands[0], operands[-1]
    if op in ("bitand", "bitor", "bitxor", "invert"):
        power = 1 << max(max(end, ~end) for end in (low, high, least, most)).bit_length()
        return 0 if op != "invert" and min(low, least) >= 0 else -power, power - 1
    if op == "shr":
        return min(low, 0), max(high, 0)
    if op not in ARITHMETIC:
        return None
    return arith.bounds(ARITHMETIC[op](*(arith.Var(f"operand{n}", *ends) for n, ends in enumerate(operands))))
