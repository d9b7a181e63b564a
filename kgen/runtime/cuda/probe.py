"""Tries on a GPU what `ptx` relies on, before any of the user's kernels runs there."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from importlib.resources import files

import numpy as np

from kgen.errors import DeviceError
from kgen.program import Argument, Launch
from kgen.runtime.cuda.driver import Driver
from kgen.runtime.cuda.kernels import CudaKernel, geometry_of

_GROUPS, _GROUP = (3, 2, 2), (4, 2, 1)
_SCALAR, _NUMBER = 0x1234, 7


def probe(driver: Driver, kernel_for: Callable[[Launch, bool], CudaKernel], stream: int) -> None:
    """Raises unless a kernel knows its place in the grid, gets its arguments, and obeys its gate."""
    try:
        is_right = _runs_right(driver, kernel_for, stream)
    except DeviceError as error:
        raise _refusal(driver, error.headline) from error
    if not is_right:
        raise _refusal(driver, "a trivial kernel gave a wrong result")


def _refusal(driver: Driver, cause: str) -> DeviceError:
    return DeviceError(
        f"this driver does not run OpenCL kernels on the CUDA memory of {driver.name}: {cause}",
        advice="Copy the arrays to the host. kgen.to_device() then keeps them on the GPU as OpenCL arrays.",
    )


def _runs_right(driver: Driver, kernel_for: Callable[[Launch, bool], CudaKernel], stream: int) -> bool:
    sizes = tuple(groups * items for groups, items in zip(_GROUPS, _GROUP))
    source = files("kgen").joinpath("templates/cuda_probe.cl").read_text(encoding="utf-8")
    arguments = Argument("buffer", 0), Argument("offset", 0), Argument("scalar", 0)
    launch = Launch("probe", source, {}, sizes, _GROUP, arguments)
    wanted = _expected(sizes)
    flag, report = driver.pinned_word(), driver.pinned_word()
    gate = ctypes.addressof(flag), ctypes.addressof(report), _NUMBER
    address = driver.allocate(wanted.nbytes)

    def written(is_gated: bool) -> np.ndarray:
        found = np.zeros_like(wanted)
        driver.copy(address, found.ctypes.data, found.nbytes, stream)
        scalars = [np.uint16(_SCALAR).tobytes()]
        kernel_for(launch, is_gated).enqueue(stream, geometry_of(launch), [address], scalars, gate if is_gated else ())
        driver.copy(found.ctypes.data, address, found.nbytes, stream)
        driver.finish(stream)
        return found

    is_right = np.array_equal(written(False), wanted) and np.array_equal(written(True), wanted) and not report.value
    flag.value = 1
    is_right = is_right and not written(True).any() and report.value == _NUMBER
    driver.free(address)
    return is_right


def _expected(sizes: tuple[int, ...]) -> np.ndarray:
    """What templates/cuda_probe.cl writes."""
    z, y, x = np.indices(sizes[::-1])
    groups = [place // items for place, items in zip((x, y, z), _GROUP)]
    return np.stack(np.broadcast_arrays(*groups, *sizes, _SCALAR), -1).astype(np.int32)
