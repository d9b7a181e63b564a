"""How the adjoint of an element is shared among the values that a reduction combines into it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from kgen import dtypes
from kgen.bind import Variable
from kgen.frontend import Tensor as Whole
from kgen.frontend import Value
from kgen.frontend import vocabulary as fn
from kgen.ir import Statement, Tensor, build, indices_in
from kgen.ir.rewriting import copy_of, read
from kgen.ir.scans import conjunction, scan_of, scans_in, with_scans_apart

#: For a statement: one with the same value, perhaps over fewer points, and the adjoint of that value at each.
Share: TypeAlias = Callable[[Statement], tuple[Statement, Value]]


def start(tensor: Tensor) -> Statement:
    """What an updated tensor held, as one more statement of its reduction."""
    assert tensor.base is not None
    return replace(copy_of(tensor.base, tensor.name).statements[0], reduction=tensor.reduction)


def shares(tensor: Tensor, statements: Sequence[Statement], adjoint: Tensor) -> Share:
    if tensor.reduction in (None, "add"):
        return lambda statement: _received(adjoint, statement)
    terms = [*statements, *([] if tensor.base is None else [start(tensor)])]
    return (_of_product if tensor.reduction == "mul" else _of_extreme)(tensor, terms, adjoint)


def _at(tensor: Tensor, statement: Statement) -> Value:
    """The element of a tensor like its target that a statement writes."""
    return Value(read(tensor, statement.subscripts))


def _received(tensor: Tensor, statement: Statement) -> tuple[Statement, Value]:
    """For each value of a statement, the elements of a tensor like its target that it reaches.

    A value of a scan reaches many, which a scan in the other direction sums.
    """
    if not (found := scans_in(statement)):
        return statement, _at(tensor, statement)
    scan, extents = found[-1], statement.extents
    kept = indices_in(*statement.subscripts)
    axes = tuple(scan.term if i is scan.position else i for i in kept)
    ranges = {i: extents[i] for i in (*kept, scan.term)}
    # Only the rest of the guard may keep the write inside the target, and that cannot be tested here.
    tests = ((Value(s) >= 0) & (Value(s) < n) for s, n in zip(statement.subscripts, tensor.shape) if s not in kept)
    inside = conjunction(*(test.expr for test in tests))
    value = read(tensor, statement.subscripts)
    term = value if inside is None else build.where(inside, value, build.const(0))
    summed = Statement(tensor.name, axes, term, scan.order, "add", ranges)
    sums = Tensor(tensor.name, tuple(extents[i] for i in axes), tensor.dtype, (summed,))
    rest = {i: extent for i, extent in extents.items() if i is not scan.position}
    return _received(sums, replace(statement, subscripts=axes, guard=scan.guard, extents=rest))


def _reduced(name: str, like: Tensor, reduction: str, terms: Sequence[Statement], value: Callable[..., Any]) -> Tensor:
    """Another reduction over the same points, of a function of each statement."""
    dtype = dtypes.accumulator(like.dtype)
    statements = (
        Statement(name, s.subscripts, build.cast(value(s).expr, dtype), s.guard, reduction, s.extents) for s in terms
    )
    return Tensor(name, like.shape, dtype, tuple(statements))


def _of_extreme(tensor: Tensor, terms: Sequence[Statement], adjoint: Tensor) -> Share:
    """Values that tie share evenly, as in `torch.amax`."""

    def wins(statement: Statement) -> Value:
        value = Value(statement.value).astype(tensor.dtype)
        return (value == _at(tensor, statement)) | fn.isnan(value)

    ties = _reduced("ties", tensor, "add", terms, wins)
    return lambda s: (s, fn.where(wins(s), _at(adjoint, s) / _at(ties, s), 0))


def _of_product(tensor: Tensor, terms: Sequence[Statement], adjoint: Tensor) -> Share:
    """Each factor gets the product of the others. Zeros are kept apart, as they cannot be divided out."""

    def factor(statement: Statement) -> Value:
        return Value(statement.value).astype(dtypes.accumulator(tensor.dtype))

    def unless_zero(statement: Statement) -> Value:
        return fn.where(factor(statement) == 0, 1, factor(statement))

    def if_zero(statement: Statement) -> Value:
        return fn.where(factor(statement) == 0, factor(statement), 0)

    count = _whole(_reduced("zeros", tensor, "add", terms, lambda statement: factor(statement) == 0))
    # This sum is 0, but it has the derivative of a lone zero, which second derivatives need.
    zero = _whole(_reduced("zero", tensor, "add", terms, if_zero))
    scaled = _whole(adjoint) * _whole(_reduced("nonzero", tensor, "mul", terms, unless_zero))
    parts = (
        fn.where(count == 0, scaled, fn.where(count == 1, scaled * zero, 0)),
        fn.where(count == 1, scaled, fn.where(count == 2, scaled * zero, 0)),
        fn.where(count == 2, scaled, 0),
    )

    def share(s: Statement) -> tuple[Statement, Value]:
        (fewer, for_others), (_, for_zeros), (_, own) = (_received(part.variable.state(), s) for part in parts)
        return fewer, fn.where(factor(s) == 0, for_zeros - factor(s) * own, for_others / factor(s))

    return share


def _whole(tensor: Tensor) -> Whole:
    return Whole(Variable(tensor.name, base=tensor))


def running_extreme(tensor: Tensor) -> Tensor | None:
    """For a tensor with a running maximum or minimum in it, the same values in a form whose gradient costs as little.

    Each element is read from the place of the latest record, which gets all of a tie, as in `torch.cummax`.
    """
    if tensor.reduction not in ("min", "max"):
        return None
    if (scan := scan_of(tensor)) is None:
        return None if (apart := with_scans_apart(tensor)) is tensor else apart
    statement, terms = scan.statement, scan.terms
    shape, k = tuple(terms.extents[i] for i in indices_in(*terms.subscripts)), Value(scan.term)
    values = Tensor(tensor.name, shape, tensor.dtype, (terms,))
    value, upto = _at(values, terms), (k >= Value(scan.position) if scan.reverse else k <= Value(scan.position))
    ranges = {**statement.extents, scan.position: statement.extents[scan.term]}
    inclusive = replace(statement, value=value.expr, guard=upto.expr, extents=ranges)
    best = Tensor("best", shape, tensor.dtype, (inclusive,))
    is_record = ((value == _at(best, terms)) | fn.isnan(value)).expr
    latest = replace(
        statement, value=scan.term, guard=conjunction(scan.order, is_record), reduction="min" if scan.reverse else "max"
    )
    place = _at(Tensor("record", tensor.shape, dtypes.INT64, (latest,)), statement)
    last = statement.extents[scan.term] - 1
    source = [fn.clip(place, 0, last).expr if s is scan.position else s for s in statement.subscripts]
    chosen = fn.where((place >= 0) & (place <= last), Value(read(values, source)), 0)
    points = {i: extent for i, extent in statement.extents.items() if i is not scan.term}
    gather = Statement(tensor.name, statement.subscripts, chosen.expr, None, None, points)
    return Tensor(tensor.name, tensor.shape, tensor.dtype, (gather,))
