"""Finds the slip of one character that makes a map fail. A repair is only suggested once it is seen to work.

Slips are looked for where a name stands alone or the syntax breaks, so a map that is wrong in earnest gets no guess.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kgen.errors import Error, NotationError, Span
from kgen.frontend.names import FUNCTIONS, Names
from kgen.frontend.syntax import Source, name_of, subtrees

_LONGEST_TEXT, _MOST_TRIALS = 1000, 12
_KEYWORDS = ("if", "else", "for", "and", "or", "not", "inf", "nan", "inout")
_VOCABULARY = (*_KEYWORDS, *FUNCTIONS)
_TOKEN = re.compile(r"[^\W\d]\w*|\d+|\S|\n")


@dataclass(frozen=True)
class Repair:
    """`new` in place of the characters of `span`."""

    span: Span
    new: str
    #: Nobody is likely to have meant the text as it stands.
    is_sure: bool = False

    @property
    def text(self) -> str:
        return self.span.text[: self.span.start] + self.new + self.span.text[self.span.end :]

    def suggested_in(self, error: Error) -> Error:
        """A sure repair becomes the subject of the error. Any other is added to its advice."""
        old = self.span.text[self.span.start : self.span.end]
        line = self.text.split("\n")[self.text.count("\n", 0, self.span.start)].strip()
        question = f"Did you mean `{line}`?"
        if self.is_sure:
            headline = f"`{old}` looks like a slip for `{self.new}`"
            return type(error)(headline, self.span, f"{question}\nAs it stands: {error.headline}.")
        guess = f"`{old}` may be a slip for `{self.new}`. " if old else ""
        return type(error)(error.headline, error.span, f"{error.advice}\n{guess}{question}".strip(), error.example)


class _Word(NamedTuple):
    name: str
    span: Span
    #: The number of its statement, if it could be an index. Other names belong to the whole map.
    scope: int | None
    #: Where the square brackets around it open, and the number of commas since.
    brackets: int | None
    axis: int
    is_tensor: bool
    is_call: bool
    #: It stands in brackets or in a `for` or `if` clause.
    tells_position: bool


def parsed(text: str) -> Names:
    """The names of a map. If the text is refused, the error suggests a repair where there is a plain one."""
    try:
        return Names(Source(text))
    except NotationError as error:
        if error.span is None or len(text) > _LONGEST_TEXT:
            raise
        raise _with_syntax_repair(error, error.span) from None


def with_repair(error: Error, names: Names, works: Callable[[str], bool]) -> Error:
    """The error of a call, with the likeliest repair of a name for which the call `works`, if there is one."""
    text = names.source.text
    words = list(_words(text)) if len(text) <= _LONGEST_TEXT else []
    repairs = [*_spellings(words), *_other_letters(words)][:_MOST_TRIALS]
    found = next((repair for repair in repairs if _names_or_none(repair.text) and works(repair.text)), None)
    return found.suggested_in(error) if found else error


def nearest(word: str, known: Iterable[str]) -> str | None:
    """The first of the known words that is one slip away."""
    return next((other for other in known if _is_misspelling(word, other)), None)


def _with_syntax_repair(error: Error, span: Span) -> Error:
    """With no shapes to try it on, the best repair is the one that leaves the fewest names standing alone."""
    spellings = list(_spellings(list(_words(span.text))))[:_MOST_TRIALS]
    signs = {tuple(_TOKEN.findall(repair.text)): repair for repair in _sign_repairs(span)}.values()
    # Of equals, a word comes first, then a sign that is put in, then a sign that takes a character's place.
    order = {repair: place for place, repair in enumerate([*_token_repairs(span.text), *spellings])}
    order |= {repair: len(order) + repair.span.end - repair.span.start for repair in signs}
    ranks = {r: (len(_lone(list(_words(r.text)))), place) for r, place in order.items() if _is_plausible(r)}
    best = [repair for repair, rank in ranks.items() if rank == min(ranks.values())]
    # Where a bracket could go in several places, a guess might change what the map computes.
    return best[0].suggested_in(error) if len(best) == 1 else error


def _names_or_none(text: str) -> Names | None:
    try:
        return Names(Source(text))
    except Error:
        return None


def _is_plausible(repair: Repair) -> bool:
    """Whether a map parses, gives each tensor one rank, and has no index that lacks a partner."""
    if (names := _names_or_none(repair.text)) is None:
        return False
    accesses = [(name_of(node), subtrees(node)) for line in names.lines for node in line.node.find_data("access")]
    accesses += [(name, d.extents) for name, d in names.declarations.items() if d.extents is not None]
    ranks = {(name, len(axes)) for name, axes in accesses if all(axis.data != "dots" for axis in axes)}
    if len(ranks) > len(dict(ranks)):
        return False
    highest = sorted(len(axes) for _, axes in accesses)[-2:]
    if repair.new == "," and highest[0] < highest[-1]:  # An axis that no other tensor has: an operator is as likely.
        return False
    for line in names.lines:
        written, used = (Counter(map(name_of, part.find_data("name"))) for part in (line.target, line.node))
        ranged = {*map(name_of, line.loops), *(name_of(subtrees(scan)[0]) for scan in line.scans)}
        unbounded = {i for i in line.indices if written[i] == used[i]} - ranged
        repeated = {i for i in line.indices if not written[i] and not line.reduction}
        if repeated or unbounded or ranged - set(used):
            return False
    return True


def _is_misspelling(word: str, other: str) -> bool:
    """Whether words differ only in case, or, if they are more than a letter, by one edit or one swap."""
    if word.lower() == other.lower() or len(word) + len(other) < 3:
        return word != other and word.lower() == other.lower()
    first = next((n for n, (a, b) in enumerate(zip(word, other)) if a != b), min(len(word), len(other)))
    a, b = word[first:], other[first:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])


def _words(text: str) -> Iterator[_Word]:
    """The names in a text, which need not parse."""
    statement, in_clause = 0, False
    opened: list[tuple[int, int]] = []
    for match in _TOKEN.finditer(text):
        token, following = match[0], text[match.end() :].lstrip(" ")[:1]
        if token in ";\n" and not opened:
            statement, in_clause = statement + 1, False
        elif token == "[":
            opened.append((match.start(), 0))
        elif token == "]":
            del opened[-1:]
        elif token == "," and opened:
            opened[-1] = opened[-1][0], opened[-1][1] + 1
        elif token in _KEYWORDS:
            in_clause |= token in ("for", "if")
        elif token.isidentifier() and token not in FUNCTIONS:
            is_tensor = following in ("[", ":")
            scope = None if is_tensor or token[0].isupper() else statement
            brackets, axis = opened[-1] if opened else (None, 0)
            span = Span(text, *match.span())
            yield _Word(token, span, scope, brackets, axis, is_tensor, following == "(", in_clause or bool(opened))


def _lone(words: Sequence[_Word]) -> list[_Word]:
    """The names that appear once, from the last to the first."""
    counts = Counter((word.name, word.scope) for word in words)
    return [word for word in reversed(words) if counts[word.name, word.scope] == 1]


def _in_reach(word: _Word, words: Sequence[_Word]) -> dict[str, _Word]:
    """The other names that could stand in a word's place. An index is not taken twice by one tensor."""
    taken = {other.name for other in words if other.brackets == word.brackets is not None} | {word.name}
    others = (other for other in words if other.is_tensor == word.is_tensor and _same_statement(other, word))
    return {other.name: other for other in others if other.name not in taken}


