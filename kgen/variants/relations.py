"""Generalises graphs that differ in their numbers alone into one graph with open sizes.

This serves an op that works its sizes out in plain Python, as with `int(h * ratio)`, so that each call is traced and
proved by itself. A relation that the numbers have kept so far is built in, and checked at each call.
"""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from typing import Any

from kgen import arith, ir
from kgen.arith import Term, Var
from kgen.bind.size import LARGEST, size_variable, sized
from kgen.ir import Graph, typed_nodes
from kgen.variants.family import Family
from kgen.variants.skeleton import bits_of, with_numbers

_Column = tuple[int, ...]
# Among two calls, nearly any three numbers are related by chance.
_CALLS_FOR_A_SUM = 3
# Relations are sought among the first so many sizes.
_MOST_RELATED = 12


class History:
    """The numbers of some distinct calls: the first few, those that needed a new kernel, and the latest."""

    def __init__(self) -> None:
        self._kept: list[tuple[Any, ...]] = []
        self._latest: deque[tuple[Any, ...]] = deque(maxlen=16)

    def add(self, numbers: tuple[Any, ...]) -> None:
        if numbers not in self._latest:
            self._latest.append(numbers)

    def columns(self) -> list[tuple[Any, ...]]:
        """Each number's values. The calls in them are kept for good, so that what has varied stays open."""
        self._kept += [numbers for numbers in self._latest if numbers not in self._kept]
        del self._kept[1:-256]
        return list(zip(*self._kept))

    @property
    def has_varied(self) -> bool:
        return len(self._latest) > 1


class Template:
    """One graph with open sizes, which stands for all whose numbers keep the same relations."""

    def __init__(self, graph: Graph, numbers: Sequence[Any], columns: Sequence[tuple[Any, ...]]) -> None:
        """`numbers` are those of the graph, and `columns` has each one's values in this and earlier calls."""
        names = iter([f"{t.name}.shape[{axis}]" for t in graph.inputs for axis in range(len(t.shape))])
        #: Where each size and each varying float is found among the numbers, and the floats that have not varied.
        self._sizes: dict[Var, int] = {}
        self._floats: dict[str, int] = {}
        self._fixed_floats: dict[int, Any] = {}
        self._integers: list[int] = []
        known: dict[_Column, Term] = {}
        opened: list[Any] = []
        for place, (number, column) in enumerate(zip(numbers, columns)):
            name = next(names, f"number.{place}")
            if type(number) is int:
                if column not in known:
                    known[column] = self._term(name, place, column, columns)
                self._integers.append(place)
                opened.append(sized(known[column]))
            elif len(set(map(bits_of, column))) == 1:
                self._fixed_floats[place] = bits_of(number)
                opened.append(number)
            else:
                self._floats[name] = place
                opened.append(ir.Scalar(*typed_nodes.number_type(number), name))
        self._predict = arith.compiled([known[columns[place]] for place in self._integers], list(self._sizes))
        supply = iter(opened)
        samples = zip(*(columns[place] for place in self._sizes.values()))
        self.family = Family(with_numbers(graph, lambda _: next(supply)), list(self._sizes), samples, self._floats)

    def _term(self, name: str, place: int, column: _Column, columns: Sequence[_Column]) -> Term:
        if len(set(column)) == 1:
            return column[0]
        sizes = {var: columns[at] for var, at in itertools.islice(self._sizes.items(), _MOST_RELATED)}
        if (relation := next(_relations(column, sizes), None)) is not None:
            return relation
        var = size_variable(name, -LARGEST if min(column) < 0 else 0)
        self._sizes[var] = place
        return var

    def match(self, numbers: Sequence[Any]) -> tuple[tuple[int, ...], dict[str, Any]] | None:
        """The values of the sizes and of the floats, if the numbers keep the template's relations."""
        sizes = tuple(numbers[place] for place in self._sizes.values())
        if self._predict(*sizes) != tuple(numbers[place] for place in self._integers):
            return None
        if any(bits_of(numbers[place]) != bits for place, bits in self._fixed_floats.items()):
            return None
        if any(not var.low <= value <= var.high for var, value in zip(self._sizes, sizes)):
            return None
        return sizes, {name: numbers[place] for name, place in self._floats.items()}


def _relations(column: _Column, sizes: dict[Var, _Column]) -> Iterator[Term]:
    """Terms that have given a column's values: a size plus a constant, a multiple, a sum or a product."""
    shifted: list[tuple[Term, list[int]]] = [
        (sign * var, [sign * n for n in values]) for var, values in sizes.items() for sign in (1, -1)
    ]
    scaled: list[tuple[Term, list[int]]] = [(var, list(values)) for var, values in sizes.items()]
    for (a, first), (b, second) in itertools.combinations(sizes.items(), 2):
        scaled.append((arith.multiply(a, b), [m * n for m, n in zip(first, second)]))
    if len(column) >= _CALLS_FOR_A_SUM:
        pairs = itertools.combinations(shifted, 2)
        shifted += [(a + b, [m + n for m, n in zip(first, second)]) for (a, first), (b, second) in pairs if a + b != 0]
    for term, values in scaled:
        factor = next((wanted // value for wanted, value in zip(column, values) if value), 0)
        if all(wanted == factor * value for wanted, value in zip(column, values)):
            yield factor * term
    for term, values in shifted:
        if len({wanted - value for wanted, value in zip(column, values)}) == 1:
            yield term + column[0] - values[0]
