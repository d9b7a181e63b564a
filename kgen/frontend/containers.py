"""The containers whose arrays are inputs of an op: lists, tuples, named tuples, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Any


def members(value: Any) -> Mapping[Any, Any] | None:
    """A container's members, by position, key or field. None for any other value."""
    kind = type(value)
    if kind is list or kind is tuple:
        return dict(enumerate(value))
    if isinstance(value, dict):
        return value
    if isinstance(value, tuple) and hasattr(kind, "_fields"):
        return dict(zip(kind._fields, value))
    if dataclasses.is_dataclass(kind) and not kind.__module__.startswith("kgen."):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)} | _attributes(value)
    return None


def extras(container: dict[Any, Any] | tuple[Any, ...]) -> tuple[Any, ...]:
    """What a subclass of dict or tuple holds beside its members."""
    inside, attributes = members(container) or {}, _attributes(container)
    own = {name: value for name, value in attributes.items() if name not in inside or inside[name] is not value}
    return own, container.default_factory if isinstance(container, defaultdict) else None


def _attributes(value: Any) -> dict[str, Any]:
    return vars(value) if type(value).__dictoffset__ else {}


def found(value: Any, is_wanted: Callable[[Any], bool], enclosing: tuple[int, ...] = ()) -> Iterator[Any]:
    """The wanted values in a value, at any depth. `enclosing` are the ids of containers to skip, which ends cycles."""
    if type(value) in (int, float, str) or id(value) in enclosing:
        return
    if is_wanted(value):
        yield value
        return
    inside = (*enclosing, id(value))
    for member in (members(value) or {}).values():
        yield from found(member, is_wanted, inside)


def holds(value: Any, is_wanted: Callable[[Any], bool], enclosing: tuple[int, ...] = ()) -> bool:
    return any(True for _ in found(value, is_wanted, enclosing))


def rebuilt(container: Any, new: Mapping[Any, Any]) -> Any:
    """A copy of a container with other members. No `__init__` of the user's sees them."""
    kind = type(container)
    if kind is list:
        return list(new.values())
    if isinstance(container, tuple):
        twin: Any = tuple.__new__(kind, new.values())
        _attributes(twin).update(_attributes(container))
        return twin
    twin = copy.copy(container)
    if _attributes(container) is container:  # A dict whose keys are also its attributes.
        object.__setattr__(twin, "__dict__", twin)
    for label, member in new.items():
        _assign(twin, label, member)
    return twin


def _assign(container: Any, label: Any, member: Any) -> None:
    if not isinstance(container, dict):
        object.__setattr__(container, label, member)
        return
    if label in container and _attributes(container).get(label, container) is container[label]:
        _attributes(container)[label] = member
    container[label] = member


class Copy:
    """A dict or a dataclass that a function is given in place of the caller's own."""

    def __init__(self, original: Any, twin: Any) -> None:
        self.original, self.twin = original, twin
        self._given = dict(members(twin) or {})

    def assigned(self) -> dict[Any, Any]:
        """The members that the function has set."""
        given, now = self._given, members(self.twin) or {}
        return {label: member for label, member in now.items() if label not in given or given[label] is not member}

    def write_back(self) -> bool:
        """Makes the function's assignments and deletions in the caller's container. False if there are none."""
        assigned, deleted = self.assigned(), self._given.keys() - (members(self.twin) or {}).keys()
        for label, member in assigned.items():
            _assign(self.original, label, member)
        for label in deleted:
            (operator.delitem if isinstance(self.original, dict) else delattr)(self.original, label)
        return bool(assigned or deleted)


def copies(original: Any, twin: Any) -> Iterator[Copy]:
    """The dicts and dataclasses, at any depth, that `replaced` has copied."""
    if twin is original or type(twin) is not type(original) or (inside := members(twin)) is None:
        return
    if not isinstance(twin, list | tuple):
        yield Copy(original, twin)
    for pair in zip((members(original) or {}).values(), inside.values()):
        yield from copies(*pair)


def replaced(
    value: Any, is_wanted: Callable[[Any], bool], replace: Callable[[Any], Any], enclosing: tuple[int, ...] = ()
) -> Any:
    """A value with something in place of each wanted one in it. Only containers that change are copied."""
    if not holds(value, is_wanted, enclosing):
        return value
    if is_wanted(value):
        return replace(value)
    inside, old = (*enclosing, id(value)), members(value) or {}
    new = {label: replaced(member, is_wanted, replace, inside) for label, member in old.items()}
    return value if all(new[label] is member for label, member in old.items()) else rebuilt(value, new)
