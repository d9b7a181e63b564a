"""The source positions and weights of PyTorch's `interpolate`, in the floating-point arithmetic of its CPU kernels."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

#: Positions and their weights, each with a row for every element of the result.
Taps: TypeAlias = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True)
class Axis:
    """An axis that goes from `old` to `new` elements. `factor` is the scale factor, if positions follow from one."""

    old: int
    new: int
    factor: float | None
    align_corners: bool
    #: The float type that positions are computed in.
    real: type[np.floating]

    @property
    def step(self) -> np.floating:
        """The distance in the source between neighbours in the result."""
        if self.align_corners:
            return self.real(self.old - 1) / self.real(self.new - 1) if self.new > 1 else self.real(0)
        return self.real(self.old) / self.real(self.new) if self.factor is None else self.real(1 / self.factor)

    def sources(self) -> np.ndarray:
        places = np.arange(self.new, dtype="float64")
        step = float(self.step)
        return (step * places if self.align_corners else step * (places + 0.5) - 0.5).astype(self.real)


def nearest(axis: Axis, exact: bool, is_small_image: bool) -> np.ndarray:
    """The source of each element. PyTorch has another kernel for small images, which rounds in other places."""
    places = np.arange(axis.new)
    if not is_small_image and exact:
        sources = np.maximum(axis.sources(), 0).astype("float64") + 0.5
    elif not is_small_image:
        sources = axis.step * places.astype(axis.real)
    elif not exact and axis.new in (axis.old, 2 * axis.old):
        sources = places // (axis.new // axis.old)
    else:
        sources = (places + 0.5 * exact) * float(Axis(axis.old, axis.new, axis.factor, False, np.float32).step)
    return np.minimum(sources.astype("float32").astype("int64"), axis.old - 1)


def _split(axis: Axis, sources: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The element at or before each source position, and the distance from it, as columns."""
    whole = np.minimum(np.floor(sources.astype("float32")), axis.old - 1)
    return whole.astype("int64")[:, None], np.clip(sources - whole, 0, 1)[:, None]


def linear(axis: Axis) -> Taps:
    sources = np.arange(axis.new, dtype=axis.real) if axis.new == axis.old else np.maximum(axis.sources(), 0)
    whole, share = _split(axis, sources)
    return whole + np.arange(2), np.hstack([1 - share, share])


def cubic(axis: Axis) -> Taps:
    whole, share = _split(axis, axis.sources())
    return whole + np.arange(-1, 3), _keys(np.hstack([share + 1, share, 1 - share, 2 - share]), -0.75)


def area(axis: Axis) -> Taps:
    places = np.arange(axis.new)[:, None]
    first, end = places * axis.old // axis.new, -(-(places + 1) * axis.old // axis.new)
    positions = first + np.arange((end - first).max())
    return positions, ((positions < end) / (end - first)).astype(axis.real)


def _keys(distance: np.ndarray, a: float) -> np.ndarray:
    """Keys' cubic convolution kernel."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
    return np.where(distance <= 1, near, np.where(distance < 2, far, 0))


#: For each mode that can antialias, the radius of its filter and the weight at a distance.
FILTERS: dict[str, tuple[int, Callable[[np.ndarray], np.ndarray]]] = {
    "bilinear": (1, lambda distance: np.maximum(1 - distance, 0)),
    "bicubic": (2, lambda distance: _keys(distance, -0.5)),
    "lanczos": (3, lambda distance: np.where(distance < 3, np.sinc(distance) * np.sinc(distance / 3), 0)),
}


def antialiased(axis: Axis, mode: str) -> Taps:
    """The mode's filter, stretched over all that an element of the result covers, and cut off at the edges."""
    radius, weight = FILTERS[mode]
    stretch = max(axis.step, axis.real(1))
    support, centres = radius * stretch, axis.step * (np.arange(axis.new, dtype=axis.real)[:, None] + 0.5)
    first = np.maximum((centres - support + 0.5).astype("int64"), 0)
    end = np.minimum((centres + support + 0.5).astype("int64"), axis.old)
    positions = first + np.arange(min(2 * math.ceil(support) + 1, axis.old))
    weights = np.where(positions < end, weight(abs((positions.astype(axis.real) - centres + 0.5) / stretch)), 0)
    totals = weights.sum(1, keepdims=True)
    return positions, weights / np.where(totals == 0, 1, totals)


def fixed_point(taps: Taps, old: int) -> tuple[np.ndarray, int]:
    """Weights as the int16 that PyTorch blends bytes with, and their fraction bits. Taps past an edge join its own."""
    positions, weights = taps
    inside = np.clip(positions, 0, old - 1)
    joined = np.zeros_like(weights)
    np.add.at(joined, (np.arange(len(weights))[:, None], inside - inside[:, :1]), weights)
    bits = next((bits for bits in range(22) if int(0.5 + joined.max() * (2 << bits)) >= 1 << 15), 22)
    return np.trunc(joined * (1 << bits) + np.copysign(0.5, joined)).astype("int32"), bits


def transposed(taps: Taps, old: int) -> Taps:
    """For each source element, the first element of the result that it adds to, and its weights from there on."""
    positions, weights = taps
    places, used = np.nonzero(weights)
    sources = np.clip(positions[places, used], 0, old - 1)
    first = np.full(old, len(weights))
    np.minimum.at(first, sources, places)
    offsets = places - first[sources]
    shares = np.zeros((old, offsets.max(initial=0) + 1), weights.dtype)
    np.add.at(shares, (sources, offsets), weights[places, used])
    return first, shares
