"""Every core operator and a fused pipeline: how each is exported, the shapes that it runs on, and it in NumPy."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

import kgen
from kgen import ops

#: With rows that are longer than a vector, narrower, as long, of one element, and empty.
IMAGES = [[(2, 3, 5, 37)], [(1, 2, 4, 3)], [(1, 17, 18, 16)], [(1, 1, 1, 1)], [(0, 2, 3, 3)], [(1, 2, 33, 70)]]
ROOMY = [shapes for shapes in IMAGES if min(shapes[0][2:]) > 2]
ROWS = [[shape, shape[:-1]] for (shape,) in IMAGES]
MEAN = np.float32([123.7, 116.3, 103.5])


@dataclass
class Exported:
    op: kgen.Op
    numpy: Callable
    shapes: list
    #: Each has a type for the inputs, or one for each, and a vector size.
    builds: list
    inputs: tuple = ()
    params: dict = field(default_factory=dict)
    #: C code that sets its sizes and scalars from `numbers`, and those for given shapes.
    set_up: str = ""
    numbers: Callable = lambda *shapes: (0, 0)
    in_place: bool = False


@kgen.op
def prepare(image, gain):
    planes = ops.transpose(image, (0, 3, 1, 2)).astype("float32")
    normalised = ((planes - kgen.constant(MEAN)[:, None, None]) * (1 / gain)).astype("float16")
    return ops.pad(normalised, ((0, 0), (0, 0), (1, 1), (2, 2)))


def prepared(image, gain=57.3):
    normalised = (image.astype("float32") - MEAN) * np.float32(1 / gain)
    return np.pad(normalised.astype("float16").transpose(0, 3, 1, 2), ((0, 0), (0, 0), (1, 1), (2, 2)))


def patches(x):
    windows = sliding_window_view(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), (3, 3), (2, 3))[:, :, ::2, ::2]
    n, c, h, w = windows.shape[:4]
    rows = windows.transpose(0, 2, 3, 1, 4, 5).reshape(n, h * w, 9 * c)
    return np.concatenate([rows, np.ones((n, h * w, 1), x.dtype)], -1)


def centred(*parts):
    h, w = (max(part.shape[axis] for part in parts) for axis in (2, 3))
    borders = [((0, 0), (0, 0), [(h - part.shape[2]) // 2] * 2, [(w - part.shape[3]) // 2] * 2) for part in parts]
    return np.concatenate(list(map(np.pad, parts, borders)), 1)


def replicated(x):
    return np.pad(x[:, :, 1:-1, 1:-1], ((0, 0), (0, 0), (1, 1), (1, 1)), "edge")


def quantized(x, scale):
    with np.errstate(all="ignore"):
        steps = x.astype(np.promote_types(x.dtype, "float32")) / scale[..., None]
        return np.nan_to_num(np.clip(np.rint(steps), -127, 127)).astype("int8")


def fixed(x):
    scaled = x.astype("float64") * 8
    return np.clip(np.trunc(scaled + np.copysign(0.5, scaled)), -128, 127).astype("int8")


def sides(pixels):
    return next((h, pixels // h) for h in (5, 3, 1) if pixels % h == 0)


def padded(mode, *builds):
    widths = ((0, 0), (0, 0), (1, 2), (5, 3))
    params = {"pad_width": widths, "mode": mode}
    return Exported(ops.pad, lambda x: np.pad(x, widths, mode), IMAGES, list(builds), params=params)


CASES = {
    "upsample": Exported(
        ops.upsample, lambda x: x.repeat(2, 2).repeat(2, 3), IMAGES, [("float32", 16), ("uint8", 3), ("float64", 1)]
    ),
    "transpose": Exported(
        ops.transpose, lambda x: x.transpose(0, 2, 3, 1), IMAGES, [("bfloat16", 8)], params={"axes": (0, 2, 3, 1)}
    ),
    "matrix_transpose": Exported(ops.matrix_transpose, lambda x: x.swapaxes(2, 3), IMAGES, [("int32", 4)]),
    "col2im": Exported(
        ops.col2im,
        lambda x: x.swapaxes(1, 2).reshape(len(x), x.shape[2], *sides(x.shape[1])),
        [[(2, 35, 20)], [(1, 1, 1)], [(1, 57, 3)]],
        [("float16", 4)],
        inputs=("NxPxC",),
        params={"size": (kgen.Size("H"), kgen.Size("W"))},
        set_up="(args.size_H = (int64_t)numbers[0], args.size_W = (int64_t)numbers[1])",
        numbers=lambda shape: sides(shape[1]),
    ),
    "im2col": Exported(
        ops.im2col, patches, IMAGES, [("float16", 2)], params={"kernel": 3, "stride": 2, "padding": 1, "bias": True}
    ),
    "quantize_symmetric": Exported(ops.quantize_symmetric, quantized, ROWS, [("float32", 8), ("float16", 16)]),
    "symmetric_scale": Exported(
        ops.symmetric_scale, lambda x: abs(x).max(-1) / np.float32(127), IMAGES, [("float32", 8)], ("NxCxHxW:float32",)
    ),
    "dequantize_symmetric": Exported(
        ops.dequantize_symmetric,
        lambda q, scale: q.astype(scale.dtype) * scale[..., None],
        ROWS,
        [(("int8", "float16"), 4)],
        inputs=("NxCxHxW:int8", "NxCxH"),
    ),
    "depth_concat": Exported(
        ops.depth_concat,
        centred,
        [
            [(2, 3, 8, 40), (2, 1, 4, 36)],
            [(1, 1, 3, 3), (1, 2, 5, 1)],
            [(1, 0, 3, 3), (1, 2, 3, 3)],
            [(1, 2, 9, 9)] * 2,
        ],
        [("uint16", 8)],
    ),
    "fill_border": Exported(
        ops.fill_border, replicated, ROOMY, [("int64", 4)], params={"border": 1, "mode": "replicate"}, in_place=True
    ),
    "pad": padded("constant", ("bool", 16)),
    "pad_reflect": padded("reflect", ("int16", 4)),
    "to_fixed": Exported(
        ops.to_fixed, fixed, IMAGES, [("float32", 4)], ("NxCxHxW:float32",), {"frac_bits": 3, "dtype": "int8"}
    ),
    "from_fixed": Exported(
        ops.from_fixed, lambda q: q / np.float32(8), IMAGES, [("int16", 2)], params={"frac_bits": 3}
    ),
    "prepare": Exported(
        prepare,
        prepared,
        [[(2, 5, 40, 3)], [(1, 1, 1, 3)], [(1, 3, 8, 3)], [(1, 0, 4, 3)]],
        [("uint8", 8)],
        inputs=("NxHxWx3:uint8",),
        params={"gain": 1.0},
        set_up="args.scalar_gain = numbers[0]",
        numbers=lambda shape: (57.3, 0),
    ),
}
