"""What is on disk after a write that fails or is ended, and what an input file must not lose."""

import os
import signal
import struct
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import numpy as np
import pytest
from language_kit import equal, ramp
from PIL import Image, PngImagePlugin

from kgen import files
from kgen.cli import arrayfiles

TURN = "out[x, y, c] = in[y, x, c]"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def python(code, folder):
    command = [sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def noise(side):
    return np.random.default_rng(0).integers(0, 256, (side, side, 3), "uint8")


def test_a_short_write_leaves_the_old_files(tmp_path):
    for name in ("a.jpg", "a.png"):
        Image.fromarray(noise(200)).save(tmp_path / name, quality=95)
    np.save(tmp_path / "small.npy", noise(200))
    np.save(tmp_path / "mapped.npy", noise(700))
    (tmp_path / "a.svg").write_text("old")
    before = contents(tmp_path)
    code = f"""
        import resource, tempfile, click, pytest
        from kgen.cli import main
        from kgen.display.picture import Picture
        names = ["a.jpg", "a.png", "small.npy", "mapped.npy"]
        with tempfile.TemporaryDirectory() as other:  # A driver needs room to build in.
            for name in names:
                main(["run", "{TURN}", name, "-o", other + "/" + name], standalone_mode=False)
        resource.setrlimit(resource.RLIMIT_FSIZE, (16384, 16384))
        for name in names:
            with pytest.raises(click.ClickException, match="cannot write " + name):
                main(["run", "{TURN}", name, "-o", name], standalone_mode=False)
        with pytest.raises(OSError):
            Picture("x" * 20000, "", "").save("a.svg")
    """
    done = python(code, tmp_path)
    assert done.returncode == 0, done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_during_a_run_leaves_the_old_file_and_nothing_else(tmp_path, number):
    np.save(tmp_path / "a.npy", noise(700))
    before = contents(tmp_path)
    code = f"""
        import os, signal, time
        from kgen.cli import large_files, main
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def save(path, file, array):
            print(len(os.listdir()), flush=True)
            os.kill(os.getpid(), {number.value})
            time.sleep(60)
        large_files.save = save
        main(["run", "{TURN}; top[c] max= in[y, x, c]", "a.npy", "-o", "a.npy", "-o", "top.npy"])
    """
    done = python(code, tmp_path)
    assert (done.stdout.strip(), done.returncode) == ("3", 1 if number == signal.SIGINT else -number), done.stderr
    assert contents(tmp_path) == before


def test_a_transaction_leaves_the_signals_of_the_program_alone(tmp_path):
    seen, usual = [], signal.signal(signal.SIGTERM, lambda *_: seen.append("handled"))
    try:
        with files.replacing(tmp_path / "a") as file:
            signal.raise_signal(signal.SIGTERM)
            file.write(b"new")
    finally:
        signal.signal(signal.SIGTERM, usual)
    assert seen == ["handled"] and contents(tmp_path) == {tmp_path / "a": b"new"}


def test_a_commit_that_fails_half_way_is_undone(tmp_path, monkeypatch):
    def replace(source, target, real=os.replace):
        if Path(target).name == "last" and ".new." in Path(source).name:
            raise OSError("no room")
        real(source, target)

    for name in ("first", "last"):
        (tmp_path / name).write_text("old")
    before = contents(tmp_path)
    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises(OSError, match="no room"), files.transaction() as new:
        new.make_folder(tmp_path / "deep/er")
        for name in ("first", "deep/er/fresh", "last"):
            new.write(tmp_path / name, b"new")
    assert contents(tmp_path) == before


def test_a_replaced_file_keeps_its_permissions_and_its_symbolic_links(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    with files.replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink() and real.read_text() == "new" and real.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(("mode", "colour"), [("RGB", (1, 2, 3)), ("L", 7), ("P", 1), ("1", 1)])
def test_a_transparent_colour_survives(command, mode, colour):
    image = Image.new(mode, (3, 2))
    if mode == "P":
        image.putpalette([9, 9, 9, 50, 60, 70])
    image.putpixel((2, 0), colour)
    image.save("a.png", transparency=colour)
    command(f"run '{TURN}' a.png -o a.png")
    assert np.asarray(Image.open("a.png").convert("RGBA"))[..., 3].tolist() == [[255, 255], [255, 255], [0, 255]]


@pytest.mark.parametrize(
    ("bits", "row", "pixels"),
    [
        (2, b"\x60", [[85, 0], [170, 255]]),
        (4, b"\x12", [[17, 0], [34, 255]]),
        (16, b"\0\1\1\1", [[1, 0], [257, 65535]]),
    ],
)
def test_the_transparent_grey_is_found_at_any_depth(tmp_path, bits, row, pixels):
    with (tmp_path / "a.png").open("wb") as file:
        file.write(b"\x89PNG\r\n\x1a\n")
        PngImagePlugin.putchunk(file, b"IHDR", struct.pack(">IIBBBBB", 2, 1, bits, 0, 0, 0, 0))
        PngImagePlugin.putchunk(file, b"tRNS", b"\0\1")
        PngImagePlugin.putchunk(file, b"IDAT", zlib.compress(b"\0" + row))
        PngImagePlugin.putchunk(file, b"IEND")
    equal(arrayfiles.read(tmp_path / "a.png"), np.array([pixels], "uint16" if bits == 16 else "uint8"))


@pytest.mark.parametrize(("name", "kind"), [("a.png", "PNG"), ("a.jpg", "MPO")])
def test_further_frames_are_refused(command, name, kind):
    first, second = (Image.new("RGB", (4, 4), colour) for colour in ("red", "blue"))
    first.save(name, kind, save_all=True, append_images=[second])
    before = contents(Path())
    assert "2 frames" in command(f"run '{TURN}' {name} -o {name}", fails=True)
    assert contents(Path()) == before


@pytest.mark.parametrize("side", [2, 400])
def test_further_arrays_are_refused(command, side):
    with open("a.npy", "wb") as file:
        np.save(file, ramp(side, side, 3))
        np.save(file, ramp(2))
    assert "several arrays" in command(f"run '{TURN}' a.npy -o a.npy", fails=True)
