"""Arguments that make no sense raise an error that names them."""

import inspect

import numpy as np
import pytest

import kgen
from kgen import ops

X, U8, ROW = np.zeros((2, 4, 6, 6), "float32"), np.zeros((2, 4, 6, 6), "uint8"), np.zeros(3, "float32")
IDS = np.zeros(3, "int64")

# operator, positional arguments, keywords, the argument to blame
BAD = [
    ("transpose", [X, (0, 1)], {}, "axes"),
    ("transpose", [X, (0, 1, 1, 2)], {}, "axes"),
    ("matrix_transpose", [ROW], {}, "x"),
    ("moveaxis", [X, (0, 1), 2], {}, "destination"),
    ("swapaxes", [X, 0, 4], {}, "axis2"),
    ("reshape", [X, (5, -1)], {}, "shape"),
    ("squeeze", [X, 0], {}, "axis"),
    ("expand_dims", [X, 5], {}, "axis"),
    ("broadcast_to", [ROW, (3, 2)], {}, "shape"),
    ("slice", [X, [0], [1]], {"steps": 0}, "steps"),
    ("slice", [X, [0, 0], [1, 1, 1]], {}, "ends"),
    ("flip", [X, 1.5], {}, "axis"),
    ("roll", [X, (1, 2, 3), (0, 1)], {}, "shift"),
    ("rot90", [X, 1, (1, 1)], {}, "axes"),
    ("tile", [X, -1], {}, "reps"),
    ("repeat", [ROW, [1, 2]], {}, "repeats"),
    ("concat", [[]], {}, "tensors"),
    ("concat", [[X, X[:, :1]]], {}, "tensors"),
    ("concat", [[X, ROW]], {}, "tensors"),
    ("stack", [[X, X], 5], {}, "axis"),
    ("split", [X, 3], {}, "indices_or_sections"),
    ("depth_concat", [[X, U8]], {}, "tensors"),
    ("depth_concat", [[X, X[..., 1:]]], {}, "tensors"),
    ("pad", [X, -1], {}, "pad_width"),
    ("pad", [X, [(1, 1), (1, 1)]], {}, "pad_width"),
    ("pad", [X, 1, "mirror"], {}, "mode"),
    ("pad", [X[:0], 1, "edge"], {}, "mode"),
    *(("pad", [U8, 1], {"value": value}, "value") for value in (256, -1, 0.5, np.nan, np.int32(300), "0", 1j)),
    ("pad", [X, 1], {"value": 1j}, "value"),
    ("pad", [X.astype("float16"), 1], {"value": 100_000}, "value"),
    ("fill_border", [X, 4], {}, "border"),
    ("fill_border", [X, 3, "replicate"], {}, "border"),
    ("fill_border", [X, (1, 2)], {}, "border"),
    ("fill_border", [U8, 1], {"value": 300}, "value"),
    ("crop", [X, 4, 0, 3, 1], {}, "height"),
    ("crop", [X, 0, -1, 1, 1], {}, "left"),
    ("center_crop", [X, 7], {}, "size"),
    ("upsample", [X, 0], {}, "factor"),
    ("upsample", [X, 1.5], {}, "factor"),
    ("upsample", [X], {"layout": "CHWN"}, "layout"),
    ("upsample_zeros", [X, (1, 2, 3)], {}, "factor"),
    ("im2col", [X, 7], {}, "kernel"),
    ("im2col", [X, 3], {"stride": 0}, "stride"),
    ("im2col", [X, 3], {"padding": -1}, "padding"),
    ("unfold", [X, 3], {"dilation": 3}, "kernel_size"),
    ("col2im", [X[0], (2, 2)], {}, "size"),
    ("col2im", [X, (2, 3)], {"groups": 2}, "groups"),
    ("fold", [X[0], 9, (2, 3)], {}, "output_size"),
    ("fold", [X[0], 9, 2], {}, "kernel_size"),
    ("depth_to_space", [X, 3], {}, "block_size"),
    ("space_to_depth", [X, 2, "RCD"], {}, "mode"),
    ("pixel_shuffle", [X, 0], {}, "upscale_factor"),
    ("pixel_unshuffle", [X, 4], {}, "downscale_factor"),
    ("space_to_batch", [X, 4], {}, "block_size"),
    ("batch_to_space", [X, (1, 2), 4], {}, "crops"),
    ("channel_shuffle", [X, 3], {}, "groups"),
    ("to_blocked", [X, 0], {}, "block_size"),
    ("from_blocked", [X, 13], {}, "channels"),
    ("resize", [X], {}, "size"),
    ("resize", [X[:, :, :0], 3], {}, "size"),
    ("resize", [X], {"scale_factor": 0.0}, "scale_factor"),
    ("resize", [X, 3], {"mode": "spline"}, "mode"),
    ("resize", [X, 3], {"nearest_mode": "even"}, "nearest_mode"),
    ("normalize", [X, (1, 2, 3), 1], {}, "mean"),
    ("normalize", [X, 0, ROW], {}, "std"),
    ("normalize", [X, 0, 1], {"dtype": "int8"}, "dtype"),
    ("swap_channels", [X, (0, 4)], {}, "order"),
    ("nv12_to_rgb", [X], {}, "y"),
    ("nv12_to_rgb", [U8, U8], {}, "uv"),
    ("nv12_to_rgb", [U8], {"standard": "pal"}, "standard"),
    ("cast", [X, "float8"], {}, "dtype"),
    ("quantize", [X, ROW], {}, "scale"),
    ("quantize", [X, 1.0, 300], {}, "zero_point"),
    ("quantize", [X, 1.0, 0, "float32"], {}, "dtype"),
    ("dequantize", [X, 1.0], {}, "q"),
    ("requantize", [U8, 1.0, 0, ROW], {}, "new_scale"),
    ("symmetric_scale", [X[..., :0]], {}, "x"),
    ("quantize_symmetric", [X, ROW], {}, "scale"),
    ("dequantize_accumulator", [U8, 1.0, ROW], {}, "column_scale"),
    ("to_fixed", [X, 8, "int8"], {}, "frac_bits"),
    ("to_fixed", [X, 2, "uint8"], {}, "dtype"),
    ("pack_int4", [X], {}, "x"),
    ("unpack_int4", [U8], {"count": 13}, "count"),
    ("gelu", [X, "fast"], {}, "approximate"),
    ("leaky_relu", [X, "steep"], {}, "negative_slope"),
    ("sum", [X, (0, -4)], {}, "axis"),
    ("mean", [X], {"dtype": "int32"}, "dtype"),
    ("max", [X[:0], 0], {}, "axis"),
    ("argmin", [X[:0]], {}, "axis"),
    ("var", [X, 4], {}, "dim"),
    ("var", [X], {"unbiased": True, "correction": 2}, "correction"),
    ("var", [X], {"dim": 1, "keepdims": True}, "keepdims"),
    ("std", [X], {"ddof": "one"}, "ddof"),
    ("logsumexp", [X], {"axis": (0, 0)}, "axis"),
    ("softmax", [X, 4], {}, "axis"),
    ("max_pool", [X, 7], {}, "kernel_size"),
    ("max_pool", [X, ()], {}, "kernel_size"),
    ("avg_pool", [X, 2], {"padding": 2}, "padding"),
    ("take", [X, ROW], {}, "indices"),
    ("gather", [X, 0, IDS], {}, "input"),
    ("gather", [ROW, 1, IDS], {}, "dim"),
    ("interpolate", [X, 3], {"mode": "linear"}, "mode"),
    ("resize", [X, 3], {"antialias": True}, "antialias"),
    ("resize", [X, 3], {"mode": "cubic", "cubic_coeff_a": 2}, "cubic_coeff_a"),
    ("layer_norm", [X, (4, 6)], {}, "normalized_shape"),
    ("rms_norm", [X, 6, ROW], {}, "weight"),
    ("group_norm", [X, 3], {}, "num_groups"),
    ("batch_norm", [X, None, None], {}, "running_mean"),
    ("batch_norm", [ROW[None], None, None], {"training": True}, "training"),
    ("batch_norm", [X[:, :3], ROW, IDS], {"training": True}, "running_var"),
    ("grid_sample", [X, X], {}, "grid"),
    ("grid_sample", [X, X[..., :2]], {"padding_mode": "wrap"}, "padding_mode"),
    ("warp_affine", [X, np.eye(3)], {}, "matrix"),
    ("warp_affine", [U8, np.eye(3)[:2]], {"value": 300}, "value"),
    ("adaptive_avg_pool2d", [X, (1, 2, 3)], {}, "output_size"),
    ("prelu", [X, ROW], {}, "weight"),
    ("avg_pool2d", [X, 2], {"divisor_override": 0}, "divisor_override"),
    ("take_along_axis", [X, IDS], {}, "indices"),
    ("embedding", [IDS, ROW], {}, "weight"),
    ("one_hot", [IDS, -2], {}, "num_classes"),
    ("scatter_add", [ROW, IDS, ROW[:2]], {}, "updates"),
]


@pytest.mark.parametrize(("name", "args", "keywords", "blamed"), BAD, ids=[f"{row[0]}-{row[3]}" for row in BAD])
def test_the_error_names_the_argument(name, args, keywords, blamed):
    with pytest.raises(kgen.Error, match=f"`{blamed}`"):
        getattr(ops, name)(*args, **keywords)


@pytest.mark.parametrize("name", ops.__all__)
@pytest.mark.parametrize("junk", [None, "text"])
def test_junk_in_place_of_every_required_argument_is_a_kgen_error(name, junk):
    op = getattr(ops, name)
    required = [p for p in inspect.signature(op).parameters.values() if p.default is p.empty]
    with pytest.raises(kgen.Error):
        op.reference(*[junk] * len(required))
