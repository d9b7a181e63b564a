"""Quantization with no zero point: int8 with a scale for each row, and fixed point."""

from __future__ import annotations

from typing import Any

import numpy as np

import kgen
from kgen import Tensor
from kgen.ops._arguments import float_type, integer, integer_type, is_wide_integer, number, shape_of
from kgen.ops._maps import in_type, widened, work_type


def _by_row(scale: Any, x: Tensor, name: str = "scale") -> Any:
    """One number, or one for each row of `x`, ready to broadcast against `x`."""
    if not isinstance(scale, Tensor):
        return number(scale, name)
    rows = x.shape[:-1]
    if scale.ndim > len(rows) or any(own not in (extent, 1) for own, extent in zip(scale.shape[::-1], rows[::-1])):
        raise kgen.ShapeError(f"`{name}` needs a value for each row, shape {rows}, but its shape is {scale.shape}")
    return scale[..., None]


@kgen.op
def symmetric_scale(x: Tensor) -> Tensor:
    """The scale that takes each row to int8: `_top[...] max= abs(in[..., x]); out[...] = _top[...] / 127`.

    It has the type of a float `x`. At the ends of that type it moves by one place, so that the row's greatest
    element still has a code, and that code a finite value. Only a row of zeros has scale 0.

    >>> ops.symmetric_scale(np.float32([[1, -254], [0, 127]])).tolist()
    [2.0, 1.0]
    """
    if shape_of(x, 1)[-1] == 0:
        raise kgen.ShapeError(f"`x` has empty rows, shape {x.shape}, which have no scale")
    top, i = kgen.tensor(x.shape[:-1]), kgen.indices(x.shape)
    top.max[i[:-1]] = abs((x.astype(work_type(x.dtype)) if x.dtype.kind in "biu" else x)[i])
    dtype, greatest = top.dtype, widened(top)
    nearest = (greatest / 127).astype(dtype)
    import ml_dtypes  # It is slow to import, and NumPy has no limits for bfloat16.

    limits = ml_dtypes.finfo(dtype)
    too_small, too_large = greatest - 127 * widened(nearest) > widened(nearest) / 2, top == limits.max
    below_overflow = np.nextafter(limits.max / dtype.type(127), dtype.type(0))
    return kgen.where(too_small, nearest + limits.smallest_subnormal, kgen.where(too_large, below_overflow, nearest))


@kgen.op
def quantize_symmetric(x: Tensor, scale: Tensor | float) -> Tensor:
    """int8 with a scale for each row: `out[..., x] = int8(clip(rint(in[..., x] / scale[...]), -127, 127))`.

    The division is in float32 at least, ties go to even, and NaN gives 0.

    >>> ops.quantize_symmetric(np.float32([[0.25, 0.75, -300]]), np.float32([0.5])).tolist()
    [[0, 2, -127]]
    """
    shape_of(x, 1)
    step = _by_row(scale, x)
    work = work_type(float_type(x.dtype, "x"), getattr(step, "dtype", x.dtype))
    steps = in_type(x, work) / kgen.cast(step, work)
    return kgen.clip(kgen.rint(steps), -127, 127).astype("int8")


@kgen.op
def quantize_dynamic(x: Tensor) -> tuple[Tensor, Tensor]:
    """`symmetric_scale`, then `quantize_symmetric`, as `(q, scale)`: `q[r, x] = int8(rint(in[r, x] / scale[r]))`.

    >>> [part.tolist() for part in ops.quantize_dynamic(np.float32([[8, -254]]))]
    [[[4, -127]], [2.0]]
    """
    scale = symmetric_scale(x)
    return quantize_symmetric(x, scale), scale


@kgen.op
def dequantize_symmetric(q: Tensor, scale: Tensor | float) -> Tensor:
    """Back to the type of `scale`: `out[..., x] = float32(q[..., x]) * scale[...]`.

    >>> ops.dequantize_symmetric(np.int8([[1, -4]]), np.float32([0.5])).tolist()
    [[0.5, -2.0]]
    """
    shape_of(q, 1, "q")
    factor = _by_row(scale, q)
    dtype = float_type(getattr(factor, "dtype", "float32"), "scale")
    return (q.astype(work_type(dtype)) * factor).astype(dtype)


@kgen.op
def dequantize_accumulator(
    acc: Tensor, row_scale: Tensor | float, column_scale: Tensor | float = 1, dtype: Any = "float32"
) -> Tensor:
    """The int32 sums of an int8 matrix product as floats, scaled in float32 so that large sums survive.

    `out[..., r, c] = float32(acc[..., r, c]) * row_scale[..., r] * column_scale[c]`

    >>> ops.dequantize_accumulator(np.int32([[100000, -8]]), np.float32([0.25]), dtype="float16").tolist()
    [[24992.0, -2.0]]
    """
    columns = shape_of(acc, 1, "acc")[-1:]
    integer_type(acc.dtype, "acc")
    if not isinstance(column_scale, Tensor):
        number(column_scale, "column_scale")
    elif column_scale.shape not in (columns, ()):
        raise kgen.ShapeError(f"`column_scale` needs shape {columns}, one for each column, not {column_scale.shape}")
    dtype = float_type(dtype, "dtype")
    sums = acc.astype(work_type(dtype))
    return (sums * _by_row(row_scale, acc, "row_scale") * column_scale).astype(dtype)


def _one(frac_bits: int, dtype: Any, name: str) -> float:
    """The fixed-point code of 1."""
    found = integer_type(dtype, name)
    if found.kind != "i":
        raise kgen.DTypeError(f"`{name}` must be of a signed type for fixed point, not {found.name}")
    if integer(frac_bits, "frac_bits", 0) >= 8 * found.itemsize:
        raise kgen.DTypeError(
            f"`frac_bits` is {int(frac_bits)}, and {found.name} has room for {8 * found.itemsize - 1}"
        )
    return 2.0 ** int(frac_bits)


@kgen.op
def to_fixed(x: Tensor, frac_bits: int, dtype: Any) -> Tensor:
    """Fixed point, QS8 in int8 and QS16 in int16: `out[i] = saturate(round_away(in[i] * 2**F), int8)`.

    >>> ops.to_fixed(np.float32([0.125, -0.625, 99]), 2, "int8").tolist()
    [1, -3, 127]
    """
    shape_of(x)
    one, dtype = _one(frac_bits, dtype, "dtype"), integer_type(dtype, "dtype")
    if not is_wide_integer(x.dtype):
        return kgen.saturate(kgen.round_away(widened(x) * one), dtype)
    least, greatest, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, int(frac_bits)
    return kgen.where(x > greatest >> bits, greatest, kgen.where(x < least >> bits, least, x.astype(dtype) << bits))


@kgen.op
def from_fixed(q: Tensor, frac_bits: int) -> Tensor:
    """Fixed point as float32, or from 32 or 64 bits as float64: `out[i] = float32(q[i]) * 2.0**-F`.

    >>> ops.from_fixed(np.int8([1, -3]), 2).tolist()
    [0.25, -0.75]
    """
    shape_of(q, name="q")
    return q.astype(work_type(q.dtype)) * (1 / _one(frac_bits, q.dtype, "q"))
