"""Reads the values that shape and subscript a traced tensor."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from kgen import dtypes
from kgen.bind import BATCH, Variable, as_extent
from kgen.errors import ShapeError
from kgen.frontend.host_arrays import is_host_array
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


def has_arrays(parts: tuple[Any, ...], variable: Variable) -> bool:
    """Whether a key is one of NumPy's advanced ones, and not the subscripts of an element in a statement."""
    values = [part for part in parts if hasattr(type(part), "expr")]
    if not any(map(is_subscript, parts)) or not all(is_whole(value.expr) for value in values):
        return False
    if any(isinstance(part, slice | list | tuple | range | None) or (type(part) is int and part < 0) for part in parts):
        return True
    arrays = [part for part in parts if hasattr(type(part), "is_batch") or is_host_array(part)]
    if any(array.dtype == dtypes.BOOL or (array.ndim and not getattr(array, "is_batch", False)) for array in arrays):
        return True
    batches = [part.shape for part in (*arrays, *values) if part.shape]
    if any(batch != batches[0] for batch in batches):  # Only arrays broadcast.
        return True
    shape = variable.base.shape if variable.base else variable.shape
    return shape is not None and len(parts) < len(shape) and not any(part is ... for part in (*parts, *shape))
