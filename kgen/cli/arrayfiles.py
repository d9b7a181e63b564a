"""Reads and writes arrays as .npy, PNG and JPEG files. Nothing is ever unpickled."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import click
import numpy as np
from PIL import Image, UnidentifiedImageError

import kgen
from kgen import dtypes
from kgen.cli import images
from kgen.cli.failures import reason
from kgen.cli.invocation import Inputs
from kgen.cli.values import split_name

#: A larger .npy file is mapped instead of read or written.
MOST_IN_MEMORY = 1 << 20


def read_inputs(texts: Sequence[str]) -> Inputs:
    """The array in each `FILE` or `NAME=FILE`."""
    named = ((None, text) if os.path.exists(text) else split_name(text) for text in texts)
    return [(name, read(Path(path).expanduser())) for name, path in named]


def read(path: Path) -> np.ndarray:
    try:
        return _read_npy(path) if path.suffix.lower() == ".npy" else images.read(path)
    except UnidentifiedImageError:
        raise click.ClickException(f"cannot read {path}: it is not a .npy, PNG or JPEG file") from None
    except (OSError, ValueError, EOFError, SyntaxError, Image.DecompressionBombError) as error:
        raise click.ClickException(f"cannot read {path}: {reason(error)}") from None


def _read_npy(path: Path) -> np.ndarray:
    array: np.ndarray
    with path.open("rb") as file:
        if path.stat().st_size > MOST_IN_MEMORY:
            array = np.lib.format.open_memmap(path, "r")
            file.seek(array.offset + array.nbytes)
        else:
            array = np.lib.format.read_array(file, allow_pickle=False)
        if file.read(len(np.lib.format.MAGIC_PREFIX)) == np.lib.format.MAGIC_PREFIX:
            raise ValueError("it has several arrays, and all but one would be lost. Save each to a file of its own")
    # The format has no name for bfloat16, so np.save marks it as two raw bytes.
    return array.view(dtypes.BY_NAME["bfloat16"]) if array.dtype == np.dtype("V2") else array


def check_outputs(paths: Sequence[Path], specs: Sequence[kgen.Spec]) -> None:
    """Refuses, before any work, files that cannot hold these results."""
    if len(paths) != len(specs):
        count = f"{len(specs)} output{'s' * (len(specs) != 1)}"
        raise click.ClickException(f"the op has {count}, and -o names {len(paths)}. Give -o once for each output.")
    if len({path.resolve() for path in paths}) < len(paths):
        raise click.ClickException("two outputs would go to the same file")
    for path, spec in zip(paths, specs):
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise click.ClickException(f"cannot write {path}: it is not a file that you may change")
        if dtypes.is_float8(spec.dtype):
            raise click.ClickException(f"{path} cannot record the type {spec.dtype.name}. Use bitcast(x, uint8).")
        if path.suffix.lower() in images.FORMATS:
            images.check(path, spec)
        elif path.suffix.lower() != ".npy":
            raise click.ClickException(f"cannot write {path}: the name must end in .npy, .png, .jpg or .jpeg")


@contextmanager
def write_errors(*paths: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise click.ClickException(f"cannot write {', '.join(map(str, paths))}: {reason(error)}") from None


def save(path: Path, file: BinaryIO, array: np.ndarray) -> None:
    """In the format that the path's suffix names.

    Given a real file, Pillow and NumPy write to its descriptor and can miss a short write. So neither sees the file.
    """
    if path.suffix.lower() in images.FORMATS:
        file.write(images.encoded(path, array))
    else:
        np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
    file.flush()
