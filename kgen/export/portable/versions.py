"""Makes one text of the versions that a kernel has for each DATA_TYPE.

A version's types and constants are *holes*. Lines that differ in their holes alone are written once, with a macro in
each hole that differs. Other lines stand under `#if`. Either way, each type is left with exactly its own version.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from kgen import dtypes
from kgen.codegen.c.spelling import ctype
from kgen.dtypes import DType
from kgen.export.manifest import type_name

# No other text in a kernel is outside ASCII.
_HOLE = re.compile("«(.*?)»")
#: The types that follow from DATA_TYPE, by the name that a source has for each and the support file's macro for it.
DERIVED_TYPES: dict[tuple[str, str], Callable[[DType], str]] = {
    ("ELEMENT", "STORAGE_OF"): ctype,
    ("BITS", "BITS_OF"): lambda dtype: ctype(dtypes.unsigned(dtype.itemsize)),
    ("SIGNED_BITS", "MASK_OF"): lambda dtype: ctype(dtypes.signed(dtype.itemsize)),
}

#: What each of some versions has in one hole, or on one line.
_Column = Mapping[DType, str]


def hole(text: str) -> str:
    return f"«{text}»"


def visible_length(text: str) -> int:
    """The length of some code, counted alike for every version."""
    return len(_HOLE.sub("ELEMENT", text))


def is_any_of(types: Collection[DType]) -> str:
    """The preprocessor's test for some values of DATA_TYPE."""
    return " || ".join(f"IS({type_name(dtype)})" for dtype in types)


class Merged:
    """The text for all versions, and the macros that it needs."""

    def __init__(self, versions: Mapping[DType, str]) -> None:
        self._types = list(versions)
        #: By name: a macro's text, or its text for each version that uses it.
        self._macros: dict[str, str | _Column] = {}
        self.text = "\n".join(self._lines({dtype: text.split("\n") for dtype, text in versions.items()}))

    @property
    def names(self) -> list[str]:
        return list(self._macros)

    @property
    def definitions(self) -> list[str]:
        lines = []
        for name, meaning in self._macros.items():
            if isinstance(meaning, str):
                lines.append(f"#define {name} {meaning}")
            else:
                cases = [(types, [f"#define {name} {text}"]) for text, types in _grouped(meaning).items()]
                lines += _conditional(cases, len(meaning))
        return lines

    def _lines(self, versions: Mapping[DType, Sequence[str]]) -> Iterator[str]:
        outlines = {dtype: [_HOLE.sub("«»", line) for line in lines] for dtype, lines in versions.items()}
        starts = dict.fromkeys(versions, 0)
        for places in [*_common_lines(outlines), None]:
            stops = places or {dtype: len(lines) for dtype, lines in versions.items()}
            between = {dtype: "\n".join(outlines[dtype][starts[dtype] : stops[dtype]]) for dtype in versions}
            cases = []
            for types in _grouped(between).values():
                own = zip(*(versions[dtype][starts[dtype] : stops[dtype]] for dtype in types))
                cases.append((types, [self._filled(dict(zip(types, lines))) for lines in own]))
            yield from _conditional([case for case in cases if case[1]], len(versions))
            if places:
                yield self._filled({dtype: versions[dtype][place] for dtype, place in places.items()})
                starts = {dtype: place + 1 for dtype, place in places.items()}

    def _filled(self, line: _Column) -> str:
        pieces = zip(*map(_HOLE.split, line.values()))
        return "".join(texts[0] if len(set(texts)) == 1 else self._macro(dict(zip(line, texts))) for texts in pieces)

    def _macro(self, column: _Column) -> str:
        for (name, function), derived in DERIVED_TYPES.items():
            if all(derived(dtype) == text for dtype, text in column.items()):
                self._macros[name] = f"{function}(DATA_TYPE)"
                return name
        if all(type_name(dtype) == text for dtype, text in column.items()):
            return "DATA_TYPE"
        for name, meaning in self._macros.items():
            if not isinstance(meaning, str) and column.items() <= meaning.items():
                return name
        stem = "TYPE" if all(text.isidentifier() and text.islower() for text in column.values()) else "CONSTANT"
        name = next(name for n in itertools.count(1) if (name := f"{stem}_{n}") not in self._macros)
        self._macros[name] = column
        return name


def _grouped(column: _Column) -> dict[str, list[DType]]:
    groups: dict[str, list[DType]] = {}
    for dtype, text in column.items():
        groups.setdefault(text, []).append(dtype)
    return groups


def _common_lines(outlines: Mapping[DType, Sequence[str]]) -> list[dict[DType, int]]:
    """Lines that all versions have in one order, each as its place in every version."""
    first, *others = outlines
    common = [{first: place} for place in range(len(outlines[first]))]
    for dtype in others:
        so_far = [outlines[first][places[first]] for places in common]
        blocks = SequenceMatcher(None, so_far, outlines[dtype], autojunk=False).get_matching_blocks()
        common = [common[a + n] | {dtype: b + n} for a, b, size in blocks for n in range(size)]
    return common


def _conditional(cases: Sequence[tuple[Sequence[DType], Sequence[str]]], total: int) -> list[str]:
    """Each case's lines for its types. If they come to the `total` of types, the case with the most needs no test."""
    cases = sorted(cases, key=lambda case: len(case[0]))
    is_complete = sum(len(types) for types, _ in cases) == total
    if not cases or (is_complete and len(cases) == 1):
        return list(cases[0][1]) if cases else []
    heads = [f"#{'elif' if number else 'if'} {is_any_of(types)}" for number, (types, _) in enumerate(cases)]
    heads[-1] = "#else" if is_complete else heads[-1]
    return [line for head, (_, lines) in zip(heads, cases) for line in (head, *lines)] + ["#endif"]
