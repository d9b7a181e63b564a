"""The footprint of a block: which window of each tensor it needs, and which points of each statement it visits.

It is worked out from the block back to the tensors that are in memory. Every window holds all that is needed, and may
hold more. Reads of one tensor that lie far apart, as in `x + x.T`, get a window each.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from kgen import arith
from kgen.arith import Term
from kgen.exclusive import compiling
from kgen.ir import Expr, Read, Statement, Tensor, branches
from kgen.out_of_core import boxes
from kgen.out_of_core.boxes import Box, Range
from kgen.out_of_core.intervals import Sum, as_sum, as_test, narrow, restricted, span
from kgen.proof.scope import ProofScope

# Each window of a computed tensor asks for windows of its own, so their number has to stop somewhere.
_MOST_WINDOWS = 12


class Rule:
    """One statement, ready for interval arithmetic."""

    def __init__(self, statement: Statement, scalars: Mapping[str, Any]) -> None:
        self.statement = statement
        self.scope = scope = ProofScope(statement, scalars)
        #: The constants that its subscripts divide by.
        self.divisors: list[int] = []
        numbers = {var: number for number, var in enumerate(scope.variables.values())}

        def position(subscript: Expr) -> Sum:
            term = scope.positions.subscript(subscript)[0]
            self.divisors += filter(None, map(arith.denominator, arith.subterms(term)))
            return as_sum(term, numbers)

        self.all_points = boxes.whole(tuple(statement.extents.values()))
        self.writes = [(axis, position(s)) for axis, s in enumerate(statement.subscripts) if s.positional]
        self._is_coupled = any(len(term[1]) > 1 or type(a) is not int for _, term in self.writes for _, a in term[1])
        self._domain = None if scope.domain == arith.TRUE else as_test(scope.domain, numbers)
        self.accesses = [
            (
                read,
                None if where == arith.TRUE else as_test(where, numbers),
                [(position(s), extent - 1, s.positional) for s, extent in zip(read.subscripts, read.tensor.shape)],
            )
            for read, where in self._conditions().items()
        ]

    def _conditions(self) -> dict[Read, Term]:
        """Each read, and where it may happen."""
        found: dict[Read, Term] = {}
        pending, seen = [(expr, arith.TRUE) for expr in reversed(self.statement.expressions)], set()
        while pending:
            expr, where = item = pending.pop()
            if item in seen or expr.positional:
                continue
            seen.add(item)
            if isinstance(expr, Read):
                found[expr] = arith.any_of(found.get(expr, arith.FALSE), where)
            for child, under in reversed(branches(expr)):
                pending.append((child, arith.all_of(where, self.scope.positions.possible(*under)) if under else where))
        return found

    def points(self, box: Box) -> list[Range] | None:
        """A range of each index, around the points that write inside the box. None if there are none."""
        points = list(self.all_points)
        for _ in range(3 if self._is_coupled else 1):
            for axis, term in self.writes:
                if not narrow(term, *box[axis], points):
                    return None
        return None if self._domain and restricted(self._domain, points) is None else points

    def middle_element(self) -> Box:
        """The element that the point in the middle writes, with 0 along an axis that depends on data."""
        middle = [(last // 2, last // 2) for _, last in self.all_points]
        written = {axis: span(term, middle) for axis, term in self.writes}
        return tuple(written.get(axis, (0, 0)) for axis in range(len(self.statement.subscripts)))

    def reads(self, points: list[Range]) -> list[tuple[Read, Box]]:
        """The reads that may happen at these points, and the elements that they reach."""
        found = []
        for read, where, subscripts in self.accesses:
            if where and restricted(where, points) is None:
                continue
            box = []
            for term, end, is_proved in subscripts:
                first, last = span(term, points)
                if is_proved and (last < 0 or first > end or end < 0):
                    break
                # A position from data that misses the tensor also misses the window, and is found there.
                box.append((max(min(first, end), 0), min(max(last, 0), end)))
            else:
                found.append((read, tuple(box)))
        return found


@dataclass(eq=False, slots=True)
class Region:
    tensor: Tensor
    box: Box
    #: The statements that write here: the points that they visit, and the window that serves each read.
    visits: list[tuple[Rule, list[Range], dict[Read, Region]]] = field(default_factory=list)
    base: Region | None = None
    #: It is the base of another window, so it has to keep that one's box.
    is_fixed: bool = False

    @property
    def nbytes(self) -> int:
        return boxes.volume(self.box) * self.tensor.dtype.itemsize


@dataclass(slots=True)
class Footprint:
    #: Of tensors that are in memory.
    read: list[Region]
    #: Of the block itself, and then of what is computed on the way; each comes before those it needs.
    computed: list[Region]

    @property
    def is_unchanged(self) -> bool:
        """No statement writes in the block, which is thus a copy of what an input holds there."""
        return bool(self.read) and not self.read[0].tensor.statements and not any(w.visits for w in self.computed)


class FootprintAnalysis:
    """Gives the footprints of blocks of `root`. The tensors in `stored`, and the inputs, are read from memory."""

    def __init__(self, root: Tensor, stored: Collection[Tensor], scalars: Mapping[str, Any]) -> None:
        self.root, self.scalars = root, scalars
        order: dict[Tensor, bool] = {}
        stack = [(root, False)]
        while stack:
            tensor, ready = stack.pop()
            is_computed = tensor is root or bool(tensor.statements and tensor not in stored)
            if ready or not is_computed:
                order.setdefault(tensor, is_computed)
            elif tensor not in order:
                stack += [(tensor, True), *((source, False) for source in tensor.sources())]
        self.sources = [tensor for tensor, is_computed in order.items() if not is_computed]
        with compiling():
            self.rules = {
                tensor: [Rule(statement, scalars) for statement in tensor.statements if not statement.is_empty]
                for tensor in reversed(order)
                if order[tensor]
            }

    def __call__(self, box: Box) -> Footprint:
        windows = {self.root: [Region(self.root, box)]}
        computed = []
        for tensor, rules in self.rules.items():
            for window in windows.pop(tensor, ()):
                computed.append(window)
                if 0 in tensor.shape:
                    continue
                if tensor.base is not None:
                    window.base = _request_exactly(windows, tensor.base, window.box)
                for rule in rules:
                    if (points := rule.points(window.box)) is not None:
                        served = {read: _request(windows, read.tensor, reach) for read, reach in rule.reads(points)}
                        window.visits.append((rule, points, served))
        return Footprint([window for group in windows.values() for window in group], computed)


def _request_exactly(windows: dict[Tensor, list[Region]], tensor: Tensor, box: Box) -> Region:
    group = windows.setdefault(tensor, [])
    window = next((window for window in group if window.box == box), None)
    if window is None:
        group.append(window := Region(tensor, box))
    window.is_fixed = True
    return window


def _request(windows: dict[Tensor, list[Region]], tensor: Tensor, box: Box) -> Region:
    """A window that holds the box: an earlier one, widened, unless that would take in more than a new one."""
    group = windows.setdefault(tensor, [])
    if group:
        size, wastes = boxes.volume(box), []
        for window in group:
            both = boxes.hull(window.box, box)
            if window.is_fixed and both != window.box:
                continue
            waste = boxes.volume(both) - boxes.volume(window.box) - size
            if waste <= 0:
                window.box = both
                return window
            wastes.append((waste, window))
        if len(wastes) >= _MOST_WINDOWS:
            window = min(wastes, key=lambda pair: pair[0])[1]
            window.box = boxes.hull(window.box, box)
            return window
    group.append(Region(tensor, box))
    return group[-1]
