"""Tells CUDA arrays from others, but for PyTorch's, which `foreign` does."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from kgen.derivatives import is_torch
from kgen.runtime.cuda.dlpack import CUDA_MEMORY, library_of
from kgen.runtime.cuda.libraries import CUPY
from kgen.runtime.cuda.views import CudaView


def is_cupy(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def is_cuda_array(value: Any) -> bool:
    if isinstance(value, np.ndarray) or not hasattr(type(value), "__dlpack_device__") or is_torch(value):
        return False
    try:
        return is_cupy(value) or value.__dlpack_device__()[0] in CUDA_MEMORY
    except (TypeError, ValueError, RuntimeError, BufferError):  # It is a tracer's, or lies on several devices.
        return False


def cuda_view(array: Any, name: str) -> CudaView:
    return (CUPY if is_cupy(array) else library_of(type(array))).view(array, name)
