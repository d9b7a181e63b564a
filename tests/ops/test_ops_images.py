"""Operators on images, in both layouts, against NumPy."""

import itertools
import math
from fractions import Fraction

import numpy as np
import pytest
from ops_kit import (
    FLOATS,
    NUMBERS,
    Case,
    averaged,
    data,
    each,
    is_float,
    nchw,
    nhwc,
    over,
    proved_reference,
    rounded,
    same,
)

from kgen import ops

BOTH = "in out"
PLANES = ((2, 3, 7, 19), (1, 1, 5, 5), (0, 3, 5, 6))
COORDINATES = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "asymmetric", "align_corners")
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "round_prefer_floor": lambda p: math.ceil(p - Fraction(1, 2)),
    "round_prefer_ceil": lambda p: math.floor(p + Fraction(1, 2)),
}


def pair(value):
    return (value, value) if isinstance(value, int) else value


def spread(x, factor):
    fy, fx = pair(factor)
    out = np.zeros((*x.shape[:2], fy * x.shape[2], fx * x.shape[3]), x.dtype)
    out[..., ::fy, ::fx] = x
    return out


def to_space(x, block_size, mode="DCR"):
    (n, depth, h, w), b = x.shape, block_size
    c = depth // b**2
    cells = x.reshape(n, b, b, c, h, w).transpose(0, 3, 1, 2, 4, 5) if mode == "DCR" else x.reshape(n, c, b, b, h, w)
    return cells.transpose(0, 1, 4, 2, 5, 3).reshape(n, c, h * b, w * b)


