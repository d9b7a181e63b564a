"""Sorts code and values by whether their behaviour can change between two calls."""

from __future__ import annotations

import decimal
import fractions
import operator
import re
import sys
import sysconfig
import types
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

import numpy as np

from kgen import dtypes

#: Packages whose functions depend on their arguments alone, apart from those in the next two lists.
_PURE_PACKAGES = frozenset({
    "_abc", "_bisect", "_collections", "_collections_abc", "_functools", "_heapq", "_operator", "_struct", "abc",
    "bisect", "builtins", "cmath", "collections", "contextlib", "copy", "dataclasses", "einops", "enum",
    "fractions", "functools", "heapq", "itertools", "json", "kgen", "logging", "math", "ml_dtypes", "numbers",
    "numpy", "operator", "pprint", "re", "reprlib", "statistics", "string", "struct", "textwrap", "types", "typing",
    "warnings", "_warnings",
})  # fmt: skip
_IMPURE_MODULES = ("numpy.random", "numpy.lib._npyio_impl", "numpy.lib.npyio", "numpy.lib.format", "numpy.lib._format")
_IMPURE_NAMES = frozenset({
    "__import__", "eval", "exec", "fromfile", "globals", "input", "locals", "memmap", "open",
})  # fmt: skip
#: The attributes of NumPy, and of PyTorch's tensors, that lead to files or to random numbers.
IMPURE_ATTRIBUTES = {
    "numpy": {"fromfile", "fromregex", "genfromtxt", "lib", "load", "loadtxt", "memmap", "random"},
    "torch": {"bernoulli", "bernoulli_", "cauchy_", "exponential_", "geometric_", "log_normal_", "multinomial",
              "normal_", "random_", "uniform_"},
}  # fmt: skip
#: Parts of other packages that are pure too.
_TORCH_LAYERS = ("batchnorm", "container", "conv", "linear", "module", "normalization", "padding", "pooling")
_PURE_MODULES = (
    *(f"scipy.{name}" for name in ("fft", "linalg", "signal", "special")),
    *(f"torch.nn.modules.{name}" for name in _TORCH_LAYERS),
)
_PURE_CLASSES = ("argparse.Namespace", "torch.Size", "torch.finfo", "torch.iinfo")
_NUMBERS_AND_TEXT = (bool, int, float, complex, str, bytes)
_IMMUTABLE = (
    *_NUMBERS_AND_TEXT, types.NoneType, types.EllipsisType, types.NotImplementedType, range, np.number, np.bool_,
    np.dtype, decimal.Decimal, fractions.Fraction, re.Pattern, operator.itemgetter, operator.attrgetter,
    types.GenericAlias, types.UnionType, types.GetSetDescriptorType, types.MemberDescriptorType,
    types.MethodDescriptorType, types.WrapperDescriptorType,
)  # fmt: skip
_IMMUTABLE_BY_NAME = (
    "_abc._abc_data", "_collections._tuplegetter", "_thread.RLock", "_thread.lock", "builtins.object",
    "collections._tuplegetter", "torch.Size", "torch.device", "torch.dtype",
    *(f"ml_dtypes.{name}" for name in dtypes.EXTRA_FLOATS),
)  # fmt: skip
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def package_of(module: object) -> str:
    """The first part of a `__module__`, which for some classes written in C is not a string."""
    return module.partition(".")[0] if isinstance(module, str) else ""


def is_pure(module: str | None, name: str = "") -> bool:
    """Whether a library's function or class gives the same result whenever it is given the same arguments."""
    if not isinstance(module, str):
        return False
    if package_of(module) not in _PURE_PACKAGES:
        return module.startswith(_PURE_MODULES) or f"{module}.{name}" in _PURE_CLASSES
    return not module.startswith(_IMPURE_MODULES) and name not in _IMPURE_NAMES


def is_installed(namespace: Mapping[str, Any]) -> bool:
    """Whether a module's namespace is that of the standard library or of an installed package."""
    file = namespace.get("__file__")
    if not isinstance(file, str):
        return namespace.get("__name__") in sys.builtin_module_names
    return file.startswith(_STANDARD_LIBRARY) or not {"site-packages", "dist-packages"}.isdisjoint(PurePath(file).parts)


def namespace_of(kind: type) -> Mapping[str, Any]:
    """The globals of the module that defines a class."""
    return getattr(sys.modules.get(kind.__module__), "__dict__", {"__name__": kind.__module__})


def is_native(kind: type) -> bool:
    """Whether a class is written in C, so that its instances may hold more than their attributes show."""
    return not kind.__flags__ & _HEAP_TYPE or bool(kind.__flags__ & _IMMUTABLE_TYPE)


def is_library_class(kind: type) -> bool:
    """Whether a class has no methods or attributes that a user would change."""
    return is_native(kind) or is_pure(kind.__module__)


def is_immutable(value: Any) -> bool:
    """Whether nothing that a trace can learn from a value will ever change."""
    kind = type(value)
    if kind in _NUMBERS_AND_TEXT or value is None or value is sys.stdout or value is sys.stderr:
        return True
    if kind is type:
        return is_pure(value.__module__, value.__name__)
    if kind is np.ufunc:
        return "(vectorized)" not in value.__name__  # np.frompyfunc hides a Python function.
    if issubclass(kind, _IMMUTABLE):
        return is_library_class(kind)
    return f"{kind.__module__}.{kind.__name__}" in _IMMUTABLE_BY_NAME
