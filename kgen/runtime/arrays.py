"""The arrays that the runtime accepts, and the device arrays that it returns."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl.array import Array

from kgen import dtypes
from kgen.derivatives import is_torch, refuse_derivatives, torch_type
from kgen.errors import DeviceError, DTypeError, ShapeError
from kgen.program import Spec
from kgen.runtime import foreign, hostmemory
from kgen.runtime.byte_views import view_of
from kgen.runtime.cuda.arrays import cuda_view, is_cuda_array
from kgen.runtime.cuda.gpu import gpu_of
from kgen.runtime.cuda.views import CudaView
from kgen.runtime.forking import enter_opencl
from kgen.runtime.internals import unchecked_array
from kgen.runtime.loans import borrow
from kgen.runtime.pool import note_use
from kgen.runtime.queues import DeviceLike, QueueState, device_errors, state_for, state_of
from kgen.targets import Target

#: Keeps pyopencl from allocating.
_NO_BUFFER = object()


class DeviceArray(Array):
    """A `pyopencl.array.Array` on pooled memory.

    It tells the pool when another queue gets to use it, and waits for the device only where kgen's calls may.
    """

    def get(self, *args: Any, **kwargs: Any) -> Any:
        enter_opencl()
        return super().get(*args, **kwargs)

    def finish(self) -> None:
        enter_opencl()
        super().finish()

    def with_queue(self, queue: cl.CommandQueue | None) -> Any:
        if queue is not None:
            note_use(self.base_data, (queue,))
        return super().with_queue(queue)

    def add_event(self, evt: cl.Event) -> None:
        note_use(self.base_data, (None if isinstance(evt, cl.UserEvent) else evt.command_queue,))
        super().add_event(evt)

    def copy(self, *args: Any, **kwargs: Any) -> Any:
        for queue in (*args, *kwargs.values()):
            note_use(self.base_data, (queue,))
        return super().copy(*args, **kwargs)


def is_device_array(value: Any) -> bool:
    return isinstance(value, Array) or type(value) is CudaView


def as_array(value: Any, name: str) -> Any:
    """`value` as a NumPy array, a pyopencl array or a `CudaView`. `name` is what the user calls it."""
    if is_device_array(value):
        return value
    if type(value) is not np.ndarray:
        refuse_masked(value, name)
        if isinstance(value, list | tuple):
            _check_nested(value, name)
        if not isinstance(value, np.ndarray):
            value = _converted(value, name)
    if value.dtype.kind in "OSUT":
        held = "Python objects" if value.dtype.kind == "O" else "strings"
        raise DTypeError(
            f"`{name}` holds {held} (dtype {value.dtype}), not numbers",
            advice="Pass a numeric array; integers must fit in 64 bits.",
        )
    return value


def refuse_masked(value: Any, name: str) -> None:
    if isinstance(value, np.ma.MaskedArray):
        raise DTypeError(
            f"`{name}` is a masked array, and kgen would ignore its mask",
            advice="Pass its .filled(value), or its .data.",
        )


def _check_nested(items: list[Any] | tuple[Any, ...], name: str, depth: int = 0) -> None:
    """Refuse what NumPy would convert wrongly: it drops masks and tangents, and walks device arrays by element."""
    if depth > 64:
        raise ShapeError(f"`{name}` is nested more deeply than an array can be")
    suspects = (list, tuple, np.ma.MaskedArray, Array, torch_type())
    if any(issubclass(kind, suspects) for kind in set(map(type, items))):
        for item in items:
            refuse_masked(item, name)
            if isinstance(item, Array):
                raise DTypeError(f"`{name}` is a list of device arrays, where one array is needed")
            if isinstance(item, list | tuple):
                _check_nested(item, name, depth + 1)
            else:
                refuse_derivatives(item, name)


def _converted(value: Any, name: str) -> np.ndarray | CudaView:
    if is_torch(value):
        return foreign.from_torch(value, name)
    if is_cuda_array(value):
        return cuda_view(value, name)
    try:
        return borrow(
            value, partial(foreign.from_dlpack, name=name) if hasattr(value, "__dlpack_device__") else np.asarray
        )
    except DeviceError:
        raise
    except (TypeError, ValueError, RuntimeError, BufferError) as error:
        if isinstance(error, ValueError) and isinstance(value, list | tuple):
            raise ShapeError(f"`{name}` is ragged: its rows differ in length, so it is not an array") from error
        raise DTypeError(f"`{name}`, a {type(value).__name__}, cannot be made an array: {error}") from error


def dense_strides(spec: Spec) -> tuple[int, ...]:
    """In bytes, as NumPy and pyopencl give them."""
    extents = [max(extent, 1) for extent in spec.shape]
    return tuple(spec.dtype.itemsize * math.prod(extents[axis + 1 :]) for axis in range(len(extents)))


def device_array(state: QueueState, spec: Spec, buffer: Any = None) -> DeviceArray:
    """A dense array on `buffer`. Without one, it is empty or only a model for others."""
    array = unchecked_array(DeviceArray, state.queue, state.session.context, spec, dense_strides(spec), _NO_BUFFER)
    array.base_data = buffer
    return array


def to_device(array: Any, device: DeviceLike = None) -> Array:
    """A dense copy of `array` on the device. A device array is returned as it is, unless `device` is elsewhere."""
    array = as_array(array, "array")
    if isinstance(array, Array) and device is None:
        return array
    spec = Spec(array.shape, dtypes.resolve(array.dtype))
    state = state_for(device)
    if isinstance(array, Array) and array.context == state.session.context:
        return array if array.queue == state.queue else array.with_queue(state.queue)
    array = to_host(array)
    if not spec.nbytes:
        return device_array(state, spec)
    with device_errors(state):
        buffer = state.pool.allocate(spec.nbytes)
        after = [] if state.in_order else [cl.enqueue_marker(state.queue)]
        state.session.staging.write(state.queue, buffer, array, after)
    return device_array(state, spec, buffer)


def to_host(array: Any) -> np.ndarray:
    """A NumPy array with the values of `array`. Unlike `Array.get`, it takes any strides."""
    if is_cuda_array(array) or (is_torch(array) and array.is_cuda):
        array = as_array(array, "array")
    if not is_device_array(array):
        return np.asarray(array)
    if 0 in array.shape:
        return np.empty(array.shape, array.dtype)
    view = view_of(array)
    low, high = view.span
    raw = hostmemory.empty(Spec(high - low, np.uint8))
    if type(array) is CudaView:
        gpu_of(array.ordinal).read(low, raw, array.library.stream(array.ordinal))
    else:
        state = state_of([array], None)
        with device_errors(state):
            cl.enqueue_copy(state.queue, raw, array.base_data, src_offset=low, wait_for=array.events)
    return np.ndarray(array.shape, array.dtype, raw, view.start - low, view.strides)


def target_for(arrays: Sequence[Any], device: DeviceLike) -> Target:
    """What the planner knows about the device on which a call with these arrays runs."""
    for array in arrays:
        if type(array) is CudaView:
            return gpu_of(array.ordinal).target
    return state_of(arrays, device).session.target
