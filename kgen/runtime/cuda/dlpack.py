"""The CUDA arrays of other libraries, such as JAX, through DLPack and the array API."""

from __future__ import annotations

import ctypes
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

from kgen import dtypes
from kgen.errors import DTypeError
from kgen.program import Layout, Spec
from kgen.runtime.cuda.libraries import CUPY, PYTORCH
from kgen.runtime.cuda.views import CudaView, Library

#: DLPack's numbers for CUDA's device memory and its managed memory.
CUDA_MEMORY = (2, 13)
#: The legacy default stream has this number in both DLPack and CUDA.
_STREAM = 1
#: The flags for an array that is read-only, and for one that is a copy.
_NOT_WRITEABLE = 0b11
_TYPES = {0: "int{}", 1: "uint{}", 2: "float{}", 4: "bfloat{}", 5: "complex{}", 6: "bool"}
_TYPES |= {10: "float8_e4m3fn", 12: "float8_e5m2"}

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _VersionedTensor(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("manager", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("tensor", _Tensor),
    )


class DlpackLibrary(Library):
    """The library of one class of array. The owner of a view is the array, with the capsule that keeps its memory."""

    is_synchronous = True

    def __init__(self, kind: type) -> None:
        self._kind = kind

    def lead(self) -> Library:
        if hasattr(self._kind, "__array_namespace__"):
            return self
        for module, library in (("torch", PYTORCH), ("cupy", CUPY)):
            if module in sys.modules:
                return library
        raise DTypeError(
            f"a {self._kind.__name__} has no array namespace in which to make results",
            advice="Import torch or cupy, and the results are their arrays.",
        )

    def view(self, array: Any, name: str) -> CudaView:
        try:
            capsule = array.__dlpack__(stream=_STREAM, max_version=(1, 0))
        except TypeError:  # It is older than DLPack 1.0.
            capsule = array.__dlpack__(stream=_STREAM)
        kind = _capsule_name(capsule)
        if kind == b"dltensor_versioned":
            versioned = _VersionedTensor.from_address(_capsule_pointer(capsule, kind))
            tensor, is_writeable = versioned.tensor, not versioned.flags & _NOT_WRITEABLE
        else:  # It has no way to say that it may be written.
            tensor, is_writeable = _Tensor.from_address(_capsule_pointer(capsule, kind)), False
        if tensor.lanes != 1 or tensor.code not in _TYPES:
            raise DTypeError(f"kgen has no element type for `{name}`, whose DLPack type code is {tensor.code}")
        dtype = dtypes.resolve(_TYPES[tensor.code].format(tensor.bits))
        shape = tuple(tensor.shape[: tensor.ndim])
        steps = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else Layout.dense(shape).strides
        address = tensor.data + tensor.byte_offset
        return CudaView(self, (array, capsule), tensor.device_id, address, shape, steps, dtype, is_writeable)

    def stream(self, ordinal: int) -> int:
        return _STREAM

    def maker(self, spec: Spec, like: CudaView) -> Callable[[], tuple[Any, int]]:
        array = like.owner[0]
        namespace, device = array.__array_namespace__(), array.device
        dense = Layout.dense(spec.shape).strides

        def make() -> tuple[Any, int]:
            made = namespace.empty(spec.shape, dtype=getattr(namespace, spec.dtype.name, spec.dtype), device=device)
            view = self.view(made, "a result")
            is_dense = all(step == wanted or extent < 2 for step, wanted, extent in zip(view.steps, dense, spec.shape))
            if view.dtype != spec.dtype or (spec.nbytes and not is_dense):
                raise DTypeError(f"{namespace.__name__} does not make the dense {spec.dtype.name} array for a result")
            return made, view.address

        return make


library_of: Callable[[type], DlpackLibrary] = cache(DlpackLibrary)
