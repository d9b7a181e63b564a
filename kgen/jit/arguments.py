"""Sorts a call's arguments into tensors, run-time scalars and compile-time parameters."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import MethodType
from typing import Any, TypeAlias

import numpy as np

from kgen import dtypes, runtime
from kgen.bind import Size
from kgen.frontend import PythonFunction, TextMap, containers
from kgen.jit.method import OpMethod
from kgen.jit.pillow import check_image
from kgen.jit.quantized import Parameters, Quantized, described
from kgen.jit.state import Snapshot, is_immutable, is_library_class, take_snapshot
from kgen.program import Spec

Definition: TypeAlias = "TextMap | PythonFunction"
#: The kinds of NumPy's types for text, objects and times. In a container, an array of these is no input.
_NOT_NUMBERS = "SUTOMm"


@dataclasses.dataclass(frozen=True)
class Slot:
    """Stands where an array or a run-time scalar was among the arguments."""

    name: str
    #: The array's number, or None for a scalar.
    number: int | None = None


class Arguments:
    """A call's arguments. One trace serves two calls with equal `key`s, while the Python state stays as it was.

    `fixed` names the scalars that are compile-time.
    """

    __slots__ = (
        "_has_state",
        "_scalar_names",
        "args",
        "arrays",
        "definition",
        "fixed",
        "foreign",
        "key",
        "kwargs",
        "objects",
        "quantized",
        "scalars",
    )

    def __init__(
        self, definition: Definition, args: Sequence[Any], kwargs: Mapping[str, Any], fixed: Collection[str]
    ) -> None:
        self.definition, self.fixed = definition, fixed
        self.arrays: list[Any] = []
        #: The PyTorch tensors and Dask arrays, by number. In `arrays`, a view or a `Spec` stands for each.
        self.foreign: dict[int, Any] = {}
        self.scalars: dict[str, Any] = {}
        self._scalar_names: list[str] = []
        self.quantized: dict[int, Parameters] = {}
        #: By position or keyword, the arguments with state that the key does not cover, such as attributes.
        self.objects: dict[int | str, Any] = {}
        self.key: list[Any] = [len(args), *kwargs]
        if args and hasattr(type(args[0]), "getbands"):
            check_image(definition, args[0], (*args, *kwargs.values()))
        roles = [definition.role(n) for n in range(len(args))]
        if roles[:1] == ["value"] and _is_nested_list(args[0]) and not any(map(_has_array, (*args, *kwargs.values()))):
            roles[0] = "array"
        self.args = [self._argument(n, value, roles[n]) for n, value in enumerate(args)]
        self.kwargs = {k: self._argument(k, value, definition.role(k)) for k, value in kwargs.items()}

    def _argument(self, label: int | str, value: Any, role: str) -> Any:
        self._has_state = False
        taken = self._take(value, self.definition.parameter(label), role, ())
        if self._has_state:
            self.objects[label] = taken
        return taken

    def _take(self, value: Any, name: str, role: str, enclosing: tuple[int, ...]) -> Any:
        kind = type(value)
        if role == "size" or (role == "value" and (kind is int or kind is str or kind is bool or value is None)):
            return self._parameter(value)
        if isinstance(value, Quantized):
            self.quantized[len(self.arrays)] = value.parameters
            self.key.append(value.parameters)
            return self._array(value.data, name)
        if role == "value" and enclosing and kind is np.ndarray and value.dtype.kind in _NOT_NUMBERS:
            return self._parameter(value)
        if role == "tensor" or is_array(value):
            return self._array(value, name)
        if isinstance(value, float | np.number | np.bool_) or _is_extra_float(value) or _is_scalar(value, role):
            while name in self._scalar_names:  # A member of a container may be named like another argument.
                name += "_"
            self._scalar_names.append(name)
            if name in self.fixed:
                return self._parameter(value)
            self.scalars[name] = value
            self.key.append(kind)
            return Slot(name)
        is_sequence = kind is list or kind is tuple
        if is_sequence and role == "array" and not any(map(is_array, value)):
            return self._array(value, name)
        if (is_sequence and role == "arrays") or containers.holds(value, is_array, enclosing):
            return self._container(value, name, "array" if role == "arrays" and is_sequence else "value", enclosing)
        return self._parameter(value)

    def _container(self, value: Any, name: str, role: str, enclosing: tuple[int, ...]) -> Any:
        members, inside = containers.members(value) or {}, (*enclosing, id(value))
        self._has_state |= not is_library_class(type(value))
        is_sequence = type(value) in (list, tuple)
        self.key.append((type(value), len(members) if is_sequence else self._frozen(tuple(members), ())))
        if isinstance(value, dict | tuple) and not is_sequence:
            self.key.append(self._frozen(containers.extras(value), inside))
        taken = {}
        for place, (label, member) in enumerate(members.items()):
            is_named = isinstance(label, str) and label.isidentifier()
            taken[label] = self._take(member, f"{name}_{label}" if is_named else f"{name}{place}", role, inside)
        return containers.rebuilt(value, taken)

    def _array(self, value: Any, name: str) -> Slot:
        if type(value) is not np.ndarray and runtime.is_foreign(value):
            self.foreign[len(self.arrays)] = value
        array = described(value, name)
        self.key += (array.shape, array.dtype)
        self.arrays.append(array)
        return Slot(name, len(self.arrays) - 1)

    def _parameter(self, value: Any) -> Any:
        self.key.append(self._frozen(value, ()))
        return value

    def _frozen(self, value: Any, enclosing: tuple[int, ...]) -> Any:
        """A key that tells apart whatever a trace could: 1 from True from 1.0, and 0.0 from -0.0."""
        kind = type(value)
        if kind in (int, str, bool, Size) or value is None:
            return kind, value
        if kind is float or kind is complex or isinstance(value, np.generic):
            return kind, np.asarray(value).tobytes()
        if id(value) not in enclosing and (parts := _parts(value)) is not None:
            self._has_state |= not is_library_class(kind)
            inside = (*enclosing, id(value))
            return kind, *[self._frozen(part, inside) for part in parts]
        if is_immutable(value):
            return kind, value
        self._has_state = True
        if kind is MethodType or kind is OpMethod:  # Each mention of a method makes a new object.
            return _Identity(value.__func__), _Identity(value.__self__)
        return _Identity(value)

    def snapshot(self) -> Snapshot:
        """The Python state that a trace of this call, made now, may depend on."""
        given = (*self.args, *self.kwargs.values())
        tensors = [value.name for value in given if type(value) is Slot and value.number is not None]
        return take_snapshot(self.definition, self.objects, tensors)

    def replaced(self, replace: Callable[[Slot], Any]) -> tuple[list[Any], dict[str, Any]]:
        """The arguments, with something in place of each array and run-time scalar."""

        args, kwargs = containers.replaced((self.args, self.kwargs), lambda value: type(value) is Slot, replace)
        return list(args), dict(kwargs)


def is_array(value: Any) -> bool:
    if isinstance(value, np.ndarray | Spec | Quantized) or runtime.is_device_array(value):
        return True
    if isinstance(value, dict | np.generic | type):
        return False
    if hasattr(type(value), "__array_interface__") and type(value) is not Size:  # As Pillow's images have.
        return True
    try:
        return callable(getattr(value, "__array__", None) or getattr(value, "__dlpack__", None))
    except KeyError:  # A configuration object may look any name up in a dict.
        return False


def _has_array(value: Any) -> bool:
    return containers.holds(value, is_array)


def _is_nested_list(value: Any) -> bool:
    return type(value) is list and all(isinstance(item, list | int | float) for item in value)


def _is_extra_float(value: Any) -> bool:
    return isinstance(value, np.generic) and dtypes.is_extra_float(value.dtype)


def _is_scalar(value: Any, role: str) -> bool:
    return role == "scalar" and isinstance(value, int | complex)


def _parts(value: Any) -> Iterable[Any] | None:
    """What a value consists of, if that is all that tells it from another of its class."""
    kind = type(value)
    if kind is slice:
        return value.start, value.stop, value.step
    if isinstance(value, list | tuple | set | frozenset | dict):
        if getattr(value, "__dict__", None) or isinstance(value, defaultdict):
            return None
        return value.items() if isinstance(value, dict) else value
    members = containers.members(value)
    # A dataclass that compares by identity may be told from its twin, say as a key of a dict.
    return None if members is None or kind.__eq__ is object.__eq__ else members.items()


class _Identity:
    """A key that is equal only for the very same object, whatever the object's own `==` says."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and self.value is other.value

    def __hash__(self) -> int:
        return id(self.value)
