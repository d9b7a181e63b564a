"""What `torch.compile` sees of a call: one function of tensors and plain values, which it does not look into.

Dynamo interprets `traced_call` and what that calls, so they keep to simple Python.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from kgen.errors import DTypeError
from kgen.frontend import containers
from kgen.jit.arguments import is_array
from kgen.jit.pytorch.calls import taken_apart
from kgen.jit.pytorch.dispatch import dispatch
from kgen.jit.pytorch.state import State, guard_graph, open_graph

#: A graph cannot hold these objects, so it has their ids.
_OBJECTS: dict[int, Any] = {}
_LEAVES = (type(None), bool, int, float, str, slice, torch.dtype)
_OBJECT, _BACKWARD, _CONTAINER = "kgen.object", "kgen.backward", "kgen.container"


def traced_call(op: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    encoded = _encoded([op, args, kwargs])
    result = _call_in_graph(*encoded)
    if result is None or _has_tensor([args, kwargs]):
        return result
    return tuple([part.numpy() for part in result]) if isinstance(result, tuple) else result.numpy()


class Backward:
    """Stands for `op.vjp`, which Dynamo cannot make."""

    def __init__(self, op: Any) -> None:
        self.op = op

    @property
    def vjp(self) -> Backward:
        return Backward(self)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return traced_call(self, args, kwargs)


def _has_tensor(value: Any) -> bool:
    return isinstance(value, torch.Tensor) or any(_has_tensor(member) for member in _members(value).values())


def _members(value: Any) -> dict[Any, Any]:
    if isinstance(value, (dict, type)):
        return dict(value) if isinstance(value, dict) else {}
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if type(value) in _LEAVES or isinstance(value, np.ndarray) or not dataclasses.is_dataclass(value):
        return {}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _encoded(value: Any) -> Any:
    if isinstance(value, torch.Tensor) or type(value) in _LEAVES:
        return value
    if isinstance(value, np.ndarray):
        return torch.from_numpy(value)
    if type(value) is list:
        return [_encoded(item) for item in value]
    if type(value) in (tuple, torch.Size):
        return tuple([_encoded(item) for item in value])
    if type(value) is dict:
        return {label: _encoded(item) for label, item in value.items()}
    if type(value) is Backward:
        return _BACKWARD, _encoded(value.op)
    if members := _members(value):
        return _CONTAINER, _encoded(type(value)), _encoded(members)
    # Asking for its id makes Dynamo guard an object. A class is guarded anyway.
    return _OBJECT, _kept(value, 0 if isinstance(value, type) else id(value))


@torch.compiler.assume_constant_result
def _kept(value: Any, _: int) -> str:
    if is_array(value):
        raise DTypeError(f"torch.compile cannot pass a {type(value).__name__} to an op", advice="Pass a tensor.")
    _OBJECTS[id(value)] = value
    return str(id(value))


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {label: _decoded(item) for label, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    tag = value[0] if value and isinstance(value[0], str) else None
    if tag == _OBJECT:
        return _OBJECTS[int(value[1])]
    if tag == _BACKWARD:
        return _decoded(value[1]).vjp
    if tag == _CONTAINER:
        kind = _decoded(value[1])
        return containers.rebuilt((tuple if issubclass(kind, tuple) else kind).__new__(kind), _decoded(value[2]))
    return (list if isinstance(value, list) else tuple)(map(_decoded, value))


@torch.compiler.allow_in_graph
def _call_in_graph(op: Any, args: Any, kwargs: Any) -> Any:
    op, args, kwargs = _decoded(op), _decoded(args), _decoded(kwargs)
    out = None if op.definition.takes("out") else kwargs.pop("out", None)
    if open_graph() is not None:
        call, operands = taken_apart(op, args, kwargs)
        guard_graph(State(op.name, call.bind(operands).binding))
    return dispatch(op, args, kwargs, out)
