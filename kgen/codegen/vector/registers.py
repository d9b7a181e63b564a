"""Gathers lanes into vectors, and applies operations to them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar

from kgen import dtypes
from kgen.codegen.c.code import Code
from kgen.codegen.c.spelling import WIDTHS, ctype
from kgen.codegen.vector.lanes import UNUSED, Lane, completed, fitted, lanes_of
from kgen.codegen.vector.shuffle_network import transposed_vectors
from kgen.dtypes import DType
from kgen.schedule import MOST_LANES

_OWN_HELPERS = r"half_to_float|\w+_to_half|power_uint|power_ulong|inline_[a-z]+|\w+_or_nan|shared_quotient"
#: The functions of `helpers.cl.j2` that exist at every width.
_HELPER = re.compile(f"({_OWN_HELPERS})<#>")
_ROUTINE = re.compile(r"\b([a-z\d]+)_(float|double)<#>")
_FUNCTION = re.compile(r"(\w*)<#>")
_TYPE = re.compile(r"(convert_|as_)?<([a-z]+|[A-Z_]+)>")
_CASTS = {"convert_": "CONVERT", "as_": "AS"}
#: A vector is blended from up to this many others, one at a time.
MOST_BLENDED = 3
# No register is larger. See also Quirk.HALVED_VECTORS.
_LARGEST_VECTOR_BYTES = 64
Item = TypeVar("Item")


class Registers:
    """The writer of vectors: it gathers lanes, and declares the results of operations on them."""

    def __init__(self, code: Code, register_bytes: int) -> None:
        """`register_bytes` is the width of a SIMD register, or 0 where each lane has a register of its own."""
        self.code, self.register_bytes = code, register_bytes
        #: Then lanes keep their places where they can, and many registers are mixed two at a time.
        self.is_simd = register_bytes > 0
        #: Finds the same values in fewer vectors, if it can.
        self.nearer: Callable[[list[Lane]], list[Lane]] = list

    def declare(self, dtype: DType, width: int, text: str, of_tensor: bool = False, prefix: str = "v") -> str:
        key = dtype, width, text
        if key not in self.code.known:
            self.code.known[key] = name = self.code.temporary(prefix)
            self.code.declare(self.code.type(dtype, width, of_tensor), name, text)
        return str(self.code.known[key])

    def chunks(self, lanes: Sequence[Item], kinds: Iterable[DType], row: int = 1) -> list[Sequence[Item]]:
        """The lanes in groups, each as long as a vector of every one of the `kinds` holds.

        In SIMD registers each `row` of lanes starts a new vector, to keep its places.
        """
        size = min(self.code.vec_size, *(_LARGEST_VECTOR_BYTES // kind.itemsize for kind in kinds))
        row = row if row > 1 and self.is_simd else max(len(lanes), 1)
        rows = (lanes[start : start + row] for start in range(0, len(lanes), row))
        return [whole[start : start + size] for whole in rows for start in range(0, len(whole), size)]

    def vectors(self, wanted: Sequence[Sequence[Lane]], dtype: DType, of_tensor: bool = False) -> list[str]:
        """A C expression for each list of lanes. A list that is no vector's width is filled up."""
        return [self._spell(lanes, dtype, of_tensor) for lanes in self._arranged(wanted, dtype, of_tensor)]

    def _arranged(self, wanted: Sequence[Sequence[Lane]], dtype: DType, of_tensor: bool) -> list[list[Lane]]:
        """The same values as whole vectors, each of which one expression can gather."""
        groups = [completed(lanes, self.is_simd) for lanes in wanted]
        if self.is_simd:
            gather = partial(self._gathered, dtype=dtype, of_tensor=of_tensor)
            groups = transposed_vectors(groups, dtype.itemsize, self.register_bytes, gather)
            groups = [self._with_broadcast(self.nearer(lanes), dtype, of_tensor) for lanes in groups]
            groups = [self._chain(lanes, dtype, of_tensor) for lanes in self._network(groups, dtype, of_tensor)]
        return groups

    def _with_broadcast(self, lanes: list[Lane], dtype: DType, of_tensor: bool) -> list[Lane]:
        """The lanes, with a recurring scalar broadcast.

        Among lanes of vectors, a scalar that recurs becomes a vector too: one blend is cheaper than insertions.
        """
        scalars, width = [lane for lane in lanes if lane.width == 1], len(lanes)
        if len(set(scalars)) != 1 or not 1 < len(scalars) < width:
            return lanes
        broadcast = lanes_of(self.declare(dtype, width, self._spell(scalars[:1] * width, dtype, of_tensor)), width)
        return [new if lane.width == 1 else lane for lane, new in zip(lanes, broadcast)]

    def _gathered(self, lanes: Sequence[Lane], dtype: DType, of_tensor: bool) -> Sequence[Lane]:
        if len(lanes) > MOST_LANES:
            return self._gathered_bytes(lanes[:MOST_LANES], lanes[MOST_LANES:], dtype, of_tensor)
        if list(lanes) == lanes_of(lanes[0].text, lanes[0].width):
            return lanes
        return lanes_of(self.declare(dtype, len(lanes), self._spell(lanes, dtype, of_tensor), of_tensor), len(lanes))

    def _gathered_bytes(self, low: Sequence[Lane], high: Sequence[Lane], dtype: DType, of_tensor: bool) -> list[Lane]:
        """Gathers two halves into one register of bytes.

        A register of bytes is wider than any OpenCL vector, so it is held as words, and read by halves.
        """
        sources = _sources(low) + _sources(high)
        alike = _places(low, MOST_LANES) == _places(high, MOST_LANES) and len(_sources(low)) == len(_sources(high)) == 2
        if not alike or any(lane.width != MOST_LANES for lane in (*low, *high)):
            return [lane for half in (low, high) for lane in self._gathered(half, dtype, of_tensor)]
        self.code.helpers["shuffle", MOST_LANES] = self.code.helpers["shuffle_twice",] = None
        self.code.used.update(sources)
        name = self.declare(dtypes.unsigned(4), 8, f"SHUFFLE_TWICE({', '.join(sources)}, {_places(low, MOST_LANES)})")
        halves = (f"as_{ctype(dtype)}16({name}.{half})" for half in ("lo", "hi"))
        return [lane for half in halves for lane in lanes_of(half, MOST_LANES)]

    def _network(self, groups: list[list[Lane]], dtype: DType, of_tensor: bool) -> list[list[Lane]]:
        """Halves the wanted vectors and pairs up the sources of each half, until none draws on too many."""
        if len(groups) < 2 or all(len(_sources(lanes)) <= MOST_BLENDED for lanes in groups):
            return groups
        result = []
        for half in (groups[: len(groups) // 2], groups[len(groups) // 2 :]):
            needed = list(dict.fromkeys(lane for lanes in half for lane in lanes))
            sources = _sources(needed)
            moved: dict[Lane, Lane] = {}
            for pair in zip(sources[::2], sources[1::2]):
                mixed = [lane for lane in needed if lane.text in pair]
                if len(mixed) <= max(lane.width for lane in mixed):
                    width = fitted(len(mixed))
                    text = self._spell(mixed + mixed[-1:] * (width - len(mixed)), dtype, of_tensor)
                    moved.update(zip(mixed, lanes_of(self.declare(dtype, width, text, of_tensor), width)))
            result += self._network([[moved.get(lane, lane) for lane in lanes] for lanes in half], dtype, of_tensor)
        return result

    def _chain(self, lanes: list[Lane], dtype: DType, of_tensor: bool) -> list[Lane]:
        """Blends in one source at a time: from more than two at once, compilers move lanes one by one."""
        while len(sources := _sources(lanes)) > 2:
            filler = next(lane for lane in lanes if lane.text == sources[0])
            text = self._spell([lane if lane.text in sources[:2] else filler for lane in lanes], dtype, of_tensor)
            blended = lanes_of(self.declare(dtype, len(lanes), text, of_tensor), len(lanes))
            lanes = [new if lane.text in sources[:2] else lane for lane, new in zip(lanes, blended)]
        return lanes

    def _spell(self, lanes: Sequence[Lane], dtype: DType, of_tensor: bool) -> str:
        """The expression that gathers some lanes."""
        self.code.used.update(lane.text for lane in lanes)
        if _is_broadcast(lanes):
            return f"({self.code.type(dtype, len(lanes), of_tensor)})({_swizzle(lanes[:1])})"
        if self.is_simd and len(_sources(lanes)) == 2 and all(lane.width > 1 for lane in lanes):
            return self._shuffle(lanes, dtype)
        parts = [_swizzle(run) for run in _runs(lanes)]
        return parts[0] if len(parts) == 1 else f"({self.code.type(dtype, len(lanes), of_tensor)})({', '.join(parts)})"

    def _shuffle(self, lanes: Sequence[Lane], dtype: DType) -> str:
        """Lanes of two vectors. Written as a vector literal, this would often be compiled lane by lane."""
        widths = {lane.text: lane.width for lane in lanes}
        if list(lanes) == [lane for text, width in widths.items() for lane in lanes_of(text, width)]:
            return f"({self.code.type(dtype, len(lanes))})({', '.join(widths)})"
        widest = max(widths.values())
        a, b = (_swizzle(lanes_of(text, width) * (widest // width)) for text, width in widths.items())
        self.code.helpers["shuffle", len(lanes)] = None
        kind = self.code.type(dtypes.unsigned(dtype.itemsize), 1)
        return f"SHUFFLE{len(lanes)}({kind}, {a}, {b}, {_places(lanes, widest)})"

    def instantiate(self, template: str, width: int) -> str:
        """A template of `operations`, with its types at one width."""

        def spell(match: re.Match[str]) -> str:
            prefix, name = match[1] or "", match[2]
            if name == "mask":
                return "-" if width == 1 else ""
            if name.isupper():
                return self.code.macro(name)
            if prefix and width == self.code.macro_width > 1:
                return self.code.macro(_CASTS[prefix], name)
            return prefix + self.code.vector(name, width)

        for helper in _HELPER.findall(template):
            self.code.helpers[helper, width] = None
        for name, kind in _ROUTINE.findall(template):
            self.code.helpers[f"{kind}_routine", name, width] = None
        return _FUNCTION.sub(lambda match: self.code.function(match[1], width), _TYPE.sub(spell, template))

    def apply(
        self, template: str, dtype: DType, args: Sequence[tuple[Sequence[Lane], DType]], counts: Sequence[int] = ()
    ) -> list[Lane]:
        """Applies an operation to equally long lists of lanes.

        `counts` cuts them into vectors, if not all are to be full.
        """
        distinct = [(list(set(lanes) - {UNUSED}), kind) for lanes, kind in args]
        if all(len(lanes) == 1 for lanes, _ in distinct) and len(args[0][0]) > 1:
            return self.apply(template, dtype, distinct) * len(args[0][0])
        counts = counts or [len(chunk) for chunk in self.chunks(args[0][0], [dtype, *(kind for _, kind in args)])]
        ends = list(itertools.pairwise(itertools.accumulate(counts, initial=0)))
        columns = []
        for lanes, kind in args:
            groups = self._arranged([lanes[start:stop] for start, stop in ends], kind, False)
            columns.append([(self._spell(group, kind, False), _is_assembled(group)) for group in groups])
        result = []
        for count, vectors in zip(counts, zip(*columns)):
            width = fitted(count)
            operands = [
                self.declare(kind, width, text) if is_assembled and template.count(f"{{{n}}}") > 1 else text
                for n, ((text, is_assembled), (_, kind)) in enumerate(zip(vectors, args))
            ]
            result += lanes_of(
                self.declare(dtype, width, self.instantiate(template, width).format(*operands)), width, count
            )
        return result


def _sources(lanes: Sequence[Lane]) -> list[str]:
    return list(dict.fromkeys(lane.text for lane in lanes if lane.width > 1))


def _is_broadcast(lanes: Sequence[Lane]) -> bool:
    return len(lanes) > 1 and len(set(lanes)) == 1


def _is_assembled(lanes: Sequence[Lane]) -> bool:
    """Whether a vector is put together from several parts, and so is worth a name if it is used twice."""
    return not _is_broadcast(lanes) and len(_runs(lanes)) > 1


def _runs(lanes: Sequence[Lane]) -> list[list[Lane]]:
    """The lanes in parts, each a scalar or one swizzle of a vector."""
    found = []
    for _, members in itertools.groupby(lanes, key=lambda lane: lane.text):
        run = list(members)
        while run:
            count = 1 if run[0].width == 1 else max(width for width in WIDTHS if width <= len(run))
            found.append(run[:count])
            run = run[count:]
    return found


def _places(lanes: Sequence[Lane], width: int) -> str:
    """The places of lanes, numbered through two vectors of that width."""
    return ", ".join(str(lane.place + width * (lane.text != lanes[0].text)) for lane in lanes)


def _swizzle(run: Sequence[Lane]) -> str:
    """The swizzle that selects some lanes of one value."""
    text, width, _ = run[0]
    places = [lane.place for lane in run]
    return text if places == list(range(width)) else f"{text}.s{''.join(f'{place:x}' for place in places)}"
