"""Refuses PyTorch tensors that carry derivatives, which kgen would drop. PyTorch is only used if it is loaded."""

from __future__ import annotations

import sys
from typing import Any

from kgen.errors import DTypeError

#: NumPy refuses lists that are nested more deeply.
_MOST_AXES = 64


def torch_type() -> Any:
    """`torch.Tensor`, or an empty tuple of types."""
    return getattr(sys.modules.get("torch"), "Tensor", ())


def is_torch(value: Any) -> bool:
    return isinstance(value, torch_type())


def refuse_derivatives(value: Any, name: str, depth: int = 0) -> None:
    """Raises for a tensor whose gradient or tangent a result would have to carry on, or for nested lists with one."""
    if isinstance(value, list | tuple) and "torch" in sys.modules and depth < _MOST_AXES:
        for item in value:
            refuse_derivatives(item, name, depth + 1)
    if not is_torch(value):
        return
    torch = sys.modules["torch"]
    if value.requires_grad and torch.is_grad_enabled():
        raise DTypeError(
            f"`{name}` requires gradients, and kgen does not compute them",
            advice=f"Pass {name}.detach(), call under torch.no_grad(), or wrap the op in a torch.autograd.Function.",
        )
    if torch.autograd.forward_ad.unpack_dual(value).tangent is not None:
        raise DTypeError(
            f"`{name}` has a tangent for forward-mode differentiation, and kgen does not compute them",
            advice=f"Pass {name}.detach(), or wrap the op in a torch.autograd.Function that has a jvp().",
        )
