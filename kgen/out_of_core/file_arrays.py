"""Arrays in files, for results that should not have to fit in memory."""

from __future__ import annotations

import mmap
import os
import sys
import tempfile
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from kgen.errors import DeviceError
from kgen.program import Spec


def mapped(file: BinaryIO, spec: Spec) -> np.ndarray:
    """An array in the file, from its current position on."""
    file.flush()
    offset = file.tell()
    if not spec.nbytes:
        return np.empty(spec.shape, spec.dtype)
    if hasattr(os, "posix_fallocate"):  # Otherwise a full disk would end the process, with SIGBUS.
        os.posix_fallocate(file.fileno(), offset, spec.nbytes)
    array = np.memmap(file, spec.dtype, "r+", offset, spec.shape)
    if sys.platform == "linux" and isinstance(array.base, mmap.mmap):
        with suppress(OSError):  # Huge pages save most of the page faults, where the system has them.
            array.base.madvise(mmap.MADV_HUGEPAGE)
    return array


def temporary_array(spec: Spec, most_in_memory: int) -> np.ndarray:
    """An array to work in. A large one is a temporary file, which goes when the array does."""
    if spec.nbytes <= most_in_memory:
        return np.empty(spec.shape, spec.dtype)
    try:
        with tempfile.TemporaryFile(prefix="kgen-") as file:
            return mapped(file, spec)
    except OSError as error:
        raise DeviceError(
            f"cannot make a temporary file of {spec.nbytes:,} bytes in {tempfile.gettempdir()}: {error.strerror}",
            advice="Set TMPDIR to a folder with room.",
        ) from error
