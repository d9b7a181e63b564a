"""kgen: write an operator as an index map, and get a proved, vectorized OpenCL kernel."""

from kgen import viewing as _viewing
from kgen.bind import Size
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
from kgen.frontend import Tensor, Value
from kgen.frontend.vocabulary import (
    abs,
    bitcast,
    cast,
    ceil,
    clip,
    constant,
    cos,
    erf,
    exp,
    floor,
    indices,
    isinf,
    isnan,
    log,
    maximum,
    minimum,
    rint,
    round_away,
    saturate,
    sin,
    sqrt,
    tanh,
    tensor,
    trunc,
    when,
    where,
)
from kgen.jit import Op, Quantized, load, op
from kgen.program import Launch, Program, Spec
from kgen.runtime import cache_info, devices, set_device, to_device

max, min = maximum, minimum
inf, nan = float("inf"), float("nan")

from kgen import ops  # noqa: E402  The operators are written with the names above.

__version__ = "0.1.0"
__all__ = [
    "BoundsError", "DTypeError", "DeviceError", "Error", "Launch", "LimitError", "NotationError", "Op", "Program",
    "Quantized", "RaceError", "ShapeError", "Size", "Spec", "Tensor", "Value", "abs", "bitcast", "cache_info", "cast",
    "ceil", "clip", "constant", "cos", "devices", "erf", "exp", "floor", "indices", "inf", "isinf", "isnan", "load",
    "log", "max", "maximum", "min", "minimum", "nan", "op", "ops", "rint", "round_away", "saturate", "set_device",
    "sin", "sqrt", "tanh", "tensor", "to_device", "trunc", "when", "where",
]  # fmt: skip


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext kgen` runs: it adds `%%kgen`, and shows kgen's errors without a traceback."""
    _viewing.view("magics", "%load_ext kgen").load(shell)


def unload_ipython_extension(shell: object) -> None:
    _viewing.view("magics", "%unload_ext kgen").unload(shell)
