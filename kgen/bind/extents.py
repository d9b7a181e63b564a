"""The shape of a tensor that the user did not declare."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith
from kgen.bind import open_ranges
from kgen.bind.positions import Positions
from kgen.bind.size import Size
from kgen.errors import ShapeError
from kgen.ir import Expr, Statement, indices_in, locate, scalars_in
from kgen.solver import greatest


def written_extent(statements: Sequence[Statement], axis: int) -> int:
    """The highest position written plus one, and at least stride x count."""
    return Size.largest(*(_reach(statement, axis) for statement in statements))


def _is_run_time(subscript: Expr) -> bool:
    return not subscript.positional or bool(scalars_in(subscript))


def _reach(statement: Statement, axis: int) -> int:
    subscript = statement.subscripts[axis]
    if _is_run_time(subscript):
        extents = ("100" if _is_run_time(s) else str(_reach(statement, n)) for n, s in enumerate(statement.subscripts))
        raise ShapeError(
            f"the shape of `{statement.target}` would depend on run-time values",
            locate(statement, statement, axis),
            f"Declare it: `{statement.target}: [{', '.join(extents)}]` has room for positions below 100. "
            "In Python, use `kgen.tensor(shape=...)`.",
        )
    if open_ranges.involves_sizes(statement.extents, *statement.expressions):
        guarded = statement.guard is not None and not scalars_in(statement.guard)
        if (extent := open_ranges.reach(subscript, statement.extents, guarded)) is None:
            headline = f"the shape of `{statement.target}` cannot be worked out for unknown sizes"
            raise ShapeError(headline, locate(statement, statement, axis), f"Declare it: `{statement.target}: [...]`.")
        return extent
    if any(statement.extents[i] == 0 for i in indices_in(subscript)):
        return 0
    term, variables = open_ranges.counted(subscript, statement.extents)
    strided = max((abs(arith.coefficient(term, var)) * var.extent for var in variables.values()), default=0)
    highest = arith.bounds(term)[1]
    guard = statement.guard
    if guard is not None and scalars_in(guard):
        guard = None
    if highest >= strided and (guard is not None or not all(isinstance(a, arith.Var) for a in arith.split(term)[0])):
        names = {i: arith.counter(f"i{n}", max(count, 1)) for n, (i, count) in enumerate(statement.extents.items())}
        positions = Positions(names, lambda _: 0, str)
        found = greatest(positions.integer(subscript), arith.TRUE if guard is None else positions.possible(guard, True))
        highest = -1 if found is None else found
    return max(highest + 1, strided)
