"""Other libraries' arrays as NumPy views or `CudaView`s. A library is only used if it is already loaded."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

from kgen import dtypes
from kgen.derivatives import is_torch, require_plain
from kgen.errors import DeviceError, DTypeError
from kgen.runtime.cuda.arrays import cuda_view, is_cuda_array
from kgen.runtime.cuda.libraries import PYTORCH
from kgen.runtime.cuda.views import CudaView
from kgen.runtime.forking import stop_at_exit
from kgen.runtime.hostmemory import lineage

# DLPack's numbers for ordinary and for pinned host memory.
_HOST_MEMORY = (1, 3, 11)


def is_dask(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_foreign(value: Any) -> bool:
    """Whether a call with this array returns arrays of its library."""
    return is_torch(value) or is_dask(value) or is_cuda_array(value)


@cache
def _extra_floats() -> frozenset[Any]:
    """PyTorch's types that NumPy has only through ml_dtypes."""
    return frozenset(getattr(sys.modules["torch"], name) for name in dtypes.EXTRA_FLOATS)


def require_reachable(tensor: Any, name: str) -> None:
    """Raises for a tensor on an accelerator other than NVIDIA's, or one that is not a strided array."""
    if not (tensor.is_cpu or (tensor.is_cuda and not sys.modules["torch"].version.hip) or tensor.is_meta):
        raise DeviceError(
            f"`{name}` is a tensor on {tensor.device}, whose memory kgen cannot reach",
            advice=f"Pass {name}.cpu(). To keep data on a GPU between calls, use kgen.to_device({name}.cpu()).",
        )
    if tensor.layout != sys.modules["torch"].strided or tensor.is_nested:
        raise DTypeError(f"`{name}` is not a dense tensor", advice=f"Pass {name}.to_dense(), or pad it.")


def from_torch(tensor: Any, name: str) -> np.ndarray | CudaView:
    stop_at_exit()
    require_reachable(tensor, name)
    require_plain(tensor, name)
    return view_of(tensor, name)


def view_of(tensor: Any, name: str) -> np.ndarray | CudaView:
    """The memory of a dense tensor."""
    if tensor.is_cuda:
        return PYTORCH.view(tensor)
    torch = sys.modules["torch"]
    is_lazy = tensor.is_conj() or tensor.is_neg()
    plain = tensor.detach() if tensor.requires_grad else tensor
    plain = plain.resolve_conj().resolve_neg() if is_lazy else plain
    try:
        if plain.dtype in _extra_floats():
            with torch.inference_mode(False):  # In that mode, the view would not share the tensor's version.
                bits = plain.view(torch.int16 if plain.itemsize == 2 else torch.int8)
                array = bits.numpy().view(dtypes.resolve(plain.dtype))
        else:
            array = plain.numpy()
    except (TypeError, RuntimeError) as error:
        raise DTypeError(f"`{name}`, a tensor of {tensor.dtype}, cannot be made an array: {error}") from error
    if is_lazy:  # This is a copy, so a write to it would be lost.
        array.flags.writeable = False
    return array


def view_for_out(out: Any, known: Mapping[int, Any]) -> Any:
    """What stands for `out=` in a call. `known` has the views of the inputs, by the id of each tensor."""
    if not is_torch(out) and not is_cuda_array(out):
        return out
    if id(out) in known:
        return known[id(out)]
    return from_torch(out, "out") if is_torch(out) else cuda_view(out, "out")


def to_torch(array: np.ndarray) -> Any:
    stop_at_exit()
    torch = sys.modules["torch"]
    if dtypes.is_extra_float(array.dtype):
        return torch.from_numpy(array.view(dtypes.signed(array.itemsize))).view(getattr(torch, array.dtype.name))
    return torch.from_numpy(array)


def note_written(array: np.ndarray) -> None:
    """If the array is a view of a tensor, lets autograd notice that a value which it may have saved is changed."""
    if array.base is not None and is_torch(owner := lineage(array)[-1]):
        sys.modules["torch"].autograd.graph.increment_version(owner)


def from_dlpack(value: Any, name: str) -> np.ndarray:
    if value.__dlpack_device__()[0] not in _HOST_MEMORY:
        raise DeviceError(
            f"`{name}`, a {type(value).__name__}, is in the memory of a device that kgen cannot reach",
            advice="Copy it to the host first. To keep data on a GPU between calls, use kgen.to_device() on the copy.",
        )
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError, TypeError):  # NumPy's DLPack has no bfloat16.
        if not hasattr(value, "__array__"):
            raise
        return np.asarray(value)
