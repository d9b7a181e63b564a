"""Operators between images and matrices of their patches."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops._arguments import Ints, Padding, integer, integers, quotient, shape_of
from kgen.ops._maps import arranged, every, image_shape, read_or
from kgen.ops._signatures import first_also
from kgen.ops._windows import Window, windows
from kgen.ops.axes import matrix_transpose


def _row_major(subscripts: Sequence[Any], extents: Sequence[int]) -> Any:
    flat = subscripts[0]
    for subscript, extent in zip(subscripts[1:], extents[1:]):
        flat = flat * extent + subscript
    return flat


class _Patches:
    """The indices of one statement over every element of every patch."""

    def __init__(self, channels: int, sliding: Sequence[Window], layout: str) -> None:
        counts, sizes = [window.count for window in sliding], [window.size for window in sliding]
        c, places, taps = kgen.indices(c=channels), kgen.indices(counts), kgen.indices(sizes)
        positions = [window.position(place, tap) for window, place, tap in zip(sliding, places, taps)]
        self.count, self.length = math.prod(counts), channels * math.prod(sizes)
        self.patch = _row_major(places, counts)
        self.offset = _row_major(arranged(layout, c, *taps), arranged(layout, channels, *sizes))
        self.pixel = arranged(layout, c, *positions)
        self.inside = every(window.covers(position) for window, position in zip(sliding, positions))


@kgen.op
def im2col(
    x: Tensor,
    kernel: Ints,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    layout: str = "NCHW",
    bias: bool = False,
) -> Tensor:
    """`(N, OH*OW, K)`, a patch per row, ordered (c, ky, kx) or for NHWC (ky, kx, c). `bias` adds a column of ones.

    `out[n, y*OW + x, (c*KH + ky)*KW + kx] = in[n, c, S*y + D*ky - P, S*x + D*kx - P]`, and 0 in the padding.

    >>> ops.im2col(np.arange(6).reshape(1, 1, 2, 3), 2).tolist()
    [[[0, 1, 3, 4], [1, 2, 4, 5]]]
    """
    batch, channels, *size = image_shape(x, layout)
    p = _Patches(channels, windows(size, kernel, stride, padding, dilation, "kernel"), layout)
    out, n = kgen.tensor((*batch, p.count, p.length + bool(bias)), x.dtype), kgen.indices(batch)
    out[*n, p.patch, p.offset] = read_or(x, (*n, *p.pixel), p.inside, kgen.cast(0, x.dtype))
    if bias:
        out[*n, kgen.indices(patch=p.count), p.length] = kgen.cast(1, x.dtype)
    return out


@kgen.op
def col2im(x: Tensor, size: Ints, groups: int = 1) -> Tensor:
    """A matrix product's `(N, H*W, C)`, or grouped `(N, G, H*W, C/G)`, as an `(N, C, H, W)` image.

    Nothing is summed (for that, see `fold`): `out[n, c, y, x] = in[n, y*W + x, c]`.

    >>> ops.col2im(np.arange(8).reshape(1, 4, 2), (2, 2)).tolist()
    [[[[0, 2], [4, 6]], [[1, 3], [5, 7]]]]
    """
    *batch, pixels, channels = shape_of(x, 2)
    (height, width), groups = integers(size, "size", 2, least=0), integer(groups, "groups", 1)
    if pixels != height * width:
        raise kgen.ShapeError(f"`size` {size} has {height * width} pixels, but shape {x.shape} has {pixels} rows")
    if (groups > 1 or x.ndim > 3) and (not batch or batch.pop() != groups):
        raise kgen.ShapeError(f"`groups` is {groups}, so `x` must be (N, {groups}, H*W, C/G), not {x.shape}")
    return matrix_transpose(x).reshape(*batch, groups * channels, height, width)


@kgen.op
@first_also("input")
def unfold(
    x: Tensor, kernel_size: Ints, dilation: Ints = 1, padding: Padding = 0, stride: Ints = 1, layout: str = "NCHW"
) -> Tensor:
    """PyTorch's `unfold`: `(N, K, OH*OW)`, a patch per column, ordered (c, ky, kx) or for NHWC (ky, kx, c).

    `out[n, (c*KH + ky)*KW + kx, y*OW + x] = in[n, c, S*y + D*ky - P, S*x + D*kx - P]`, and 0 in the padding.

    >>> ops.unfold(np.arange(6).reshape(1, 1, 2, 3), 2).tolist()
    [[[0, 1], [1, 2], [3, 4], [4, 5]]]
    """
    batch, channels, *size = image_shape(x, layout)
    p = _Patches(channels, windows(size, kernel_size, stride, padding, dilation, "kernel_size"), layout)
    out, n = kgen.tensor((*batch, p.length, p.count), x.dtype), kgen.indices(batch)
    out[*n, p.offset, p.patch] = read_or(x, (*n, *p.pixel), p.inside, kgen.cast(0, x.dtype))
    return out


@kgen.op
@first_also("input")
def fold(
    x: Tensor,
    output_size: Ints,
    kernel_size: Ints,
    dilation: Ints = 1,
    padding: Padding = 0,
    stride: Ints = 1,
    layout: str = "NCHW",
) -> Tensor:
    """PyTorch's `fold` and ONNX's Col2Im: adds the patches that `unfold` gives back into an image.

    `out[n, c, S*y + D*ky - P, S*x + D*kx - P] += in[n, (c*KH + ky)*KW + kx, y*OW + x]`, outside the padding.

    >>> ops.fold(np.ones((1, 4, 2), "int32"), (2, 3), 2).tolist()
    [[[[1, 2, 1], [1, 2, 1]]]]
    """
    *batch, length, count = shape_of(x, 2)
    size = integers(output_size, "output_size", None if isinstance(output_size, list | tuple) else 2, least=0)
    if not size:
        raise kgen.ShapeError("`output_size` needs at least one extent")
    sliding = windows(size, kernel_size, stride, padding, dilation, "kernel_size")
    channels = quotient(length, math.prod(w.size for w in sliding), "kernel_size", "the length of a patch")
    p = _Patches(channels, sliding, layout)
    if count != p.count:
        raise kgen.ShapeError(f"`output_size` {size} holds {p.count} such patches, but shape {x.shape} has {count}")
    out, n = kgen.tensor((*batch, *arranged(layout, channels, *size)), x.dtype), kgen.indices(batch)
    with kgen.when(p.inside):
        out[*n, *p.pixel] += x[*n, p.offset, p.patch]
    return out
