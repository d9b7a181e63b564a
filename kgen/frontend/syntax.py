"""Parses the text notation into a tree whose nodes know their place in the text."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from importlib.resources import files
from typing import TypeAlias

from lark import Lark, Token, Tree, UnexpectedCharacters, UnexpectedToken

from kgen import limits
from kgen.errors import NotationError, Span

Node: TypeAlias = "Tree[Token]"

# What word processors and web pages put in place of plain signs, one character for one so that places stay right.
_PLAIN = str.maketrans(
    dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}\N{EM DASH}\N{HYPHEN}\N{NON-BREAKING HYPHEN}", "-")
    | dict.fromkeys("\N{MULTIPLICATION SIGN}\N{MIDDLE DOT}\N{DOT OPERATOR}\N{ASTERISK OPERATOR}", "*")
    | dict.fromkeys("\N{DIVISION SIGN}\N{DIVISION SLASH}", "/")
    | dict.fromkeys("\N{BYTE ORDER MARK}\N{ZERO WIDTH SPACE}\N{WORD JOINER}", " ")
    | {chr(code + 0xFEE0): chr(code) for code in range(0x21, 0x7F)}  # Full-width forms.
)
_CLOSING, _OPENING = {"(": ")", "[": "]"}, {")": "(", "]": "["}
_ADVICE = {
    ":": "There are no slices: give each axis an index, as in `in[y, 2x]`.",
    "=": "Compare with `==`, and put each statement on its own line.",
    "-": "The assignments are = += *= max= min=.",
    "[": "Subscripts share one pair of brackets, as in `in[y, x]`.",
    **dict.fromkeys("&|!", "The boolean operators are `and`, `or` and `not`."),
    "?": "A choice reads `a if condition else b`.",
    ".": "Functions have plain names, as in `sqrt(x)`, a cast reads `float32(x)`, and batch axes are `...`. "
    "A declaration names the shape: `in: [H, W]`.",
    "NAME": "Put an operator or a comma between two values; only a number multiplies by standing in front, as in `2y`.",
}
_STATEMENT = "A statement reads `target[subscripts] = value`."
_RANGE = "A range reads `for i < N, j < M`; every index counts from 0."


@cache
def _parser() -> Lark:
    grammar = files(__package__).joinpath("grammar.lark").read_text(encoding="utf-8")
    return Lark(grammar, parser="lalr", lexer="basic", propagate_positions=True)


class Source:
    """A map's text, with its parsed `lines`."""

    def __init__(self, text: str) -> None:
        limits.check("characters in a map", len(text), limits.TEXT_LENGTH)
        plain = unicodedata.normalize("NFC", "\n".join(text.splitlines())).translate(_PLAIN)
        self.text = re.sub(r"#.*", lambda comment: " " * len(comment[0]), plain)
        try:
            tree = _parser().parse(self._joined())
        except UnexpectedCharacters as error:
            start = error.pos_in_stream or 0
            span = Span(self.text, start, start + 1)
            raise NotationError(f"unexpected character {error.char!r}", span, _ADVICE.get(error.char, "")) from None
        except UnexpectedToken as error:
            raise self._unexpected(error.token, error.accepts) from None
        self.lines: list[Node] = [line for line in tree.children if isinstance(line, Tree)]
        level = self.lines
        for depth in range(1, len(text) + 1):
            level = [child for node in level for child in node.children if isinstance(child, Tree)]
            if not level:
                break
            limits.check("levels of nesting in an expression", depth, limits.NESTING)

    def _joined(self) -> str:
        """The text with no line breaks inside brackets or after a backslash."""
        characters = list(re.sub(r"\\ *\n", lambda match: " " * len(match[0]), self.text))
        opened: list[int] = []
        for place, character in enumerate(characters):
            if character in _CLOSING:
                opened.append(place)
            elif character in ")]":
                innermost = characters[opened.pop()] if opened else ""
                if _CLOSING.get(innermost) != character:
                    advice = f"It needs a `{_OPENING[character]}` before it"
                    advice += f", or the `{innermost}` needs its `{_CLOSING[innermost]}`." if innermost else "."
                    raise NotationError(f"`{character}` closes nothing", Span(self.text, place, place + 1), advice)
            elif character == "\n" and opened:
                characters[place] = " "
        if opened:
            place = opened[-1]
            advice = f"It needs a `{_CLOSING[characters[place]]}`."
            raise NotationError(f"`{characters[place]}` is never closed", Span(self.text, place, place + 1), advice)
        return "".join(characters)

    def _unexpected(self, token: Token, accepted: set[str]) -> NotationError:
        if token.type in ("$END", "_BREAK"):
            end = (token.end_pos if token.type == "$END" else token.start_pos) or 0
            advice = f"{_STATEMENT} A line continues only inside brackets."
            return NotationError("the line ends too early", Span(self.text, end, end + 1), advice)
        if accepted in ({"NAME"}, {"LT", "COMPARE"}):
            advice = _RANGE
        elif token != "[" and (accepted == {"LSQB", "COLON"} or ("EQUAL" in accepted and token != "-")):
            advice = _STATEMENT
        elif token == "(" and "LSQB" in accepted:
            advice = "Extents go in square brackets, as in `in: [H, W]`."
        else:
            advice = _ADVICE.get(token.type) or _ADVICE.get(str(token), "")
        return NotationError(f"unexpected `{token}`", self.span(token), advice)

    def span(self, node: Node | Token) -> Span:
        place = node.meta if isinstance(node, Tree) else node
        return Span(self.text, place.start_pos or 0, place.end_pos or 0)


def name_of(node: Node) -> str:
    """The name that a node starts with, normalised as Python normalises keyword arguments."""
    return normalised(str(node.children[0]))


def normalised(name: str) -> str:
    return unicodedata.normalize("NFKC", name)


def subtrees(node: Node) -> list[Node]:
    return [child for child in node.children if isinstance(child, Tree)]
