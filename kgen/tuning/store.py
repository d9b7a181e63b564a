"""Remembers the winners of tuning: one small JSON file for each device and kernel, replaced atomically."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import platformdirs

from kgen.errors import DeviceError
from kgen.files import transaction
from kgen.schedule import Choices, Plan, rebuilt
from kgen.tuning.migration import choices_in_label

FORMAT = 2
#: How the reason of a remembered plan starts.
REASON = "it won when tuned"


def folder() -> Path:
    """`KGEN_TUNING_DIR`, or a folder of the user's data: unlike built kernels, results are not disposable."""
    given = os.environ.get("KGEN_TUNING_DIR")
    return Path(given).expanduser() if given else platformdirs.user_data_path("kgen", appauthor=False) / "tuning"


def _device_folder(device: str) -> Path:
    return folder() / hashlib.sha256(device.encode()).hexdigest()[:16]


def remember(device: str, kernel: str, choices: Choices) -> None:
    path = _device_folder(device) / f"{kernel}.json"
    try:
        with transaction() as new:
            new.make_folder(path.parent)
            new.write(path, json.dumps({"format": FORMAT, "device": device, "choices": choices}).encode())
    except OSError as error:
        advice = "Set KGEN_TUNING_DIR to a folder that you can write to."
        raise DeviceError(f"cannot store tuning results in {folder()}: {error.strerror}", advice=advice) from error


def _stored(path: Path) -> Choices | None:
    """The choices in a result. None if it is missing, damaged, or of a later format."""
    try:
        match json.loads(path.read_bytes()):
            case {"format": 1, "plan": str(label)}:
                return choices_in_label(label)
            case {"format": 2, "choices": dict(choices)}:
                return choices
    except (OSError, ValueError):
        pass
    return None


def chooser(device: str) -> Callable[[str, Sequence[Plan]], Plan] | None:
    """Picks the remembered plan for a kernel if it is still legal, else the default. None if nothing was tuned."""
    place = _device_folder(device)

    def choose(kernel: str, plans: Sequence[Plan]) -> Plan:
        choices = _stored(place / f"{kernel}.json")
        plan = None if choices is None else rebuilt(plans, choices)
        return plans[0] if plan is None else replace(plan, reason=f"{REASON}; {plan.reason}")

    return choose if os.path.isdir(place) else None
