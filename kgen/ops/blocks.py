"""Operators that move blocks of an image between its spatial, channel and batch axes."""

from __future__ import annotations

from typing import Any

import kgen
from kgen import Tensor
from kgen.ops._arguments import (
    Ints,
    Padding,
    channel_axis,
    channels_last,
    choice,
    integer,
    integers,
    quotient,
    shape_of,
    sides,
)
from kgen.ops._maps import arranged, blank, image_shape, put, read_or
from kgen.ops._signatures import first_also
from kgen.ops.borders import crop, pad


def _depth_map(channels: int, height: int, width: int, block: int, mode: str, layout: str) -> tuple[Any, Any]:
    """The subscripts of one element in the deep image and in the wide one."""
    c, y, x, dy, dx = kgen.indices(c=channels, y=height, x=width, dy=block, dx=block)
    cell = block * dy + dx
    depth = cell * channels + c if choice(mode, "mode", "DCR", "CRD") == "DCR" else c * block * block + cell
    return arranged(layout, depth, y, x), arranged(layout, c, block * y + dy, block * x + dx)


def _to_space(x: Tensor, block: int, name: str, mode: str, layout: str) -> Tensor:
    (batch, depth, height, width), block = image_shape(x, layout), integer(block, name, 1)
    channels = quotient(depth, block * block, name, "the number of channels")
    deep, wide = _depth_map(channels, height, width, block, mode, layout)
    out = kgen.tensor((*batch, *arranged(layout, channels, block * height, block * width)))
    out[..., *wide] = x[..., *deep]
    return out


def _to_depth(x: Tensor, block: int, name: str, mode: str, layout: str) -> Tensor:
    (batch, channels, height, width), block = image_shape(x, layout), integer(block, name, 1)
    height, width = quotient(height, block, name, "the height"), quotient(width, block, name, "the width")
    deep, wide = _depth_map(channels, height, width, block, mode, layout)
    out = kgen.tensor((*batch, *arranged(layout, channels * block * block, height, width)))
    out[..., *deep] = x[..., *wide]
    return out


@kgen.op
def depth_to_space(x: Tensor, block_size: int, mode: str = "DCR", layout: str = "NCHW") -> Tensor:
    """Spreads channels over blocks of pixels: `out[c, B*y + dy, B*x + dx] = in[(B*dy + dx)*C + c, y, x]`.

    That is mode "DCR". Mode "CRD" reads channel `(c*B + dy)*B + dx`.

    >>> ops.depth_to_space(np.arange(8).reshape(8, 1, 1), 2).tolist()
    [[[0, 2], [4, 6]], [[1, 3], [5, 7]]]
    """
    return _to_space(x, block_size, "block_size", mode, layout)


@kgen.op
def space_to_depth(x: Tensor, block_size: int, mode: str = "DCR", layout: str = "NCHW") -> Tensor:
    """Undoes `depth_to_space`: `out[(B*dy + dx)*C + c, y, x] = in[c, B*y + dy, B*x + dx]`.

    >>> ops.space_to_depth(np.arange(8).reshape(2, 2, 2), 2).ravel().tolist()
    [0, 4, 1, 5, 2, 6, 3, 7]
    """
    return _to_depth(x, block_size, "block_size", mode, layout)


@kgen.op
@first_also("input")
def pixel_shuffle(x: Tensor, upscale_factor: int, layout: str = "NCHW") -> Tensor:
    """`depth_to_space` in mode "CRD": `out[c, B*y + dy, B*x + dx] = in[(c*B + dy)*B + dx, y, x]`.

    >>> ops.pixel_shuffle(np.arange(4).reshape(4, 1, 1), 2).tolist()
    [[[0, 1], [2, 3]]]
    """
    return _to_space(x, upscale_factor, "upscale_factor", "CRD", layout)


@kgen.op
@first_also("input")
def pixel_unshuffle(x: Tensor, downscale_factor: int, layout: str = "NCHW") -> Tensor:
    """`space_to_depth` in mode "CRD": `out[(c*B + dy)*B + dx, y, x] = in[c, B*y + dy, B*x + dx]`.

    >>> ops.pixel_unshuffle(np.arange(4).reshape(1, 2, 2), 2).shape
    (4, 1, 1)
    """
    return _to_depth(x, downscale_factor, "downscale_factor", "CRD", layout)


def _batch_of(x: Tensor) -> int:
    if len(shape_of(x)) != 4:
        raise kgen.ShapeError(f"`x` must be a batch of images, with 4 axes, but its shape is {x.shape}")
    return x.shape[0]


def _batch_map(count: int, channels: int, height: int, width: int, block: Any, layout: str) -> tuple[Any, Any]:
    """The subscripts of one element in the long batch and in the wide images."""
    by, bx = block
    n, c, y, x, dy, dx = kgen.indices(n=count, c=channels, y=height, x=width, dy=by, dx=bx)
    return ((bx * dy + dx) * count + n, *arranged(layout, c, y, x)), (n, *arranged(layout, c, by * y + dy, bx * x + dx))


