"""Takes a call apart into what a PyTorch operator can be passed: a handle, tensors, ints and floats."""

from __future__ import annotations

import itertools
import struct
import uuid
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import WeakValueDictionary

import numpy as np
import torch
from cachetools import FIFOCache
from torch.utils._python_dispatch import _disable_current_modes

from kgen import dtypes
from kgen.derivatives import is_watched
from kgen.errors import DTypeError, NotationError
from kgen.exclusive import compiling
from kgen.frontend import containers
from kgen.jit.arguments import Arguments, is_array
from kgen.jit.bindings import Binding, look_up, remember
from kgen.jit.derived import Batched, Vjp
from kgen.jit.pytorch.state import State
from kgen.jit.shortcuts import value_key
from kgen.program import Spec
from kgen.runtime.foreign import to_torch

if TYPE_CHECKING:
    from kgen.jit.op import Op

_MOST_CALLS = 256
#: What a size stands for if PyTorch knows no example of it.
_USUAL = 240


class Operands(NamedTuple):
    """What varies between the calls that have one handle."""

    tensors: Sequence[Any]
    ints: Sequence[Any]
    floats: Sequence[Any]


@dataclass(frozen=True)
class _Hole:
    """The place of an operand among the arguments: which list of `Operands` has it, and where."""

    kind: int
    place: int


_LEAVES = frozenset({torch.Tensor, torch.nn.Parameter, _Hole, int, float, str, bool, type(None)})


class BoundCall(NamedTuple):
    """A call, bound for the shapes of its tensors."""

    binding: Binding
    arguments: Arguments
    #: Each tensor's number among the inputs of the graph.
    numbers: list[int]


@dataclass(eq=False)
class Call:
    """An op and its arguments, with a hole for each operand."""

    op: Op
    args: Sequence[Any]
    kwargs: dict[str, Any]
    #: For a backward pass, the tensors whose shapes and types its results have.
    like: Sequence[int] | None = None
    #: For a backward pass in a compiled graph, the Python state that its forward pass was traced under.
    state: State | None = None
    #: The tensors that are copies of NumPy arrays, so that a write to one would be lost.
    copies: Sequence[int] = ()
    #: It is never that of another call, even in another process, since PyTorch caches compiled graphs by their text.
    handle: str = field(init=False)
    _derived: dict[Hashable, Call] = field(init=False, default_factory=dict)

    def __post_init__(self) -> None:
        self.handle = f"{self.op.name}:{uuid.uuid4().hex}"
        _BY_HANDLE[self.handle] = self

    def filled(self, operands: Operands) -> tuple[list[Any], dict[str, Any]]:
        def fill(value: Any) -> Any:
            return operands[value.kind][value.place] if type(value) is _Hole else value

        return _mapped([list(self.args), self.kwargs], fill, [])

    def bind(self, operands: Operands) -> BoundCall:
        """It takes the example of each symbolic number, and adds no guard."""
        if not self.is_flat or is_watched():
            return self._bind_anew(operands)
        tensors, ints, floats = operands
        key = self, *[(t.shape, t.dtype) for t in tensors], *ints, struct.pack(f"{len(floats)}d", *floats)
        try:
            known = self.op.operator_calls.get(key)
        except TypeError:  # A symbolic number has no hash.
            return self._bind_anew(operands)
        if known is None or not known.binding.holds():
            remember(self.op.operator_calls, key, known := self._bind_anew(operands))
        return known

    @cached_property
    def is_flat(self) -> bool:
        """Whether nothing among its arguments can change, but for the operands."""
        return _is_flat([self.args, self.kwargs])

    def _bind_anew(self, operands: Operands) -> BoundCall:
        specs = [Spec(list(map(example, tensor.shape)), tensor.dtype) for tensor in operands.tensors]
        args, kwargs = self.filled(Operands(specs, list(map(example, operands.ints)), operands.floats))
        with _unwatched():
            binding, arguments = self.op.binding(args, kwargs)
        numbers = {id(array): number for number, array in enumerate(arguments.arrays)}
        return BoundCall(binding, arguments, [numbers[id(spec)] for spec in specs])

    def backward(self, numbers: Sequence[int], wanted: Sequence[int], is_used: Sequence[bool]) -> Call:
        """For the gradients by the `wanted` tensors. After this call's, it takes one for each used float result."""
        key = Vjp, tuple(wanted), tuple(is_used)
        if key not in self._derived:
            op = self.op.derived(Vjp, tuple(numbers[place] for place in wanted))
            places = itertools.count(len(numbers))
            grads = tuple(_Hole(0, next(places)) if used else None for used in is_used)
            first = int(op.definition.is_method)  # type: ignore[union-attr]
            self._derived[key] = Call(op, (*self.args[:first], grads, *self.args[first:]), self.kwargs, wanted)
        return self._derived[key]

    def batched(self, numbers: Sequence[int]) -> Call:
        """With a leading axis of samples on the inputs that have these numbers."""
        key = Batched, tuple(numbers)
        if key not in self._derived:
            self._derived[key] = Call(self.op.derived(*key), self.args, self.kwargs, state=self.state)
        return self._derived[key]


