"""Reads the plain Python values that shape and subscript a traced tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgen.bind import as_extent
from kgen.errors import ShapeError


def as_integers(values: Sequence[Any], name: str) -> tuple[int, ...]:
    if len(values) == 1 and isinstance(values[0], Sequence | np.ndarray):
        values = list(values[0])
    try:
        return tuple(map(as_extent, values))
    except TypeError:
        raise ShapeError(f"{name} must be integers, not {tuple(values)}") from None


def is_subscript(part: Any) -> bool:
    """Whether a part of a key makes it name elements, rather than a slice."""
    return not (part is None or part is ... or isinstance(part, slice | int | np.integer))
