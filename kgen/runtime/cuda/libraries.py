"""PyTorch's and CuPy's CUDA arrays. A library is only used if it is already loaded."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from kgen import dtypes
from kgen.errors import DTypeError
from kgen.program import Spec
from kgen.runtime.cuda.views import CudaView, Library

_resolved = cache(dtypes.resolve)


class _PyTorch(Library):
    def view(self, tensor: Any) -> CudaView:
        is_lazy = tensor.is_conj() or tensor.is_neg()
        if is_lazy:  # This is a copy, so a write to it would be lost.
            tensor = tensor.detach().resolve_conj().resolve_neg()
        shape, dtype = tuple(tensor.shape), _resolved(tensor.dtype)
        return CudaView(
            self, tensor, tensor.get_device(), tensor.data_ptr(), shape, tensor.stride(), dtype, not is_lazy
        )

    def stream(self, ordinal: int) -> int:
        # The public `torch.cuda.current_stream` takes longer than a launch.
        return sys.modules["torch"]._C._cuda_getCurrentRawStream(ordinal)

    def maker(self, spec: Spec, like: CudaView) -> Callable[[], tuple[Any, int]]:
        torch = sys.modules["torch"]
        shape, dtype, device = spec.shape, getattr(torch, spec.dtype.name), torch.device("cuda", like.ordinal)
        strides = torch.empty(shape, dtype=dtype, device="meta").stride()

        def make() -> tuple[Any, int]:
            tensor = torch.empty_strided(shape, strides, dtype=dtype, device=device)  # It is quicker than `empty`.
            return tensor, tensor.data_ptr()

        return make

    def note_written(self, array: Any) -> None:
        sys.modules["torch"].autograd.graph.increment_version(array.owner if type(array) is CudaView else array)


class _CuPy(Library):
    def __init__(self) -> None:
        self._captured: list[Any] = []

    def view(self, array: Any, name: str) -> CudaView:
        size, address = array.itemsize, array.data.ptr
        steps = tuple([stride // size for stride in array.strides])
        is_whole = all(stride % size == 0 or extent < 2 for stride, extent in zip(array.strides, array.shape))
        if not is_whole:
            raise misaligned(name)
        return CudaView(self, array, array.device.id, address, array.shape, steps, _resolved(array.dtype), True)

    def stream(self, ordinal: int) -> int:
        return sys.modules["cupy"].cuda.get_current_stream(ordinal).ptr

    def maker(self, spec: Spec, like: CudaView) -> Callable[[], tuple[Any, int]]:
        cupy, ordinal = sys.modules["cupy"], like.ordinal

        def make() -> tuple[Any, int]:
            with cupy.cuda.Device(ordinal):
                array = cupy.empty(spec.shape, spec.dtype)
            return array, array.data.ptr

        return make

    def note_captured(self, temporary: Any) -> None:
        self._captured.append(temporary)  # CuPy's pool knows nothing of graphs, and would hand the memory out again.


def misaligned(name: str) -> DTypeError:
    return DTypeError(
        f"the elements of `{name}` are not at multiples of their size in CUDA memory", advice="Pass a copy."
    )


PYTORCH, CUPY = _PyTorch(), _CuPy()
