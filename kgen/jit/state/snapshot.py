"""`Snapshot`, the record of Python state that is kept with a trace."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from types import BuiltinMethodType, MethodType
from typing import Any, NamedTuple

import numpy as np

from kgen.jit.method import OpMethod
from kgen.jit.state.holdings import Holding


class Guard(NamedTuple):
    """A piece of state: how to read it, what it was, and how to compare a reading that is another object."""

    read: Callable[[], Any]
    recorded: Any
    same: Callable[[Any, Any], bool]
    #: The object that holds the state, and its key there.
    place: tuple[Any, Hashable]


@dataclass
class Snapshot:
    """The state that a function could read, as it was just before the function was traced."""

    guards: list[Guard] = field(default_factory=list)
    #: Some state cannot be compared, or not cheaply, so the trace serves only the call that made it.
    is_volatile: bool = False
    #: NumPy arrays that the function only hands to ops. Kernels read them where they are, with no guard on their data.
    live_arrays: list[np.ndarray] = field(default_factory=list)
    #: The arrays in places that the function may assign to.
    holdings: list[Holding] = field(default_factory=list)
    #: The function uses `type()`, which tells a stand-in from the number that it stands for.
    inspects_types: bool = False
    #: The packages that the function imports, or uses other than by a path.
    libraries: set[str] = field(default_factory=set)

    @property
    def is_empty(self) -> bool:
        """Whether it holds for ever."""
        return not self.guards and not self.is_volatile

    def put_back_arrays(self) -> list[Any]:
        """Undoes each assignment of a stand-in over an array, and returns the labels of those places."""
        displaced = [held for held in self.holdings if held.is_displaced]
        self.holdings.clear()  # The snapshot is kept, and must not keep the arrays alive.
        for held in displaced:
            held.write(held.array)
        return [held.label for held in displaced]

    def holds(self) -> bool:
        """Whether tracing the function again, with the same arguments, would give the same graph and constants."""
        if self.is_volatile:
            return False
        try:
            for read, recorded, same, _ in self.guards:
                if (found := read()) is not recorded and not same(found, recorded):
                    return False
        except (LookupError, ValueError, RuntimeError):  # It was deleted, or another thread is changing it.
            return False
        return True


def same_value(a: Any, b: Any) -> bool:
    """Whether two objects are interchangeable, though not identical: equal numbers, or one method bound twice."""
    kind = type(a)
    if kind is not type(b):
        return False
    if kind in (int, str, MethodType, BuiltinMethodType, OpMethod):
        return bool(a == b)
    return kind is float and a.hex() == b.hex()


def same_items(a: Sequence[Any], b: Sequence[Any]) -> bool:
    return len(a) == len(b) and all(map(operator.is_, a, b))
