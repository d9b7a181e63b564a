"""Plans, or schedules: everything decided about one kernel, as frozen data, with one type for each kernel kind.

A plan cuts a nest's points into tiles, and tiles into blocks. A block is a register tile: the box of lanes that one
work-item holds in registers. The keys of `choices` are a stored format, so some differ from the fields' names.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, Literal

from kgen import arith
from kgen.arith import Term, Var
from kgen.powers import ceil_power
from kgen.schedule.choices import Choice, Choices, label_of
from kgen.schedule.local_layout import LocalLayout

KernelKind = Literal["stream", "staged", "tile", "row", "scan"]
Tail = Literal["exact", "step back", "partial", "peel"]
#: The place of an axis, and a number of steps along it.
Level = tuple[int, int]


@dataclass(frozen=True)
class RegisterTranspose:
    """An in-register transpose: `columns` lanes along a run of the input, by `rows` along one of the output.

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
        """The trips of the loop on each axis of a tile. A run is one loop, on its innermost axis."""
        counts = list(tile)
        for places, lanes in ((self.read, self.columns), (self.written, self.rows)):
            length = math.prod(tile[place] for place in places)
            for place in places:
                counts[place] = arith.ceil_div(length, lanes) if place == places[0] else 1
        return counts


@dataclass(frozen=True)
class PrefetchSchedule:
    """How one input is prefetched. It goes by units: a tile, or all the tiles along the axes that advance first."""

    unit: tuple[int, ...]
    #: The axis along which the next unit carries on this one's runs, if it does.
    along: int | None
    #: The units that one prefetched run is for.
    count: int
    #: The most runs that are prefetched side by side.
    band: int
    #: The prefetch distance: that unit comes so many after the one that is computed.
    distance: int
    #: Each line is asked for again after so many others.
    delays: tuple[int, ...]


@dataclass(frozen=True)
class Shift:
    """An early start for the tiles on an axis, so that they read whole lines.

    It is up to `period - 1` points, as the input's address requires.
    """

    place: int
    period: int


@dataclass(frozen=True)
class Carry:
    """A handover between tiles: each leaves the bytes after the last whole line of its rows to the next along them."""

    #: The levels between the two. The first may be only a strip of its axis.
    between: tuple[tuple[int, Term], ...]
    #: The most that `exact_distance` may be.
    distance: int

    @property
    def exact_distance(self) -> Term:
        """How many tiles later the bytes are taken over."""
        return arith.product(count for _, count in self.between)


@dataclass(frozen=True)
class Interleaving:
    """Interleaved parts of a stream: `count` runs of `length` blocks. A work-item takes `step` from each in turn."""

    count: int
    length: int
    step: int


@dataclass(frozen=True)
class Bins:
    """A work-group's own copy of a scatter's target, in local memory."""

    #: The elements that it has room for.
    room: int
    #: The blocks for each work-item in one batch, and the most work-groups that share the batches.
    trips: int
    groups: int
    #: The elements that it has to hold.
    held: Term = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What every kind of plan has: a nest's points are cut into tiles, and tiles into blocks of lanes in registers."""

    #: The kind of kernel, which also names its template.
    kind: ClassVar[KernelKind]

    axes: tuple[Var, ...] = field(compare=False)
    lanes: tuple[int, ...]
    tile: tuple[int, ...]
    #: The axis that VEC_SIZE and LAST_ACCESSED_X speak of; None if the nest has no axes.
    vector_axis: int | None = None
    vec_size: int = 1
    #: What the vector axis does at its end. Stepping back computes some points twice, so it is illegal in place. A
    #: partial block has fewer lanes. Peeling shifts the blocks of each row so that the stores are aligned.
    tail: Tail = "exact"
    #: Each block along the vector axis has its own code. This follows from the lanes, and so is no choice.
    unrolled: bool = False
    #: The order of the loops over a tile's blocks, outermost first.
    order: tuple[int, ...] = ()
    #: Work-items in each work-group.
    group: int = 1
    #: Stores are non-temporal: they bypass the cache.
    nontemporal: bool = False
    #: For rows at positions from data: the place of the axis that lists them, and how far ahead on it to prefetch.
    gather: tuple[int, int] | None = None
    reduce_lanes: tuple[tuple[Var, int], ...] = field(default=(), compare=False)
    reason: str = field(default="", compare=False)

    @property
    def box(self) -> dict[Var, int]:
        """The tile, by axis."""
        return dict(zip(self.axes, self.tile))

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
    def prefetches(self) -> bool:
        """Whether the kernel asks for any of its input early."""
        return self.gather is not None

    @property
    def requirement(self) -> Term:
        """The condition on open sizes under which the kernel is right."""
        return arith.TRUE

    @property
    def choices(self) -> Choices:
        """What tells this plan from the others for its kernel. Tuning results store it."""
        found: dict[str, Choice] = {"kind": self.kind, "lanes": list(self.lanes) or [1], "vec": self.vec_size}
        if self.tile != self.lanes:
            found["tile"] = list(self.tile)
        if self.tail != "exact":
            found["tail"] = self.tail
        return found | _counts(group=self.group) | self._own_choices()

    def _own_choices(self) -> dict[str, Choice]:
        raise NotImplementedError

    @property
    def label(self) -> str:
        """The choices in one line, for people to read."""
        return label_of(self.choices)


