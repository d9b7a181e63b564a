"""Separable resampling: a table of weights for each axis, and a pass that sums whole rows by it.

The tables are maps like any other, computed on the device from the sizes, so a new size needs no new trace.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import kgen
from kgen import Tensor
from kgen.ops import reductions
from kgen.ops._arguments import is_float
from kgen.ops._maps import blank, in_type, put, work_type
from kgen.ops.axes import swapaxes

#: The fraction bits of the weights that bytes are blended with, as in Pillow. Their sums just fit in int32.
_BITS = 22
#: With more taps, the roundings of such weights could add up to a visible part of a grey level.
_MOST_FIXED_TAPS = 4096


@dataclass(frozen=True)
class Filter:
    """How each of `new` elements is made of `taps` consecutive sources."""

    new: int
    taps: int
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
    return kgen.where(distance < 1, near, kgen.where(distance < 2, far, 0))


def convolution(
    new: int,
    line: tuple[int, int, int],
    kernel: Callable[[Any], Any],
    radius: int,
    shrinks: tuple[int, int] | None,
    limit: int | None,
) -> Filter:
    """A kernel centred on `(a*x + b) / d`, and stretched by q/p if the axis `shrinks` by p/q.

    With a `limit`, sources outside `range(limit)` have no weight. Without one, they repeat the edge.
    """
    (a, b, d), (p, q) = line, shrinks or (1, 1)
    reach = -(-radius * d * q // p)

    def weight(place: Any, source: Any, work: str) -> Any:
        width = kgen.cast(d * q, work) / kgen.cast(p, work)
        value = kernel(abs(kgen.cast(d * source - a * place - b, work)) / width)
        return value if limit is None else kgen.where((source >= 0) & (source < limit), value, 0)

    taps = 2 * radius if shrinks is None else 2 * reach // d + 1
    return Filter(new, taps, lambda place: (a * place + b - reach) // d + 1, weight)


def box(old: int, new: int) -> Filter:
    """Equal weights for every source that an element overlaps."""
    return Filter(
        new,
        2 * old // new + 2,  # Enough for each source to be read twice, as `_stored` needs.
        lambda place: old * place // new,
        lambda place, source, work: kgen.cast(new * source < old * (place + 1), work),
    )


def _table(along: Filter, work: str, is_fixed: bool) -> Tensor:
    weights, (place, tap) = blank((along.new, along.taps), work)
    weights[place, tap] = along.weight(place, along.first(place) + tap, work)
    if not is_fixed:
        return weights / reductions.sum(weights, 1, keepdims=True)
    # A sum of integers has no order for a kernel to keep, so one kernel serves more sizes.
    fine = kgen.rint(weights * (4 << _BITS))
    total = reductions.sum(fine.astype("int32"), 1, keepdims=True).astype(work)
    return kgen.round_away(fine / total * (1 << _BITS)).astype("int32")


def _stored(x: Tensor) -> Tensor:
    """`x` as a sum of one term. A sum that is read more than twice is kept in memory, where a copy would be fused."""
    (out, i), term = blank(x.shape, x.dtype), kgen.indices(term=2)
    with kgen.when(term == 0):
        out[i] += x[i]
    return out


def _summed(x: Tensor, axis: int, along: Filter, weights: Tensor, rows: int) -> Tensor:
    """The weighted sums along `axis`. A source of weight 0 is left out, infinite or not.

    Vectors need sources that lie side by side and share their weight, as those of a row do. So to filter the columns,
    the image is first transposed with its axis `rows`.
    """
    out, i = blank(put(x.shape, {axis: along.new}), weights.dtype)
    tap = kgen.indices(tap=along.taps)
    source = kgen.clip(along.first(i[axis]) + tap, 0, x.shape[axis] - 1)
    if axis == rows:
        value = x[put(i, {axis: source})]
    else:
        value = _stored(swapaxes(x, axis, rows))[put(i, {rows: source, axis: i[rows]})]
    weight = weights[i[axis], tap]
    term = weight * value.astype(weights.dtype)
    out[i] += kgen.where(weight == 0, 0, term) if is_float(x.dtype) else term
    return out


def filtered(x: Tensor, filters: Mapping[int, Filter], rows: int, rounds_bytes: bool) -> Tensor:
    """An image with a filter along each of some axes, in its own type. `rows` is the axis that counts its rows.

    With `rounds_bytes`, uint8 is blended as Pillow does: in fixed point, along each row first, and rounded to bytes
    after each pass.
    """
    if rounds_bytes and x.dtype == "uint8" and all(along.taps <= _MOST_FIXED_TAPS for along in filters.values()):
        for axis in sorted(filters, reverse=True):
            total = _summed(x, axis, filters[axis], _table(filters[axis], "float32", True), rows)
            x = kgen.saturate(total + (1 << _BITS >> 1) >> _BITS, "uint8")
        return x
    result, work = x, work_type(x.dtype)
    loses_rows = rows in filters and filters[rows].new < x.shape[rows]
    for axis in sorted(filters, reverse=not loses_rows):  # The transposed image should be the smaller one.
        result = _summed(result, axis, filters[axis], _table(filters[axis], work, False), rows)
    return rounded(result, x.dtype) if filters else x


def rounded(x: Any, dtype: Any) -> Any:
    """Floats as the nearest values of any real type."""
    if is_float(dtype):
        return in_type(x, dtype)
    return x > 0.5 if dtype == "bool" else kgen.rint(x).astype(dtype)
