"""Operators that change how numbers are stored: casts, affine quantization and 4-bit packing."""

from __future__ import annotations

from typing import Any

import kgen
from kgen import Tensor
from kgen.ops._arguments import (
    element,
    element_type,
    float_type,
    integer,
    integer_type,
    is_single,
    number,
    one_axis,
    shape_of,
)
from kgen.ops._maps import blank, difference, in_type, put, read_or, work_type


@kgen.op
def cast(x: Tensor, dtype: Any, saturate: bool = False) -> Tensor:
    """Another type: `out[i] = int8(in[i])`. Integers wrap and floats overflow to infinity, unless `saturate`.

    >>> ops.cast(np.array([-1, 300]), "uint8", saturate=True).tolist()
    [0, 255]
    """
    shape_of(x)
    return (kgen.saturate if saturate else kgen.cast)(x, element_type(dtype))


def _spread(given: Any, name: str, x: Tensor, axis: int, block_size: int | None) -> Any:
    """A parameter for the whole tensor, for each position on `axis` or for each block of it, to broadcast with x."""
    if not isinstance(given, Tensor):
        return number(given, name)
    if is_single(given, x.shape[axis] if -x.ndim <= axis < x.ndim else 1):
        return given.reshape(())
    axis = one_axis(axis, x.ndim)
    block = 1 if block_size is None else integer(block_size, "block_size", 1)
    wanted = (x.shape[axis],) if block_size is None else put(x.shape, {axis: (x.shape[axis] + block - 1) // block})
    if given.shape != wanted:
        raise kgen.ShapeError(f"`{name}` needs shape {wanted} for `axis` {axis} of shape {x.shape}, not {given.shape}")
    out, i = blank(x.shape)
    out[i] = given[i[axis]] if block_size is None else given[put(i, {axis: i[axis] // block})]
    return out


def _zero_point(given: Any, name: str, dtype: Any) -> Any:
    if isinstance(given, Tensor | kgen.Value):
        integer_type(given.dtype, name)
    else:
        element(given, dtype, name)
    return given


def _quantized(real: Tensor, scale: Any, zero_point: Any, dtype: Any) -> Tensor:
    """The nearest codes. Codes of 32 bits or more are finer than float32, so they take a division in float64."""
    work = work_type(real.dtype, dtype, getattr(scale, "dtype", real.dtype))
    return kgen.saturate(kgen.rint(in_type(real, work) / kgen.cast(scale, work)) + kgen.cast(zero_point, work), dtype)


@kgen.op
def quantize(
    x: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int = 0,
    dtype: Any = None,
    axis: int = 1,
    block_size: int | None = None,
) -> Tensor:
    """ONNX's QuantizeLinear: `out[n, c] = saturate(rint(in[n, c] / scale[c]) + zero_point[c], uint8)`.

    The parameters are for the whole tensor, for each position on `axis`, or for each `block_size` of them.
    `dtype` defaults to the type of `zero_point`, or uint8 if that is a plain int.

    >>> ops.quantize(np.float32([-1, 0.25, 1000]), 0.5, 128).tolist()
    [126, 128, 255]
    """
    shape_of(x)
    name = "zero_point" if dtype is None else "dtype"
    dtype = integer_type(getattr(zero_point, "dtype", "uint8") if dtype is None else dtype, name)
    step = _spread(scale, "scale", x, axis, block_size)
    zero = _spread(_zero_point(zero_point, "zero_point", dtype), "zero_point", x, axis, block_size)
    return _quantized(x, step, zero, dtype)


@kgen.op
def dequantize(
    q: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int = 0,
    dtype: Any = None,
    axis: int = 1,
    block_size: int | None = None,
) -> Tensor:
    """ONNX's DequantizeLinear: `out[n, c] = float32(int32(q[n, c]) - zero_point[c]) * scale[c]`.

    The parameters are as for `quantize`. `dtype` defaults to the type of `scale`, or float32 for a plain number.

    >>> ops.dequantize(np.uint8([126, 128, 255]), 0.5, 128).tolist()
    [-1.0, 0.0, 63.5]
    """
    shape_of(q, name="q")
    integer_type(q.dtype, "q")
    dtype = float_type(getattr(scale, "dtype", "float32"), "scale") if dtype is None else float_type(dtype, "dtype")
    work = "float64" if dtype == "float64" else "float32"
    zero = _spread(_zero_point(zero_point, "zero_point", q.dtype), "zero_point", q, axis, block_size)
    if q.dtype.itemsize == 8:
        steps = difference(q, zero, work)
    else:
        exact = "int32" if q.dtype.itemsize < 4 else "int64"
        steps = (q.astype(exact) - kgen.cast(zero, exact)).astype(work)
    return (steps * kgen.cast(_spread(scale, "scale", q, axis, block_size), work)).astype(dtype)


@kgen.op
def requantize(
    q: Tensor,
    scale: Tensor | float,
    zero_point: Tensor | int,
    new_scale: Tensor | float,
    new_zero_point: Tensor | int = 0,
    dtype: Any = None,
    axis: int = 1,
) -> Tensor:
    """`dequantize`, then `quantize`. `dtype` defaults to the type of `new_zero_point`, else that of `q`.

    `out[i] = saturate(rint((int32(q[i]) - zero_point) * scale / new_scale) + new_zero_point, int8)`

    >>> ops.requantize(np.uint8([0, 128, 200]), 0.5, 128, 0.25, dtype="int8").tolist()
    [-128, 0, 127]
    """
    shape_of(q, name="q")
    integer_type(q.dtype, "q")
    name = "new_zero_point" if dtype is None else "dtype"
    dtype = integer_type(getattr(new_zero_point, "dtype", q.dtype) if dtype is None else dtype, name)
    work = work_type(dtype, *(getattr(given, "dtype", dtype) for given in (scale, new_scale)))
    real, step = dequantize(q, scale, zero_point, work, axis), _spread(new_scale, "new_scale", q, axis, None)
    zero = _spread(_zero_point(new_zero_point, "new_zero_point", dtype), "new_zero_point", q, axis, None)
    return _quantized(real, step, zero, dtype)


@kgen.op
def pack_int4(x: Tensor, axis: int = -1) -> Tensor:
    """The low 4 bits of each integer, two to a uint8: `out[i] = uint8(in[2i]) & 15 | uint8(in[2i + 1]) << 4`.

    An odd extent ends with a zero.

    >>> [hex(byte) for byte in ops.pack_int4(np.int8([1, -2, 7]))]
    ['0xe1', '0x7']
    """
    axis = one_axis(axis, len(shape_of(x, 1)))
    extent, zero = x.shape[axis], kgen.cast(0, integer_type(x.dtype, "x"))
    out, i = blank(put(x.shape, {axis: (extent + 1) // 2}))
    low = x[put(i, {axis: 2 * i[axis]})]
    inside = kgen.Size.same(extent % 2, 0) or 2 * i[axis] + 1 < extent
    high = read_or(x, put(i, {axis: 2 * i[axis] + 1}), inside, zero)
    out[i] = low.astype("uint8") & 15 | high.astype("uint8") << 4
    return out


@kgen.op
def unpack_int4(x: Tensor, dtype: Any = "int8", count: int | None = None, axis: int = -1) -> Tensor:
    """Undoes `pack_int4`, keeping `count` values: `out[2i] = in[i] & 15; out[2i + 1] = in[i] >> 4`.

    A signed `dtype` gives -8 to 7, and an unsigned one 0 to 15.

    >>> ops.unpack_int4(np.uint8([0xE1, 0x07]), count=3).tolist()
    [1, -2, 7]
    """
    axis, dtype = one_axis(axis, len(shape_of(x, 1))), integer_type(dtype, "dtype")
    if integer_type(x.dtype, "x").itemsize != 1:
        raise kgen.DTypeError(f"`x` must be bytes, uint8 or int8, not {x.dtype.name}")
    count = 2 * x.shape[axis] if count is None else integer(count, "count", 0)
    if count > 2 * x.shape[axis]:
        raise kgen.ShapeError(f"`count` is {count}, but axis {axis} of shape {x.shape} holds {2 * x.shape[axis]}")
    out, i = blank(put(x.shape, {axis: count}))
    byte = x[put(i, {axis: i[axis] // 2})].astype("uint8")
    nibble = kgen.where(i[axis] % 2 == 0, byte & 15, byte >> 4).astype(dtype)
    out[i] = (nibble ^ 8) - 8 if dtype.kind == "i" else nibble
    return out