@kgen.op
def space_to_batch(x: Tensor, block_size: Ints, padding: Padding = 0, layout: str = "NCHW") -> Tensor:
    """Pads with zeros, then `out[(BX*dy + dx)*N + n, c, y, x] = in[n, c, BY*y + dy, BX*x + dx]`.

    >>> ops.space_to_batch(np.arange(4).reshape(1, 1, 1, 4), (1, 2)).tolist()
    [[[[0, 2]]], [[[1, 3]]]]
    """
    count, (by, bx) = _batch_of(x), integers(block_size, "block_size", 2, least=1)
    padded = pad(x, [(0, 0), *arranged(layout, (0, 0), *sides(padding, "padding", 2))])
    _, channels, height, width = image_shape(padded, layout)
    height = quotient(height, by, "block_size", "the padded height")
    width = quotient(width, bx, "block_size", "the padded width")
    long, wide = _batch_map(count, channels, height, width, (by, bx), layout)
    out = kgen.tensor((by * bx * count, *arranged(layout, channels, height, width)))
    out[long] = padded[wide]
    return out


@kgen.op
def batch_to_space(x: Tensor, block_size: Ints, crops: Padding = 0, layout: str = "NCHW") -> Tensor:
    """`out[n, c, BY*y + dy, BX*x + dx] = in[(BX*dy + dx)*N + n, c, y, x]`, less `crops` at the edges.

    >>> ops.batch_to_space(np.arange(4).reshape(2, 1, 1, 2), (1, 2)).tolist()
    [[[[0, 2, 1, 3]]]]
    """
    by, bx = integers(block_size, "block_size", 2, least=1)
    count = quotient(_batch_of(x), by * bx, "block_size", "the batch")
    (_, channels, height, width), ((top, bottom), (left, right)) = image_shape(x, layout), sides(crops, "crops", 2)
    if top + bottom > by * height or left + right > bx * width:
        raise kgen.ShapeError(f"`crops` {crops} is more than the {by * height} x {bx * width} pixels there are")
    long, wide = _batch_map(count, channels, height, width, (by, bx), layout)
    out = kgen.tensor((count, *arranged(layout, channels, by * height, bx * width)))
    out[wide] = x[long]
    return crop(out, top, left, by * height - top - bottom, bx * width - left - right, layout)


@kgen.op
@first_also("input")
def channel_shuffle(x: Tensor, groups: int, layout: str = "NCHW") -> Tensor:
    """Interleaves groups of channels: `out[n, G*k + g, y, x] = in[n, K*g + k, y, x] for g < G, k < K`.

    As in PyTorch, the channels are axis 1 at any rank. With NHWC they are the last axis.

    >>> ops.channel_shuffle(np.arange(6).reshape(1, 6, 1, 1), 2).ravel().tolist()
    [0, 3, 1, 4, 2, 5]
    """
    shape_of(x, 1 if channels_last(layout) else 3)
    axis, groups = 1 if layout == "NCHW" else channel_axis(x, layout), integer(groups, "groups", 1)
    members = quotient(x.shape[axis], groups, "groups", "the number of channels")
    out, i = blank(x.shape)
    g, k = kgen.indices(g=groups, k=members)
    out[put(i, {axis: groups * k + g})] = x[put(i, {axis: members * g + k})]
    return out


@kgen.op
def to_blocked(x: Tensor, block_size: int = 8, layout: str = "NCHW") -> Tensor:
    """A blocked layout such as NCHW8c, filled up with zeros: `out[n, k, y, x, c] = in[n, 8k + c, y, x] for c < 8`.

    >>> ops.to_blocked(np.arange(1, 7).reshape(3, 1, 2), 2).tolist()
    [[[[1, 3], [2, 4]]], [[[5, 0], [6, 0]]]]
    """
    (batch, channels, height, width), block = image_shape(x, layout), integer(block_size, "block_size", 1)
    out, i = blank((*batch, (channels + block - 1) // block, height, width, block))
    *n, k, row, column, c = i
    inside = channels % block == 0 or block * k + c < channels
    out[i] = read_or(x, (*n, *arranged(layout, block * k + c, row, column)), inside, kgen.cast(0, x.dtype))
    return out


@kgen.op
def from_blocked(x: Tensor, channels: int | None = None, layout: str = "NCHW") -> Tensor:
    """Undoes `to_blocked`, keeping the first `channels`: `out[n, c, y, x] = in[n, c // 8, y, x, c % 8]`.

    >>> ops.from_blocked(np.array([[[[1, 3], [2, 4]]], [[[5, 0], [6, 0]]]]), 3).tolist()
    [[[1, 2]], [[3, 4]], [[5, 6]]]
    """
    *batch, blocks, height, width, block = shape_of(x, 4)
    channels = blocks * block if channels is None else integer(channels, "channels", 0)
    if channels > blocks * block:
        raise kgen.ShapeError(f"`channels` is {channels}, but shape {x.shape} holds only {blocks * block}")
    c, row, column = kgen.indices(c=channels, row=height, column=width)
    out = kgen.tensor((*batch, *arranged(layout, channels, height, width)))
    out[..., *arranged(layout, c, row, column)] = x[..., c // block, row, column, c % block]
    return out
