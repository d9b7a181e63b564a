"""PNG and JPEG files as arrays."""

from __future__ import annotations

import io
from pathlib import Path

import click
import numpy as np
from PIL import Image, ImageOps

import kgen

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
# The numbers of channels that each format holds, by element type.
_CHANNELS: dict[str, dict[str, tuple[int, ...]]] = {
    "PNG": {"uint8": (1, 2, 3, 4), "uint16": (1,), "bool": (1,)},
    "JPEG": {"uint8": (1, 3)},
}
_SAVE_OPTIONS: dict[str, dict[str, int]] = {"PNG": {}, "JPEG": {"quality": 95}}
# The greatest sample in a PNG of fewer than 8 bits, by Pillow's name for its packing. Pillow scales it to 255.
_GREATEST_SAMPLE = {"1": 1, "L;2": 3, "L;4": 15}
_MP_ENTRIES = 0xB002


def read(path: Path) -> np.ndarray:
    """(H, W) or (H, W, C), the way up and in the colours in which a viewer shows it."""
    with Image.open(path, formats=["PNG", "JPEG"]) as stored:
        if (frames := _frames(stored)) > 1:
            raise ValueError(f"it has {frames} frames, and all but one would be lost. Save one, or all as .npy")
        packing = str(stored.tile[0][3]) if stored.tile else ""
        if stored.mode in ("RGB", "RGBA") and ";16" in packing:  # Pillow would drop the low bytes.
            raise ValueError("only grey PNGs can have 16 bits. Save it with 8, or as .npy")
        image = ImageOps.exif_transpose(stored)
        if image.mode in ("P", "CMYK"):
            return np.array(image.convert("RGBA" if image.has_transparency_data else "RGB"))
        pixels = np.array(image.convert("L") if image.mode == "1" else image)
        colour = image.info.get("transparency")
        return pixels if colour is None else _with_alpha(pixels, colour, packing)


def _frames(image: Image.Image) -> int:
    """The previews that cameras add to a JPEG do not count."""
    if image.format != "MPO":
        return getattr(image, "n_frames", 1)
    entries = image.mpinfo[_MP_ENTRIES]  # type: ignore[attr-defined]
    return sum("Thumbnail" not in entry["Attribute"]["MPType"] for entry in entries)


def _with_alpha(pixels: np.ndarray, colour: int | tuple[int, ...], packing: str) -> np.ndarray:
    """The pixels with an alpha channel, which is 0 where they have a PNG's transparent colour."""
    opaque = np.iinfo(pixels.dtype).max
    greatest = _GREATEST_SAMPLE.get(packing, opaque)
    transparent = (np.array(colour) & greatest) * (opaque // greatest)
    is_opaque = (np.atleast_3d(pixels) != transparent).any(axis=2)
    return np.dstack([pixels, is_opaque * pixels.dtype.type(opaque)])


def check(path: Path, spec: kgen.Spec) -> None:
    """Refuses a result that the path's format cannot hold."""
    kind = FORMATS[path.suffix.lower()]
    channels = {2: 1, 3: spec.shape[-1] if spec.shape else 0}.get(len(spec.shape))
    if channels not in _CHANNELS[kind].get(spec.dtype.name, ()) or not spec.nbytes:
        counts = ", ".join(map(str, _CHANNELS[kind]["uint8"]))
        raise click.ClickException(
            f"cannot write {spec.dtype.name}{list(spec.shape)} to {path}. A {kind} holds uint8[H, W], or "
            f"uint8[H, W, C] with C one of {counts}. Convert in the map, as in saturate(x, uint8), or write a .npy."
        )


def encoded(path: Path, array: np.ndarray) -> bytes:
    """The contents of an image file, in the format that the path's suffix names."""
    kind, contents = FORMATS[path.suffix.lower()], io.BytesIO()
    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    Image.fromarray(pixels).save(contents, kind, **_SAVE_OPTIONS[kind])
    return contents.getvalue()
