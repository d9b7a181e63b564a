"""Profiles: targets as JSON files. kgen has five of its own, and `kgen devices --profile` writes a device's."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from kgen.errors import DeviceError
from kgen.powers import floor_power
from kgen.targets.hardware import Target

FORMAT = 1
NAMES = ("cpu", "gpu", "nvidia", "mali", "adreno")
_FOLDER = Path(__file__).with_name("profile_data")
_AGAIN = "Write it on the device, with `kgen devices --profile FILE`."
#: A profile's kernels may meet any driver, so it names none.
_FIELDS = {field.name: field for field in fields(Target) if field.name not in ("driver", "portable")}


def profile_text(target: Target) -> str:
    facts = {name: value for name, value in asdict(target).items() if name in _FIELDS}
    return json.dumps({"format": FORMAT, "generator": "kgen", **facts}, indent=2) + "\n"


def _is_valid(name: str, value: Any) -> bool:
    if name == "kind":
        return value in ("cpu", "gpu")
    if type(value).__name__ != _FIELDS[name].type:
        return False
    if name == "vector_bytes":
        return bool(16 <= value <= 64 and floor_power(value) == value)
    return type(value) is not int or value > 0


def read_profile(path: Path) -> Target:
    try:
        facts = json.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise DeviceError(f"cannot read the profile {path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise DeviceError(f"{path} is not a profile: it is not JSON ({error})", advice=_AGAIN) from None
    if not isinstance(facts, dict) or type(facts.get("format")) is not int or "kind" not in facts:
        raise DeviceError(f"{path} is not a profile", advice=_AGAIN)
    if facts["format"] > FORMAT:
        raise DeviceError(f"{path} has format {facts['format']}, which is newer than this kgen", advice="Upgrade kgen.")
    facts = {name: value for name, value in facts.items() if name not in ("format", "generator", "about")}
    for name, value in facts.items():
        if name not in _FIELDS or not _is_valid(name, value):
            raise DeviceError(f"the profile {path} cannot have {name} = {value!r}", advice=_AGAIN)
    try:
        return Target(**facts, portable=True)
    except TypeError:
        missing = next(name for name in _FIELDS if name not in facts)
        raise DeviceError(f"the profile {path} has no {missing}", advice=_AGAIN) from None


PROFILES = {name: read_profile(_FOLDER / f"{name}.json") for name in NAMES}
CPU, GPU = PROFILES["cpu"], PROFILES["gpu"]


def named(target: str | os.PathLike[str] | Target) -> Target:
    """The target that a user's `target=` option means: a profile's name or its file."""
    if isinstance(target, Target):
        return target
    if isinstance(target, str) and target.strip().lower() in PROFILES:
        return PROFILES[target.strip().lower()]
    if isinstance(target, str | os.PathLike) and os.path.isfile(path := os.path.expanduser(target)):
        return read_profile(Path(path))
    advice = "`kgen devices --profile FILE` writes such a file."
    raise DeviceError(f"target must be {', '.join(NAMES)} or a profile's file, not {target!r}", advice=advice)
