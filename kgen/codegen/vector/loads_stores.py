"""Regroups lanes at neighbouring addresses into wide loads and stores."""

from __future__ import annotations

import bisect
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from kgen import arith, dtypes
from kgen.arith import TRUE, Term
from kgen.codegen.c.spelling import WIDTHS, identifier
from kgen.codegen.vector.covers import aligned_cover, loose_cover, runs
from kgen.codegen.vector.lanes import Lane, fitted, lanes_of
from kgen.codegen.vector.registers import MOST_BLENDED, Registers
from kgen.lowering.nodes import Buffer
from kgen.schedule import LINE, SQUARE_BYTES

_WORD = 4


@dataclass(frozen=True)
class AccessStyle:
    """How a kernel reaches memory."""

    pointers: Mapping[int, str]
    #: The slots that it writes. Only the very elements asked for are read from these.
    written: frozenset[int]
    widest_bytes: int
    #: The most lanes in one access.
    widest: int
    #: Wide accesses must be aligned, as on a GPU, where `vloadn` falls apart into one access for each element.
    aligned: bool
    nontemporal: bool = False
    #: Narrow elements at any address may be cut from the aligned words that hold them.
    shifting: bool = True
    #: See `StagedPlan.touch_bytes`.
    touch_bytes: int = 0
    #: By slot: how many bytes ahead of its loads it is prefetched.
    ahead: Mapping[int, int] = field(default_factory=dict)


def widest_access(vector_bytes: int, lanes: Iterable[int], sizes: Iterable[int]) -> int:
    """The widest access, in bytes.

    Odd shuffles of 16-bit lanes across a wider register are slow, and on AMD can be very slow.
    """
    is_narrow = set(sizes) == {2} and any(count & count - 1 for count in lanes)
    return min(vector_bytes, SQUARE_BYTES) if is_narrow else vector_bytes


class ReadableRange(NamedTuple):
    """A readable part of a buffer: where a guard holds, everything from `low` to `high` after `base`."""

    buffer: Buffer
    base: Term
    guard: Term
    low: int
    high: int


