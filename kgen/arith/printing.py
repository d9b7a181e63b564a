"""Writes terms and conditions in the text notation, for messages."""

from __future__ import annotations

from collections.abc import Callable

from kgen.arith.linear import bounds, join, split
from kgen.arith.terms import AllOf, AnyOf, Choice, Exp2, FloorDiv, Log2, Max, Min, Mod, NonNegative, Product, Term, Var


def written(term: Term, name: Callable[[Var], str]) -> str:
    def text(node: Term, enclosed: bool = False) -> str:
        if isinstance(node, Var):
            return name(node)
        if isinstance(node, Min | Max | Log2 | Exp2):
            return f"{type(node).__name__.lower()}({', '.join(map(text, node.args))})"
        if isinstance(node, Product):
            return "*".join(text(factor, True) for factor in node.args)
        found = compound(node)
        return f"({found})" if enclosed and " " in found else found

    def compared(difference: Term, sign: str) -> str:
        parts, offset = split(difference)
        above = join(part for part in parts.items() if part[1] > 0)
        if above == 0:
            sign = "==" if sign == ">=" and bounds(difference)[1] == 0 else sign
            return f"{text(offset - difference)} {sign.replace('>', '<')} {offset}"
        return f"{text(above)} {sign} {text(above - difference)}"

    def compound(node: Term) -> str:
        if isinstance(node, NonNegative):
            return compared(node.args[0], ">=")
        if isinstance(node, AllOf | AnyOf):
            if len(node.args) == 2 and all(isinstance(part, NonNegative) for part in node.args):
                a, b = (part.args[0] for part in node.args)
                if a + b == (0 if isinstance(node, AllOf) else -2):
                    return compared(a, "==") if isinstance(node, AllOf) else compared(a + 1, "!=")
            word = " and " if isinstance(node, AllOf) else " or "
            parts = (text(part, not isinstance(part, NonNegative)) for part in node.args)
            return word.join(parts) or str(isinstance(node, AllOf))
        if isinstance(node, Choice):
            return f"{text(node.args[1])} if {text(node.args[0])} else {text(node.args[2], True)}"
        if isinstance(node, FloorDiv | Mod):
            by = text(node.args[1], True)
            by = f"({by})" if "*" in by and by[0] != "(" else by
            return f"{text(node.args[0], True)} {'//' if isinstance(node, FloorDiv) else '%'} {by}"
        coefficients, offset = split(node)
        pieces = [(n < 0, f"{abs(n)}*" * (abs(n) != 1) + text(atom, n != 1)) for atom, n in coefficients.items()]
        pieces = sorted(pieces) + [(offset < 0, str(abs(offset)))] * bool(offset or not pieces)
        return "-" * pieces[0][0] + pieces[0][1] + "".join(f" {'+-'[minus]} {piece}" for minus, piece in pieces[1:])

    return text(term)
