"""Which file a host array lies in. Two maps of one file share their bytes, though not their addresses."""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import sys
import weakref
from typing import Any, NamedTuple

import numpy as np

from kgen.runtime.byte_views import host_view, overlap
from kgen.runtime.hostmemory import address_of, lineage

# In an entry of Linux's page map: the page is present, and it belongs to a file or to shared memory.
_PRESENT, _FILE_OR_SHARED = 1 << 63, 1 << 61


class FileMap(NamedTuple):
    """A range of addresses that shows part of a file, or of a block of shared memory."""

    addresses: range
    #: The file's device and inode.
    file: tuple[Any, Any]
    #: In the file, of the first address.
    offset: int
    #: Writes reach the file, as they do unless the map is copy-on-write.
    is_shared: bool
    #: The file may have moved since.
    path: str

    @property
    def shift(self) -> int:
        """From an address to its position in the file."""
        return self.offset - self.addresses.start

    def is_at_its_path(self) -> bool:
        return os.path.isfile(self.path) and os.stat(self.path).st_ino == int(self.file[1])


_known: weakref.WeakKeyDictionary[mmap.mmap, FileMap] = weakref.WeakKeyDictionary()


def file_map(array: np.ndarray) -> FileMap | None:
    """The map that holds the array's first element, if one does."""
    bases = lineage(array)
    owner = bases[-1]
    if _is_allocated(owner) or not array.size:
        return None
    if sys.platform != "linux":
        return _from_numpy(bases)
    address = address_of(array)
    if not isinstance(owner, mmap.mmap):
        return _from_linux(address)
    found = _known.get(owner)
    if (found is None or address not in found.addresses) and (found := _from_linux(address)):
        _known[owner] = found
    return found


def may_be_mapped(array: np.ndarray) -> bool:
    return not _is_allocated(array if array.base is None else lineage(array)[-1])


def written_through(written: np.ndarray, other: np.ndarray) -> bool:
    """Whether a write to the first array changes the second by way of a file that both map."""
    if not may_be_mapped(written) or not may_be_mapped(other) or _is_private(written):
        return False
    first = file_map(written)
    second = file_map(other) if first and first.is_shared else None
    if not first or not second or first.file != second.file:
        return False
    views = (host_view(array) for array in (written, other))
    return overlap(*(view._replace(start=view.start + place.shift) for view, place in zip(views, (first, second))))


def _is_allocated(owner: Any) -> bool:
    return owner.flags.owndata if isinstance(owner, np.ndarray) else isinstance(owner, bytes | bytearray)


def _is_private(array: np.ndarray) -> bool:
    """Whether Linux's page map rules out a shared map. It answers for a tensor far sooner than the list of maps."""
    if sys.platform != "linux" or not array.size:
        return False
    address = address_of(array)
    ctypes.string_at(address, 1)  # This makes the page present.
    with contextlib.suppress(OSError), open("/proc/self/pagemap", "rb", buffering=0) as pages:
        entry = int.from_bytes(os.pread(pages.fileno(), 8, address // mmap.PAGESIZE * 8), sys.byteorder)
        return entry & (_PRESENT | _FILE_OR_SHARED) == _PRESENT
    return False


def _from_linux(address: int) -> FileMap | None:
    """The kernel knows every map, whichever library made it and whatever has become of the file's name."""
    with contextlib.suppress(OSError), open("/proc/self/maps", "rb") as lines:
        for line in lines:
            span, permissions, offset, device, inode, *path = line.rstrip(b"\n").split(maxsplit=5)
            start, end = span.split(b"-")
            addresses = range(int(start, 16), int(end, 16))
            if address in addresses and int(inode):
                name = os.fsdecode(b"".join(path))
                return FileMap(addresses, (device, inode), int(offset, 16), permissions.endswith(b"s"), name)
            if address < addresses.stop:
                break
    return None


def _from_numpy(bases: list[Any]) -> FileMap | None:
    """Other systems do not list their maps, so only an `np.memmap` of a named file is recognised."""
    whole = next((base for base in reversed(bases) if isinstance(base, np.memmap)), None)
    if whole is not None and whole.filename is not None:
        with contextlib.suppress(OSError):
            status, start = os.stat(whole.filename), address_of(whole)
            addresses, file = range(start, start + whole.nbytes), (status.st_dev, status.st_ino)
            return FileMap(addresses, file, whole.offset, whole.mode != "c", str(whole.filename))
    return None
