"""Operators that reorder, cut and join, against NumPy."""

import numpy as np
import pytest
from ops_kit import IMAGES, Case, data, each, nhwc, over, proved_reference, same

import kgen
from kgen import ops

MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def sliced(x, starts, ends, axes=None, steps=None):
    key = [slice(None)] * x.ndim
    for axis, *bounds in zip(axes or range(len(starts)), starts, ends, steps or [1] * len(starts)):
        key[axis] = slice(*bounds)
    return x[tuple(key)]


def padded(x, pad_width, mode="constant", value=0):
    return np.pad(x, pad_width, mode, **({"constant_values": value} if mode == "constant" else {}))


def three(x):
    return ([x, data(x.shape, x.dtype, 1), x],)


def depth_joined(tensors):
    gaps = [[(full - own) // 2 for full, own in zip(tensors[0].shape[2:], x.shape[2:])] for x in tensors]
    return np.concatenate([np.pad(x, [(0, 0), (0, 0), (h, h), (w, w)]) for x, (h, w) in zip(tensors, gaps)], 1)


CASES = [
    Case("transpose", np.transpose, over("axes", None, (0, 1, 2, 3), (0, -1, 1, 2), [0, 2, 3, 1])),
    Case("matrix_transpose", np.matrix_transpose, [{}], ((3, 17, 33), (1, 1), (0, 2))),
    Case("moveaxis", np.moveaxis, [{"source": 1, "destination": -1}, {"source": (0, 3), "destination": (2, 0)}]),
    Case("swapaxes", np.swapaxes, [{"axis1": 0, "axis2": -2}]),
    Case("reshape", lambda x, shape: x.reshape(shape), over("shape", (-1, 3, 2), -1), ((3, 2, 7), (6, 1), (0, 6))),
    Case("squeeze", np.squeeze, over("axis", None, 0, (0, -2)), ((1, 5, 1, 3), (1, 1, 1), (1, 1, 0))),
    Case("expand_dims", np.expand_dims, over("axis", 0, (-1, 0)), (*IMAGES, ())),
    Case("broadcast_to", np.broadcast_to, over("shape", (2, 3, 19), (0, 3, 19)), ((3, 1), (19,), ())),
    Case("flip", np.flip, over("axis", None, -1, (1, 2))),
    Case("rot90", lambda x, k: np.rot90(x, k), over("k", 1, 0, 2, -1)),
    Case("rot90", np.rot90, [{"k": 3, "axes": (-1, -2)}]),
    Case("tile", np.tile, over("reps", 2, 0, (2, 1, 1, 2, 3), (3, 2)), (*IMAGES, ())),
    Case("repeat", np.repeat, [{"repeats": 3, "axis": -1}, {"repeats": 0, "axis": 1}, {"repeats": 2}]),
    Case("repeat", np.repeat, [{"repeats": [2, 0, 3], "axis": 0}], ((3, 19), (3,), (3, 0))),
    Case(
        "roll",
        np.roll,
        [
            {"shift": 5},
            {"shift": 1, "axis": (2, 3)},
            {"shift": (1, 3), "axis": -1},
            {"shift": (-40, 2), "axis": (3, 1)},
        ],
    ),
    Case(
        "slice",
        sliced,
        [
            {"starts": [0, 1], "ends": [None, 99]},
            {"starts": [5], "ends": [2], "axes": [2]},
            {"starts": [-2, 1], "ends": [None, -1], "axes": [-1, 2], "steps": [-3, 2]},
        ],
    ),
    Case("concat", np.concatenate, over("axis", 1, None, 0, -1), arguments=three),
    Case("stack", np.stack, over("axis", 0, -1), (*IMAGES, ()), arguments=three),
    Case("split", lambda x, **p: np.split(x, **p), over("indices_or_sections", 3, 1, [2, 2, -1, 99]), ((9, 5), (0, 2))),
    Case("pad", padded, [{"pad_width": 1, "value": 1}, {"pad_width": 0}, {"pad_width": (0, 2)}]),
    Case("pad", padded, [{"pad_width": [(0, 1), (3, 2)], "mode": mode} for mode in MODES[1:]], ((5, 19), (1, 1))),
]


@each(CASES)
def test_agrees_with_numpy(run):
    run()


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("extent", [1, 2, 3, 5])
def test_pad_at_any_width(mode, extent):
    x = np.arange(1, extent + 1)
    for width in [(0, 1), (extent - 1, 0), (extent, extent), (extent + 1, 0), (3 * extent + 1, 4 * extent)]:
        same(proved_reference(ops.pad, x, width, mode), np.pad(x, width, mode))


@pytest.mark.parametrize("pad_width", [2, (1,), (1, 2), ((1, 2),), ((1,), (2,)), [[0, 1], [2, 3]]], ids=str)
def test_pad_width_broadcasts_as_in_numpy(pad_width):
    x = data((2, 3))
    same(ops.pad.reference(x, pad_width), np.pad(x, pad_width))


def test_a_new_pad_value_builds_nothing():
    x = data((3, 19), "float64")
    pad = kgen.op(lambda x, value: ops.pad(x, 1, value=value))
    pad(x, 0.5)
    builds = kgen.cache_info().builds
    same(pad(x, 0.1), np.pad(x, 1, constant_values=0.1))
    assert kgen.cache_info().builds == builds


def test_concat_promotes_and_takes_empty_parts():
    parts = [data((2, 3), "uint8"), data((0, 3), "int8"), data((4, 3), "int16")]
    same(ops.concatenate(parts), np.concatenate(parts))


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
def test_depth_concat_centres_smaller_images_in_one_launch(layout):
    parts = [data(shape, "int16") for shape in [(2, 2, 7, 20), (2, 1, 3, 18), (2, 0, 7, 20), (2, 3, 1, 0)]]
    arrange = (lambda x: nhwc(x).copy()) if layout == "NHWC" else np.asarray
    given = [arrange(part) for part in parts]
    same(ops.depth_concat(given, layout), arrange(depth_joined(parts)))
    assert len(ops.depth_concat.lower(given, layout, target="cpu").launches) == 1


@pytest.mark.parametrize("layout", ["NCHW", "NHWC"])
@pytest.mark.parametrize(("mode", "numpy_mode"), [("constant", "constant"), ("replicate", "edge")])
def test_fill_border(mode, numpy_mode, layout):
    arrange = nhwc if layout == "NHWC" else np.asarray
    for top, right, bottom, left in [(0, 0, 0, 0), (0, 1, 0, 0), (6, 0, 0, 18), (1, 2, 3, 4)]:
        x = data((2, 3, 7, 19), "int16")
        interior = x[..., top : 7 - bottom, left : 19 - right]
        want = arrange(padded(interior, [(0, 0), (0, 0), (top, bottom), (left, right)], numpy_mode, -7))
        x, params = arrange(x).copy(), ((top, right, bottom, left), mode, -7, layout)
        same(proved_reference(ops.fill_border, x, *params), want)
    assert ops.fill_border(x, *params) is x
    same(x, want)


def test_fill_border_plans_a_block_without_its_vector_axis():
    assert ops.fill_border.lower(kgen.Spec((1, 2, 9, 20), "float32"), 1, target="cpu").launches


MOVES = {
    "transpose": ops.transpose,
    "pad": lambda x: ops.pad(x, 1),
    "reflect": lambda x: ops.pad(x, 1, "reflect"),
    "fill_border": lambda x: ops.fill_border(x, 1),
    "concat": lambda x: ops.concat([x, x], -1),
    "depth_concat": lambda x: ops.depth_concat([x, x[..., 1:-1]]),
    "split": lambda x: ops.split(x, 2)[1],
    "roll": lambda x: ops.roll(x, 1),
    "repeat": lambda x: ops.repeat(x, [1, 2], 0),
    "upsample": ops.upsample,
    "upsample_zeros": ops.upsample_zeros,
    "resize": lambda x: ops.resize(x, (5, 3)),
    "im2col": lambda x: ops.im2col(x, 3, padding=1),
    "unfold": lambda x: ops.unfold(x, 2, padding=1),
    "depth_to_space": lambda x: ops.depth_to_space(x, 2),
    "space_to_batch": lambda x: ops.space_to_batch(x, 2, 1),
    "to_blocked": lambda x: ops.to_blocked(x, 3),
    "swap_channels": lambda x: ops.swap_channels(x, (1, 0, 3)),
    "gather": lambda x: ops.gather(x, [1, 1, 0]),
}


@pytest.mark.parametrize("name", MOVES)
def test_moves_keep_quantization_and_pad_with_the_zero_point(name):
    codes, move = data((2, 4, 4, 6), "uint8"), kgen.op(lambda x: MOVES[name](x))
    run = move if name in ("pad", "im2col") else move.reference
    got = run(kgen.Quantized(codes, 0.5, 100))
    assert (got.scale, got.zero_point) == (0.5, 100)
    same(got.data, (move.reference(codes.astype("int32") - 100) + 100).astype("uint8"))
