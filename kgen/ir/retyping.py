"""Builds an expression again for its place: a statement whose target has a type, or a subscript."""

from __future__ import annotations

from dataclasses import replace

from kgen import dtypes
from kgen.dtypes import INT64, DType
from kgen.ir import build
from kgen.ir.expr import COMPARISONS, LOGIC, POSITION_OPS, Apply, Const, Expr, walk

_MAY_LEAVE_TYPE = frozenset({"add", "sub", "mul", "neg", "abs"})


def for_target(root: Expr, target: DType) -> Expr:
    """The expression with each operation in the target's type, where that is wider and of the same kind."""
    done: dict[Expr, Expr] = {}

    def rebuilt(expr: Expr) -> Expr:
        if expr.written is None:
            return expr
        if expr not in done:
            op, old = expr.written
            args = tuple(map(rebuilt, old))
            is_final = op in COMPARISONS or op in LOGIC or dtypes.widened(expr.dtype, target) == expr.dtype
            done[expr] = expr if is_final and args == old else build.apply(op, *args, target=target)
        return done[expr]

    return rebuilt(root)


def for_subscript(root: Expr) -> Expr:
    """The expression with the bounds of `min` and `max` as they were written, not cut to the type of the data.

    Arithmetic in a subscript never overflows, so it can reach a bound that a value of its type could not.
    """
    done: dict[Expr, Expr] = {}

    def rebuilt(expr: Expr) -> Expr:
        if not isinstance(expr, Apply) or expr.written is None or expr.positional:
            return expr
        op, old = expr.written
        if op not in POSITION_OPS or not dtypes.is_integer(expr.dtype):
            return expr
        if expr not in done:
            is_cut = op in ("min", "max") and (op, old) != (expr.op, expr.args)
            if is_cut and _can_reach_bound(old):
                done[expr] = Apply(INT64, False, op, tuple(map(rebuilt, old)), INT64)
            else:
                args = tuple(map(rebuilt, expr.args))
                done[expr] = expr if args == expr.args else replace(expr, args=args)
        return done[expr]

    return rebuilt(root)


def _can_reach_bound(args: tuple[Expr, ...]) -> bool:
    bound, other = args if args[0].weak else args[::-1]
    if not isinstance(bound, Const):
        return True
    low, high = dtypes.limits(INT64)
    return low <= bound.value <= high and any(isinstance(n, Apply) and n.op in _MAY_LEAVE_TYPE for n in walk(other))
