"""Pooling to a given size, as in PyTorch. An entry of `output_size` that is None keeps its extent."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import kgen
from kgen import Tensor
from kgen.ops._arguments import entries, flag, integer, spatial_axes
from kgen.ops._maps import is_surely_at_most, work_type
from kgen.ops._signatures import first_also
from kgen.ops._windows import AdaptiveWindow, Window
from kgen.ops.pooling import Sliding, average, greatest

_Size: TypeAlias = int | Sequence[int | None]


def _adaptive(x: Tensor, output_size: _Size, rank: int, layout: str) -> Sliding:
    sliding: dict[int, Window | AdaptiveWindow] = {}
    for axis, wanted in zip(spatial_axes(x, layout, rank), entries(output_size, "output_size", rank)):
        extent = x.shape[axis]
        count = extent if wanted is None else integer(wanted, "output_size", least=0)
        if extent == 0:
            raise kgen.ShapeError(f"`x` has nothing to pool: its shape is {x.shape}")
        if count == 0 or is_surely_at_most(extent % count, 0):
            size = extent // count if count > 0 else extent + 1
            sliding[axis] = Window(extent, size, size, 0, 0, 1, False)
        else:
            sliding[axis] = AdaptiveWindow(extent, count)
    return sliding


def _average(x: Tensor, output_size: _Size, rank: int, layout: str) -> Tensor:
    return average(x, _adaptive(x, output_size, rank, layout), True, work_type(x.dtype), None)


def _greatest(x: Tensor, output_size: _Size, rank: int, indices: bool, layout: str) -> Tensor | tuple[Tensor, Tensor]:
    return greatest(x, _adaptive(x, output_size, rank, layout), flag(indices, "return_indices"))


@kgen.op
@first_also("input")
def adaptive_avg_pool1d(x: Tensor, output_size: _Size, layout: str = "NCHW") -> Tensor:
    """The averages of even windows over the last axis: `out[..., x] += in[..., w[x, kx]] / N`.

    >>> ops.adaptive_avg_pool1d(np.float32([[0, 2, 4]]), 2).tolist()
    [[1.0, 3.0]]
    """
    return _average(x, output_size, 1, layout)


@kgen.op
@first_also("input")
def adaptive_max_pool1d(
    x: Tensor, output_size: _Size, return_indices: bool = False, layout: str = "NCHW"
) -> Tensor | tuple[Tensor, Tensor]:
    """The maxima of even windows over the last axis: `out[..., x] max= in[..., w[x, kx]]`.

    >>> ops.adaptive_max_pool1d(np.array([[0, 2, 4]]), 2).tolist()
    [[2, 4]]
    """
    return _greatest(x, output_size, 1, return_indices, layout)


@kgen.op
@first_also("input")
def adaptive_avg_pool2d(x: Tensor, output_size: _Size, layout: str = "NCHW") -> Tensor:
    """The averages of even windows over H and W: `out[..., y, x] += in[..., h[y, ky], w[x, kx]] / N`.

    >>> ops.adaptive_avg_pool2d(np.float32([[[0, 2, 4]]]), (None, 2)).tolist()
    [[[1.0, 3.0]]]
    """
    return _average(x, output_size, 2, layout)


@kgen.op
@first_also("input")
def adaptive_max_pool2d(
    x: Tensor, output_size: _Size, return_indices: bool = False, layout: str = "NCHW"
) -> Tensor | tuple[Tensor, Tensor]:
    """The maxima of even windows over H and W: `out[..., y, x] max= in[..., h[y, ky], w[x, kx]]`.

    >>> ops.adaptive_max_pool2d(np.array([[[0, 2, 4]]]), (None, 2)).tolist()
    [[[2, 4]]]
    """
    return _greatest(x, output_size, 2, return_indices, layout)


@kgen.op
@first_also("input")
def adaptive_avg_pool3d(x: Tensor, output_size: _Size, layout: str = "NCHW") -> Tensor:
    """The averages of even windows over D, H and W: `out[..., z, y, x] += in[..., d[z, kz], h[y, ky], w[x, kx]] / N`.

    >>> ops.adaptive_avg_pool3d(np.float32([[[[0, 2, 4]]]]), (1, 1, 2)).tolist()
    [[[[1.0, 3.0]]]]
    """
    return _average(x, output_size, 3, layout)


@kgen.op
@first_also("input")
def adaptive_max_pool3d(
    x: Tensor, output_size: _Size, return_indices: bool = False, layout: str = "NCHW"
) -> Tensor | tuple[Tensor, Tensor]:
    """The maxima of even windows over D, H and W: `out[..., z, y, x] max= in[..., d[z, kz], h[y, ky], w[x, kx]]`.

    >>> ops.adaptive_max_pool3d(np.array([[[[0, 2, 4]]]]), (1, 1, 2)).tolist()
    [[[[2, 4]]]]
    """
    return _greatest(x, output_size, 3, return_indices, layout)
