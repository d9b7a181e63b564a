"""kgen's own sympy nodes for integer arithmetic.

sympy supplies sums and integer multiples. Its `Mod`, `floor`, `Min` and `Max` are unsound or slow on index
expressions, so they have inert replacements here; `rules` builds and simplifies them. Python's `//` and `%` must
never be applied to an index expression, as they would make the stock nodes.
"""

from __future__ import annotations

from typing import Any, TypeAlias

import sympy

#: An integer expression, or a condition on some.
Term: TypeAlias = Any


class Var(sympy.AtomicExpr):
    """An integer from `low` to `high`, both included. The range is part of its identity."""

    __slots__ = ("high", "low", "name")
    is_commutative = True
    is_number = False
    name: str
    low: int
    high: int

    def __new__(cls, name: str, low: int, high: int) -> Var:
        self = super().__new__(cls)
        self.name, self.low, self.high = name, low, high
        return self

    def __getnewargs__(self) -> tuple[str, int, int]:
        return self.name, self.low, self.high

    def _hashable_content(self) -> tuple[str, int, int]:
        return self.name, self.low, self.high

    def _sympystr(self, _: Any) -> str:
        return self.name

    @property
    def extent(self) -> int:
        return self.high - self.low + 1


class Node(sympy.Expr):
    __slots__ = ()
    is_commutative = True
    is_number = False


class FloorDiv(Node):
    """Python's `a // b`, and 0 where b is 0."""


class Mod(Node):
    """Python's `a % b`, and 0 where b is 0."""


class Min(Node):
    """The lesser of two."""


class Max(Node):
    """The greater of two."""


class Product(Node):
    """A product of factors, none of them constant."""


class Choice(Node):
    """`(condition, a, b)`: a where the condition holds, else b."""


class NonNegative(Node):
    """The condition that an expression is at least 0."""


class AllOf(Node):
    """The condition that every argument holds."""


class AnyOf(Node):
    """The condition that some argument holds."""


TRUE: Term = AllOf()
FALSE: Term = AnyOf()


def lift(value: Term) -> Term:
    """A term from a term or a Python integer."""
    return sympy.Integer(value) if isinstance(value, int) else value


def is_term(value: object) -> bool:
    return isinstance(value, sympy.Expr)


def constant(term: Term) -> int | None:
    """The value of a constant term."""
    return term if isinstance(term, int) else term.p if term.is_Integer else None


def counter(name: str, extent: int) -> Var:
    """A variable that counts from 0."""
    return Var(name, 0, extent - 1)
