"""A call of an op by way of PyTorch's dispatcher, so that autograd, `torch.func` and tracers see it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from kgen.derivatives import is_torch, is_watched, refuse_tangent
from kgen.errors import DTypeError, NotationError, ShapeError
from kgen.frontend import containers
from kgen.jit.bindings import remember
from kgen.jit.pytorch import library
from kgen.jit.pytorch.calls import BoundCall, Call, example, taken_apart
from kgen.jit.pytorch.gradients import reads, requires_grad
from kgen.jit.pytorch.replays import RecordedReplay
from kgen.jit.pytorch.shapes import results_of
from kgen.jit.replays import replay_key
from kgen.program import Spec
from kgen.runtime.foreign import require_reachable, view_of
from kgen.targets import CPU

if TYPE_CHECKING:
    from kgen.jit.op import Op


@torch.compiler.disable
def dispatch(op: Op, args: Sequence[Any], kwargs: dict[str, Any], out: Any) -> Any:
    """The operator is functional, so what the op updates in place, and `out=`, are copied to afterwards."""
    if torch.jit.is_tracing():
        advice = "Use torch.export or torch.compile."
        raise NotationError(f"torch.jit.trace cannot record a call of `{op.name}`", advice=advice)
    call, operands = taken_apart(op, args, kwargs)
    tensors = operands.tensors
    binding, _, numbers = bound_call = call.bind(operands)
    bound, graph = binding.bound, binding.bound.outline
    for tensor, number in zip(tensors, numbers):
        require_reachable(tensor, graph.inputs[number].name)
        refuse_tangent(tensor, graph.inputs[number].name)
    has_gradients = torch.is_grad_enabled() and any(map(requires_grad, tensors))
    if out is not None and has_gradients:
        raise NotationError("out= does not go with tensors that require gradients", advice="Use the op's result.")
    places = {graph.final(graph.inputs[n]): place for place, n in enumerate(numbers) if n in bound.updated}
    if places:
        _check_updated(call, bound_call, tensors, list(places.values()))
    targets = [places.get(result) for result in results_of(graph)]
    if None in targets or has_gradients or torch._C._are_functorch_transforms_active():
        # Autograd may save an input, so it gets a copy of one that is updated, and of a NumPy array, which has no
        # version to show a later write.
        watched = set(map(id, containers.found((args, kwargs), is_torch)))
        kept = [
            t.clone() if has_gradients and (place in targets or id(t) not in watched) else t
            for place, t in enumerate(tensors)
        ]
        values = library.apply(call, operands._replace(tensors=kept))
        results = list(values)
        is_used = reads(call, bound_call, operands, values)[1] if has_gradients and places else [True] * len(values)
        for number, (place, value) in enumerate(zip(targets, values)):
            if place is not None:  # A running statistic, which no gradient passes through, stays out of the graph.
                is_tracked = is_used[number] or requires_grad(tensors[place])
                results[number] = tensors[place].copy_(value if is_tracked else value.detach())
    else:
        results = [tensors[place] for place in targets if place is not None]
        others = [tensor for place, tensor in enumerate(tensors) if place not in targets]
        library.in_place(call.handle, results, targets, others, list(operands.ints), list(operands.floats))
    if has_gradients and not places and binding.holds():
        given = (*args, *kwargs.values(), None)
        if (key := replay_key(given, kwargs)) is not None:
            remember(op.replays, key, RecordedReplay(library.EagerCall(call, operands), given))
    outs = bound.outs(out)
    return bound.packed(results if outs is None else list(map(_stored, results[: len(bound.outputs)], outs)))


def _check_updated(call: Call, bound_call: BoundCall, tensors: Sequence[Tensor], places: Sequence[int]) -> None:
    """Raises where copying the new values back would lose some of them."""
    (bound, _), arguments, numbers = bound_call
    names = {place: bound.outline.inputs[numbers[place]].name for place in places}
    for place in names.keys() & call.copies:
        raise ShapeError(
            f"`{names[place]}` is updated in place, but PyTorch cannot write to that NumPy array",
            advice="Pass a writeable array in native byte order with no negative strides, such as a copy.",
        )
    if len(places) < 2 or is_watched() or not all(library.is_only_memory(tensors[place]) for place in places):
        return
    if len({tensors[place].untyped_storage().data_ptr() for place in places}) < len(places):
        arrays = list(bound.all_arrays(arguments.arrays))
        for place, name in names.items():
            arrays[numbers[place]] = view_of(tensors[place], name)
        bound.runner.layouts(arrays, None, CPU)  # This refuses written arrays that share memory.


def _stored(result: Tensor, out: Any) -> Tensor:
    if not is_torch(out) or out.dtype != result.dtype:
        raise DTypeError(f"out= must be a tensor of {result.dtype} in a call that PyTorch records")
    if out.shape != result.shape:
        raise ShapeError(f"out= has shape {tuple(out.shape)}, but the result has {tuple(result.shape)}")
    return out.copy_(result)


def inspected(arguments: Any) -> Any:
    """Arguments for `lower`, `show` and the like: with no gradients, and a `Spec` for each tensor that has no data."""

    def plain(tensor: Tensor) -> Any:
        if type(tensor.detach()) is Tensor and not tensor.is_meta:
            return tensor.detach()
        return Spec(list(map(example, tensor.shape)), tensor.dtype)

    return containers.replaced(arguments, is_torch, plain)
