"""Operators on the colour channels of an image."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import kgen
from kgen import Tensor
from kgen.ops._arguments import Ints, channel_axis, choice, entries, float_type, integers, is_float, number, shape_of
from kgen.ops._maps import arranged, blank, put, work_type
from kgen.ops.ordering import flip

#: A list here stays a list of numbers, which become constants of the kernel.
PerChannel: TypeAlias = Tensor | float | Sequence[float]
#: The shares of red and of blue in luma.
_LUMA = {"bt601": (0.299, 0.114), "bt709": (0.2126, 0.0722), "bt2020": (0.2627, 0.0593)}
_MOST_CHAINED = 4


def _pick(values: Sequence[Any], c: Any) -> Any:
    """`values[c]`, as a chain of choices."""
    picked = values[-1]
    for place in reversed(range(len(values) - 1)):
        picked = kgen.where(c == place, values[place], picked)
    return picked


def of_channel(given: Any, name: str, c: Any, channels: int, dtype: Any) -> Any:
    if isinstance(given, Tensor):
        if given.shape not in ((), (1,), (channels,)):
            raise kgen.ShapeError(f"`{name}` needs a value for each of {channels} channels, not shape {given.shape}")
        return kgen.cast(given[c] if given.shape == (channels,) else given.reshape(()), dtype)
    values = [number(value, name) for value in entries(given, name)]
    if len(values) != 1:
        entries(values, name, channels)
    if 0 < len(values) <= _MOST_CHAINED:
        return _pick([kgen.cast(value, dtype) for value in values], c)
    return kgen.constant(values, dtype)[c]


@kgen.op
def normalize(x: Tensor, mean: PerChannel, std: PerChannel, layout: str = "NCHW", dtype: Any = None) -> Tensor:
    """`out[..., c, y, x] = (float32(in[..., c, y, x]) - mean[c]) / std[c]`, rounded once to `dtype`.

    That defaults to the type of a float image. Integers of 32 or 64 bits compute in float64 and default to it, and
    narrower ones to float32.

    >>> ops.normalize(np.uint8([[[10, 30]]]), (0, 10), (5, 40), layout="NHWC").tolist()
    [[[2.0, 0.5]]]
    """
    axis = channel_axis(x, layout)
    dtype = float_type((x.dtype if is_float(x.dtype) else work_type(x.dtype)) if dtype is None else dtype, "dtype")
    work = work_type(dtype, x.dtype)
    out, i = blank(x.shape)
    centre = of_channel(mean, "mean", i[axis], x.shape[axis], work)
    spread = of_channel(std, "std", i[axis], x.shape[axis], work)
    out[i] = ((x[i].astype(work) - centre) / spread).astype(dtype)
    return out


@kgen.op
def swap_channels(x: Tensor, order: Ints | None = None, layout: str = "NCHW") -> Tensor:
    """Picks channels in a new order, by default reversed, as from RGB to BGR: `out[c, y, x] = in[2 - c, y, x]`.

    >>> ops.swap_channels(np.uint8([[[1, 2, 3, 4]]]), (2, 1, 0, 3), layout="NHWC").tolist()
    [[[3, 2, 1, 4]]]
    """
    axis = channel_axis(x, layout)
    if order is None:
        return flip(x, axis)
    sources, channels = integers(order, "order", least=0), x.shape[axis]
    if not sources or max(sources) >= channels:
        raise kgen.ShapeError(f"`order` {order} must name one or more of the {channels} channels")
    out, i = blank(put(x.shape, {axis: len(sources)}))
    if len(sources) <= _MOST_CHAINED:
        source = _pick(sources, i[axis])
    else:
        source = kgen.clip(kgen.constant(sources, "int32")[i[axis]], 0, channels - 1)
    out[i] = x[put(i, {axis: source})]
    return out


def _planes(y: Tensor, uv: Tensor | None) -> tuple[Tensor, Tensor]:
    """Luma `(..., H, W)` and interleaved chroma `(..., H/2, W)`."""
    *batch, rows, width = shape_of(y, 2, "y")
    if uv is None:
        if rows % 3 or width % 2:
            raise kgen.ShapeError(f"`y` must be a whole frame (H*3/2, W) with even H and W, not shape {y.shape}")
        y, uv = y[..., : rows // 3 * 2, :], y[..., rows // 3 * 2 :, :]
    half = (*batch, (y.shape[-2] + 1) // 2, (width + 1) // 2)
    if shape_of(uv, name="uv") not in ((*half, 2), (*half[:-1], 2 * half[-1])):
        raise kgen.ShapeError(f"`uv` must have shape {(*half, 2)} for luma of shape {y.shape}, not {uv.shape}")
    if y.dtype != "uint8" or uv.dtype != "uint8":
        raise kgen.DTypeError(f"`y` and `uv` must be uint8, not {y.dtype.name} and {uv.dtype.name}")
    return y, uv.reshape(*half[:-1], 2 * half[-1])


@kgen.op
def nv12_to_rgb(
    y: Tensor, uv: Tensor | None = None, standard: str = "bt601", full_range: bool = False, layout: str = "NHWC"
) -> Tensor:
    """uint8 RGB from a whole NV12 frame `(H*3/2, W)`, or from its planes `(H, W)` and `(H/2, W/2, 2)`.

    Red is `out[r, x, 0] = uint8(rint(1.164*(y[r, x] - 16.0) + 1.596*(uv[r // 2, x // 2, 1] - 128.0)))`.

    >>> ops.nv12_to_rgb(np.uint8([[16, 235], [16, 235], [128, 128]]))[0].tolist()
    [[0, 0, 0], [255, 255, 255]]
    """
    red, blue = _LUMA[choice(standard, "standard", *_LUMA)]
    black, luma_gain, chroma_gain = (0, 1, 1) if full_range else (16, 255 / 219, 255 / 224)
    to_red, to_blue, green = 2 * (1 - red) * chroma_gain, 2 * (1 - blue) * chroma_gain, 1 - red - blue
    y, uv = _planes(y, uv)
    *n, row, x = kgen.indices(y.shape)
    luma = (y[*n, row, x].astype("float32") - black) * luma_gain
    u, v = (uv[*n, row // 2, 2 * (x // 2) + k].astype("float32") - 128 for k in (0, 1))
    out = kgen.tensor((*y.shape[:-2], *arranged(layout, 3, *y.shape[-2:])))
    for c, chroma in enumerate((to_red * v, -blue * to_blue / green * u - red * to_red / green * v, to_blue * u)):
        out[*n, *arranged(layout, c, row, x)] = kgen.saturate(kgen.rint(luma + chroma), "uint8")
    return out
