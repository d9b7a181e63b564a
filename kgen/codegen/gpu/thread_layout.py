"""Thread layouts: how a work-group shares a box of items.

The threads form a smaller box that steps through the items. Each finds its place once, with its border tests and
divisions, and every further trip only adds constants to its addresses.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache

from kgen import arith
from kgen.arith import TRUE, Term
from kgen.codegen.c.code import Code

# Enough trips for all of a tile's loads to be in flight together.
_MOST_UNROLLED = 16


@lru_cache(maxsize=4096)
def thread_layout(counts: tuple[int, ...], group: int, together: int) -> tuple[int, ...]:
    """How many threads lie along each axis, for the fewest trips. The first `together` take successive items."""
    if not counts:
        return ()
    *outer, count = counts
    least = min(together, group, count)
    steps = range(arith.ceil_div(count, group), arith.ceil_div(count, least) + 1)
    even = {arith.ceil_div(count, step) for step in steps}
    choices = {n for along in even if (n := min(arith.ceil_div(along, least) * least, count)) <= group} or {least}
    ways = [
        (*thread_layout(tuple(outer), group // along, arith.ceil_div(together, along)), along)
        for along in sorted(choices)
    ]
    return min(ways, key=lambda threads: (math.prod(_trips(counts, threads)), math.prod(threads)))


def _trips(counts: Sequence[int], threads: Sequence[int]) -> list[int]:
    return [arith.ceil_div(count, along) for count, along in zip(counts, threads)]


@dataclass(frozen=True)
class WorkGroup:
    """A work-group of `size` work-items, of which this one is number `thread_index`."""

    code: Code
    size: int
    thread_index: Term

    def fits(self, counts: Sequence[int], together: int) -> bool:
        """Whether a thread layout needs no more trips than it would if the items lay in one row."""
        threads = thread_layout(tuple(counts), self.size, together)
        return math.prod(_trips(counts, threads)) == arith.ceil_div(math.prod(counts), self.size)

    @contextmanager
    def each(self, counts: Sequence[int], together: int, repeat_last: bool = False) -> Iterator[list[Term]]:
        """The position of each item. Threads that have none wait, or else repeat the last.

        Repeating needs no branch, so the loads of all trips overlap.
        """
        code, threads = self.code, thread_layout(tuple(counts), self.size, together)
        size, trips = math.prod(threads), _trips(counts, threads)
        with ExitStack() as stack:
            is_active = TRUE if repeat_last else arith.less(self.thread_index, size)
            stack.enter_context(code.scope() if is_active == TRUE else code.when(is_active))
            spelled = code.expression(arith.minimum(self.thread_index, size - 1) if repeat_last else self.thread_index)
            thread_index = code.variable(spelled, 0, size - 1) if size > 1 else arith.lift(0)
            places = [code.named("place", digit) for digit in arith.digits(thread_index, threads)]
            position, inside = [], []
            for axis, (count, along, place) in enumerate(zip(counts, threads, places)):
                is_unrolled = math.prod(trips[axis:]) <= _MOST_UNROLLED
                trip = stack.enter_context(code.loop(code.unique("trip"), 0, trips[axis], unroll=is_unrolled))
                if left := count % along:
                    is_early = arith.less(trip, trips[axis] - 1)
                    inside.append(arith.any_of(is_early, arith.less(place, left)))
                    place = arith.choose(is_early, place, arith.minimum(place, left - 1)) if repeat_last else place
                position.append(along * trip + place)
            stack.enter_context(code.when(TRUE if repeat_last else arith.all_of(*inside)))
            yield position
