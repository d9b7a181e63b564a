"""Filtered resizing and warps, against Pillow and PyTorch, and on sizes that change."""

import os

import numpy as np
import pytest
from ops_kit import data, nhwc, proved_reference, same
from PIL import Image

import kgen
from kgen import ops

torch = __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")
F = torch.nn.functional

SIZES = [
    ((13, 20), (5, 7)),
    ((6, 5), (17, 9)),
    ((20, 9), (7, 31)),
    ((8, 12), (4, 12)),
    ((1, 1), (3, 2)),
    ((9, 7), (1, 1)),
]
TURN = np.array([[0.9, 0.35, -1.3], [-0.25, 1.1, 2.2]])


def black_and_white(*shape):
    """Every edge overshoots, so it matters where a result is clamped."""
    return 255 * data(shape, "bool").astype("uint8")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiased_bytes_are_within_a_level_of_pillow(mode):
    for old, new in SIZES:
        image = black_and_white(*old, 3)
        want = np.asarray(Image.fromarray(image).resize(new[::-1], Image.Resampling[mode.upper()]))
        got = proved_reference(ops.resize, image, new, mode=mode, antialias=True, layout="NHWC")
        assert got.dtype == "uint8" and abs(got.astype(int) - want).max() <= 1


@pytest.mark.parametrize(
    ("mode", "antialias"), [("bicubic", False), ("bicubic", True), ("bilinear", True), ("area", False)]
)
def test_floats_agree_with_pytorch(mode, antialias):
    for old, new in SIZES:
        x = data((1, 2, *old), "float64")
        want = F.interpolate(torch.from_numpy(x), new, mode=mode, antialias=antialias).numpy()
        same(proved_reference(ops.resize, x, new, mode=mode, antialias=antialias), want, 256)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16"])
def test_an_area_is_rounded_once(dtype):
    x = data((2, 9, 14), dtype)
    for size in [(4, 5), (3, 7)]:
        exact, got = (
            ops.resize.reference(x.astype("float64"), size, mode="area"),
            ops.resize.reference(x, size, mode="area"),
        )
        assert got.dtype == dtype and abs(got - exact).max() <= (0.501 if dtype != "float16" else 2**-9)


def test_an_infinity_spreads_only_where_it_has_weight():
    row = np.float32([[0, 0, np.inf, 0, 0]])
    got = ops.resize.reference(row, (1, 9), mode="bicubic", coordinate_transformation_mode="align_corners")
    same(got[:, ::2], row)


def test_photographs_of_any_size_share_a_trace_and_have_their_own_bits():
    traces = []

    @kgen.op
    def thumbnail(image):
        traces.append(None)
        return ops.resize(image, (16, 20), mode="bicubic", antialias=True, layout="NHWC")

    images = [data((40 + 7 * n, 50 + 11 * n, 3), "uint8") for n in range(8)]
    results = [thumbnail(image) for image in images]
    assert len(traces) <= 3
    same(results[-1], thumbnail.reference(images[-1]))


def test_a_bilinear_resize_by_an_open_ratio_has_the_bits_of_its_own_kernel():
    resize = kgen.op(lambda x, size: ops.resize(x, size, mode="bilinear"))
    for n in range(4):
        x, size = data((9 + n, 40 + 13 * n)), (20 - n, 70 - 9 * n)
        x[::3, -2] = np.inf
        same(resize(x, size), resize.reference(x, size))


def test_both_passes_of_a_filter_sum_whole_vectors():
    image = kgen.Spec((230, 900, 3), "uint8")
    program = ops.resize.lower(image, (224, 224), mode="bicubic", antialias=True, layout="NHWC", target="cpu")
    _, _, _, across, _, down = program.launches
    assert across.macros["VEC_SIZE"] == down.macros["VEC_SIZE"] == 16


@pytest.mark.parametrize(("mode", "padding"), [("nearest", "border"), ("bilinear", "reflection"), ("bicubic", "zeros")])
def test_a_warp_samples_the_grid_of_its_inverse(mode, padding):
    x, matrices = data((2, 3, 7, 9), "float64"), np.stack([TURN, TURN[::-1] * 1.07])
    backwards = np.linalg.inv(np.concatenate([matrices, [[[0, 0, 1]]] * 2], 1))[:, :2]
    rows, columns = np.indices((6, 11))
    grid = np.einsum("nij,jyx->nyxi", backwards, [columns, rows, np.ones_like(rows)]) / [4, 3] - 1
    want = F.grid_sample(torch.from_numpy(x), torch.from_numpy(grid), mode, padding, True).numpy()
    same(proved_reference(ops.warp_affine, x, matrices, (6, 11), mode, padding), want, 4096)
    same(ops.warp_affine.reference(nhwc(x), backwards, (6, 11), mode, padding, 0, True, "NHWC"), nhwc(want), 4096)


def test_a_warp_of_bytes_fills_each_channel():
    image, colour = data((5, 6, 3), "uint8"), (114, 0, 255)
    want = np.full_like(image, colour)
    want[:-1, 2:] = image[1:, :-2]
    same(ops.warp_affine(image, [[1, 0, 2], [0, 1, -1]], value=colour, layout="NHWC"), want)


@pytest.mark.parametrize(("mode", "padding"), [("bilinear", "border"), ("nearest", "zeros")])
def test_positions_that_are_not_finite_stay_in_the_image(mode, padding):
    x = torch.arange(1.0, 7).reshape(1, 1, 2, 3)
    grid = torch.tensor([[[[np.nan, 0], [np.inf, 0], [-np.inf, 0], [1e20, 0], [0, np.nan]]]])
    want = F.grid_sample(x, grid, mode, padding, False)
    torch.testing.assert_close(ops.grid_sample(x, grid, mode, padding), want, equal_nan=True)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [("resize", {"size": 8, "mode": "area"}), ("adaptive_avg_pool2d", {"output_size": 7})],
)
def test_an_export_takes_sizes_that_divide_and_sizes_that_do_not(tmp_path, name, arguments):
    *_, manifest = getattr(ops, name).export(tmp_path, "3xHxW:float32", **arguments)
    assert "%" not in "".join(line for line in manifest.read_text().splitlines() if "needs" in line)


def test_a_pillow_image_is_not_misread():
    photo = Image.fromarray(data((6, 8, 3), "uint8"))
    with pytest.raises(kgen.ShapeError, match="layout='HWC'"):
        ops.resize(photo, (2, 4))
    with pytest.raises(kgen.DTypeError, match="palette"):
        ops.resize(photo.convert("P"), (2, 4))
    assert ops.center_crop.reference(photo, 2, "HWC").shape == (2, 2, 3)
    assert ops.resize.reference(photo.convert("L"), (2, 4)).shape == (2, 4)
