"""A manifest as a JSON file, with checksums of itself and of its source."""

from __future__ import annotations

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from kgen.errors import NotationError
from kgen.export.manifest import (
    ArgumentEntry,
    Condition,
    DeviceEntry,
    FastVariant,
    KernelEntry,
    Manifest,
    ScalarEntry,
    SizeEntry,
    Temporary,
    TensorEntry,
    TypeVariant,
)
from kgen.export.migration import from_format_1
from kgen.export.module import Module
from kgen.export.portable.source import SUPPORT_FILE, support_source

FORMAT = 2
_AGAIN = "Export it again."


def _kernel(arguments: list[Any], **rest: Any) -> KernelEntry:
    return KernelEntry(arguments=[ArgumentEntry(**argument) for argument in arguments], **rest)


def _fast_variant(kernels: list[Any], temporaries: list[Any], **rest: Any) -> FastVariant:
    return FastVariant(
        kernels=[_kernel(**k) for k in kernels], temporaries=[Temporary(**t) for t in temporaries], **rest
    )


_LISTS: dict[str, Any] = {
    "tensors": TensorEntry,
    "variants": TypeVariant,
    "sizes": SizeEntry,
    "scalars": ScalarEntry,
    "conditions": Condition,
    "kernels": _kernel,
    "fast": _fast_variant,
}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _checksum(fields: dict[str, Any]) -> str:
    """It does not depend on the layout of the file, so a formatter may change that."""
    return _digest(json.dumps(fields, sort_keys=True, separators=(",", ":")))


def _laid_out(value: Any, indent: str = "") -> str:
    """JSON with whatever is short on one line."""
    flat, inner = json.dumps(value), indent + "  "
    if len(indent + flat) <= 100 or not isinstance(value, dict | list):
        return flat
    if isinstance(value, list):
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + f"\n{indent}]"
    lines = (f"{inner}{json.dumps(key)}: {_laid_out(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"


def manifest_text(module: Module) -> str:
    fields = {"format": FORMAT, "generator": "kgen", "source": f"{module.manifest.name}.cl"}
    fields |= {"source_sha256": _digest(module.source), "support_sha256": _digest(module.support)}
    fields |= asdict(module.manifest)
    return _laid_out(fields | {"sha256": _checksum(fields)}) + "\n"


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise NotationError(f"cannot read {path}: {error.strerror}") from None
    except ValueError:
        raise NotationError(f"{path} is damaged: it is not UTF-8 text", advice=_AGAIN) from None


def read_manifest(path: Path) -> Module:
    text = _text(path)
    try:
        fields = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NotationError(f"{path} is damaged: it is not JSON ({error})", advice=_AGAIN) from None
    if not isinstance(fields, dict) or type(fields.get("format")) is not int or fields["format"] < 1:
        raise NotationError(f"{path} is not a kgen manifest, or is damaged: it has no format version")
    if fields["format"] > FORMAT:
        headline = f"{path} has format {fields['format']}, which is newer than this kgen's format {FORMAT}"
        raise NotationError(headline, advice="Upgrade kgen, or export it again.")
    if fields.pop("sha256", None) != _checksum(fields):
        raise NotationError(f"{path} is damaged: it does not match its checksum", advice=_AGAIN)
    try:
        source, digest = path.with_name(fields["source"]), fields["source_sha256"]
        fields = from_format_1(fields) if fields["format"] == 1 else fields
        own = {key: value for key, value in fields.items() if key in Manifest.__dataclass_fields__}
        own.update({key: [make(**item) for item in own[key]] for key, make in _LISTS.items()})
        own["device"] = own["device"] and DeviceEntry(**own["device"])
        manifest = Manifest(**own)
    except (KeyError, TypeError, ValueError) as error:
        raise NotationError(f"{path} is damaged: a field is missing or wrong ({error})", advice=_AGAIN) from None
    code = _text(source)
    if _digest(code) != digest:
        raise NotationError(f"{source} is not the source that {path.name} was exported with", advice=_AGAIN)
    return Module(manifest, code, _support(path, fields.get("support_sha256", _digest(""))))


def _support(path: Path, digest: str) -> str:
    """The support file that a manifest was exported with. This release has its own at hand."""
    for text in ("", support_source()):
        if _digest(text) == digest:
            return text
    if _digest(text := _text(path.with_name(SUPPORT_FILE))) != digest:
        raise NotationError(f"{SUPPORT_FILE} is not the one that {path} was exported with", advice=_AGAIN)
    return text
