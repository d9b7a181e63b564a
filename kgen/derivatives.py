"""Tells plain PyTorch tensors from those that PyTorch has to see used. PyTorch is only used if it is loaded."""

from __future__ import annotations

import sys
from typing import Any

from kgen.errors import DTypeError

#: NumPy refuses lists that are nested more deeply.
_MOST_AXES = 64


class NeedsDispatch(DTypeError):
    """A tensor is more than its memory. A call of an op then goes through PyTorch's dispatcher."""


def torch_type() -> Any:
    """`torch.Tensor`, or an empty tuple of types."""
    return getattr(sys.modules.get("torch"), "Tensor", ())


def is_torch(value: Any) -> bool:
    return isinstance(value, torch_type())


def _overrides_dispatch(tensor: Any) -> bool:
    return type(tensor).__torch_dispatch__ is not sys.modules["torch"].Tensor.__torch_dispatch__


def is_stand_in(tensor: Any) -> bool:
    """Whether a tensor is one that a tracer or a transform has put in the place of data."""
    return _overrides_dispatch(tensor) or sys.modules["torch"]._C._functorch.is_functorch_wrapped_tensor(tensor)


def is_watched() -> bool:
    """Whether a tracer, a transform or a mode has to see what is done to any tensor."""
    core = sys.modules["torch"]._C
    return bool(core._len_torch_dispatch_stack() or core._are_functorch_transforms_active() or core._is_tracing())


def require_plain(tensor: Any, name: str) -> None:
    """Raises unless a tensor may be used as a NumPy array, with no autograd, transform or tracer the wiser."""
    torch = sys.modules["torch"]
    refuse_tangent(tensor, name)
    if tensor.requires_grad and torch.is_grad_enabled():
        raise NeedsDispatch(
            f"`{name}` requires gradients, which only a call of a kgen.op carries on",
            advice=f"Pass {name}.detach(), or call under torch.no_grad().",
        )
    if _overrides_dispatch(tensor) or is_watched() or tensor.is_meta or tensor._is_zerotensor():
        raise NeedsDispatch(f"`{name}` has no data or is being traced by PyTorch, so only a call of a kgen.op takes it")


def refuse_derivatives(value: Any, name: str, depth: int = 0) -> None:
    """Raises for a tensor with a gradient or a tangent where it would become a constant, also in nested lists."""
    if isinstance(value, list | tuple) and "torch" in sys.modules and depth < _MOST_AXES:
        for item in value:
            refuse_derivatives(item, name, depth + 1)
    if not is_torch(value):
        return
    if value.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise DTypeError(
            f"`{name}` requires gradients, which reach only the tensors that are arguments of an op",
            advice="Pass the tensor as an argument of its own, or use its .detach().",
        )
    refuse_tangent(value, name)
    if is_stand_in(value):
        raise DTypeError(
            f"`{name}` is being traced or transformed by PyTorch, which reaches only the arguments of an op",
            advice="Pass the tensor as an argument of its own.",
        )


def refuse_tangent(tensor: Any, name: str) -> None:
    forward = sys.modules["torch"].autograd.forward_ad
    if forward._current_level >= 0 and forward.unpack_dual(tensor).tangent is not None:
        raise DTypeError(
            f"`{name}` has a tangent for forward-mode differentiation, and kgen has only the reverse mode",
            advice=f"Pass {name}.detach(), or use torch.func.jacrev or torch.autograd.functional.jvp.",
        )
