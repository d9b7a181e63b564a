"""Gives each index of a statement its range, and each axis of an undeclared target its extent."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from kgen import arith, limits
from kgen.arith import Term
from kgen.bind import open_ranges
from kgen.bind.size import LARGEST, assumptions, is_symbolic
from kgen.errors import BoundsError, Counterexample, ShapeError
from kgen.ir import (
    LOGIC,
    Apply,
    Const,
    Expr,
    Index,
    Measure,
    Read,
    Statement,
    branches,
    indices_in,
    locate,
    walk,
    whole,
)
from kgen.ir.scans import scans_in
from kgen.solver import greatest

_COUNTING_OPS = frozenset({"add", "sub", "mul", "neg", "floordiv"})
_SHIFT_ADVICE = "Indices count from 0: shift the subscript, guard the read with `if`, or use clip()."


@dataclass(frozen=True)
class _Use:
    """One subscript of one read."""

    read: Read
    axis: int
    indices: tuple[Index, ...]
    conditional: bool
    counts: bool

    @property
    def subscript(self) -> Expr:
        return self.read.subscripts[self.axis]

    @property
    def length(self) -> int:
        return self.read.tensor.shape[self.axis]

    def __str__(self) -> str:
        return f"axis {self.axis} of `{self.read.tensor.name}` {self.read.tensor.shape}"


def is_plain(subscript: Expr) -> bool:
    """Whether a subscript is made of indices and constants by sums, products and quotients alone."""
    return all(
        isinstance(n, Index | Const | Measure) or (isinstance(n, Apply) and n.op in _COUNTING_OPS)
        for n in walk(subscript)
    )


def _tests_position(condition: Expr) -> bool:
    if isinstance(condition, Apply) and condition.op in LOGIC:
        return any(map(_tests_position, condition.args))
    return condition.positional


def _uses(statement: Statement) -> Iterator[_Use]:
    guarded = statement.guard is not None
    stack = [(expr, guarded and expr is not statement.guard) for expr in reversed(statement.expressions)]
    seen = set()
    while stack:
        expr, conditional = item = stack.pop()
        if item in seen or expr.positional:
            continue
        seen.add(item)
        if isinstance(expr, Read):
            for axis, subscript in enumerate(expr.subscripts):
                yield _Use(expr, axis, tuple(indices_in(subscript)), conditional, is_plain(subscript))
        is_choice = isinstance(expr, Apply) and expr.op == "where"
        for child, under in reversed(branches(expr)):
            stack.append((child, conditional or (under is not None and (is_choice or _tests_position(under[0])))))


def _mentions(term: Term) -> int:
    """How many times variables appear in a term."""
    return 1 if isinstance(term, arith.Var) else sum(map(_mentions, term.args))


def _ends(term: Term) -> tuple[int, int]:
    """The least and greatest value of a plain term. Intervals are too wide for one such as `i - i // 2`."""
    if _mentions(term) == len(arith.variables(term)):
        return arith.bounds(term)
    return -(greatest(-term, arith.TRUE) or 0), greatest(term, arith.TRUE) or 0


def _longest(use: _Use, index: Index, extents: Mapping[Index, int]) -> int | None:
    """How far `index` can count before the subscript leaves its axis; None if it never does."""
    if use.subscript is index:
        return use.length
    if is_symbolic(use.length) or open_ranges.involves_sizes(extents, use.subscript):
        return open_ranges.longest(use.subscript, index, use.length, extents)

    def inside(count: int) -> bool:
        low, high = _ends(open_ranges.counted(use.subscript, {**extents, index: count})[0])
        return low >= 0 and high < use.length

    if not inside(1):
        return 0
    term, variables = open_ranges.counted(use.subscript, {**extents, index: limits.POSITION})
    var = variables[index]
    if arith.is_linear_in(term, var):
        step = arith.coefficient(term, var)
        low, high = _ends(term - step * var)
        return None if step == 0 else (use.length - 1 - high) // step + 1 if step > 0 else low // -step + 1
    good, bad = 1, 2 * use.length
    while inside(bad):
        if bad > limits.POSITION:
            return None
        good, bad = bad, 4 * bad
    while bad - good > 1:
        middle = (good + bad) // 2
        good, bad = (middle, bad) if inside(middle) else (good, middle)
    return good


def _falls(use: _Use, index: Index, extents: Mapping[Index, int]) -> bool:
    """Whether a subscript goes down as `index` goes up."""
    term, variables = open_ranges.counted(use.subscript, {**extents, index: LARGEST})
    start = dict.fromkeys(variables.values(), 0)
    end = start | {variables[index]: LARGEST - 1}
    falls = arith.less(arith.substitute(term, end), arith.substitute(term, start))
    return assumptions().holds(falls) if arith.variables(falls) else bool(falls == arith.TRUE)


def _falls_from_zero(use: _Use, index: Index, extents: Mapping[Index, int]) -> bool:
    """Whether a subscript is like `-x`: it goes down, and names no place to start from. It leaves its axis at once."""
    sums = (node for node in walk(use.subscript) if isinstance(node, Apply) and node.op in ("add", "sub"))
    if use.subscript is index or any(arg.uniform for node in sums for arg in node.args):
        return False
    return _falls(use, index, extents)


def _flip_advice(index: Index) -> str:
    return f"A negative position does not count from the end: to flip an axis of W, write `W - 1 - {index.name}`."


def _counting(index: Index, uses: Sequence[_Use], extents: Mapping[Index, int]) -> list[_Use]:
    alone_when_guarded = all(use.subscript is index for use in uses if use.conditional)
    return [
        use
        for use in uses
        if use.counts
        and (alone_when_guarded or not use.conditional)
        and all(other is index or other in extents for other in use.indices)
    ]


def _from_reads(statement: Statement, index: Index, uses: Sequence[_Use], extents: Mapping[Index, int]) -> int | None:
    reach = {use: count for use in uses if (count := _longest(use, index, extents)) is not None}
    if not reach:
        return None
    shortest = min(reach, key=reach.__getitem__)
    count = reach[shortest]
    falling = [use for use in reach if _falls_from_zero(use, index, extents)]
    if falling and all(reach[use] > reach[falling[0]] for use in reach if use not in falling):
        raise BoundsError(
            f"`{index.name}` counts down from the start of {falling[0]}",
            locate(statement, falling[0].read, falling[0].axis),
            f"{_flip_advice(index)} Otherwise give the range with `for {index.name} < ...`.",
        )
    for use in reach:
        if use.subscript is not index or use.length == count:
            continue
        same_tensor = (other for other in reach if other.read.tensor is use.read.tensor and other.read is not use.read)
        if all(reach[other] != count for other in same_tensor):
            raise ShapeError(
                f"`{index.name}` has {use.length} values in {use}, but only {count} fit {shortest}",
                locate(statement, shortest.read, shortest.axis),
                f"Pass shapes that agree, or give the range with `for {index.name} < {count}`.",
            )
    others = [extents[other] for other in shortest.indices if other in extents]
    if is_symbolic(count):
        open_ranges.require_points(count, shortest.length, *others)
    elif count == 0 and shortest.length > 0 and 0 not in others:
        low, high = _ends(open_ranges.counted(shortest.subscript, {**extents, index: 1})[0])
        tensor, reached = shortest.read.tensor, low if low < 0 else high
        position = tuple(reached if axis == shortest.axis else 0 for axis in range(len(tensor.shape)))
        raise BoundsError(
            f"`{tensor.name}` is read outside its shape {tensor.shape}",
            locate(statement, shortest.read, shortest.axis),
            f"At {index.name} = 0 this reaches {reached}, and axis {shortest.axis} has {shortest.length} elements. "
            + (_flip_advice(index) if low < 0 and _falls(shortest, index, extents) else _SHIFT_ADVICE),
            Counterexample(tensor.name, tensor.shape, position, ({index.name: 0},)),
        )
    return count


def infer_ranges(statement: Statement, shape: Sequence[int | None], declared: bool) -> dict[Index, int]:
    """The extent of every index. The target's `shape` decides before the reads if `declared`, else after them."""
    indices = list(dict.fromkeys([*indices_in(*statement.expressions), *statement.extents]))
    extents = {i: i.extent for i in indices if i.extent is not None}
    alone = {s: n for s, n in zip(statement.subscripts[::-1], shape[::-1]) if isinstance(s, Index) and n is not None}
    if declared:
        extents = alone | extents
    uses: dict[Index, list[_Use]] = {i: [] for i in indices if i not in extents}
    for use in _uses(statement) if uses else ():
        for i in use.indices:
            uses.get(i, []).append(use)
    while pending := [i for i in uses if i not in extents]:
        usable = {i: _counting(i, uses[i], extents) for i in pending}

        def may_shorten(i: Index, usable: Mapping[Index, list[_Use]] = usable) -> bool:
            """A read that does not count yet may still shorten the axes that do."""
            tensors = {use.read.tensor for use in usable[i]}
            return any(use.read.tensor in tensors for use in uses[i] if use not in usable[i])

        for i in sorted(pending, key=may_shorten):
            if (count := _from_reads(statement, i, usable[i], extents)) is not None:
                extents[i] = count
                break
        else:
            if declared_ones := [i for i in pending if i in alone]:
                extents[declared_ones[0]] = alone[declared_ones[0]]
            elif found := _scan_range(statement, pending, extents):
                extents |= found
            else:
                raise _no_range(statement, pending, uses)
    return {i: extents[i] for i in indices}