class MemoryWriter:
    """The writer of a kernel's loads, stores and prefetches."""

    def __init__(self, registers: Registers, style: AccessStyle) -> None:
        self.registers, self.code, self.style = registers, registers.code, style
        #: The widths in bytes of the accesses made so far.
        self.widths: dict[str, set[int]] = {"load": set(), "store": set()}
        #: Offsets from tables. Added to a pointer last, they cost no instruction, as the rest of it is shared.
        self.looked_up: set[Term] = set()
        registers.nearer = self._nearer

    def _widest(self, buffer: Buffer) -> int:
        return max(min(self.style.widest_bytes // buffer.dtype.itemsize, self.style.widest), 1)

    def pointer(self, buffer: Buffer, address: Term) -> str:
        looked_up = arith.join(part for part in arith.split(address)[0].items() if part[0] in self.looked_up)
        addends = [self.code.expression(part) for part in (address - looked_up, looked_up) if part != 0]
        added = (f"({addend.text})" if addend.has_sum else addend.text for addend in addends)
        return " + ".join([self.style.pointers[buffer.slot], *added])

    def _element(self, buffer: Buffer, address: Term) -> str:
        return f"{self.style.pointers[buffer.slot]}[{self.code.index(address)}]"

    def _words(self, buffer: Buffer, width: int) -> str | None:
        """The type of words in which narrow elements travel, since compilers split vectors of narrow ones."""
        count = width * buffer.dtype.itemsize // _WORD
        if buffer.dtype.itemsize >= _WORD or not count:
            return None
        return f"uint{count}" if count > 1 else "uint"

    def _reinterpret(self, buffer: Buffer, width: int, text: str) -> str:
        return f"{self.code.macro('AS_TYPE', self.code.type(buffer.dtype, width, True))}({text})"

    def _packed(self, lanes: Sequence[Lane], buffer: Buffer, words: str) -> str:
        """Narrow lanes as words. Each is packed alone, or a compiler may store the vector piece by piece."""
        each = _WORD // buffer.dtype.itemsize
        if len(lanes) > each and list(lanes) == lanes_of(lanes[0].text, len(lanes)):
            self.code.used.add(lanes[0].text)
            return f"as_{words}({lanes[0].text})"
        groups = [lanes[start : start + each] for start in range(0, len(lanes), each)]
        parts = [f"as_uint({text})" for text in self.registers.vectors(groups, buffer.dtype, of_tensor=True)]
        for place, group in enumerate(groups):
            if all(lane.width == 1 for lane in group):  # See Quirk.CONSTANT_WORDS.
                parts[place] = self.registers.declare(dtypes.unsigned(_WORD), 1, parts[place])
        return parts[0] if len(parts) == 1 else f"({words})({', '.join(parts)})"

    def load(self, window: ReadableRange, offsets: list[int]) -> dict[int, Lane]:
        """The lane for each offset, in order, from a window's base. Nothing is read where its guard fails."""
        buffer, base, guard = window.buffer, window.base, window.guard
        cover = list(self._load_cover(window, offsets))
        for start, width, _ in cover if guard == TRUE else ():
            if 0 < self.style.touch_bytes <= (size := width * buffer.dtype.itemsize):
                self.code.line(self.code.macro("TOUCH", self.pointer(buffer, base + start), size - 1) + ";")
        if guard == TRUE and (ahead := self.style.ahead.get(buffer.slot)):
            # Single elements go slowly enough for the hardware, and a prefetch for each would double the loads.
            self._prefetch_ahead(buffer, base, [start for start, width, _ in cover if width > 1], ahead)
        return self._read(window, cover)

    def _prefetch_ahead(self, buffer: Buffer, base: Term, starts: list[int], ahead: int) -> None:
        """Prefetches `ahead` bytes after the loads, once for each line's worth of them."""
        for start in starts:
            key = "prefetched", buffer.slot, base, start * buffer.dtype.itemsize // LINE
            if key not in self.code.known:
                self.code.known[key] = True
                self.code.line(f"PREFETCH((size_t)({self.pointer(buffer, base + start)}) + {ahead});")

    def prefetch(self, buffer: Buffer, address: Term, offsets: Iterable[Term]) -> None:
        """Prefetches the lines at some `offsets`, in bytes, from an element."""
        pointer, text = self.style.pointers[buffer.slot], self.code.index(address)
        self.code.line(f"const size_t ahead = (size_t){pointer} + ({text}) * sizeof *{pointer};")
        for offset in offsets:
            self.code.line(f"PREFETCH(ahead {self.code.added(offset)});")

    def _nearer(self, lanes: list[Lane]) -> list[Lane]:
        """The same values, in fewer vectors if loading them again gives that.

        On a CPU, loading a vector's lanes again where they lie is faster than mixing them from more registers.
        """
        wanted: dict[ReadableRange, dict[Lane, int]] = {}
        for lane in lanes if any(lane.text != lanes[0].text for lane in lanes) else ():
            if origin := self.code.known.get(("origin", lane.text)):
                wanted.setdefault(origin[0], {})[lane] = origin[1] + lane.place
        moved: dict[Lane, Lane] = {}
        for window, offsets in wanted.items():
            if (sources := len({lane.text for lane in offsets})) > 1:
                widest, limits = self._widest(window.buffer), (window.low, window.high)
                cover = [(*load, "plain") for load in loose_cover(sorted(set(offsets.values())), widest, limits)]
                if len(cover) < sources:
                    found = self._read(window, cover)
                    moved |= {lane: found[offset] for lane, offset in offsets.items()}
        self.code.superseded.update(lane.text for pair in moved.items() for lane in pair)
        nearer = [moved.get(lane, lane) for lane in lanes]
        # More sources go through a network, in which several vectors share the shuffles.
        return nearer if len({lane.text for lane in nearer}) <= MOST_BLENDED else lanes

    def _read(self, window: ReadableRange, cover: Iterable[tuple[int, int, str]]) -> dict[int, Lane]:
        buffer, base, guard = window.buffer, window.base, window.guard
        found: dict[int, Lane] = {}
        for start, width, way in cover:
            name = self.code.type(buffer.dtype, width, True)
            if width == 1:
                text = self._element(buffer, base + start)
            elif way == "plain":
                text = f"VLOAD({buffer.space}, {name}, {self.pointer(buffer, base + start)})"
            elif way == "shifted":
                text = self._reinterpret(buffer, width, self._shifted(buffer, base + start, width))
            else:
                words = self._words(buffer, width)
                text = f"*({buffer.space} const {words or name} *)({self.pointer(buffer, base + start)})"
                text = self._reinterpret(buffer, width, text) if words else text
            if guard != TRUE:
                text = f"{self.code.condition(guard, nested=True)} ? {text} : ({name})(0)"
            if buffer.space == "global":
                self.widths["load"].add(width * buffer.dtype.itemsize)
            lanes = lanes_of(
                self.registers.declare(buffer.dtype, width, text, True, f"{identifier(buffer.name)}_v"), width
            )
            if buffer.space == "global" and buffer.slot not in self.style.written:
                self.code.known["origin", lanes[0].text] = window, start  # The window may be safe in this scope only.
            found = {start + place: lane for place, lane in enumerate(lanes)} | found
        return found

    def _shifted(self, buffer: Buffer, address: Term, width: int) -> str:
        """Lanes at any address, cut from aligned words. Loads that are whole words apart share their shift.

        In local memory those words are whole vectors. In global memory, the wider loads gain nothing.
        """
        size = width * buffer.dtype.itemsize
        unit = size if buffer.space == "local" else _WORD  # Single words a vector apart have bank conflicts.
        self.code.helpers["load_shifted", buffer.space, size, unit] = None
        skewed = arith.divide_out(address, unit // buffer.dtype.itemsize)[1]
        pointer = f"({buffer.space} const uchar *)({self.pointer(buffer, skewed)})"
        further = f"({self.code.index(address - skewed)}) * {buffer.dtype.itemsize}"
        return f"load_{buffer.space}_{size}_bytes({pointer}, {further})"

    def _load_cover(self, window: ReadableRange, offsets: list[int]) -> Iterator[tuple[int, int, str]]:
        buffer, base = window.buffer, window.base
        widest, size = self._widest(buffer), buffer.dtype.itemsize
        if buffer.slot in self.style.written and buffer.space == "global":
            yield from self._exact_cover(offsets, widest, self._alignment(buffer, base) if self.style.aligned else None)
        elif not self.style.aligned:
            yield from ((*load, "plain") for load in loose_cover(offsets, widest, (window.low, window.high)))
        elif (aligned := self._alignment(buffer, base)) * size >= _WORD or not (buffer.padded and self.style.shifting):
            yield from aligned_cover(offsets, min(aligned, widest), buffer.padded)
        else:
            for start, width in loose_cover(offsets, widest):
                inside = offsets[bisect.bisect_left(offsets, start) : bisect.bisect_left(offsets, start + width)]
                if width * size >= _WORD and len(inside) > 2:
                    yield start, width, "shifted"
                else:
                    yield from aligned_cover(inside, min(aligned, widest), True)

    def _alignment(self, buffer: Buffer, base: Term) -> int:
        return max(math.gcd(buffer.alignment // buffer.dtype.itemsize, arith.divisor(base)), 1)

    def _exact_cover(self, offsets: list[int], widest: int, aligned: int | None) -> Iterator[tuple[int, int, str]]:
        """Accesses that touch the given offsets and no others."""
        for first, stop in runs(offsets):
            start = first
            while start < stop:
                limit = widest if aligned is None else min(widest, math.gcd(aligned, start))
                width = max(width for width in WIDTHS if width <= min(limit, stop - start))
                if aligned is None and width < stop - start <= widest and fitted(stop - start) <= stop - first:
                    width = fitted(stop - start)  # Stepping back ends the run in one access.
                    start = stop - width
                yield start, width, "plain" if aligned is None else "aligned"
                start += width

    def store(self, buffer: Buffer, rows: Mapping[Term, Mapping[int, Lane]], promised: int = 1) -> None:
        """Stores each lane at its offset from a base. Each least offset is `promised` to be so aligned, in elements."""
        pieces = [piece for base, values in rows.items() for piece in self._pieces(buffer, base, values, promised)]
        whole = [lanes for _, lanes, way in pieces if way != "packed"]
        texts = iter(self.registers.vectors(whole, buffer.dtype, of_tensor=True))
        for address, lanes, way in pieces:
            if buffer.space == "global":
                self.widths["store"].add(len(lanes) * buffer.dtype.itemsize)
            if way == "packed":
                self.code.line(self._packed_store(buffer, self.pointer(buffer, address), lanes))
            elif len(lanes) == 1:
                self.code.line(f"{self._element(buffer, address)} = {next(texts)};")
            else:
                self.code.line(self._wide_store(buffer, self.pointer(buffer, address), lanes, next(texts), way))

    def _pieces(
        self, buffer: Buffer, base: Term, values: Mapping[int, Lane], promised: int
    ) -> Iterator[tuple[Term, list[Lane], str]]:
        if promised > 1:
            first = min(values)
            base, values = base + first, {offset - first: lane for offset, lane in values.items()}
        aligned = promised if promised > 1 else self._alignment(buffer, base)
        nontemporal = self.style.nontemporal and buffer.space == "global" and len(values) > 1
        known = aligned if self.style.aligned or nontemporal else None
        for start, width, way in self._exact_cover(sorted(values), self._widest(buffer), known):
            if nontemporal:
                way = "nontemporal"
            elif way == "aligned" and self._words(buffer, width):
                way = "packed"
            yield base + start, [values[start + place] for place in range(width)], way

    def _packed_store(self, buffer: Buffer, pointer: str, lanes: Sequence[Lane]) -> str:
        words = self._words(buffer, len(lanes))
        assert words is not None
        return f"*({buffer.space} {words} *)({pointer}) = {self._packed(lanes, buffer, words)};"

    def _wide_store(self, buffer: Buffer, pointer: str, lanes: Sequence[Lane], text: str, way: str) -> str:
        size = len(lanes) * buffer.dtype.itemsize
        if way == "nontemporal" and self.registers.register_bytes == LINE > size >= SQUARE_BYTES:
            name = f"uint{size // _WORD}"
            text = self.code.macro("APART", f"as_{name}({text})")  # AVX-512 narrows as it stores.
        else:
            name = self.code.type(buffer.dtype, len(lanes), True)
        if way == "plain":
            return f"VSTORE({buffer.space}, {name}, {pointer}, {text});"
        if way == "nontemporal":
            return f"STORE_NONTEMPORAL({text}, (global {name} *)({pointer}));"
        return f"*({buffer.space} {name} *)({pointer}) = {text};"
