"""The way of a warm call past `Arguments`, for the usual kinds of argument.

The first call of a kind is sorted in full. Its shortcut records which arguments turned out to be arrays and run-time
scalars, and later calls with the same flat key are taken apart by that.
"""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kgen import runtime
from kgen.derivatives import is_torch
from kgen.jit.arguments import Arguments, Definition, Slot
from kgen.jit.bound import Bound
from kgen.jit.state import Snapshot

#: The key has the values of these,
_PARAMETERS = frozenset({int, bool, str, type(None)})
#: and only the types of these, so they must be run-time scalars.
_SCALARS = frozenset({float, np.float16, np.float32, np.float64, np.int32, np.int64})


class Shortcut(NamedTuple):
    """Places count through the positional arguments, and then through the keywords."""

    bound: Bound
    snapshot: Snapshot | None
    #: The place of each array; None if all the arguments are arrays.
    arrays: tuple[int, ...] | None
    #: The name and place of each run-time scalar.
    scalars: tuple[tuple[str, int], ...]
    #: The number among the arrays, and the place, of each PyTorch tensor or CUDA array.
    tensors: tuple[tuple[int, int], ...]


def flat_key(definition: Definition, labels: tuple[str, ...], values: list[Any]) -> Hashable | None:
    """A key that is equal only if `Arguments.key` is, or None if an argument is not of a usual kind.

    `labels` are the keywords of the last values. In `values`, a view takes the place of each tensor or CUDA array.
    """
    key: list[Any] = [labels]
    for place, value in enumerate(values):
        kind = type(value)
        if kind is np.ndarray:
            key += (value.shape, value.dtype)
        elif (own := value_key(value)) is not None:
            key += own
        elif (is_tensor := is_torch(value)) or (not runtime.is_device_array(value) and runtime.is_cuda_array(value)):
            name = definition.parameter(place if place < len(values) - len(labels) else labels[place - len(values)])
            values[place] = view = runtime.from_torch(value, name) if is_tensor else runtime.cuda_view(value, name)
            key += (kind, (view.shape, view.dtype))
        elif runtime.is_device_array(value):
            key += (value.shape, value.dtype)
        else:
            return None
    return tuple(key)


def value_key(value: Any) -> tuple[Any, Any] | None:
    """The part of a key for a usual argument that is not an array."""
    kind = type(value)
    if kind in _PARAMETERS:
        return kind, value
    if kind in _SCALARS:
        return kind, None
    if kind is tuple or kind is list:
        return None if (numbers := _numbers(value)) is None else (kind, numbers)
    return (kind, value) if isinstance(value, np.dtype) or (kind is type and issubclass(value, np.generic)) else None


def _numbers(items: Sequence[Any]) -> tuple[Any, ...] | None:
    """A key for ints, floats and tuples of them, which tells 1 from 1.0 and 0.0 from -0.0. None for anything else."""
    key: list[Any] = []
    for item in items:
        kind = type(item)
        if kind is int:
            key.append(item)
        elif kind is float and item == item:  # NaNs differ in bits that `hex` does not show.
            key.append(item.hex())
        elif kind is tuple and (inner := _numbers(item)) is not None:
            key.append(inner)
        else:
            return None
    return tuple(key)


def is_keyed_by_value(value: Any) -> bool:
    return type(value) in _PARAMETERS or isinstance(value, tuple | list | type | np.dtype)


def shortcut_for(
    bound: Bound, snapshot: Snapshot | None, arguments: Arguments, values: Sequence[Any]
) -> Shortcut | None:
    """For a call with a flat key. None if it converts an argument, or depends on a value that the key lacks."""
    arrays, scalars, tensors = [], [], []
    for place, (taken, value) in enumerate(zip((*arguments.args, *arguments.kwargs.values()), values)):
        if type(taken) is not Slot:
            if taken is not value or not is_keyed_by_value(value):
                return None
        elif taken.number is None:
            scalars.append((taken.name, place))
        elif taken.number in arguments.foreign:
            arrays.append(place)
            tensors.append((taken.number, place))
        elif arguments.arrays[taken.number] is value:
            arrays.append(place)
        else:
            return None
    places = None if len(arrays) == len(values) else tuple(arrays)
    return Shortcut(bound, snapshot, places, tuple(scalars), tuple(tensors))
