"""The derivative of each operation, with PyTorch's choices at ties and kinks."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from kgen.errors import DTypeError
from kgen.frontend import Value
from kgen.frontend import vocabulary as fn
from kgen.ir import Const

_LN2, _LN10, _ERF_SLOPE = math.log(2), math.log(10), 2 / math.sqrt(math.pi)

#: These are constant between their steps.
STEPS = frozenset({"floor", "ceil", "trunc", "rint", "round_away", "floordiv"})

#: The partial derivative by each operand, from the result `y` and the operands. All are finite where the operands are.
_BOUNDED: dict[str, tuple[Callable[..., Any], ...]] = {
    "mul": (lambda y, a, b: b, lambda y, a, b: a),
    "tanh": (lambda y, x: 1 - y * y,),
    "sin": (lambda y, x: fn.cos(x),),
    "cos": (lambda y, x: -fn.sin(x),),
    "erf": (lambda y, x: _ERF_SLOPE * fn.exp(-x * x),),
    "erfc": (lambda y, x: -_ERF_SLOPE * fn.exp(-x * x),),
    "arctan": (lambda y, x: 1 / (1 + x * x),),
    "arcsinh": (lambda y, x: 1 / fn.hypot(x, 1),),
    "abs": (lambda y, x: _sign(x),),
    "copysign": (lambda y, a, b: _sign(a) * _sign(y), lambda y, a, b: 0),
}

#: The same for operations that have a pole, leave their domain or overflow.
_SINGULAR: dict[str, tuple[Callable[..., Any], ...]] = {
    "div": (lambda y, a, b: 1 / b, lambda y, a, b: -y * y if _is_one(a) else -y / b),
    "mod": (lambda y, a, b: 1, lambda y, a, b: -(a // b)),
    "fmod": (lambda y, a, b: 1, lambda y, a, b: -fn.trunc(a / b)),
    "pow": (
        lambda y, a, b: fn.where(b == 0, 0, b * a ** (b - 1)),
        lambda y, a, b: fn.where((a == 0) & (b >= 0), 0, y * fn.log(a)),
    ),
    "sqrt": (lambda y, x: 0.5 / y,),
    "rsqrt": (lambda y, x: -0.5 * y * y * y,),
    "cbrt": (lambda y, x: 1 / (3 * y * y),),
    "hypot": (lambda y, a, b: a / y, lambda y, a, b: b / y),
    "exp": (lambda y, x: y,),
    "exp2": (lambda y, x: _LN2 * y,),
    "expm1": (lambda y, x: fn.exp(x),),
    "log": (lambda y, x: 1 / x,),
    "log2": (lambda y, x: 1 / (_LN2 * x),),
    "log10": (lambda y, x: 1 / (_LN10 * x),),
    "log1p": (lambda y, x: 1 / (1 + x),),
    "tan": (lambda y, x: 1 + y * y,),
    "arcsin": (lambda y, x: fn.rsqrt((1 - x) * (1 + x)),),
    "arccos": (lambda y, x: -fn.rsqrt((1 - x) * (1 + x)),),
    "arctan2": (lambda y, a, b: _over_square(b, fn.hypot(a, b)), lambda y, a, b: _over_square(-a, fn.hypot(a, b))),
    "sinh": (lambda y, x: fn.cosh(x),),
    "cosh": (lambda y, x: fn.sinh(x),),
    "arccosh": (lambda y, x: fn.rsqrt(x - 1) * fn.rsqrt(x + 1),),
    "arctanh": (lambda y, x: 1 / ((1 - x) * (1 + x)),),
}


def _sign(x: Value) -> Value:
    """0 for NaN too."""
    return (x > 0).astype(x.dtype) - (x < 0).astype(x.dtype)


def _is_one(x: Value) -> bool:
    return isinstance(x.expr, Const) and x.expr.value == 1


def _over_square(x: Value, length: Value) -> Value:
    return fn.where(length == 0, 0, x / length / length)


def pulled_back(op: str, place: int, adjoint: Value, result: Value, operands: list[Value]) -> Value:
    """The share of the result's adjoint that goes to the operand at `place`. All have one float type."""
    if op in ("add", "cast") or (op, place) == ("sub", 0):
        return adjoint
    if op in ("sub", "neg"):
        return -adjoint
    if op in ("min", "max"):
        return _of_extreme(op, adjoint, operands[place], operands[1 - place])
    if op in _BOUNDED:
        return adjoint * _BOUNDED[op][place](result, *operands)
    if op not in _SINGULAR:
        raise no_gradient(f"`{op}`")
    slope = fn.cast(_SINGULAR[op][place](result, *operands), adjoint.dtype)
    if slope.expr.uniform:
        return adjoint * slope
    # An element that nothing depends on, as in the side that `where` does not take, must not give 0 * inf.
    return adjoint * fn.where((adjoint != 0) | fn.isfinite(slope), slope, 0)


def _of_extreme(op: str, adjoint: Value, own: Value, other: Value) -> Value:
    """Against a number this is `torch.clamp`, which passes all at its bound. Two tensors share a tie evenly."""
    if other.expr.uniform:
        return fn.where(own >= other if op == "max" else own <= other, adjoint, 0)
    loses = own < other if op == "max" else own > other
    return fn.where(loses, 0, fn.where(own == other, 0.5 * adjoint, adjoint))


def no_gradient(what: str) -> DTypeError:
    advice = "Leave that part out with kgen.detach(), or give it a gradient with kgen.with_gradient()."
    return DTypeError(f"{what} has no gradient", advice=advice)
