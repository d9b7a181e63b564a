"""Finds scans: reductions such as `out[i] += in[k] if k <= i`, in which each element continues its neighbour's.

A scan means what its statement means as a reduction. Knowing it for one only makes it cost less.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce

from kgen import dtypes
from kgen.dtypes import DType
from kgen.ir import build
from kgen.ir.expr import Apply, Expr, Index, Read, Statement, Tensor, indices_in

#: For `term op position`: whether the scan runs backwards, and whether it leaves out the position's own term.
_KINDS = {"le": (False, False), "lt": (False, True), "ge": (True, False), "gt": (True, True)}
_MIRRORED = {"le": "ge", "lt": "gt", "ge": "le", "gt": "lt"}


@dataclass(frozen=True)
class Scan:
    """A statement that reduces over the values of `term` up to `position`, or from it on if it is `reverse`."""

    statement: Statement
    position: Index
    term: Index
    reverse: bool
    exclusive: bool
    #: The comparison of the two indices, and the rest of the guard.
    order: Apply
    guard: Expr | None

    @property
    def axis(self) -> int:
        """Its axis in a target that is written at bare indices."""
        return self.statement.subscripts.index(self.position)

    @property
    def terms(self) -> Statement:
        """The statement with `term` in the place of `position`, over just the terms that some element takes."""
        extents = dict(self.statement.extents)
        length = extents.pop(self.position)
        if self.reverse:
            is_taken = build.apply("gt" if self.exclusive else "ge", self.term, build.const(0))
        else:
            is_taken = build.apply("lt", self.term, build.const(length - self.exclusive))
        subscripts = tuple(self.term if s is self.position else s for s in self.statement.subscripts)
        return replace(self.statement, subscripts=subscripts, guard=conjunction(is_taken, self.guard), extents=extents)


def conjunction(*conditions: Expr | None) -> Expr | None:
    """All of those that are given."""
    given = [condition for condition in conditions if condition is not None]
    return reduce(lambda a, b: build.apply("and", a, b), given) if given else None


def _conjuncts(condition: Expr) -> list[Expr]:
    if isinstance(condition, Apply) and condition.op == "and":
        return [part for arg in condition.args for part in _conjuncts(arg)]
    return [condition]


def scans_in(statement: Statement) -> list[Scan]:
    """The ways in which a statement is a scan, in the order of its target's axes."""
    if not statement.reduction or statement.guard is None:
        return []
    parts, kept, found = _conjuncts(statement.guard), indices_in(*statement.subscripts), []
    for part in parts:
        if not (isinstance(part, Apply) and part.op in _KINDS):
            continue
        others = [other for other in parts if other is not part]
        for (term, position), op in ((part.args, part.op), (part.args[::-1], _MIRRORED[part.op])):
            if not (isinstance(term, Index) and isinstance(position, Index)):
                continue
            if position in kept and term not in kept and position not in indices_in(statement.value, *others):
                found.append(Scan(statement, position, term, *_KINDS[op], part, conjunction(*others)))
    return sorted(found, key=lambda scan: kept.index(scan.position))


def scan_of(tensor: Tensor) -> Scan | None:
    """The scan that is all of a tensor: one statement at bare indices, which reduces over nothing else."""
    if len(tensor.statements) != 1 or tensor.base is not None or not (found := scans_in(tensor.statements[0])):
        return None
    scan, (statement,) = found[-1], tensor.statements
    extents = statement.extents
    if statement.is_empty or sorted(extents, key=id) != sorted((*statement.subscripts, scan.term), key=id):
        return None
    is_whole = all(extents[i] == n for i, n in zip(statement.subscripts, tensor.shape) if isinstance(i, Index))
    return scan if is_whole and (not scan.reverse or extents[scan.term] == extents[scan.position]) else None


def with_scans_apart(tensor: Tensor) -> Tensor:
    """The tensor, with each scan in it moved to a tensor of its own, of the type that the reduction runs in."""
    if scan_of(tensor) or not any(map(scans_in, tensor.statements)):
        return tensor
    running = dtypes.accumulator(tensor.dtype)
    return replace(tensor, statements=tuple(_reading_its_scan(s, running) for s in tensor.statements))


def _reading_its_scan(statement: Statement, running: DType) -> Statement:
    if statement.is_empty or not (found := scans_in(statement)):
        return statement
    scan, extents = found[-1], statement.extents
    kept, used = indices_in(*statement.subscripts), indices_in(statement.value, scan.order, *filter(None, [scan.guard]))
    axes, reduced = [i for i in kept if i in used], [i for i in extents if i not in kept]

    def read(own: list[Index], over: list[Index], value: Expr, guard: Expr | None) -> Read:
        """An element of a new tensor, which has an axis for each of its `own` indices and reduces over the others."""
        name, ranges = f"{statement.target}_scan", {i: extents[i] for i in (*own, *over)}
        part = Statement(name, tuple(own), value, guard, statement.reduction, ranges, span=statement.span)
        tensor = Tensor(name, tuple(extents[i] for i in own), running, (part,))
        return Read(running, False, tensor if over == [scan.term] else with_scans_apart(tensor), tuple(own))

    value, guard = statement.value, statement.guard
    if others := [i for i in reduced if i is not scan.term]:
        value = read([scan.term if i is scan.position else i for i in axes], others, value, scan.guard)
        guard = scan.order
    scanned = read(axes, [scan.term], value, guard)
    return replace(statement, value=scanned, guard=None, extents={i: extents[i] for i in kept})