def _spellings(words: Sequence[_Word]) -> Iterator[Repair]:
    """Repairs of names that stand alone and look like others. A function may be one that kgen lacks, as `sinc` is."""
    for word in _lone(words):
        known = [other.name for other in words if not other.is_tensor and _same_statement(other, word)]
        for new in _regrouped(word.name, known):
            yield Repair(word.span, new, is_sure=True)
        if word.name[0].isupper() and word.name[1:] in known and word.name[1:].islower():
            continue  # `Sx` is a product whose size was not passed. The map without `S` would compute something else.
        names = dict.fromkeys([*_in_reach(word, words), *_VOCABULARY])
        alike = [name for name in names if _is_misspelling(word.name, name) and _suits(word, name)]
        for name in alike:
            if name not in FUNCTIONS or len(alike) == 1:
                is_numbered = word.name[:-1] == name[:-1] and (word.name[-1] + name[-1]).isdigit()
                yield Repair(word.span, name, is_sure=not is_numbered and name not in FUNCTIONS)


def _other_letters(words: Sequence[_Word]) -> list[Repair]:
    """Repairs that put one letter for another, where either stands alone. The likeliest come first."""
    lone, ranks = _lone(words), {}
    for word in filter(_may_be_another_letter, reversed(words)):
        for name, other in _in_reach(word, words).items():
            if len(name) == 1 and other.scope == word.scope and (word in lone or (other in lone and name.islower())):
                is_pair = word in lone and other in lone and name.islower()
                is_off_axis = name.isupper() and other.axis != word.axis
                ranks[Repair(word.span, name, is_sure=is_pair)] = not is_pair, word not in lone, is_off_axis
    return sorted(ranks, key=ranks.__getitem__)


