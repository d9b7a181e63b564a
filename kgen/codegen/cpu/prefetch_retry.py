"""Repeats a CPU's prefetches.

AMD's cores drop a prefetch when they are busy. Unless the line is part of one long stream, nothing else then asks for
it, and its load holds up all other work for a whole trip to memory. Repeats gain about a tenth on a Zen 5; on a Zen 3
they are unmeasured.
"""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith
from kgen.arith import Term
from kgen.codegen.c.code import Code
from kgen.powers import ceil_power


class PrefetchRetry:
    """The writer of repeated prefetches, for one place that prefetches the lines at some offsets from `ahead`."""

    def __init__(self, code: Code, delays: Sequence[int]) -> None:
        """Each is repeated after so many lines. What this declares must outlast the loops round that place."""
        self.code, self.delays, self.kept = code, delays, ceil_power(max(delays))
        self.asked, self.count = code.unique("asked"), code.unique("times_asked")
        code.line(f"size_t {self.asked}[{self.kept}] = {{0}};")
        code.line(f"uint {self.count} = 0;")

    def follow(self, offsets: Sequence[Term]) -> None:
        code = self.code
        for back in dict.fromkeys(arith.ceil_div(delay, len(offsets)) for delay in self.delays):
            again = code.unique("again")
            code.line(f"const size_t {again} = {self.asked}[({self.count} - {back}) % {self.kept}];")
            for offset in offsets:
                code.line(code.macro("PREFETCH_AGAIN", f"{again} {code.added(offset)}") + ";")
        code.line(f"{self.asked}[{self.count}++ % {self.kept}] = ahead;")
