"""Aligned NumPy results. Large ones reuse dead results' memory, as page faults on new memory cost more than kernels."""

from __future__ import annotations

import ctypes
import os
import sys
import threading
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from kgen.errors import DeviceError
from kgen.program import MAX_ALIGNMENT, Spec

PAGE = 4096
#: A bit of `array.flags.num`. Asking for `flags.writeable` warns about the arrays of `np.broadcast_arrays`.
WRITEABLE = 0x400
_BYTE = np.dtype(np.uint8)
#: Below this, malloc reuses memory by itself.
_POOLED_BYTES = 128 << 10
_MAX_BLOCKS = 32
_MAX_BYTES = 2 << 30
if hasattr(os, "sysconf"):
    _MAX_BYTES = min(_MAX_BYTES, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 8)

#: Each block and its latest lease, least recently leased first. A block is idle once that lease is dead. Nothing runs
#: at that moment, since Python would swallow a Ctrl-C that arrived inside a finalizer.
_blocks: list[tuple[np.ndarray, weakref.ref[np.ndarray]]] = []
_lock = threading.RLock()

#: All memory from an address on, as pyopencl takes an address only from an object with bytes.
memory_from = (ctypes.c_ubyte * sys.maxsize).from_address
_word_at, _HEADER_BYTES = ctypes.c_size_t.from_address, object.__basicsize__


def address_of(array: np.ndarray) -> int:
    """NumPy's ABI has the pointer straight after the object's header, and `ctypes.data` takes far longer to find it."""
    return _word_at(id(array) + _HEADER_BYTES).value if type(array) is np.ndarray else array.ctypes.data


def interface(
    address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int, writeable: bool
) -> dict[str, Any]:
    """NumPy's `__array_interface__` for elements of raw bytes."""
    data = (address, not writeable)
    return {"version": 3, "data": data, "shape": shape, "strides": strides, "typestr": f"|V{itemsize}"}


def window(address: int, shape: tuple[int, ...], strides: tuple[int, ...], itemsize: int) -> Any:
    """An array over memory that it neither owns nor keeps alive."""
    return np.asarray(SimpleNamespace(__array_interface__=interface(address, shape, strides, itemsize, False)))


def lineage(array: np.ndarray) -> list[Any]:
    """The array, what it is a view of, and so on to the owner of the memory."""
    found: list[Any] = [array]
    while (base := found[-1].obj if type(found[-1]) is memoryview else getattr(found[-1], "base", None)) is not None:
        found.append(base)
        if not (isinstance(base, np.ndarray | memoryview) or "__array_interface__" in getattr(base, "__dict__", ())):
            break
    return found


def empty(spec: Spec, alignment: int = MAX_ALIGNMENT) -> np.ndarray:
    """Like `np.empty`, aligned (to at most a page), and with room up to the next multiple of the alignment."""
    nbytes = spec.nbytes
    if nbytes < _POOLED_BYTES:
        raw = np.empty(nbytes + 2 * alignment, _BYTE)
        return np.ndarray(spec.shape, spec.dtype, raw, -address_of(raw) % alignment)
    step = 1 << nbytes.bit_length() - 4  # Eight sizes to each doubling.
    return np.ndarray(spec.shape, spec.dtype, _lease(nbytes + -nbytes % step))


def pooled_bytes() -> int:
    return sum(block.size for block, _ in _blocks)


def release_blocks() -> None:
    """Free the idle blocks now, and the others when their results die."""
    with _lock:
        _blocks.clear()


def _aligned(nbytes: int, alignment: int) -> np.ndarray:
    raw = np.empty(nbytes + alignment, np.uint8)  # NumPy asks for huge pages from 4 MiB up.
    start = -address_of(raw) % alignment
    return raw[start : start + nbytes]


def _lease(nbytes: int) -> np.ndarray:
    with _lock:
        idle = [number for number, (block, lease) in enumerate(_blocks) if block.size == nbytes and lease() is None]
        block = _blocks.pop(idle[-1])[0] if idle else _new_block(nbytes)
        # Every view of the result has this as its base: NumPy does not look past a memoryview for an owner.
        leased = np.frombuffer(block.data, np.uint8)
        if nbytes <= _MAX_BYTES:
            _blocks.append((block, weakref.ref(leased)))
            while len(_blocks) > _MAX_BLOCKS or pooled_bytes() > _MAX_BYTES:
                del _blocks[0]
        return leased


def _new_block(nbytes: int) -> np.ndarray:
    try:
        return _aligned(nbytes, PAGE)
    except (MemoryError, ValueError):
        release_blocks()
    try:
        return _aligned(nbytes, PAGE)
    except (MemoryError, ValueError) as error:
        raise DeviceError(f"out of host memory: a result needs {nbytes:,} bytes") from error
