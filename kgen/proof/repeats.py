"""Builds the run-time check that a plain scatter's positions are distinct, as two more maps.

Each point writes its own number into a table, at its position, and then reads it back. Of two points that meet, at
least one finds another number. Only entries that were written are read, so the table is never cleared, and the cost
follows the points.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kgen import arith
from kgen.bind import Positions, guards, scalar_variable
from kgen.bind.size import assumptions, number_of
from kgen.dtypes import INT32, INT64
from kgen.ir import Expr, Graph, Index, Read, Statement, Tensor, build, indices_in
from kgen.powers import floor_power
from kgen.proof.races import checked_part, determined, is_scatter
from kgen.proof.scope import ProofScope

# A table with more entries than the first number, and more for each point than the second, gets two levels.
_LARGE_TABLE, _SPARSE_TABLE = 1 << 24, 64


@dataclass(frozen=True)
class RepeatCheck:
    """The test of one tensor."""

    target: Tensor
    #: The axes along which points may meet.
    axes: tuple[int, ...]
    #: The target's statements, over the indices that those axes depend on, and at 0 on the other axes.
    statements: tuple[Statement, ...]

    def faults(self) -> list[tuple[Expr, Mapping[Index, int]]]:
        """For each statement: the condition that a point has lost its place to another, and the points."""
        size = math.prod(self.target.shape[axis] for axis in self.axes)
        keys = [self._key(statement) for statement in self.statements]
        counts = [math.prod(statement.extents.values()) for statement in self.statements]
        numbers = [_number(statement, sum(counts[:n])) for n, statement in enumerate(self.statements)]
        entries, points = number_of(size), number_of(sum(counts))
        is_sparse = arith.all_of(arith.less(_LARGE_TABLE, entries), arith.less(_SPARSE_TABLE * points, entries))
        has_one_way = arith.has_sizes(is_sparse) and not assumptions().may_specialise  # As an export does.
        if not has_one_way and guards.decide(is_sparse):
            # The points in each page of the table agree on one of them, whose number then stands for the page.
            page = floor_power(math.isqrt(arith.hint(entries) // max(arith.hint(points), 1)) + 1)
            pages = [build.integer("floordiv", key, build.const(page)) for key in keys]
            leaders = self._claimed(pages, numbers, (size + page - 1) // page, points)
            offsets = [build.integer("mod", key, build.const(page)) for key in keys]
            keys = [_flat(pair, (sum(counts), page)) for pair in zip(leaders, offsets)]
            size = sum(counts) * page
        owners = self._claimed(keys, numbers, size, points)
        losses = (build.apply("ne", owner, number) for owner, number in zip(owners, numbers))
        return [
            (lost if statement.guard is None else build.apply("and", statement.guard, lost), statement.extents)
            for statement, lost in zip(self.statements, losses)
        ]

    def _key(self, statement: Statement) -> Expr:
        return _flat([statement.subscripts[a] for a in self.axes], [self.target.shape[a] for a in self.axes])

    def _claimed(self, keys: Sequence[Expr], numbers: Sequence[Expr], size: int, points: arith.Term) -> list[Expr]:
        """What each point finds at its key, after all have written their numbers there."""
        dtype = INT32 if guards.decide(arith.less(points, 1 << 31)) else INT64
        claims = tuple(
            Statement("owner", (key,), number, statement.guard, None, statement.extents)
            for statement, key, number in zip(self.statements, keys, numbers)
        )
        table = Tensor("owner", (size,), dtype, claims)
        return [Read(dtype, False, table, (key,)) for key in keys]


def repeat_checks(graph: Graph) -> Iterator[RepeatCheck]:
    """One for each plain scatter whose points may meet, in the order of the program."""
    for tensor in filter(is_scatter, graph.tensors()):
        statements = [statement for statement in tensor.statements if not statement.is_empty]
        if 0 in map(number_of, tensor.shape) or (len(statements) == 1 and _is_injective(statements[0])):
            continue  # With no elements, any write fails the check of its bounds.
        parts = [checked_part(statement) for statement in statements]
        axes = set().union(*(own for own, _ in parts))
        if len(statements) > 1:
            axes |= {axis for s in statements for axis in range(len(tensor.shape)) if not _is_lone_index(s, axis)}
        yield RepeatCheck(tensor, tuple(sorted(axes)), tuple(_along(statement, axes) for statement in statements))


def _is_injective(statement: Statement) -> bool:
    """Whether the subscripts that need no data keep all points apart, as in `out[i, label[i]]`."""
    variables = ProofScope(statement, None).variables
    positions = Positions(variables, scalar_variable, str)
    known = determined([positions.integer(subscript) for subscript in statement.subscripts if subscript.positional])
    return known.issuperset(var for var in variables.values() if var.length != 1)


def _is_lone_index(statement: Statement, axis: int) -> bool:
    """Such an axis starts at 0 in every statement, so it keeps none of them apart."""
    own, others = statement.subscripts[axis], statement.subscripts[:axis] + statement.subscripts[axis + 1 :]
    return isinstance(own, Index) and own not in indices_in(*others)


def _along(statement: Statement, axes: set[int]) -> Statement:
    subscripts = tuple(s if axis in axes else build.const(0) for axis, s in enumerate(statement.subscripts))
    used = {*indices_in(*subscripts), *checked_part(statement)[1]}
    extents = {i: extent for i, extent in statement.extents.items() if i in used}
    return replace(statement, subscripts=subscripts, value=build.const(0), extents=extents)


def _flat(subscripts: Sequence[Expr], shape: Sequence[int]) -> Expr:
    """The row-major number of an element. A subscript that misses is held to its axis."""
    key: Expr = build.const(0)
    for subscript, extent in zip(subscripts, shape):
        held = build.integer("min", build.integer("max", subscript, build.const(0)), build.const(extent - 1))
        key = build.integer("add", build.integer("mul", key, build.const(extent)), held)
    return key


def _number(statement: Statement, first: int) -> Expr:
    return build.integer("add", build.point_number(statement.extents), build.const(first))
