"""Takes a snapshot of all that a function can read: globals, closure variables, defaults and arguments' attributes.

A path that the bytecode spells out, such as `config.gain`, gets a guard for each step. The value at its end may be used
in any way, so all that it holds is guarded, and each function in it is followed in turn. State that cannot be seen
into, such as a random generator or a file, makes the snapshot volatile.
"""

from __future__ import annotations

import builtins
import functools
import inspect
import logging
import operator
import os
import sys
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import partial
from types import (
    BuiltinMethodType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import numpy as np

from kgen import runtime
from kgen.derivatives import is_stand_in
from kgen.frontend import PythonFunction, Tensor, TextMap
from kgen.frontend.vocabulary import constant
from kgen.jit.derived import Derived
from kgen.jit.method import OpMethod
from kgen.jit.quantized import Quantized
from kgen.jit.state import origins
from kgen.jit.state.access import (
    APPENDERS,
    COLLECTIONS,
    MAPPINGS,
    MISSING,
    cached_results,
    contents,
    definition_of,
    entries,
    function_of,
    is_array,
    is_built_in_op,
    is_plain_attribute,
    is_plain_store,
    torch_bytes,
    variable,
)
from kgen.jit.state.bytecode import Path, Step, Use, summary, traced_locals
from kgen.jit.state.holdings import holdings, of_variables
from kgen.jit.state.snapshot import Guard, Snapshot, same_items, same_value

# Beyond these, comparing costs about as much as tracing again.
_MOST_VALUES, _MOST_BYTES = 10_000, 1 << 20
#: Classes written in C whose instances show all that they hold.
_TRANSPARENT = (*MAPPINGS, *COLLECTIONS, object, SimpleNamespace, int, float, str)
_WRAPPERS: dict[type, tuple[str, ...]] = {
    partial: ("func", "args", "keywords"),
    property: ("fget", "fset"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    slice: ("start", "stop", "step"),
    functools.cached_property: ("func",),
    Quantized: ("data",),
}
_LRU_CACHE = type(functools.cache(len))
_ARRAY_LAYOUT = ("shape", "dtype", "ndim", "size")


def take_snapshot(
    definition: TextMap | PythonFunction, objects: Mapping[int | str, Any], tensors: Collection[str]
) -> Snapshot:
    """`objects` are the arguments, by position or keyword, whose state the key of the call does not cover.

    `tensors` names the parameters that are given an array.
    """
    walk = _Walk()
    function = walk.enter(definition, tensors)
    is_shifted = isinstance(definition, Derived)  # Its positions are not those of the function.
    for label, value in objects.items():
        walk.pass_to(function, definition.parameter(label) if is_shifted else label, value, tensors)
    return walk.finish()


class _Walk:
    def __init__(self) -> None:
        self.snapshot = Snapshot()
        self._tasks: list[Callable[[], None]] = []
        #: What has been visited. It holds the objects, so that their ids stay theirs.
        self._seen: dict[Hashable, Any] = {}
        #: Installed packages that define an op. Their code is followed like the user's own.
        self._packages: set[str] = set()
        self._values = self._bytes = 0
        self._read_arrays: list[np.ndarray] = []
        self._passed_arrays: list[np.ndarray] = []
        #: The names that the followed code mentions.
        self._names: set[str] = set()

    def finish(self) -> Snapshot:
        while self._tasks and self._values <= _MOST_VALUES:
            self._tasks.pop()()
        impure = (origins.IMPURE_ATTRIBUTES.get(name, set()) for name in self.snapshot.libraries)
        if self._tasks or any(self._names & names for names in impure):
            self.snapshot.is_volatile = True
        else:
            for array in self._passed_arrays:
                if any(np.may_share_memory(array, other) for other in self._read_arrays):
                    self._read_array(array)
                else:
                    self.snapshot.live_arrays.append(array)
        if self.snapshot.is_volatile:
            self.snapshot.guards.clear()
        return self.snapshot

    def enter(self, definition: TextMap | PythonFunction, tensors: Collection[str] = ()) -> Any:
        """Follows an op's function, and returns it."""
        if isinstance(definition, TextMap):
            return None
        self._packages.add(origins.package_of(getattr(definition.function, "__module__", None)))
        if tensors and type(definition.function) is FunctionType:
            self._read_function(definition.function, tensors)
        else:
            self.read(definition.function)
        return definition.function

    def read(self, value: Any) -> None:
        """Guards all that can be learnt from a value."""
        if not origins.is_immutable(value) and self._is_new("value", value):
            self._tasks.append(partial(self._read, value))

    def pass_to(self, function: Any, label: int | str, value: Any, tensors: Collection[str] = ()) -> None:
        """Guards what a function can learn from one of its arguments."""
        if type(function) in (MethodType, OpMethod):
            function, label = function_of(function.__func__), label + 1 if isinstance(label, int) else label
        if type(function) is FunctionType and self._is_followed(function.__globals__):
            code = function.__code__
            positional = dict(enumerate(code.co_varnames[: code.co_argcount]))
            keywords = code.co_varnames[code.co_posonlyargcount : code.co_argcount + code.co_kwonlyargcount]
            name = positional.get(label) if isinstance(label, int) else label if label in keywords else None
            if name is not None:
                if self._is_new(("argument", name, *tensors), function, value):
                    self._tasks.append(partial(self._follow, function, {name: value}, tensors))
                return
        self.read(value)

    def _is_new(self, role: Hashable, *objects: Any) -> bool:
        key = role, *map(id, objects)
        if key in self._seen:
            return False
        self._seen[key] = objects
        self._values += 1
        return True

    def _is_followed(self, namespace: Mapping[str, Any]) -> bool:
        name = namespace.get("__name__")
        if origins.package_of(name) == "kgen":
            return False
        return origins.package_of(name) in self._packages or not origins.is_installed(namespace)

    def _guard(self, owner: Any, key: Hashable, read: Callable[[], Any], same: Any = same_value) -> Any:
        """Records a piece of state, and returns it."""
        value = read()
        if self._is_new(("guard", key), owner):
            self.snapshot.guards.append(Guard(read, value, same, (owner, key)))
        return value

    def _note_arrays(self, owner: Any) -> None:
        if self._is_new("holdings", owner):
            self.snapshot.holdings += holdings(owner)

    def _require_pure(self, module: str | None, name: str = "") -> None:
        if not origins.is_pure(module, name):
            self.snapshot.is_volatile = True

    # Whole values

    def _read(self, value: Any) -> None:
        kind = type(value)
        if value is os.environ or value is os.getenv:
            self._read_items(os.environ, partial(entries, vars(os.environ)["_data"]))  # Decoding them all is slow.
        elif kind is FunctionType:
            self._read_function(value)
        elif kind is MethodType or kind is OpMethod:
            self.read(value.__func__)
            self.pass_to(function_of(value.__func__), 0, value.__self__)
        elif kind is BuiltinMethodType:
            self._read_builtin(value)
        elif kind in _WRAPPERS:
            for name in _WRAPPERS[kind]:
                self.read(getattr(value, name))
        elif issubclass(kind, np.ndarray):
            self._read_array(value)
        elif origins.package_of(kind.__module__) == "torch" and is_array(value):
            self._read_torch(value)
        elif runtime.is_device_array(value) or runtime.is_cuda_array(value):
            self.snapshot.is_volatile = True  # Only a transfer could tell whether its elements have changed.
        elif issubclass(kind, type):
            self._read_class(value)
        elif issubclass(kind, ModuleType):
            if self._is_followed(vars(value)):
                self._read_namespace(value)
            else:
                self._read_library(value.__name__)
        elif issubclass(kind, logging.Logger):
            self._guard(value, "level", value.getEffectiveLevel)
        elif kind is _LRU_CACHE:
            self._read_items(value, partial(cached_results, value), "results")
        elif kind is Tensor:  # It was kept from an earlier trace.
            self._guard(value, "state", lambda: (value.variable.base, *value.variable.statements), same_items)
        elif origins.package_of(kind.__module__) == "kgen":
            if (definition := definition_of(value)) is not None:
                self.enter(definition)
        elif origins.is_native(kind) and callable(value) and hasattr(value, "__wrapped__"):
            self.read(value.__wrapped__)
        else:
            self._read_instance(value)

    def _read_library(self, module: str) -> None:
        self._require_pure(module)
        self.snapshot.libraries.add(origins.package_of(module))

    def _read_function(self, function: FunctionType, tensors: Collection[str] = ()) -> None:
        if self._is_followed(function.__globals__):
            self._guard(function, "code", partial(getattr, function, "__code__"))
            for name in ("__defaults__", "__kwdefaults__"):
                if getattr(function, name) is not None:
                    self.read(self._guard(function, name, partial(getattr, function, name)))
            if vars(function):
                self._read_namespace(function)
            for module in summary(function.__code__).imports:
                self._read_library(module)
            self._names |= summary(function.__code__).names
            self.snapshot.holdings += of_variables(function, summary(function.__code__).names)
            self._follow(function, None, tensors)
        else:
            self._require_pure(function.__globals__.get("__name__"), function.__name__)
            for cell in function.__closure__ or ():  # A library's decorator may hold a function of the user's.
                self.read(contents(cell))

    def _read_builtin(self, function: Any) -> None:
        owner = function.__self__
        if owner is None or isinstance(owner, ModuleType):
            self._require_pure(function.__module__ or getattr(owner, "__name__", None), function.__name__)
        elif not (type(owner) in COLLECTIONS and function.__name__ in APPENDERS):
            self.read(owner)

    def _read_array(self, array: np.ndarray) -> None:
        self._read_arrays.append(array)
        self._bytes += array.nbytes
        if self._bytes > _MOST_BYTES or array.dtype.hasobject or type(array) not in (np.ndarray, np.memmap):
            self.snapshot.is_volatile = True
        else:
            self._guard_layout(array)
            self._guard(array, "data", array.tobytes, operator.eq)

    def _read_torch(self, tensor: Any) -> None:
        is_plain = tensor.is_cpu and str(tensor.layout) == "torch.strided" and not (tensor.is_quantized or vars(tensor))
        is_plain = is_plain and not is_stand_in(tensor)
        self._bytes += tensor.nbytes if is_plain else 0
        if self._bytes > _MOST_BYTES or not is_plain:
            self.snapshot.is_volatile = True
            return
        self.snapshot.libraries.add("torch")
        self._guard_layout(tensor)
        self._guard(tensor, "data", partial(torch_bytes, tensor), operator.eq)
        self._guard(tensor, "requires_grad", partial(getattr, tensor, "requires_grad"))
        if tensor.requires_grad:  # It is refused as an operand unless gradients are off.
            self._guard(tensor, "grad mode", sys.modules["torch"].is_grad_enabled)
        if tensor.is_leaf:
            self.read(self._guard(tensor, "grad", partial(getattr, tensor, "grad")))

    def _guard_layout(self, array: Any) -> None:
        self._guard(array, "layout", partial(operator.attrgetter("shape", "dtype"), array), operator.eq)

    def _read_class(self, kind: type) -> None:
        if not origins.is_native(kind) and self._is_followed(origins.namespace_of(kind)):
            self._read_namespace(kind)
            for other in (*kind.__bases__, type(kind)):
                self.read(other)
        else:
            self._require_pure(kind.__module__, kind.__name__)

    def _read_namespace(self, owner: Any) -> None:
        """The attributes of a module, a class or a function. Of Python's own entries, only methods matter."""
        self._guard(owner, "namespace", lambda: entries(vars(owner)), same_items)
        self._values += len(vars(owner))
        for name, value in list(vars(owner).items()):
            if not name.startswith("__") or callable(value) or type(value) in _WRAPPERS:
                self.read(value)

    def _read_instance(self, value: Any) -> None:
        kind = type(value)
        if any(origins.is_native(base) and base not in _TRANSPARENT for base in kind.__mro__):
            self.snapshot.is_volatile = True
            return
        self._note_arrays(value)
        if kind is not MappingProxyType:
            self.read(kind)
        if issubclass(kind, MAPPINGS):
            self._read_items(value, partial(entries, value))
        elif issubclass(kind, COLLECTIONS):
            self._read_items(value, partial(tuple, value))
        if not origins.is_native(kind):
            self._guard(value, "class", partial(type, value))
        if kind.__dictoffset__:
            self._read_items(value, lambda: entries(vars(value)), "attributes")
        for base in kind.__mro__:
            for name, member in vars(base).items():
                if type(member) is MemberDescriptorType and name != "__dict__":
                    self.read(self._guard(value, Step(True, name), partial(getattr, value, name, MISSING)))

    def _read_items(self, owner: Any, read: Callable[[], Sequence[Any]], key: str = "items") -> None:
        if key == "items" and len(owner) > _MOST_VALUES and type(owner) is not tuple:
            self.snapshot.is_volatile = True
            return
        for item in owner if type(owner) in (tuple, frozenset) else self._guard(owner, key, read, same_items):
            self.read(item)

    # Paths

    def _follow(self, function: FunctionType, arguments: Mapping[str, Any] | None, tensors: Collection[str]) -> None:
        """Guards a function's uses of these arguments or, with None, of its globals and closure variables."""
        code = function.__code__
        traced = traced_locals(code, tensors) if tensors else frozenset()
        for use in summary(code).uses:
            path = use.path
            is_outer = path.is_global or path.name in code.co_freevars
            if is_outer if arguments is None else not is_outer and path.name in arguments:
                self._use(function, arguments or {}, use, meets_tensor=not traced.isdisjoint(use.partners))

    def _use(self, function: FunctionType, arguments: Mapping[str, Any], use: Use, meets_tensor: bool) -> None:
        if use.action == "accumulate" and origins.is_immutable(variable(function, use.path)[2]()):
            return
        value = self._resolve(function, arguments, use.path)
        if value is type and not use.is_raising and use.callee is None and not use.is_on_instance:
            self.snapshot.inspects_types = True
        if use.action == "store" and is_plain_store(value):
            self._note_arrays(value)
            if use.augmented is not None:
                self._read_updated(value, use.augmented)
            return
        if origins.is_immutable(value):
            return
        callee = MISSING if use.callee is None else self._resolve(function, arguments, use.callee)
        is_op = definition_of(callee) is not None
        becomes_tensor = meets_tensor or is_op or (callee is constant and use.argument_count == 1)
        if isinstance(value, np.ndarray) and becomes_tensor and value.ndim:
            self._guard_layout(value)
            self._passed_arrays.append(value)
        elif is_array(value) and (callee is len or (is_built_in_op(callee) and runtime.is_device_array(value))):
            self._guard_layout(value)
        elif use.position is None or (is_op and isinstance(value, list | tuple | dict)):
            self.read(value)
        else:
            self.pass_to(function_of(callee), use.position, value)

    def _read_updated(self, owner: Any, name: Any) -> None:
        """`owner.name += v` and `owner[key] += v` change an array in place, where they would replace a number."""
        if name is ...:
            arrays = [held.array for held in holdings(owner)]
        else:
            found = inspect.getattr_static(owner, name, MISSING)
            arrays = [getattr(owner, name, MISSING) if is_plain_attribute(owner, name, found) else owner]
        for array in arrays:
            if array is owner or is_array(array):
                self.read(array)

    def _resolve(self, function: FunctionType, arguments: Mapping[str, Any], path: Path) -> Any:
        """The value at the end of a path. Where a step cannot be followed, all before it is read, and none is left."""
        if path.is_global or path.name in function.__code__.co_freevars:
            value = self._guard(*variable(function, path))
            if value is MISSING and path.is_global:
                value = vars(builtins).get(path.name, MISSING)
        else:
            value = arguments.get(path.name, MISSING)
        for step in path.steps:
            if value is MISSING:
                break
            value = self._attribute(value, step) if step.is_attribute else self._item(value, step)
        return value

    def _item(self, owner: Any, step: Step) -> Any:
        if type(owner) is dict:
            return self._guard(owner, step, partial(owner.get, step.key, MISSING))
        if type(owner) in (list, tuple) and isinstance(step.key, int) and -len(owner) <= step.key < len(owner):
            return self._guard(owner, step, partial(operator.getitem, owner, step.key))
        self.read(owner)
        return MISSING

    def _attribute(self, owner: Any, step: Step) -> Any:
        kind, name = type(owner), step.key
        if origins.is_immutable(owner) and kind is not type:
            return MISSING
        if kind is ModuleType and origins.is_pure(owner.__name__):
            return self._guard(owner, step, partial(getattr, owner, name, MISSING))
        if name in _ARRAY_LAYOUT and is_array(owner):
            self._guard_layout(owner)
            return MISSING
        found = inspect.getattr_static(owner, name, MISSING)
        if type(found) is property and not isinstance(owner, type):
            self._guard(kind, step, partial(getattr, kind, name, MISSING))
            self.read(found.fget)
            self.pass_to(found.fget, 0, owner)
        elif is_plain_attribute(owner, name, found):
            return self._guard(owner, step, partial(getattr, owner, name, MISSING))
        else:
            self.read(owner)
        return MISSING
