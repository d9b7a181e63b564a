"""What autograd keeps of a call, and the backward pass from that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import compress
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import torch
from torch import Tensor

from kgen.derivatives import refuse_tangent
from kgen.errors import DTypeError
from kgen.ir import Graph
from kgen.jit.pytorch.calls import BoundCall, Call, Operands
from kgen.jit.pytorch.shapes import is_symbolic
from kgen.jit.pytorch.state import State
from kgen.variants import fingerprint

_READ: WeakKeyDictionary[Graph, set[int]] = WeakKeyDictionary()


class Record:
    """A call whose gradients may be asked for. Only the tensors that its backward pass reads are saved."""

    def __init__(self, call: Call, operands: Operands, results: Sequence[Tensor]) -> None:
        tensors, self.ints, self.floats = operands
        self.call, self.forward = call, call.bind(operands)
        self.state = State(call.op.name, self.forward.binding)
        self.inputs = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
        self.variables = list(map(requires_grad, tensors))
        self.is_float = list(map(_is_float, results))
        # What the backward pass reads may depend on the sizes.
        is_read = [True] * len(tensors) if is_symbolic(operands) else reads(call, self.forward, operands, results)[0]
        self.saved = list(compress(range(len(tensors)), is_read))

    def attach(self, ctx: Any, tensors: Sequence[Tensor]) -> None:
        """The tensors go to autograd's context alone, so calls with other tensors may share the record."""
        ctx.record = self
        ctx.save_for_backward(*[tensors[place] for place in self.saved])
        ctx.set_materialize_grads(False)  # Zeros for an unused result would turn its infinite derivatives into NaN.

    @torch.compiler.disable
    def gradients(
        self,
        ctx: Any,
        grads: Sequence[Tensor | None],
        needed: Sequence[bool],
        apply: Callable[[Call, Operands], list[Tensor]],
    ) -> list[Tensor | None]:
        """For each tensor of the call, its gradient if that is `needed`."""
        given = list(compress(grads, self.is_float))
        if not (used := [grad for grad in given if grad is not None]):
            return [None] * len(needed)
        for grad in used:
            if grad.layout != torch.strided:
                advice = "Pass sparse=False to the function that takes that result."
                raise DTypeError(f"the gradient by a result of `{self.call.op.name}` is sparse", advice=advice)
            refuse_tangent(grad, "grad")
        saved = dict(zip(self.saved, ctx.saved_tensors))
        tensors = [saved[place] if place in saved else _unread(*like) for place, like in enumerate(self.inputs)]
        if not (self.call.is_flat and self.state.holds()):
            now = self.call.bind(Operands(tensors, self.ints, self.floats))
            if not (_is_same_map(self.forward, now) and self.state.has_same_arrays()):
                raise self.state.changed()
        wanted = [place for place, is_needed in enumerate(needed) if is_needed]
        assert all(self.variables[place] for place in wanted), "what this gradient reads may not have been saved"
        backward = self.call.backward(self.forward.numbers, wanted, [grad is not None for grad in given])
        if self.state.snapshot is not None and torch._guards.TracingContext.try_get() is not None:
            backward = replace(backward, state=self.state)  # A compiled graph runs this call, but not the check above.
        operands = Operands([*tensors, *used], self.ints, self.floats)
        found = dict(zip(wanted, apply(backward, operands)))
        return [found[place].to(self.inputs[place][2]) if place in found else None for place in range(len(needed))]


def _unread(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """It stands for a tensor of which only the shape matters, and costs no launch."""
    return torch.empty_strided(shape, [0] * len(shape), dtype=dtype, device=device)


def requires_grad(tensor: Tensor) -> bool:
    """Also inside the wrappers of `torch.func`: a tensor under `vmap` says no, whatever the batch requires."""
    while not tensor.requires_grad and torch._C._functorch.is_functorch_wrapped_tensor(tensor):
        tensor = torch._C._functorch.get_unwrapped(tensor)
    return bool(tensor.requires_grad)


def _is_float(tensor: Tensor) -> bool:
    return bool(tensor.is_floating_point() or tensor.is_complex())


def reads(call: Call, bound: BoundCall, operands: Operands, results: Sequence[Tensor]) -> tuple[list[bool], list[bool]]:
    """Whether the backward pass of a call reads each of its tensors, and the gradient by each of its results."""
    tensors, is_float = operands.tensors, list(map(_is_float, results))
    wanted = [place for place, tensor in enumerate(tensors) if requires_grad(tensor)]
    if not (wanted and any(is_float)):
        return [False] * len(tensors), [False] * len(results)
    backward = call.backward(bound.numbers, wanted, [True] * sum(is_float))
    binding, _, numbers = backward.bind(operands._replace(tensors=[*tensors, *compress(results, is_float)]))
    is_read = (number in _inputs_read(binding.bound.outline) for number in numbers)
    return [next(is_read) for _ in tensors], [has_gradient and next(is_read) for has_gradient in is_float]


def _inputs_read(graph: Graph) -> set[int]:
    if graph not in _READ:
        used = set(Graph(graph.name, (), graph.outputs).tensors())
        _READ[graph] = {number for number, tensor in enumerate(graph.inputs) if tensor in used}
    return _READ[graph]


def _is_same_map(then: BoundCall, now: BoundCall) -> bool:
    """The backward pass is derived from a new trace, so that has to be the one that ran."""
    old, new = then.binding.bound, now.binding.bound
    if then.arguments.key == now.arguments.key and then.binding.holds():
        return True
    is_same = old.outline is new.outline or (not old.is_open and fingerprint(old.graph) == fingerprint(new.graph))
    return is_same and all(a is b or _bits(a) == _bits(b) for a, b in zip(old.constants, new.constants))


def _bits(array: Any) -> bytes:
    return np.asarray(array if isinstance(array, np.ndarray) else array.get()).tobytes()
