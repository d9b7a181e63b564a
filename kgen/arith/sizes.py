"""Solves declared extents for the sizes in them."""

from __future__ import annotations

import math
from collections.abc import Sequence

import sympy

from kgen.arith.linear import split, variables
from kgen.arith.terms import Product, Term, Var


def solve_sizes(zeros: Sequence[Term]) -> dict[Var, int]:
    """Values that the equations `term = 0` force on some of their variables; call again for the rest.

    Where a linear equation has no whole solution, the value is rounded, and the caller's check of it fails.
    """
    for term in zeros:
        parts, offset = split(term)
        if len(parts) == 1:
            ((atom, factor),) = parts.items()
            if isinstance(atom, Var):
                return {atom: max(-offset // factor, 0)}
    unknowns = sorted({var for term in zeros for var in variables(term)}, key=str)
    symbols = {var: sympy.Symbol(f"s{n}") for n, var in enumerate(unknowns)}
    system = [term.replace(Product, sympy.Mul).xreplace(symbols) for term in zeros]
    system = [term for term in system if term.free_symbols and _is_low_degree(term)]
    solutions = [
        solution
        for solution in (sympy.solve(system, dict=True) if _is_small(system) else ())
        if all(not value.is_number or (value.is_Integer and value >= 0) for value in solution.values())
    ]
    if len(solutions) != 1:
        return {}
    return {var: int(value) for var in unknowns if (value := solutions[0].get(symbols[var], symbols[var])).is_Integer}


def _is_small(system: Sequence[Term]) -> bool:
    """Whether equations have few roots together, or each only gives a product of sizes."""
    products = all(len(sympy.Add.make_args(term)) <= 2 for term in system)
    return 0 < len(system) <= 8 and math.prod(map(sympy.total_degree, system)) <= (27 if products else 4)


def _is_low_degree(term: Term) -> bool:
    """Whether a term is a polynomial that sympy solves at once."""
    nodes = sympy.preorder_traversal(term)
    plain = all(node.is_Atom or node.is_Add or node.is_Mul or node.is_Pow for node in nodes)
    return plain and sympy.total_degree(term) <= 3
