"""NumPy's elementwise functions that are no ufuncs. They take the elements of a statement too."""

from __future__ import annotations

import math
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np

import kgen
from kgen import dtypes, ops
from kgen.frontend import aliasing
from kgen.frontend.numpy_functions import data_dependent, untraceable
from kgen.ir import numerics
from kgen.numpy_api.dispatch import array, implements, operand, plain, require_cast, stored, type_of


@implements(np.where)
def where(condition: Any, /, *arms: Any) -> Any:
    if not arms:
        raise data_dependent("np.where with one argument")
    if len(arms) != 2:
        raise kgen.NotationError("np.where takes a condition and two values")
    return kgen.where(*map(operand, (condition, *arms)))


@implements(np.select)
def select(condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    if len(condlist) != len(choicelist):
        raise kgen.ShapeError(f"np.select has {len(condlist)} conditions, but {len(choicelist)} choices")
    result = default
    for condition, choice in zip(condlist[::-1], choicelist[::-1]):
        result = where(condition, choice, result)
    return result


@implements(np.clip)
def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    return +kgen.clip(operand(a), operand(low), operand(high))


@implements(np.round, np.around)
def round(a: Any, decimals: int = 0, out: Any = None) -> Any:
    dtype, decimals = type_of(a), plain(decimals)
    if not dtypes.is_float(dtype):
        if decimals >= 0:
            return +a
        return round(kgen.cast(a, "float64"), decimals).astype("int64" if dtype.itemsize < 8 else dtype).astype(dtype)
    scale = 10.0 ** abs(decimals)
    if decimals == 0:
        return kgen.rint(a)
    return kgen.rint(a * scale) / scale if decimals > 0 else kgen.rint(a / scale) * scale


@implements(np.fix)
def fix(x: Any, out: Any = None) -> Any:
    return kgen.trunc(x)


@implements(np.isposinf)
def isposinf(x: Any, out: Any = None) -> Any:
    return x == math.inf


@implements(np.isneginf)
def isneginf(x: Any, out: Any = None) -> Any:
    return x == -math.inf


@implements(np.nan_to_num)
def nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    dtype, result = type_of(x), +x
    if dtypes.is_float(dtype):
        largest = numerics.largest(dtype)
        values = nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
        result = select([kgen.isnan(x), isposinf(x), isneginf(x)], [kgen.cast(v, dtype) for v in values], x)
    return result if copy else stored(result, x, "np.nan_to_num")


@implements(np.isclose)
def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    a, b = operand(a), operand(b)
    if not isinstance(b, int | float) and not dtypes.is_float(type_of(b)):
        b = kgen.cast(b, "float64")
    b = float(b) if type(b) is int else b
    close = ((abs(a - b) <= atol + rtol * abs(b)) & kgen.isfinite(b)) | (a == b)
    return close | (kgen.isnan(a) & kgen.isnan(b)) if equal_nan else close


@implements(np.sinc)
def sinc(x: Any) -> Any:
    angle = math.pi * x
    return kgen.where(x == 0, 1, kgen.sin(angle) / angle)


@implements(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    x = array(x)
    result = kgen.tensor(x.shape, x.dtype)
    for coefficient in array(p):
        result = result * x + coefficient
    return result


@implements(np.real)
def real(val: Any) -> Any:
    if type_of(val).kind == "c":
        raise untraceable("the real part of a complex tensor", "Complex values can only be moved.")
    return val


@implements(np.astype)
def astype(x: Any, dtype: Any, /, *, copy: bool = True, casting: str = "unsafe") -> Any:
    require_cast(type_of(x), dtypes.resolve(dtype), casting, "astype")
    return kgen.cast(x, dtype) if copy else array(x, dtype)


def view(x: Any, dtype: Any) -> Any:
    """`x.view(dtype)`."""
    if isinstance(dtype, int | list | tuple):
        raise kgen.DTypeError(f"x.view() takes a type, as in NumPy, not {dtype!r}", advice="For a shape, use reshape.")
    take = partial(_reinterpreted, dtype=x.dtype if dtype is None else dtypes.resolve(dtype))
    return take(x)._as_view(aliasing.of_bitcast(x, take))


def _reinterpreted(x: Any, dtype: dtypes.DType) -> Any:
    """The bytes of each row as elements of another type, the least significant first."""
    old, new = x.itemsize, dtype.itemsize
    if old == new:
        return x.copy() if dtype == x.dtype else _from_bits(_bits(x), dtype)
    if x.ndim == 0 or x.shape[-1] * old % new:
        raise kgen.ShapeError(f"the rows of {x.dtype.name} in shape {x.shape} hold no whole number of {dtype.name}")
    unsigned = f"uint{8 * new}"
    if old > new:
        pieces = ops.stack([(_bits(x) >> 8 * byte).astype(unsigned) for byte in range(0, old, new)], -1)
        return _from_bits(pieces.reshape(*x.shape[:-1], x.shape[-1] * (old // new)), dtype)
    pieces = _bits(x).astype(unsigned)
    return _from_bits(reduce(or_, (pieces[..., n :: new // old] << 8 * old * n for n in range(new // old))), dtype)


def _bits(x: Any) -> Any:
    return x.astype("uint8") if x.dtype == dtypes.BOOL else kgen.bitcast(x, f"uint{8 * x.itemsize}")


def _from_bits(bits: Any, dtype: dtypes.DType) -> Any:
    return bits != 0 if dtype == dtypes.BOOL else kgen.bitcast(bits, dtype)
