"""The functions that a traced op is written with. Each works on elements, and on whole tensors with broadcasting."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from typing import Any

import numpy as np

from kgen import dtypes
from kgen.bind import Variable, as_extent
from kgen.derivatives import refuse_derivatives
from kgen.errors import DTypeError, NotationError, ShapeError
from kgen.frontend.host_arrays import as_numpy
from kgen.frontend.trace import current
from kgen.frontend.traced import LoneIndex, Tensor, Value, as_expr, as_tensor, combine
from kgen.ir import build, composites, index


def _extent(value: Any, what: str) -> int:
    try:
        extent = as_extent(value)
    except TypeError:
        raise ShapeError(f"{what} must be an integer, not {value!r}") from None
    if extent < 0:
        raise ShapeError(f"{what} is {extent}; it cannot be negative")
    return extent


def indices(names: str | Sequence[int] = "", /, **extents: int) -> Any:
    """New indices: `indices("y x")` with inferred ranges, `indices(dy=2, dx=2)`, or `indices(shape)`, one per axis."""
    if not isinstance(names, str):
        if extents or not isinstance(names, Sequence):
            raise NotationError("indices() takes names, keywords or one shape")
        return tuple(Value(index(f"i{n}", _extent(extent, f"extent {n}"))) for n, extent in enumerate(names))
    made = [index(name) for name in names.replace(",", " ").split()]
    made += [index(name, _extent(extent, f"the range of `{name}`")) for name, extent in extents.items()]
    return LoneIndex(made[0]) if len(made) == 1 else tuple(map(Value, made))


def tensor(shape: Any = None, dtype: Any = None, fill: Any = 0, name: str = "out") -> Tensor:
    """A new tensor for statements to write. Whatever is not given is inferred, and unwritten elements hold `fill`."""
    current()
    if shape is not None:
        shape = tuple(_extent(n, "an extent of shape") for n in (shape if isinstance(shape, Sequence) else [shape]))
    return Tensor(Variable(name, shape, None if dtype is None else dtypes.resolve(dtype), _fill(fill)))


def _fill(fill: Any) -> Any:
    expr = as_expr(fill, "fill")
    if not expr.uniform:
        raise DTypeError("fill must be a number, not an index or an element")
    return expr


def constant(values: Any, dtype: Any = None) -> Tensor:
    """A tensor of fixed values, such as a table, for use inside an op."""
    refuse_derivatives(values, "values")
    values = as_numpy(values)
    try:
        array = np.asarray(values, None if dtype is None else dtypes.resolve(dtype))
    except (TypeError, ValueError, OverflowError) as error:
        raise DTypeError(f"these values do not make a tensor: {error}") from None
    return as_tensor(array).copy()


@contextmanager
def when(condition: Any) -> Iterator[None]:
    """Statements inside `with kgen.when(c):` write only where c holds."""
    trace = current()
    trace.flush()
    guards = trace.guards
    guards.append(build.truth(as_expr(condition, "a condition")))
    try:
        yield
        trace.flush()
    finally:
        guards.pop()


def where(condition: Any, a: Any, b: Any) -> Any:
    """`a` where the condition holds, else `b`. Only the branch taken is read."""
    return combine(build.where, condition, a, b)


def clip(x: Any, low: Any, high: Any) -> Any:
    """`x` held between two bounds, either of which may be None. NaN is passed on."""
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def minimum(a: Any, b: Any, *more: Any) -> Any:
    """The least of the arguments. NaN is passed on."""
    return reduce(partial(combine, partial(build.apply, "min")), (b, *more), a)


def maximum(a: Any, b: Any, *more: Any) -> Any:
    """The greatest of the arguments. NaN is passed on."""
    return reduce(partial(combine, partial(build.apply, "max")), (b, *more), a)


def cast(x: Any, dtype: Any) -> Any:
    """`x` as another type, as `astype` gives it; this takes plain numbers too."""
    return combine(lambda value: build.cast(value, dtypes.resolve(dtype)), x)


def saturate(x: Any, dtype: Any) -> Any:
    """`x` as another type, stopping at the ends of that type instead of wrapping."""
    return combine(lambda value: build.saturate(value, dtypes.resolve(dtype)), x)


def bitcast(x: Any, dtype: Any) -> Any:
    """The bits of `x` as another type of the same size."""
    return combine(lambda value: build.bitcast(value, dtypes.resolve(dtype)), x)


def _elementwise(op: str, summary: str) -> Callable[[Any], Any]:
    def function(x: Any) -> Any:
        return combine(partial(composites.call, op), x)

    return _named(function, op, summary)


def _pairwise(op: str, summary: str) -> Callable[[Any, Any], Any]:
    def function(a: Any, b: Any) -> Any:
        return combine(partial(composites.call, op), a, b)

    return _named(function, op, summary)


def _named(function: Callable[..., Any], name: str, summary: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return function


abs = _elementwise("abs", "The absolute value.")
sign = _elementwise("sign", "-1, 0 or 1, as x is negative, zero or positive. NaN is passed on.")
floor = _elementwise("floor", "Rounds down.")
ceil = _elementwise("ceil", "Rounds up.")
trunc = _elementwise("trunc", "Rounds towards zero.")
rint = _elementwise("rint", "Rounds to the nearest whole number, ties to even.")
round_away = _elementwise("round_away", "Rounds to the nearest whole number, ties away from zero.")
sqrt = _elementwise("sqrt", "The square root.")
rsqrt = _elementwise("rsqrt", "1 / sqrt(x).")
cbrt = _elementwise("cbrt", "The cube root.")
exp = _elementwise("exp", "e to the power x.")
exp2 = _elementwise("exp2", "2 to the power x.")
expm1 = _elementwise("expm1", "exp(x) - 1, accurate for small x.")
log = _elementwise("log", "The natural logarithm.")
log2 = _elementwise("log2", "The logarithm to base 2.")
log10 = _elementwise("log10", "The logarithm to base 10.")
log1p = _elementwise("log1p", "log(1 + x), accurate for small x.")
erf = _elementwise("erf", "The error function.")
erfc = _elementwise("erfc", "1 - erf(x), accurate for large x.")
sin = _elementwise("sin", "The sine of an angle in radians.")
cos = _elementwise("cos", "The cosine of an angle in radians.")
tan = _elementwise("tan", "The tangent of an angle in radians.")
arcsin = _elementwise("arcsin", "The inverse sine, in radians.")
arccos = _elementwise("arccos", "The inverse cosine, in radians.")
arctan = _elementwise("arctan", "The inverse tangent, in radians.")
sinh = _elementwise("sinh", "The hyperbolic sine.")
cosh = _elementwise("cosh", "The hyperbolic cosine.")
tanh = _elementwise("tanh", "The hyperbolic tangent.")
arcsinh = _elementwise("arcsinh", "The inverse hyperbolic sine.")
arccosh = _elementwise("arccosh", "The inverse hyperbolic cosine.")
arctanh = _elementwise("arctanh", "The inverse hyperbolic tangent.")
isnan = _elementwise("isnan", "Whether x is NaN.")
isinf = _elementwise("isinf", "Whether x is infinite.")
isfinite = _elementwise("isfinite", "Whether x is neither infinite nor NaN.")
signbit = _elementwise("signbit", "Whether the sign bit is set, as it is in -0.0.")
bitwise_count = _elementwise("bitwise_count", "The number of bits that are set in abs(x), as a uint8.")
leading_zeros = _elementwise("leading_zeros", "The number of bits above the highest that is set, as a uint8.")
arctan2 = _pairwise("arctan2", "The angle in radians, from -pi to pi, of the point with y = a and x = b.")
hypot = _pairwise("hypot", "sqrt(a*a + b*b), with no overflow on the way.")
copysign = _pairwise("copysign", "The magnitude of a with the sign of b.")
fmod = _pairwise("fmod", "The remainder of a / b, with the sign of a.")
fmin = _pairwise("fmin", "The lesser of two numbers. NaN is ignored.")
fmax = _pairwise("fmax", "The greater of two numbers. NaN is ignored.")
logaddexp = _pairwise("logaddexp", "log(exp(a) + exp(b)), with no overflow on the way.")
