"""Writes statements in the text notation, for errors and for the head of a kernel."""

from __future__ import annotations

from kgen.errors import Span
from kgen.ir.expr import COMPARISONS, Apply, Const, Expr, Index, Read, Scalar, Statement

#: Each infix operation, with how tightly it binds.
INFIX = {
    "or": ("or", 2),
    "and": ("and", 3),
    **{op: (sign, 5) for op, sign in dict(lt="<", le="<=", gt=">", ge=">=", eq="==", ne="!=").items()},  # noqa: C408
    "bitor": ("|", 6),
    "bitxor": ("^", 7),
    "bitand": ("&", 8),
    "shl": ("<<", 9),
    "shr": (">>", 9),
    "add": ("+", 10),
    "sub": ("-", 10),
    "mul": ("*", 11),
    "div": ("/", 11),
    "floordiv": ("//", 11),
    "mod": ("%", 11),
    "pow": ("**", 13),
}
PREFIX = {"not": ("not ", 4), "neg": ("-", 12), "invert": ("~", 12)}
ASSIGNMENTS = {None: "=", "add": "+=", "mul": "*=", "max": "max=", "min": "min="}
# Shared subexpressions make the text grow exponentially; past this many nodes the rest is elided.
_MOST_NODES = 300
_OPEN, _CLOSE = "\0", "\1"


class _Printer:
    def __init__(self, marked: tuple[object, int] | None = None) -> None:
        self.marked = marked
        self.budget = _MOST_NODES

    def access(self, name: str, owner: Read | Statement) -> str:
        parts = [self.text(subscript) for subscript in owner.subscripts]
        if self.marked and self.marked[0] is owner and parts:
            parts[self.marked[1]] = _OPEN + parts[self.marked[1]] + _CLOSE
            self.marked = None
        return f"{name}[{', '.join(parts)}]"

    def text(self, expr: Expr, context: int = 0) -> str:
        self.budget -= 1
        if self.budget < 0:
            return "..."
        if isinstance(expr, Const):
            return str(expr.value)
        if isinstance(expr, Index | Scalar):
            return expr.name
        if isinstance(expr, Read):
            return self.access(expr.tensor.name, expr)
        assert isinstance(expr, Apply)
        op, args = expr.op, expr.args
        if expr.written and expr.written[0] in COMPARISONS and op not in COMPARISONS:
            op, args = expr.written
        if op == "wrap":
            return self.text(args[0], context)
        if op in INFIX:
            sign, level = INFIX[op]
            left = level + (level in (5, 13))
            text = f"{self.text(args[0], left)} {sign} {self.text(args[1], level + 1)}"
        elif op in PREFIX:
            sign, level = PREFIX[op]
            text = sign + self.text(args[0], level)
        elif op == "where":
            level = 1
            text = f"{self.text(args[1], 2)} if {self.text(args[0], 2)} else {self.text(args[2], 1)}"
        else:
            parts = [*map(self.text, args), *([expr.dtype.name] if op in ("saturate", "bitcast") else [])]
            return f"{expr.dtype.name if op == 'cast' else op}({', '.join(parts)})"
        return f"({text})" if level < context else text

    def statement(self, statement: Statement) -> str:
        target = self.access(statement.target, statement)
        text = f"{target} {ASSIGNMENTS[statement.reduction]} {self.text(statement.value)}"
        if ranges := [f"{i.name} < {i.extent}" for i in statement.extents if i.extent is not None]:
            text += f" for {', '.join(ranges)}"
        return text if statement.guard is None else f"{text} if {self.text(statement.guard, 2)}"


def describe(statement: Statement) -> str:
    """A statement on one line, as the user wrote it."""
    if span := statement.span:
        return " ".join(span.text[span.start : span.end].split())
    return _Printer().statement(statement)


def locate(statement: Statement, owner: Read | Statement, axis: int) -> Span:
    """The place of one subscript of a read in the statement, or of the statement's target."""
    if owner.spans:
        return owner.spans[axis]
    text = _Printer((owner, axis)).statement(statement)
    plain = text.replace(_OPEN, "").replace(_CLOSE, "")
    return Span(plain, text.index(_OPEN), text.index(_CLOSE) - 1) if _OPEN in text else Span(plain, 0, len(plain))


def whole(statement: Statement) -> Span:
    text = describe(statement)
    return statement.span or Span(text, 0, len(text))
