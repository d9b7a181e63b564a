"""NumPy's functions that join arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from kgen import Tensor, dtypes, ops
from kgen.numpy_api.dispatch import array, implements, require_cast
from kgen.numpy_api.shapes import atleast_1d, atleast_2d, atleast_3d


def _parts(arrays: Any, dtype: Any, casting: str, shaped: Callable[[Any], Tensor] = array) -> list[Tensor]:
    parts = [shaped(part) for part in arrays]
    for part in parts if dtype is not None else ():
        require_cast(part.dtype, dtypes.resolve(dtype), casting, "a join")
    return [array(part, dtype) for part in parts]


@implements(np.concatenate)
def concatenate(
    arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Tensor:
    return ops.concat(_parts(arrays, dtype, casting), axis)


@implements(np.stack)
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    return ops.stack(_parts(arrays, dtype, casting), axis)


@implements(np.vstack)
def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    return ops.concat(_parts(tup, dtype, casting, atleast_2d), 0)


@implements(np.hstack)
def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Tensor:
    parts = _parts(tup, dtype, casting, atleast_1d)
    return ops.concat(parts, int(parts[0].ndim > 1))


@implements(np.dstack)
def dstack(tup: Any) -> Tensor:
    return ops.concat([atleast_3d(part) for part in tup], 2)


@implements(np.column_stack)
def column_stack(tup: Any) -> Tensor:
    return ops.concat([part if part.ndim > 1 else part.reshape(-1, 1) for part in map(array, tup)], 1)


@implements(np.append)
def append(arr: Any, values: Any, axis: int | None = None) -> Tensor:
    return ops.concat([array(arr), array(values)], axis)
