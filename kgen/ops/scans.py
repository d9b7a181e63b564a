"""Scans: running sums, products and extremes along an axis."""

from __future__ import annotations

from typing import Any

import kgen
from kgen import Tensor
from kgen.ops._arguments import element_type, flag, one_axis, shape_of, spatial_axes
from kgen.ops._maps import combine_into, put
from kgen.ops._signatures import first_also
from kgen.ops.axes import reshape


def _scan(op: str, x: Tensor, axis: int | None, dim: int | None, dtype: Any, exclusive: bool, reverse: bool) -> Tensor:
    if axis is not None and dim is not None:
        raise kgen.NotationError("`axis` and `dim` are two names for one argument", advice="Pass only one.")
    shape, given, name = shape_of(x), *((axis, "axis") if dim is None else (dim, "dim"))
    if given is None or not shape:
        flat = _scan(op, reshape(x, -1), given or 0, None, dtype, exclusive, reverse)
        return flat if dim is None else flat.reshape(())  # Given one number, NumPy returns a row and PyTorch does not.
    along, dtype = one_axis(given, len(shape), name), None if dtype is None else element_type(dtype)
    out, i, (k,) = kgen.tensor(shape, dtype), kgen.indices(shape), kgen.indices(k=shape[along])
    term = x[put(i, {along: k})] if dtype is None else x[put(i, {along: k})].astype(dtype)
    first, last = (i[along], k) if flag(reverse, "reverse") else (k, i[along])
    with kgen.when(first < last if flag(exclusive, "exclusive") else first <= last):
        combine_into(out, i, op, term)
    return out


@kgen.op
@first_also("input")
def cumsum(
    x: Tensor,
    axis: int | None = None,
    dtype: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dim: int | None = None,
) -> Tensor:
    """Running sums along an axis, or of the flattened tensor: `out[y, x] += in[y, k] for k <= x`.

    The type is that of `np.cumsum`. As in ONNX, `exclusive` leaves out each element's own term, and `reverse` starts
    from the end. `dim` is PyTorch's name for `axis`.

    >>> ops.cumsum(np.array([1, 2, 3])).tolist()
    [1, 3, 6]
    >>> ops.cumsum(np.array([1, 2, 3]), exclusive=True, reverse=True).tolist()
    [5, 3, 0]
    """
    return _scan("add", x, axis, dim, dtype, exclusive, reverse)


@kgen.op
@first_also("input")
def cumprod(
    x: Tensor,
    axis: int | None = None,
    dtype: Any = None,
    *,
    exclusive: bool = False,
    reverse: bool = False,
    dim: int | None = None,
) -> Tensor:
    """Running products, with the arguments of `cumsum`: `out[y, x] *= in[y, k] for k <= x`.

    >>> ops.cumprod(np.array([[2, 3], [4, 5]]), 0).tolist()
    [[2, 3], [8, 15]]
    """
    return _scan("mul", x, axis, dim, dtype, exclusive, reverse)


@kgen.op
@first_also("input")
def cummax(
    x: Tensor, axis: int | None = None, *, exclusive: bool = False, reverse: bool = False, dim: int | None = None
) -> Tensor:
    """The greatest so far, and NaN from the first NaN on: `out[y, x] max= in[y, k] for k <= x`.

    It gives the values alone, as `np.maximum.accumulate` does. If `exclusive`, the first is the least of its type.

    >>> ops.cummax(np.array([2, 1, 5, 3])).tolist()
    [2, 2, 5, 5]
    """
    return _scan("max", x, axis, dim, None, exclusive, reverse)


@kgen.op
@first_also("input")
def cummin(
    x: Tensor, axis: int | None = None, *, exclusive: bool = False, reverse: bool = False, dim: int | None = None
) -> Tensor:
    """The least so far, with the arguments of `cummax`: `out[y, x] min= in[y, k] for k <= x`.

    >>> ops.cummin(np.array([2, 3, 1, 4])).tolist()
    [2, 2, 1, 1]
    """
    return _scan("min", x, axis, dim, None, exclusive, reverse)


@kgen.op
def integral_image(x: Tensor, dtype: Any = None, layout: str = "NCHW") -> Tensor:
    """OpenCV's summed-area table: `in: [H, W]; out: [H + 1, W + 1]; out[y, x] += in[j, k] for j < y, k < x`.

    Its first row and column are 0. The type is that of `np.sum`; `"int32"` holds any 8-bit image of up to 2**23 pixels.

    >>> ops.integral_image(np.uint8([[1, 2], [3, 4]]), "int32").tolist()
    [[0, 0, 0], [0, 1, 3], [0, 4, 10]]
    """
    rows, columns = spatial_axes(x, layout)
    shape = put(x.shape, {rows: x.shape[rows] + 1, columns: x.shape[columns] + 1})
    dtype = None if dtype is None else element_type(dtype)
    out, i, (j, k) = kgen.tensor(shape, dtype), kgen.indices(shape), kgen.indices(j=x.shape[rows], k=x.shape[columns])
    term = x[put(i, {rows: j, columns: k})]
    with kgen.when((j < i[rows]) & (k < i[columns])):
        out[i] += term if dtype is None else term.astype(dtype)
    return out
