"""The node cases that the onnx package generates, for each operator that ONNX defines too."""

import re
import warnings

import numpy as np
import onnx
import pytest
from onnx.backend.test.case.node import collect_testcases
from ops_kit import proved_reference

import kgen
from kgen import ops

#: What is not supported, as docs/operators.md lists it: a pattern for the names of the cases, and the feature.
UNSUPPORTED = {
    r"cast_.*(FNUZ|E8M0|FLOAT4|INT2|INT4)": "The `fnuz` and `e8m0` floats, and types below 8 bits",
    r"(de)?quantizelinear_(e4m3|e5m2|float4|u?int[24]$)": "8-bit floats",
    r"resize_tf_crop_and_resize": "tf_crop_and_resize",
    r"maxpool_with_argmax": "the Indices output",
    r"averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": "counting the overhang of ceil_mode",
    r"scatter_elements_(?!with_duplicate)": "reductions other than add",
}


def pairs(pads):
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :]))


def listed(array):
    return None if array is None else array.tolist()


def reshape(x, shape, allowzero=0):
    return ops.reshape, x, [n if n or allowzero else x.shape[axis] for axis, n in enumerate(shape.tolist())]


def split(x, sizes=None, axis=0, num_outputs=None, outputs=None):
    if sizes is None:
        return ops.split, x, [-(-x.shape[axis] // outputs) * n for n in range(1, outputs)], axis
    return ops.split, x, np.cumsum(sizes)[:-1].tolist(), axis


def pad(x, pads, value=None, axes=None, mode="constant"):
    """A negative pad of ONNX's is a slice."""
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = pairs(pads)
    cut, added = np.maximum(-widths, 0), np.maximum(widths, 0).tolist()
    starts, ends = cut[:, 0].tolist(), [-width or None for width in cut[:, 1].tolist()]
    if mode == "constant":
        return kgen.op(lambda x: ops.slice(ops.pad(x, added, mode, value[()] if value else 0), starts, ends)), x
    return kgen.op(lambda x: ops.pad(ops.slice(x, starts, ends), added, mode)), x


def col2im(x, size, block, dilations=1, pads=None, strides=1):
    return ops.fold, x, size.tolist(), block.tolist(), dilations, pairs(pads) if pads else 0, strides


def resize(x, roi=None, scales=None, sizes=None, axes=(0, 1, 2, 3), keep_aspect_ratio_policy=None, **attributes):
    given = dict(zip(axes, (scales if sizes is None else sizes).tolist()))
    target = {"scale_factor" if sizes is None else "size": (given[2], given[3])}
    if keep_aspect_ratio_policy:
        scale = {"not_larger": min, "not_smaller": max}[keep_aspect_ratio_policy](given[a] / x.shape[a] for a in axes)
        target = {"size": [int(scale * extent + 0.5) for extent in x.shape[2:]]}
    return kgen.op(lambda x: ops.resize(x, **target, **attributes)), x


def cast(x, to, saturate=1):
    dtype = onnx.helper.tensor_dtype_to_np_dtype(to)
    return ops.cast, x, dtype, bool(saturate) and dtype.name.startswith("float8")


def quantize(x, scale, zero_point=0, axis=1, block_size=None, output_dtype=None):
    dtype = output_dtype and onnx.helper.tensor_dtype_to_np_dtype(output_dtype)
    return ops.quantize, x, scale, zero_point, dtype, axis, block_size


def reduction(op):
    def call(x, axes=None, keepdims=1, noop_with_empty_axes=0):
        params = {"axis": listed(axes) or (() if noop_with_empty_axes else None), "keepdims": bool(keepdims)}
        if x.size == 0 and op in (ops.max, ops.min):
            params["initial"] = op is ops.min if x.dtype == bool else np.inf if op is ops.min else -np.inf
        return kgen.op(lambda x: op(x, **params)), x

    return call


def pooling(op):
    def call(x, kernel_shape, strides=None, pads=None, dilations=1, auto_pad=None, ceil_mode=0, count_include_pad=0):
        strides = strides or [1] * len(kernel_shape)
        if auto_pad in ("SAME_UPPER", "SAME_LOWER"):
            spans = (np.multiply(dilations, np.subtract(kernel_shape, 1)) + 1).tolist()
            totals = [max((-(-n // s) - 1) * s + k - n, 0) for n, k, s in zip(x.shape[2:], spans, strides)]
            halves = [[total // 2 for total in totals], [total - total // 2 for total in totals]]
            pads = [width for half in halves[:: 1 if auto_pad == "SAME_UPPER" else -1] for width in half]
        params = {"padding": pairs(pads) if pads else 0, "dilation": dilations, "ceil_mode": bool(ceil_mode)}
        params |= {"count_include_pad": bool(count_include_pad)} if op is ops.avg_pool else {}
        return kgen.op(lambda x: op(x, kernel_shape, strides, **params)), x

    return call


def place(op):
    return lambda x, axis=0, keepdims=1, select_last_index=0: (op, x, axis, keepdims, select_last_index)


def scan(op):
    def call(x, axis, exclusive=0, reverse=0):
        return kgen.op(lambda x: op(x, int(axis), x.dtype, exclusive=bool(exclusive), reverse=bool(reverse))), x

    return call


def grid_sample(x, grid, mode="linear", padding_mode="zeros", align_corners=0):
    return ops.grid_sample, x, grid, mode if mode == "nearest" else f"bi{mode}", padding_mode, align_corners


@kgen.op
def layer_norm(x, weight, bias, axis, epsilon):
    """With ONNX's two further outputs."""
    axes = tuple(range(axis % x.ndim, x.ndim))
    inverse = 1 / kgen.sqrt(ops.var(x, axis=axes, keepdims=True) + epsilon)
    return ops.layer_norm(x, x.shape[axis:], weight, bias, epsilon), ops.mean(x, axes, keepdims=True), inverse


@kgen.op
def train_batch_norm(x, weight, bias, mean, variance, epsilon, momentum):
    """ONNX returns the running statistics, and does not correct the variance of the batch."""
    new_mean, new_variance, count = mean.copy(), variance.copy(), x.shape[0] * x.shape[2] * x.shape[3]
    y = ops.batch_norm(x, new_mean, new_variance, weight, bias, True, 1 - momentum, epsilon)
    return y, new_mean, new_variance - (new_variance - momentum * variance) / count


def batch_norm(x, weight, bias, mean, variance, epsilon=1e-5, momentum=0.9, training_mode=0):
    if training_mode:
        return train_batch_norm, x, weight, bias, mean, variance, epsilon, momentum
    return ops.batch_norm, x, mean, variance, weight, bias, False, 0.1, epsilon


def plain(op):
    return lambda x: (op, x)


#: For each ONNX operator, a function from its inputs and attributes to the op and its arguments.
CALLS = {
    "Transpose": lambda x, perm=None: (ops.transpose, x, perm),
    "Reshape": reshape,
    "Squeeze": lambda x, axes: (ops.squeeze, x, axes.tolist()),
    "Unsqueeze": lambda x, axes: (ops.expand_dims, x, axes.tolist()),
    "Expand": lambda x, shape: (ops.broadcast_to, x, np.broadcast_shapes(x.shape, shape.tolist())),
    "Slice": lambda x, *bounds: (ops.slice, x, *map(listed, bounds)),
    "Tile": lambda x, repeats: (ops.tile, x, repeats.tolist()),
    "Concat": lambda *tensors, axis: (ops.concat, tensors, axis),
    "Split": split,
    "Pad": pad,
    "DepthToSpace": lambda x, blocksize, mode="DCR": (ops.depth_to_space, x, blocksize, mode),
    "SpaceToDepth": lambda x, blocksize, mode="DCR": (ops.space_to_depth, x, blocksize, mode),
    "Col2Im": col2im,
    "Resize": resize,
    "Upsample": lambda x, scales, mode: (ops.upsample, x, scales[2:].astype(int).tolist()),
    "Cast": cast,
    "QuantizeLinear": quantize,
    "DequantizeLinear": lambda q, s, zero=0, axis=1, block_size=None: (
        ops.dequantize,
        q,
        s,
        zero,
        None,
        axis,
        block_size,
    ),
    "Clip": lambda *inputs: (ops.clip, *inputs),
    "Relu": plain(ops.relu),
    "LeakyRelu": lambda x, alpha=0.01: (ops.leaky_relu, x, alpha),
    "PRelu": lambda x, slope: (ops.leaky_relu, x, slope),
    "Elu": lambda x, alpha=1.0: (ops.elu, x, alpha),
    "Sigmoid": plain(ops.sigmoid),
    "Tanh": plain(ops.tanh),
    "Swish": lambda x, alpha: (kgen.op(lambda x: ops.silu(alpha * x) / alpha), x),
    "Gelu": lambda x, approximate="none": (ops.gelu, x, approximate),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (ops.hardsigmoid, x, alpha, beta),
    "HardSwish": plain(ops.hardswish),
    "Softplus": plain(ops.softplus),
    "Mish": plain(ops.mish),
    **{f"Reduce{name}": reduction(getattr(ops, name.lower())) for name in ("Sum", "Prod", "Mean", "Max", "Min")},
    "ReduceLogSumExp": reduction(ops.logsumexp),
    "ArgMax": place(ops.argmax),
    "ArgMin": place(ops.argmin),
    "Softmax": lambda x, axis=-1: (ops.softmax, x, axis),
    "LogSoftmax": lambda x, axis=-1: (ops.log_softmax, x, axis),
    "MaxPool": pooling(ops.max_pool),
    "AveragePool": pooling(ops.avg_pool),
    "GlobalMaxPool": lambda x: (ops.max, x, tuple(range(2, x.ndim)), True),
    "GlobalAveragePool": lambda x: (ops.mean, x, tuple(range(2, x.ndim)), None, True),
    "GridSample": grid_sample,
    "LayerNormalization": lambda x, w, b, axis=-1, epsilon=1e-5: (layer_norm, x, w, b, axis, epsilon),
    "RMSNormalization": lambda x, w, axis=-1, epsilon=1e-5: (ops.rms_norm, x, x.shape[axis:], w, epsilon),
    "GroupNormalization": lambda x, w, b, num_groups, epsilon=1e-5: (ops.group_norm, x, num_groups, w, b, epsilon),
    "InstanceNormalization": lambda x, w, b, epsilon=1e-5: (ops.group_norm, x, x.shape[1], w, b, epsilon),
    "BatchNormalization": batch_norm,
    "Gather": lambda x, indices, axis=0: (ops.gather, x, indices, axis),
    "GatherElements": lambda x, indices, axis=0: (ops.take_along_axis, x, indices, axis),
    "OneHot": lambda i, n, v, axis=-1: (ops.one_hot, i.astype("int64"), int(n), axis, v.dtype, v[1], v[0]),
    "ScatterND": lambda x, indices, updates, reduction="none": (ops.scatter_nd, x, indices, updates, reduction),
    "CumSum": scan(ops.cumsum),
    "CumProd": scan(ops.cumprod),
    "ScatterElements": lambda x, indices, updates, axis, reduction: (ops.scatter_add, x, indices, updates, axis),
}


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings(action="ignore"):
        generated = collect_testcases(None)
    return [case for case in generated if len(case.model.graph.node) == 1 and "expanded" not in case.name]


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def call_of(node, inputs):
    given = iter(inputs)
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    attributes = {name: value.decode() if isinstance(value, bytes) else value for name, value in attributes.items()}
    attributes |= {"outputs": len(node.output)} if node.op_type == "Split" else {}
    return CALLS[node.op_type](*(as_array(next(given)) if name else None for name in node.input), **attributes)


@pytest.mark.parametrize("on_device", [False, True], ids=["reference", "device"])
@pytest.mark.parametrize("op_type", CALLS)
def test_node_cases(cases, op_type, on_device):
    """Every supported case through the reference, and the last of them on the device."""
    own = [case for case in cases if case.model.graph.node[0].op_type == op_type]
    if not own:
        pytest.skip(f"onnx {onnx.__version__} has no {op_type}")
    supported = [case for case in own if not any(re.match(f"test_{pattern}", case.name) for pattern in UNSUPPORTED)]
    assert supported
    for case in supported[-1:] if on_device else supported:
        for inputs, outputs in case.data_sets:
            op, *args = call_of(case.model.graph.node[0], inputs)
            results = op(*args) if on_device else proved_reference(op, *args)
            for got, want in zip(results if type(results) is tuple else [results], map(as_array, outputs), strict=True):
                assert (got.shape, got.dtype) == (want.shape, want.dtype), case.name
                np.testing.assert_allclose(
                    got.astype(float), want.astype(float), case.rtol, case.atol, err_msg=case.name
                )