@dataclass(frozen=True, kw_only=True)
class StreamPlan(Plan):
    """A plan whose blocks go straight to the output. A CPU's work-item takes a tile, a GPU's one block.

    It requires nothing of open axes: its loops end where they do.
    """

    kind = "stream"

    #: The slots of the inputs that it prefetches, and how many bytes ahead of each load.
    ahead: tuple[tuple[int, int], ...] = ()
    #: These take the place of the tiles. For a reduction that does not stream, they follow from the lanes.
    interleaving: Interleaving | None = None
    #: Where atomics meet before they reach the output. A work-item then takes many blocks.
    bins: Bins | None = None

    @property
    def requirement(self) -> Term:
        """The target fits the bins."""
        return arith.at_most(self.bins.held, self.bins.room) if self.bins else arith.TRUE

    @property
    def prefetches(self) -> bool:
        return bool(self.ahead) or super().prefetches

    def _own_choices(self) -> dict[str, Choice]:
        is_interleaved = self.interleaving is not None and self.nontemporal
        return _flags(strands=is_interleaved, streaming=self.nontemporal, bins=self.bins is not None)


@dataclass(frozen=True, kw_only=True)
class RowPlan(Plan):
    """A plan in which one work-item or several reduce a row, and then write what depends on the result."""

    kind = "row"

    #: Rows for each work-item.
    repeat: int = 1
    #: Work-items for each row.
    threads_per_row: int = 1
    #: While a row is computed, the next one's input is prefetched.
    prefetch: bool = False
    #: A persistent reduction: each thread keeps its part of the row in registers, instead of reading it again.
    persistent: bool = False
    #: The longest row that those registers hold, and the length of the row that they have to hold.
    room: int = 0
    held: Term = field(default=0, compare=False)

    @property
    def prefetches(self) -> bool:
        return self.prefetch or super().prefetches

    @property
    def requirement(self) -> Term:
        """The row of a persistent reduction fits its registers."""
        return arith.at_most(self.held, self.room)

    def _own_choices(self) -> dict[str, Choice]:
        flags = _flags(streaming=self.nontemporal, prefetch=self.prefetch, resident=self.persistent)
        return _counts(repeat=self.repeat, team=self.threads_per_row) | flags


@dataclass(frozen=True, kw_only=True)
class ScanPlan(Plan):
    """A plan whose blocks follow one another along a scanned axis. A row is one tile: all those blocks."""

    kind = "scan"

    #: Rows for each work-item.
    repeat: int = 1
    #: Work-items for each row, and how far apart they are in their group.
    threads: int = 1
    spacing: int = 1
    #: The threads of a row load and store neighbouring elements, and trade them in local memory for runs of their own.
    striped: bool = False
    #: Down a CPU's columns: the axis along which running totals are kept, and for how many of its points.
    swept: Var | None = field(default=None, compare=False)
    strip: int = 0
    #: As in a `StreamPlan`.
    ahead: tuple[tuple[int, int], ...] = ()

    @property
    def prefetches(self) -> bool:
        return bool(self.ahead)

    def _own_choices(self) -> dict[str, Choice]:
        return _counts(repeat=self.repeat, team=self.threads) | _flags(streaming=self.nontemporal, striped=self.striped)


