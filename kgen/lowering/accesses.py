"""How a load or a store moves through memory as each axis advances."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.lowering.nests import is_scalar, volume
from kgen.lowering.nodes import Buffer, Let, Load, Node, walk

#: Turns a term in sizes into a number to compare: `arith.hint`, or `guards.measure`.
Measure = Callable[[Term], Any]

# Skipping this many elements costs less than starting a new load: every fourth element is still read as a vector.
_LARGEST_GAP = 3


def slope(term: Term, var: Var, measure: Measure = arith.hint) -> float:
    """How far an address typically moves when a variable grows by one. Clamps and wrap-around are ignored."""
    total: float = 0
    for atom, stride in arith.strides(term).items():
        if atom == var:
            total += measure(stride)
        elif var in arith.variables(atom):
            total += measure(stride) * _atom_slope(atom, var, measure)
    return total


def _atom_slope(atom: Term, var: Var, measure: Measure) -> float:
    if isinstance(atom, arith.FloorDiv | arith.Mod) and arith.is_uniform(atom.args[1]):
        inner = slope(atom.args[0], var, measure)
        return inner / (measure(atom.args[1]) or 1) if isinstance(atom, arith.FloorDiv) else inner
    if isinstance(atom, arith.Min | arith.Max | arith.Choice):
        return max((slope(arm, var, measure) for arm in atom.args[-2:]), key=abs)
    return measure(arith.ends(atom)[1]) // (measure(var.length) or 1) + 1


@dataclass(frozen=True)
class Access:
    """A load or a store, seen as a stride along each axis."""

    buffer: Buffer
    address: Term
    #: The axes that it may depend on.
    axes: tuple[Var, ...]
    #: How many unwanted elements a run may skip. A store can skip none.
    gap: int = _LARGEST_GAP
    measure: Measure = arith.hint

    @property
    def size(self) -> int:
        return self.buffer.dtype.itemsize

    @property
    def moved_by(self) -> frozenset[Var]:
        """The variables in its address, but for sizes."""
        return frozenset(var for var in arith.variables(self.address) if not arith.is_uniform(var))

    @cached_property
    def steps(self) -> dict[Var, float]:
        """The distance that each axis moves it, nearest first. Among equals, the longest axis leads."""
        steps = {axis: step for axis in self.axes if (step := abs(slope(self.address, axis, self.measure)))}
        return dict(sorted(steps.items(), key=lambda item: (item[1], -self.extent(item[0]))))

    def step_unit(self, axis: Var) -> float:
        """The step along an axis, or if that depends on sizes, what is known to divide it."""
        stride = arith.stride(self.address, axis)
        return self.steps[axis] if isinstance(stride, int) else arith.divisor(stride)

    def extent(self, axis: Var) -> int:
        return self.measure(axis.length) if axis.is_open else axis.extent

    @cached_property
    def bytes(self) -> int:
        """About how much memory it touches."""
        low, high = self.buffer.span
        is_predictable = self.moved_by <= set(self.axes)
        own = (
            volume(axis for axis in dict.fromkeys(self.axes) if axis in self.moved_by)
            if is_predictable
            else volume(self.axes)
        )
        return self.measure(arith.clamp(high - low + 1, 1, arith.maximum(own, 1))) * self.size

    @cached_property
    def alignment(self) -> int:
        """How many elements divide the buffer's address, and every part of this one that its axes do not move."""
        others = (n for atom, n in arith.split(self.address)[0].items() if arith.variables(atom).isdisjoint(self.steps))
        return math.gcd(self.buffer.alignment // self.size, *others)

    @cached_property
    def chain(self) -> tuple[Var, ...]:
        """The axes along which it stays in one run of memory, innermost first. A run may have small gaps."""
        chain = []
        reach: float = 1
        for axis, step in self.steps.items():
            if step > self.gap + reach:
                break
            chain.append(axis)
            reach += step * (self.extent(axis) - 1)
        return tuple(chain)

    @cached_property
    def divisions(self) -> list[Term]:
        return arith.divisions(self.address)

    @property
    def is_affine(self) -> bool:
        """Whether each of its axes moves it by a plain stride, and nothing else does."""
        return set(arith.strides(self.address)) == set(self.axes)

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

    def contiguous_run(self, counts: Mapping[Var, int]) -> tuple[int, list[Var]]:
        """For a box with `counts` points on each axis: the length of one run, and the axes that lead to others."""
        reach, across = 1.0, []
        for axis, step in self.steps.items():
            if step <= self.gap + reach:
                reach += step * (counts.get(axis, 1) - 1)
            elif counts.get(axis, 1) > 1:
                across.append(axis)
        return int(reach), across

    def run(self, counts: Mapping[Var, int]) -> tuple[int, int]:
        """The length of one run of a box, and how many runs it has."""
        length, across = self.contiguous_run(counts)
        return length, math.prod(counts[axis] for axis in across)


def _accesses(roots: Sequence[Node], axes: Sequence[Var], measure: Measure) -> list[Access]:
    nodes = list(walk(*roots))
    every = (*axes, *(axis for node in nodes if not isinstance(node, Let) for axis in node.binds))
    return [Access(node.buffer, node.address, every, measure=measure) for node in nodes if isinstance(node, Load)]


def loads_under(roots: Sequence[Node], axes: Sequence[Var]) -> list[Access]:
    """The loads under some values, heaviest first. Reduction axes count beside `axes`."""
    return sorted(_accesses(roots, axes, arith.hint), key=lambda access: -access.bytes)


def guarded_loads(roots: Sequence[Node], axes: Sequence[Var], along: Collection[Var] = ()) -> list[Access]:
    """As `loads_under`, for choices that the order of a reduction depends on.

    To keep the guards few, each buffer has one load: the first of those that the most axes move. With `along`, only
    the loads that one of those axes moves count.
    """
    found: dict[int, Access] = {}
    for access in sorted(_accesses(roots, axes, guards.measure), key=lambda access: -len(access.moved_by)):
        if not along or not access.moved_by.isdisjoint(along):
            found.setdefault(access.buffer.slot, access)
    return sorted(found.values(), key=lambda access: -access.bytes) if len(found) > 1 else list(found.values())
