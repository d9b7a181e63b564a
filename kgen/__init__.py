"""kgen: write an operator as an index map, and get a proved, vectorized OpenCL kernel."""

import importlib as _importlib
import math as _math
import typing as _typing

from kgen import viewing as _viewing
from kgen.errors import (
    BoundsError,
    DeviceError,
    DTypeError,
    Error,
    LimitError,
    NotationError,
    RaceError,
    ShapeError,
)
from kgen.program import Launch, Program, Spec
from kgen.runtime import cache_info, devices, set_device, to_device

if _typing.TYPE_CHECKING:
    from kgen import ops
    from kgen.language import *  # noqa: F403

inf, nan, pi = _math.inf, _math.nan, _math.pi

__version__ = "0.1.0"
__all__ = [
    "BoundsError", "DTypeError", "DeviceError", "Error", "Launch", "LimitError", "NotationError", "Op", "Program",
    "Quantized", "RaceError", "ShapeError", "Size", "Spec", "Tensor", "Value", "abs", "arccos", "arccosh", "arcsin",
    "arcsinh", "arctan", "arctan2", "arctanh", "bitcast", "bitwise_count", "cache_info", "cast", "cbrt", "ceil", "clip",
    "constant", "copysign", "cos", "cosh", "detach", "devices", "erf", "erfc", "exp", "exp2", "expm1", "floor", "fmax",
    "fmin", "fmod", "hypot", "indices", "inf", "isfinite", "isinf", "isnan", "leading_zeros", "load", "log", "log1p",
    "log2", "log10", "logaddexp", "max", "maximum", "min", "minimum", "nan", "op", "ops", "pi", "rint", "round_away",
    "rsqrt", "saturate", "set_device", "sign", "signbit", "sin", "sinh", "sqrt", "stored", "tan", "tanh", "tensor",
    "to_device", "trunc", "when", "where", "with_gradient",
]  # fmt: skip


if not _typing.TYPE_CHECKING:  # With this in sight, type checkers would take any misspelt name.

    def __getattr__(name: str) -> object:
        """Loads the compiler at the first use of one of its names, as it takes far longer to import than the rest."""
        if name not in __all__:
            raise AttributeError(f"module 'kgen' has no attribute {name!r}")
        if name == "ops":
            return _importlib.import_module("kgen.ops")
        globals()[name] = value = getattr(_importlib.import_module("kgen.language"), name)
        return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext kgen` runs: it adds `%%kgen`, and shows kgen's errors without a traceback."""
    _viewing.view("magics", "%load_ext kgen").load(shell)


def unload_ipython_extension(shell: object) -> None:
    _viewing.view("magics", "%unload_ext kgen").unload(shell)
