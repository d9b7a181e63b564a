"""`x[mask]`, for a mask that is traced."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from kgen import Tensor
from kgen.frontend.numpy_functions import data_dependent
from kgen.ir.equality import are_same
from kgen.numpy_api.dispatch import array, stored

#: The reductions that have a value where the mask picks nothing.
_REDUCTIONS: dict[str, Any] = {"sum": np.sum, "prod": np.prod, "mean": np.mean, "any": np.any, "all": np.all}
_ADVICE = "Keep the shape, as np.where(mask, x, 0) and x.max(where=mask, initial=-np.inf) do."


class Selection(np.lib.mixins.NDArrayOperatorsMixin):
    """Elements whose number depends on data. They can be computed with, reduced, and assigned under an equal mask."""

    _is_selection = True

    def __init__(self, whole: Tensor, mask: Tensor, axis: int) -> None:
        """The mask covers the axes of `whole` from `axis` on."""
        self._whole, self._mask, self._axis = whole, mask.copy(), axis
        self._trailing = whole.ndim - axis - mask.ndim

    def whole_for(self, mask: Any, axis: int, rank: int) -> Tensor:
        """The tensor that this is a selection of, if it is by the given mask."""
        if not (isinstance(mask, Tensor) and are_same(mask.variable.state(), self._mask.variable.state())):
            raise data_dependent("a selection by another mask", "Name the mask, as in `m = x > 0; y[m] = x[m]`.")
        if (axis, rank) != (self._axis, self._whole.ndim):
            raise data_dependent("broadcasting one selection by a mask to another", _ADVICE)
        return self._whole

    def astype(self, dtype: Any) -> Selection:
        return Selection(self._whole.astype(dtype), self._mask, self._axis)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        is_update = options.keys() == {"out"} and options["out"][0] is self
        if method != "__call__" or ufunc.signature or ufunc.nout > 1 or (options and not is_update):
            self._refuse()
        result = ufunc(*map(self._unselected, operands))
        if not is_update:
            return Selection(result, self._mask, self._axis)
        stored(result, self._whole, f"np.{ufunc.__name__}")
        return self

    def _unselected(self, operand: Any) -> Any:
        if isinstance(operand, Selection):
            return operand.whole_for(self._mask, self._axis, self._whole.ndim)
        if array(operand).ndim > self._trailing:
            self._refuse()
        return operand

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function in (np.where, np.clip) and len(args) == 3 and not kwargs:
            return Selection(function(*map(self._unselected, args)), self._mask, self._axis)
        if function not in _REDUCTIONS.values() or not 1 <= len(args) <= 2 or kwargs.keys() - {"axis", "dtype"}:
            self._refuse()
        options = dict(zip(["axis"], args[1:]), **kwargs)
        if (axis := options.get("axis")) is not None:
            if axis not in (self._axis, -1 - self._trailing):
                self._refuse()
            options["axis"] = tuple(range(self._axis, self._axis + self._mask.ndim))
        return function(self._whole, where=self._mask[(..., *[None] * self._trailing)], **options)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise data_dependent("this use of x[mask]", _ADVICE)

    __array__ = __len__ = __getitem__ = __setitem__ = __bool__ = _refuse

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name not in _REDUCTIONS:
            self._refuse()
        return lambda *args, **kwargs: _REDUCTIONS[name](self, *args, **kwargs)
