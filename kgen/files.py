"""Writes files so that a failure, or a signal that ends the process, leaves what was there and nothing else."""

from __future__ import annotations

import ctypes
import itertools
import os
import secrets
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_ENDING_SIGNALS = [number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP")]
#: The system's handler of a signal, or None for its default action. `signal.getsignal` misses those set from C.
_installed_handler = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))


class _Replacement:
    """One file's new contents and, while they can still be needed, its old ones. Both lie beside it."""

    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        stem = f".{self.path.name[:50]}.{secrets.token_hex(4)}"
        self.new, self.old = (self.path.with_name(f"{stem}.{age}.part") for age in ("new", "old"))
        self.file: BinaryIO | None = None
        self.existed = os.path.exists(self.path)


class Transaction:
    """New files that take the places of the old ones all together, or not at all."""

    def __init__(self) -> None:
        self._replacements: list[_Replacement] = []
        self._folders: list[Path] = []
        self._to_undo: list[_Replacement] = []

    def make_folder(self, folder: Path) -> None:
        """Makes the folder and its parents. They are removed again if they stay empty."""
        missing = itertools.takewhile(lambda path: not os.path.exists(path), (folder, *folder.parents))
        self._folders[:0] = missing
        folder.mkdir(parents=True, exist_ok=True)

    def open(self, path: Path) -> BinaryIO:
        """An empty file that is to replace `path`, with its permissions. The transaction closes it."""
        replacement = _Replacement(path)
        self._replacements.append(replacement)
        replacement.file = replacement.new.open("x+b")
        if replacement.existed:
            shutil.copymode(replacement.path, replacement.new)
        return replacement.file

    def write(self, path: Path, data: bytes) -> None:
        """Gives `path` these contents, and keeps no file open."""
        file = self.open(path)
        file.write(data)
        _finish(file)

    def commit(self) -> None:
        for replacement in self._replacements:
            if replacement.file is not None and not replacement.file.closed:
                _finish(replacement.file)
        for replacement in self._replacements:
            with suppress(OSError):  # It is a new file, or the file system has no links.
                os.link(replacement.path, replacement.old)
        for replacement in self._replacements:
            self._to_undo.append(replacement)
            os.replace(replacement.new, replacement.path)
        self._to_undo = []

    def close(self) -> None:
        for replacement in self._replacements:
            with suppress(OSError):
                if replacement.file is not None:
                    replacement.file.close()

    def clean_up(self) -> None:
        """Undoes an unfinished commit, and removes all but the results. A signal may call it at any moment."""
        for replacement in self._to_undo:
            with suppress(OSError):
                if replacement.existed:
                    os.replace(replacement.old, replacement.path)
                elif not replacement.new.exists():
                    replacement.path.unlink()
        for path in (path for replacement in self._replacements for path in (replacement.new, replacement.old)):
            with suppress(OSError):
                path.unlink()
        for folder in self._folders:
            with suppress(OSError):
                folder.rmdir()


def _finish(file: BinaryIO) -> None:
    with file:
        file.flush()
        os.fsync(file.fileno())  # Some file systems report a full disk only here.


_unfinished: set[Transaction] = set()


@contextmanager
def transaction() -> Iterator[Transaction]:
    """The files that the block opens are committed if it succeeds."""
    files = Transaction()
    with _cleaning_up_at_signals():
        try:
            _unfinished.add(files)
            yield files
            files.commit()
        finally:
            files.close()
            files.clean_up()
            _unfinished.discard(files)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A transaction of one file."""
    with transaction() as files:
        yield files.open(path)


@contextmanager
def _cleaning_up_at_signals() -> Iterator[None]:
    """Handles the signals that would end the process at once. Those that the program handles are left to it."""
    is_main = threading.current_thread() is threading.main_thread()
    taken = [number for number in _ENDING_SIGNALS if is_main and _installed_handler(number) is None]
    try:
        for number in taken:
            signal.signal(number, _clean_up_and_end)
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)


def _clean_up_and_end(number: int, frame: object) -> None:
    for files in list(_unfinished):
        files.clean_up()
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    raise SystemExit(128 + number)  # The first process of a container outlives the default action.