@dataclass(frozen=True, kw_only=True)
class LocalTilePlan(Plan):
    """What the two kinds of plan have whose tiles pass through local memory. The last tile on an axis steps back."""

    local_layout: LocalLayout = field(compare=False)
    #: Points that a tile shares with the next along its rows, so that each can write whole sectors or lines only.
    halo: int = 0
    #: The order in which tiles are numbered, outermost first, but for what a carry changes.
    tile_order: tuple[int, ...] = ()

    @property
    def requirement(self) -> Term:
        """Each open axis holds a whole tile, and the tile is whole blocks along it."""
        sides = zip(self.axes, self.tile, self.lanes)
        return arith.FALSE if any(axis.is_open and size % lanes for axis, size, lanes in sides) else self._fits_axes()

    def _fits_axes(self) -> Term:
        return arith.all_of(*(arith.at_most(size, axis.length) for axis, size in self.box.items() if axis.is_open))

    def _tile_choices(self) -> dict[str, Choice]:
        found: dict[str, Choice] = {}
        if self.halo:
            found["halo"] = self.halo
        if list(self.tile_order) != sorted(self.tile_order):
            found["order"] = list(self.tile_order)
        return found

    @property
    def advances(self) -> tuple[int, ...]:
        """How far apart tiles start on each axis."""
        return tuple(
            size - self.halo if place == self.local_layout.first else size for place, size in enumerate(self.tile)
        )

    def _covered(self) -> list[Term]:
        """The length that tiles cover on each axis."""
        return [axis.length for axis in self.axes]

    def _inner_levels(self) -> dict[int, Term]:
        """The digits of a tile's number that advance first, whatever `tile_order` says."""
        return {}

    @cached_property
    def exact_tiles(self) -> tuple[Term, ...]:
        """How many tiles each axis has."""
        sides = zip(self._covered(), self.tile, self.advances)
        return tuple(arith.ceil_div(length - size, step) + 1 for length, size, step in sides)

    @cached_property
    def exact_levels(self) -> list[tuple[int, Term]]:
        """The digits of a tile's number, outermost first."""
        counts, inner = self.exact_tiles, self._inner_levels()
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


@dataclass(frozen=True, kw_only=True)
class TilePlan(LocalTilePlan):
    """A plan in which a GPU's work-group transposes a tile in local memory."""

    kind = "tile"

    #: Bytes in each access with which a tile is written out.
    copy_bytes: int

    def _own_choices(self) -> dict[str, Choice]:
        return _counts(copy_bytes=self.copy_bytes) | self._tile_choices()


@dataclass(frozen=True, kw_only=True)
class StagedPlan(LocalTilePlan):
    """A plan in which a CPU's work-item gathers each tile in cache, while it writes out the last in whole lines."""

    kind = "staged"

    #: Tiles for each work-item.
    repeat: int = 1
    #: While a tile is computed, the next one's input is prefetched.
    prefetch: bool = False
    #: What is prefetched. These follow from the tile, and so are no choice.
    prefetch_schedules: tuple[PrefetchSchedule, ...] = ()
    shift: Shift | None = None
    #: About this many lines of a tile are computed between two shares of prefetching and write-back.
    batch: int = 0
    #: Blocks compute the nest's interior everywhere, and the points of its border are then computed again.
    has_fixup: bool = False
    #: The last byte of each load of so many bytes, or more, is read first; 0 for none.
    touch_bytes: int = 0
    carry: Carry | None = None
    #: The lanes follow memory from one axis into the next. `lanes` then has their share of the first.
    transpose: RegisterTranspose | None = None

    @property
    def prefetches(self) -> bool:
        return self.prefetch or super().prefetches

    @property
    def requirement(self) -> Term:
        """Each open axis holds a whole tile. Unless a transpose runs across axes, the tile is whole blocks along it."""
        has_room = arith.at_most(self.carry.exact_distance, self.carry.distance) if self.carry else arith.TRUE
        return arith.all_of(has_room, self._fits_axes() if self.transpose else super().requirement)

    def _own_choices(self) -> dict[str, Choice]:
        found = _counts(repeat=self.repeat)
        if transpose := self.transpose:
            found |= {
                "turn": [transpose.columns, transpose.rows],
                "across": [len(transpose.read), len(transpose.written)],
            }
        flags = _flags(
            carry=bool(self.carry), patched=self.has_fixup, streaming=self.nontemporal, prefetch=self.prefetch
        )
        return found | self._tile_choices() | flags

    def _covered(self) -> list[Term]:
        lengths = super()._covered()
        if self.shift:
            lengths[self.shift.place] += self.shift.period - 1
        return lengths

    def _inner_levels(self) -> dict[int, Term]:
        first = self.local_layout.first
        return dict([(first, self.exact_tiles[first]), *self.carry.between]) if self.carry else {}

    @property
    def strip_axis(self) -> int | None:
        """The place of the axis that a carry cuts into strips, and so gives two levels."""
        places = [place for place, _ in self.levels]
        return next((place for place in places if places.count(place) > 1), None)

    @property
    def tile_count(self) -> int:
        """How many tiles are computed. The last strip of an axis may repeat its last tile."""
        return math.prod(count for _, count in self.levels)


def _counts(**counts: int) -> dict[str, Choice]:
    return {name: count for name, count in counts.items() if count > 1}


def _flags(**flags: bool) -> dict[str, Choice]:
    return {name: True for name, is_set in flags.items() if is_set}
