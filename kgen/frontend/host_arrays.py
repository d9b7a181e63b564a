"""The arrays that a traced function may use beside its arguments: NumPy's and PyTorch's."""

from __future__ import annotations

from typing import Any

import numpy as np

from kgen import dtypes
from kgen.derivatives import is_torch, refuse_derivatives
from kgen.errors import DTypeError


def is_host_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or is_torch(value)


def as_numpy(value: Any) -> Any:
    """A copy of a PyTorch tensor as a NumPy array. Any other value, but a masked array, is returned as it is."""
    if isinstance(value, np.ma.MaskedArray):
        raise DTypeError("a masked array cannot be an operand", advice="Use its .filled(value).")
    if not is_torch(value):
        return value
    refuse_derivatives(value, "operand")
    try:
        if str(value.dtype).removeprefix("torch.") in dtypes.EXTRA_FLOATS:
            return value.float().numpy(force=True).astype(dtypes.resolve(value.dtype))
        return value.numpy(force=True).copy()
    except (TypeError, RuntimeError) as error:
        raise DTypeError(f"a tensor of {value.dtype} cannot be made an array: {error}") from error
