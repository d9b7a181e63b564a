"""Copies of a tensor that tell the compiler something: to keep it in memory, or what its gradient is."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from kgen import dtypes, ir
from kgen.bind import Variable
from kgen.errors import ShapeError
from kgen.frontend.trace import current
from kgen.frontend.traced import Tensor, as_tensor
from kgen.ir.rewriting import copy_of


def stored(x: Any) -> Tensor:
    """The values of a tensor, computed once into memory, and not fused into what reads them."""
    x = as_tensor(x)
    return _handle(replace(copy_of(x.variable.state(), x.variable.name), is_stored=True), x)


def detach(x: Any) -> Tensor:
    """The values of a tensor, through which no gradient flows."""
    return with_gradient(x, None)


def with_gradient(x: Any, like: Tensor | Callable[[], Tensor] | None) -> Tensor:
    """The values of the tensor `x`, with the gradient of `like`, whose own values are never computed.

    `like` may be a function that gives the tensor. It is then called only for a backward pass.
    """
    x, surrogates = as_tensor(x), current().surrogates
    if surrogates is None or not dtypes.is_float(x.dtype):
        return x.copy()
    marked = copy_of(x.variable.state(), x.variable.name)
    surrogate = None if like is None else as_tensor(like() if callable(like) else like).variable.state()
    if surrogate is not None and surrogate.shape != marked.shape:
        raise ShapeError(f"a tensor of shape {marked.shape} cannot take the gradient of one of shape {surrogate.shape}")
    surrogates[marked] = surrogate
    return _handle(marked, x)


def _handle(marked: ir.Tensor, like: Tensor) -> Tensor:
    result = Tensor(Variable(marked.name, base=marked))
    result.is_batch = like.is_batch
    return result.copy()
