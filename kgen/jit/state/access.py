"""How to reach a piece of Python state without running any of the user's code."""

from __future__ import annotations

import gc
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Hashable, Mapping
from functools import partial
from types import CellType, FunctionType, MappingProxyType, MemberDescriptorType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from kgen import runtime
from kgen.frontend import PythonFunction, TextMap
from kgen.jit.state import origins
from kgen.jit.state.bytecode import Path, Step

MISSING = object()
MAPPINGS = (dict, OrderedDict, defaultdict, MappingProxyType)
COLLECTIONS = (list, set, deque, tuple, frozenset)
#: Methods that tell nothing about their collection.
APPENDERS = ("append", "appendleft", "extend", "add")
_TORCH_MODULE = "torch.nn.modules.module"


def variable(function: FunctionType, path: Path) -> tuple[Any, Hashable, Callable[[], Any]]:
    """What holds a global or a closure variable, its key there, and how to read it."""
    if path.is_global:
        return function.__globals__, Step(False, path.name), partial(function.__globals__.get, path.name, MISSING)
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
    cell = cells.get(path.name, CellType())
    return cell, "contents", partial(contents, cell)


def contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def entries(mapping: Mapping[Any, Any]) -> tuple[Any, ...]:
    return (*mapping, *mapping.values())


def cached_results(function: Any) -> list[Any]:
    """The keys and results that a function under `functools.lru_cache` holds, in an order that a hit leaves alone."""
    held = (item for item in gc.get_referents(function) if item is not vars(function))
    flat = (member for item in held for member in (entries(item) if type(item) is dict else (item,)))
    return sorted((item for item in flat if type(item).__name__ != "_lru_list_elem"), key=id)


def is_array(value: Any) -> bool:
    """Whether a value is an array of NumPy, of PyTorch or on a device."""
    return isinstance(value, np.ndarray) or runtime.is_device_array(value) or runtime.is_foreign(value)


def torch_bytes(tensor: Any) -> bytes:
    flat = tensor.detach().resolve_conj().resolve_neg().reshape(-1).contiguous()
    return bytes(flat.view(sys.modules["torch"].uint8).numpy())


def is_built_in_op(value: Any) -> bool:
    """Whether a value is an op that runs none of the user's code."""
    definition = definition_of(value)
    if isinstance(definition, PythonFunction):
        return origins.package_of(getattr(definition.function, "__module__", None)) == "kgen"
    return definition is not None


def definition_of(value: Any) -> TextMap | PythonFunction | None:
    """The definition of a value that is an op."""
    if origins.package_of(type(value).__module__) != "kgen":
        return None
    definition = getattr(value, "definition", None)
    return definition if isinstance(definition, TextMap | PythonFunction) else None


def function_of(callee: Any) -> Any:
    """The function that calling a value runs with the same arguments."""
    definition = definition_of(callee)
    return definition.function if type(definition) is PythonFunction else callee


def is_plain_attribute(owner: Any, name: str, found: Any) -> bool:
    """Whether getting an attribute runs none of the user's code, and computes nothing from the owner."""
    kind = type(owner)
    if isinstance(kind.__getattribute__, FunctionType):
        return False
    if found is MISSING:
        fallback = getattr(owner if kind is ModuleType else kind, "__getattr__", None)
        # PyTorch's only looks among a module's parameters, buffers and children.
        return fallback is None or getattr(fallback, "__module__", None) == _TORCH_MODULE
    if type(owner) in COLLECTIONS:
        return name in APPENDERS
    binds = type(found) in (FunctionType, staticmethod, classmethod, MemberDescriptorType)
    is_own = kind.__dictoffset__ != 0 and not isinstance(owner, type) and vars(owner).get(name) is found
    return binds or is_own or definition_of(found) is not None or not hasattr(type(found), "__get__")


def is_plain_store(owner: Any) -> bool:
    """Whether assigning to an item or an attribute of a value runs none of the user's code, and writes no array."""
    kind = type(owner)
    if kind in (*MAPPINGS, list, Counter, SimpleNamespace, ModuleType, FunctionType, type):
        return True
    has_own_setter = isinstance(kind.__setattr__, FunctionType) and kind.__setattr__.__module__ != _TORCH_MODULE
    if hasattr(kind, "__setitem__") or has_own_setter:
        return False
    for base in kind.__mro__:
        for member in vars(base).values():
            setter = member.fset if isinstance(member, property) else getattr(type(member), "__set__", None)
            if isinstance(setter, FunctionType):
                return False
    return True
