"""Prepares photographs of mixed sizes for CLIP, checks them against Pillow and NumPy, and times both ways.

Without files, it uses the US Navy's public-domain portrait of Grace Hopper, which matplotlib ships, at several sizes.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
from PIL import Image, ImageOps

import kgen
from kgen import ops

SIDE = 224
#: CLIP's statistics of each channel, in grey levels.
MEAN = tuple(255 * value for value in (0.48145466, 0.4578275, 0.40821073))
STD = tuple(255 * value for value in (0.26862954, 0.26130258, 0.27577711))
#: Heights and widths.
SIZES = [(480, 640), (375, 500), (640, 427), (768, 1024), (1080, 1920), (1600, 1200), (333, 500), (3024, 4032)]


def fitted(height: int, width: int) -> tuple[int, int]:
    """The size whose short side is SIDE."""
    return (SIDE, SIDE * width // height) if height <= width else (SIDE * height // width, SIDE)


@kgen.op
def prepare(image: kgen.Tensor) -> kgen.Tensor:
    """Bytes of any size, as HWC, to normalized floats of shape (3, SIDE, SIDE)."""
    small = ops.resize(image, fitted(*image.shape[:2]), mode="bicubic", antialias=True, layout="NHWC")
    planes = ops.center_crop(small, SIDE, layout="NHWC").transpose(2, 0, 1)
    return ops.normalize(planes, MEAN, STD)


def prepare_with_pillow(image: Image.Image) -> np.ndarray:
    height, width = fitted(image.height, image.width)
    top, left = (height - SIDE) // 2, (width - SIDE) // 2
    small = image.resize((width, height), Image.Resampling.BICUBIC).crop((left, top, left + SIDE, top + SIDE))
    planes = np.asarray(small).transpose(2, 0, 1).astype("float32", order="C")
    planes -= np.array(MEAN, "float32")[:, None, None]
    planes /= np.array(STD, "float32")[:, None, None]
    return planes


def photographs(files: tuple[Path, ...]) -> list[Image.Image]:
    if files:
        return [Image.open(file).convert("RGB") for file in files]
    from matplotlib import cbook

    portrait = Image.open(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    return [ImageOps.fit(portrait, (width, height)) for height, width in SIZES]


def milliseconds(function: Callable[[Any], Any], image: Any) -> float:
    start = time.perf_counter()
    function(image)
    return 1e3 * (time.perf_counter() - start)


def measure(images: list[Image.Image], rounds: int) -> None:
    """Each way starts from its own form of the decoded image. Sizes change from call to call, as in a data loader."""
    arrays = [np.asarray(image) for image in images]
    ours = [[milliseconds(prepare, array) for array in arrays] for _ in range(rounds)]
    theirs = [[milliseconds(prepare_with_pillow, image) for image in images] for _ in range(rounds)]
    rows = [(statistics.median(a), statistics.median(b)) for a, b in zip(zip(*ours), zip(*theirs))]
    click.echo(f"\n{'median ms':>12}{'kgen':>9}{'Pillow and NumPy':>18}{'speed-up':>10}")
    for image, (own, peer) in zip(images, rows):
        click.echo(f"{f'{image.height}x{image.width}':>12}{own:9.2f}{peer:18.2f}{peer / own:10.1f}")
    click.echo(f"{'geometric mean':>39}{statistics.geometric_mean(peer / own for own, peer in rows):10.1f}")


@click.command(help=__doc__)
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--rounds", default=15, show_default=True, help="Times through the photographs; 0 only checks them.")
def main(files: tuple[Path, ...], rounds: int) -> None:
    images = photographs(files)
    gaps = (abs(prepare(np.asarray(image)) - prepare_with_pillow(image)).max((1, 2)) * STD for image in images)
    levels = round(max(gap.max() for gap in gaps))
    if levels > 1:
        raise click.ClickException(f"a result is {levels} grey levels from that of Pillow {Image.__version__}")
    click.echo(f"All {len(images)} results are within one grey level of Pillow's.")
    if rounds > 0:
        measure(images, rounds)


if __name__ == "__main__":
    main()
