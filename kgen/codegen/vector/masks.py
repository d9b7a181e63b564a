"""Spells the tests of a vector's lanes as what stands before `?` in C."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith, dtypes
from kgen.arith import Term
from kgen.codegen.vector.lanes import fitted
from kgen.codegen.vector.registers import Registers
from kgen.dtypes import DType

# Thresholds this close fit the narrowest lanes.
_WIDEST_SPREAD = 126


def mask(registers: Registers, tests: Sequence[Term | None], dtype: DType) -> str:
    """The mask that chooses between two vectors of a type. A lane with no test may go either way."""
    code, width = registers.code, fitted(len(tests))
    distinct = list(dict.fromkeys(test for test in tests if test is not None))
    if len(distinct) == 1:
        return code.condition(distinct[0], nested=True)
    scalar = code.type(dtypes.signed(dtype.itemsize), 1)
    kind, tests = code.vector(scalar, width), [*tests, *[None] * (width - len(tests))]
    if registers.is_simd and (found := _thresholds(distinct)):
        value, least = found
        lanes = ", ".join(f"({scalar}){least.get(test, 0)}" for test in tests)
        return f"({kind})(({scalar})({code.index(value)})) >= ({kind})({lanes})"
    lanes = ", ".join("0" if test is None else f"-({code.condition(test, nested=True)})" for test in tests)
    return f"({kind})({lanes})"


def _thresholds(tests: Sequence[Term]) -> tuple[Term, dict[Term, int]] | None:
    """One small number, and for each test the least that passes it, if they differ only by near constants."""
    if not all(isinstance(test, arith.NonNegative) for test in tests):
        return None
    offsets = {test: arith.split(test.args[0])[1] for test in tests}
    bases, top = {test.args[0] - offset for test, offset in offsets.items()}, max(offsets.values())
    if len(bases) > 1 or (spread := top - min(offsets.values())) > _WIDEST_SPREAD:
        return None
    return arith.clamp(bases.pop() + top, -1, spread), {test: top - offset for test, offset in offsets.items()}
