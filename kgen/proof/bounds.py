"""Proves that every read and write stays inside its tensor. Intervals go first; isl settles the rest."""

from __future__ import annotations

from kgen import arith, solver
from kgen.arith import Term, Var
from kgen.bind.size import number_of
from kgen.errors import BoundsError, Counterexample
from kgen.ir import Expr, Read, Scalar, Statement, Tensor, branches, indices_in, locate, walk
from kgen.proof.scope import Scope, listed, rules_out

_Context = tuple[tuple[Expr, bool], ...]


def prove_bounds(tensor: Tensor, scope: Scope) -> None:
    """Positions from data are left to `faults`."""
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
        if isinstance(expr, Read) and expr not in safe and _check(scope, expr, expr.tensor, context):
            safe.add(expr)
        for child, under in reversed(branches(expr)):
            pending.append((child, (*context, under) if under and _tells_position(under[0]) else context))
    _check(scope, statement, tensor, root)


def _tells_position(condition: Expr) -> bool:
    return any(node.positional and node.dtype.kind == "b" for node in walk(condition))


def _check(scope: Scope, owner: Read | Statement, tensor: Tensor, context: _Context) -> bool:
    """Raises if an access can miss. Returns whether it is safe in any context."""
    unconditionally = True
    for axis, (subscript, extent) in enumerate(zip(owner.subscripts, tensor.shape)):
        if not subscript.positional:
            continue
        term, _ = scope.positions.subscript(subscript)
        misses = arith.negate(arith.within(term, length := number_of(extent)))
        if misses == arith.FALSE:
            continue
        unconditionally = False
        misses = arith.all_of(misses, *(scope.positions.possible(*test) for test in context))
        if arith.has_sizes(misses):
            low, high = arith.ends(term)
            inside = arith.all_of(arith.at_most(0, low), arith.less(high, length))
            if not rules_out(misses, inside):
                raise BoundsError(f"cannot prove that `{tensor.name}` is reached inside its shape {tensor.shape}")
        elif (point := solver.witness(misses)) is not None:
            raise _error(scope, owner, tensor, axis, misses, point)
    return unconditionally


def _error(
    scope: Scope, owner: Read | Statement, tensor: Tensor, axis: int, misses: Term, point: dict[Var, int]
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
    scalars = {n.name: (scope.scalars or {})[n.name] for n in walk(subscript) if isinstance(n, Scalar)}
    where = listed(scope.named(point, indices_in(subscript)) | scalars)
    return BoundsError(
        f"`{tensor.name}` is {verb} outside its shape {tensor.shape}",
        span,
        f"{f'At {where} this' if where else 'This'} is {position[axis]}, "
        f"and axis {axis} has {tensor.shape[axis]} elements. {remedy}",
        Counterexample(tensor.name, tensor.shape, position, (scope.named(point),)),
    )
