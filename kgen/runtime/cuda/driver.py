"""The calls of the CUDA driver that kgen makes. Addresses and streams are ints."""

from __future__ import annotations

import ctypes
import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from kgen.errors import DeviceError

_LONGEST_NAME = 256


class Driver:
    """One GPU, in the primary context that PyTorch, CuPy and JAX use too. Its calls belong inside a `with` of it."""

    def __init__(self, ordinal: int) -> None:
        self._api = api = _started_api()
        device = self._call(api.cuDeviceGet, ordinal)
        self.name: str = self._call(api.cuDeviceGetName, _LONGEST_NAME, device).partition(b"\0")[0].decode()
        self.bus: int = self._call(
            api.cuDeviceGetAttribute, api.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_PCI_BUS_ID, device
        )
        self._context = self._call(api.cuDevicePrimaryCtxRetain, device)

    def __enter__(self) -> None:
        self._api.cuCtxPushCurrent(self._context)

    def __exit__(self, *_: object) -> None:
        self._api.cuCtxPopCurrent()

    def _call(self, function: Any, *args: Any) -> Any:
        status, *results = function(*args)
        if status:
            raise DeviceError(f"CUDA's {function.__name__} failed with {status.name}")
        return results[0] if results else None

    def load(self, ptx: str, name: str) -> tuple[Any, int]:
        """A kernel, and the most threads that a block of it may have. It stays loaded, as a graph may hold it."""
        api = self._api
        function = self._call(
            api.cuModuleGetFunction, self._call(api.cuModuleLoadData, ptx.encode() + b"\0"), name.encode()
        )
        most_threads = api.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        return function, self._call(api.cuFuncGetAttribute, most_threads, function)

    def launch(self, function: Any, geometry: Sequence[int], stream: int, arguments: int) -> None:
        """`geometry` has the blocks and then the threads along x, y and z. At `arguments` is the address of each."""
        (status,) = self._api.cuLaunchKernel(function, *geometry, 0, stream, arguments, 0)
        if status:
            raise DeviceError(f"CUDA could not launch a kernel on {self.name}: {status.name}")

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        """Either side may be on the host. Pageable memory has been read or written by the time this returns."""
        self._call(self._api.cuMemcpyAsync, destination, source, nbytes, stream)

    def zero_word(self, address: int, stream: int) -> None:
        self._call(self._api.cuMemsetD32Async, address, 0, 1, stream)

    def allocate(self, nbytes: int) -> int:
        return int(self._call(self._api.cuMemAlloc, nbytes))

    def free(self, address: int) -> None:
        self._call(self._api.cuMemFree, address)

    def pinned_word(self) -> ctypes.c_int32:
        """A zero in host memory, which kernels reach at the same address. It is never freed."""
        word = ctypes.c_int32.from_address(int(self._call(self._api.cuMemAllocHost, ctypes.sizeof(ctypes.c_int32))))
        word.value = 0
        return word

    def new_event(self) -> Any:
        return self._call(self._api.cuEventCreate, self._api.CUevent_flags.CU_EVENT_DISABLE_TIMING)

    def record(self, event: Any, stream: int) -> None:
        self._call(self._api.cuEventRecord, event, stream)

    def wait(self, event: Any) -> None:
        self._call(self._api.cuEventSynchronize, event)

    def finish(self, stream: int) -> None:
        self._call(self._api.cuStreamSynchronize, stream)

    def hold_back(self, stream: int, other: int) -> None:
        """Makes all that comes later on `stream` wait for what is on `other` now."""
        event = self.new_event()
        self.record(event, other)
        self._call(self._api.cuStreamWaitEvent, stream, event, 0)
        self._call(self._api.cuEventDestroy, event)

    def is_capturing(self, stream: int) -> bool:
        return bool(self._call(self._api.cuStreamIsCapturing, stream))

    @contextmanager
    def aside(self) -> Iterator[int]:
        """A stream for work that runs now, even while the caller captures a graph. Leaving waits for it."""
        api = self._api
        relaxed = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        mode = self._call(api.cuThreadExchangeStreamCaptureMode, relaxed)
        stream = int(self._call(api.cuStreamCreate, api.CUstream_flags.CU_STREAM_NON_BLOCKING))
        try:
            yield stream
            self.finish(stream)
        finally:
            api.cuStreamDestroy(stream)
            api.cuThreadExchangeStreamCaptureMode(mode)


@cache
def _started_api() -> Any:
    try:
        api = importlib.import_module("cuda.bindings.driver")
    except ImportError as error:
        advice = "Install it: python -m pip install 'kgen-opencl[cuda]'"
        raise DeviceError("CUDA arrays need the package cuda-bindings", advice=advice) from error
    try:
        (status,) = api.cuInit(0)
    except RuntimeError as error:
        raise DeviceError(f"NVIDIA's CUDA driver could not be loaded: {error}") from error
    if status:
        raise DeviceError(f"NVIDIA's CUDA driver could not be started: {status.name}")
    return api