def _same_statement(a: _Word, b: _Word) -> bool:
    return not re.search("[;\n]", a.span.text[slice(*sorted((a.span.start, b.span.start)))]) or a.scope is None


def _suits(word: _Word, name: str) -> bool:
    """Whether a word stands where that name could. A tensor called `in` is no slip for `if`."""
    if name not in _VOCABULARY:
        return not word.is_call
    if word.is_tensor:  # A declaration's type comes before its extents.
        return word.span.text[: word.span.start].rstrip().endswith((":", "inout"))
    return name in _KEYWORDS or (len(word.name) > 1 and f"arc{word.name[1:]}" not in FUNCTIONS)


def _may_be_another_letter(word: _Word) -> bool:
    """A size that multiplies or divides is likelier a parameter that was not passed."""
    text, span = word.span.text, word.span
    neighbours = text[: span.start].rstrip()[-1:] + text[span.end :].lstrip()[:1]
    is_factor = word.name.isupper() and bool(set(neighbours) & set("*/"))
    is_declared = bool(re.search(r":[^=;\n]*$", text[: span.start]))
    return len(word.name) == 1 and word.tells_position and not (word.is_tensor or is_factor or is_declared)


def _regrouped(name: str, known: list[str]) -> Iterator[str]:
    """Readings of one name as two things, as of `yx`, `Wy` and `y2`."""
    for cut in range(1, len(name)):
        left, right = name[:cut], name[cut:]
        if left in known and right.isdigit():
            yield right + left
        elif left in known and right in known:
            yield from (f"{left}{sign}{right}" for sign in (("*", ", ") if left.isupper() else (", ", "*")))
        elif left.isupper() and right in known and len(left) == 1:
            yield f"{left}*{right}"
        elif (left in _KEYWORDS and right in known) or (left in known and right in _KEYWORDS):
            yield f"{left} {right}"


def _sign_repairs(span: Span) -> Iterator[Repair]:
    """Ways to put in one piece of punctuation. Operators are left alone, since nothing tells which was meant."""
    text = span.text

    def put(sign: str, place: int, replaceable: str) -> Iterator[Repair]:
        if sign in "()[]" or not re.fullmatch(r"\w\w", text[place - 1 : place + 1]):
            yield Repair(Span(text, place, place), sign)
        if re.compile(replaceable).match(text, place):
            yield Repair(Span(text, place, place + 1), sign)

    start, end = text.rfind("\n", 0, span.start) + 1, span.start + len(text[span.start :].partition("\n")[0])
    for left, right in ("()", "[]"):
        if surplus := text.count(left) - text.count(right):
            for place in (place for place in range(start, end + 1) if surplus > 0 or text[place : place + 1] != right):
                yield from put(right if surplus > 0 else left, place, r"\S")
    last = len(text[: span.start].rstrip())
    for place in (span.start, len(re.sub(r"\w+$", "", text[:last])), max(last - 1, 0), last):
        if not re.search(r"[-+*/%,<>=&|^([]\s*$", text[:place]):
            signs = ",=;" if re.match(r"\W? *[\w(]", text[place:]) and text[place] != "=" else ""
            yield from (repair for sign in signs for repair in put(sign, place, r"[.:;,]|\B\w "))
    for head in re.finditer(r"(?:^|[;\n])\s*[^\W\d]\w*(?=[^\w:[])", text):
        yield from put(":", head.end(), r"\S")


def _token_repairs(text: str) -> Iterator[Repair]:
    """Slips that leave no name alone: a token that is cut short or split, or a bracket that comes too late or early."""
    for stray in re.finditer(r"\b\w+;\w+", text):
        yield Repair(Span(text, *stray.span()), stray[0].replace(";", ""))
    for split in re.finditer(r"\b(?=(\w+) (\w))", text):
        if split[1] + split[2] in _KEYWORDS:
            yield Repair(Span(text, split.start(), split.end(2)), f"{split[1]}{split[2]} ")
    for dots in re.finditer(r"(?<!\.)\.\.(?!\.)", text):
        yield Repair(Span(text, *dots.span()), "...", is_sure=True)
    for word in re.finditer(r"\bor(?= +\w+ *<)", text):
        yield Repair(Span(text, *word.span()), "for", is_sure=True)
    for pair in re.finditer(r"(?<=\w)\w\[(?=[,-])|(?<=\d)\[\d", text):
        yield Repair(Span(text, *pair.span()), pair[0][::-1])
