"""Where an array's bytes lie: its layout, and whether it overlaps itself or another. Nothing here starts OpenCL."""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from kgen.dtypes import DType
from kgen.program import MAX_ALIGNMENT, PADDING, Layout
from kgen.runtime.cuda.views import CudaView
from kgen.runtime.hostmemory import PAGE, address_of, window
from kgen.targets import Target

#: The `space` of all host memory, and that of all CUDA memory, which counts as one buffer.
HOST, CUDA = 0, -1
#: Steps of NumPy's exact overlap search. Slices and transposes need a handful.
_OVERLAP_EFFORT = 1_000_000


class View(NamedTuple):
    """Elements in a buffer, or in host memory if `buffer` is None. All positions are in bytes."""

    shape: tuple[int, ...]
    dtype: DType
    strides: tuple[int, ...]
    #: Of element [0, ..., 0]: its offset in the buffer, or its address on the host.
    start: int = 0
    buffer: Any = None
    #: The size of the buffer.
    limit: int = 0
    #: The allocation that the buffer is part of, and where in it the buffer begins.
    space: int = HOST
    origin: int = 0

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape

    @property
    def span(self) -> tuple[int, int]:
        """The position of the first byte, and of the one past the last."""
        low, high = self.reach
        return self.start + low, self.start + high

    @property
    def reach(self) -> tuple[int, int]:
        """The span, counted from element [0, ..., 0]."""
        low, high = _reach(self.shape, self.strides)
        return low, high + self.dtype.itemsize

    @property
    def is_addressable(self) -> bool:
        """A kernel can reach the elements through a pointer to their type."""
        size = self.dtype.itemsize
        aligned = not self.start % size and not self.origin % size
        return self.dtype.isnative and aligned and _steps(self.shape, self.strides, size) is not None


@functools.lru_cache(maxsize=1024)
def _reach(shape: tuple[int, ...], strides: tuple[int, ...]) -> tuple[int, int]:
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides)]
    return sum(reach for reach in reaches if reach < 0), sum(reach for reach in reaches if reach > 0)


@functools.lru_cache(maxsize=1024)
def _steps(shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> tuple[int, ...] | None:
    """Strides in elements, with those of unit axes made canonical. None if they are not whole elements."""
    dense = Layout.dense(shape).strides
    if 0 in shape or all(extent == 1 or stride == step * size for extent, stride, step in zip(shape, strides, dense)):
        return dense
    strides = tuple(0 if extent == 1 else stride for extent, stride in zip(shape, strides))
    return None if any(stride % size for stride in strides) else tuple(stride // size for stride in strides)


def host_view(array: np.ndarray) -> View:
    return View(array.shape, array.dtype, array.strides, address_of(array))


def device_view(array: Array) -> View:
    shape, strides, buffer = tuple(map(int, array.shape)), tuple(map(int, array.strides)), array.base_data
    if 0 in shape:
        return View(shape, array.dtype, strides)
    return View(shape, array.dtype, strides, int(array.offset), buffer, buffer.size, *locate(buffer))


def view_of(array: Any) -> View:
    if type(array) is CudaView:
        if 0 in array.shape:
            return View(array.shape, array.dtype, array.strides)
        return View(array.shape, array.dtype, array.strides, array.address, CUDA, sys.maxsize, CUDA)
    return device_view(array) if isinstance(array, Array) else host_view(array)


def locate(buffer: Any) -> tuple[int, int]:
    """The `space` and `origin` of a buffer."""
    if isinstance(buffer, cl.SVMPointer):
        return HOST, buffer.svm_ptr
    parent = buffer.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT)
    if parent is not None:
        space, origin = locate(parent)
        return space, origin + buffer.get_info(cl.mem_info.OFFSET)
    if buffer.get_info(cl.mem_info.FLAGS) & cl.mem_flags.USE_HOST_PTR:
        return HOST, address_of(buffer.get_host_array((1,), np.uint8))
    return buffer.int_ptr, 0


def layout_in(view: View, target: Target, is_unaligned: bool) -> Layout:
    """The layout of an addressable view."""
    size = view.dtype.itemsize
    steps = _steps(view.shape, view.strides, size)
    assert steps is not None
    if is_unaligned and target.kind == "cpu":  # CPU plans load unaligned, so programs need not vary with malloc.
        return Layout(steps, size, padded=False)
    if view.is_empty:
        return Layout(steps)
    # Where a buffer is on the user's host memory, a driver may use that memory or an aligned copy of it.
    address = view.start | view.origin | MAX_ALIGNMENT
    end = view.span[1]
    padded = not view.origin % PADDING and end + -end % PADDING <= view.limit
    if view.buffer is None:  # Host memory is wrapped in whole cache lines.
        padded = True
    return Layout(steps, address & -address, padded)


def packed(array: np.ndarray) -> tuple[np.ndarray, View]:
    """The distinct elements of a non-empty array in memory order, and the array's view of a dense copy of them.

    Transposing, reversing and broadcasting are thus left to the kernel, and only gaps are removed.
    """
    size = array.itemsize
    strides, start, step = [0] * array.ndim, 0, size
    order = sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))
    for axis in reversed(order):
        if array.strides[axis]:
            strides[axis] = step if array.strides[axis] > 0 else -step
            start += 0 if array.strides[axis] > 0 else step * (array.shape[axis] - 1)
            step *= array.shape[axis]
    cuts = [slice(None, None, 1 if stride > 0 else -1) if stride else slice(1) for stride in array.strides]
    elements = array[(*cuts, ...)].transpose(order)
    return elements, View(array.shape, array.dtype.newbyteorder("="), tuple(strides), start)


def overlap(first: View, second: View) -> bool:
    """Whether two views share a byte. One that is too hard to decide counts as sharing."""
    if first.space != second.space or first.is_empty or second.is_empty:
        return False
    (low, high), (other_low, other_high) = first.span, second.span
    shift = second.origin - first.origin
    if high <= other_low + shift or other_high + shift <= low:
        return False
    # NumPy's test reads no element, so the addresses need only be in the right relation, and not null.
    ghosts = [window(PAGE + v.origin + v.start, v.shape, v.strides, v.dtype.itemsize) for v in (first, second)]
    try:
        return bool(np.shares_memory(*ghosts, max_work=_OVERLAP_EFFORT))  # type: ignore[misc, arg-type]
    except np.exceptions.TooHardError:
        return True


@functools.lru_cache(maxsize=1024)
def overlaps_itself(shape: tuple[int, ...], dtype: DType, strides: tuple[int, ...]) -> bool:
    """Two elements that share a byte differ first on some axis, and can be shifted so that one is at 0 on it."""
    if 0 in shape:
        return False
    start = -_reach(shape, strides)[0]
    for axis, (extent, stride) in enumerate(zip(shape, strides)):
        head = View(shape[axis + 1 :], dtype, strides[axis + 1 :], start)
        if overlap(head, View((extent - 1, *head.shape), dtype, strides[axis:], start + stride)):
            return True
    return False
