"""The core operators."""

from __future__ import annotations

import kgen
from benchmarks.case import Case, Input, fixed, permutation
from kgen import ops


def spread(zeros, x):
    out = zeros((2 * x.shape[0], 2 * x.shape[1]))
    out[::2, ::2] = x
    return out


def upsample_arrays(xp, x, axis):
    grown = (*x.shape[: axis + 1], 2, x.shape[axis + 1], 2, *x.shape[axis + 2 :])
    shape = (*x.shape[:axis], 2 * x.shape[axis], 2 * x.shape[axis + 1], *x.shape[axis + 2 :])
    if xp.__name__ == "numpy":
        return x.repeat(2, axis + 1).repeat(2, axis)
    return xp.broadcast_to(xp.expand_dims(x, (axis + 1, axis + 3)), grown).reshape(shape)


def upsample_torch(torch, x):
    return torch.nn.functional.interpolate(x, scale_factor=2)


def quantize_arrays(xp, x, scale):
    scaled = x / scale[:, None].astype("float32")
    return xp.clip(xp.rint(scaled, out=scaled), -127, 127, out=scaled).astype("int8")


def quantize_torch(torch, x, scale):
    return (x / scale[:, None].float()).round_().clamp_(-127, 127).to(torch.int8)


def concat_into(zeros, a, b):
    out = zeros((a.shape[0], a.shape[1] + b.shape[1], *a.shape[2:]))
    out[:, : a.shape[1]] = a
    out[:, a.shape[1] :, 2:-2, 2:-2] = b
    return out


def quantize(shape, dtype):
    inputs = (Input(shape, dtype), Input(shape[:1], dtype, 0.5, 2))
    return Case(f"quantize_symmetric {dtype}", inputs, ops.quantize_symmetric, quantize_arrays, quantize_torch)


CASES = [
    permutation("transpose float32", (4096, 8192), "float32", (1, 0)),
    permutation("transpose float32, odd", (4099, 8191), "float32", (1, 0)),
    permutation("transpose float16, odd", (8191, 8193), "float16", (1, 0)),
    permutation("transpose uint8", (8192, 16384), "uint8", (1, 0)),
    Case(
        "upsample NCHW float32",
        (Input((2, 64, 256, 256)),),
        ops.upsample,
        lambda xp, x: upsample_arrays(xp, x, 2),
        upsample_torch,
    ),
    Case(
        "upsample NHWC float16",
        (Input((4, 256, 256, 64), "float16"),),
        fixed(ops.upsample, layout="NHWC"),
        lambda xp, x: upsample_arrays(xp, x, 1),
        lambda torch, x: upsample_torch(torch, x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1),
    ),
    Case(
        "out[2y,2x]=in[y,x]",
        (Input((4096, 2048)),),
        kgen.op("out[2y,2x]=in[y,x]"),
        lambda xp, x: spread(lambda shape: xp.zeros(shape, x.dtype), x),
        lambda torch, x: spread(x.new_zeros, x),
    ),
    Case(
        "col2im",
        (Input((16, 12544, 128)),),
        fixed(ops.col2im, (112, 112)),
        lambda xp, x: xp.ascontiguousarray(x.swapaxes(1, 2)).reshape(-1, 128, 112, 112),
        lambda torch, x: x.transpose(1, 2).contiguous().view(-1, 128, 112, 112),
    ),
    quantize((4096, 8192), "float32"),
    quantize((8192, 8191), "float16"),
    Case(
        "depth_concat",
        (Input((8, 128, 112, 112)), Input((8, 128, 108, 108))),
        kgen.op(lambda a, b: ops.depth_concat([a, b]), name="depth_concat"),
        lambda xp, a, b: concat_into(lambda shape: xp.zeros(shape, a.dtype), a, b),
        lambda torch, a, b: torch.cat([a, torch.nn.functional.pad(b, (2, 2, 2, 2))], 1),
    ),
    Case(
        "edge pad",
        (Input((16, 128, 112, 112)),),
        fixed(ops.pad, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge"),
        lambda xp, x: xp.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge"),
        lambda torch, x: torch.nn.functional.pad(x, (1, 1, 1, 1), "replicate"),
    ),
]
