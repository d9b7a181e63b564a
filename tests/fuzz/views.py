"""Puts an array somewhere awkward, on the host or the device, with canaries all around it."""

import math

import numpy as np
import pyopencl.array as cl_array

import kgen

from .case import Mismatch

# The gaps of one array together take no more elements than this.
_MOST_IN_GAPS = 1 << 22


def _layout(rng, shape, plain, gap):
    """Strides, the first element's offset and the room needed, in elements. Each row follows a `gap`."""
    order = list(range(len(shape)))
    if not plain and rng.random() < 0.3:
        rng.shuffle(order)
    gap = min(gap, _MOST_IN_GAPS // math.prod(max(shape[axis], 1) for axis in order[:-1]))
    strides, step = [0] * len(shape), 1 if plain else rng.choice([1, 1, 1, 1, 2, 3])
    for axis in reversed(order):
        strides[axis] = -step if not plain and rng.random() < 0.2 else step
        step = step * max(shape[axis], 1) + (0 if plain else rng.choice([0, 0, 0, 1, 3, 16]))
        step += gap * (axis == order[-1])
    before = rng.choice([0, 0, 64, 64, 1, 2, 3, 4, 5, 8, 17]) + gap
    backwards = sum(-stride * max(extent - 1, 0) for stride, extent in zip(strides, shape) if stride < 0)
    reach = sum(abs(stride) * max(extent - 1, 0) for stride, extent in zip(strides, shape)) + 1
    return strides, before + backwards, before + reach + rng.choice([0, 0, 1, 64])


class Placed:
    """`array` is what the op is given."""

    def __init__(self, rng, values, on_device, plain, gap=0):
        self.shape, self.dtype, self.on_device = values.shape, values.dtype, on_device
        strides, offset, room = _layout(rng, values.shape, plain, gap)
        self.strides, self.offset = tuple(n * values.itemsize for n in strides), offset * values.itemsize
        raw = np.empty(room * values.itemsize + 64, np.uint8)
        self.before = raw[-raw.ctypes.data % 64 :][: room * values.itemsize]
        self.before[:] = 0xA5
        self._view(self.before)[...] = values
        self.memory = kgen.to_device(self.before) if on_device else self.before
        self.before = self.before.copy()
        self.array = self._wrap(self.shape, self.dtype, self.offset, self.strides)

    def _view(self, memory):
        return np.ndarray(self.shape, self.dtype, memory, self.offset, self.strides)

    def _wrap(self, shape, dtype, offset, strides):
        if not self.on_device:
            return np.ndarray(shape, dtype, self.memory, offset, strides)
        memory = self.memory
        return cl_array.Array(memory.queue, shape, dtype, data=memory.base_data, offset=offset, strides=strides)

    def overlapping(self, rng, like):
        """A dense array like another in this one's memory, or None if there is no room."""
        spare = (self.before.size - like.nbytes) // like.itemsize
        if spare < 0 or not like.size:
            return None
        if (like.shape, like.dtype) == (self.shape, self.dtype) and rng.random() < 0.5:
            return self.array
        strides = tuple(like.itemsize * math.prod(like.shape[axis + 1 :]) for axis in range(like.ndim))
        return self._wrap(like.shape, like.dtype, rng.randint(0, spare) * like.itemsize, strides)

    def read(self, name, may_change):
        """The array's values now. Nothing else in its memory may have changed."""
        after = self.memory.get() if self.on_device else self.memory.copy()
        values = self._view(after).copy()
        if may_change:
            self._view(after)[...] = self._view(self.before)
        if not np.array_equal(after, self.before):
            place = int(np.argmax(after != self.before)) - self.offset
            raise Mismatch(f"stray write at byte {place} of {name}, {self}")
        return values

    def __str__(self):
        return f"{'device' if self.on_device else 'host'} view at {self.offset} with strides {self.strides}"


def fetch(array):
    """A result on the host."""
    if isinstance(array, np.ndarray):
        return array
    if not array.size:
        return np.empty(array.shape, array.dtype)
    memory = cl_array.Array(array.queue, array.base_data.size, np.uint8, data=array.base_data).get()
    return np.ndarray(array.shape, array.dtype, memory, array.offset, array.strides)
