"""How a stand-in for a number answers Python."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from kgen.callers import is_asked_by_user
from kgen.errors import NotationError
from kgen.frontend.trace import ACTIVE, NeedsValue, Trace, current, outlived
from kgen.ir import Const, Expr, Scalar, walk

_PYTHON_TYPES = {"b": bool, "i": int, "f": float, "c": complex}


def _of_number(function: Any) -> Callable[..., Any]:
    return lambda self, *args: function(self._number(), *args)


def array_attribute(get: Callable[[Any], Any]) -> Any:
    """A property that a stand-in for a Python number hides from the op, as the number itself has none such."""

    def getter(self: Any) -> Any:
        if self._is_number and self._source.weak and is_asked_by_user():
            raise AttributeError
        return get(self)

    return property(getter)


class NumberProtocol:
    """Python's protocols for numbers. A run-time scalar whose value is asked for is traced again as a constant."""

    _source: Expr | Callable[[], Expr]
    _trace: Trace | None
    _tensor_with: Callable[[str], Any]

    @property
    def _is_number(self) -> bool:
        """Whether this is one number for the whole call, rather than an index or an element."""
        return isinstance(self._source, Expr) and self._source.uniform

    @property
    def _plain_type(self) -> type:
        assert isinstance(self._source, Expr)
        dtype = self._source.dtype
        return _PYTHON_TYPES[dtype.kind] if self._source.weak else dtype.type

    def _require_current(self) -> None:
        if self._trace is not ACTIVE.get() and self._is_number and not isinstance(self._source, Const):
            raise outlived("a run-time scalar")

    def _number(self) -> Any:
        expr = self._source
        if isinstance(expr, Const):
            return expr.value
        if not (isinstance(expr, Expr) and expr.uniform):
            advice = "Use kgen's functions, such as kgen.exp(), and bring an array in with kgen.constant()."
            raise NotationError("an index or an element is not a Python number while the op is traced", advice=advice)
        self._require_current()
        current().needed.update(node.name for node in walk(expr) if isinstance(node, Scalar))
        raise NeedsValue

    __index__, __int__, __float__, __complex__ = map(_of_number, (operator.index, int, float, complex))
    __round__, __trunc__, __floor__, __ceil__ = map(_of_number, (round, math.trunc, math.floor, math.ceil))

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self._number(), dtype)

    def __hash__(self) -> int:
        return hash(self._number()) if self._is_number else object.__hash__(self)

    @property
    def _prints_as_number(self) -> bool:
        return self._is_number and ACTIVE.get() is self._trace

    def __repr__(self) -> str:
        return repr(self._number()) if self._prints_as_number else f"<kgen.Value {self.dtype.name}>"

    def __str__(self) -> str:
        return str(self._number()) if self._prints_as_number else repr(self)

    def __format__(self, spec: str) -> str:
        return format(self._number(), spec) if spec or self._prints_as_number else repr(self)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance(gain, float)` has to lead an op down the same path as the plain number does."""
        return self._plain_type if self._is_number and is_asked_by_user() else type(self)

    def __getattr__(self, name: str) -> Any:
        """The plain number's own attributes, such as `is_integer`, or those of the tensor that a value stands for."""
        if not name.startswith("_") and self._is_number and is_asked_by_user():
            return getattr(self._number() if hasattr(self._plain_type, name) else self._plain_type(), name)
        if not name.startswith("_") and not self._is_number and (tensor := self._tensor_with(name)) is not None:
            return getattr(tensor, name)
        raise AttributeError(f"a kgen.Value has no attribute `{name}`")
