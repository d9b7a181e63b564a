"""The state of the op that is being traced on this thread."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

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
    #: NumPy arrays that the function cannot change while it runs, and that kernels therefore read where they are.
    live_arrays: Sequence[np.ndarray] = ()
    #: The size of the other NumPy arrays among the constants, which are copies.
    copied_bytes: int = 0
    #: The result of `view += v`, and how to carry it out. That waits, as it may be the middle of `t[key] += v`.
    pending: tuple[Any, Callable[[], None]] | None = None
    #: While a backward pass is traced: the tensors that have the gradient of another, or none.
    surrogates: dict[ir.Tensor, ir.Tensor | None] | None = None

    def flush(self) -> None:
        """Carries out the pending update of a view."""
        if self.pending is not None:
            (_, update), self.pending = self.pending, None
            update()

    def add_constant(self, array: Any) -> Variable:
        """A further input, with the values that an array has at this moment."""
        variable = self.add_input("constant", array.shape, array.dtype)
        if isinstance(array, np.ndarray) and not any(np.may_share_memory(array, live) for live in self.live_arrays):
            array = _copied(array)
            self.copied_bytes += array.nbytes
        self.constants.append(array)
        _CONSTANTS[self.inputs[-1]] = array
        return variable

    def graph(self, name: str, outputs: tuple[ir.Tensor, ...]) -> ir.Graph:
        """The finished map. Constants that the function has kept from an earlier trace become inputs of this one."""
        graph = ir.Graph(name, tuple(self.inputs), outputs, tuple(self.updates))
        for tensor in graph.tensors()[len(self.inputs) :]:
            if tensor in _CONSTANTS:
                self.inputs.append(tensor)
                self.constants.append(_CONSTANTS[tensor])
            elif tensor in _INPUTS:
                raise outlived(f"the tensor `{tensor.name}`")
        return replace(graph, inputs=tuple(self.inputs))

    def add_input(self, name: str, shape: tuple[int, ...], dtype: Any) -> Variable:
        limits.check("axes", len(shape), limits.RANK)
        limits.check("tensors in an op", len(self.inputs) + 1, limits.TENSORS)
        self.inputs.append(ir.Tensor(name, tuple(shape), dtypes.resolve(dtype)))
        _INPUTS.add(self.inputs[-1])
        return Variable(name, base=self.inputs[-1], updates=self.updates)


#: The inputs of all traces, and the arrays of those that are constants.
_INPUTS: WeakSet[ir.Tensor] = WeakSet()
_CONSTANTS: WeakKeyDictionary[ir.Tensor, Any] = WeakKeyDictionary()


def outlived(what: str) -> NotationError:
    advice = "Return it, or update an array that is an argument."
    return NotationError(f"{what} was kept from an earlier call of an op, and has no value in this one", advice=advice)


def _copied(array: np.ndarray) -> np.ndarray:
    """A copy that takes no memory for repeats along a broadcast axis, or for a file that is mapped read-only."""
    if isinstance(array, np.memmap) and array.mode == "r":
        return array
    if 0 not in array.strides:
        return array.copy(order="K")
    distinct = array[tuple(slice(None) if stride else slice(1) for stride in array.strides)]
    return np.broadcast_to(distinct.copy(), array.shape)


ACTIVE: ContextVar[Trace | None] = ContextVar("trace", default=None)


def current() -> Trace:
    trace = ACTIVE.get()
    if trace is None:
        raise NotationError("traced tensors and indices work only inside a function decorated with @kgen.op")
    return trace
