"""The inputs of an export: shapes whose extents may be names, and types that may be left open."""

from __future__ import annotations

import inspect
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kgen import dtypes
from kgen.bind import Size
from kgen.bind.size import LARGEST
from kgen.codegen.c.spelling import identifier
from kgen.dtypes import DType
from kgen.errors import ShapeError
from kgen.frontend import TextMap, containers
from kgen.frontend.syntax import name_of, subtrees
from kgen.jit.arguments import Definition, is_array

_EXTENT = re.compile(r"[0-9]{1,10}|[A-Z][A-Za-z0-9_]{0,63}|\?")
# The ranks that are tried for an op that does not say.
_RANKS = (4, 3, 2, 1, 5)


@dataclass(frozen=True)
class Pattern:
    """The shape and type of one input of an export, either of which may be open."""

    #: None stands for a size with no name of its own.
    extents: tuple[int | str | None, ...]
    #: None stands for DATA_TYPE.
    dtype: DType | None = None

    def shape(self, tensor: str) -> tuple[Any, ...]:
        own = identifier(tensor)[:48]
        return tuple(n if isinstance(n, int) else Size(n or f"{own}_{axis}") for axis, n in enumerate(self.extents))


def parse_pattern(text: str) -> Pattern:
    """`NxHxWx3:uint8`, `N,Max,?` or `1080x1920:float32`."""
    shape, _, dtype = (part.strip() for part in text.partition(":"))
    shape = shape.strip("()[] ")
    parts = re.split(r"\s*,\s*" if "," in shape else r"\s*[x\N{MULTIPLICATION SIGN}]\s*", shape.removesuffix(","))
    parts = parts if shape else []
    if (
        not text.strip()
        or not all(map(_EXTENT.fullmatch, parts))
        or any(p.isdigit() and int(p) > LARGEST for p in parts)
    ):
        advice = "Write it as NxHxWx3:uint8. An extent is a number, a name that starts with a capital, or `?`."
        raise ShapeError(f"`{text}` is not the shape of an input", advice=advice)
    extents = tuple(int(part) if part.isdigit() else None if part == "?" else part for part in parts)
    return Pattern(extents, dtypes.resolve(dtype.lower()) if dtype else None)


def as_patterns(value: Any, is_input: bool) -> Any:
    """An argument of `export`, with a `Pattern` for each input in it."""
    if type(value) in (list, tuple):
        return type(value)(as_patterns(item, is_input) for item in value)
    if isinstance(value, str) and (is_input or ":" in value):
        return parse_pattern(value)
    return containers.replaced(value, is_array, lambda array: Pattern(tuple(array.shape), dtypes.resolve(array.dtype)))


def guesses(definition: Definition, args: int, kwargs: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Patterns to try for the inputs that were not given, by name."""
    if isinstance(definition, TextMap):
        names = [name for name in definition.names.inputs[args:] if name not in map(definition.parameter, kwargs)]
        ranks = {name: _text_rank(definition, name) for name in definition.names.inputs}
        batch = max(_RANKS[0] - max((rank for rank, dots in ranks.values() if dots), default=0), 1)
        for count in dict.fromkeys((batch, *range(_RANKS[-1] + 1))):
            yield {name: Pattern((None,) * (ranks[name][0] + count * ranks[name][1])) for name in names}
        return
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    names = [
        parameter.name
        for parameter in list(definition.signature.parameters.values())[args:]
        if parameter.name not in kwargs and parameter.default is parameter.empty and parameter.kind in kinds
        if definition.role(parameter.name) != "value" or parameter.annotation is parameter.empty
    ]
    for first in _RANKS:
        for others in range(first, -1, -1) if len(names) > 1 else (0,):
            found = {name: Pattern((None,) * (others if place else first)) for place, name in enumerate(names)}
            yield {name: [one, one] if definition.role(name) == "arrays" else one for name, one in found.items()}


def _text_rank(definition: TextMap, name: str) -> tuple[int, bool]:
    """How many axes the map gives an input apart from `...`, and whether it has that too."""
    declaration = definition.names.declarations.get(name)
    accesses = (node for line in definition.names.source.lines for node in line.find_data("access"))
    keys = [subtrees(node) for node in accesses if name_of(node) == name]
    keys += [declaration.extents] if declaration and declaration.extents is not None else []
    counts = [(sum(part.data != "dots" for part in key), any(part.data == "dots" for part in key)) for key in keys]
    return max(counts, key=lambda count: (not count[1], count[0]))
