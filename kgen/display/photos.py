"""Draws inputs and results as images, before and after."""

from __future__ import annotations

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from PIL import Image

from kgen import dtypes
from kgen.display import grid
from kgen.display.canvas import Box, Canvas
from kgen.display.colors import INK
from kgen.display.numerals import brief
from kgen.display.sheet import Sheet

#: The least height and width of an image.
SMALLEST = 32
_LONGEST, _THINNEST = 320, 10
_MOST_TENSORS, _MOST_PLANES = 3, 4
# Floats up to this size, beside an image of bytes, are taken for that image normalised.
_NORMALISED = 4
_Side = Sequence[tuple[str, np.ndarray]]
_Levels = tuple[float, float]


@dataclass(frozen=True, eq=False)
class _Photo:
    name: str
    array: np.ndarray
    #: Rows, columns and perhaps colours, with the array's own values.
    pixels: np.ndarray
    #: What part of the array that is.
    remarks: list[str]

    @property
    def kind(self) -> str:
        """Images of one kind share a scale of brightness."""
        dtype = self.array.dtype
        return dtype.name if dtype.kind in "bc" or dtypes.is_integer(dtype) else "float"

    @property
    def is_thin(self) -> bool:
        return min(self.pixels.shape[:2]) < 8


def channel_axis(shape: Sequence[int]) -> int | None:
    if len(shape) >= 3 and shape[-1] in (3, 4) and min(shape[-3:-1]) >= 8:
        return -1
    return -3 if len(shape) >= 3 and shape[-3] == 3 and min(shape[-2:]) >= 8 else None


def is_photo(array: np.ndarray, grey: bool) -> bool:
    """Whether an array looks like a colour image, in either layout, or, if `grey`, like any large plane."""
    shape, channel = list(array.shape), channel_axis(array.shape)
    if channel is not None:
        del shape[channel]
    return array.size > 0 and len(shape) >= 2 and min(shape[-2:]) >= SMALLEST and (grey or channel is not None)


def draw(sheet: Sheet, inputs: _Side, results: _Side) -> None:
    before, after = ([_photo(*named) for named in side[:_MOST_TENSORS]] for side in (inputs, results))
    photos = [*before, *after]
    levels = {photo: _levels(photo, photos) for photo in photos}
    longest = [max(photo.pixels.shape[:2]) for photo in photos if not photo.is_thin] or [_LONGEST]
    # One scale for all, so that sizes compare; a much larger image is reduced on its own.
    scale = _LONGEST / min(max(longest), 2.5 * longest[0])
    left, arrow, right = Canvas(), Canvas(), Canvas()
    for canvas, side in ((left, before), (right, after)):
        for photo in side:
            _paint(canvas, photo, scale, levels[photo], any(other.kind != "uint8" for other in photos))
    arrow.arrow(0, 34, 32)
    arrow.reach(32, 40)
    sheet.row(left, arrow, right)
    if len({levels[photo] for photo in photos if not photo.is_thin}) > 1:
        sheet.text("The images differ in which values are black and white, so their brightness does not compare.")
    if hidden := len(inputs) + len(results) - len(photos):
        sheet.text(f"{hidden} more tensors are not shown.")


def _photo(name: str, array: np.ndarray) -> _Photo:
    if not array.size:
        return _Photo(name, array, np.zeros((1, 1)), ["no elements"])
    channel, remarks = channel_axis(array.shape), []
    planes = np.atleast_2d(array[..., 0] if array.ndim > 2 and array.shape[-1] == 1 else array)
    if channel is not None:
        remarks += ["3 of 4 channels"] * (array.shape[channel] == 4)
        planes = np.moveaxis(planes, channel, -1)[..., :3]
    leading = planes.shape[: -2 if channel is None else -3]
    if (count := int(np.prod(leading))) > 1:
        part = f"{_MOST_PLANES} of " * (count > _MOST_PLANES)
        remarks.append(f"{part}{count} {'planes' if channel is None else 'images'}")
    shown = [planes[np.unravel_index(n, leading)] for n in range(min(count, _MOST_PLANES))]
    if len(shown) == 4:
        shown = [np.concatenate(shown[::2]), np.concatenate(shown[1::2])]
    pixels = np.concatenate(shown, 1) if len(shown) > 1 else shown[0]
    if pixels.dtype.kind == "c":
        pixels, remarks = np.abs(pixels), [*remarks, "magnitudes"]
    return _Photo(name, array, pixels if pixels.dtype == np.uint8 else pixels.astype(np.float64), remarks)


def _levels(photo: _Photo, photos: Sequence[_Photo]) -> _Levels:
    """The values of black and white. They are shared where they can be, so that a change of brightness shows."""
    if photo.kind == "uint8":
        return 0, 255
    peers = [photo] if photo.is_thin else [other for other in photos if other.kind == photo.kind and not other.is_thin]
    finite = [values for peer in peers if (values := peer.pixels[np.isfinite(peer.pixels)]).size]
    low, high = min((v.min() for v in finite), default=0), max((v.max() for v in finite), default=0)
    if photo.kind == "bool":
        return 0, 1
    if photo.is_thin or all(other.kind != "uint8" or other.is_thin for other in photos):
        return 0 if 0 < low < high / 2 else low, high
    white = 1 if photo.kind == "float" and max(-low, high) <= _NORMALISED else 255
    return min(low, 0), max(high, white)


def _paint(canvas: Canvas, photo: _Photo, scale: float, levels: _Levels, names_levels: bool) -> None:
    top, (low, high) = canvas.height + 12 * bool(canvas.height), levels
    grid.heading(canvas, 0, top, photo.name, f"{photo.array.dtype.name} {photo.array.shape}")
    pixels = photo.pixels
    if pixels.dtype != np.uint8:
        pixels = np.nan_to_num((pixels - low) * (255 / ((high - low) or 1))).clip(0, 255).round().astype(np.uint8)
    image = Image.fromarray(np.ascontiguousarray(pixels))
    own = min(scale, _LONGEST / max(image.size))
    width, height = (round(max(n * own, _THINNEST)) for n in image.size)
    box = Box(0, top + 22, width, height)
    canvas.image(box, _encoded(image, (min(width, image.width), min(height, image.height))))
    canvas.rect(box, radius=0, stroke=INK, stroke_opacity=0.4)
    remarks = photo.remarks + ["at a smaller scale"] * (own < scale * 0.99 and not photo.is_thin)
    remarks += [f"black is {brief(low)}, white {brief(high)}"] * (names_levels and photo.array.size > 0)
    remarks += ["NaN is black"] * bool(np.isnan(photo.pixels).any())
    if remarks:
        canvas.text(0, box.bottom + 13, "; ".join(remarks), "plane")


def _encoded(image: Image.Image, size: tuple[int, int]) -> str:
    """Small images stay exact; large ones stay small."""
    stream, kind = io.BytesIO(), "png" if size[0] * size[1] <= 96 * 96 else "jpeg"
    image.resize(size, Image.Resampling.BOX).save(stream, kind, quality=80)
    return f"data:image/{kind};base64,{base64.b64encode(stream.getvalue()).decode()}"
