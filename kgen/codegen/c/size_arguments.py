"""The arguments that an open kernel takes from the host: sizes, what is computed from them alone, and reciprocals."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from kgen import arith, dtypes
from kgen.arith import Term, Var
from kgen.bind.size import plain_name
from kgen.codegen.c.spelling import identifier
from kgen.dtypes import DType


class SizeArgument(NamedTuple):
    """An argument of a kernel that the host computes from sizes."""

    name: str
    term: Term
    dtype: DType
    #: What it is, for a comment.
    meaning: str


class SizeArguments:
    """The size arguments that a kernel has asked for so far."""

    def __init__(self, unique: Callable[[str], str]) -> None:
        """`unique` reserves a name for the whole kernel."""
        self._unique = unique
        self._values: dict[Term, str] = {}
        self._reciprocals: dict[Term, tuple[str, str]] = {}

    def value(self, term: Term) -> str:
        """The name of a term in sizes."""
        if term not in self._values:
            name = f"{identifier(plain_name(term))}_size" if isinstance(term, Var) else f"size{len(self._values)}"
            self._values[term] = self._unique(name)
        return self._values[term]

    def reciprocal(self, divisor: Term) -> tuple[str, str]:
        """The names of the multiplier and the shift with which `QUOTIENT` divides by a positive term."""
        if divisor not in self._reciprocals:
            number = len(self._reciprocals)
            self._reciprocals[divisor] = self._unique(f"inverse{number}"), self._unique(f"shift{number}")
        return self._reciprocals[divisor]

    def listed(self, index_bytes: int) -> list[SizeArgument]:
        """The arguments, in order.

        With l = ceil(log2(d)) and m = 2**(B + l) // d + 1, n // d is n*m >> (B + l) for any n of B bits.
        """
        signed, unsigned = dtypes.signed(index_bytes), dtypes.unsigned(index_bytes)
        found = [
            SizeArgument(name, term, signed, "" if isinstance(term, Var) else arith.written(term, plain_name))
            for term, name in self._values.items()
        ]
        for divisor, (multiplier, shift) in self._reciprocals.items():
            bits = arith.log2(2 * divisor - 1)
            scaled = arith.floor_divide(arith.exp2(bits) * (1 << 8 * index_bytes - 1), divisor) + 1
            found.append(SizeArgument(multiplier, scaled, unsigned, f"of {arith.written(divisor, plain_name)}"))
            found.append(SizeArgument(shift, bits, signed, ""))
        return found
