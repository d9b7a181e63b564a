"""How a load or a store moves through memory as each axis advances."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from kgen import arith
from kgen.arith import Term, Var
from kgen.lowering.nodes import Buffer, Let, Load, Node, is_scalar, points, walk

# Skipping this many elements costs less than starting a new load: every fourth element is still read as a vector.
_LARGEST_GAP = 3


def slope(term: Term, var: Var) -> float:
    """How far an address typically moves when a variable grows by one. Clamps and wrap-around are ignored."""
    total = 0.0
    for atom, factor in arith.split(term)[0].items():
        if atom == var:
            total += factor
        elif var in arith.variables(atom):
            total += factor * _atom_slope(atom, var)
    return total


@arith.cached
def _atom_slope(atom: Term, var: Var) -> float:
    if by := arith.denominator(atom):
        return slope(atom.args[0], var) / (by if isinstance(atom, arith.FloorDiv) else 1)
    if isinstance(atom, arith.Min | arith.Max | arith.Choice):
        return max((slope(arm, var) for arm in atom.args[-2:]), key=abs)
    return float(arith.bounds(atom)[1] // var.extent + 1)


@dataclass(frozen=True)
class Access:
    buffer: Buffer
    address: Term
    #: The axes that it may depend on.
    axes: tuple[Var, ...]
    #: How many unwanted elements a stretch may skip. A store can skip none.
    gap: int = _LARGEST_GAP

    @property
    def size(self) -> int:
        return self.buffer.dtype.itemsize

    @cached_property
    def steps(self) -> dict[Var, float]:
        """The distance that each axis moves it, nearest first. Among equals, the longest axis leads."""
        steps = {axis: step for axis in self.axes if (step := abs(slope(self.address, axis)))}
        return dict(sorted(steps.items(), key=lambda item: (item[1], -item[0].extent)))

    @cached_property
    def bytes(self) -> int:
        """About how much memory it touches."""
        low, high = self.buffer.span
        own = points(self.steps) if arith.variables(self.address) <= set(self.axes) else points(self.axes)
        return min(own, high - low + 1) * self.size

    @cached_property
    def alignment(self) -> int:
        """How many elements divide the buffer's address, and every part of this one that its axes do not move."""
        others = (n for atom, n in arith.split(self.address)[0].items() if arith.variables(atom).isdisjoint(self.steps))
        return math.gcd(self.buffer.alignment // self.size, *others)

    @cached_property
    def chain(self) -> tuple[Var, ...]:
        """The axes along which it stays in one stretch of memory, innermost first. A stretch may have small gaps."""
        chain, reach = [], 1.0
        for axis, step in self.steps.items():
            if step > self.gap + reach:
                break
            chain.append(axis)
            reach += step * (axis.extent - 1)
        return tuple(chain)

    @cached_property
    def divisions(self) -> list[Term]:
        return arith.divisions(self.address)

    @property
    def is_predictable(self) -> bool:
        """Whether its addresses depend on no data."""
        return all(map(is_scalar, arith.variables(self.address).difference(self.axes)))

    @property
    def runs_backwards(self) -> bool:
        return any(slope(self.address, axis) < 0 for axis in self.chain[:2])

    def at(self, point: Mapping[Var, Term]) -> Term:
        """The address at a point. Axes that it lacks are 0."""
        return arith.substitute(self.address, dict.fromkeys(self.axes, 0) | dict(point))

    def stretch(self, counts: Mapping[Var, int]) -> tuple[int, list[Var]]:
        """For a box with `counts` points on each axis: the length of one stretch, and the axes that lead to others."""
        reach, across = 1.0, []
        for axis, step in self.steps.items():
            if step <= self.gap + reach:
                reach += step * (counts.get(axis, 1) - 1)
            elif counts.get(axis, 1) > 1:
                across.append(axis)
        return int(reach), across

    def run(self, counts: Mapping[Var, int]) -> tuple[int, int]:
        """The length of one stretch of a box, and how many stretches it has."""
        length, across = self.stretch(counts)
        return length, math.prod(counts[axis] for axis in across)


def loads_under(roots: Sequence[Node], axes: Sequence[Var]) -> list[Access]:
    """The loads under some values, heaviest first. Reduction axes count beside `axes`."""
    nodes = list(walk(*roots))
    every = (*axes, *(axis for node in nodes if not isinstance(node, Let) for axis in node.binds))
    accesses = [Access(node.buffer, node.address, every) for node in nodes if isinstance(node, Load)]
    return sorted(accesses, key=lambda access: -access.bytes)
