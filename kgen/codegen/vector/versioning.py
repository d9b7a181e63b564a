"""Loop versioning: where a block starts on each axis, and which version of its code runs there."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial

from kgen import arith
from kgen.arith import TRUE, Term, Var
from kgen.codegen.vector.lane_uniform import uniform_versions
from kgen.codegen.vector.partitioning import MOST_PARTITIONS, Partition, breakpoints, interiors, on_grid
from kgen.codegen.vector.vectorizer import Vectorizer
from kgen.lowering.nests import Nest, Store, Substitute, guarded_reductions
from kgen.schedule.irregular import open_quotients
from kgen.schedule.reduction_order import bordered_variables

# With two lane axes that both have borders, versions multiply. Past this many, an axis keeps only its interior apart.
_MOST_VERSIONS = 32
# Joined inputs may have this many, as each version is short.
_MOST_JOINED = 128
# More versions than this are searched by halves.
_LONGEST_CHAIN = 8
# A value with more nodes than this is worth keeping in vectors wherever its lanes come from.
_MOST_LOOPED_NODES = 8


@dataclass(frozen=True)
class Cursor:
    """The lanes of one axis start at the C variable `name`, or at 0 if it has none."""

    axis: Var
    rank: int
    lanes: int
    name: str | None = None
    #: Blocks start at multiples of `lanes`, but for a last one that steps back. Otherwise, at multiples of `step`.
    on_grid: bool = True
    step: int = 1
    step_back: bool = True
    #: The block may hang over either end of the axis.
    peeled: bool = False
    #: Other variables that move with the lanes, and their values at the first.
    companions: dict[Var, Term] = field(default_factory=dict)
    is_vector_axis: bool = False
    #: The blocks are known to lie in this partition of the grid.
    only: Partition | None = None
    #: Each block of the grid has code of its own.
    unrolled: bool = False


def write_blocks(
    vectorizer: Vectorizer, stores: tuple[Store, ...], cursors: Sequence[Cursor], promised: int = 1
) -> None:
    """Writes the stores once for each partition of each cursor's axis."""
    _Versions(vectorizer, promised).write(stores, list(cursors), 1, True)


def _has_short_borders(nest: Nest, axis: Var) -> bool:
    """Whether an open axis has borders that its first and last block may hold. An open ratio can move them anywhere."""
    return axis in bordered_variables(nest) and not open_quotients(nest, axis)


