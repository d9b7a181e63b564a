"""Whether two tensors are the same computation, written twice."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from kgen.ir.expr import Apply, Const, Expr, Index, Measure, Read, Scalar, Statement, Tensor


def are_same(first: Tensor, second: Tensor) -> bool:
    """True only if their elements are equal for all inputs. Extents compare as Python compares them."""

    @cache
    def same_tensors(a: Tensor | None, b: Tensor | None) -> bool:
        if a is b or a is None or b is None:
            return a is b
        return (
            len(a.statements) == len(b.statements) > 0
            and (a.dtype, a.shape) == (b.dtype, b.shape)
            and same_tensors(a.base, b.base)
            and same_values(a.fill, b.fill, {})
            and all(map(same_statements, a.statements, b.statements))
        )

    def same_statements(a: Statement, b: Statement) -> bool:
        twins = dict(zip(a.extents, b.extents))
        return (
            (a.reduction, list(a.extents.values())) == (b.reduction, list(b.extents.values()))
            and same_values(a.guard, b.guard, twins)
            and all(same_values(p, q, twins) for p, q in zip((a.value, *a.subscripts), (b.value, *b.subscripts)))
        )

    def same_values(left: Expr | None, right: Expr | None, twins: Mapping[Index, Index]) -> bool:
        @cache
        def same(a: Any, b: Any) -> bool:
            if a is None or type(a) is not type(b):
                return a is b
            if (a.dtype, a.weak, len(a.children)) != (b.dtype, b.weak, len(b.children)):
                return False
            return same_operations(a, b, twins) and all(map(same, a.children, b.children))

        return same(left, right)

    def same_operations(a: Expr, b: Any, twins: Mapping[Index, Index]) -> bool:
        match a:
            case Index():
                return twins.get(a) is b
            case Const():
                return repr(a.value) == repr(b.value)  # This tells -0.0 from 0.0.
            case Measure():
                return a.value == b.value
            case Scalar():
                return a.name == b.name
            case Read():
                return same_tensors(a.tensor, b.tensor)
            case Apply():
                return (a.op, a.operand) == (b.op, b.operand)
        return False

    return same_tensors(first, second)
