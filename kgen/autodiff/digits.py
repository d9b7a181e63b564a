"""Finds subscripts that are the digits of one position, as in `[i // 20, i // 4 % 5, i % 4]`, which a reshape makes.

Lowering would take each digit for an equation of its own. The write to the position itself is plainly invertible.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kgen import arith
from kgen.bind.size import number_of
from kgen.ir import Apply, Expr, Statement, scalars_in
from kgen.proof.scope import ProofScope


class Digits(NamedTuple):
    """The subscripts of the axes from `first` to before `end` spell `position`."""

    first: int
    end: int
    position: Expr


def digits_in(statement: Statement, shape: Sequence[int]) -> Digits | None:
    """The last such run among the subscripts of a write to a tensor of this shape."""
    subscripts, scope = statement.subscripts, ProofScope(statement, None)
    terms = [scope.positions.integer(s) if s.positional and not scalars_in(s) else None for s in subscripts]
    for last, subscript in reversed(list(enumerate(subscripts))):
        if terms[last] is None or subscript.uniform or not (isinstance(subscript, Apply) and subscript.op == "mod"):
            continue
        position, count = scope.positions.integer(subscript.args[0]), arith.lift(1)
        for axis in reversed(range(last + 1)):
            quotient, extent = arith.floor_divide(position, count), arith.lift(number_of(shape[axis]))
            if terms[axis] == quotient and axis < last:
                return Digits(axis, last + 1, subscript.args[0])
            if terms[axis] != arith.modulo(quotient, extent):
                break
            count = arith.multiply(count, extent)
    return None