def _is_flat(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_flat, value.values() if type(value) is dict else value))
    return type(value) in (_Hole, torch.dtype) or value_key(value) is not None


@contextmanager
def _unwatched() -> Iterator[None]:
    """Hides from PyTorch's tracers and transforms what an op's function does with tensors that are not arguments."""
    if is_watched():
        with _disable_current_modes(), torch._C._DisableFuncTorch():
            yield
    else:
        yield


_BY_HANDLE: WeakValueDictionary[str, Call] = WeakValueDictionary()
_RECENT: FIFOCache[Hashable, Call] = FIFOCache(_MOST_CALLS)


def call_of(handle: str) -> Call:
    if (call := _BY_HANDLE.get(handle)) is None:
        advice = "A graph that calls an op runs only in the process that traced it. Trace it again."
        raise NotationError(f"this process has no op with the handle {handle!r}", advice=advice)
    return call


def taken_apart(op: Op, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Call, Operands]:
    found: tuple[list[Any], ...] = [], [], []
    key: list[Any] = [op]
    copies: list[int] = []

    def take(value: Any) -> Any:
        if not isinstance(value, torch.Tensor):
            if type(value) is np.ndarray and not _is_shareable(value):
                copies.append(len(found[0]))
            value = _as_tensor(value) if is_array(value) else float(value) if type(value) is torch.SymFloat else value
        if (kind := _kind(value)) is None:
            key.append((type(value), _identity(value)))
            return value
        key.append(kind)
        found[kind].append(value)
        return _Hole(kind, len(found[kind]) - 1)

    args, kwargs = _mapped([list(args), kwargs], take, key)
    key.append(tuple(copies))
    if (call := look_up(_RECENT, tuple(key))) is None:
        with compiling():
            call = _RECENT[tuple(key)] = Call(op, args, kwargs, copies=copies)
    return call, Operands(*found)


def _mapped(value: Any, change: Callable[[Any], Any], outline: list[Any], enclosing: tuple[int, ...] = ()) -> Any:
    """A value with each leaf changed. `outline` is told of the containers on the way."""
    if type(value) in _LEAVES:
        return change(value)
    if type(value) is slice:
        outline.append(slice)
        return slice(*(change(part) for part in (value.start, value.stop, value.step)))
    is_container = type(value) in (list, tuple, dict) or containers.holds(value, _is_operand)
    if not is_container or id(value) in enclosing or (members := containers.members(value)) is None:
        return change(value)
    outline.append((type(value), *members))
    if members and isinstance(value, dict | tuple) and type(value) is not tuple:
        attributes, factory = containers.extras(value)
        beside = [(name, type(part), _identity(part)) for name, part in attributes.items()]
        outline.append((*map(type, members), *beside, id(factory)))
    inside = (*enclosing, id(value))
    return containers.rebuilt(value, {label: _mapped(m, change, outline, inside) for label, m in members.items()})


def _is_operand(value: Any) -> bool:
    return type(value) is _Hole or is_array(value)


def _kind(value: Any) -> int | None:
    if isinstance(value, torch.Tensor):
        return 0
    if isinstance(value, torch.SymInt) or (type(value) is int and value.bit_length() < 63):
        return 1
    return 2 if type(value) is float else None


def _identity(value: Any) -> Hashable:
    """What tells a value that stays among the arguments from others of its type."""
    if isinstance(value, np.generic):
        return value.tobytes()
    return value if isinstance(value, str | int) else id(value)


def _as_tensor(array: Any) -> Any:
    if isinstance(array, torch.Tensor):
        return array
    if type(array) is not np.ndarray:
        advice = "Pass a PyTorch tensor or a NumPy array."
        raise DTypeError(f"a {type(array).__name__} cannot be part of a call that PyTorch records", advice=advice)
    return to_torch(array if _is_shareable(array) else array.astype(dtypes.resolve(array.dtype), order="C"))


def _is_shareable(array: np.ndarray) -> bool:
    return array.flags.writeable and array.dtype.isnative and min(array.strides, default=0) >= 0


def example(number: Any) -> Any:
    if not isinstance(number, torch.SymInt):
        return number
    return _USUAL if number.node.hint is None else int(number.node.hint)


def torch_type(dtype: dtypes.DType) -> torch.dtype:
    return getattr(torch, dtype.name)