def to_depth(x, block_size, mode="DCR"):
    (n, c, h, w), b = x.shape, block_size
    cells = np.stack([x[..., dy::b, dx::b] for dy in range(b) for dx in range(b)], 1 if mode == "DCR" else 2)
    return cells.reshape(n, c * b * b, h // b, w // b)


def to_batch(x, block_size, padding=((0, 0), (0, 0))):
    (by, bx), x = pair(block_size), np.pad(x, [(0, 0), (0, 0), *padding])
    return np.concatenate([x[..., dy::by, dx::bx] for dy in range(by) for dx in range(bx)])


def from_batch(x, block_size, crops=((0, 0), (0, 0))):
    (by, bx), (n, c, h, w), ((top, bottom), (left, right)) = pair(block_size), x.shape, crops
    wide = x.reshape(by, bx, n // (by * bx), c, h, w).transpose(2, 3, 4, 0, 5, 1)
    return wide.reshape(n // (by * bx), c, h * by, w * bx)[..., top : h * by - bottom, left : w * bx - right]


def shuffled(x, groups):
    return x[:, np.arange(x.shape[1]).reshape(groups, x.shape[1] // groups).T.ravel()]


def blocked(x, block_size):
    n, c, h, w = x.shape
    x = np.pad(x, [(0, 0), (0, -c % block_size), (0, 0), (0, 0)])
    return np.moveaxis(x.reshape(n, x.shape[1] // block_size, block_size, h, w), 2, -1)


def unblocked(x, channels=None):
    n, k, h, w, b = x.shape
    return np.moveaxis(x, -1, 2).reshape(n, k * b, h, w)[:, :channels]


def views(x, kernel, stride=1, padding=0, dilation=1, fill=0):
    """Every window, as (N, C, OH, OW, KH, KW)."""
    (sy, sx), (dy, dx) = pair(stride), pair(dilation)
    x = np.pad(x, [(0, 0), (0, 0), *map(pair, pair(padding))], constant_values=fill)
    spans = [d * (k - 1) + 1 for k, d in zip(pair(kernel), (dy, dx))]
    return np.lib.stride_tricks.sliding_window_view(x, spans, (2, 3))[:, :, ::sy, ::sx, ::dy, ::dx]


def rows(x, kernel, bias=False, layout="NCHW", **window):
    found = views(nchw(x) if layout == "NHWC" else x, kernel, **window)
    n, c, oh, ow, kh, kw = found.shape
    flat = np.moveaxis(found, 1, -1 if layout == "NHWC" else 3).reshape(n, oh * ow, c * kh * kw)
    return np.concatenate([flat, np.ones((n, oh * ow, int(bias)), x.dtype)], -1)


def columns(x, kernel_size, **params):
    return rows(x, kernel_size, **params).swapaxes(1, 2)


def max_pooled(x, kernel_size, stride=None, **window):
    found = views(x.astype("float64"), kernel_size, stride or kernel_size, fill=-np.inf, **window)
    return found.max((-1, -2)).astype(x.dtype)


def avg_pooled(x, kernel_size, stride=None, count_include_pad=True, **window):
    fill = 0 if count_include_pad else np.nan
    found = views(x.astype("float64"), kernel_size, stride or kernel_size, fill=fill, **window)
    return averaged(np.nanmean(found, (-1, -2)), x)


def sources(old, new, coordinates):
    if new == 1 and coordinates in ("align_corners", "pytorch_half_pixel"):
        return [Fraction(0)]
    if coordinates == "align_corners":
        return [Fraction(i * (old - 1), new - 1) for i in range(new)]
    half = 0 if coordinates == "asymmetric" else Fraction(1, 2)
    return [(i + half) * Fraction(old, new) - half for i in range(new)]


def resized(x, size, mode="nearest", coordinate_transformation_mode="half_pixel", nearest_mode="round_prefer_floor"):
    out = x if mode == "nearest" else x.astype("float64")
    for axis, new in zip((2, 3), pair(size)):
        old = x.shape[axis]
        at = sources(old, new, coordinate_transformation_mode)
        if mode == "nearest":
            out = out.take(np.array([ROUNDINGS[nearest_mode](p) for p in at], int).clip(0, old - 1), axis)
        else:
            weights = np.array([np.interp(np.array(at, float), range(old), unit) for unit in np.eye(old)])
            out = np.moveaxis(np.moveaxis(out, axis, -1) @ weights, -1, axis)
    return (out if mode == "nearest" or is_float(x.dtype) else np.rint(out)).astype(x.dtype)


def normalized(x, mean, std, dtype=None):
    work = "float64" if x.dtype == "float64" else "float32"
    out = (x.astype(work) - np.array(mean, work).reshape(-1, 1, 1)) / np.array(std, work).reshape(-1, 1, 1)
    return out.astype(dtype) if dtype else rounded(out, x)


WINDOWS = [{"padding": 1}, {"stride": (1, 2)}, {"stride": 2, "padding": ((0, 1), (2, 0)), "dilation": 2}]
POOLS = [{"kernel_size": 3, "stride": 2, "padding": 1}, {"kernel_size": (2, 3)}, {"kernel_size": 3, **WINDOWS[2]}]
DEEP, WIDE = ((2, 36, 3, 5), (1, 36, 1, 1), (1, 0, 2, 2)), ((2, 3, 6, 18), (1, 1, 6, 6), (2, 1, 0, 6))
BLOCKS = [{"block_size": block, "mode": mode} for block in (2, 1, 3) for mode in ("DCR", "CRD")]
CASES = [
    Case("upsample", lambda x, factor: x.repeat(pair(factor)[0], 2).repeat(pair(factor)[1], 3),
         over("factor", 2, 1, (2, 3)), images=BOTH),
    Case("upsample_zeros", spread, over("factor", 2, (1, 3)), images=BOTH),
    Case("crop", lambda x, top, left, height, width: x[..., top : top + height, left : left + width],
         [{"top": 1, "left": 2, "height": height, "width": 3} for height in (4, 0, 1)], PLANES, images=BOTH),
    Case("center_crop", lambda x, size: x[..., 1:5, 7:11], over("size", 4), PLANES[:1], images=BOTH),
    Case("depth_to_space", to_space, BLOCKS, DEEP, images=BOTH),
    Case("space_to_depth", to_depth, BLOCKS, WIDE, images=BOTH),
    Case("pixel_shuffle", lambda x, upscale_factor: to_space(x, 2, "CRD"), [{"upscale_factor": 2}], DEEP, images=BOTH),
    Case("pixel_unshuffle", lambda x, downscale_factor: to_depth(x, 2, "CRD"), [{"downscale_factor": 2}], WIDE,
         images=BOTH),
    Case("space_to_batch", to_batch, [{"block_size": 2}, {"block_size": (2, 3), "padding": ((1, 1), (0, 3))}], WIDE,
         images=BOTH),
    Case("batch_to_space", from_batch, [{"block_size": 2}, {"block_size": (2, 3), "crops": ((1, 0), (0, 2))}],
         ((12, 3, 2, 5), (12, 1, 1, 1), (0, 1, 2, 2)), images=BOTH),
    Case("channel_shuffle", shuffled, over("groups", 3, 1, 2), DEEP, images=BOTH),
    Case("to_blocked", blocked, over("block_size", 8, 1, 3), (*DEEP, (1, 3, 0, 2)), images="in"),
    Case("from_blocked", unblocked, over("channels", None, 0, 5), ((2, 2, 3, 5, 8), (0, 1, 1, 1, 8)), images="out"),
    Case("im2col", rows, [{"kernel": (3, 2), "bias": layout == "NHWC", "layout": layout, **window}
                          for layout in ("NCHW", "NHWC") for window in WINDOWS], ((2, 5, 7, 9), (0, 4, 4, 3))),
    Case("unfold", columns, [{"kernel_size": 2, "layout": layout, **window}
                             for layout in ("NCHW", "NHWC") for window in WINDOWS], ((2, 4, 7, 9), (0, 2, 3, 3))),
    Case("col2im", lambda x, size: x.swapaxes(1, 2).reshape(len(x), x.shape[2], *size), over("size", (3, 7), (21, 1)),
         ((2, 21, 5), (1, 21, 1), (0, 21, 2))),
    Case("col2im", lambda x, size, groups: x.swapaxes(2, 3).reshape(2, 15, 3, 7), [{"size": (3, 7), "groups": 3}],
         ((2, 3, 21, 5),)),
    Case("max_pool", max_pooled, POOLS, PLANES, NUMBERS, BOTH),
    Case("avg_pool", avg_pooled, [*POOLS, *({**pool, "count_include_pad": False} for pool in POOLS)], PLANES, NUMBERS,
         BOTH, ulps=8),
    Case("resize", resized, over("size", (10, 33), 1, (0, 3), (3, 7)), (*PLANES, (1, 1, 1, 1)), images=BOTH),
    Case("resize", resized, [{"size": size, "mode": "bilinear"} for size in [(10, 33), 1, (7, 19), (3, 7)]],
         (*PLANES, (1, 1, 1, 1)), FLOATS, BOTH, ulps=128),
    Case("resize", resized, [{"size": (14, 38), "mode": "bilinear"}], PLANES[:1], ("uint8", "int16"), BOTH),
    Case("normalize", normalized,
         [{"mean": (1, 2.5, 3), "std": [2, 0.3, 4]}, {"mean": 0.5, "std": 3, "dtype": "float16"},
          {"mean": np.float32([1, 2, 3]), "std": np.float32([0.5])}], ((2, 3, 7, 19), (3, 1, 1), (0, 3, 2, 2)),
         ("uint8", *FLOATS), BOTH),
    Case("normalize", normalized, [{"mean": (1, 2, 3, 4, 5), "std": 2}], ((2, 5, 3, 9),), FLOATS),
    Case("swap_channels", lambda x, order: x[:, ::-1] if order is None else x[:, list(order)],
         over("order", None, (0, 0, 1, 2, 1), (2, 0, 1)), ((2, 3, 7, 19), (0, 3, 1, 1)), images=BOTH),
]  # fmt: skip


@each(CASES)
def test_agrees_with_numpy(run):
    run()


@pytest.mark.parametrize("coordinates", COORDINATES)
def test_resize_positions_are_exact(coordinates):
    for old, new in itertools.product((1, 2, 6, 7), (1, 3, 4, 14)):
        x, params = data((1, 1, 1, old), "float64"), {"coordinate_transformation_mode": coordinates, "size": (1, new)}
        same(proved_reference(ops.resize, x, mode="linear", **params), resized(x, mode="linear", **params), 16)
        for rounding in ROUNDINGS:
            want = resized(x, nearest_mode=rounding, **params)
            same(ops.resize.reference(x, nearest_mode=rounding, **params), want)


@pytest.mark.parametrize("factor", [0.7, np.float32(0.7)], ids=repr)
def test_a_scale_factor_is_the_fraction_it_stands_for(factor):
    x = data((1, 1, 10, 30))
    same(ops.resize.reference(x, scale_factor=factor), resized(x, (7, 21)))


@pytest.mark.parametrize(("layout", "dtype"), [("NCHW", "float32"), ("NHWC", "int32")])
@pytest.mark.parametrize("window", WINDOWS, ids=str)
def test_fold_adds_where_unfold_reads(window, layout, dtype):
    shape = (2, 3, 7, 9) if layout == "NCHW" else (2, 7, 9, 3)
    places = columns(np.arange(1, math.prod(shape) + 1).reshape(shape), 3, layout=layout, **window)
    patches, sums = data(places.shape, "int8").astype(dtype), np.zeros(math.prod(shape) + 1, dtype)
    np.add.at(sums, places, patches)
    same(ops.fold(patches, (7, 9), 3, layout=layout, **window), sums[1:].reshape(shape))
    same(proved_reference(ops.fold, patches[:0], (7, 9), 3, layout=layout, **window), sums[1:].reshape(shape)[:0])


def test_pooling_in_ceil_mode_keeps_a_partial_window():
    x = np.float32([[1, 2, 3, 4, -8]])
    same(ops.max_pool2d(x, (1, 2), ceil_mode=True), np.float32([[2, 4, -8]]))
    same(ops.avg_pool2d(x, (1, 2), ceil_mode=True), np.float32([[1.5, 3.5, -8]]))


def to_rgb(y, uv, red, blue, full_range):
    """Solves the standard's equations for luma and chroma."""
    luma = np.array([red, 1 - red - blue, blue])
    encode = np.array([luma, (np.eye(3)[2] - luma) / (2 - 2 * blue), (np.eye(3)[0] - luma) / (2 - 2 * red)])
    chroma = uv.repeat(2, -3).repeat(2, -2)[..., : y.shape[-2], : y.shape[-1], :]
    codes = np.concatenate([y[..., None], chroma], -1).astype(float)
    signal = codes - (0, 128, 128) if full_range else (codes - (16, 128, 128)) * 255 / (219, 224, 224)
    return (signal @ np.linalg.inv(encode).T).clip(0, 255)


@pytest.mark.parametrize(
    ("standard", "red", "blue", "full_range"),
    [("bt601", 0.299, 0.114, True), ("bt709", 0.2126, 0.0722, False), ("bt2020", 0.2627, 0.0593, False)],
)
def test_nv12_to_rgb(standard, red, blue, full_range):
    y, uv = data((2, 6, 38), "uint8"), data((2, 3, 19, 2), "uint8", 1)
    want, frame = to_rgb(y, uv, red, blue, full_range), np.concatenate([y, uv.reshape(2, 3, 38)], 1)
    got = ops.nv12_to_rgb(frame, standard=standard, full_range=full_range)
    assert got.dtype == "uint8"
    np.testing.assert_allclose(got, want, atol=0.501)
    odd = proved_reference(ops.nv12_to_rgb, y[:, :5, :37], uv, standard, full_range, "NCHW")
    same(nhwc(odd), got[:, :5, :37])
