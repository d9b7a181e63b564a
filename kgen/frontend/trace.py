"""The state of the op that is being traced on this thread."""

from __future__ import annotations

from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from kgen import dtypes, ir, limits
from kgen.bind import Variable
from kgen.errors import NotationError


class NeedsValue(BaseException):
    """Python code asked for the value of a run-time scalar, so the op is traced again with it fixed."""


@dataclass
class Trace:
    inputs: list[ir.Tensor] = field(default_factory=list)
    #: Arrays that the function brought in itself. They are inputs too, after the arguments.
    constants: list[Any] = field(default_factory=list)
    updates: list[ir.Tensor] = field(default_factory=list)
    guards: list[ir.Expr] = field(default_factory=list)
    #: The run-time scalars whose values were asked for.
    needed: set[str] = field(default_factory=set)
    #: How many calls of ops are in progress inside this one.
    depth: int = 0

    def add_input(self, name: str, shape: tuple[int, ...], dtype: Any) -> Variable:
        limits.check("axes", len(shape), limits.RANK)
        limits.check("tensors in an op", len(self.inputs) + 1, limits.TENSORS)
        self.inputs.append(ir.Tensor(name, tuple(shape), dtypes.resolve(dtype)))
        return Variable(name, base=self.inputs[-1], updates=self.updates)


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace:
    trace = ACTIVE.get()
    if trace is None:
        raise NotationError("traced tensors and indices work only inside a function decorated with @kgen.op")
    return trace
