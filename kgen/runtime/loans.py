"""Arrays that other objects hand out, and whether an update of one reaches its object."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from kgen.errors import DTypeError
from kgen.runtime.hostmemory import WRITEABLE, address_of, interface, lineage


class _Loan:
    """The base of a borrowed array. It remembers the lender until that is known to hand out its own memory."""

    def __init__(self, array: np.ndarray, lender: Any, convert: Callable[[Any], np.ndarray]) -> None:
        self.base, self.lender, self.convert = array, lender, convert
        layout = array.shape, array.strides, array.itemsize
        self.__array_interface__ = interface(address_of(array), *layout, writeable=bool(array.flags.num & WRITEABLE))

    def is_copy(self) -> bool:
        """An object may say so. If not, it gives itself away by handing out other memory the second time."""
        try:
            with contextlib.suppress(AttributeError, TypeError):
                self.lender.__array__(copy=False)
        except (ValueError, RuntimeError):
            return True
        return address_of(self.convert(self.lender)) != address_of(self.base)


def borrow(lender: Any, convert: Callable[[Any], np.ndarray]) -> np.ndarray:
    """The array that `convert` gives. Whether it is a copy is dear to find out, so that waits for an update."""
    array = convert(lender)
    if array.dtype.kind in "OSUT" or not array.size:
        return array
    return np.asarray(_Loan(array, lender, convert)).view(array.dtype)


def refuse_copy(array: Any, name: str, is_returned: bool) -> None:
    """Raises if an update of `array` would be lost. Lists and numbers stand for new arrays, which an op may return."""
    if not isinstance(array, np.ndarray) or array.base is None:
        return
    for loan in lineage(array):
        if isinstance(loan, _Loan) and loan.lender is not None:
            is_literal = isinstance(loan.lender, list | tuple | range | int | float | complex | np.generic)
            if not (is_literal and is_returned) and loan.is_copy():
                raise DTypeError(
                    f"`{name}` is updated in place, but a {type(loan.lender).__name__} only hands out copies",
                    advice="Pass a NumPy array of its values, and store that back afterwards.",
                )
            loan.lender = None
