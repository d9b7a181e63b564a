"""NumPy's universal functions, with their keywords and their methods `reduce`, `accumulate`, `outer` and `at`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kgen
from kgen import dtypes, ops
from kgen.frontend.numpy_functions import UFUNCS, untraceable
from kgen.frontend.traced import combine
from kgen.ir import composites
from kgen.numpy_api import indexing, products, reductions
from kgen.numpy_api.dispatch import array, as_number, operand, require_cast, stored, type_of
from kgen.numpy_api.selections import Selection


def _inexact(x: Any) -> Any:
    return kgen.cast(x, dtypes.inexact(type_of(x)))


def _scaled(factor: float, x: Any) -> Any:
    dtype = dtypes.inexact(type_of(x))
    return (kgen.cast(x, dtypes.accumulator(dtype)) * factor).astype(dtype)


def _reciprocal(x: Any) -> Any:
    return 1 / x if dtypes.is_float(type_of(x)) else x * (abs(x) == 1)


def _heaviside(x: Any, at_zero: Any) -> Any:
    return kgen.where(x == 0, at_zero, kgen.maximum(kgen.sign(_inexact(x)), 0))


def _modf(x: Any) -> tuple[Any, Any]:
    x = _inexact(x)
    return kgen.copysign(kgen.where(kgen.isinf(x), 0, x - kgen.trunc(x)), x), kgen.trunc(x)


def _conjugate(x: Any) -> Any:
    if type_of(x).kind == "c":
        raise kgen.DTypeError("complex values can only be moved, not conjugated")
    return +x


_CALLS: dict[Any, Callable[..., Any]] = {
    **{ufunc: partial(combine, partial(composites.call, op)) for ufunc, op in UFUNCS.items()},
    **dict.fromkeys((np.radians, np.deg2rad), partial(_scaled, math.pi / 180)),
    **dict.fromkeys((np.degrees, np.rad2deg), partial(_scaled, 180 / math.pi)),
    np.positive: lambda x: +x,
    np.square: lambda x: x * x,
    np.fabs: lambda x: abs(_inexact(x)),
    np.logical_xor: lambda a, b: (a != 0) ^ (b != 0),
    np.float_power: lambda a, b: kgen.cast(a, "float64") ** b,
    np.divmod: divmod,
    np.reciprocal: _reciprocal,
    np.heaviside: _heaviside,
    np.modf: _modf,
    np.conjugate: _conjugate,
    np.matmul: products.matmul,
    np.vecdot: products.vecdot,
}
#: The function that each method of a ufunc comes down to.
_ALONG_AN_AXIS: dict[str, dict[Any, Any]] = {
    "reduce": {
        np.add: reductions.sum,
        np.multiply: reductions.prod,
        np.maximum: reductions.max,
        np.minimum: reductions.min,
        np.logical_and: reductions.all,
        np.logical_or: reductions.any,
    },
    "accumulate": {
        np.add: reductions.cumsum,
        np.multiply: reductions.cumprod,
        np.maximum: ops.cummax,
        np.minimum: ops.cummin,
        np.logical_and: lambda x, axis: ops.cummin(array(x, bool), axis),
        np.logical_or: lambda x, axis: ops.cummax(array(x, bool), axis),
    },
}
_SCATTERS = {np.add: "add", np.multiply: "mul", np.maximum: "max", np.minimum: "min"}


def call_ufunc(ufunc: np.ufunc, method: str, operands: Any, options: dict[str, Any]) -> Any:
    name = f"np.{ufunc.__name__}" + f".{method}" * (method != "__call__")
    if any(isinstance(x, Selection) for x in operands):
        return NotImplemented  # NumPy asks the selection next.
    if method == "at" and ufunc in _SCATTERS:
        x, key, value = operands
        return indexing.reduce_items(x, key, value, _SCATTERS[ufunc], name)
    outs = options.pop("out", (None,) * ufunc.nout)
    if ufunc in _ALONG_AN_AXIS.get(method, ()):
        dtype = options.pop("dtype", None)
        result = _ALONG_AN_AXIS[method][ufunc](array(operands[0], dtype), **{"axis": 0} | options)
        return stored(as_number(array(result, dtype)), outs[0], name)
    if ufunc not in _CALLS or method not in ("__call__", "outer"):
        raise untraceable(name)
    if method == "outer":
        a, b = map(array, operands)
        operands = a[(..., *[None] * b.ndim)], b
    where, casting = operand(options.pop("where", True)), options.pop("casting", "same_kind")
    results = _called(ufunc, name, list(map(operand, operands)), casting, options)
    if where is not True:
        olds = (kgen.cast(0, new.dtype) if out is None else out for new, out in zip(results, outs))
        results = [kgen.where(where, new, old) for new, old in zip(results, olds)]
    results = [stored(as_number(result), out, name, casting) for result, out in zip(results, outs)]
    return results[0] if len(results) == 1 else tuple(results)


def _called(ufunc: np.ufunc, name: str, operands: list[Any], casting: str, options: dict[str, Any]) -> Any:
    dtype = options.pop("dtype", None)
    if unknown := options.keys() - {"order", "subok", *(["axis"] if ufunc is np.vecdot else [])}:
        raise untraceable(f"{name} with `{min(unknown)}`")
    if dtype is not None and dtypes.resolve(dtype) != dtypes.BOOL:  # For a comparison, that is the result's alone.
        for x in operands:
            if isinstance(x, kgen.Tensor):
                require_cast(x.dtype, dtypes.resolve(dtype), casting, name)
        operands = [kgen.cast(x, dtype) for x in operands]
    results = _CALLS[ufunc](*operands, **{key: options[key] for key in options.keys() & {"axis"}})
    return results if ufunc.nout > 1 else (results,)
