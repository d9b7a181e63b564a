"""Read form: solves a statement's subscripts for its indices, so that an element says where it comes from.

Gaps then need no second pass, fusion is substitution, and an overlap-add is a gather with no atomics.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import Positions, guards
from kgen.bind.size import assumptions, number_of
from kgen.ir import Index, Statement
from kgen.lowering.nests import volume
from kgen.lowering.storage import Storage
from kgen.proof import is_positional_system

# A gather tests more points than the statement has. Past this factor, visiting the statement's own points in order is
# cheaper, even though fewer work-items share that work.
_MOST_WASTE = 64


@dataclass(frozen=True)
class Inverse:
    """The element at `axes` gets a value from `indices`, at each point of `loops` where `guard` holds."""

    axes: tuple[Term, ...]
    indices: dict[Index, Term]
    loops: tuple[Var, ...]
    guard: Term


def invert(statement: Statement, shape: Sequence[int], storage: Storage, may_waste: bool = False) -> Inverse | None:
    """None if the subscripts come from data or are not quasi-affine, or a gather would waste too much work."""
    if not all(subscript.positional for subscript in statement.subscripts):
        return None
    axes = tuple(storage.axis("o", extent) for extent in shape)
    if len(set(statement.subscripts)) == len(shape) and all(
        isinstance(subscript, Index)
        and guards.is_known(arith.equal(*map(number_of, (statement.extents[subscript], extent))))
        for subscript, extent in zip(statement.subscripts, shape)
    ):
        direct = {
            subscript: axis for subscript, axis in zip(statement.subscripts, axes) if isinstance(subscript, Index)
        }
        rest = {i: storage.axis(i.name, n) for i, n in statement.extents.items() if i not in direct}
        loops = tuple(var for var in rest.values() if isinstance(var, Var))
        return None if loops and not statement.reduction else Inverse(axes, direct | rest, loops, arith.TRUE)
    system = _System(statement, axes, storage)
    if not system.solve() or (system.loops and not statement.reduction):
        return None
    size = volume(axis for axis in axes if isinstance(axis, Var))
    is_wasteful = arith.less(_MOST_WASTE * (size + system.size), arith.multiply(size, volume(system.loops)))
    if not may_waste and guards.prefer(is_wasteful):
        return None
    return Inverse(axes, system.indices, tuple(system.loops), arith.all_of(*system.guards))


class _System:
    """Linear equations `term = 0` in bounded unknowns."""

    def __init__(self, statement: Statement, axes: Sequence[Term], storage: Storage) -> None:
        self.storage = storage
        self.indices = {i: storage.axis(i.name, extent) for i, extent in statement.extents.items()}
        self.unknowns = [var for var in self.indices.values() if isinstance(var, Var)]
        self.size = volume(self.unknowns)
        positions = Positions(self.indices, storage.position, str)
        self.equations = [positions.integer(subscript) - axis for subscript, axis in zip(statement.subscripts, axes)]
        self.loops: list[Var] = []
        self.guards: list[Term] = []

    def solve(self) -> bool:
        if not self._linearise():
            return False
        while self.equations:
            by_size = sorted(self.equations, key=lambda e: len(self._parts(e)))
            if (equation := next((e for e in by_size if is_positional_system(self._parts(e))), None)) is not None:
                self.equations.remove(equation)
                self._read_digits(equation)
            else:
                self._loop_over_one(by_size[0])
        self.loops += self.unknowns
        return True

    def _unknown(self, name: str, extent: Term) -> Term:
        var = self.storage.axis(name, extent)
        self.unknowns += [var] * isinstance(var, Var)
        return var

    def _linearise(self) -> bool:
        """Names the quotient q and remainder r of each division of a by d, and adds the equation a = d*q + r."""
        divisions: dict[tuple[Term, Term], tuple[Term, Term]] = {}
        for place, equation in enumerate(self.equations):  # The list grows on the way.
            for atom, stride in arith.strides(equation).items():
                if isinstance(atom, Var) or arith.variables(atom).isdisjoint(self.unknowns):
                    continue
                if not isinstance(atom, arith.FloorDiv | arith.Mod) or not arith.is_uniform(atom.args[1]):
                    return False
                dividend, by = atom.args[0], arith.plain(atom.args[1])
                if (dividend, by) not in divisions:
                    guards.insist(arith.less(0, by), by)
                    low, high = (arith.floor_divide(end, by) for end in arith.ends(dividend))
                    quotient, remainder = self._unknown("q", high - low + 1) + low, self._unknown("r", by)
                    divisions[dividend, by] = quotient, remainder
                    self.equations.append(dividend - arith.multiply(by, quotient) - remainder)
                named = divisions[dividend, by][isinstance(atom, arith.Mod)]
                self.equations[place] += arith.multiply(stride, named - atom)
        return True

    def _parts(self, equation: Term) -> list[tuple[Var, Term]]:
        """The unknowns of an equation, the one with the longest step first."""
        parts = [(var, step) for var in self.unknowns if (step := arith.stride(equation, var)) != 0]
        return sorted(parts, key=lambda part: -abs(arith.hint(part[1])))

    def _replace(self, values: dict[Var, Term]) -> None:
        change = arith.Substitution(values)
        self.unknowns = [var for var in self.unknowns if var not in values]
        self.equations = list(map(change, self.equations))
        self.guards = list(map(change, self.guards))
        self.indices = {i: change(term) for i, term in self.indices.items()}

    def _read_digits(self, equation: Term) -> None:
        # Of two equal steps, the first has been shown to go nowhere, as an open axis of one point does. It comes last.
        steps = dict(reversed(sorted(self._parts(equation), key=lambda part: abs(arith.hint(part[1])))))  # noqa: C413
        # An unknown with a negative step counts down from its last value.
        falling = {var: -step for var, step in steps.items() if guards.decide(arith.less(step, 0))}
        rest = arith.dot(steps, steps.values()) - equation + arith.dot((v.last for v in falling), falling.values())
        values = {}
        for var, step in (steps | falling).items():
            digit, rest = arith.floor_divide(rest, step), arith.modulo(rest, step)
            self.guards.append(arith.within(digit, var.length))
            values[var] = var.last - digit if var in falling else digit
        self.guards.append(arith.equal(rest, 0))
        self._replace(values)

    def _loop_over_one(self, equation: Term) -> None:
        """Several points reach each element, so the shortest unknown becomes a loop."""
        parts = self._parts(equation)
        steps = [step for _, step in parts]
        open_steps = [step for step in steps if not isinstance(step, int)]
        if open_steps and assumptions().may_specialise:
            guards.pin(*open_steps)
        var, step = min(parts, key=lambda part: guards.measure(part[0].length))
        fixed = [] if open_steps else steps
        coarser = [abs(other // step) for other in fixed if abs(other) > abs(step) and other % step == 0]
        if coarser and guards.prefer(arith.less(period := min(coarser), var.length)):
            # In `2y + k`, the element fixes k % 2; only k // 2 has to be searched.
            loop = arith.counter(self.storage.fresh(var.name), arith.ceil_div(var.length, period))
            value = period * loop + self._unknown(var.name, period)
            self.guards.append(arith.less(value, var.length))
            self._replace({var: value})
        else:
            loop = var
            self.unknowns.remove(var)
        self.loops.append(loop)
