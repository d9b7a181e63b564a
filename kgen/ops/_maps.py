"""Pieces of index maps that work at any rank."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

import kgen
from kgen import Tensor
from kgen.ops._arguments import channels_last, is_float, is_wide_integer, shape_of


def put(entries: Sequence[Any], changes: Mapping[int, Any]) -> tuple[Any, ...]:
    """A shape or a tuple of subscripts, changed on some axes."""
    return tuple(changes.get(axis, entry) for axis, entry in enumerate(entries))


def blank(shape: Sequence[int], dtype: Any = None) -> tuple[Tensor, tuple[Any, ...]]:
    """A tensor to write, and an index for each of its axes."""
    return kgen.tensor(tuple(shape), dtype), kgen.indices(tuple(shape))


def combine_into(out: Tensor, at: tuple[Any, ...], op: str, value: Any) -> None:
    """The statement that reduces by "add", "mul", "max" or "min"."""
    if op == "add":
        out[at] += value
    elif op == "mul":
        out[at] *= value
    else:
        getattr(out, op)[at] = value


def every(conditions: Iterable[Any]) -> Any:
    result: Any = True
    for condition in conditions:
        result = condition if result is True else result if condition is True else result & condition
    return result


def read_or(x: Tensor, subscripts: Sequence[Any], inside: Any, other: Any) -> Any:
    """The element of `x` where `inside` holds, else `other`."""
    return x[tuple(subscripts)] if inside is True else kgen.where(inside, x[tuple(subscripts)], other)


def arranged(layout: str, c: Any, *spatial: Any) -> tuple[Any, ...]:
    """Extents or subscripts of an image, in the order of its layout."""
    return (*spatial, c) if channels_last(layout) else (c, *spatial)


def image_shape(x: Tensor, layout: str) -> tuple[tuple[int, ...], int, int, int]:
    """The batch extents, C, H and W."""
    *batch, first, second, third = shape_of(x, 3)
    return (tuple(batch), third, first, second) if channels_last(layout) else (tuple(batch), first, second, third)


def in_type(x: Tensor, dtype: Any) -> Tensor:
    """`x` converted to a type, or `x` itself if it has that type."""
    return x if x.dtype == dtype else x.astype(dtype)


def widened(x: Tensor) -> Tensor:
    """`x` in the type to compute in: float64 stays, and all else becomes float32."""
    shape_of(x)
    return x if x.dtype.name in ("float32", "float64") else x.astype("float32")


def work_type(*dtypes: np.dtype[Any]) -> str:
    """The float type that keeps the values of these types as NumPy does: float64 for itself and for wide integers."""
    return "float64" if any(dtype == "float64" or is_wide_integer(dtype) for dtype in dtypes) else "float32"


def promotes_to_float64(*dtypes: np.dtype[Any]) -> bool:
    """Whether NumPy joins these types in float64. For wide integers with floats, kgen's own rule gives float32."""
    known = ("float16" if is_float(dtype) and dtype.itemsize < 4 else dtype for dtype in dtypes)
    return bool(np.result_type(*known) == "float64")


def difference(a: Any, b: Any, dtype: Any) -> Any:
    """`a - b` for integers of any size, rounded once to the float type `dtype`."""
    first, second = kgen.cast(a, "uint64"), kgen.cast(b, "uint64")
    return kgen.where(a >= b, (first - second).astype(dtype), -(second - first).astype(dtype))


def narrowed(result: Tensor, like: Tensor) -> Tensor:
    """A result computed in a wider type, rounded once to the type of `like` if that is a float."""
    return result.astype(like.dtype) if is_float(like.dtype) and like.dtype != result.dtype else result


def is_surely_at_most(size: int, limit: int) -> bool:
    """`size <= limit`, for a short cut. An export says no unless it holds for all sizes, and so needs no condition."""
    return kgen.Size.same(kgen.Size.largest(0, 2 * (size - limit) - 1), 0)


def tabulated(position: Callable[[Any], Any], count: int) -> Tensor:
    """A position for each of `count` places, as data.

    The order of a float sum follows from its strides, so a subscript that moves by a ratio of two open sizes would
    need a kernel for each size. One that is read from a table has no stride.
    """
    table, (place,) = blank([count], "int32")
    table[place] = kgen.cast(position(place), "int32")
    return table
