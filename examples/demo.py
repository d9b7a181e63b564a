"""Takes a photograph through an index map and the core operators, checks them against NumPy, and draws the results.

The photograph is the US Navy's 1984 portrait of Grace Hopper. It is in the public domain, and matplotlib ships it.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
from matplotlib import cbook
from matplotlib.figure import Figure
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

import kgen
from kgen import ops

SPREAD = "out[2y, 2x] = in[y, x]"
spread = kgen.op(SPREAD, name="spread")


class Step(NamedTuple):
    title: str
    op: kgen.Op
    args: tuple[Any, ...]
    #: The same result from NumPy.
    expected: Callable[[], np.ndarray]
    #: From the result to an image, or a detail of one, for the steps that are drawn.
    picture: Callable[[np.ndarray], np.ndarray] | None = None


def pixels(planes: np.ndarray) -> np.ndarray:
    return planes.transpose(1, 2, 0)


def spread_in_numpy(plane: np.ndarray) -> np.ndarray:
    out = np.zeros((2 * plane.shape[0], 2 * plane.shape[1]), plane.dtype)
    out[::2, ::2] = plane
    return out


def moves(photo: np.ndarray) -> list[Step]:
    """The operators that only move bytes."""
    height, width, _ = photo.shape
    planes = np.ascontiguousarray(photo.transpose(2, 0, 1))
    green, small = planes[1], planes[2:, ::2, ::2].copy()
    face = np.s_[..., 300:540, 400:640]
    blocks = sliding_window_view(planes, (8, 8), axis=(1, 2))[:, ::8, ::8]
    margins = ((0, 0), (height // 4,) * 2, (width // 4,) * 2)
    rim = ((0, 0), (100, 100), (100, 100))
    return [
        Step(SPREAD, spread, (green,), lambda: spread_in_numpy(green), lambda y: y[330:430, 390:490]),
        Step("upsample", ops.upsample, (planes,), lambda: planes.repeat(2, 1).repeat(2, 2), lambda y: pixels(y[face])),
        Step("transpose, HWC to CHW", ops.transpose, (photo, (2, 0, 1)), lambda: planes, lambda y: np.hstack(list(y))),
        Step("matrix_transpose", ops.matrix_transpose, (planes,), lambda: planes.swapaxes(1, 2), pixels),
        Step(
            "im2col, 8x8 patches",
            ops.im2col,
            (planes[None], 8, 8),
            lambda: blocks.transpose(1, 2, 0, 3, 4).reshape(1, -1, 3 * 64),
            lambda y: y[0, 1600:1856],
        ),
        Step(
            "col2im",
            ops.col2im,
            (photo.reshape(1, -1, 3), (height, width)),
            lambda: planes[None],
            lambda y: pixels(y[0]),
        ),
        Step(
            "depth_concat, a smaller blue",
            ops.depth_concat,
            ([planes[:2], small],),
            lambda: np.concatenate([planes[:2], np.pad(small, margins)]),
            pixels,
        ),
        Step("pad, reflect", ops.pad, (planes, margins, "reflect"), lambda: np.pad(planes, margins, "reflect"), pixels),
        Step(
            "fill_border, replicate",
            ops.fill_border,
            (planes.copy(), 100, "replicate"),
            lambda: np.pad(planes[:, 100:-100, 100:-100], rim, "edge"),
            pixels,
        ),
    ]


def conversions(photo: np.ndarray) -> list[Step]:
    """The operators that quantize, on the green plane scaled to -1..1."""
    x = photo[..., 1] / np.float32(127.5) - 1
    scale = np.abs(x).max(-1) / 127
    q = np.clip(np.rint(x / scale[:, None]), -127, 127).astype("int8")
    fixed = np.trunc(2 * x + np.copysign(np.float32(0.5), x)).astype("int8")
    return [
        Step("symmetric_scale", ops.symmetric_scale, (x,), lambda: scale),
        Step("quantize_symmetric", ops.quantize_symmetric, (x, scale), lambda: q, np.asarray),
        Step("dequantize_symmetric", ops.dequantize_symmetric, (q, scale), lambda: q * scale[:, None]),
        Step("to_fixed, 1 fraction bit", ops.to_fixed, (x, 1, "int8"), lambda: fixed, np.asarray),
        Step("from_fixed", ops.from_fixed, (fixed, 1), lambda: fixed / np.float32(2)),
    ]


def draw(pictures: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(12, 10), layout="constrained")
    for panel, (title, picture) in zip(figure.subplots(3, 4).flat, pictures.items(), strict=True):
        panel.set_axis_off()
        panel.imshow(picture, cmap="gray")
        panel.set_title(title)
    figure.supxlabel("Grace Hopper. US Navy photograph, 1984, public domain.", fontsize="small")
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


@click.command(help=__doc__)
@click.option("--output", "-o", default="build/demo.png", type=click.Path(path_type=Path), show_default=True)
@click.option("--tiles", default=10, show_default=True, help="Time on a square of this many copies a side; 0 for none.")
def main(output: Path, tiles: int) -> None:
    photo = np.asarray(Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))
    pictures = {"the photograph": photo}
    steps = moves(photo) + conversions(photo)
    for step in steps:
        result = step.op(*step.args)
        np.testing.assert_array_equal(result, step.expected(), err_msg=step.title, strict=True)
        if step.picture:
            pictures[step.title] = step.picture(result)
    draw(pictures, output)
    click.echo(f"All {len(steps)} results equal NumPy's. The picture is {output}")
    if tiles > 0:
        measure(np.tile(photo, (tiles, tiles, 1)))


def measure(wall: np.ndarray) -> None:
    """The photograph alone would stay in the cache, and time the launch more than the kernel."""
    click.echo(f"\nOn a {wall.shape[0]}x{wall.shape[1]} tiling of it. A copy ratio of 1.00 is the speed of memory.")
    click.echo(f"{'':30}{'MB':>6}{'GB/s':>8}{'copy ratio':>12}  plan")
    for step in moves(wall) + conversions(wall):
        speed, launch = step.op.benchmark(*step.args), step.op.lower(*step.args).launches[0]
        plan = f"{launch.plan.kind}, VEC_SIZE={launch.macros['VEC_SIZE']}"
        click.echo(f"{step.title:30}{speed.bytes / 1e6:6.0f}{speed.gb_per_s:8.1f}{speed.copy_ratio:12.2f}  {plan}")


if __name__ == "__main__":
    main()
