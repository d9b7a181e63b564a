"""A plan: everything decided about one kernel, as frozen data."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from kgen import arith
from kgen.arith import Term, Var
from kgen.plan.scratch import Scratch
from kgen.powers import ceil_power

Shape = Literal["stream", "staged", "tile", "row"]
Tail = Literal["exact", "step back", "partial", "peel"]
#: The place of an axis, and a number of steps along it.
Level = tuple[int, int]
_FLAGS = "carry", "patched", "streaming", "prefetch", "resident"


@dataclass(frozen=True)
class Turn:
    """A block of `columns` lanes along a run of the input, by `rows` along a run of the output.

    Each count is a power of two, or else all of a short run. Spare lanes then fill its loads or its stores.
    """

    #: The places of each run's axes, innermost first.
    read: tuple[int, ...]
    written: tuple[int, ...]
    columns: int
    rows: int

    @property
    def loaded(self) -> int:
        return ceil_power(self.columns)

    @property
    def stored(self) -> int:
        return ceil_power(self.rows)

    @property
    def is_ragged(self) -> bool:
        return (self.loaded, self.stored) != (self.columns, self.rows)

    def trips(self, tile: Sequence[int]) -> list[int]:
        """Of the loop on each axis of a tile. A run is one loop, on its innermost axis."""
        counts = list(tile)
        for places, lanes in ((self.read, self.columns), (self.written, self.rows)):
            length = math.prod(tile[place] for place in places)
            for place in places:
                counts[place] = -(-length // lanes) if place == places[0] else 1
        return counts


@dataclass(frozen=True)
class Lookahead:
    """The input is prefetched by units: a tile, or all the tiles along the axes that advance first."""

    unit: tuple[int, ...]
    #: The axis along which the next unit carries on this one's stretches, if it does.
    along: int | None
    #: How many units follow one another on that axis.
    units: int
    #: The units that one fetched stretch is for.
    count: int
    #: The most stretches that are fetched side by side.
    band: int
    #: The unit that is fetched comes so many after the one that is computed.
    distance: int
    #: Each line is asked for again after so many others.
    delays: tuple[int, ...]


@dataclass(frozen=True)
class Shift:
    """Tiles start up to `period - 1` points early on an axis, as the input's address requires, to read whole lines."""

    place: int
    period: int


@dataclass(frozen=True)
class Carry:
    """A tile leaves the bytes after the last whole line of each row to the next tile along those rows."""

    #: The levels between the two. The first may be only a strip of its axis.
    between: tuple[tuple[int, Term], ...]
    #: The most that `exact_distance` may be.
    distance: int

    @property
    def exact_distance(self) -> Term:
        """In tiles."""
        return arith.product(count for _, count in self.between)


@dataclass(frozen=True)
class Strands:
    """A work-item has `count` runs of `length` successive blocks, and takes `step` blocks from each in turn."""

    count: int
    length: int
    step: int


