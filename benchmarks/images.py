"""The `images` suite: everyday work on camera frames, from NumPy to NumPy with `out=`, beside OpenCV or NumPy.

Run it as `python -m benchmarks.images`, with `opencv-python-headless` installed.
"""

from __future__ import annotations

import re
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import click
import cv2
import numpy as np

import kgen
from kgen import ops, runtime
from kgen.tuning import medians

FRAMES = ((480, 640), (1080, 1920), (4320, 7680))
ROUNDS = 15
_BORDER = 16
_SQUARE = np.ones((3, 3), np.uint8)


class ImageCase(NamedTuple):
    #: From a frame's height and width to the input's shape.
    shape: Callable[[int, int], tuple[int, ...]]
    op: kgen.Op
    #: Each takes the input, and the array or arrays to write. The fastest counts.
    peers: tuple[Callable[[np.ndarray, Any], Any], ...]
    dtype: str = "uint8"
    #: OpenCV blends and converts colours in fixed point, so its bytes may differ by this much.
    tolerance: int = 0


def _grey(height: int, width: int) -> tuple[int, ...]:
    return height, width


def _colour(height: int, width: int) -> tuple[int, ...]:
    return height, width, 3


def _opencv_transpose(image: np.ndarray, out: np.ndarray) -> None:
    cv2.transpose(image, out)


def _resized(x: kgen.Tensor) -> kgen.Tensor:
    return ops.resize(x, (x.shape[0] * 2 // 3, x.shape[1] * 2 // 3), mode="bilinear", layout="NHWC")


CASES = {
    "transpose of bytes": ImageCase(_grey, ops.transpose, (_opencv_transpose,)),
    "transpose of floats": ImageCase(_grey, ops.transpose, (_opencv_transpose,), dtype="float32"),
    "transpose of RGB": ImageCase(_colour, kgen.op(lambda x: x.transpose(1, 0, 2)), (_opencv_transpose,)),
    "rotation": ImageCase(_colour, ops.rot90, (lambda x, out: cv2.rotate(x, cv2.ROTATE_90_COUNTERCLOCKWISE, out),)),
    "channel swap": ImageCase(
        _colour, kgen.op(lambda x: x[..., ::-1]), (lambda x, out: cv2.cvtColor(x, cv2.COLOR_RGB2BGR, out),)
    ),
    "channel split": ImageCase(
        _colour, kgen.op(lambda x: (x[..., 0], x[..., 1], x[..., 2])), (lambda x, out: cv2.split(x, out),)
    ),
    "border": ImageCase(
        _colour,
        kgen.op(lambda x: ops.pad(x, ((_BORDER, _BORDER), (_BORDER, _BORDER), (0, 0)), mode="reflect")),
        (lambda x, out: cv2.copyMakeBorder(x, *[_BORDER] * 4, cv2.BORDER_REFLECT_101, out),),
    ),
    "bilinear resize": ImageCase(
        _colour, kgen.op(_resized), (lambda x, out: cv2.resize(x, out.shape[1::-1], out),), tolerance=1
    ),
    "NV12 to RGB": ImageCase(
        lambda height, width: (height * 3 // 2, width),
        ops.nv12_to_rgb,
        (lambda x, out: cv2.cvtColor(x, cv2.COLOR_YUV2RGB_NV12, out),),
        tolerance=1,
    ),
    "3x3 maximum": ImageCase(
        _grey, kgen.op(lambda x: ops.max_pool2d(x, 3, 1, 1)), (lambda x, out: cv2.dilate(x, _SQUARE, out),)
    ),
    "integral image": ImageCase(
        _grey, kgen.op(lambda x: ops.integral_image(x, "int32")), (lambda x, out: cv2.integral(x, out, cv2.CV_32S),)
    ),
    "row maximum": ImageCase(
        _grey,
        kgen.op(lambda x: ops.max(x, 1, keepdims=True)),
        (lambda x, out: cv2.reduce(x, 1, cv2.REDUCE_MAX, out), lambda x, out: x.max(1, out, keepdims=True)),
    ),
}


def _blank_like(result: Any) -> Any:
    """Arrays that a user would allocate, with their pages in place."""
    return tuple(map(_blank_like, result)) if isinstance(result, tuple) else np.full(result.shape, 1, result.dtype)


def measure(case: ImageCase, frame: tuple[int, int]) -> tuple[float, float]:
    """The seconds of kgen and of the fastest peer, whose results are first compared."""
    # Video range, as OpenCV clips darker luma before it converts.
    image = np.random.default_rng(0).integers(16, 236, case.shape(*frame), np.uint8).astype(case.dtype)
    result = case.op(image)
    ours, theirs = _blank_like(result), _blank_like(result)
    # As in a long run of frames, the shape has become hot.
    case.op.bind(image)[0].specialise()
    works = {"kgen": partial(case.op, image, out=ours)}
    works["kgen"]()
    for number, peer in enumerate(case.peers):
        works[f"peer {number}"] = partial(peer, image, theirs)
        peer(image, theirs)
        if np.abs(np.subtract(ours, theirs, dtype=np.float32)).max() > case.tolerance:
            raise click.ClickException("kgen's result differs from the peer's")
    times = medians(works, lambda: None, ROUNDS)
    return times.pop("kgen"), min(times.values())


@click.command()
@click.option("--only", default="", help="Run the cases whose name and frame match this regular expression.")
def main(only: str) -> None:
    """Prints both times for each case and frame, and how many times as fast kgen is."""
    click.echo(f"{runtime.target_of(runtime.default_queue().device).name}, OpenCV {cv2.__version__}")
    click.echo("      kgen       peer")
    leads = {}
    for name, case in CASES.items():
        for frame in FRAMES:
            label = f"{name}, {frame[0]}x{frame[1]}"
            if re.search(only, label):
                ours, theirs = measure(case, frame)
                leads[label] = theirs / ours
                click.echo(f"{ours * 1e3:7.3f} ms {theirs * 1e3:7.3f} ms {leads[label]:6.2f}x  {label}")
    if leads:
        worst = min(leads, key=leads.__getitem__)
        click.echo(f"geometric mean {statistics.geometric_mean(leads.values()):.2f}x")
        click.echo(f"worst {leads[worst]:.2f}x ({worst})")


if __name__ == "__main__":
    main()
