"""What the host computes, as plain data that JSON can hold and any language can evaluate.

A formula is a number, the name of a size or a scalar, or a list of an operation and its operands.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import numpy as np

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind import Positions, scalar_variable
from kgen.bind.size import plain_name
from kgen.dtypes import DType
from kgen.errors import LimitError
from kgen.ir import Apply, Const, Expr, Scalar, walk

Formula: TypeAlias = Any

#: No product that the host computes, and no index in a kernel, may be larger.
LARGEST_PRODUCT = 1 << 56
_NODES = {
    arith.Product: "mul",
    arith.FloorDiv: "floordiv",
    arith.Mod: "mod",
    arith.Min: "min",
    arith.Max: "max",
    arith.Log2: "log2",
    arith.Exp2: "exp2",
    arith.Choice: "choose",
    arith.NonNegative: "nonnegative",
    arith.AllOf: "all",
    arith.AnyOf: "any",
}
_SIGNS = {"add": " + ", "sub": " - ", "mul": "*", "div": " / ", "floordiv": " // ", "mod": " % "}


def _product(*factors: int) -> int:
    result = 1
    for factor in factors:
        if abs(result := result * factor) > LARGEST_PRODUCT:
            raise LimitError("the sizes are too large for 64-bit index arithmetic")
    return result


def _in_doubles(function: Callable[..., Any]) -> Callable[..., float]:
    def apply(*args: float) -> float:
        with np.errstate(all="ignore"):
            return float(function(*map(np.float64, args)))

    return apply


_ON_TERMS = {name: arith.evaluation.FUNCTIONS[node] for node, name in _NODES.items()}
OPERATIONS: dict[str, Callable[..., Any]] = _ON_TERMS | {
    "add": lambda *terms: sum(terms),
    "mul": _product,
    "power_over": lambda power, divisor: (1 << power) // divisor if divisor > 0 else 0,
    "real_add": _in_doubles(np.add),
    "real_sub": _in_doubles(np.subtract),
    "real_mul": _in_doubles(np.multiply),
    "real_div": _in_doubles(np.divide),
    "real_neg": _in_doubles(np.negative),
    "float32": _in_doubles(np.float32),
}


def evaluate(formula: Formula, values: Mapping[str, Any]) -> Any:
    if isinstance(formula, str):
        return values[formula]
    if isinstance(formula, int | float):
        return formula
    return OPERATIONS[formula[0]](*(evaluate(operand, values) for operand in formula[1:]))


def names(*formulas: Formula) -> set[str]:
    """The sizes and scalars in some formulas."""
    inner = (names(*formula[1:]) for formula in formulas if isinstance(formula, list))
    return {formula for formula in formulas if isinstance(formula, str)}.union(*inner)


def substituted(formula: Formula, values: Mapping[str, Formula]) -> Formula:
    if isinstance(formula, list):
        return [formula[0], *(substituted(operand, values) for operand in formula[1:])]
    return values.get(formula, formula) if isinstance(formula, str) else formula


def _power_of_two(term: Term) -> Term | None:
    """The exponent of a term that is two to the power of some sizes."""
    parts, offset = arith.split(term)
    if offset or len(parts) != 1:
        return None
    ((atom, scale),) = parts.items()
    is_power = isinstance(atom, arith.Exp2) and scale > 0 and scale.bit_count() == 1
    return atom.args[0] + scale.bit_length() - 1 if is_power else None


def of_term(term: Term) -> Formula:
    if isinstance(term, Var):
        return plain_name(term)
    # The dividend of a reciprocal has up to 126 bits, so a host cannot compute it by itself.
    if isinstance(term, arith.FloorDiv) and (power := _power_of_two(term.args[0])) is not None:
        return ["power_over", of_term(power), of_term(term.args[1])]
    if type(term) in _NODES:
        return [_NODES[type(term)], *map(of_term, term.args)]
    parts, offset = arith.split(term)
    pieces = [of_term(atom) if n == 1 else ["mul", n, of_term(atom)] for atom, n in parts.items()]
    if max(map(abs, (offset, *parts.values()))) > LARGEST_PRODUCT:
        raise LimitError("a constant beside a size is too large to export")
    pieces = sorted(pieces, key=str) + [offset] * bool(offset or not pieces)
    return pieces[0] if len(pieces) == 1 else ["add", *pieces]


def integer_variable(scalar: Scalar) -> Var:
    """A run-time integer as a size, since the host knows it and can check conditions on it."""
    var = scalar_variable(scalar)
    return arith.SizeVar(var.name, var.low, var.high, hint=0)


def integer_term(expr: Expr) -> Term | None:
    """A scalar argument as index arithmetic, if that has the same value: only weak integers never wrap."""
    if not expr.positional or any(isinstance(node, Apply) and not node.weak for node in walk(expr)):
        return None
    return Positions({}, integer_variable, str).integer(expr)


def of_scalars(expr: Expr, dtype: DType) -> Formula:
    """The formula of a scalar argument, whose value is then converted to `dtype`."""
    while isinstance(expr, Apply) and expr.op == "cast" and expr.dtype == dtype and dtypes.is_float(dtype):
        expr = expr.args[0]
    if (term := integer_term(expr)) is not None and dtype != dtypes.BOOL:
        return of_term(term)
    if dtypes.is_float(dtype):
        return _real(expr)
    raise _too_hard(expr)


def _real(expr: Expr) -> Formula:
    if (term := integer_term(expr)) is not None:
        return of_term(term)
    if isinstance(expr, Const) and math.isfinite(expr.value):
        return float(expr.value)
    if not (expr.weak or expr.dtype in (dtypes.FLOAT32, dtypes.FLOAT64)) or not dtypes.is_float(expr.dtype):
        raise _too_hard(expr)

    def rounded(formula: Formula) -> Formula:
        return ["float32", formula] if expr.dtype == dtypes.FLOAT32 and not expr.weak else formula

    if isinstance(expr, Scalar):
        return rounded(expr.name)
    if isinstance(expr, Apply) and expr.op == "cast":
        return rounded(_real(expr.args[0]))
    if isinstance(expr, Apply) and f"real_{expr.op}" in OPERATIONS:
        return rounded([f"real_{expr.op}", *(rounded(_real(arg)) for arg in expr.args)])
    raise _too_hard(expr)


def _too_hard(expr: Expr) -> LimitError:
    names = ", ".join(dict.fromkeys(f"`{node.name}`" for node in walk(expr) if isinstance(node, Scalar)))
    advice = "Of Python's floats, exported code takes + - * / alone. Declare the scalar's type, or pass the result."
    return LimitError(f"what is computed from {names} alone cannot be exported", advice=advice)


def shown(formula: Formula, enclosed: bool = False) -> str:
    """A formula for people to read."""
    if not isinstance(formula, list):
        return str(formula)
    op, *operands = formula
    if op.removeprefix("real_") not in _SIGNS:
        return f"{op}({', '.join(map(shown, operands))})"
    sign = _SIGNS[op.removeprefix("real_")]
    parts = (shown(part, enclosed=sign != " + ") for part in operands)
    text = sign.join(parts).replace("+ -1*", "- ").replace("+ -", "- ")
    return f"({text})" if enclosed else text
