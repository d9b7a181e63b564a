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


def multiplier_and_shift(divisor: Term, size: int) -> tuple[Term, Term]:
    """What divides a non-negative integer of `size` bytes, which has B bits beside its sign.

    With l = ceil(log2(d)) and m = 2**(B + l) // d + 1, n // d is n*m >> (B + l).
    """
    shift = arith.log2(2 * divisor - 1)
    return arith.floor_divide(arith.exp2(shift) * (1 << 8 * size - 1), divisor) + 1, shift


class SizeArguments:
    """The size arguments that a kernel has asked for so far."""

    def __init__(self, unique: Callable[[str], str]) -> None:
        """`unique` reserves a name for the whole kernel."""
        self._unique = unique
        self._values: dict[Term, str] = {}
        self._reciprocals: dict[tuple[Term, int | None], tuple[str, str]] = {}

    def value(self, term: Term) -> str:
        """The name of a term in sizes."""
        if term not in self._values:
            name = f"{identifier(plain_name(term))}_size" if isinstance(term, Var) else f"size{len(self._values)}"
            self._values[term] = self._unique(name)
        return self._values[term]

    def reciprocal(self, divisor: Term, size: int | None = None) -> tuple[str, str]:
        """The names of the multiplier and the shift that divide by a positive term.

        They are for dividends of `size` bytes, by default those of an index.
        """
        if (divisor, size) not in self._reciprocals:
            number = len(self._reciprocals)
            self._reciprocals[divisor, size] = self._unique(f"inverse{number}"), self._unique(f"shift{number}")
        return self._reciprocals[divisor, size]

    def listed(self, index_bytes: int) -> list[SizeArgument]:
        """The arguments, in order."""
        signed = dtypes.signed(index_bytes)
        found = [
            SizeArgument(name, term, signed, "" if isinstance(term, Var) else arith.written(term, plain_name))
            for term, name in self._values.items()
        ]
        for (divisor, own_size), (multiplier, shift) in self._reciprocals.items():
            size = own_size or index_bytes
            scaled, bits = multiplier_and_shift(divisor, size)
            meaning = f"of {arith.written(divisor, plain_name)}"
            found.append(SizeArgument(multiplier, scaled, dtypes.unsigned(size), meaning))
            found.append(SizeArgument(shift, bits, dtypes.signed(size), ""))
        return found
