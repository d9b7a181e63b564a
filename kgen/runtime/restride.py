"""Copies between device views that generated kernels cannot use: unaligned, byte-swapped or overlapping ones."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence

import pyopencl as cl

from kgen.runtime.building import build_kernel
from kgen.runtime.byte_views import View
from kgen.runtime.internals import bytes_setter
from kgen.runtime.queues import QueueState

#: The grid is rounded up to this, so that the driver can choose a sound group size.
_GROUP = 64
_SOURCE = """
kernel void restride(global const uchar* from, long source, global uchar* to, long destination, long count{parameters})
{{
    long rest = get_global_id(0);
    if (rest >= count) return;{steps}
    for (int i = 0; i < SIZE; i++) to[destination + i] = from[source + (i ^ SWAP)];
}}
"""
_PARAMETERS = ", long extent{0}, long source{0}, long destination{0}"
_STEP = """
    source += rest % extent{0} * source{0};
    destination += rest % extent{0} * destination{0};
    rest /= extent{0};"""


def copy_view(state: QueueState, source: View, destination: View, after: Sequence[cl.Event]) -> cl.Event:
    """Enqueue a copy between non-empty views of one shape and type, in either byte order."""
    axes = [axis for axis in zip(source.shape, source.strides, destination.strides) if axis[0] > 1][::-1]
    size = source.dtype.itemsize
    word = size // 2 if source.dtype.kind == "c" else size
    swap = 0 if source.dtype.isnative == destination.dtype.isnative else word - 1
    text = _SOURCE.format(
        parameters="".join(map(_PARAMETERS.format, range(len(axes)))),
        steps="".join(map(_STEP.format, range(len(axes)))),
    )
    session = state.session
    kernel = build_kernel(session.context, session.device, "restride", text, (f"-DSIZE={size}", f"-DSWAP={swap}"))
    count = math.prod(source.shape)
    arguments = [source.buffer, source.start, destination.buffer, destination.start, count]
    for position, argument in enumerate([*arguments, *(number for axis in axes for number in axis)]):
        if isinstance(argument, int):
            bytes_setter(kernel)(position, struct.pack("q", argument))
        else:
            kernel.set_arg(position, argument)
    return cl.enqueue_nd_range_kernel(state.queue, kernel, (count + -count % _GROUP,), None, None, after)
