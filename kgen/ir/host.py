"""Evaluates expressions of constants and run-time scalars on the host, as Python and NumPy would."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from kgen.dtypes import INT64, is_integer
from kgen.ir.expr import COMPARISONS, POSITION_OPS, Apply, Const, Expr, Scalar
from kgen.ir.typed_nodes import convert_number, fold


def host_value(expr: Expr, scalars: Mapping[str, Any], known: dict[Any, Any] | None = None) -> Any:
    """A Python number if the expression is weak, else a NumPy scalar."""
    if isinstance(expr, Const):
        return expr.value
    if isinstance(expr, Scalar):
        value = scalars[expr.name]
        return value if expr.weak else convert_number(value, expr.dtype)[()]
    assert isinstance(expr, Apply)
    known = {} if known is None else known
    if expr not in known:
        evaluate = _exact if expr.op in COMPARISONS and expr.positional else host_value
        known[expr] = fold(expr, [evaluate(arg, scalars, known) for arg in expr.args])
    return known[expr]


def _exact(expr: Expr, scalars: Mapping[str, Any], known: dict[Any, Any]) -> int:
    """An integer as the proofs see it: with no overflow, whatever its type."""
    if not (isinstance(expr, Apply) and expr.op in POSITION_OPS and is_integer(expr.dtype)):
        return int(host_value(expr, scalars, known))
    if (key := (expr, "exact")) not in known:
        known[key] = fold(replace(expr, weak=True, operand=INT64), [_exact(arg, scalars, known) for arg in expr.args])
    return int(known[key])
