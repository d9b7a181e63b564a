"""The element types kgen knows, and NumPy 2's promotion without accidental float64.

ml_dtypes takes half a second to import, so it is loaded only when one of its types is asked for.
"""

from __future__ import annotations

import importlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kgen.errors import DTypeError

DType: TypeAlias = "np.dtype[Any]"

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")

_INTEGERS = tuple(np.dtype(f"{kind}{size}") for size in (1, 2, 4, 8) for kind in "iu")
#: The floats that come from ml_dtypes.
EXTRA_FLOATS = ("bfloat16", "float8_e4m3fn", "float8_e5m2")
_FLOATS = ("float16", *EXTRA_FLOATS, "float32", "float64")
_NAMES = ("bool", *(t.name for t in _INTEGERS), *_FLOATS, "complex64", "complex128")
#: NumPy's own types, each by itself. It takes microseconds to spell a type's name.
_OF_NUMPY = {np.dtype(name): np.dtype(name) for name in _NAMES if name not in EXTRA_FLOATS}


class _ByName(Mapping[str, DType]):
    """Every type. Listing the names loads nothing."""

    def __getitem__(self, name: str) -> DType:
        if name not in _NAMES:
            raise KeyError(name)
        return np.dtype(getattr(importlib.import_module("ml_dtypes"), name) if name in EXTRA_FLOATS else name)

    def __iter__(self) -> Iterator[str]:
        return iter(_NAMES)

    def __len__(self) -> int:
        return len(_NAMES)


BY_NAME = _ByName()


def resolve(given: Any) -> DType:
    """The supported type, in native byte order, that `given` names. PyTorch's types name theirs too."""
    if isinstance(given, np.dtype) and given in _OF_NUMPY:
        return _OF_NUMPY[given]
    if type(given).__module__ == "torch":
        given = str(given).removeprefix("torch.")
    if isinstance(given, str) and given in _NAMES:
        return BY_NAME[given]
    try:
        name = np.dtype(given).name if given is not None else "None"
    except (TypeError, ValueError, SyntaxError):
        name = repr(given)
    if name not in BY_NAME:
        raise DTypeError(f"kgen has no element type {name}", advice=f"The types are {', '.join(BY_NAME)}.")
    return BY_NAME[name]


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_extra_float(dtype: DType) -> bool:
    return dtype.type.__name__ in EXTRA_FLOATS


def is_float(dtype: DType) -> bool:
    return dtype.kind == "f" or is_extra_float(dtype)


def is_narrow_float(dtype: DType) -> bool:
    """Whether it is a float of 8 or 16 bits. Those compute in float32."""
    return dtype.itemsize < 4 and is_float(dtype)


def is_float8(dtype: DType) -> bool:
    return dtype.itemsize == 1 and is_float(dtype)


def float_info(dtype: DType) -> Any:
    """`np.finfo`, for ml_dtypes' floats too."""
    return (importlib.import_module("ml_dtypes") if is_extra_float(dtype) else np).finfo(dtype)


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
    if any(map(is_extra_float, strong)):  # NumPy has no rule for these with other floats or wide integers.
        result = np.result_type(*(FLOAT16 if is_extra_float(t) else t for t in strong))
        if result == FLOAT16:
            least_bytes = 2 if any(map(is_bfloat16, strong)) else 1  # A bfloat16 holds every 8-bit float.
            floats = {t for t in strong if is_float(t) and t.itemsize >= least_bytes}
            result = floats.pop() if len(floats) == 1 else FLOAT32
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
    return FLOAT32 if is_narrow_float(dtype) else dtype
