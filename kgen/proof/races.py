"""Proves that no two plain writes reach one element."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from kgen import arith, solver
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.errors import Counterexample, RaceError
from kgen.ir import Index, Statement, Tensor, build, describe, indices_in, whole
from kgen.proof.scope import ProofScope, listed, never

REMEDY = "Write each element once, or combine the values with a reduction such as `+=` or `max=`."
#: A statement, and values of its indices.
Point = tuple[Statement, Mapping[str, int]]


def prove_distinct(tensor: Tensor, scalars: Mapping[str, Any] | None) -> None:
    statements = [statement for statement in tensor.statements if not statement.is_empty]
    if tensor.reduction:
        return
    boxes = []
    if is_scatter(tensor):  # What depends on data is left to `repeats`.
        statements = [statement for statement in statements if not _has_data(statement)]
        for statement in filter(_has_data, tensor.statements):
            _prove_unchecked_part(tensor, statement, scalars)
    for statement in statements:
        scope = ProofScope(statement, scalars)
        terms = _subscripts(scope)
        with guards.unless(scope.is_empty):
            known = determined(terms)
        if not known.issuperset(var for var in scope.variables.values() if var.length != 1):
            _compare(tensor, scope, ProofScope(statement, scalars, "j"))
        boxes.append(list(map(_progression, terms)))
    for (first, a), (second, b) in itertools.combinations(zip(statements, boxes), 2):
        if all(map(_may_meet, a, b)):
            _compare(tensor, ProofScope(first, scalars), ProofScope(second, scalars, "j"))


def _has_data(statement: Statement) -> bool:
    return not statement.is_empty and not all(subscript.positional for subscript in statement.subscripts)


def is_scatter(tensor: Tensor) -> bool:
    """Whether plain writes go to positions from data."""
    return not tensor.reduction and any(map(_has_data, tensor.statements))


def checked_part(statement: Statement) -> tuple[set[int], set[Index]]:
    """The axes that data or the guard bears on, if only through a shared index, and the indices of those and the guard.

    Two points meet only if they do both in this part and in the rest, which a proof can settle.
    """
    axes = {axis for axis, subscript in enumerate(statement.subscripts) if not subscript.positional}
    indices = set() if statement.guard is None else set(indices_in(statement.guard))
    for _ in range(len(statement.subscripts) + 1):
        indices.update(indices_in(*(statement.subscripts[axis] for axis in axes)))
        axes |= {axis for axis, s in enumerate(statement.subscripts) if not indices.isdisjoint(indices_in(s))}
    return axes, indices


def _prove_unchecked_part(tensor: Tensor, statement: Statement, scalars: Mapping[str, Any] | None) -> None:
    axes, indices = checked_part(statement)
    subscripts = tuple(build.const(0) if axis in axes else s for axis, s in enumerate(statement.subscripts))
    extents = {i: extent for i, extent in statement.extents.items() if i not in indices}
    part = replace(statement, subscripts=subscripts, guard=None, extents=extents)
    try:
        prove_distinct(replace(tensor, statements=(part,)), scalars)
    except RaceError as error:
        if error.example is None:
            raise
        raise RaceError(f"each position in `{tensor.name}` is written twice", error.span, error.advice) from None


def _progression(term: Term) -> tuple[int, int, int, int]:
    """The least and greatest value of a term, a step that its values are apart, and their remainder by that step."""
    offset = arith.split(term)[1]
    return *arith.bounds(term), arith.divisor(term - offset), offset


def _may_meet(a: tuple[int, ...], b: tuple[int, ...]) -> bool:
    return a[0] <= b[1] and b[0] <= a[1] and (a[3] - b[3]) % (math.gcd(a[2], b[2]) or 1) == 0


def is_positional_system(parts: Iterable[tuple[Var, Term]]) -> bool:
    """Whether each variable steps further than all the finer ones reach together, like the digits of a number."""
    reach, apart = 0, []
    for var, step in sorted(parts, key=lambda part: abs(arith.hint(part[1]))):
        distance = arith.maximum(step, -step)
        apart.append(arith.TRUE if var.length == 1 else arith.less(reach, distance))
        reach += arith.multiply(distance, var.length - 1)
    return guards.establish(arith.all_of(*apart), "no element is written twice")


def determined(terms: Sequence[Term]) -> set[Var]:
    """Variables whose values follow from the values of the terms."""
    found: set[Var] = set()
    for strides in sorted(map(arith.strides, terms), key=len):
        parts = {atom: step for atom, step in strides.items() if atom not in found}
        if all(isinstance(atom, Var) for atom in parts) and is_positional_system(parts.items()):
            found.update(parts)
    return found


def _subscripts(scope: ProofScope) -> list[Term]:
    return [scope.positions.subscript(subscript)[0] for subscript in scope.statement.subscripts]


def _kept_apart(tensor: Tensor, a: ProofScope, b: ProofScope, meet: Term) -> bool:
    """Whether two points never meet at any sizes of the class, if need be with a guard that separates their boxes."""
    is_empty = arith.any_of(a.is_empty, b.is_empty)
    if never(meet, arith.negate(is_empty)):
        return True
    boxes = zip(map(arith.ends, _subscripts(a)), map(arith.ends, _subscripts(b)))
    apart = arith.any_of(*(arith.less(p[1], q[0]) for pair in boxes for p, q in (pair, pair[::-1])))
    with guards.unless(is_empty):
        reason = f"no element of `{tensor.name}` is written twice"
        return a.statement is not b.statement and guards.establish(apart, reason)


def _compare(tensor: Tensor, a: ProofScope, b: ProofScope) -> None:
    meet = arith.all_of(a.domain, b.domain, *map(arith.equal, _subscripts(a), _subscripts(b)))
    if a.statement is b.statement:
        meet = arith.all_of(meet, arith.any_of(*map(arith.less, a.variables.values(), b.variables.values())))
    if arith.has_sizes(meet):
        if not _kept_apart(tensor, a, b, meet):
            headline = f"cannot prove that each element of `{tensor.name}` is written once"
            raise RaceError(headline, whole(b.statement), REMEDY)
        return
    point = solver.witness(meet)
    if point is None:
        return
    span = whole(b.statement)
    if not solver.holds_at(meet, point):
        reason = "A product of indices, or a quotient by one, is bounded loosely."
        raise RaceError(f"cannot prove that each element of `{tensor.name}` is written once", span, reason)
    position = a.position(a.statement.subscripts, point)
    raise written_twice(tensor, position, (a.statement, a.named(point)), (b.statement, b.named(point)))


def written_twice(tensor: Tensor, position: tuple[int, ...], first: Point, second: Point) -> RaceError:
    """The error for two points that write one element."""

    def place(statement: Statement, values: Mapping[str, int]) -> str:
        origin = "" if first[0] is second[0] else f"by `{describe(statement)}` "
        return (origin + (f"at {listed(values)}" if values else "")).strip()

    return RaceError(
        f"`{tensor.name}[{', '.join(map(str, position))}]` is written twice",
        whole(second[0]),
        f"It is written {place(*first)}, and again {place(*second)}. {REMEDY}",
        Counterexample(tensor.name, tensor.shape, position, (first[1], second[1])),
    )
