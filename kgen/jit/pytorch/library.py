"""The operators `kgen::call` and `kgen::update`, which run any op, and their rules for PyTorch's transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from kgen.derivatives import is_watched
from kgen.jit.pytorch.calls import BoundCall, Call, Operands, call_of
from kgen.jit.pytorch.gradients import Record
from kgen.jit.pytorch.shapes import described
from kgen.program import Shaped
from kgen.runtime import CudaView
from kgen.runtime.foreign import to_torch, view_of

#: The calls that PyTorch has traced. A graph holds only their handles, and may run at any time.
_TRACED: set[Call] = set()


def _run(call: Call, operands: Operands, copies_updated: bool) -> list[Tensor]:
    if call.state is not None:
        call.state.require()
    return _run_bound(call.bind(operands), operands.tensors, copies_updated)


def _run_bound(call: BoundCall, tensors: Sequence[Tensor], copies_updated: bool) -> list[Tensor]:
    (bound, _), arguments, numbers = call
    arrays = list(bound.all_arrays(arguments.arrays))
    for number, tensor in zip(numbers, tensors):
        arrays[number] = view_of(tensor, bound.outline.inputs[number].name)
    for slot in bound.updated if copies_updated else ():
        arrays[slot] = _copy(arrays[slot])
    return list(map(_as_tensor, bound.results(arrays, arguments.scalars, None)))


def _copy(array: Any) -> Any:
    if type(array) is CudaView:
        return view_of(array.owner.detach().clone(memory_format=torch.contiguous_format), "a copy")
    return array.copy()


def _as_tensor(result: Any) -> Tensor:
    if type(result) is CudaView:
        return result.owner
    return result if isinstance(result, Tensor) else to_torch(result)


@torch.library.custom_op("kgen::call", mutates_args=())
def functional(handle: str, tensors: list[Tensor], ints: list[int], floats: list[float]) -> list[Tensor]:
    """An op's results, and then the new values of the inputs that it would update and not return."""
    return _run(call_of(handle), Operands(tensors, ints, floats), copies_updated=True)


@functional.register_fake
def _fake(handle: str, tensors: list[Tensor], ints: list[int], floats: list[float]) -> list[Tensor]:
    _TRACED.add(call := call_of(handle))
    results = described(call, Operands(tensors, ints, floats))
    device = next((tensor.device for tensor in tensors if not tensor.is_cpu), "cpu")
    return [torch.empty(shape, dtype=dtype, device=device) for shape, dtype in results]


@torch.library.custom_op("kgen::update", mutates_args=("updated",))
def in_place(
    handle: str, updated: list[Tensor], places: list[int], others: list[Tensor], ints: list[int], floats: list[float]
) -> None:
    """Runs an op that has no results but the tensors which it updates. Those have `places` among all its tensors."""
    tensors = list(others)
    for place, tensor in sorted(zip(places, updated), key=lambda pair: pair[0]):
        tensors.insert(place, tensor)
    _run(call_of(handle), Operands(tensors, ints, floats), copies_updated=False)


@in_place.register_fake
def _fake_update(handle: str, *_: Any) -> None:
    _TRACED.add(call_of(handle))


@functional.register_vmap
def _batched(
    info: Any, axes: Sequence[Any], handle: str, tensors: list[Tensor], ints: list[int], floats: list[float]
) -> tuple[list[Tensor], list[int]]:
    """One kernel for the whole batch: the op's map with one more index."""
    call, pairs = call_of(handle), list(zip(tensors, axes[1]))
    samples = [Shaped(tuple(n for own, n in enumerate(t.shape) if own != axis), t.dtype) for t, axis in pairs]
    numbers = call.bind(Operands(samples, ints, floats)).numbers
    batched = call.batched([number for number, axis in zip(numbers, axes[1]) if axis is not None])
    results = functional(batched.handle, [t if axis is None else t.movedim(axis, 0) for t, axis in pairs], ints, floats)
    return results, [0] * len(results)


def _record(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    handle, tensors, ints, floats = inputs
    Record(call_of(handle), Operands(tensors, ints, floats), output).attach(ctx, tensors)


def _backward(ctx: Any, grads: Sequence[Tensor]) -> tuple[Any, ...]:
    ints, floats = ctx.record.ints, ctx.record.floats  # PyTorch takes an empty list for one of tensors.
    return (
        None,
        ctx.record.gradients(ctx, grads, ctx.needs_input_grad[1], apply),
        None if ints else [],
        None if floats else [],
    )


functional.register_autograd(_backward, setup_context=_record)


class _Transformable(torch.autograd.Function):
    """`kgen::call` for `torch.func`, whose `grad` does not take the rule of a registered operator."""

    generate_vmap_rule = True

    @staticmethod
    def forward(numbers: Any, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(functional(numbers.handle, list(tensors), numbers.ints, numbers.floats))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        numbers, *tensors = inputs
        Record(call_of(numbers.handle), Operands(tensors, numbers.ints, numbers.floats), output).attach(ctx, tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.record.gradients(ctx, grads, ctx.needs_input_grad[1:], apply)


class EagerCall:
    """`kgen::call` where only autograd is watching. The way through the dispatcher takes several times as long.

    While its Python state holds, it also serves other tensors of the same shapes, types, devices and `requires_grad`.
    """

    def __init__(self, call: Call, operands: Operands) -> None:
        self.call, self.bound = call, call.bind(operands)
        self._ints, self._floats = operands.ints, operands.floats
        self._record: Record | None = None

    def __call__(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return _Eager.apply(self, *tensors)

    def record(self, tensors: Sequence[Tensor], results: Sequence[Tensor]) -> Record:
        record = self._record or Record(self.call, Operands(tensors, self._ints, self._floats), results)
        if not record.state.contents:  # Copies of arrays serve one call, and have to be freed with its graph.
            self._record = record
        return record


class _Eager(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: EagerCall, *tensors: Tensor) -> tuple[Tensor, ...]:
        results = _run_bound(call.bound, tensors, copies_updated=True)
        call.record(tensors, results).attach(ctx, tensors)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        return None, *ctx.record.gradients(ctx, grads, ctx.needs_input_grad[1:], apply)


class _Numbers:
    """The arguments that are not tensors, in an object that PyTorch does not look into."""

    def __init__(self, call: Call, operands: Operands) -> None:
        self.handle, self.ints, self.floats = call.handle, list(operands.ints), list(operands.floats)


def apply(call: Call, operands: Operands) -> list[Tensor]:
    """`kgen::call`, under whatever transforms are active."""
    if torch._C._are_functorch_transforms_active():
        return list(_Transformable.apply(_Numbers(call, operands), *operands.tensors))
    if is_watched() or not all(map(is_only_memory, operands.tensors)):
        return functional(call.handle, *map(list, operands))
    if torch.is_grad_enabled() and any(tensor.requires_grad for tensor in operands.tensors):
        return list(EagerCall(call, operands)(operands.tensors))
    return _run(call, operands, copies_updated=True)


def is_only_memory(tensor: Tensor) -> bool:
    try:
        return type(tensor) in (Tensor, torch.nn.Parameter) and not tensor.is_meta and tensor.data_ptr() != 0
    except RuntimeError:  # It is a batch.
        return False
