"""Integers that are not known until an exported or shared kernel is called.

A `Size` builds an expression under arithmetic. A comparison is answered for example values of the sizes, and the answer
is recorded as a condition, so whatever was traced is right for all sizes that meet the recorded conditions.
"""

from __future__ import annotations

import numbers
import operator
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import Any, NoReturn

from kgen import arith
from kgen.arith import TRUE, Term, Var
from kgen.callers import is_asked_by_user
from kgen.errors import NotationError, ShapeError
from kgen.ir import Symbolic

#: The largest size, and the largest extent in a size-generic kernel.
LARGEST = (1 << 31) - 1
#: No stride is larger, in elements.
LARGEST_STRIDE = 1 << 40
#: The example of a size that has no other. It is long, and has many divisors.
USUAL = 240
_PREFIX = "$$"
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


def size_variable(name: str, low: int = 0, high: int = LARGEST, hint: int = USUAL) -> Var:
    return arith.SizeVar(_PREFIX + name, low, high, hint=hint)


def is_size(var: Var) -> bool:
    return isinstance(var, arith.SizeVar)


def is_named_size(var: Var) -> bool:
    """Whether a variable is that of a `Size`, and not a stride or an integer scalar."""
    return var.name.startswith(_PREFIX)


def plain_name(var: Var) -> str:
    return var.name.lstrip("$")


class Assumptions:
    """The example values of one trace, and the conditions that it has relied on."""

    def __init__(self, examples: Mapping[Var, int], may_add_sizes: bool = False) -> None:
        self.examples = dict(examples)
        #: A size that no shape settles may become an argument of the kernel.
        self.may_add_sizes = may_add_sizes
        #: A guard may be added for the sake of speed alone, as there can be other kernels for other sizes.
        self.may_specialise = False
        #: Reductions must run in the order that a kernel for the example's very sizes would have.
        self.keeps_order = False
        #: Where this holds, the conditions that are recorded meanwhile do not matter.
        self.exemption: Term = arith.FALSE
        #: Each with what it ensures, if that is known.
        self.conditions: dict[Term, str] = {}
        #: The sizes whose very values were asked for.
        self.needed: set[Var] = set()
        #: The sizes that the op turned into text. Their values are needed too, unless the text is an error's message.
        self.printed: set[Var] = set()

    def example(self, term: Term) -> Term:
        """A term at the example sizes, with every other variable 0."""
        return arith.lift(arith.evaluate(term, self._value))

    def _value(self, var: Var) -> int:
        return self.examples.get(var, var.hint if is_size(var) else 0)

    def holds(self, condition: Term) -> bool:
        return bool(arith.evaluate(condition, self._value))

    def require(self, condition: Term, reason: str = "") -> None:
        if (condition := arith.any_of(condition, self.exemption)) != TRUE:
            self.conditions.setdefault(condition, reason)

    def decide(self, condition: Term) -> bool:
        truth = self.holds(condition)
        self.require(condition if truth else arith.negate(condition))
        return truth

    @contextmanager
    def active(self) -> Iterator[Assumptions]:
        token = _ACTIVE.set(self)
        try:
            yield self
        finally:
            _ACTIVE.reset(token)


_ACTIVE: ContextVar[Assumptions | None] = ContextVar("assumptions", default=None)


def active_assumptions() -> Assumptions | None:
    return _ACTIVE.get()


def assumptions() -> Assumptions:
    found = _ACTIVE.get()
    if found is None:
        raise NotationError("a kgen.Size has no value", advice="It is for op.export(). In a call, pass a number.")
    return found


def may_add_sizes() -> bool:
    found = _ACTIVE.get()
    return found is not None and found.may_add_sizes


def term_of(extent: Any) -> Term:
    return extent.term if isinstance(extent, Size) else arith.lift(int(extent))


def sized(term: Term) -> Any:
    """The extent that a term stands for: a plain integer if it is constant."""
    if (value := arith.constant(term)) is not None:
        return value
    size = object.__new__(Size)
    size.term = term
    return size


def _quotient(a: Term, b: Term) -> Term:
    """`a // b` for a `b` that is not 0. Factors cancel, as in the -1 of a reshape."""
    (parts, offset), (by, shift) = arith.split(a), arith.split(b)
    if len(by) == 1 and not offset and not shift:
        ((atom, scale),) = by.items()
        wanted = Counter(arith.factors(atom))
        if all(wanted <= Counter(arith.factors(part)) for part in parts):
            left = ((Counter(arith.factors(part)) - wanted).elements() for part in parts)
            products = (reduce(arith.multiply, rest, arith.lift(1)) for rest in left)
            return arith.floor_divide(arith.join(zip(products, parts.values())), arith.lift(scale))
    return arith.floor_divide(a, b)


def _dividing(divide: Callable[[Term, Term], Term]) -> Callable[[Term, Term], Term]:
    def checked(a: Term, b: Term) -> Term:
        if assumptions().decide(arith.equal(b, 0)):
            raise ZeroDivisionError("integer division or modulo by zero")
        return divide(a, b)

    return checked


