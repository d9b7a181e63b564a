"""The file of timings: JSON in gzip."""

from __future__ import annotations

import gzip
import json
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import click

from benchmarks.calibration.maps import Map
from kgen.schedule import Choices
from kgen.targets import Target


class Record(NamedTuple):
    """The timings of one map, in seconds."""

    map: Map
    #: Of a copy that moves as many bytes.
    copy: float
    #: The planner's first plan comes first. `kgen.schedule.choices.label_of` gives the label of each.
    plans: Sequence[tuple[Choices, float]]


def write(path: Path, target: Target, records: Sequence[Record]) -> None:
    profile = asdict(replace(target, driver=None))  # A driver's quirks change no plan of these maps.
    text = json.dumps({"target": profile, "records": records}, separators=(",", ":"))
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


def read(path: Path) -> tuple[Target, list[Record]]:
    try:
        content = json.loads(gzip.decompress(path.read_bytes()))
        return Target(**content["target"]), [Record(Map(*map_), *rest) for map_, *rest in content["records"]]
    except (OSError, EOFError, ValueError, KeyError, TypeError) as error:
        raise click.ClickException(f"{path} is not a file that `measure` wrote ({error})") from None
