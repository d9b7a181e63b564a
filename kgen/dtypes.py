"""The element types kgen knows, and NumPy 2's promotion without accidental float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from kgen.errors import DTypeError

DType: TypeAlias = "np.dtype[Any]"

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
BFLOAT16: DType = np.dtype(ml_dtypes.bfloat16)
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")

HALVES = (FLOAT16, BFLOAT16)
FLOATS = (*HALVES, FLOAT32, FLOAT64)
_INTEGERS = tuple(np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu")
BY_NAME: dict[str, DType] = {t.name: t for t in (BOOL, *_INTEGERS, *FLOATS, np.dtype("c8"), np.dtype("c16"))}


def resolve(given: Any) -> DType:
    """The supported type, in native byte order, that `given` names."""
    try:
        name = np.dtype(given).name if given is not None else "None"
    except (TypeError, ValueError, SyntaxError):
        name = repr(given)
    if name not in BY_NAME:
        raise DTypeError(f"kgen has no element type {name}", advice=f"The types are {', '.join(BY_NAME)}.")
    return BY_NAME[name]


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or dtype == BFLOAT16


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "iu"


def limits(dtype: DType) -> tuple[int, int]:
    """The least and greatest value of an integer or bool type."""
    bits = 8 * dtype.itemsize
    if dtype.kind == "i":
        return -(1 << bits - 1), (1 << bits - 1) - 1
    return 0, 1 if dtype == BOOL else (1 << bits) - 1


def unsigned(size: int) -> DType:
    return np.dtype(f"u{size}")


def signed(size: int) -> DType:
    return np.dtype(f"i{size}")


def promote(strong: Sequence[DType], weak: Sequence[DType] = ()) -> DType:
    """The common type of operands; `weak` ones (literals, Python scalars, sizes) only set the kind."""
    if not strong:
        return FLOAT32 if any(map(is_float, weak)) else INT64 if any(map(is_integer, weak)) else BOOL
    if BFLOAT16 in strong:  # NumPy has no rule for bfloat16 with float16 or wide integers.
        result = np.result_type(*(FLOAT16 if t == BFLOAT16 else t for t in strong))
        if result == FLOAT16:
            result = FLOAT32 if FLOAT16 in strong else BFLOAT16
    else:
        result = np.result_type(*strong)
    if result == FLOAT64 and FLOAT64 not in strong:
        return FLOAT32
    if result.kind in "biu" and any(map(is_float, weak)):
        return FLOAT32
    return INT64 if result == BOOL and any(map(is_integer, weak)) else result


def widened(dtype: DType, target: DType | None) -> DType:
    """The type in which an operation on `dtype` runs: that of its target, if that is wider and of its kind."""
    if target is None or target.itemsize <= dtype.itemsize:
        return dtype
    if dtype.kind == "i" and target.kind == "u":  # Negative operands keep their sign.
        return signed(min(2 * target.itemsize, 8))
    return target if (is_integer(dtype) and is_integer(target)) or (is_float(dtype) and is_float(target)) else dtype


def inexact(dtype: DType) -> DType:
    """The type in which `sqrt`, `exp` and the like treat a value, as in NumPy."""
    return dtype if is_float(dtype) else FLOAT16 if dtype.itemsize == 1 else FLOAT32


def summed(dtype: DType) -> DType:
    """The type that `np.sum` gives."""
    return INT64 if dtype.kind in "bi" else UINT64 if dtype.kind == "u" else dtype


def accumulator(dtype: DType) -> DType:
    """The type in which a reduction into `dtype` runs."""
    return FLOAT32 if dtype in HALVES else dtype
