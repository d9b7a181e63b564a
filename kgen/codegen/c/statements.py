"""The statements of a kernel's body as a tree, and its one printer."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, field

_INDENT = "    "


@dataclass(frozen=True)
class Line:
    """A statement that is printed as it is."""

    text: str


@dataclass(frozen=True)
class Declaration:
    """A constant with no side effects, which may be left out if nothing reads it."""

    type: str
    name: str
    value: str


@dataclass(frozen=True)
class Scope:
    """Statements in braces, after a head such as `if (x)`, or after none."""

    head: str = ""
    #: It is the `else` of the scope before it.
    is_else: bool = False
    body: list[Statement] = field(default_factory=list)


Statement = Line | Declaration | Scope


def printed(statements: Sequence[Statement], dead: Container[str]) -> str:
    """The statements in C, without the declarations of the `dead` names."""
    return "\n".join(_lines(statements, dead))


def _lines(statements: Sequence[Statement], dead: Container[str], indent: str = "") -> Iterator[str]:
    for statement, following in zip(statements, [*statements[1:], None]):
        if isinstance(statement, Line):
            yield indent + statement.text
        elif isinstance(statement, Declaration):
            if statement.name not in dead:
                yield f"{indent}const {statement.type} {statement.name} = {statement.value};"
        else:
            opening = f"{statement.head} {{" if statement.head else "{"
            yield f"{indent}}} else {opening}" if statement.is_else else indent + opening
            yield from _lines(statement.body, dead, indent + _INDENT)
            if not (isinstance(following, Scope) and following.is_else):
                yield indent + "}"
