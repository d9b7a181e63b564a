"""Kernels from models and image pipelines, written from `mean`, `sum` and arithmetic. PyTorch is their peer."""

from __future__ import annotations

from dataclasses import replace

import kgen
from benchmarks.case import Case, Input, fixed
from kgen import ops

EPSILON, GROUPS, SEGMENTS, POINTS = 1e-5, 32, 100_000, 1_000_000
BINOMIAL = (1, 4, 6, 4, 1)
TOLERANCE = {"float16": 4e-3, "float32": 1e-4}


@kgen.op
def add_rms_norm(x, residual, weight):
    total = x + residual
    v = total.astype("float32")
    return (v / kgen.sqrt(ops.mean(v * v, -1, keepdims=True) + EPSILON) * weight).astype(x.dtype), total


def add_rms_norm_torch(torch, x, residual, weight):
    total = x + residual
    return torch.nn.functional.rms_norm(total, weight.shape, weight, EPSILON), total


def standardised(x, axes):
    v = x.astype("float32")
    centred = v - ops.mean(v, axes, keepdims=True)
    return centred / kgen.sqrt(ops.mean(centred * centred, axes, keepdims=True) + EPSILON)


@kgen.op
def layer_norm(x, weight, bias):
    return (standardised(x, -1) * weight + bias).astype(x.dtype)


@kgen.op
def group_norm(x, weight, bias):
    groups = standardised(x.reshape(x.shape[0], GROUPS, -1), -1).reshape(x.shape)
    return (groups * weight.reshape(-1, 1, 1) + bias.reshape(-1, 1, 1)).astype(x.dtype)


@kgen.op
def batch_norm(x, weight, bias):
    return (standardised(x, (0, 2, 3)) * weight.reshape(-1, 1, 1) + bias.reshape(-1, 1, 1)).astype(x.dtype)


@kgen.op
def batch_statistics(x):
    mean = ops.mean(x, (0, 2, 3))
    return ops.mean(x * x, (0, 2, 3)) - mean * mean, mean


@kgen.op
def logsumexp(x):
    v = x.astype("float32")
    top = ops.max(v, -1, keepdims=True)
    return (top + kgen.log(ops.sum(kgen.exp(v - top), -1, keepdims=True))).astype(x.dtype)


@kgen.op
def rope(x, cos, sin):
    half = x.shape[-1] // 2
    return x * cos + ops.concat([-x[..., half:], x[..., :half]], -1) * sin


def rope_torch(torch, x, cos, sin):
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat([-second, first], -1) * sin


@kgen.op
def swiglu(x):
    half = x.shape[-1] // 2
    return ops.silu(x[:, :half]) * x[:, half:]


def swiglu_torch(torch, x):
    gate, up = x.chunk(2, -1)
    return torch.nn.functional.silu(gate) * up


@kgen.op
def dequantize_int4(packed, scale):
    nibbles = ops.stack([packed & 15, packed >> 4], -1).reshape(*scale.shape, -1)
    return ((nibbles.astype("float16") - 8) * scale.reshape(*scale.shape, 1)).reshape(scale.shape[0], -1)


def dequantize_int4_torch(torch, packed, scale):
    nibbles = torch.stack([packed & 15, packed >> 4], -1).reshape(*scale.shape, -1)
    return ((nibbles.half() - 8) * scale[..., None]).flatten(1)


@kgen.op
def quantize_tokens(x):
    v = x.astype("float32")
    scale = ops.max(abs(v), -1, keepdims=True) / 127
    return kgen.saturate(kgen.rint(v / scale), "int8"), scale


def quantize_tokens_torch(torch, x):
    scale = x.abs().amax(-1, keepdim=True).float() / 127
    return (x / scale).round().clamp(-128, 127).to(torch.int8), scale


@kgen.op
def add_at(ids, values, count):
    i, out = kgen.indices("i"), kgen.tensor((count, *values.shape[1:]))
    out[ids[i], ...] += values[i, ...]
    return out


def sums_at(name, shape, count):
    """Values of this shape, whose rows are added at random among `count` rows."""

    def peer(torch, ids, values):
        return values.new_zeros((count, *shape[1:])).index_add_(0, ids, values)

    inputs = [Input(shape[:1], "int64", 0, count), activations(shape, "float32")]
    return replace(case(name, inputs, fixed(add_at, count), peer), scatters_floats=True)


@kgen.op
def warp(images, grid):
    """Bilinear samples at positions from -1 to 1, as `grid_sample` with `align_corners`."""
    n, c, y, x = kgen.indices("n c y x")
    corners, weights = [], []
    for part, size in enumerate((images.shape[3], images.shape[2])):
        at = (grid[n, y, x, part] + 1) * ((size - 1) / 2)
        corners.append(kgen.clip(kgen.floor(at).astype("int32"), 0, size - 2))
        weights.append(at - corners[-1].astype("float32"))
    (left, top), (across, down), out = corners, weights, kgen.tensor()
    rows = [images[n, c, row, left] * (1 - across) + images[n, c, row, left + 1] * across for row in (top, top + 1)]
    out[n, c, y, x] = rows[0] * (1 - down) + rows[1] * down
    return out


def blurred(x):
    """A 5x5 binomial window, in units of 1/256, for tensors of either library."""
    height, width = x.shape[1] - 4, x.shape[2] - 4
    rows = sum(weight * x[:, :, k : k + width] for k, weight in enumerate(BINOMIAL))
    return (sum(weight * rows[:, k : k + height] for k, weight in enumerate(BINOMIAL)) + 128) >> 8


