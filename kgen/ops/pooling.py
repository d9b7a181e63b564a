"""Reductions over sliding windows. An int `kernel_size` pools H and W; a tuple pools as many axes as it has."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

import kgen
from kgen import Tensor
from kgen.ops._arguments import Ints, Padding, entries, flag, integer, spatial_axes
from kgen.ops._maps import blank, every, in_type, is_surely_at_most, narrowed, put, work_type
from kgen.ops._signatures import first_also
from kgen.ops._windows import AdaptiveWindow, Window, windows

#: The window of each pooled axis.
Sliding: TypeAlias = Mapping[int, Window | AdaptiveWindow]
# With fewer taps, the tensor between two passes costs more than they save.
_LEAST_SEPARATED_TAPS = 49


def _sliding(
    x: Tensor, size: Ints, stride: Ints | None, padding: Padding, dilation: Ints, ceil_mode: bool, layout: str
) -> Sliding:
    axes = spatial_axes(x, layout, max(len(size), 1) if isinstance(size, list | tuple) else 2)
    extents = [x.shape[axis] for axis in axes]
    stride = size if stride is None else stride
    found = windows(extents, size, stride, padding, dilation, "kernel_size", flag(ceil_mode, "ceil_mode"))
    if any(max(window.before, window.after) >= window.span or window.extent == 0 for window in found):
        raise kgen.ShapeError(f"`padding` {padding} leaves a window with no element of shape {x.shape} in it")
    return dict(zip(axes, found))


def _sliding_2d(
    x: Tensor, size: Ints, stride: Ints | None, padding: Padding, dilation: Ints, ceil_mode: bool, layout: str
) -> Sliding:
    """Windows from PyTorch's arguments, where a list of one entry serves both axes and an empty `stride` is None."""

    def pair(given: Any, name: str) -> tuple[Any, ...]:
        found = entries(given, name)
        return entries(found * 2 if len(found) == 1 else found, name, 2)

    stride = None if stride in (None, (), []) else pair(stride, "stride")
    size, padding, dilation = pair(size, "kernel_size"), pair(padding, "padding"), pair(dilation, "dilation")
    return _sliding(x, size, stride, padding, dilation, ceil_mode, layout)


def _taps(x: Tensor, sliding: Sliding, taps: Any = None) -> tuple[Tensor, Any, Any, Any]:
    """The tensor to reduce into, its indices, the subscripts of each tap, and whether they are inside `x`."""
    out, i = blank(put(x.shape, {axis: window.count for axis, window in sliding.items()}))
    taps = taps or kgen.indices([window.size for window in sliding.values()])
    at = {axis: window.position(i[axis], tap) for (axis, window), tap in zip(sliding.items(), taps)}
    inside = every(window.holds(i[axis], tap) for (axis, window), tap in zip(sliding.items(), taps))
    return out, i, put(i, at), inside


def _passes(sliding: Sliding) -> list[Sliding]:
    """The windows as they are reduced: whole, or one axis at a time.

    The latter is far less work for large windows that overlap, and lets more sizes of adaptive ones share a kernel.
    """
    fixed = [window for window in sliding.values() if isinstance(window, Window)]
    is_separated = len(fixed) < len(sliding) or (
        all(is_surely_at_most(window.stride + 1, window.size) for window in fixed)
        and is_surely_at_most(_LEAST_SEPARATED_TAPS, math.prod(window.size for window in fixed))
    )
    return [{axis: window} for axis, window in sliding.items()] if is_separated else [sliding]


def greatest(x: Tensor, sliding: Sliding, with_places: bool) -> Any:
    """The maximum of each window, or that and its place."""
    out = x
    for part in _passes(sliding):
        terms = out
        out, i, at, inside = _taps(terms, part)
        with kgen.when(inside):
            out.max[i] = terms[at]
    result = kgen.with_gradient(out, lambda: _first_greatest(x, _invertible(sliding), out))
    return (result, _places(x, sliding, out)) if with_places else result


def _invertible(sliding: Sliding) -> Sliding:
    """The same windows, in the form whose gradient is a gather."""
    return {axis: replace(w, is_tabulated=False) if isinstance(w, AdaptiveWindow) else w for axis, w in sliding.items()}


def _first_greatest(x: Tensor, sliding: Sliding, maxima: Tensor) -> Tensor:
    """The maximum as the one tap that gets its gradient in PyTorch: the first of a tie."""
    sizes = [window.size for window in sliding.values()]
    taps, count = kgen.indices(sizes), math.prod(sizes)
    out, i, at, inside = _taps(x, sliding, taps)
    number = sum(tap * math.prod(sizes[place + 1 :]) for place, tap in enumerate(taps))
    first = kgen.tensor(out.shape, "uint8" if count < 256 else "int64", name="first")
    with kgen.when(inside):
        first.min[i] = kgen.where((x[at] == maxima[i]) | kgen.isnan(x[at]), number, count)
        with kgen.when(first[i] == number):
            out[i] += x[at]
    return out


def _totals(x: Tensor, sliding: Sliding) -> Tensor:
    for part in _passes(sliding):
        terms = x
        x, i, at, inside = _taps(terms, part)
        with kgen.when(inside):
            x[i] += terms[at]
    return x


