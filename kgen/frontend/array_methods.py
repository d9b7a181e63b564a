"""The methods and attributes that a traced tensor shares with a NumPy array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from kgen.errors import ShapeError
from kgen.frontend.numpy_functions import call_function, numpy_api, untraceable

if TYPE_CHECKING:
    from kgen.frontend.traced import Tensor


def _method(function: Any) -> Callable[..., Any]:
    """The method that is a function of NumPy's, with the tensor as its first argument."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return call_function(function, (self, *args), kwargs)

    method.__name__, method.__doc__ = function.__name__, f"As `np.{function.__name__}`."
    return method


def _refused(what: str, advice: str) -> Callable[..., NoReturn]:
    def method(*_: Any, **__: Any) -> NoReturn:
        raise untraceable(what, advice)

    return method


def _needs_data(what: str) -> Callable[..., NoReturn]:
    return _refused(what, "A tensor has no values while the op is traced. Compute with it, or return it.")


class Extreme:
    """`x.max` or `x.min`: called, it is NumPy's method, and subscripted, the target of a statement."""

    def __init__(self, tensor: Tensor, reduction: str) -> None:
        self.tensor, self.reduction = tensor, reduction

    def __setitem__(self, key: Any, value: Any) -> None:
        self.tensor._write(key, value, self.reduction)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return getattr(np, self.reduction)(self.tensor, *args, **kwargs)


class ArrayMethods:
    """All that follows from a tensor's shape, type, subscripts and NumPy's functions."""

    sum, prod, mean, var, std = map(_method, (np.sum, np.prod, np.mean, np.var, np.std))
    any, all, argmax, argmin = map(_method, (np.any, np.all, np.argmax, np.argmin))
    cumsum, cumprod, clip, round = map(_method, (np.cumsum, np.cumprod, np.clip, np.round))
    ravel, squeeze, swapaxes, repeat = map(_method, (np.ravel, np.squeeze, np.swapaxes, np.repeat))
    take, dot, diagonal, trace = map(_method, (np.take, np.dot, np.diagonal, np.trace))
    real, mT = property(_method(np.real)), property(_method(np.matrix_transpose))
    # These have no traced form, and are refused by name.
    sort, argsort, partition, argpartition = map(_method, (np.sort, np.argsort, np.partition, np.argpartition))
    nonzero, searchsorted, put, choose = map(_method, (np.nonzero, np.searchsorted, np.put, np.choose))
    item, tolist, tobytes = map(_needs_data, ("x.item()", "x.tolist()", "x.tobytes()"))
    __float__, __int__ = map(_needs_data, ("float() of a tensor", "int() of a tensor"))
    __round__ = _refused("round() of a tensor", "Use np.round(x).")

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        advice = (
            "Use the tensor itself for np.asarray(x), x.astype(t) for np.float32(x), np.stack for np.array([x, y]), "
            "and kgen.constant(table)[x] for table[x]. To fill a new array, make it with np.zeros(..., like=x)."
        )
        raise untraceable("making a NumPy array of a tensor", advice)

    def __len__(self: Any) -> int:
        if not self.shape:
            raise ShapeError("a rank-0 tensor has no length")
        return self.shape[0]

    def __iter__(self: Any) -> Iterator[Tensor]:
        return (self[row] for row in range(len(self)))

    def __matmul__(self: Any, other: Any) -> Tensor:
        return np.matmul(self, other)

    def __rmatmul__(self: Any, other: Any) -> Tensor:
        return np.matmul(other, self)

    def __imatmul__(self: Any, other: Any) -> Tensor:
        return np.matmul(self, other, out=self)

    @property
    def ndim(self: Any) -> int:
        return len(self.shape)

    @property
    def size(self: Any) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self: Any) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self: Any) -> int:
        return self.size * self.itemsize

    @property
    def T(self: Any) -> Tensor:
        return self.transpose()

    @property
    def max(self: Any) -> Extreme:
        """`x.max(axis)` is the greatest, and `out.max[i] = v` keeps the greatest."""
        return Extreme(self, "max")

    @property
    def min(self: Any) -> Extreme:
        """`x.min(axis)` is the least, and `out.min[i] = v` keeps the least."""
        return Extreme(self, "min")

    def conj(self: Any) -> Tensor:
        return np.conjugate(self)

    def flatten(self: Any, order: str = "C") -> Tensor:
        return self.ravel(order).copy()

    def fill(self: Any, value: Any) -> None:
        np.copyto(self, np.full_like(self, value))

    def view(self: Any, dtype: Any = None, *extents: Any) -> Tensor:
        """The same bits as another type."""
        return numpy_api().elementwise.view(self, (dtype, *extents) if extents else dtype)
