"""Numbers, written short enough for a cell."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgen import dtypes

_LONGEST_INTEGER, _LONGEST_FLOAT, _DIGITS = 7, 5, 3


def brief(value: Any) -> str:
    """The number itself if that is short, or else its first three digits. Nothing for None."""
    if value is None:
        return ""
    if np.iscomplexobj(value):
        imaginary = brief(value.imag)
        return f"{brief(value.real)}{'+' * (imaginary[0] != '-')}{imaginary}j"
    exact = _exact(value)
    if len(exact.lstrip("-")) <= (_LONGEST_INTEGER if exact.lstrip("-").isdigit() else _LONGEST_FLOAT):
        return exact
    number = float(value)
    return f"{number:.0f}" if 1000 <= abs(number) < 1e5 else _tidy(f"{number:.{_DIGITS}g}")


def is_rounded(value: Any) -> bool:
    """Whether `brief` leaves out any digits."""
    if value is None:
        return False
    if np.iscomplexobj(value):
        return is_rounded(value.real) or is_rounded(value.imag)
    return brief(value) != _exact(value) and float(brief(value)) != float(_exact(value))


def _exact(value: Any) -> str:
    """The fewest digits that tell a value from the others of its type."""
    dtype = np.asarray(value).dtype
    if dtype.kind == "b" or dtypes.is_integer(dtype):
        return str(int(value))
    is_whole = abs(float(value)) < 10**_LONGEST_INTEGER and float(value).is_integer()
    return f"{float(value):.0f}" if is_whole else _tidy(str(value))


def _tidy(text: str) -> str:
    digits, _, exponent = text.partition("e")
    return f"{digits}e{int(exponent)}" if exponent else digits
