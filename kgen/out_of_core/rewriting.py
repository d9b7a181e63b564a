"""New statements and tensors for splitting: copies, and reductions and scans in steps."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from kgen import dtypes
from kgen.dtypes import BOOL, INT64
from kgen.ir import Apply, Expr, Index, Read, Statement, Tensor, build, index
from kgen.ir.build import integer
from kgen.ir.scans import Scan, conjunction


def test(op: str, a: Expr, b: Expr) -> Expr:
    return Apply(BOOL, False, op, (a, b), BOOL if op in ("and", "or") else INT64)


def no_statement(target: str, rank: int, reduction: str | None) -> Statement:
    """A statement with no points. It tells a tensor that nothing writes from an input."""
    never = index("i")
    return Statement(target, (never,) * rank, build.const(0), None, reduction, {never: 0})


def copy_of(tensor: Tensor) -> Tensor:
    return Tensor(
        tensor.name, tensor.shape, tensor.dtype, (no_statement(tensor.name, len(tensor.shape), None),), tensor
    )


def _substitution(known: dict[Expr, Expr]) -> Callable[[Expr], Expr]:
    def moved(expr: Expr) -> Expr:
        if expr not in known:
            if isinstance(expr, Read):
                known[expr] = replace(expr, subscripts=tuple(map(moved, expr.subscripts)))
            else:
                known[expr] = replace(expr, args=tuple(map(moved, expr.args))) if isinstance(expr, Apply) else expr
        return known[expr]

    return moved


def partial_results(tensor: Tensor, statement: Statement, runs: Mapping[Index, int]) -> Tensor:
    """What one reducing statement adds to its tensor, with a leading axis for each index in `runs`.

    Each step along such an axis takes in the given number of values of the index. The results have the type that the
    reduction accumulates in.
    """
    extents, known = dict(statement.extents), dict[Expr, Expr]()
    leading, guards = [], []
    for old, length in runs.items():
        if length == 1:
            leading.append(old)
            continue
        part, step, extent = index(f"{old.name}_part"), index(old.name), extents.pop(old)
        extents |= {part: -(-extent // length), step: length}
        known[old] = integer("add", integer("mul", build.const(length), part), step)
        leading.append(part)
        if extent % length:
            guards.append(test("lt", known[old], build.const(extent)))

    moved = _substitution(known)
    guard = statement.guard and moved(statement.guard)
    for in_range in guards:
        guard = in_range if guard is None else test("and", in_range, guard)
    subscripts = (*leading, *map(moved, statement.subscripts))
    spans = statement.spans and (statement.spans[0],) * len(leading) + statement.spans
    parted = replace(
        statement, subscripts=subscripts, value=moved(statement.value), guard=guard, extents=extents, spans=spans
    )
    shape = (*(extents[i] for i in leading), *tensor.shape)
    return Tensor(f"{tensor.name}_parts", shape, dtypes.accumulator(tensor.dtype), (parted,))


def combining(tensor: Tensor, partial: Tensor) -> Statement:
    """The statement that reduces partial results into their tensor."""
    extents = {index(f"i{axis}"): extent for axis, extent in enumerate(partial.shape)}
    indices = tuple(extents)
    value = Read(partial.dtype, False, partial, indices)
    return Statement(tensor.name, indices[len(indices) - len(tensor.shape) :], value, None, tensor.reduction, extents)


def scanned_in_parts(tensor: Tensor, scan: Scan, length: int) -> tuple[Tensor, Tensor, Tensor]:
    """The scan of each part of a long axis, what comes before each part, and the tensor as the join of the two."""
    terms, op, dtype = scan.terms, tensor.reduction, dtypes.accumulator(tensor.dtype)
    extent, size = tensor.shape[scan.axis], build.const(length)
    part, earlier, place, step = (index(f"{scan.position.name}_{role}") for role in ("part", "earlier", "at", "step"))
    ranges = {
        **scan.statement.extents,
        **dict.fromkeys((part, earlier), -(-extent // length)),
        place: length,
        step: length,
    }

    def at(*own: Expr) -> tuple[Any, ...]:
        return (*terms.subscripts[: scan.axis], *own, *terms.subscripts[scan.axis + 1 :])

    def reduced(name: str, axes: tuple[Index, ...], term: Index, value: Expr, guard: Expr | None) -> Tensor:
        statement = Statement(name, axes, value, guard, op, {i: ranges[i] for i in (*axes, term)}, span=terms.span)
        return Tensor(name, tuple(ranges[i] for i in axes), dtype, (statement,))

    term = integer("add", integer("mul", size, part), step)
    moved, exists = _substitution({scan.term: term}), test("lt", term, build.const(ranges[scan.term]))
    counts = conjunction(test("ge" if scan.reverse else "le", step, place), exists, terms.guard and moved(terms.guard))
    parts = reduced(f"{tensor.name}_parts", at(part, place), step, moved(terms.value), counts)
    total = Read(dtype, False, parts, at(earlier, build.const(0 if scan.reverse else length - 1)))
    starts = reduced(
        f"{tensor.name}_starts", at(part), earlier, total, test("gt" if scan.reverse else "lt", earlier, part)
    )

    last = integer("add" if scan.reverse else "sub", scan.position, build.const(int(scan.exclusive)))
    inside = test("and", test("ge", last, build.const(0)), test("lt", last, build.const(extent)))
    number, offset = integer("floordiv", last, size), integer("mod", last, size)
    axes = at(scan.position)
    joined = (
        Statement(tensor.name, axes, Read(dtype, False, *source), inside, op, {i: ranges[i] for i in axes})
        for source in ((starts, at(number)), (parts, at(number, offset)))
    )
    return parts, starts, replace(tensor, statements=tuple(joined))
