"""Device memory, pooled for each queue.

A block returns to its pool when the last array on it dies, perhaps while kernels still use it. That is safe because it
is only handed out again on the same queue, behind those kernels. A block that strays to another queue is never reused:
its pool is emptied and starts afresh, and the driver frees the block once nothing needs it.
"""

from __future__ import annotations

import ctypes
import functools
import mmap
import sys
import weakref
from collections.abc import Container
from typing import Any

import numpy as np
import pyopencl as cl
import pyopencl.tools

from kgen.errors import DeviceError
from kgen.program import PADDING
from kgen.runtime import hostmemory
from kgen.runtime.properties import is_cpu, is_simulator, label, shares_host_memory

_MAX_BLOCKS = 4096
#: Two huge pages: a smaller block may not hold a whole one.
_HUGE_BYTES = 4 << 20

_pools: dict[int, weakref.ref[Pool]] = {}


class Allocator:
    """Unpooled allocation in one context. `queue` is private to the runtime, so waiting on it delays nobody."""

    def __init__(self, queue: cl.CommandQueue) -> None:
        self.queue = queue
        self.device = device = queue.device
        self.allocator = pyopencl.tools.ImmediateAllocator(queue)
        self.new_blocks = functools.partial(pyopencl.tools.MemoryPool, self.allocator)
        self.max_bytes: int = device.max_mem_alloc_size
        share = device.global_mem_size // (8 if shares_host_memory(device) else 4)
        #: For all pools of the device. A memory checker needs exact, fresh allocations to see a stray access.
        self.pool_bytes: int = 0 if is_simulator(device) else min(share, self.max_bytes // 2)
        self._on_host = sys.platform == "linux" and is_cpu(device)

    def check_size(self, nbytes: int) -> None:
        if nbytes > self.max_bytes:
            raise DeviceError(
                f"an array of {nbytes:,} bytes is too large for {label(self.device)}, "
                f"where one buffer holds at most {self.max_bytes:,} bytes",
                advice="Process it in parts.",
            )

    def allocate(self, nbytes: int) -> cl.Buffer:
        nbytes += -nbytes % PADDING
        self.check_size(nbytes)
        try:
            buffer = self.allocator(nbytes)
        except cl.Error:
            release_pools()
            try:
                buffer = self.allocator(nbytes)
            except cl.Error as error:
                raise DeviceError(
                    f"out of memory on {label(self.device)}: {nbytes:,} more bytes are needed, "
                    f"and it has {self.device.global_mem_size:,} in all",
                    advice="Delete device arrays that you no longer need, or process the data in parts.",
                ) from error
        self.use_huge_pages(buffer)
        return buffer

    def use_huge_pages(self, buffer: Any) -> None:
        """Ask Linux to back a new buffer of a CPU device with huge pages, which the drivers do not do."""
        nbytes = buffer.size
        if self._on_host and nbytes >= _HUGE_BYTES:
            mapped, _ = cl.enqueue_map_buffer(self.queue, buffer, cl.map_flags.READ, 0, (nbytes,), np.uint8)
            address = hostmemory.address_of(mapped)
            skipped = -address % mmap.PAGESIZE
            length = (nbytes - skipped) // mmap.PAGESIZE * mmap.PAGESIZE
            ctypes.CDLL(None).madvise(ctypes.c_void_p(address + skipped), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
            mapped.base.release(self.queue).wait()


class Pool:
    """The reusable blocks of one queue."""

    def __init__(self, memory: Allocator, queue: cl.CommandQueue) -> None:
        self.memory = memory
        self.queue = queue
        self._start()
        key = id(self)
        _pools[key] = weakref.ref(self, lambda _, forget=_pools.pop: forget(key, None))  # type: ignore[misc]

    def _start(self) -> None:
        self._blocks = self.memory.new_blocks()
        #: The bytes of its blocks, in use or idle.
        self.nbytes = 0
        self.handles: set[int] = set()
        self._stop = weakref.finalize(self, self._blocks.stop_holding)
        self._stop.atexit = False

    def allocate(self, nbytes: int) -> Any:
        """A buffer of at least `nbytes`, which is not 0, padded to PADDING."""
        if nbytes <= self.memory.pool_bytes:
            blocks = self._blocks
            try:
                buffer = blocks.allocate(nbytes + -nbytes % PADDING)
            except cl.Error:
                return self.memory.allocate(nbytes)
            if blocks.managed_bytes != self.nbytes:
                self._admit(blocks, buffer)
            return buffer
        return self.memory.allocate(nbytes)

    def release(self) -> None:
        """Free the idle blocks now, and those in use when they die."""
        stop = self._stop
        self._start()
        stop()

    def _admit(self, blocks: Any, buffer: Any) -> None:
        if blocks is self._blocks:
            self.nbytes = blocks.managed_bytes
            self.handles.add(buffer.int_ptr)
        self.memory.use_huge_pages(buffer)
        others = [pool for pool in _live_pools() if pool is not self and pool.memory.device == self.memory.device]
        if self.nbytes + sum(pool.nbytes for pool in others) > self.memory.pool_bytes:
            for pool in others:
                pool.release()
        if self.nbytes > self.memory.pool_bytes or len(self.handles) > _MAX_BLOCKS:
            self.release()


def _live_pools() -> list[Pool]:
    return [pool for reference in _pools.copy().values() if (pool := reference()) is not None]


def release_pools() -> None:
    """Give all idle pooled memory, device and host, back to the system."""
    for pool in _live_pools():
        pool.release()
    hostmemory.release_blocks()


def note_use(buffer: Any, queues: Container[cl.CommandQueue]) -> None:
    """`buffer` is being used where only `queues` are sure to wait for it."""
    if isinstance(buffer, pyopencl.tools.PooledBuffer):
        for pool in _live_pools():
            if buffer.int_ptr in pool.handles and pool.queue not in queues:
                pool.release()
