"""Spells a manifest's formulas in C, for the functions in a header."""

from __future__ import annotations

from functools import reduce

from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import identifier
from kgen.export.formulas import Formula
from kgen.export.manifest import Manifest

# The product of a size and a number below this cannot overflow.
_SMALL_FACTOR = 1 << 24
_LOGICAL = {"all": " && ", "any": " || "}
_MIRRORED = {">=": "<=", "<": ">"}
_DIVISIONS = {"floordiv": "/", "mod": "%"}
_REAL = {"real_add": " + ", "real_sub": " - ", "real_mul": " * ", "real_div": " / "}
_PATTERNS = {"real_neg": "(-(double){})", "float32": "(double)(float){}"}


def _is_op(formula: Formula, op: str) -> bool:
    return isinstance(formula, list) and formula[0] == op


def _sides(total: Formula) -> tuple[list[Formula], list[Formula]]:
    """What a sum adds, and what it subtracts."""
    added: list[Formula] = []
    subtracted: list[Formula] = []
    for part in total[1:] if _is_op(total, "add") else [total]:
        if isinstance(part, int) and part < 0:
            subtracted.append(-part)
        elif _is_op(part, "mul") and len(part) == 3 and isinstance(part[1], int) and part[1] < 0:
            subtracted.append(part[2] if part[1] == -1 else ["mul", -part[1], part[2]])
        else:
            added.append(part)
    return added, subtracted


class CFormulas:
    """The C of one manifest's formulas. A size is a local variable, and a scalar a field of `args`."""

    def __init__(self, manifest: Manifest) -> None:
        unique = Code(1, {}).unique
        self.fields = {size.name: f"size_{size.name}" for size in manifest.sizes}
        self.fields |= {scalar.name: unique(f"scalar_{identifier(scalar.name)}") for scalar in manifest.scalars}
        self._kinds = {scalar.name: scalar.kind for scalar in manifest.scalars}

    def is_real(self, formula: Formula) -> bool:
        if isinstance(formula, list):
            return bool(formula[0].startswith("real_") or formula[0] == "float32")
        return isinstance(formula, float) or self._kinds.get(formula) == "real"

    def bare(self, formula: Formula) -> str:
        """An expression that can be an argument."""
        return self._spelled(formula)[0]

    def enclosed(self, formula: Formula) -> str:
        """An expression that any operator may take."""
        text, is_closed = self._spelled(formula)
        return text if is_closed else f"({text})"

    def failing(self, condition: Formula) -> str:
        """A test that is true where a condition is not, and that `&&` may take."""
        return (
            self._comparison(condition[1], "<") if _is_op(condition, "nonnegative") else f"!{self.enclosed(condition)}"
        )

    def _sum(self, parts: list[Formula], sign: str = " + ") -> str:
        return sign.join(self.bare(part) if _is_op(part, "mul") else self.enclosed(part) for part in parts) or "0"

    def _comparison(self, difference: Formula, sign: str) -> str:
        added, subtracted = _sides(difference)
        if all(isinstance(part, int) for part in added):
            added, subtracted, sign = subtracted, added, _MIRRORED[sign]
        return f"{self._sum(added)} {sign} {self._sum(subtracted)}"

    def _spelled(self, formula: Formula) -> tuple[str, bool]:
        """With the text comes whether it needs no brackets."""
        if isinstance(formula, str):
            return "args->" * (formula in self._kinds) + self.fields[formula], True
        if not isinstance(formula, list):
            return repr(formula), formula >= 0
        op, *args = formula
        if op == "add":
            added, subtracted = _sides(formula)
            return self._sum(added) + f" - {self._sum(subtracted, ' - ')}" * bool(subtracted), False
        if op == "nonnegative":
            return self._comparison(args[0], ">="), False
        if op in _LOGICAL:
            tests = (self.bare(test) if _is_op(test, "nonnegative") else self.enclosed(test) for test in args)
            return _LOGICAL[op].join(tests) or str(int(op == "all")), False
        if op == "mul":
            return self._product(args)
        if op in _DIVISIONS and self._is_size(args[0]) and isinstance(args[1], int) and args[1] > 0:
            return f"{self.bare(args[0])} {_DIVISIONS[op]} {args[1]}", False
        if op == "choose":
            return "{} ? {} : {}".format(*map(self.enclosed, args)), False
        if op in _REAL:
            return f"kgen_rounded_({_REAL[op].join(f'(double){self.enclosed(arg)}' for arg in args)})", True
        if op in _PATTERNS:
            return _PATTERNS[op].format(*map(self.enclosed, args)), True
        return f"kgen_{op}_({', '.join(map(self.bare, args))})", True

    def _is_size(self, formula: Formula) -> bool:
        """Whether it is a size or a part of one, and so from 0 to below 2**31."""
        if _is_op(formula, "floordiv") and isinstance(formula[2], int) and formula[2] > 0:
            return self._is_size(formula[1])
        return isinstance(formula, str) and formula not in self._kinds

    def _product(self, factors: list[Formula]) -> tuple[str, bool]:
        scale, *others = factors
        if len(others) == 1 and self._is_size(others[0]) and isinstance(scale, int) and abs(scale) < _SMALL_FACTOR:
            return f"{scale} * {self.enclosed(others[0])}", False
        return reduce(lambda a, b: f"kgen_mul_(call, {a}, {b})", map(self.bare, factors)), True
