"""Reads the values that shape and subscript a traced tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgen.bind import BATCH, as_extent
from kgen.errors import ShapeError
from kgen.ir import Expr, Index, Read, indices_in, walk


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


def is_whole(expr: Expr) -> bool:
    """Whether a value stands for a whole tensor: it has no indices, or only those of `...`, as `table[ids[...]]`."""
    if not set(indices_in(expr)) <= set(BATCH):
        return False
    # In `x[..., ids[...]]` the batch axes go together, where NumPy would pair each with all.
    subscripts = (part for read in walk(expr) if isinstance(read, Read) and read.batch for part in read.subscripts)
    return not any(indices_in(part) for part in subscripts if not isinstance(part, Index))