def _scan_range(statement: Statement, pending: Sequence[Index], extents: Mapping[Index, int]) -> dict[Index, int]:
    """The range of one more index, if this is a scan: it takes all the terms there are, and has an element for each."""
    scans = scans_in(statement)
    uses = list(_uses(replace(statement, guard=None))) if scans else []
    for i in pending:
        usable = _counting(i, [use for use in uses if i in use.indices], extents)
        if (count := _from_reads(statement, i, usable, extents)) is not None:
            return {i: count}
    pairs = [(scan.position, scan.term) for scan in scans] + [(scan.term, scan.position) for scan in scans]
    return next(({i: extents[other]} for i, other in pairs if i in pending and other in extents), {})


def _no_range(statement: Statement, pending: Sequence[Index], uses: Mapping[Index, Sequence[_Use]]) -> ShapeError:
    """Names enough indices that, once they have ranges, the reads give one to each of the others."""
    asked: list[Index] = []
    known = {i: 1 for own in uses.values() for use in own for i in use.indices if i not in pending}
    written = indices_in(*statement.subscripts)
    # An index that no read could bound comes first, and then one that is not written, such as a window's.
    left = sorted(pending, key=lambda i: (any(use.counts for use in uses[i]), i in written, -pending.index(i)))
    while left:
        bounded = next((i for i in left if _counting(i, uses[i], known)), None)
        asked += [] if bounded else left[:1]
        known[left.pop(left.index(bounded) if bounded else 0)] = 1
    names = [i.name for i in pending if i in (asked or pending[:1])]
    ranges, keywords = (", ".join(name + sign for name in names) for sign in (" < ...", "=..."))
    others = f", nor {'has' if len(names) == 2 else 'have'} `{'`, `'.join(names[1:])}`" if names[1:] else ""
    advice = f"No read bounds {'them' if others else 'it'}. Add `for {ranges}` (in Python, `kgen.indices({keywords})`)"
    if all(i in statement.subscripts for i in asked):
        advice += f", or declare the shape of `{statement.target}`"
    return ShapeError(f"index `{names[0]}` has no range{others}", whole(statement), f"{advice}.")
