"""Costs as formulas of the weights.

A cost model is called once for each plan, with formulas for weights. That settles all that it counts, and leaves only
arithmetic, which NumPy repeats for many plans and many sets of weights at once.
"""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

#: The number of a weight, None for the next constant, or an operator and two trees.
Tree: TypeAlias = "int | tuple[Callable[[Any, Any], Any], Tree, Tree] | None"


def _methods(function: Callable[[Any, Any], Any]) -> tuple[Callable[[Any, Any], Formula], ...]:
    def joined(left: Any, right: Any) -> Formula:
        left, right = Formula.of(left), Formula.of(right)
        return Formula((function, left.tree, right.tree), left.constants + right.constants)

    return joined, lambda right, left: joined(left, right)


@dataclass(frozen=True)
class Formula:
    tree: Tree
    constants: tuple[float, ...] = ()

    @staticmethod
    def of(value: Formula | float) -> Formula:
        return value if isinstance(value, Formula) else Formula(None, (float(value),))

    __add__, __radd__ = _methods(operator.add)
    __mul__, __rmul__ = _methods(operator.mul)
    __truediv__, __rtruediv__ = _methods(operator.truediv)
    __pow__, __rpow__ = _methods(operator.pow)


def _value(tree: Tree, weights: np.ndarray, constants: Iterator[np.ndarray]) -> np.ndarray:
    if tree is None:
        return next(constants)
    if isinstance(tree, int):
        return weights[:, tree, None]
    function, left, right = tree
    return function(_value(left, weights, constants), _value(right, weights, constants))


class Formulas:
    """Many formulas. Those that differ only in their constants are evaluated together."""

    def __init__(self, formulas: Sequence[Formula]) -> None:
        places = defaultdict(list)
        for place, formula in enumerate(formulas):
            places[formula.tree].append(place)
        self._count = len(formulas)
        self._groups = [(tree, own, np.array([formulas[n].constants for n in own]).T) for tree, own in places.items()]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """For each row of weights, a row with the value of each formula."""
        values = np.empty((len(weights), self._count))
        for tree, places, constants in self._groups:
            values[:, places] = _value(tree, weights, iter(constants))
        return values
