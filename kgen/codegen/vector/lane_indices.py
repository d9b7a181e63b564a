"""Index arithmetic in vectors of 32-bit lanes, for terms that a SIMD unit would otherwise work out lane by lane."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import reduce

from kgen import arith
from kgen.arith import Term, Var
from kgen.bind import guards
from kgen.codegen.c.size_arguments import multiplier_and_shift
from kgen.codegen.vector.lanes import Lane
from kgen.codegen.vector.registers import Registers
from kgen.dtypes import INT32

_JOINS = {arith.Product: "{0} * {1}", arith.Min: "min({0}, {1})", arith.Max: "max({0}, {1})"}
# This leaves room for a difference of two, and for raising a dividend.
_LARGEST = 1 << 29


def is_vectorizable(term: Term, varies: Callable[[Term], bool]) -> bool:
    """Whether `LaneIndices` can compute a term."""
    for node in arith.subterms(term):
        if isinstance(node, arith.FloorDiv | arith.Mod) and varies(node):
            if not arith.is_uniform(node.args[1]) or not guards.assume(arith.less(0, node.args[1])):
                return False
        elif isinstance(node, arith.TermNode) and varies(node) and type(node) not in _JOINS:
            return False
    return guards.fits(term, _LARGEST)


class LaneIndices:
    """The writer of terms at some points. `leaves` has the lanes of each variable that differs among them."""

    def __init__(self, registers: Registers, leaves: Mapping[Var, list[Lane]], count: int) -> None:
        self._registers, self._code, self._leaves, self._count = registers, registers.code, leaves, count

    def lanes(self, term: Term) -> list[Lane]:
        parts = arith.split(term)[0].items()
        moving = [(atom, n) for atom, n in parts if not arith.variables(atom).isdisjoint(self._leaves)]
        addends = [self._atom(atom) if n == 1 else self._apply(f"{{0}} * {n}", self._atom(atom)) for atom, n in moving]
        if (shared := term - arith.join(moving)) != 0 or not addends:
            addends.append([Lane(f"(int){self._code.operand(shared)}")] * self._count)
        return reduce(lambda a, b: self._apply("{0} + {1}", a, b), addends)

    def _atom(self, atom: Term) -> list[Lane]:
        if isinstance(atom, Var):
            return self._leaves[atom]
        if type(atom) in _JOINS:
            return reduce(lambda a, b: self._apply(_JOINS[type(atom)], a, b), map(self.lanes, atom.args))
        dividend, by = atom.args
        raised = self._code.raised(dividend, by)
        above = self.lanes(dividend + arith.multiply(raised, by))
        if arith.denominator(atom):  # For `/`, Intel's compiler would call a routine.
            inverse, shift = (f"{number}u" for number in multiplier_and_shift(by, INT32.itemsize))
        else:
            assert self._code.sizes is not None
            inverse, shift = self._code.sizes.reciprocal(by, INT32.itemsize)
        quotient = self._apply(f"as_<int>(mul_hi(as_<uint>({{0}}) << 1, (<uint>)({inverse})) >> {shift})", above)
        if isinstance(atom, arith.Mod):
            return self._apply("{0} - {1} * {2}", above, quotient, self.lanes(by))
        return self._apply("{0} - {1}", quotient, self.lanes(raised)) if raised != 0 else quotient

    def _apply(self, template: str, *args: list[Lane]) -> list[Lane]:
        return self._registers.apply(template, INT32, [(lanes, INT32) for lanes in args])
