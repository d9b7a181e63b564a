"""Restates a write to `(a*x + b) // d`, as a resize makes, over the quotient and the few `x` that have it.

Lowering would search all `d` remainders for each element, and could not do that for a ratio of open sizes.
"""

from __future__ import annotations

from dataclasses import replace

from kgen import arith
from kgen.bind import Size
from kgen.bind.range_inference import is_plain
from kgen.bind.size import may_add_sizes, sized
from kgen.frontend import Value
from kgen.ir import Apply, Expr, Index, Statement, build, index, indices_in, walk
from kgen.ir.rewriting import substituted
from kgen.proof.scope import ProofScope

#: A short search has one of these lengths whatever the sizes, so that it is unrolled and needs few kernels.
_TAPS = (1, 2, 3, 4, 6, 8, 12, 16)


def by_quotient(statement: Statement) -> Statement:
    """The same sum, with an index for each such quotient in its subscripts."""
    for node in walk(*filter(is_plain, statement.subscripts)):
        is_quotient = isinstance(node, Apply) and node.op == "floordiv" and node.args[1].uniform
        if is_quotient and (restated := _restated(statement, node)) is not None:
            return by_quotient(restated)
    return statement


def _restated(statement: Statement, quotient: Expr) -> Statement | None:
    found = indices_in(quotient)
    if len(found) != 1 or found[0] in indices_in(*substituted(statement.subscripts, {quotient: build.const(0)})):
        return None
    (x,), scope = found, ProofScope(statement, None)
    dividend, divisor = map(scope.positions.integer, quotient.children)
    step = arith.lift(arith.stride(dividend, scope.variables[x]))
    shift = dividend - arith.multiply(step, scope.variables[x])
    if not (arith.is_uniform(step) and arith.is_uniform(shift)):
        return None
    a, b, d, count = sized(step), sized(shift), sized(divisor), statement.extents[x]
    if Size.same(a, 1) or Size.same(d, 1) or a <= 0 or d <= 0:
        return None
    least, most = b // d, (a * (count - 1) + b) // d
    extents: dict[Index, int] = {i: n for i, n in statement.extents.items() if i is not x}
    q, k = index(x.name, most - least + 1), index(f"d{x.name}", _taps(a, d))
    value = Value(q) if Size.same(least, 0) else Value(q) + least
    place = (d * value - b + a - 1) // a + Value(k)
    guard = ((place >= 0) & (place < count) & (a * place + b < d * (value + 1))).expr
    *subscripts, term, condition = substituted(
        [*statement.subscripts, statement.value, statement.guard or guard], {quotient: value.expr, x: place.expr}
    )
    return replace(
        statement,
        subscripts=tuple(subscripts),
        value=term,
        guard=guard if statement.guard is None else build.apply("and", guard, condition),
        extents=extents | {i: i.extent for i in (q, k) if i.extent is not None},
    )


def _taps(a: int, d: int) -> int:
    """At least as many as the values of `x` that have one quotient. An export has one kernel for all ratios."""
    enough = (count for count in _TAPS if not may_add_sizes() and d <= count * a)
    return next(enough, (d + a - 1) // a)
