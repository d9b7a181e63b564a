"""Separable resampling: a table of weights for each axis, and a pass that sums whole rows by it.

The tables are maps like any other, computed on the device from the sizes, so a new size needs no new trace.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops import reductions
from kgen.ops._arguments import is_float
from kgen.ops._maps import blank, in_type, put, tabulated, work_type
from kgen.ops._windows import AdaptiveWindow

#: The fraction bits of the weights that bytes are blended with, as in Pillow. Their sums just fit in int32.
_BITS = 22
#: With more sources, the roundings of such weights could add up to a visible part of a grey level.
_MOST_FIXED_PAIRS = 2048


@dataclass(frozen=True)
class Filter:
    """How each of `new` elements is made of consecutive sources."""

    new: int
    #: Half the number of sources. A sum takes two at a time.
    pairs: int
    #: The first source of an element. It may lie before the edge.
    first: Callable[[Any], Any]
    #: The weight, in a float type, that an element gives to a source. The weights are then scaled to a sum of 1.
    weight: Callable[[Any, Any, str], Any]


def triangle(distance: Any) -> Any:
    return kgen.maximum(1 - distance, 0)


def cubic(distance: Any, a: Any) -> Any:
    """Keys' cubic convolution kernel, in factors that are exactly 0 at distances 1 and 2."""
    near = (distance - 1) * (((a + 2) * distance - 1) * distance - 1)
    far = a * (distance - 1) * (distance - 2) * (distance - 2)
    return kgen.where(distance >= 2, 0, kgen.where(distance >= 1, far, near))


def convolution(
    new: int,
    line: tuple[int, int, int],
    kernel: Callable[[Any], Any],
    radius: int,
    stretch: tuple[int, int] | None,
    limit: int | None,
) -> Filter:
    """A kernel centred on `(a*x + b) / d`, and widened by any `stretch`, which is a fraction.

    With a `limit`, sources outside `range(limit)` have no weight. Without one, they repeat the edge.
    """
    (a, b, d), (q, p) = line, stretch or (1, 1)
    reach = -(-radius * d * q // p)

    def weight(place: Any, source: Any, work: str) -> Any:
        width = kgen.cast(d * q // p, work) + kgen.cast(d * q % p, work) / kgen.cast(p, work)
        value = kernel(abs(kgen.cast(d * source - a * place - b, work)) / width)
        return value if limit is None else kgen.where((source >= 0) & (source < limit), value, 0)

    pairs = radius if stretch is None else (reach + d - 1) // d
    return Filter(new, pairs, lambda place: (a * place + b - reach) // d + 1, weight)


def box(old: int, new: int) -> Filter:
    """Equal weights for every source that an element overlaps."""
    window = AdaptiveWindow(old, new)

    def weight(place: Any, source: Any, work: str) -> Any:
        return kgen.cast(window.holds(place, source - window.first(place)), work)

    return Filter(new, (window.size + 1) // 2, window.first, weight)


def _table(along: Filter, work: str, is_fixed: bool) -> Tensor:
    weights, (place, tap) = blank((along.new, 2 * along.pairs), work)
    weights[place, tap] = along.weight(place, along.first(place) + tap, work)
    if not is_fixed:
        return weights / reductions.sum(weights, 1, keepdims=True)
    # A sum of integers has no order for a kernel to keep, so one kernel serves more sizes.
    fine = kgen.rint(weights * (4 << _BITS))
    total = reductions.sum(fine.astype("int32"), 1, keepdims=True).astype(work)
    return kgen.round_away(fine / total * (1 << _BITS)).astype("int32")


def _summed(x: Tensor, rows: int, along: Filter, weights: Tensor) -> Tensor:
    """Weighted sums of whole rows, which axis `rows` counts. A row of weight 0 is left out, infinite or not."""
    out, i = blank(put(x.shape, {rows: along.new}), weights.dtype)
    pair, table = kgen.indices(pair=along.pairs), kgen.stored(weights)
    first = tabulated(along.first, along.new)

    def term(tap: Any, start: Any) -> Any:
        source = kgen.clip(start + tap, 0, x.shape[rows] - 1)
        weight = table[i[rows], tap]
        product = weight * x[put(i, {rows: source})].astype(weights.dtype)
        return kgen.where(weight == 0, 0, product) if is_float(x.dtype) else product

    def by_formula() -> Tensor:
        """Positions from a table would make the gradient a scatter."""
        plain, tap = kgen.tensor(out.shape), kgen.indices(tap=2 * along.pairs)
        plain[i] += term(tap, along.first(i[rows]))
        return plain

    out[i] += term(2 * pair, first[i[rows]]) + term(2 * pair + 1, first[i[rows]])
    return kgen.with_gradient(out, by_formula)


def filtered(
    x: Tensor, rows: int, down: Filter | None, across: Filter | None, down_first: bool, rounds_bytes: bool
) -> Tensor:
    """An image filtered down its axis `rows` and across the next, in its own type.

    The lanes of a vector should lie side by side and share their weight, as those of a row do. So the pass across the
    image runs down its transpose. With `rounds_bytes`, uint8 is blended as Pillow does: in fixed point, and
    rounded to bytes after each pass.
    """
    are_short = (along is None or along.pairs <= _MOST_FIXED_PAIRS for along in (down, across))
    is_fixed, work = rounds_bytes and x.dtype == "uint8" and all(are_short), work_type(x.dtype)
    swap = put(range(x.ndim), {rows: rows + 1, rows + 1: rows})

    def filter_down(image: Tensor, along: Filter | None) -> Tensor:
        if along is None:
            return image
        total = _summed(image, rows, along, _table(along, work, is_fixed))
        return kgen.saturate(total + (1 << _BITS >> 1) >> _BITS, "uint8") if is_fixed else total

    def filter_across(image: Tensor) -> Tensor:
        if across is None:
            return image
        turned = kgen.stored((image if image is x else kgen.stored(image)).transpose(swap))
        return kgen.stored(kgen.stored(filter_down(turned, across)).transpose(swap))

    return rounded(filter_across(filter_down(x, down)) if down_first else filter_down(filter_across(x), down), x.dtype)


def rounded(x: Tensor, dtype: Any) -> Tensor:
    """`x` as the nearest values of a type."""
    if is_float(dtype) or x.dtype == dtype:
        return in_type(x, dtype)
    return x > 0.5 if dtype == "bool" else kgen.rint(x).astype(dtype)
