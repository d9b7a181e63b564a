"""Which of NumPy's functions take traced operands, and the errors for the rest."""

from __future__ import annotations

import numpy as np

from kgen.errors import NotationError
from kgen.ir import numerics

#: kgen's operation for each elementwise function.
UFUNCS = {function: op for op, function in numerics.FUNCTIONS.items()} | {np.power: "pow"}
#: Functions whose own code uses only what a traced tensor has: its shape, its type, slices and transposes.
STRUCTURAL = frozenset({
    np.shape, np.ndim, np.size, np.result_type, np.can_cast, np.iscomplexobj, np.isrealobj,
    np.transpose, np.moveaxis, np.rollaxis, np.flip, np.reshape,
})  # fmt: skip


def untraceable(what: str) -> NotationError:
    advice = "Use kgen's functions and kgen.ops, and write `a = a + t` rather than `a += t` for an array a."
    return NotationError(f"{what} cannot be traced", advice=advice)
