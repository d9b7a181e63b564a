"""How the adjoint of an element is shared among the values that a reduction combines into it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from kgen import dtypes
from kgen.frontend import Value
from kgen.frontend import vocabulary as fn
from kgen.ir import Expr, Statement, Tensor, build
from kgen.ir.rewriting import copy_of, read

#: The adjoint of the value of a statement, at each of its points.
Share: TypeAlias = Callable[[Statement], Expr]


def start(tensor: Tensor) -> Statement:
    """What an updated tensor held, as one more statement of its reduction."""
    assert tensor.base is not None
    return replace(copy_of(tensor.base, tensor.name).statements[0], reduction=tensor.reduction)


def shares(tensor: Tensor, statements: Sequence[Statement], adjoint: Tensor) -> Share:
    if tensor.reduction in (None, "add"):
        return lambda statement: _at(adjoint, statement).expr
    terms = [*statements, *([] if tensor.base is None else [start(tensor)])]
    return (_of_product if tensor.reduction == "mul" else _of_extreme)(tensor, terms, adjoint)


def _at(tensor: Tensor, statement: Statement) -> Value:
    """The element of a tensor like its target that a statement writes."""
    return Value(read(tensor, statement.subscripts))


def _reduced(name: str, like: Tensor, reduction: str, terms: Sequence[Statement], value: Callable[..., Any]) -> Tensor:
    """Another reduction over the same points, of a function of each statement."""
    dtype = dtypes.accumulator(like.dtype)
    statements = (
        Statement(name, s.subscripts, build.cast(value(s).expr, dtype), s.guard, reduction, s.extents) for s in terms
    )
    return Tensor(name, like.shape, dtype, tuple(statements))


def _of_extreme(tensor: Tensor, terms: Sequence[Statement], adjoint: Tensor) -> Share:
    """Values that tie share evenly, as in `torch.amax`."""

    def wins(statement: Statement) -> Value:
        value = Value(statement.value).astype(tensor.dtype)
        return (value == _at(tensor, statement)) | fn.isnan(value)

    ties = _reduced("ties", tensor, "add", terms, wins)
    return lambda s: fn.where(wins(s), _at(adjoint, s) / _at(ties, s), 0).expr


def _of_product(tensor: Tensor, terms: Sequence[Statement], adjoint: Tensor) -> Share:
    """Each factor gets the product of the others. Zeros are kept apart, as they cannot be divided out."""

    def factor(statement: Statement) -> Value:
        return Value(statement.value).astype(dtypes.accumulator(tensor.dtype))

    def unless_zero(statement: Statement) -> Value:
        return fn.where(factor(statement) == 0, 1, factor(statement))

    def if_zero(statement: Statement) -> Value:
        return fn.where(factor(statement) == 0, factor(statement), 0)

    product = _reduced("nonzero", tensor, "mul", terms, unless_zero)
    count = _reduced("zeros", tensor, "add", terms, lambda statement: factor(statement) == 0)
    # This sum is 0, but it has the derivative of a lone zero, which second derivatives need.
    zero = _reduced("zero", tensor, "add", terms, if_zero)

    def share(s: Statement) -> Expr:
        other_zeros = _at(count, s) - (factor(s) == 0)
        others = _at(product, s) / unless_zero(s)
        vanishing = fn.where(other_zeros == 1, others * (_at(zero, s) - if_zero(s)), 0)
        return (_at(adjoint, s) * fn.where(other_zeros == 0, others, vanishing)).expr

    return share
