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
from kgen.plan import Plan, named

FORMAT = 1
#: How the reason of a remembered plan starts.
REASON = "it won when tuned"


def folder() -> Path:
    """`KGEN_TUNING_DIR`, or a folder of the user's data: unlike built kernels, results are not disposable."""
    given = os.environ.get("KGEN_TUNING_DIR")
    return Path(given).expanduser() if given else platformdirs.user_data_path("kgen", appauthor=False) / "tuning"


def _device_folder(device: str) -> Path:
    return folder() / hashlib.sha256(device.encode()).hexdigest()[:16]


def remember(device: str, kernel: str, plan: str) -> None:
    path = _device_folder(device) / f"{kernel}.json"
    try:
        with transaction() as new:
            new.make_folder(path.parent)
            new.write(path, json.dumps({"format": FORMAT, "device": device, "plan": plan}).encode())
    except OSError as error:
        advice = "Set KGEN_TUNING_DIR to a folder that you can write to."
        raise DeviceError(f"cannot store tuning results in {folder()}: {error.strerror}", advice=advice) from error


def chooser(device: str) -> Callable[[str, Sequence[Plan]], Plan] | None:
    """Picks the remembered plan for a kernel if it is still legal, else the default. None if nothing was tuned."""
    place = _device_folder(device)

    def choose(kernel: str, plans: Sequence[Plan]) -> Plan:
        try:
            stored = json.loads((place / f"{kernel}.json").read_bytes())
            label = stored["plan"] if stored["format"] == FORMAT else None
        except (OSError, ValueError, LookupError, TypeError):
            return plans[0]
        plan = named(plans, label) if isinstance(label, str) else None
        return plans[0] if plan is None else replace(plan, reason=f"{REASON}; {plan.reason}")

    return choose if os.path.isdir(place) else None
