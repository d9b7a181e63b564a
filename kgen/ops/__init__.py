"""The operator library. Every operator is written in the public Python form, and fuses when called inside an op."""

from kgen.ops.activations import (
    clip,
    elu,
    gelu,
    hardsigmoid,
    hardswish,
    leaky_relu,
    mish,
    prelu,
    relu,
    relu6,
    sigmoid,
    silu,
    softplus,
    tanh,
)
from kgen.ops.adaptive_pooling import (
    adaptive_avg_pool1d,
    adaptive_avg_pool2d,
    adaptive_avg_pool3d,
    adaptive_max_pool1d,
    adaptive_max_pool2d,
    adaptive_max_pool3d,
)
from kgen.ops.axes import broadcast_to, expand_dims, matrix_transpose, moveaxis, reshape, squeeze, swapaxes, transpose
from kgen.ops.blocks import (
    batch_to_space,
    channel_shuffle,
    depth_to_space,
    from_blocked,
    pixel_shuffle,
    pixel_unshuffle,
    space_to_batch,
    space_to_depth,
    to_blocked,
)
from kgen.ops.borders import center_crop, crop, fill_border, pad
from kgen.ops.color import normalize, nv12_to_rgb, swap_channels
from kgen.ops.conversion import cast, dequantize, pack_int4, quantize, requantize, unpack_int4
from kgen.ops.indexing import embedding, gather, one_hot, scatter_add, take, take_along_axis
from kgen.ops.interpolation import interpolate
from kgen.ops.joining import concat, depth_concat, split, stack
from kgen.ops.norms import batch_norm, group_norm, layer_norm, rms_norm
from kgen.ops.ordering import flip, repeat, roll, rot90, slice, tile
from kgen.ops.patches import col2im, fold, im2col, unfold
from kgen.ops.pooling import avg_pool, avg_pool2d, max_pool, max_pool2d
from kgen.ops.reductions import argmax, argmin, log_softmax, max, mean, min, prod, softmax, sum
from kgen.ops.resizing import resize
from kgen.ops.sampling import grid_sample, warp_affine
from kgen.ops.scans import cummax, cummin, cumprod, cumsum, integral_image
from kgen.ops.scatters import scatter_nd
from kgen.ops.statistics import logsumexp, std, var
from kgen.ops.symmetric import (
    dequantize_accumulator,
    dequantize_symmetric,
    from_fixed,
    quantize_dynamic,
    quantize_symmetric,
    symmetric_scale,
    to_fixed,
)
from kgen.ops.upsampling import upsample, upsample_zeros

concatenate = concat

__all__ = [
    "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "adaptive_max_pool1d", "adaptive_max_pool2d",
    "adaptive_max_pool3d", "argmax", "argmin", "avg_pool", "avg_pool2d", "batch_norm", "batch_to_space",
    "broadcast_to", "cast", "center_crop", "channel_shuffle", "clip", "col2im", "concat", "concatenate", "crop",
    "cummax", "cummin", "cumprod", "cumsum", "depth_concat", "depth_to_space", "dequantize", "dequantize_accumulator",
    "dequantize_symmetric", "elu", "embedding", "expand_dims", "fill_border", "flip", "fold", "from_blocked",
    "from_fixed", "gather", "gelu", "grid_sample", "group_norm", "hardsigmoid", "hardswish", "im2col",
    "integral_image", "interpolate", "layer_norm", "leaky_relu", "log_softmax", "logsumexp", "matrix_transpose",
    "max", "max_pool", "max_pool2d", "mean", "min", "mish", "moveaxis", "normalize", "nv12_to_rgb", "one_hot",
    "pack_int4", "pad", "pixel_shuffle", "pixel_unshuffle", "prelu", "prod", "quantize", "quantize_dynamic",
    "quantize_symmetric", "relu", "relu6", "repeat", "requantize", "reshape", "resize", "rms_norm", "roll", "rot90",
    "scatter_add", "scatter_nd", "sigmoid", "silu", "slice", "softmax", "softplus", "space_to_batch",
    "space_to_depth", "split", "squeeze", "stack", "std", "sum", "swap_channels", "swapaxes", "symmetric_scale",
    "take", "take_along_axis", "tanh", "tile", "to_blocked", "to_fixed", "transpose", "unfold", "unpack_int4",
    "upsample", "upsample_zeros", "var", "warp_affine",
]  # fmt: skip
