"""Evaluates terms on the host: once, by walking them, or at every call, as one compiled Python function."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from kgen.arith.linear import cached, split
from kgen.arith.terms import (
    AllOf,
    AnyOf,
    Choice,
    Exp2,
    FloorDiv,
    Log2,
    Max,
    Min,
    Mod,
    NonNegative,
    Product,
    SizeVar,
    Term,
    Var,
    lift,
)

FUNCTIONS: dict[type, Callable[..., Any]] = {
    FloorDiv: lambda a, b: a // b if b else 0,
    Mod: lambda a, b: a % b if b else 0,
    Min: min,
    Max: max,
    Product: lambda *factors: math.prod(factors),
    Log2: lambda a: max(a, 1).bit_length() - 1,
    Exp2: lambda a: 1 << a,
    Choice: lambda test, a, b: a if test else b,
    NonNegative: lambda a: a >= 0,
    AllOf: lambda *tests: all(tests),
    AnyOf: lambda *tests: any(tests),
}


def evaluate(term: Term, value_of: Callable[[Var], int]) -> Any:
    """An integer, or a bool for a condition."""
    if isinstance(term, Var):
        return value_of(term)
    if type(term) in FUNCTIONS:
        return FUNCTIONS[type(term)](*(evaluate(arg, value_of) for arg in term.args))
    parts, offset = split(term)
    return offset + sum(factor * evaluate(atom, value_of) for atom, factor in parts.items())


@cached
def hint(term: Term) -> Any:
    """The term at the sizes that the kernel is planned for, with every other variable in the middle of its range."""
    return evaluate(term, lambda var: var.hint if isinstance(var, SizeVar) else hint(var.first) + var.hint // 2)


def compiled(terms: Sequence[Term], arguments: Sequence[Var]) -> Callable[..., tuple[Any, ...]]:
    """A function from values of the `arguments` to those of the terms. What the terms share is computed once."""
    names: dict[Term, str] = {var: f"v{number}" for number, var in enumerate(arguments)}
    lines = [f"def function({', '.join(names.values())}):"]

    def name_of(term: Term) -> str:
        if term.is_Integer:
            return str(term.p)
        if term not in names:
            if type(term) in FUNCTIONS:
                text = f"{type(term).__name__}({', '.join(map(name_of, term.args))})"
            else:
                assert not isinstance(term, Var), f"{term} is not an argument"
                parts, offset = split(term)
                text = " + ".join([*(f"{factor} * {name_of(atom)}" for atom, factor in parts.items()), str(offset)])
            names[term] = f"v{len(names)}"
            lines.append(f"    {names[term]} = {text}")
        return names[term]

    results = [f"{name_of(lift(term))}, " for term in terms]
    scope: dict[str, Any] = {node.__name__: function for node, function in FUNCTIONS.items()}
    exec("\n".join([*lines, f"    return ({''.join(results)})"]), scope)
    return scope["function"]
