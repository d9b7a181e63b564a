"""Restates a write to `(a*x + b) // d + tap`, as a resize makes, over that position and the few `x` that reach it.

Lowering would search all `d` remainders for each element, and would need a kernel for each ratio of open sizes.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from kgen import arith
from kgen.bind import Size
from kgen.bind.range_inference import is_plain
from kgen.bind.size import may_add_sizes, sized
from kgen.frontend import Value
from kgen.frontend import vocabulary as fn
from kgen.ir import Apply, Expr, Index, Statement, Tensor, build, index, indices_in, walk
from kgen.ir.rewriting import read
from kgen.ir.scans import conjunction
from kgen.proof.scope import ProofScope

#: A short search has one of these lengths whatever the sizes, so that it is unrolled and needs few kernels.
_SEARCHES = (1, 2, 3, 4, 6, 8, 12, 16)


class _Ratio(NamedTuple):
    """A subscript that is `(a*x + b) // d`, plus `tap` if it has one. No other subscript has those indices."""

    x: Index
    tap: Index | None
    a: Any
    b: Any
    d: Any


def by_position(statement: Statement, shape: Sequence[int]) -> Statement:
    """The same sum into a tensor of this shape, with no ratio in its subscripts that is not whole."""
    for axis in range(len(shape)):
        if (ratio := _ratio_of(statement, axis)) is None:
            continue
        x, tap, a, b, d = ratio
        if may_add_sizes() or (d % a != 0 and a % d != 0):
            statement = _searched(statement, axis, ratio, shape)
            continue
        whole = (Value(x) + b // a) // (d // a) if d % a == 0 else a // d * Value(x) + b // d
        position = whole if tap is None else whole + Value(tap)
        statement = replace(statement, subscripts=_put(statement.subscripts, axis, position.expr))
    return statement


def _put(subscripts: Sequence[Expr], axis: int, subscript: Expr) -> tuple[Expr, ...]:
    return (*subscripts[:axis], subscript, *subscripts[axis + 1 :])


def _ratio_of(statement: Statement, axis: int) -> _Ratio | None:
    subscript, scope = statement.subscripts[axis], ProofScope(statement, None)
    own, others = indices_in(subscript), indices_in(*_put(statement.subscripts, axis, build.const(0)))
    quotients = [n for n in walk(subscript) if isinstance(n, Apply) and n.op == "floordiv" and not n.uniform]
    if not is_plain(subscript) or len(quotients) != 1 or not set(own).isdisjoint(others):
        return None
    x = indices_in(*quotients)[0]
    tap = next((i for i in own if i is not x), None)
    dividend, divisor = map(scope.positions.integer, quotients[0].args)
    step = arith.lift(arith.stride(dividend, scope.variables[x]))
    shift = dividend - arith.multiply(step, scope.variables[x])
    offset = scope.positions.integer(subscript) - scope.positions.integer(quotients[0])
    offset -= 0 if tap is None else scope.variables[tap]
    if len(own) > 2 or not all(map(arith.is_uniform, (step, shift, divisor, offset))):
        return None
    a, d = sized(step), sized(divisor)
    return None if Size.same(a, 1) or a <= 0 or d <= 0 else _Ratio(x, tap, a, sized(shift) + sized(offset) * d, d)


def _searched(statement: Statement, axis: int, ratio: _Ratio, shape: Sequence[int]) -> Statement:
    """Each position of an axis looks for the points that write to it, and reads their values."""
    (x, tap, a, b, d), extents = ratio, statement.extents
    taps = 1 if tap is None else extents[tap]
    length = _search_length(a, d * taps)
    position, step = index(x.name, shape[axis]), index(f"d{x.name}", length)
    found = (d * (Value(position) - (taps - 1)) - b + a - 1) // a + Value(step)
    found_tap = Value(position) - (a * found + b) // d
    point = {x: _opaque(found, extents[x])} | ({} if tap is None else {tap: _opaque(found_tap, taps)})
    subscripts = _put(statement.subscripts, axis, position)
    tests = [(found >= 0) & (found < extents[x]) & (found_tap >= 0)]
    value = statement.value
    if statement.guard is not None:  # It is now part of the value, and may be what kept the write inside.
        value = build.where(statement.guard, value, build.const(0))
        tests += [(Value(s) >= 0) & (Value(s) < n) for s, n in zip(subscripts, shape)]
    terms = Statement(statement.target, tuple(extents), value, None, None, extents)
    source = Tensor(statement.target, tuple(extents.values()), value.dtype, (terms,))
    return replace(
        statement,
        subscripts=subscripts,
        value=read(source, [point.get(i, i) for i in extents]),
        guard=conjunction(*(test.expr for test in tests)),
        extents={i: n for i, n in extents.items() if i not in point} | {position: shape[axis], step: length},
    )


def _search_length(a: int, d: int) -> int:
    """At least `d / a`. An export has one kernel for all ratios."""
    enough = (length for length in _SEARCHES if not may_add_sizes() and d <= length * a)
    return next(enough, (d + a - 1) // a)


def _opaque(position: Value, extent: int) -> Expr:
    """A position as if it were data. It then has no stride, on which the order of a float sum would depend."""
    if may_add_sizes():
        return position.expr
    return fn.clip(position.astype("int32" if extent < 1 << 31 else "int64"), 0, extent - 1).expr
