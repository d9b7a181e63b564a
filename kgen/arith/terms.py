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
    """An integer from `first` to `last`, both included. The range is part of its identity.

    The ends of an *open* variable are terms in sizes. `low` and `high` are always numbers, which hold for all sizes.
    """

    __slots__ = ("first", "high", "hint", "last", "low", "name")
    is_commutative = True
    is_number = False
    name: str
    low: int
    high: int
    first: Term
    last: Term
    #: How many values it takes at the sizes that the kernel is planned for. A hint decides speed, never correctness.
    hint: int

    def __new__(
        cls, name: str, low: int, high: int, ends: tuple[Term, Term] | None = None, hint: int | None = None
    ) -> Var:
        self = super().__new__(cls)
        self.name, self.low, self.high = name, low, high
        self.first, self.last = ends or (low, high)
        self.hint = high - low + 1 if hint is None else hint
        return self

    def __getnewargs__(self) -> tuple[Any, ...]:
        return self.name, self.low, self.high, (self.first, self.last), self.hint

    def _hashable_content(self) -> tuple[Any, ...]:
        return self.name, self.low, self.high, lift(self.first), lift(self.last), self.hint

    def _sympystr(self, _: Any) -> str:
        return self.name

    @property
    def is_open(self) -> bool:
        return not (isinstance(self.first, int) and isinstance(self.last, int))

    @property
    def length(self) -> Term:
        """How many values it takes: a Python integer, unless it is open."""
        return self.last - self.first + 1

    @property
    def extent(self) -> int:
        """The length of a variable that is not open."""
        assert not self.is_open, f"the extent of {self.name} is known only at run time"
        return self.high - self.low + 1


class SizeVar(Var):
    """An extent, a stride or an integer parameter that the host knows at each launch. Its `hint` is a value of it."""

    __slots__ = ()


class TermNode(sympy.Expr):
    __slots__ = ()
    is_commutative = True
    is_number = False


class FloorDiv(TermNode):
    """Python's `a // b`, and 0 where b is 0."""


class Mod(TermNode):
    """Python's `a % b`, and 0 where b is 0."""


class Min(TermNode):
    """The lesser of two."""


class Max(TermNode):
    """The greater of two."""


class Product(TermNode):
    """A product of factors, none of them constant."""


class Log2(TermNode):
    """The place of the highest bit, and 0 for anything below 1. Only the host computes it."""


class Exp2(TermNode):
    """Two to the power of a `Log2`. Only the host computes it."""


class Choice(TermNode):
    """`(condition, a, b)`: a where the condition holds, else b."""


class NonNegative(TermNode):
    """The condition that an expression is at least 0."""


class AllOf(TermNode):
    """The condition that every argument holds."""


class AnyOf(TermNode):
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


def plain(term: Term) -> Term:
    """A Python integer if the term is constant, and else the term."""
    return term if (value := constant(term)) is None else value
