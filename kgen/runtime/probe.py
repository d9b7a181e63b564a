"""Tries on a device what every call needs, before the device is offered."""

from __future__ import annotations

from importlib.resources import files
from typing import Any

import numpy as np
import pyopencl as cl

from kgen.program import Spec
from kgen.runtime import diskcache, hostmemory
from kgen.runtime.building import build_program, cache_key
from kgen.runtime.internals import keep_wrappers_in_memory
from kgen.runtime.signals import keeping_signal_handlers

_DIVISOR = np.uint64((1 << 40) + 1)
_VALUES = np.array([3, 5], np.float16)
_FILL = np.uint8(9)


def probe(device: cl.Device) -> str | None:
    """What is wrong with the device, if anything. Success is noted on disk, so that later processes need not ask."""
    source = files("kgen").joinpath("templates/probe.cl").read_text(encoding="utf-8")
    key = cache_key(device, source)
    if diskcache.load(key) is not None:
        return None
    with keeping_signal_handlers():
        problem = _attempt(device, source)
    if problem is None:
        diskcache.store(key, bytes)
    return problem


def _attempt(device: cl.Device, source: str) -> str | None:
    try:
        context = cl.Context([device])
        program = build_program(context, device, source)
    except cl.Error:
        return "cannot build a trivial kernel"
    try:
        is_right = _runs_right(cl.CommandQueue(context, device), program)
    except cl.Error as error:
        return f"cannot run a trivial kernel: {str(error).splitlines()[0]}"
    return None if is_right else "gets a trivial kernel wrong"


def _runs_right(queue: cl.CommandQueue, program: Any) -> bool:
    """It wraps host memory, fills, launches, copies, maps, unmaps and reads, as calls do."""
    keep_wrappers_in_memory()
    kernel = cl.Kernel(program, "probe")
    items = min(len(_VALUES), kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, queue.device))
    numbers = hostmemory.empty(Spec((len(_VALUES), 2), np.uint64), hostmemory.PAGE)
    numbers[...] = _VALUES.view(np.uint16)[:, None] // 2 * _DIVISOR
    wanted = np.full(8, _FILL)
    wanted[1 : 1 + items] = _VALUES[:items][::-1]

    given = cl.Buffer(queue.context, cl.mem_flags.READ_ONLY | cl.mem_flags.USE_HOST_PTR, hostbuf=numbers)
    out, copy = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, wanted.nbytes) for _ in range(2))
    read = np.empty_like(wanted)
    try:
        cl.enqueue_fill_buffer(queue, out, _FILL, 0, wanted.nbytes)
        kernel(queue, (items,), (items,), given, out, _DIVISOR)
        cl.enqueue_copy(queue, copy, out)
        cl.enqueue_copy(queue, read, copy)
        mapped, event = cl.enqueue_map_buffer(
            queue, out, cl.map_flags.READ, 0, wanted.shape, wanted.dtype, is_blocking=False
        )
        event.wait()
        seen = mapped.copy()
        mapped.base.release(queue, [event]).wait()
    finally:
        queue.finish()  # The kernel must not outlive the host memory.
    return np.array_equal(read, wanted) and np.array_equal(seen, wanted)