def _method(function: Callable[[Term, Term], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Size, other: Any) -> Any:
        if isinstance(other, int):
            return function(*(self.term, term_of(other))[:: -1 if reflected else 1])
        is_array = not hasattr(type(other), "_is_number") and hasattr(other, "itemsize")  # A traced one takes sizes.
        return self.refuse() if isinstance(other, numbers.Number) or is_array else NotImplemented

    return method


def _arithmetic(build: Callable[[Term, Term], Term]) -> tuple[Callable[[Any, Any], Any], ...]:
    return tuple(_method(lambda a, b: sized(build(a, b)), reflected) for reflected in (False, True))


def _comparison(build: Callable[[Term, Term], Term], reflected: bool = False) -> Callable[[Any, Any], Any]:
    return _method(lambda a, b: assumptions().decide(build(a, b)), reflected)


class Size(Symbolic):
    """An extent or an integer parameter that exported code takes at run time: `size=(Size("H"), Size("W"))`."""

    __slots__ = ("term",)
    __array_ufunc__ = None

    def __init__(self, name: str) -> None:
        if not isinstance(name, str) or not _NAME.fullmatch(name):
            raise NotationError(f"{name!r} cannot name a size", advice="Use a letter, then letters, digits and `_`.")
        self.term = size_variable(name)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance(extent, int)` has to lead an op down the same path as a real extent does."""
        return int

    __add__, __radd__ = _arithmetic(operator.add)
    __sub__, __rsub__ = _arithmetic(operator.sub)
    __mul__, __rmul__ = _arithmetic(arith.multiply)
    __floordiv__, __rfloordiv__ = _arithmetic(_dividing(_quotient))
    __mod__, __rmod__ = _arithmetic(_dividing(arith.modulo))
    __lt__, __gt__ = _comparison(arith.less), _comparison(arith.less, reflected=True)
    __le__, __ge__ = _comparison(arith.at_most), _comparison(arith.at_most, reflected=True)
    __eq__, __ne__ = _comparison(arith.equal), _comparison(lambda a, b: arith.negate(arith.equal(a, b)))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __neg__(self) -> Any:
        return sized(-self.term)

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return self.largest(self, -self)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def refuse(self, *_: Any, **__: Any) -> NoReturn:
        """Whatever needs the number itself ends here."""
        assumptions().needed.update(arith.variables(self.term))
        raise ShapeError(f"the op needs the value of {self}", advice="Give a number for that extent.")

    __index__ = __int__ = __float__ = __hash__ = __round__ = __trunc__ = refuse
    __array_interface__ = property(refuse)
    __truediv__ = __rtruediv__ = __pow__ = __rpow__ = __lshift__ = __rlshift__ = __rshift__ = __and__ = refuse
    __rrshift__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __invert__ = __rdivmod__ = refuse

    def __getattr__(self, name: str) -> Any:
        """An int's own attributes, such as `bit_length`."""
        if not name.startswith("_") and hasattr(int, name):
            self.refuse()
        raise AttributeError(f"a kgen.Size has no attribute `{name}`")

    def __repr__(self) -> str:
        return self._text(is_asked_by_user())

    def __format__(self, spec: str) -> str:
        return self.refuse() if spec else self._text(is_asked_by_user())

    def _text(self, is_for_user: bool) -> str:
        if is_for_user and (given := _ACTIVE.get()) is not None:
            given.printed.update(arith.variables(self.term))
        return arith.written(self.term, plain_name)

    @staticmethod
    def largest(*extents: Any) -> Any:
        """`max`, which in an export puts no condition on which of them it is."""
        return _extreme(arith.maximum, extents) if is_symbolic(*extents) else max(extents)

    @staticmethod
    def least(*extents: Any) -> Any:
        """`min`, which in an export puts no condition on which of them it is."""
        return _extreme(arith.minimum, extents) if is_symbolic(*extents) else min(extents)

    @staticmethod
    def same(a: Any, b: Any) -> bool:
        """Whether two extents are equal whatever the sizes. It records no condition, so it suits short cuts."""
        return bool(term_of(a) == term_of(b) if is_symbolic(a, b) else a == b)


def _extreme(build: Callable[[Term, Term], Term], extents: Sequence[Any]) -> Any:
    """Where other sizes can have another trace, a guard picks the side, so that a slice in range has a plain length."""
    given = _ACTIVE.get()

    def pick(a: Term, b: Term) -> Term:
        node = build(a, b)
        if given is None or not given.may_specialise or node in (a, b):
            return node
        first, second = (b, a) if arith.constant(a) is not None else (a, b)
        wins = arith.at_most(second, first) if build is arith.maximum else arith.at_most(first, second)
        if not given.holds(wins):
            first, wins = (
                second,
                arith.at_most(first, second) if build is arith.maximum else arith.at_most(second, first),
            )
        given.require(wins)
        return first

    return sized(reduce(pick, map(term_of, extents)))


def number_of(extent: Any) -> Term:
    """A Python integer as it is, and the term of a `Size`."""
    return extent.term if type(extent) is Size else extent


def points_in(extents: Iterable[Any]) -> Term:
    return arith.product(map(number_of, extents))


def is_symbolic(*extents: Any) -> bool:
    return Size in map(type, extents)


def as_extent(value: Any) -> Any:
    """`operator.index`, which lets a `Size` through."""
    return value if type(value) is Size else operator.index(value)
