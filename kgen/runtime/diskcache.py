"""Built programs on disk: one checksummed file each, replaced atomically, with no locks. Any failure is a miss."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import platformdirs

from kgen.errors import DeviceError
from kgen.files import replacing

_DEFAULT_LIMIT = 256 << 20
_ENTRY, _UNFINISHED = ".bin", ".part"
_CHECKSUM_BYTES = hashlib.sha256().digest_size
#: Trimming lists the whole folder, so a process does it at its first write and then after each such share of the limit.
_TRIM_SHARE = 16
_written_since_trim: dict[Path, int] = {}


class CacheSummary(NamedTuple):
    folder: Path
    entries: int
    bytes: int


def cache_folder() -> Path:
    """Where the disk cache is: `KGEN_CACHE_DIR`, or the user's cache folder."""
    return Path(os.environ.get("KGEN_CACHE_DIR") or platformdirs.user_cache_dir("kgen", appauthor=False)).expanduser()


def cache_summary() -> CacheSummary:
    """The folder, the number of entries and their total size."""
    sizes = [status.st_size for path, status in _files() if path.suffix == _ENTRY]
    return CacheSummary(cache_folder(), len(sizes), sum(sizes))


def clear_cache() -> CacheSummary:
    """Delete the disk cache's entries, and nothing else in its folder. Returns what it held."""
    before = cache_summary()
    for path, _ in _files():
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise DeviceError(f"cannot clear the cache in {before.folder}: {error.strerror}") from error
    return before


def key_of(*parts: str) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()


def load(key: str) -> bytes | None:
    path = _entries() / f"{key}{_ENTRY}"
    try:
        if not _limit() or not _is_private(path.parent):
            return None
        content = path.read_bytes()
    except OSError:
        return None
    payload = content[_CHECKSUM_BYTES:]
    if content[:_CHECKSUM_BYTES] != _checksum(key, payload):
        return None
    with contextlib.suppress(OSError):
        os.utime(path)
    return payload


def store(key: str, fetch: Callable[[], bytes]) -> None:
    """Save what `fetch` returns. It is called only if a file can be made, as PoCL compiles again to answer it."""
    folder, limit = _entries(), _limit()
    if not limit:
        return
    with contextlib.suppress(OSError):
        folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.mkdir(mode=0o700, exist_ok=True)
        if not _is_private(folder):
            return
        with replacing(folder / f"{key}{_ENTRY}") as file:
            os.chmod(file.name, 0o600)
            payload = fetch()
            file.write(_checksum(key, payload) + payload)
        written = _written_since_trim.get(folder, limit) + _CHECKSUM_BYTES + len(payload)
        _written_since_trim[folder] = written
        if written > limit // _TRIM_SHARE:
            _written_since_trim[folder] = 0
            _trim(limit - limit // _TRIM_SHARE)


def _entries() -> Path:
    return cache_folder() / "programs"


def _limit() -> int:
    text = os.environ.get("KGEN_CACHE_BYTES", "").strip()
    if text and not text.isdecimal():
        raise DeviceError(f"KGEN_CACHE_BYTES must be a number of bytes, not {text!r}")
    return int(text) if text else _DEFAULT_LIMIT


def _is_private(folder: Path) -> bool:
    """Entries are machine code, so a folder that someone else can write to is not trusted."""
    status = folder.stat()
    return not hasattr(os, "geteuid") or (status.st_uid == os.geteuid() and not status.st_mode & 0o022)


def _checksum(key: str, payload: bytes) -> bytes:
    return hashlib.sha256(key.encode() + payload).digest()


def _files() -> list[tuple[Path, os.stat_result]]:
    found = []
    with contextlib.suppress(OSError):
        for path in _entries().iterdir():
            if path.suffix == _UNFINISHED or (path.suffix == _ENTRY and len(path.stem) == 2 * _CHECKSUM_BYTES):
                with contextlib.suppress(OSError):  # Another process may have just removed it.
                    found.append((path, path.stat()))
    return found


def _trim(room: int) -> None:
    """Keep the most recently used files that fit in `room` bytes."""
    for path, status in sorted(_files(), key=lambda file: -file[1].st_mtime_ns):
        room -= status.st_size
        if room < 0:
            path.unlink(missing_ok=True)
