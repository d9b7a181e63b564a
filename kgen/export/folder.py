"""The files of an export, in their folder."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from kgen.codegen.c.spelling import identifier
from kgen.errors import Error, NotationError
from kgen.export.acl import SHARED_CLASS, kernel_class, shared_class
from kgen.export.header import SHARED_HEADER, embedded_source, header, shared_header
from kgen.export.manifest_file import manifest_text
from kgen.export.module import Module
from kgen.export.portable.source import SUPPORT_FILE, support_source
from kgen.files import transaction

_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")
_SIGNATURE = re.compile(rb'[Gg]enerated by kgen|"generator"\s*:\s*"kgen"')


def export_name(given: str | None, own: str) -> str:
    """It names files and C functions. A name that the user chose is refused rather than changed."""
    if given is None:
        return identifier(own)[:64]
    if not isinstance(given, str) or not _NAME.fullmatch(given):
        advice = "It names files and C functions: use a letter, then up to 63 letters, digits and `_`."
        raise NotationError(f"{given!r} cannot name an export", advice=advice)
    if given == "kgen":
        raise NotationError("'kgen' cannot name an export", advice="The shared header's functions have that prefix.")
    return given


def files_of(module: Module, folder: Path, embeds_source: bool = False) -> dict[Path, bytes]:
    """The source, the header and the manifest come first.

    An optional file that an earlier export left is among them, or a program would go on building the old kernels.
    """
    manifest = module.manifest
    texts = {"cl": module.source, "h": header(manifest), "json": manifest_text(module)}
    has_class = manifest.abi == "acl" or _is_generated(folder / f"{manifest.name}.acl.h")
    if embeds_source or has_class or _is_generated(folder / f"{manifest.name}.source.h"):
        texts["source.h"] = embedded_source(manifest.name, module.source)
    if has_class:
        texts["acl.h"] = kernel_class(manifest)
    return {folder / f"{manifest.name}.{suffix}": text.encode() for suffix, text in texts.items()}


def shared_files(folder: Path, abi: str) -> dict[Path, bytes]:
    """What all exports in a folder have in common."""
    texts = {SUPPORT_FILE: support_source(), SHARED_HEADER: shared_header()}
    texts |= {SHARED_CLASS: shared_class()} if abi == "acl" or _is_generated(folder / SHARED_CLASS) else {}
    return {folder / name: text.encode() for name, text in texts.items()}


def _contents(path: Path) -> bytes | None:
    """A checkout may have changed the ends of the lines."""
    try:
        return path.read_bytes().replace(b"\r\n", b"\n")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None


def _is_generated(path: Path) -> bool:
    return _SIGNATURE.search(_contents(path) or b"") is not None


def stale(*exports: Mapping[Path, bytes]) -> list[Path]:
    return [path for files in exports for path, data in files.items() if _contents(path) != data]


def write(*exports: Mapping[Path, bytes]) -> None:
    """Writes exports to their one folder. No file is replaced until all are written."""
    for files in exports:
        # A signed file vouches for damaged ones that are always written with it, but not for an optional one.
        was_exported = any(map(_is_generated, files))
        for path in files:
            is_ours = _is_generated(path) if path.name.endswith((".source.h", ".acl.h")) else was_exported
            if not is_ours and _contents(path):
                raise Error(f"{path} exists, and kgen did not write it", advice="Choose another name, or move it.")
    folder = next(iter(exports[0])).parent
    try:
        with transaction() as new:
            new.make_folder(folder)
            for files in exports:
                for path, data in files.items():
                    new.write(path, data)
    except OSError as error:
        raise Error(f"cannot write to {folder}: {error.strerror}") from None