def laplacian(u):
    mid = slice(1, -1)
    around = u[:-2, mid, mid] + u[2:, mid, mid] + u[mid, :-2, mid] + u[mid, 2:, mid] + u[mid, mid, :-2]
    return around + u[mid, mid, 2:] - 6 * u[mid, mid, mid]


@kgen.op
def depthwise(x, weight):
    (n, c, y, w), (ky, kx), out = kgen.indices(x.shape), kgen.indices(ky=3, kx=3), kgen.tensor()
    out[n, c, y, w] += ops.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)))[n, c, y + ky, w + kx] * weight[c, 0, ky, kx]
    return out


def activations(shape, dtype="float16", spread=4):
    return Input(shape, dtype, -spread, spread)


def weights(shape, dtype="float16"):
    return Input(shape, dtype, -1, 1, scales=False)


def case(name, inputs, op, peer, tolerance=None):
    tolerance = TOLERANCE[inputs[-1].dtype] if tolerance is None else tolerance
    return Case(name, tuple(inputs), op, None, peer, tolerance)


def affine(name, shape, dtype, op, peer):
    return case(name, [activations(shape, dtype), *[weights(shape[1:2], dtype)] * 2], op, peer)


def layer_norm_torch(torch, x, weight, bias):
    return torch.nn.functional.layer_norm(x, weight.shape, weight, bias, EPSILON)


def softmax(name, logits):
    return case(name, [logits], ops.softmax, lambda torch, x: x.softmax(-1))


def log_total(name, logits):
    return case(name, [logits], logsumexp, lambda torch, x: x.logsumexp(-1, keepdim=True))


CASES = [
    case(
        "residual add, RMS norm",
        [*[activations((1024, 4096))] * 2, weights((4096,))],
        add_rms_norm,
        add_rms_norm_torch,
    ),
    affine("layer norm float16", (1024, 5120), "float16", layer_norm, layer_norm_torch),
    affine("layer norm float32", (4096, 768), "float32", layer_norm, layer_norm_torch),
    affine(
        "group norm",
        (2, 320, 64, 64),
        "float16",
        group_norm,
        lambda torch, x, weight, bias: torch.nn.functional.group_norm(x, GROUPS, weight, bias, EPSILON),
    ),
    affine(
        "batch norm",
        (8, 256, 56, 56),
        "float32",
        batch_norm,
        lambda torch, x, weight, bias: torch.nn.functional.batch_norm(x, None, None, weight, bias, True, 0, EPSILON),
    ),
    case(
        "batch statistics",
        [Input((8, 256, 56, 56), low=-2, high=4)],
        batch_statistics,
        lambda torch, x: torch.var_mean(x, (0, 2, 3), correction=0),
    ),
    softmax("softmax, attention", activations((4, 1024, 1024))),
    softmax("softmax, vocabulary", activations((16, 128256), "float32")),
    softmax("softmax, spread logits", activations((1024, 4096), "float32", 300)),
    log_total("logsumexp, attention", activations((4, 1024, 1024))),
    log_total("logsumexp, vocabulary", activations((16, 50257), "float32")),
    case("argmax", [activations((64, 32000), "float32")], fixed(ops.argmax, -1), lambda torch, x: x.argmax(-1), 0),
    case("RoPE", [activations((1, 2048, 32, 128)), *[weights((2048, 1, 128))] * 2], rope, rope_torch),
    case("SwiGLU", [activations((256, 2 * 11008))], swiglu, swiglu_torch),
    case("GELU", [activations((1024, 3072))], ops.gelu, lambda torch, x: torch.nn.functional.gelu(x)),
    case(
        "int4 dequantization",
        [Input((1024, 2048), "uint8"), activations((1024, 32))],
        dequantize_int4,
        dequantize_int4_torch,
    ),
    case(
        "table dequantization",
        [weights((256,), "float32"), Input((1024, 4096), "uint8")],
        kgen.op("out[i, j] = table[q[i, j]]"),
        lambda torch, table, q: table[q.int()],
        0,
    ),
    # A quotient that is rounded differently moves a value by one step of 127.
    case("per-token quantization", [activations((1024, 4096))], quantize_tokens, quantize_tokens_torch, 0.01),
    case(
        "embedding float16",
        [Input((2048,), "int64", 0, 32000), weights((32000, 4096))],
        ops.embedding,
        lambda torch, ids, table: torch.nn.functional.embedding(ids, table),
        0,
    ),
    sums_at("segment sums", (65536, 64), SEGMENTS),
    case(
        "histogram",
        [Input((1 << 22,), "uint8")],
        kgen.op("out: int64[256]; out[in[i]] += 1"),
        lambda torch, x: torch.bincount(x, minlength=256),
        0,
    ),
    sums_at("scatter of points", (1 << 20,), POINTS),
    case(
        "bilinear warp",
        [activations((2, 3, 720, 1280), "float32"), activations((2, 720, 1280, 2), "float32", 1)],
        warp,
        lambda torch, images, grid: torch.nn.functional.grid_sample(images, grid, align_corners=True),
        1e-3,
    ),
    case(
        "5x5 blur of bytes",
        [Input((2, 1080, 1920, 3), "uint8")],
        kgen.op(lambda x: blurred(x.astype("int32")).astype("uint8"), name="blur"),
        lambda torch, x: blurred(x.int()).to(torch.uint8),
        0,
    ),
    case("3-D stencil", [activations((32, 384, 384), "float32")], kgen.op(laplacian), lambda torch, u: laplacian(u)),
    case(
        "depthwise 3x3",
        [activations((8, 144, 56, 56), "float32"), weights((144, 1, 3, 3), "float32")],
        depthwise,
        lambda torch, x, weight: torch.nn.functional.conv2d(x, weight, padding=1, groups=144),
        2e-3,
    ),
]
