"""The geometry of windows that slide along an axis."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import kgen
from kgen.ops._arguments import Ints, Padding, integers, sides
from kgen.ops._maps import tabulated


@dataclass(frozen=True)
class Window:
    extent: int
    size: int
    stride: int
    before: int
    after: int
    dilation: int
    ceil_mode: bool

    @property
    def span(self) -> int:
        return self.dilation * (self.size - 1) + 1

    @property
    def count(self) -> int:
        """The number of places. `ceil_mode` keeps a last, partial one unless it starts past the input."""
        room = self.before + self.extent + self.after - self.span
        if not self.ceil_mode:
            return room // self.stride + 1
        last = -(-room // self.stride)
        return last if last * self.stride >= self.before + self.extent else last + 1

    @property
    def fits(self) -> bool:
        """Whether there is a place at all. With `ceil_mode`, the first one may be partial too."""
        return self.span <= self.before + self.extent + self.after + (self.stride - 1 if self.ceil_mode else 0)

    def position(self, place: Any, tap: Any) -> Any:
        return self.stride * place + self.dilation * tap - self.before

    def covers(self, position: Any) -> Any:
        """Whether a position is in the input, not in its padding."""
        return (position >= 0) & (position < self.extent) if self.before or self.after or self.ceil_mode else True

    def holds(self, place: Any, tap: Any) -> Any:
        return self.covers(self.position(place, tap))

    def counted(self, place: Any, with_padding: bool) -> Any:
        """How many taps of the window at `place` count towards its average."""
        if not self.ceil_mode and (with_padding or not (self.before or self.after)):
            return self.size
        low, high = (-self.before, self.extent + self.after) if with_padding else (0, self.extent)
        first, end = ((edge - self.position(place, 0) + self.dilation - 1) // self.dilation for edge in (low, high))
        return kgen.minimum(end, self.size) - kgen.maximum(first, 0)


@dataclass(frozen=True)
class AdaptiveWindow:
    """A window that takes all the elements which overlap one of `count` equal parts of an axis."""

    extent: int
    count: int
    #: A table of the first positions is faster to read by, but only their formula can be inverted.
    is_tabulated: bool = True
    dilation = 1

    @property
    def size(self) -> int:
        return (self.extent + 2 * self.count - 2) // self.count

    def first(self, place: Any) -> Any:
        return self.extent * place // self.count

    def position(self, place: Any, tap: Any) -> Any:
        first = tabulated(self.first, self.count)[place] if self.is_tabulated else self.first(place)
        return kgen.clip(first + tap, 0, self.extent - 1)

    def holds(self, place: Any, tap: Any) -> Any:
        return tap < self.counted(place, True)

    def counted(self, place: Any, with_padding: bool) -> Any:
        return (self.extent * (place + 1) + self.count - 1) // self.count - self.first(place)


def windows(
    extents: Sequence[int], size: Ints, stride: Ints, padding: Padding, dilation: Ints, name: str, ceil: bool = False
) -> list[Window]:
    """A window for each extent. `name` is what the operator calls `size`."""
    rank = len(extents)
    sizes, strides = integers(size, name, rank, least=1), integers(stride, "stride", rank, least=1)
    pads, dilations = sides(padding, "padding", rank), integers(dilation, "dilation", rank, least=1)
    found = [Window(extents[a], sizes[a], strides[a], pads[a][0], pads[a][1], dilations[a], ceil) for a in range(rank)]
    if not all(window.fits for window in found):
        spans, padded = tuple(w.span for w in found), tuple(w.before + w.extent + w.after for w in found)
        raise kgen.ShapeError(f"`{name}` spans {spans}, which is larger than the padded input, {padded}")
    return found
