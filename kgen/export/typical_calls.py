"""The calls that an export's fast variants are planned for. The JIT sees real ones; an export has to make them up."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from kgen import arith, solver
from kgen.arith import Term, Var
from kgen.bind.size import LARGEST, is_named_size, term_of
from kgen.ir import Graph
from kgen.program import MAX_ALIGNMENT, PADDING, Layout
from kgen.targets import Target
from kgen.variants.classes import Sample, given_tensors

_LARGE_BYTES, _SMALL_BYTES = 64 << 20, 128 << 10
# The example of a batch or another outer axis, and of a size that is no extent, such as a step.
_OUTER, _PARAMETER = 3, 2
# A row is longer than those that a variant would build in.
_SHORTEST = 17
_SHORT_AXES = (65, _SHORTEST)
# So many other values keep a size open, however short it is.
_OTHER_VALUES = 4


@dataclass(frozen=True)
class TypicalCall:
    """An example call, and what its class may count on."""

    sizes: Mapping[Var, int]
    #: What divides each size, where that is to be built in.
    divisors: Mapping[Var, int]
    #: The sizes that are taken to be long.
    long: frozenset[Var] = frozenset()
    #: Whether inputs may be read up to the next multiple of 16 bytes.
    padded: bool = False
    #: It needs a variant only if none of those before takes it.
    fills_gap: bool = False

    def history(self) -> list[tuple[int, ...]]:
        """Earlier calls from which the JIT would conclude just this."""
        steps = [self.divisors.get(var, 1) for var in self.sizes]
        longer = [
            tuple(value + count * step for value, step in zip(self.sizes.values(), steps))
            for count in range(1, _OTHER_VALUES + 1)
        ]
        return [*longer, tuple(n if var in self.long else step for (var, n), step in zip(self.sizes.items(), steps))]


class TypicalCalls:
    """The typical calls of a graph with open sizes, all of which meet its `conditions`."""

    def __init__(self, graph: Graph, sizes: Sequence[Var], conditions: Sequence[Term], target: Target) -> None:
        self._graph, self._sizes, self._target = graph, sizes, target
        self._conditions = [c for c in conditions if all(map(is_named_size, arith.variables(c)))]
        self._tensors = given_tensors(graph)
        shapes = [list(map(term_of, tensor.shape)) for tensor in self._tensors]
        opened = [[extent for extent in shape if arith.has_sizes(extent)] for shape in shapes]
        extents = {extent for shape in opened for extent in shape}
        self._extents = frozenset(var for var in sizes if var in extents)
        #: The sizes in each tensor's innermost open axis, and in its two innermost.
        self._rows, self._planes = (
            self._extents & frozenset().union(*(arith.variables(n) for shape in opened for n in shape[-count:]))
            for count in (1, 2)
        )
        self._narrowest = min(tensor.dtype.itemsize for tensor in self._tensors)

    def listed(self, wanted: Sequence[Mapping[Var, int]]) -> Iterator[TypicalCall]:
        """The narrowest class first. Those that the user `wanted` come before all others."""
        if not self._sizes:
            yield TypicalCall({}, {}, padded=True)
            return
        for given in wanted:
            if (sizes := self._scaled(_LARGE_BYTES, given)) is not None:
                divisors = {var: math.gcd(sizes[var], MAX_ALIGNMENT) for var in self._extents & given.keys()}
                yield TypicalCall(sizes, divisors, self._planes, padded=True)
        is_gpu = self._target.kind == "gpu"
        unit = max(PADDING // self._narrowest, 4) if is_gpu else 16
        if (sizes := self._scaled(_LARGE_BYTES, {}, unit)) is not None:
            yield TypicalCall(sizes, dict.fromkeys(self._rows, unit), self._planes, padded=True)
        # A GPU reads narrow elements as whole words, if the buffer allows it.
        paddings = (True, False) if is_gpu and self._narrowest < 4 else (False,)
        if (sizes := self._scaled(_LARGE_BYTES, {})) is not None:
            yield from (TypicalCall(sizes, {}, self._planes, padded) for padded in paddings)
            yield TypicalCall(sizes, {})
        # A tile needs its axes to be long enough, so each in turn is short.
        for var in (var for var in self._sizes if var in self._planes):
            for length in _SHORT_AXES:
                if (sizes := self._scaled(_LARGE_BYTES, {var: length})) is not None:
                    yield TypicalCall(sizes, {}, fills_gap=True)
        if (sizes := self._scaled(_SMALL_BYTES, {})) is not None:
            yield from (TypicalCall(sizes, {}, padded=padded) for padded in paddings)

    def sample(self, call: TypicalCall) -> Sample | None:
        """Dense tensors, aligned as the JIT takes them to be. None if one is empty."""
        layouts = []
        for slot, tensor in enumerate(self._tensors):
            shape = [_value(term_of(extent), call.sizes) for extent in tensor.shape]
            if min(shape, default=1) < 1:
                return None
            is_input, size = slot < len(self._graph.inputs), tensor.dtype.itemsize
            loads_unaligned = is_input and self._target.kind == "cpu"
            may_pad = call.padded and (bool(self._sizes) or math.prod(shape) * size % PADDING == 0)
            alignment, padded = (size, False) if loads_unaligned else (MAX_ALIGNMENT, is_input and may_pad)
            layouts.append(Layout(Layout.dense(shape).strides, alignment, padded))
        return Sample(tuple(call.sizes.values()), layouts)

    def _bytes(self, sizes: Mapping[Var, int]) -> int:
        return sum(
            math.prod(_value(term_of(extent), sizes) for extent in tensor.shape) * tensor.dtype.itemsize
            for tensor in self._tensors
        )

    def _scaled(self, least_bytes: int, given: Mapping[Var, int], unit: int = 1) -> dict[Var, int] | None:
        """Sizes at which the tensors take about so many bytes. Rows are odd multiples of `unit`.

        No two are alike, so that no guard counts on what holds by chance.
        """
        length = _SHORTEST
        while True:
            sizes = {}
            for place, var in enumerate(self._sizes):
                step = unit if var in self._rows else 1
                own = length if var in self._planes else max(_OUTER, length // 8)
                own = ((own // step | 1) + 2 * place) * step
                sizes[var] = given.get(var, own if var in self._extents else _PARAMETER)
            if self._bytes(sizes) >= least_bytes or length > LARGEST >> 4:
                return self._admitted(sizes, [var for var in self._sizes if var not in given])
            length += length // 4

    def _admitted(self, sizes: dict[Var, int], free: Sequence[Var]) -> dict[Var, int] | None:
        """The sizes, with one changed for each condition that fails."""
        for count, condition in enumerate(self._conditions, 1):
            if _value(condition, sizes):
                continue
            so_far = arith.all_of(*self._conditions[:count])
            changes = (_change(so_far, var, sizes) for var in free if var in arith.variables(condition))
            if (change := next(filter(None, changes), None)) is None:
                return None
            sizes = sizes | change
        return sizes


def _value(term: Term, sizes: Mapping[Var, int]) -> int:
    return int(arith.evaluate(term, sizes.__getitem__))


def _change(condition: Term, var: Var, sizes: Mapping[Var, int]) -> dict[Var, int] | None:
    """A value of one size with which a condition holds: if possible, one a little larger."""
    left = arith.substitute(condition, {other: value for other, value in sizes.items() if other != var})
    for nearby in (arith.within(var - sizes[var], MAX_ALIGNMENT), arith.at_most(1, var)):
        point = solver.witness(arith.all_of(left, nearby))
        if point is not None and solver.holds_at(left, point):
            return {var: point[var]}
    return None
