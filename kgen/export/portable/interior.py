"""Loop versioning along a vector: the form that a value has away from the ends of its row, and the test for that."""

from __future__ import annotations

from kgen import arith
from kgen.arith import FALSE, TRUE, Term, Var
from kgen.bind.size import assumptions, is_size
from kgen.lowering.nests import Rewrite
from kgen.lowering.nodes import Node


def interior(node: Node, x: Var, last: Var) -> tuple[Node, Term]:
    """The node with no linear test, clamp or wrap along `x`, and the condition that it is right from `x` to `last`."""
    tests: list[Term] = []
    given = assumptions()
    axes = (var for var in node.free if not is_size(var))
    middle = arith.Substitution({axis: arith.floor_divide(given.example(axis.first + axis.last), 2) for axis in axes})

    def is_edge(term: Term) -> bool:
        return arith.coefficient(term, x) != 0 and arith.is_linear_in(term, x)

    def holds(term: Term) -> bool:
        """Whether a term is at least 0 in the middle of the row. The interior shrinks to where that stays so."""
        truth = given.holds(arith.non_negative(middle(term)))
        term = term if truth else -term - 1
        tests.append(arith.non_negative(term if arith.coefficient(term, x) > 0 else arith.substitute(term, {x: last})))
        return truth

    def rule(term: Term) -> Term:
        if isinstance(term, arith.NonNegative) and is_edge(term.args[0]):
            return TRUE if holds(term.args[0]) else FALSE
        if isinstance(term, arith.Min | arith.Max) and is_edge(term.args[0] - term.args[1]):
            a, b = term.args if x in arith.variables(term.args[0]) else term.args[::-1]
            return a if holds(a - b if isinstance(term, arith.Max) else b - a) else b
        if isinstance(term, arith.Mod) and not arith.denominator(term):
            a, b = term.args
            wraps_outside = given.holds(middle(arith.within(a, b)))
            if is_edge(a) and is_edge(b - a) and wraps_outside and holds(a) and holds(b - a - 1):
                return a
        return term

    return Rewrite(term=lambda term: arith.transformed(term, rule))(node), arith.all_of(*tests)
