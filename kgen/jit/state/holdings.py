"""The arrays that variables, attributes and items hold, so that a trace cannot leave a stand-in in the place of one."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from types import FunctionType, MemberDescriptorType
from typing import Any, NamedTuple

from kgen.frontend import Operand
from kgen.jit.state.access import MISSING, contents, is_array


class Holding(NamedTuple):
    """An array, and the place in which it was found."""

    label: Any
    array: Any
    read: Callable[[], Any]
    write: Callable[[Any], None]

    @property
    def is_displaced(self) -> bool:
        return issubclass(type(self.read()), Operand)


def holdings(owner: Any) -> Iterator[Holding]:
    """The arrays that are items or attributes of a value."""
    if isinstance(owner, dict):
        yield from _of_dict(owner)
    elif isinstance(owner, list):
        for place, member in enumerate(owner):
            if is_array(member):
                yield Holding(place, member, partial(_item, owner, place), partial(operator.setitem, owner, place))
    if isinstance(owner, type):
        for held in _of_dict(dict(vars(owner))):
            yield _of_attribute(owner, held.label, held.array)
        return
    if type(owner).__dictoffset__:
        yield from _of_dict(vars(owner))
    for base in type(owner).__mro__:
        for name, slot in vars(base).items():
            if type(slot) is MemberDescriptorType and is_array(member := getattr(owner, name, MISSING)):
                yield _of_attribute(owner, name, member)


def of_variables(function: FunctionType, names: Iterable[str]) -> Iterator[Holding]:
    """The arrays in a function's closure, and in its globals of these names."""
    yield from _of_dict(function.__globals__, names)
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        if is_array(member := contents(cell)):
            yield Holding(name, member, partial(contents, cell), partial(setattr, cell, "cell_contents"))


def _of_dict(owner: dict[Any, Any], keys: Iterable[Any] | None = None) -> Iterator[Holding]:
    for key in list(dict.keys(owner) if keys is None else keys):
        if is_array(member := dict.get(owner, key)):
            yield Holding(key, member, partial(dict.get, owner, key), partial(dict.__setitem__, owner, key))


def _of_attribute(owner: Any, name: str, array: Any) -> Holding:
    return Holding(name, array, partial(getattr, owner, name, MISSING), partial(setattr, owner, name))


def _item(owner: list[Any], place: int) -> Any:
    return owner[place] if place < len(owner) else MISSING
