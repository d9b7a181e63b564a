"""Proves that every read and write stays inside its tensor. Intervals go first; isl settles the rest."""

from __future__ import annotations

from kgen import arith, solver
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.bind.size import assumptions, number_of
from kgen.errors import BoundsError, Counterexample
from kgen.ir import Expr, Read, Scalar, Statement, Tensor, branches, indices_in, locate, walk
from kgen.proof.scope import ProofScope, listed, never

_Context = tuple[tuple[Expr, bool], ...]


class NeedsCheck(Exception):
    """Positions from data may leave their tensor, so only a check of the data can tell."""


def prove_bounds(tensor: Tensor, scope: ProofScope, with_data: bool = False) -> None:
    """Positions from data are left to `faults`, unless `with_data` is set."""
    statement = scope.statement
    # A context is a chain of (condition, truth) pairs. It becomes arithmetic only if intervals fail, so that a
    # run-time scalar in a condition delays the proof only when the proof needs it.
    root: _Context = () if statement.guard is None else ((statement.guard, True),)
    pending = [(expr, () if expr is statement.guard else root) for expr in reversed(statement.expressions)]
    seen: set[object] = set()
    safe: set[Expr] = set()
    while pending:
        expr, context = item = pending.pop()
        if item in seen or expr.positional:
            continue
        seen.add(item)
        if isinstance(expr, Read) and expr not in safe and _check(scope, expr, expr.tensor, context, with_data):
            safe.add(expr)
        for child, under in reversed(branches(expr)):
            pending.append((child, (*context, under) if under and _tells_position(under[0]) else context))
    _check(scope, statement, tensor, root, with_data)


def _tells_position(condition: Expr) -> bool:
    return any(node.positional and node.dtype.kind == "b" for node in walk(condition))


def _check(scope: ProofScope, owner: Read | Statement, tensor: Tensor, context: _Context, with_data: bool) -> bool:
    """Raises if an access can miss. Returns whether it is safe in any context."""
    unconditionally = True
    access = f"`{tensor.name}` is {'read' if isinstance(owner, Read) else 'written'}"
    for axis, (subscript, extent) in enumerate(zip(owner.subscripts, tensor.shape)):
        if not (subscript.positional or with_data):
            continue
        term, data = scope.positions.subscript(subscript)
        if any(datum.cut for datum in data):
            raise NeedsCheck(f"{access} at positions from data")
        misses = arith.negate(arith.within(term, length := number_of(extent)))
        if misses == arith.FALSE:
            continue
        unconditionally = False
        where = arith.all_of(*(scope.positions.possible(*test) for test in context))
        misses = arith.all_of(misses, where)
        if not data and not arith.has_sizes(misses):
            if (point := solver.witness(misses)) is not None:
                raise _error(scope, owner, tensor, axis, misses, point)
        elif not _stays_inside(scope, term, length, where, f"{access} inside axis {axis}"):
            if data:
                raise NeedsCheck(f"{access} at positions from data")
            raise BoundsError(
                f"cannot prove that {access} inside its shape {tensor.shape}",
                locate(scope.statement, owner, axis),
                "Shorten the range, guard it with `if`, use clip(), or give numbers for the extents.",
            )
    return unconditionally


def _stays_inside(scope: ProofScope, term: Term, length: Term, where: Term, reason: str) -> bool:
    """Whether a subscript is in range at all sizes of the class, if need be with a guard on each of its ends."""
    (low, high), has_points, given = arith.ends(term), arith.negate(scope.is_empty), assumptions()
    sides = (arith.less(term, 0), arith.at_most(0, low)), (arith.at_most(length, term), arith.less(high, length))
    for misses, enough in sides:
        if enough == arith.TRUE or never(misses, where, has_points):
            continue
        # A call's sizes have to meet the guard. An export's examples stand for no call, so any sizes may.
        if not given.holds(enough) and (given.may_specialise or never(enough, has_points)):
            return False
        with guards.unless(scope.is_empty):
            given.require(enough, reason)
    return True


def _error(
    scope: ProofScope, owner: Read | Statement, tensor: Tensor, axis: int, misses: Term, point: dict[Var, int]
) -> BoundsError:
    verb, noun = ("read", "read") if isinstance(owner, Read) else ("written", "write")
    span = locate(scope.statement, owner, axis)
    remedy = f"Shorten the range, guard the {noun} with `if`, or use clip()."
    if not solver.holds_at(misses, point):
        headline = f"cannot prove that `{tensor.name}` is {verb} inside its shape {tensor.shape}"
        return BoundsError(headline, span, f"A product of indices, or a quotient by one, is bounded loosely. {remedy}")
    subscript = owner.subscripts[axis]
    position = scope.position(owner.subscripts, point)
    if position[axis] < 0:
        remedy = f"A negative position does not count from the end. {remedy}"
    known = scope.scalars or {}
    scalars = {n.name: known[n.name] for n in walk(subscript) if isinstance(n, Scalar) and n.name in known}
    where = listed(scope.named(point, indices_in(subscript)) | scalars)
    return BoundsError(
        f"`{tensor.name}` is {verb} outside its shape {tensor.shape}",
        span,
        f"{f'At {where} this' if where else 'This'} is {position[axis]}, "
        f"and axis {axis} has {tensor.shape[axis]} elements. {remedy}",
        Counterexample(tensor.name, tensor.shape, position, (scope.named(point),)),
    )
