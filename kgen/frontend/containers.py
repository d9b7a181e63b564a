"""The containers whose arrays are inputs of an op: lists, tuples, named tuples, dicts and dataclasses."""

from __future__ import annotations

import copy
import dataclasses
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
        return {name: getattr(value, name) for name in names if hasattr(value, name)} | getattr(value, "__dict__", {})
    return None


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
        return tuple.__new__(kind, new.values())
    twin = copy.copy(container)
    for label, member in new.items():
        if isinstance(container, dict):
            twin[label] = member
        else:
            object.__setattr__(twin, label, member)
    return twin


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
