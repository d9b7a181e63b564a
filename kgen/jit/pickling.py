"""Pickles an op as its definition and options. What was traced and built stays behind."""

from __future__ import annotations

import importlib
import pickle
import sys
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

import cloudpickle

from kgen import runtime
from kgen.frontend import PythonFunction
from kgen.jit.bindings import Bindings
from kgen.options import Options

_BY_VALUE = ContextVar("by_value", default=False)


def portable(options: Options) -> Options:
    """The options, with a device's name in place of a pyopencl object, which means nothing to another process."""
    if options.device is None or isinstance(options.device, str | int):
        return options
    return replace(options, device=runtime.resolve_device(options.device).name.strip())


def reduced(op: Any) -> tuple[Any, ...]:
    options = portable(op.options)
    if isinstance(op.definition, PythonFunction):
        function = op.definition.function
        module, name = getattr(function, "__module__", None), getattr(function, "__qualname__", "")
        # The decorator has given the function's name to the op, so pickle could not find the function itself.
        found = _look_up(sys.modules.get(module or ""), name)
        if module != "__main__" and getattr(found, "definition", None) is op.definition:
            return _imported, (module, name, options)
        if not _BY_VALUE.get():
            token = _BY_VALUE.set(True)
            try:
                return pickle.loads, (cloudpickle.dumps(op),)
            finally:
                _BY_VALUE.reset(token)
    return object.__new__, (type(op),), vars(op) | {"options": options, "_bindings": Bindings()}


def _look_up(place: Any, name: str) -> Any:
    for part in name.split("."):
        place = getattr(place, part, None)
    return place


def _imported(module: str, name: str, options: Options) -> Any:
    op = _look_up(importlib.import_module(module), name)
    if op is None:
        raise pickle.UnpicklingError(f"the module {module} has no op named {name}")
    return op if op.options == options else op.with_options(**vars(options))
