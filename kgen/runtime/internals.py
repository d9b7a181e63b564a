"""Every use of pyopencl's private names. Each saves time on a warm call, or avoids a cache on disk that can fail."""

from __future__ import annotations

import importlib
import math
import sys
import threading
from collections.abc import Callable
from typing import Any, TypeVar

import pyopencl as cl
from cachetools import FIFOCache
from pyopencl.array import Array

from kgen.program import Spec

_INVOKER = "pyopencl.invoker"
_MAX_WRAPPERS = 256
_wrappers_lock = threading.RLock()
_Array = TypeVar("_Array", bound=Array)


def is_opencl_object(value: Any) -> bool:
    return type(value).__module__ == "pyopencl._cl"


def bytes_setter(kernel: cl.Kernel) -> Callable[[int, bytes], None]:
    """Sets an argument that is passed by value. `set_arg` takes 10 us to rule out every other type."""
    return kernel._set_arg_buf


def pointer_setter(kernel: cl.Kernel) -> Callable[[int, cl.SVM], None]:
    """Sets an argument to an address. `set_arg` is as slow with one, if the argument before was a buffer."""
    return kernel._set_arg_svm


def unchecked_array(
    kind: type[_Array], queue: cl.CommandQueue, context: cl.Context, spec: Spec, strides: tuple[int, ...], buffer: Any
) -> _Array:
    """An array on `buffer`, made without the constructor's checks."""
    private = {"_fast": True, "_size": math.prod(spec.shape), "_context": context, "_queue": queue}
    return kind(None, spec.shape, spec.dtype, data=buffer, strides=strides, events=[], **private)


def array_maker(model: _Array) -> Callable[[Any, list[cl.Event]], _Array]:
    """Makes arrays like `model` from a buffer and its events. Copying its attributes beats any constructor."""
    kind, attributes, new = type(model), vars(model), object.__new__

    def make(buffer: Any, events: list[cl.Event]) -> _Array:
        array = new(kind)
        array.__dict__ = own = attributes.copy()
        own["base_data"] = buffer
        own["events"] = events
        return array

    return make


def bare_program(*origin: Any) -> Any:
    """A program from a context and source, or from a context, devices and binaries.

    The public type adds a cache that locks and can fail, and turns logs into warnings.
    """
    return cl._cl._Program(*origin)


def build_bare(program: Any, flags: str, device: cl.Device) -> None:
    program._build(flags.encode(), [device])


class _Wrappers(FIFOCache[Any, Any]):
    def store_if_not_present(self, key: Any, value: Any) -> None:
        with _wrappers_lock:
            self.setdefault(key, value)


def keep_wrappers_in_memory() -> None:
    """Keeps the Python wrappers that pyopencl generates for kernels out of its SQLite file in the user's cache folder.

    Making a kernel would fail if that folder is read-only, full or damaged, and generating a wrapper is quick. The file
    is opened when the module is imported. If the user's own code has done that, it is left in use.
    """
    if _INVOKER not in sys.modules and not getattr(cl, "_PYOPENCL_NO_CACHE", True):
        cl._PYOPENCL_NO_CACHE = True
        try:
            vars(importlib.import_module(_INVOKER))["invoker_cache"] = _Wrappers(_MAX_WRAPPERS)
        finally:
            cl._PYOPENCL_NO_CACHE = False
