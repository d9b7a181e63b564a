"""A memory map as the source of a Dask array."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from kgen import runtime
from kgen.errors import Error

# A smaller array travels with the graph, and so needs no file system that the workers share.
_MOST_SENT_BYTES = 1 << 20


class MappedArray:
    """An array in a file. It has no `copy` for Dask to call, and goes to other processes as the file's name."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = np.asarray(array)
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, array.ndim

    def __getitem__(self, key: Any) -> np.ndarray:
        return self.array[key]

    def __reduce__(self) -> tuple[Any, ...]:
        array = self.array
        place = runtime.file_map(array)
        if place is None or not place.is_shared or array.nbytes <= _MOST_SENT_BYTES or not place.is_at_its_path():
            return MappedArray, (array,)
        layout = array.shape, array.dtype, array.ctypes.data + place.shift, array.strides
        return _Named, (place.path, os.stat(place.path).st_ino, *layout)


class _Named:
    """A `MappedArray` in another process. A scheduler may not see the file, so it is opened only to be read."""

    def __init__(
        self, path: str, inode: int, shape: tuple[int, ...], dtype: np.dtype, offset: int, strides: tuple[int, ...]
    ) -> None:
        self.path, self.inode, self.offset, self.strides = path, inode, offset, strides
        self.shape, self.dtype, self.ndim = shape, dtype, len(shape)

    def __getitem__(self, key: Any) -> np.ndarray:
        if not os.path.exists(self.path) or os.stat(self.path).st_ino != self.inode:
            raise Error(
                f"this worker does not have the memory-mapped file {self.path}, or the file has been replaced",
                advice="Put it where every worker sees it, or pass dask.array.from_array() of it to send its values.",
            )
        return np.ndarray(self.shape, self.dtype, np.memmap(self.path, mode="r"), self.offset, self.strides)[key]