def _flat(sliding: Sliding, positions: Iterable[Any]) -> Any:
    """A place in the pooled axes, flattened."""
    place: Any = 0
    for window, position in zip(sliding.values(), positions):
        place = place * window.extent + position
    return kgen.cast(place, "int64")


def _places(x: Tensor, sliding: Sliding, maxima: Tensor) -> Tensor:
    """Where in its flattened plane each window has its last NaN, or else its first maximum."""
    keys, i, at, inside = _taps(x, sliding)
    place = _flat(sliding, (at[axis] for axis in sliding))
    with kgen.when(inside), kgen.when((x[at] == maxima[i]) | kgen.isnan(x[at])):
        keys.min[i] = kgen.where(kgen.isnan(x[at]), -1 - place, place)
    # The taps of a dilated window can all miss the input. PyTorch then names the first that is not before it.
    starts = ((window.position(i[axis], 0), window.dilation) for axis, window in sliding.items())
    first = _flat(sliding, (kgen.maximum(start, start % dilation) for start, dilation in starts))
    found = kgen.where(keys[i] < 0, -1 - keys[i], keys[i])
    out = kgen.tensor(keys.shape, "int64")
    out[i] = kgen.where(found < math.prod(window.extent for window in sliding.values()), found, first)
    return out


def average(x: Tensor, sliding: Sliding, with_padding: bool, work: str, divisor: int | None) -> Tensor:
    """The sum of each window in the type `work`, over its count or `divisor`. Integers round towards zero."""
    terms = in_type(x, work)
    total = kgen.with_gradient(_totals(terms, sliding), lambda: _totals(terms, _invertible(sliding)))
    i = kgen.indices(total.shape)
    with_padding = flag(with_padding, "count_include_pad")
    counts = [w.counted(i[axis], with_padding) for axis, w in sliding.items()] if divisor is None else [divisor]
    count = math.prod(kgen.cast(factor, work) for factor in counts)
    out = kgen.tensor(total.shape)
    if work == "int64":
        rounded_away = (total[i] % count != 0) & ((total[i] < 0) != (count < 0))
        out[i] = total[i] // count + rounded_away.astype(work)
    else:
        out[i] = total[i] / count
    return narrowed(out, x)


@kgen.op
def max_pool(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    layout: str = "NCHW",
) -> Tensor:
    """The greatest in each window: `out[..., y, x] max= in[..., S*y + ky, S*x + kx] for ky < K, kx < K`.

    Padding never wins, and `stride` defaults to `kernel_size`.

    >>> ops.max_pool(np.arange(8).reshape(2, 4), 2).tolist()
    [[5, 7]]
    """
    return greatest(x, _sliding(x, kernel_size, stride, padding, dilation, ceil_mode, layout), with_places=False)


@kgen.op
@first_also("input")
def max_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    layout: str = "NCHW",
) -> Tensor | tuple[Tensor, Tensor]:
    """PyTorch's `max_pool2d`: `out[..., y, x] max= in[..., S*y + ky, S*x + kx] for ky < K, kx < K`.

    `return_indices` adds a second result: the place of each maximum in its flattened plane.

    >>> [part.tolist() for part in ops.max_pool2d(np.array([[[1, 9, 3], [4, 5, 6]]]), 2, 1, return_indices=True)]
    [[[[9, 9]]], [[[1, 1]]]]
    """
    sliding = _sliding_2d(x, kernel_size, stride, padding, dilation, ceil_mode, layout)
    return greatest(x, sliding, flag(return_indices, "return_indices"))


@kgen.op
def avg_pool(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    dilation: Ints = 1,
    layout: str = "NCHW",
) -> Tensor:
    """The average of each window, in the type that `mean` gives. `stride` defaults to `kernel_size`.

    `_sum[..., y, x] += in[..., S*y + ky, S*x + kx] for ky < K, kx < K; out[..., y, x] = _sum[..., y, x] / (K*K)`

    >>> ops.avg_pool(np.arange(8).reshape(2, 4), 2).tolist()
    [[2.5, 4.5]]
    """
    sliding = _sliding(x, kernel_size, stride, padding, dilation, ceil_mode, layout)
    return average(x, sliding, count_include_pad, work_type(x.dtype), None)


@kgen.op
@first_also("input")
def avg_pool2d(
    x: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    layout: str = "NCHW",
    *,
    dilation: Ints = 1,
) -> Tensor:
    """PyTorch's `avg_pool2d`. As there, int64 gives int64, rounded towards zero; other types are as in `avg_pool`.

    `_sum[..., y, x] += in[..., S*y + ky, S*x + kx] for ky < K, kx < K; out[..., y, x] = _sum[..., y, x] / D`

    >>> ops.avg_pool2d(np.float32([[[1, 2], [3, 4]]]), 2, divisor_override=1).tolist()
    [[[10.0]]]
    """
    sliding = _sliding_2d(x, kernel_size, stride, padding, dilation, ceil_mode, layout)
    if divisor_override is not None and integer(divisor_override, "divisor_override") == 0:
        raise kgen.ShapeError("`divisor_override` cannot be 0")
    work = "int64" if x.dtype == "int64" else work_type(x.dtype)
    return average(x, sliding, count_include_pad, work, divisor_override)
