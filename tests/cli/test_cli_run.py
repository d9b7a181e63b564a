"""`kgen run`: files in, files out."""

import struct
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from language_kit import equal, ramp
from PIL import ExifTags, Image, PngImagePlugin

from kgen.cli import arrayfiles

M, RGB = ramp(2, 3), ramp(4, 6, 3, dtype="uint8")
COPY = "'out[...] = in[...]'"


def test_several_inputs_and_outputs(command):
    np.save("a.npy", M)
    np.save("b.npy", np.asfortranarray(2 * M).astype(">i4"))
    command("run 'sum[y, x] = a[y, x] + k * b[y, x]; top[y] max= b[y, x]' b=b.npy a.npy -s k=3 -o s.npy -o t.npy")
    equal((np.load("s.npy"), np.load("t.npy")), (7 * M, 2 * M.max(1)))


def test_operators_take_parameters_and_lists(command):
    np.save("a=1.npy", M)
    command("run concat a=1.npy a=1.npy --set axis=-1 -o wide.npy")
    command("run pad wide.npy -s 'pad_width=(1, 0), (0, 2)' -s mode=edge -o wide.npy")
    equal(np.load("wide.npy"), np.pad(np.hstack([M, M]), [(1, 0), (0, 2)], "edge"))


def test_an_update_in_place_leaves_the_input_file(command):
    np.save("a.npy", M)
    command("run 'a: inout; a[0, 0] = 0' a.npy -o b.npy")
    assert (np.load("a.npy")[0, 0], np.load("b.npy")[0, 0]) == (10, 0)


def test_bfloat16_survives_a_file(command):
    np.save("a.npy", M.astype(ml_dtypes.bfloat16))
    command("run 'out[...] = in[...] * 2' a.npy -o b.npy")
    equal(arrayfiles.read(Path("b.npy")), (2 * M).astype(ml_dtypes.bfloat16))


def test_png_in_and_out(command):
    Image.fromarray(RGB).save("in.PNG")
    command("run 'out[2y, 2x, c] = in[y, x, c]' in.PNG --fill 255 -o out.png")
    want = np.full((8, 12, 3), 255, "uint8")
    want[::2, ::2] = RGB
    equal(np.asarray(Image.open("out.png")), want)


@pytest.mark.parametrize("pixels", [RGB[..., 0], RGB[..., :2], ramp(4, 6, 4, dtype="u1"), ramp(4, 6, dtype="u2") * 999])
def test_every_kind_of_png_comes_back(pixels, tmp_path):
    with (tmp_path / "a.png").open("wb") as file:
        arrayfiles.save(tmp_path / "a.png", file, pixels)
    equal(arrayfiles.read(tmp_path / "a.png"), pixels)


def test_images_are_read_as_a_viewer_shows_them(command):
    indexed = Image.fromarray(np.arange(24, dtype="uint8").reshape(4, 6))
    indexed.putpalette(RGB.tobytes())
    indexed.save("palette.png")
    equal(arrayfiles.read(Path("palette.png")), RGB)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.new("RGB", (16, 8), (200, 40, 90)).save("phone.jpeg", exif=exif)
    command(f"run {COPY} phone.jpeg -o upright.jpg")
    np.testing.assert_allclose(np.asarray(Image.open("upright.jpg")), np.full((16, 8, 3), (200, 40, 90)), atol=3)


def test_a_colour_png_of_16_bits_is_refused_rather_than_cut(command):
    with open("deep.png", "wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(bytes(range(7))))
        PngImagePlugin.putchunk(file, b"IEND")
    assert "16 bits" in command(f"run {COPY} deep.png -o out.npy", fails=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (f"{COPY} missing.npy", "cannot read missing.npy: No such file"),
        (f"{COPY} objects.npy", "cannot read objects.npy: Object arrays"),
        (f"{COPY} cut.npy", "cannot read cut.npy"),
        (f"{COPY} cut.png", "cannot read cut.png"),
        (f"{COPY} both.npz", "not a .npy, PNG or JPEG file"),
        (f"{COPY} words.npy", "DTypeError"),
        (f"{COPY} a.npy -o more.npy", "1 output, and -o names 2"),
        (COPY, "input `in` is missing"),
        ("'b[i] = a[i]' a.npy", "ShapeError"),
        ("'b[y, x] = a[a[y, x], x]' a.npy", "BoundsError"),
        ("'b[...] = a[...]; c[...] = a[...]' a.npy -o c.png", "cannot write int32[2, 3] to c.png"),
        ("'b[...] = a[...]; c[...] = a[...]' a.npy -o c.txt", "must end in .npy"),
        ("'b[...] = a[...]; c[...] = a[...]' a.npy -o ./kept.npy", "same file"),
        ("'b[...] = a[...]; c[...] = a[...]' a.npy -o nowhere/c.npy", "cannot write nowhere/c.npy"),
    ],
)
def test_a_failure_changes_no_file(command, arguments, words):
    for name, array in {"a": M, "kept": M + 1, "objects": np.array([{}]), "words": np.array(["a"])}.items():
        np.save(name, array)
    np.savez("both", M, M)
    Image.fromarray(RGB).save("a.png")
    for suffix in ("npy", "png"):
        Path(f"cut.{suffix}").write_bytes(Path(f"a.{suffix}").read_bytes()[:-22])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert words in command(f"run -o kept.npy {arguments}", fails=True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before
