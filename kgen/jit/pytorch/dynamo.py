"""What `torch.compile` sees of a call: one function of tensors and plain values, which it does not look into.

Dynamo interprets `traced_call` and what that calls, so they keep to simple Python.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch._dynamo.comptime import ComptimeContext, comptime
from torch._dynamo.exc import Unsupported
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.variables import ConstantVariable, UserDefinedObjectVariable
from torch.fx.experimental.symbolic_shapes import guard_scalar

from kgen.frontend import containers
from kgen.jit.arguments import is_array
from kgen.jit.pytorch.calls import taken_apart
from kgen.jit.pytorch.dispatch import dispatch
from kgen.jit.pytorch.state import State, guard_graph, open_graph

#: A graph cannot hold these objects, so it has their ids.
_OBJECTS: dict[str, Any] = {}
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
    if type(value) in _LEAVES or isinstance(value, np.ndarray) or not _is_dataclass(type(value)):
        return {}
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


@torch.compiler.assume_constant_result
def _is_dataclass(kind: type) -> bool:
    """Dynamo cannot follow `is_dataclass` for every value, such as a ufunc."""
    return dataclasses.is_dataclass(kind)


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
    return _OBJECT, _kept(value)


def _kept(value: Any) -> Any:
    """An object's key in `_OBJECTS`. After a graph break this runs as plain Python, and gives the object itself."""
    comptime(_replace_value_by_key)
    return value


def _replace_value_by_key(context: ComptimeContext) -> None:
    """Dynamo runs this instead of interpreting it. `assume_constant_result` takes no object in PyTorch 2.11."""
    variables = context._i_will_not_complain_if_bc_breaks_InstructionTranslator().symbolic_locals
    variable = variables["value"].realize()
    value = _object_of(variable)
    if variable.source is not None:
        install_guard(variable.source.make_guard(GuardBuilder.ID_MATCH))
    _OBJECTS[key := str(id(value))] = value
    variables["value"] = ConstantVariable.create(key)


def _object_of(variable: Any) -> Any:
    """The object that one of Dynamo's variables stands for. Breaks the graph if an op cannot be given it."""
    kind = variable.python_type()
    if isinstance(variable, UserDefinedObjectVariable):
        value = variable.value
    else:
        value = variable.as_python_constant() if variable.is_python_constant() else None
    # The constant for a bound method is its function, which has another type.
    if type(value) is not kind or is_array(value):
        raise Unsupported(
            f"torch.compile cannot pass this {kind.__name__} to a kgen op. Pass tensors and plain values."
        )
    return value


def _decoded(value: Any) -> Any:
    if isinstance(value, dict):
        return {label: _decoded(item) for label, item in value.items()}
    if not isinstance(value, list | tuple):
        return value
    tag = value[0] if value and isinstance(value[0], str) else None
    if tag == _OBJECT:
        return _OBJECTS[value[1]] if type(value[1]) is str else value[1]
    if tag == _BACKWARD:
        return _decoded(value[1]).vjp
    if tag == _CONTAINER:
        return _container(_decoded(value[1]), _decoded(value[2]))
    return (list if isinstance(value, list) else tuple)(map(_decoded, value))


def _container(kind: Any, members: dict[Any, Any]) -> Any:
    """One with no tensor reaches the op whole, so PyTorch has to compile for the very numbers in it."""
    if not _has_tensor(members):
        members = containers.replaced(members, _is_symbol, guard_scalar)
    return containers.rebuilt((tuple if issubclass(kind, tuple) else kind).__new__(kind), members)


def _is_symbol(value: Any) -> bool:
    return isinstance(value, torch.SymInt | torch.SymFloat)


@torch.compiler.allow_in_graph
def _call_in_graph(op: Any, args: Any, kwargs: Any) -> Any:
    return _decoded_call(op, args, kwargs)


@torch.compiler.disable  # After a graph break, Dynamo would compile the functions that this calls.
def _decoded_call(op: Any, args: Any, kwargs: Any) -> Any:
    op, args, kwargs = _decoded(op), _decoded(args), _decoded(kwargs)
    out = None if op.definition.takes("out") else kwargs.pop("out", None)
    if open_graph() is not None:
        call, operands = taken_apart(op, args, kwargs)
        guard_graph(State(op.name, call.bind(operands).binding))
    return dispatch(op, args, kwargs, out)
