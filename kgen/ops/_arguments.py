"""Checks of the arguments that operators share. Each error names the argument."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

import kgen
from kgen import Tensor

Ints: TypeAlias = int | Sequence[int]
#: One width for every side, or for each axis a width or a `(before, after)` pair.
Padding: TypeAlias = int | Sequence[Ints]


def shape_of(x: Tensor, least_rank: int = 0, name: str = "x") -> tuple[int, ...]:
    if not isinstance(x, Tensor):
        raise kgen.DTypeError(f"`{name}` must be an array, not {x!r}")
    if x.ndim < least_rank:
        raise kgen.ShapeError(f"`{name}` needs at least {least_rank} axes, but its shape is {x.shape}")
    return x.shape


def integer(value: Any, name: str, least: int | None = None) -> int:
    try:
        number: Any = value if isinstance(value, kgen.Size) else operator.index(value)
    except TypeError:
        if isinstance(value, Tensor):
            raise kgen.ShapeError(f"`{name}` takes integers, not an array", advice="Pass its .tolist().") from None
        raise kgen.ShapeError(f"`{name}` takes integers, not {value!r}") from None
    if least is not None and number < least:
        raise kgen.ShapeError(f"`{name}` must be at least {least}, not {number}")
    return number


def entries(value: Any, name: str, count: int | None = None) -> tuple[Any, ...]:
    """A sequence of `count` entries. A single value stands for them all."""
    if not isinstance(value, list | tuple | range):
        return (value,) * (1 if count is None else count)
    if count is not None and len(value) != count:
        raise kgen.ShapeError(f"`{name}` takes one value or {count}, not {len(value)}: {value}")
    return tuple(value)


def integers(value: Ints, name: str, count: int | None = None, least: int | None = None) -> tuple[int, ...]:
    return tuple(integer(entry, name, least) for entry in entries(value, name, count))


def sides(padding: Padding, name: str, count: int) -> list[tuple[int, ...]]:
    """`(before, after)` for each of `count` axes."""
    return [integers(entry, name, 2, least=0) for entry in entries(padding, name, count)]


def one_axis(axis: int, rank: int, name: str = "axis") -> int:
    axis = integer(axis, name)
    if not -rank <= axis < rank:
        raise kgen.ShapeError(f"`{name}` {axis} is out of range for {rank} axes")
    return axis % rank


def some_axes(axes: Ints | None, rank: int, name: str = "axis") -> list[int]:
    """Distinct axes, counted from 0. None stands for all."""
    found = list(range(rank)) if axes is None else [one_axis(axis, rank, name) for axis in entries(axes, name)]
    if len(set(found)) < len(found):
        raise kgen.ShapeError(f"`{name}` {axes} names an axis twice")
    return found


def choice(value: str, name: str, *allowed: str) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise kgen.NotationError(f"`{name}` must be one of {', '.join(map(repr, allowed))}, not {value!r}")
    return value


def flag(value: Any, name: str) -> bool:
    if not isinstance(value, int | np.bool_ | kgen.Value) or value not in (0, 1):
        raise kgen.DTypeError(f"`{name}` must be True or False, not {value!r}")
    return bool(value)


def channels_last(layout: str) -> bool:
    return choice(layout, "layout", "NCHW", "NHWC", "CHW", "HWC").endswith("HWC")


def spatial_axes(x: Tensor, layout: str, count: int = 2) -> list[int]:
    """The last `count` axes, or with NHWC those before the last."""
    after = int(channels_last(layout))
    end = len(shape_of(x, count + after)) - after
    return list(range(end - count, end))


def channel_axis(x: Tensor, layout: str) -> int:
    rank = len(shape_of(x, 1 if channels_last(layout) else 3))
    return rank - (1 if channels_last(layout) else 3)


def quotient(extent: int, divisor: int, name: str, what: str) -> int:
    if extent % divisor:
        raise kgen.ShapeError(f"`{name}` does not fit: {what} is {extent}, which is not a multiple of {divisor}")
    return extent // divisor


def element_type(dtype: Any, name: str = "dtype") -> np.dtype[Any]:
    try:
        return kgen.cast(0, dtype).dtype
    except kgen.DTypeError as error:
        raise kgen.DTypeError(f"`{name}`: {error.headline}", advice=error.advice) from None


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name in ("bfloat16", "float8_e4m3fn")


def float_limits(dtype: np.dtype[Any]) -> Any:
    """`np.finfo`, for ml_dtypes' floats too. That package is slow to import, but is loaded if a type is its own."""
    return sys.modules[dtype.type.__module__].finfo(dtype)


def is_wide_integer(dtype: np.dtype[Any]) -> bool:
    """Whether a type has integers that float32 cannot hold."""
    return dtype.kind in "iu" and dtype.itemsize >= 4


def float_type(dtype: Any, name: str) -> np.dtype[Any]:
    found = element_type(dtype, name)
    if not is_float(found):
        raise kgen.DTypeError(f"`{name}` must be of a floating-point type, not {found.name}")
    return found


def integer_type(dtype: Any, name: str) -> np.dtype[Any]:
    found = element_type(dtype, name)
    if found.kind not in "iu":
        raise kgen.DTypeError(f"`{name}` must be of an integer type, not {found.name}")
    return found


def number(value: Any, name: str) -> Any:
    if not isinstance(value, kgen.Value | int | float | complex | np.generic):
        raise kgen.DTypeError(f"`{name}` must be a number, not {value!r}")
    return value


def element(value: Any, dtype: np.dtype[Any], name: str = "value") -> Any:
    """A number as an element of `dtype`. Floats round; integers and bools must hold it exactly."""
    if isinstance(number(value, name), complex):
        fits = dtype.kind == "c"
    elif dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        value = np.asarray(value).item()
        fits = not isinstance(value, complex) and low <= value <= high and value == int(value)
        value = int(value) if fits else value
    else:  # A run-time float is left unread, so that a new one builds nothing.
        fits = not (isinstance(value, int) and is_float(dtype)) or abs(value) <= float(float_limits(dtype).max)
    if not fits:
        raise kgen.DTypeError(f"`{name}` is {value}, which {dtype.name} cannot hold")
    return kgen.cast(value, dtype)
