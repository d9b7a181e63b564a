"""Translates the expressions of one statement into kernel values, at given values of its indices."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from kgen import arith, dtypes, limits
from kgen.arith import Term, Var
from kgen.bind import Datum, Positions, Size, guards
from kgen.bind.size import term_of
from kgen.dtypes import BOOL, INT32, INT64, DType
from kgen.ir import Apply, Const, Expr, Index, Read, Tensor, numerics
from kgen.ir.build import convert_number
from kgen.lowering.nodes import Let, Literal, Node, Operation, Position, branch, literal, position
from kgen.lowering.storage import Storage, word_type, words

#: Gives the value of a tensor at some subscripts, which is needed where a condition holds.
Reader = Callable[[Tensor, tuple[Term, ...], Term], Node]


def cast(node: Node, dtype: DType) -> Node:
    dtype = word_type(dtype)
    if node.dtype == dtype:
        return node
    if isinstance(node, Literal):
        return literal(numerics.cast(node.value, dtype), dtype)
    if isinstance(node, Position) and guards.fits(node.term, 1 << 31):
        node = Position(INT32, node.term)
    return node if node.dtype == dtype else Operation(dtype, "cast", (node,))


def zero(dtype: DType) -> Node:
    return Literal(word_type(dtype), 0)


def identity(reduction: str, dtype: DType) -> Literal:
    return literal(numerics.identity(reduction, dtype), dtype)


def with_lets(lets: Sequence[tuple[Var, Node]], body: Node) -> Node:
    for var, value in reversed(lets):
        body = Let(body.dtype, var, value, body)
    return body


@dataclass(frozen=True)
class Context:
    """What the translation of every statement in one kernel shares."""

    storage: Storage
    read: Reader
    #: Which word of a two-word complex number the kernel is at.
    word: Term


class Translator:
    """The translator of one statement's expressions into nodes."""

    def __init__(self, context: Context, indices: Mapping[Index, Term]) -> None:
        self.context = context
        storage = context.storage
        self.positions = Positions(indices, storage.position, lambda: storage.fresh("at"))
        self._known: dict[tuple[Expr, Term], Node] = {}

    def value(self, expr: Expr, dtype: DType, guard: Term) -> Node:
        """The expression as a `dtype`. `guard` is where it is needed."""
        if expr.uniform and (isinstance(expr, Const) or self.context.storage.host_computes(expr, dtype)):
            parts = [self._uniform(expr, dtype, word) for word in range(words(dtype))]
            return branch(arith.less(self.context.word, 1), parts[0], parts[-1])
        if (expr, guard) not in self._known:
            self._known[expr, guard] = self._value(expr, guard)
        return cast(self._known[expr, guard], dtype)

    def _uniform(self, expr: Expr, dtype: DType, word: int) -> Node:
        if not isinstance(expr, Const):
            return self.context.storage.parameter(expr, dtype, word)
        return literal(np.reshape(convert_number(expr.value, dtype), 1).view(word_type(dtype))[word], word_type(dtype))

    def choice(self, test: Expr, then: Callable[[Term], Node], otherwise: Callable[[Term], Node], guard: Term) -> Node:
        """`then` where a condition holds, else `otherwise`. Each is given the guard under which it is needed.

        A condition on data chooses between two computed arms. The proofs count it as possibly true, and positions
        from data are clamped, so both are safe to read.
        """
        may, may_not = self.positions.possible(test, True), self.positions.possible(test, False)
        if arith.FALSE in (may, may_not):
            return otherwise(guard) if may == arith.FALSE else then(guard)
        a, b = then(arith.all_of(guard, may)), otherwise(arith.all_of(guard, may_not))
        if test.positional:
            return branch(may, a, b)
        arms = branch(may, a, zero(a.dtype)), branch(may_not, b, zero(b.dtype))
        return Operation(a.dtype, "where", (self.value(test, BOOL, guard), *arms))

    def _value(self, expr: Expr, guard: Term) -> Node:
        if expr.positional and expr.dtype == BOOL:
            return branch(self.positions.exact(expr), literal(True, BOOL), literal(False, BOOL))
        if expr.positional and expr.weak and not self.context.storage.takes_arguments(expr):
            term = self.positions.exact(expr)
            if guards.fits(term, limits.POSITION):
                return position(term, INT64)
        if isinstance(expr, Read):
            if any(Size.same(extent, 0) for extent in expr.tensor.shape):
                return zero(expr.dtype)
            subscripts, lets = self.subscripts(expr.subscripts, expr.tensor.shape, guard)
            return with_lets(lets, self.context.read(expr.tensor, subscripts, guard))
        assert isinstance(expr, Apply)
        op, args = expr.op, expr.args

        def arm(arg: Expr) -> Callable[[Term], Node]:
            return lambda inner: self.value(arg, expr.operand, inner)

        if op == "where":
            return self.choice(args[0], arm(args[1]), arm(args[2]), guard)
        if op == "and":
            return self.choice(args[0], arm(args[1]), lambda _: literal(False, BOOL), guard)
        if op == "or":
            return self.choice(args[0], lambda _: literal(True, BOOL), arm(args[1]), guard)
        if op == "outside":
            return self._outside(args[0], self.positions.integer(args[1]), guard)
        operands = tuple(self.value(arg, expr.operand, guard) for arg in args)
        return cast(operands[0], expr.dtype) if op == "cast" else Operation(expr.dtype, op, operands)

    def subscripts(
        self, subscripts: Sequence[Expr], shape: Sequence[int], guard: Term
    ) -> tuple[tuple[Term, ...], list[tuple[Var, Node]]]:
        """The positions of an access, and the data in them. Those from data are clamped to the tensor."""
        terms, lets = [], []
        for subscript, extent in zip(subscripts, shape):
            (term, data), length = self.positions.subscript(subscript), term_of(extent)
            if self._is_one_value(subscript, term, data, length):
                var, whole = arith.ranging(data[0].var.name, 0, length - 1), self._unsigned(subscript, length, guard)
                inside = Operation(whole.dtype, "min", (whole, position(length - 1, whole.dtype)))
                terms.append(var)
                lets += [(var, cast(inside, INT32 if guards.fits(length, 1 << 31) else INT64))]
            else:
                terms.append(arith.clamp(term, 0, length - 1) if data else term)
                lets += [(datum.var, self._datum(datum, guard)) for datum in data]
        return tuple(terms), lets

    def _is_one_value(self, subscript: Expr, term: Term, data: Sequence[Datum], extent: Term) -> bool:
        """Whether a subscript is an unproved value that is best tested and clamped as one.

        A SIMD unit then takes three steps for all lanes, where index arithmetic takes five for each.
        """
        (least, most), given = arith.bounds(extent), _unwrapped(subscript)
        is_whole = len(data) == 1 and data[0].expr is given and dtypes.is_integer(given.dtype)
        is_unproved = arith.within(term, extent) != arith.TRUE
        return self.context.storage.is_simd and is_whole and is_unproved and least > 0 and most > 1

    def _unsigned(self, subscript: Expr, extent: Term, guard: Term) -> Node:
        """Such a subscript as an unsigned value, which is huge if it lies before the axis."""
        given = _unwrapped(subscript)
        signed = INT32 if given.dtype.itemsize <= 4 and guards.fits(extent, 1 << 30) else INT64
        value = self.value(given, signed, guard)
        if given is not subscript and given.dtype.kind == "i":
            is_negative = Operation(BOOL, "lt", (value, literal(0, signed)))
            from_end = Operation(signed, "add", (value, position(extent, signed)))
            value = Operation(signed, "where", (is_negative, from_end, value))
        return cast(value, dtypes.unsigned(signed.itemsize))

    def _datum(self, datum: Datum, guard: Term) -> Node:
        dtype, var = datum.expr.dtype, datum.var
        node = self.value(datum.expr, dtype, arith.all_of(guard, datum.guard))
        if datum.cut:
            node = Operation(dtype, "min", (node, literal(var.high, dtype)))
            node = Operation(dtype, "max", (node, literal(var.low, dtype)))
        wide = INT32 if arith.magnitude(var) <= 1 << 31 and var.high < 1 << 31 else INT64
        return branch(datum.guard, cast(node, wide), literal(var.low, wide))

    def _outside(self, subscript: Expr, extent: Term, guard: Term) -> Node:
        term, data = self.positions.subscript(subscript)
        if self._is_one_value(subscript, term, data, extent):
            whole = self._unsigned(subscript, extent, guard)
            return Operation(BOOL, "ge", (whole, position(extent, whole.dtype)))
        faults = [arith.negate(arith.within(term, extent))]
        for datum in data:
            faults += [arith.all_of(datum.guard, arith.equal(datum.var, end)) for end in datum.cut]
        result = branch(arith.any_of(*faults), literal(True, BOOL), literal(False, BOOL))
        return with_lets([(datum.var, self._datum(datum, guard)) for datum in data], result)


def _unwrapped(subscript: Expr) -> Expr:
    return subscript.args[0] if isinstance(subscript, Apply) and subscript.op == "wrap" else subscript


def combine(reduction: str, a: Node, b: Node) -> Node:
    return Operation(a.dtype, reduction, (a, b))


def running_type(tensor: Tensor) -> DType:
    """The type in which a tensor's statements combine their values."""
    return dtypes.accumulator(tensor.dtype) if tensor.reduction else tensor.dtype
