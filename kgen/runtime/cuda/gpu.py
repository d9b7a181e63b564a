"""What kgen keeps for each CUDA device."""

from __future__ import annotations

import ctypes
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np

from kgen.errors import BoundsError
from kgen.program import Launch
from kgen.runtime.building import build_binary, counters
from kgen.runtime.cuda import ptx
from kgen.runtime.cuda.driver import Driver
from kgen.runtime.cuda.kernels import CudaKernel
from kgen.runtime.cuda.probe import probe
from kgen.runtime.discovery import nvidia_device
from kgen.runtime.forking import enter_opencl
from kgen.runtime.properties import target_of
from kgen.runtime.queues import state_for

_gpus: dict[int, Gpu] = {}
_lock = threading.RLock()


class Gpu:
    """One CUDA device, with the OpenCL device that compiles for it."""

    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.compiler = nvidia_device(driver.name, driver.bus)
        self.target = target_of(self.compiler)
        self._kernels: dict[Hashable, CudaKernel] = {}
        #: The names of the ops whose checks are part of a graph, each with its number.
        self._captured: dict[str, int] = {}
        self._frozen: dict[bytes, int] = {}
        #: Words for the verdicts of checks, each with an event, that no call is using.
        self.verdicts: list[tuple[ctypes.c_int32, Any]] = []
        with driver, driver.aside() as stream:
            #: A graph writes here the number of an op whose check has failed.
            self.report = driver.pinned_word()
            probe(driver, self.kernel_for, stream)

    def kernel_for(self, launch: Launch, is_gated: bool = False) -> CudaKernel:
        key = launch.name, launch.source, tuple(launch.macros.items()), is_gated
        kernel = self._kernels.get(key)
        if kernel is not None and kernel.arguments == launch.arguments:
            counters.memory_hits += 1
            return kernel
        # An OpenCL context takes memory on the GPU, so one is opened only for a kernel that is not in the disk cache.
        binary = build_binary(self.compiler, lambda: state_for(self.compiler).session.context, launch)
        text = ptx.gated(ptx.for_cuda(binary), launch.name) if is_gated else ptx.for_cuda(binary)
        with self.driver, self.driver.aside():
            kernel = self._kernels[key] = CudaKernel(self.driver, text, launch, is_gated)
        return kernel

    def gate(self, flag: int, name: str) -> tuple[int, int, int]:
        """The arguments for a gated kernel of the op with this name."""
        with _lock:
            return flag, ctypes.addressof(self.report), self._captured.setdefault(name, len(self._captured) + 1)

    def reported_fault(self) -> BoundsError:
        """The error for what is in `report`, which is raised only once."""
        name, self.report.value = list(self._captured)[self.report.value - 1], 0
        return BoundsError(
            f"in a CUDA graph, `{name}` wrote nothing: a position was outside its tensor, or was written twice",
            advice=f"This call has not run. To learn which position, call `{name}` on that data outside the graph.",
        )

    def read(self, address: int, into: np.ndarray, stream: int) -> None:
        """Fills a dense host array, once what is on the stream has run."""
        with self.driver:
            self.driver.copy(into.ctypes.data, address, into.nbytes, stream)
            self.driver.finish(stream)

    def frozen(self, values: np.ndarray) -> int:
        """The address of a copy of a dense host array. It stays for good, as a graph reads it."""
        content = values.tobytes()
        with _lock:
            if content not in self._frozen:
                with self.driver.aside() as stream:
                    address = self.driver.allocate(values.nbytes)
                    self.driver.copy(address, values.ctypes.data, values.nbytes, stream)
                self._frozen[content] = address
            return self._frozen[content]


def gpu_of(ordinal: int) -> Gpu:
    enter_opencl()
    with _lock:
        if ordinal not in _gpus:
            _gpus[ordinal] = Gpu(Driver(ordinal))
        return _gpus[ordinal]
