"""Translates subscripts and conditions, as written, into index arithmetic."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from kgen import arith, dtypes, limits
from kgen.arith import TRUE, Term, Var
from kgen.bind import guards
from kgen.bind.size import assumptions
from kgen.errors import LimitError
from kgen.ir import COMPARISONS, LOGIC, POSITION_OPS, Apply, Const, Expr, Index, Measure, Scalar

#: The operations of a map as index arithmetic.
ARITHMETIC: dict[str, Callable[..., Term]] = {
    "add": lambda a, b: a + b,
    "sub": lambda a, b: a - b,
    "neg": lambda a: -a,
    "mul": arith.multiply,
    "floordiv": arith.floor_divide,
    "mod": arith.modulo,
    "min": arith.minimum,
    "max": arith.maximum,
    "abs": lambda a: arith.maximum(a, -a),
    "wrap": lambda a, extent: arith.choose(arith.less(a, 0), a + extent, a),
    "lt": arith.less,
    "le": arith.at_most,
    "gt": lambda a, b: arith.less(b, a),
    "ge": lambda a, b: arith.at_most(b, a),
    "eq": arith.equal,
    "ne": lambda a, b: arith.negate(arith.equal(a, b)),
    "and": arith.all_of,
    "or": arith.any_of,
    "not": arith.negate,
}
# Data is cut to the first of these magnitudes that keeps a subscript's arithmetic within 64 bits.
_DATA_LIMITS = (1 << 60, 1 << 48, 1 << 40, 1 << 32, 1 << 24, 1 << 16)


def scalar_variable(scalar: Scalar) -> Var:
    """A run-time integer in index arithmetic. A call that passes a value outside the range is refused."""
    low, high = dtypes.limits(scalar.dtype)
    return Var(f"${scalar.name}", max(low, -limits.SCALAR_POSITION), min(high, limits.SCALAR_POSITION))


@dataclass(frozen=True)
class Datum:
    """A part of a subscript that only the data can tell. It is evaluated where `guard` holds, and named `var`."""

    expr: Expr
    guard: Term
    var: Var
    #: The ends at which the range of `var` is narrower than that of `expr`. To reach one is a fault.
    cut: tuple[int, ...]


class Positions:
    """The translation for given terms of the indices and the integer scalars."""

    def __init__(self, indices: Mapping[Index, Term], scalar: Callable[[Scalar], Term], fresh: Callable[[], str]):
        self._indices = indices
        self._scalar = scalar
        self._fresh = fresh
        self._known: dict[Expr, Term] = {}

    def exact(self, expr: Expr) -> Term:
        """A positional expression: a condition if it is a bool, else an integer."""
        if expr not in self._known:
            self._known[expr] = self._exact(expr)
        return self._known[expr]

    def integer(self, expr: Expr) -> Term:
        term = self.exact(expr)
        return arith.choose(term, 1, 0) if expr.dtype == dtypes.BOOL else term

    def _exact(self, expr: Expr) -> Term:
        if isinstance(expr, Index):
            return arith.lift(self._indices[expr])
        if isinstance(expr, Measure):
            return expr.value.term
        if isinstance(expr, Const | Scalar):
            term = arith.lift(int(expr.value) if isinstance(expr, Const) else self._scalar(expr))
            return arith.less(0, term) if expr.dtype == dtypes.BOOL else term
        assert isinstance(expr, Apply)
        if expr.op == "where":
            return arith.choose(self.exact(expr.args[0]), *map(self.integer, expr.args[1:]))
        term = ARITHMETIC[expr.op](*map(self.exact if expr.op in LOGIC else self.integer, expr.args))
        if expr.op in COMPARISONS:
            require_fit(term)
        return term

    def possible(self, condition: Expr, truth: bool) -> Term:
        """Where a condition can have the given truth, for some data."""
        if condition.positional:
            return self.exact(condition) if truth else arith.negate(self.exact(condition))
        if not (isinstance(condition, Apply) and condition.op in LOGIC):
            return TRUE
        if condition.op == "not":
            return self.possible(condition.args[0], not truth)
        joined = arith.all_of if (condition.op == "and") == truth else arith.any_of
        return joined(*(self.possible(arg, truth) for arg in condition.args))

    def subscript(self, expr: Expr) -> tuple[Term, list[Datum]]:
        """A subscript, and the data that it depends on."""
        for limit in _DATA_LIMITS:
            data: dict[tuple[Expr, Term], Datum] = {}
            term = self._with_data(expr, TRUE, limit, data, {})
            if not data or _fits(term):
                break
        require_fit(term)
        return term, list(data.values())

    def _with_data(
        self, expr: Expr, guard: Term, limit: int, data: dict[tuple[Expr, Term], Datum], done: dict[object, Term]
    ) -> Term:
        def inner(part: Expr, condition: Term = TRUE) -> Term:
            key = part, arith.all_of(guard, condition)
            if key not in done:
                done[key] = self._with_data(*key, limit, data, done)
            return done[key]

        if expr.positional:
            return self.integer(expr)
        known = _data_range(expr)
        if known is None and isinstance(expr, Apply):
            if expr.op != "where":
                return ARITHMETIC[expr.op](*map(inner, expr.args))
            test, a, b = expr.args
            condition = self.exact(test) if test.positional else arith.less(0, inner(test))
            return arith.choose(condition, inner(a, self.possible(test, True)), inner(b, self.possible(test, False)))
        assert known is not None
        first, last = (arith.plain(arith.clamp(end, -limit, limit)) for end in known)
        var = arith.ranging(self._fresh(), first, last)
        data[expr, guard] = Datum(expr, guard, var, tuple(end for end, was in zip((first, last), known) if end != was))
        return var


def _data_range(expr: Expr) -> tuple[Term, Term] | None:
    """The interval of an expression that is evaluated as a value; None if it is index arithmetic on such values.

    A remainder, minimum or maximum with a constant is exact in the data's own type, so even 64-bit data is safe.
    """
    if not (isinstance(expr, Apply) and expr.op in POSITION_OPS and dtypes.is_integer(expr.dtype)):
        return dtypes.limits(expr.dtype)
    args = expr.args[::-1] if expr.op in ("min", "max") and _bound(expr.args[0]) is not None else expr.args
    if expr.op in ("mod", "min", "max") and (bound := _bound(args[1])) is not None and not args[0].positional:
        known = _data_range(args[0])
        if known and expr.op != "mod":
            extreme = arith.minimum if expr.op == "min" else arith.maximum
            return arith.plain(extreme(known[0], bound)), arith.plain(extreme(known[1], bound))
        if known and guards.decide(arith.less(0, bound)):
            return 0, bound - 1
    return None


def _bound(expr: Expr) -> Term | None:
    if isinstance(expr, Measure) and assumptions().may_specialise:
        return expr.value.term
    return int(expr.value) if isinstance(expr, Const) else None


def _fits(term: Term) -> bool:
    """Whether a term stays within 64 bits. It has to be the same answer for all sizes in a kernel's class."""
    if arith.magnitude(term) < limits.POSITION:
        return True
    if not (arith.has_sizes(term) and assumptions().may_specialise):
        return False
    return guards.decide(arith.all_of(*(arith.less(reach, limits.POSITION) for reach in arith.reaches(term))))


def require_fit(term: Term) -> None:
    """An export checks terms with sizes when it is called."""
    if not _fits(term) and (not arith.has_sizes(term) or assumptions().may_specialise):
        raise LimitError("index arithmetic in this map would exceed 64 bits", advice="Use smaller constants or ranges.")
