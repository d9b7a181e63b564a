"""Copies between NumPy arrays of any layout and dense device buffers."""

from __future__ import annotations

import contextlib
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyopencl as cl

from kgen.runtime.properties import is_cpu

#: Large enough to hide the cost of a command, small enough to stay in the CPU's cache between its two copies.
CHUNK_BYTES = 4 << 20
#: Up to here a command costs more than its bytes, and pinned memory gains nothing.
DIRECT_BYTES = 64 << 10
# One core copies several times more slowly than the bus transfers. Two threads at least keep both busy.
_THREADS = min(max(os.cpu_count() or 1, 2), 8)

#: Copies a piece of an array, through pinned bytes, to or from an offset on the device.
_Move = Callable[[np.ndarray, np.ndarray, int], None]


class Staging:
    """A pinned buffer for each of several threads: some fill or drain theirs while the device transfers another's.

    Both methods return when the copy is complete. The device side is in row-major order and native byte order.
    """

    def __init__(self, queue: cl.CommandQueue) -> None:
        self._queue = queue
        self._lock = threading.RLock()
        self._pinned: list[np.ndarray] = []
        #: On a CPU device a mapping is the buffer itself, so there is nothing to stage.
        self._maps = is_cpu(queue.device)

    def write(
        self, queue: cl.CommandQueue, buffer: Any, array: np.ndarray, after: Sequence[cl.Event], staged: bool = False
    ) -> None:
        def send(piece: np.ndarray, pinned: np.ndarray, offset: int) -> None:
            np.copyto(_shaped_like(piece, pinned), piece)
            cl.enqueue_copy(queue, buffer, pinned, dst_offset=offset, wait_for=after, is_blocking=False).wait()

        if array.nbytes <= DIRECT_BYTES:
            start_writing(queue, buffer, array, after).wait()
        elif self._maps and not staged:
            flags = cl.map_flags.WRITE_INVALIDATE_REGION
            mapped, _ = cl.enqueue_map_buffer(queue, buffer, flags, 0, (array.nbytes,), np.uint8, wait_for=after)
            try:
                np.copyto(_shaped_like(array, mapped), array)
            finally:
                mapped.base.release(queue).wait()
        else:
            self._in_chunks(array, send)

    def read(self, queue: cl.CommandQueue, buffer: Any, array: np.ndarray, after: Sequence[cl.Event]) -> None:
        def fetch(piece: np.ndarray, pinned: np.ndarray, offset: int) -> None:
            cl.enqueue_copy(queue, pinned, buffer, src_offset=offset, wait_for=after, is_blocking=False).wait()
            np.copyto(piece, _shaped_like(piece, pinned))

        if array.nbytes > DIRECT_BYTES:
            self._in_chunks(array, fetch)
        elif array.flags.c_contiguous and array.dtype.isnative:
            cl.enqueue_copy(queue, _bytes_of(array), buffer, wait_for=after)
        else:
            fetch(array, np.empty(array.nbytes, np.uint8), 0)

    def _in_chunks(self, array: np.ndarray, move: _Move) -> None:
        """Deals the pieces of an array out to the threads, of which the caller's is the first.

        They wait on events: on NVIDIA's driver, a blocking copy keeps the other threads from starting theirs.
        """
        pieces = list(_pieces(array.reshape(-1) if array.flags.c_contiguous else array))
        chunks = list(zip(pieces, itertools.accumulate((piece.nbytes for piece in pieces), initial=0)))
        count = min(_THREADS, len(chunks))
        failures: list[BaseException] = []

        def work(number: int) -> None:
            try:
                for piece, offset in chunks[number::count]:
                    if not failures:
                        move(piece, self._pinned[number][: piece.nbytes], offset)
            except BaseException as failure:
                failures.append(failure)

        # An executor would refuse work once the main thread has ended, while the user's other threads still run.
        threads = [threading.Thread(target=work, args=(number,)) for number in range(1, count)]
        with self._lock, contextlib.ExitStack() as started:
            self._pinned += [self._pin() for _ in range(count - len(self._pinned))]
            for thread in threads:
                thread.start()
                started.callback(thread.join)
            work(0)
        if failures:
            raise failures[0]

    def _pin(self) -> np.ndarray:
        buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, CHUNK_BYTES)
        flags = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self._queue, buffer, flags, 0, (CHUNK_BYTES,), np.uint8)[0]


def start_writing(queue: cl.CommandQueue, buffer: Any, array: np.ndarray, after: Sequence[cl.Event]) -> cl.Event:
    """For an array of at most DIRECT_BYTES. Dropping the event waits for it."""
    dense = np.ascontiguousarray(array, None if array.dtype.isnative else array.dtype.newbyteorder("="))
    return cl.enqueue_copy(queue, buffer, _bytes_of(dense), wait_for=after, is_blocking=False)


def _pieces(array: np.ndarray) -> Iterator[np.ndarray]:
    """Views of at most CHUNK_BYTES that cover `array` in row-major order."""
    rows = CHUNK_BYTES // (array.nbytes // len(array))
    if rows:
        yield from (array[start : start + rows] for start in range(0, len(array), rows))
    else:
        for row in array:
            yield from _pieces(row)


def _bytes_of(dense: np.ndarray) -> np.ndarray:
    return dense.reshape(-1).view(np.uint8)  # bfloat16 has no buffer protocol.


def _shaped_like(array: np.ndarray, raw: np.ndarray) -> np.ndarray:
    return raw.view(array.dtype.newbyteorder("=")).reshape(array.shape)