class _Versions:
    """The writer of a block's versions, and of the tests that choose among them."""

    def __init__(self, vectorizer: Vectorizer, promised: int) -> None:
        self.vectorizer, self.code, self.promised = vectorizer, vectorizer.code, promised
        self.is_simd, self.is_open = vectorizer.registers.is_simd, self.code.sizes is not None

    def write(self, stores: tuple[Store, ...], cursors: list[Cursor], versions: int, may_cut: bool) -> None:
        if not cursors:
            write = self._uniform_or_not if may_cut and (self.is_simd or self.is_open) else self._stores
            write(stores)
            return
        # The vector axis goes first: it has the most to gain from its own versions.
        cursor = max(cursors, key=lambda cursor: (cursor.name is None, cursor.is_vector_axis))
        rest = [other for other in cursors if other is not cursor]
        if cursor.name is None:
            self._lanes(stores, cursor, 0, cursor.lanes, TRUE, rest, versions, may_cut)
            return
        if cursor.axis.is_open:
            self._choose(self._open_versions(stores, cursor, rest, versions, may_cut), in_order=False)
            return
        partitions, complete = self._partitions(stores, cursor, _MOST_VERSIONS // versions if may_cut else 1)
        writers: list[tuple[str, Callable[[], None]]] = []
        count = versions * (len(partitions) + (not complete))
        for partition in partitions:
            test = self._test(cursor, partition, complete)
            writers.append((test, partial(self._partition, stores, cursor, partition, TRUE, rest, count, may_cut)))
        if not complete:
            reach = cursor.lanes - 1 if cursor.peeled else 0
            last = cursor.axis.extent - cursor.lanes + reach
            anywhere = Partition(
                -reach, last + reach if cursor.peeled or cursor.step_back else last + cursor.lanes - 1, cursor.lanes
            )
            hangs = cursor.peeled or not cursor.step_back
            writers.append(
                ("", lambda: self._partition(stores, cursor, anywhere, None if hangs else TRUE, rest, count, False))
            )
        self._choose(writers, complete and not cursor.unrolled)

    def _open_versions(
        self, stores: tuple[Store, ...], cursor: Cursor, rest: list[Cursor], versions: int, may_cut: bool
    ) -> list[tuple[str, Callable[[], None]]]:
        """Whole blocks, with the first and the last apart if the row has borders, and then those that hang over."""
        code, name, lanes, length = self.code, cursor.name or "", cursor.lanes, cursor.axis.length
        last, step = length - lanes, cursor.step
        if cursor.on_grid:
            step = math.gcd(lanes, arith.divisor(length)) if cursor.step_back else lanes
        hangs = cursor.peeled or not (cursor.step_back or arith.is_multiple(length, lanes))
        has_borders = may_cut and cursor.is_vector_axis and _has_short_borders(Nest((), stores), cursor.axis)

        def at(low: Term, high: Term, step: int, guard: Term | None = TRUE) -> Callable[[], None]:
            start = low if low == high else code.variable(name, low, high, step)
            is_cut = may_cut and guard is not None
            return partial(self._lanes, stores, cursor, start, lanes, guard, rest, 4 * versions, is_cut)

        def one_by_one() -> None:
            with code.loop(code.unique("point"), code.variable(name, 0, length - 1), length) as point:
                self.write(Substitute({cursor.axis: point}).stores(stores), rest, _MOST_VERSIONS, False)

        writers: list[tuple[str, Callable[[], None]]] = []
        if cursor.peeled:
            writers.append((f"{name} < 0 || {name} > {code.index(last)}", at(1 - lanes, length + lanes - 2, 1, None)))
        elif hangs:
            writers.append(
                (f"{name} > {code.index(last)}", one_by_one if self.is_simd else at(0, length - 1, step, None))
            )
        if not has_borders or cursor.peeled:
            return [*writers, ("", at(0, last, step))]
        writers.append((f"{name} == 0", at(0, 0, step)))
        if not hangs:
            writers.append((f"{name} == {code.index(last)}", at(last, last, step)))
        step = lanes if cursor.on_grid else step
        return [*writers, ("", at(step, last if hangs else last - 1, step))]

    def _choose(self, writers: Sequence[tuple[str, Callable[[], None]]], in_order: bool) -> None:
        """Writes the first version whose test holds. Many whose tests are `in_order` are searched by halves."""
        if len(writers) == 1:
            writers[0][1]()
            return
        if in_order and len(writers) > _LONGEST_CHAIN:
            low, high = writers[: len(writers) // 2], writers[len(writers) // 2 :]
            writers = [(half[-1][0], partial(self._choose, half, True)) for half in (low, high)]
        for place, (test, writer) in enumerate(writers):
            is_last = place == len(writers) - 1
            with self.code.otherwise("" if is_last else test) if place else self.code.scope(f"if ({test})"):
                writer()

    def _partitions(self, stores: tuple[Store, ...], cursor: Cursor, allowed: int) -> tuple[list[Partition], bool]:
        """The partitions, and whether every block is in one of them."""
        axis, lanes = cursor.axis, cursor.lanes
        if cursor.only is not None:
            return [cursor.only], True
        if cursor.unrolled:
            starts = range(0, axis.extent, lanes)
            return [Partition(start, start, min(lanes, axis.extent - start)) for start in starts], True
        nest = Nest((), stores)
        edges = breakpoints(nest.terms, axis) if allowed > 1 else [0, axis.extent]
        if cursor.on_grid:
            partitions = on_grid(edges, lanes, cursor.step_back)
            # Where many inputs are joined, each partition reads one or two, and a version for anywhere would read all.
            joined = min(2 * len(nest.loads), _MOST_JOINED) if allowed == _MOST_VERSIONS else 0
            if len(partitions) <= max(min(allowed, MOST_PARTITIONS), joined) or len(edges) == 2:
                return partitions, True
        found = interiors(edges, lanes, self._step(cursor, Partition(0, axis.extent - lanes, lanes)))
        if len(found) >= allowed:
            found = [max(found, key=lambda partition: partition.high - partition.low)]
        return found, len(edges) == 2 and not cursor.peeled

    def _step(self, cursor: Cursor, partition: Partition) -> int:
        if not cursor.on_grid:
            return cursor.step
        return math.gcd(cursor.lanes, partition.high) if cursor.step_back else cursor.lanes

    def _test(self, cursor: Cursor, partition: Partition, in_order: bool) -> str:
        if cursor.unrolled:
            return f"{cursor.name} == {partition.low}"
        last = cursor.axis.extent - cursor.lanes
        is_last_whole = partition.high == last or (
            not cursor.step_back and cursor.on_grid and partition.high > last - cursor.lanes
        )
        high = "LAST_ACCESSED_X" if cursor.is_vector_axis and is_last_whole else str(partition.high)
        if in_order or (partition.low == 0 and not cursor.peeled):
            return f"{cursor.name} <= {high}"
        return f"{cursor.name} >= {partition.low} && {cursor.name} <= {high}"

    def _partition(
        self,
        stores: tuple[Store, ...],
        cursor: Cursor,
        partition: Partition,
        guard: Term | None,
        rest: list[Cursor],
        versions: int,
        may_cut: bool,
    ) -> None:
        start = partition.low
        if partition.low < partition.high and cursor.name:
            start = self.code.variable(cursor.name, partition.low, partition.high, self._step(cursor, partition))
        self._lanes(stores, cursor, start, partition.lanes, guard, rest, versions, may_cut)

    def _lanes(
        self,
        stores: tuple[Store, ...],
        cursor: Cursor,
        start: Term,
        count: int,
        guard: Term | None,
        rest: list[Cursor],
        versions: int,
        may_cut: bool,
    ) -> None:
        lane = self.vectorizer.lane_axis(count, cursor.rank)
        if guard is None:
            stores = tuple(
                replace(s, guard=arith.all_of(s.guard, arith.within(start + lane, cursor.axis.length))) for s in stores
            )
        values = {var: first + lane for var, first in {cursor.axis: start, **cursor.companions}.items()}
        self.write(Substitute(values).stores(stores), rest, versions, may_cut)

    def _uniform_or_not(self, stores: tuple[Store, ...]) -> None:
        code, nest = self.code, Nest((), stores)
        lanes = self.vectorizer.axes_of(*map(arith.variables, nest.terms))
        taps = [axis for node in nest.reductions for axis in node.axes if not axis.is_open] if self.is_open else []
        versions = uniform_versions(stores, lanes, taps)
        with ExitStack() as stack:
            for condition, plain in versions.items():
                with code.when(condition):
                    self._stores(plain)
                stack.enter_context(code.otherwise())
            # A division for each lane, written out, would take every register from the other version as well.
            is_light = arith.divisions(*versions) and len(nest.nodes) <= _MOST_LOOPED_NODES
            if is_light or (versions and self.is_open and self.is_simd and nest.reductions):
                loops = {lane: stack.enter_context(code.loop(code.unique("lane"), 0, lane.extent)) for lane in lanes}
                stores = Substitute(loops).stores(stores)
            self._stores(stores)

    def _stores(self, stores: tuple[Store, ...]) -> None:
        nest = Nest((), stores)
        if nest.reductions:
            known = frozenset().union(*(store.value.free | arith.variables(store.guard) for store in stores))
            known -= {var for store in stores for var, _ in store.lets}
            self.vectorizer.reduce.ahead(self.vectorizer, guarded_reductions(nest, known))
        for store in stores:
            self.vectorizer.store(store, self.promised)