@dataclass(frozen=True)
class Plan:
    """The nest's points are cut into tiles, tiles into blocks, and a block's lanes are computed in registers.

    - stream: blocks go straight to the output. A CPU's work-item takes a tile, a GPU's one block.
    - staged: a CPU's work-item gathers each tile in cache, while it writes out the one before in whole lines.
    - tile: a GPU's work-group turns a tile in local memory.
    - row: a team of work-items reduces one row, then writes what depends on the result.
    """

    shape: Shape
    axes: tuple[Var, ...] = field(compare=False)
    lanes: tuple[int, ...]
    tile: tuple[int, ...]
    #: The axis that VEC_SIZE and LAST_ACCESSED_X speak of; None if the nest has no axes.
    vector_axis: int | None
    vec_size: int
    #: What the vector axis does at its end. Stepping back computes some points twice, so it is illegal in place. A
    #: partial block has fewer lanes. Peeling shifts the blocks of each row so that the stores are aligned.
    tail: Tail = "exact"
    #: Each block along the vector axis has its own code. This follows from the lanes, and so is no part of the label.
    unrolled: bool = False
    #: The order of the loops over a tile's blocks, outermost first.
    order: tuple[int, ...] = ()
    group: int = 1
    #: Tiles, or rows, for each work-item.
    repeat: int = 1
    #: Work-items for each row.
    team: int = 1
    #: Stores bypass the cache.
    streaming: bool = False
    #: While a tile or a row is computed, the next one's input is prefetched.
    prefetch: bool = False
    #: For a staged plan that prefetches. These follow from the tile, and so are no part of the label.
    lookaheads: tuple[Lookahead, ...] = ()
    shift: Shift | None = None
    #: About this many lines of a staged tile are computed between two turns at fetching and writing.
    batch: int = 0
    #: For a stream: the slots of the inputs that it prefetches, and how many bytes ahead of each load.
    ahead: tuple[tuple[int, int], ...] = ()
    #: For rows at positions from data: the place of the axis that lists them, and how far ahead on it to prefetch.
    gather: tuple[int, int] | None = None
    #: These take the place of a stream's tiles. For a reduction that does not stream, they follow from the lanes.
    strands: Strands | None = None
    #: Blocks compute the nest's interior everywhere, and the points of its border are then computed again.
    patched: bool = False
    #: The last byte of each load of so many bytes, or more, is read first; 0 for none.
    touch_bytes: int = 0
    #: Bytes in each access with which a tile is written out.
    copy_bytes: int = 0
    #: Each member of a team keeps its part of the row in registers, instead of reading it again.
    resident: bool = False
    #: The longest row that those registers hold.
    room: int = 0
    #: Points that a tile shares with the next along its rows, so that each can write whole sectors or lines only.
    halo: int = 0
    carry: Carry | None = None
    #: The order in which tiles are numbered, outermost first, but for what a carry changes.
    tile_order: tuple[int, ...] = ()
    #: A staged tile's lanes follow memory from one axis into the next. `lanes` then has their share of the first.
    turn: Turn | None = None
    scratch: Scratch | None = field(default=None, compare=False)
    reduce_lanes: tuple[tuple[Var, int], ...] = field(default=(), compare=False)
    reason: str = field(default="", compare=False)

    @property
    def box(self) -> dict[Var, int]:
        """The tile, by axis."""
        return dict(zip(self.axes, self.tile))

    @property
    def layout(self) -> Scratch:
        """The scratch of a plan that has one."""
        assert self.scratch is not None
        return self.scratch

    @property
    def advances(self) -> tuple[int, ...]:
        """How far apart tiles start on each axis."""
        first = self.scratch.first if self.scratch else None
        return tuple(size - self.halo * (place == first) for place, size in enumerate(self.tile))

    @cached_property
    def exact_tiles(self) -> tuple[Term, ...]:
        """How many tiles each axis has."""
        lengths = [axis.length for axis in self.axes]
        if self.shift:
            lengths[self.shift.place] += self.shift.period - 1
        sides = zip(lengths, self.tile, self.advances)
        return tuple(arith.ceil_div(length - size, step) + 1 for length, size, step in sides)

    @cached_property
    def exact_levels(self) -> list[tuple[int, Term]]:
        """The digits of a tile's number, outermost first."""
        counts, inner = self.exact_tiles, {}
        if self.carry:
            inner = dict([(self.layout.first, counts[self.layout.first]), *self.carry.between])
        outer = [
            (place, 1 if counts[place] == inner.get(place) else arith.ceil_div(counts[place], inner.get(place, 1)))
            for place in self.tile_order
        ]
        return [(place, count) for place, count in (*outer, *inner.items()) if count != 1]

    @property
    def tiles(self) -> tuple[int, ...]:
        """The hints of `exact_tiles`."""
        return tuple(max(arith.hint(count), 1) for count in self.exact_tiles)

    @property
    def levels(self) -> list[Level]:
        """The hints of `exact_levels`."""
        return [(place, max(arith.hint(count), 1)) for place, count in self.exact_levels]

    @property
    def strip_axis(self) -> int | None:
        """The place of the axis that a carry cuts into strips, and so gives two levels."""
        places = [place for place, _ in self.levels]
        return next((place for place in places if places.count(place) > 1), None)

    @property
    def tile_count(self) -> int:
        """The last strip of an axis may repeat its last tile."""
        return math.prod(count for _, count in self.levels)

    @property
    def last_accessed_x(self) -> Term:
        """Where the last whole vector of a row starts."""
        if self.vector_axis is None:
            return 0
        width, lanes = self.axes[self.vector_axis].length, self.lanes[self.vector_axis]
        if not isinstance(width, int):
            return width - lanes
        return max(width - (lanes if lanes < width else self.vec_size), 0)

    @property
    def label(self) -> str:
        """A short name that tells this plan from the others for its kernel. Tuning results store it."""
        parts = [self.shape, f"lanes={_sizes(self.lanes)}", f"vec={self.vec_size}"]
        parts += [f"tile={_sizes(self.tile)}"] * (self.tile != self.lanes) + [self.tail] * (self.tail != "exact")
        parts += [f"{name}={n}" for name in ("group", "repeat", "team", "copy_bytes") if (n := getattr(self, name)) > 1]
        if turn := self.turn:
            parts.append(f"turn={turn.columns}x{turn.rows} across={len(turn.read)}x{len(turn.written)}")
        parts += [f"halo={self.halo}"] * bool(self.halo)
        parts += [f"order={_sizes(self.tile_order)}"] * (list(self.tile_order) != sorted(self.tile_order))
        parts += ["strands"] * bool(self.strands and self.streaming)
        return " ".join(parts + [name for name in _FLAGS if getattr(self, name)])


def _numbers_in(label: str, name: str) -> tuple[int, ...]:
    found = re.search(rf"\b{name}=(\d+(?:x\d+)*)", label)
    return tuple(map(int, found[1].split("x"))) if found else ()


def order_in(label: str, axes: Sequence[Var]) -> tuple[int, ...]:
    """The order of tiles that a label gives, or else the output's."""
    order, places = _numbers_in(label, "order"), tuple(range(len(axes)))
    return order if tuple(sorted(order)) == places else places


def box_in(label: str, name: str, axes: Sequence[Var]) -> dict[Var, int] | None:
    """The lanes or the tile that a label gives, if they fit the axes."""
    sizes = _numbers_in(label, name)
    fits = len(sizes) == len(axes) and all(0 < size <= axis.hint for axis, size in zip(axes, sizes))
    return dict(zip(axes, sizes)) if fits else None


def _sizes(sizes: tuple[int, ...]) -> str:
    return "x".join(map(str, sizes)) or "1"
