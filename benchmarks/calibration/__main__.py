"""The calibration command."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

import kgen
from benchmarks.calibration import fitting, measuring, models, records
from kgen import runtime, targets

# Well beyond the caches of each kind of device.
_MEGABYTES = {"cpu": 192, "gpu": 384}
_FILES = click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))


@click.group()
def main() -> None:
    """Calibrates the planner's cost models. Regret is the time of the chosen plan over the best that was measured."""


@main.command(context_settings={"show_default": True})
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--maps", default=400, type=click.IntRange(1), help="The most maps to time.")
@click.option("--seconds", default=1800.0, type=click.FloatRange(0), help="When to stop and write what is done.")
@click.option("--seed", default=0, help="Another seed draws other maps.")
@click.option("--megabytes", type=click.FloatRange(0.05), help=f"What a map moves; by default {_MEGABYTES}.")
@click.option("--jobs", type=click.IntRange(1), help="Processes that build kernels; by default one for each core.")
@click.option("--target", "profile", help="A profile to plan for, in place of the device's own.")
def measure(
    file: Path, maps: int, seconds: float, seed: int, megabytes: float | None, jobs: int | None, profile: str | None
) -> None:
    """Times several plans of random maps on the default device, and writes them to FILE as JSON in gzip."""
    deadline, done = time.monotonic() + seconds, []
    if not os.access(file.parent, os.W_OK):
        raise click.ClickException(f"cannot write to the folder {file.parent}")
    try:
        target = targets.named(profile) if profile else runtime.target_of(runtime.default_queue().device)
        moved = round((megabytes or _MEGABYTES[target.kind]) * 1024) << 10
        jobs = min(jobs or len(os.sched_getaffinity(0)), maps)
        for record in measuring.measure(target, maps, deadline, moved, seed, jobs, click.echo):
            done.append(record)
    except kgen.Error as error:
        raise click.ClickException(str(error)) from None
    finally:
        if done:
            records.write(file, target, done)
    if not done:
        raise click.ClickException("no map was timed; allow more --seconds")
    speed = np.exp(np.mean([np.log(record.copy / record.plans[0][1]) for record in done]))
    click.echo(f"wrote {len(done)} maps to {file}; on {target.name}, their default plans reach {speed:.2f} of a copy")


class _Study:
    """The timings of some files, split into training maps and held-out ones."""

    def __init__(self, files: Sequence[Path]) -> None:
        contents = [records.read(file) for file in files]
        tables = {models.table_name(target) for target, _ in contents}
        if len(tables) > 1:
            raise click.ClickException(f"the files are for different tables of weights: {', '.join(sorted(tables))}")
        found = [fitting.sample_of(target, record) for target, own in contents for record in own]
        samples = [sample for sample in found if sample]
        self.held_samples = [sample for sample in samples if sample.is_held_out]
        if not 0 < len(self.held_samples) < len(samples):
            raise click.ClickException(f"{len(samples)} maps are too few to hold some out")
        self.training = fitting.Contests([sample.contest for sample in samples if not sample.is_held_out])
        self.held_out = fitting.Contests([sample.contest for sample in self.held_samples])
        weights = models.weights_of(contents[0][0])
        self.names, self.today = list(weights), np.array(list(weights.values()), float)
        click.echo(f"kgen.schedule.{tables.pop()}: {self.training.count} training maps, {self.held_out.count} held out")
        if len(samples) < len(found):
            click.echo(f"{len(found) - len(samples)} more have no measured plan that the planner still lists")

    def compare(self, rows: dict[str, np.ndarray]) -> None:
        click.echo(f"\n{'regret':10}{'training':>10}{'held out':>10}  held out, planned again")
        for name, weights in rows.items():
            regret, unknown = fitting.replanned(self.held_samples, dict(zip(self.names, weights.tolist())))
            cells = "".join(f"{contests.regret(weights)[0]:10.4f}" for contests in (self.training, self.held_out))
            click.echo(f"{name:10}{cells}  {regret:.4f}, but for {unknown} maps whose plan was not measured")
        click.echo(f"{'at best':10}{self.training.floor:10.4f}{self.held_out.floor:10.4f}")


@main.command()
@_FILES
def fit(files: Sequence[Path]) -> None:
    """Fits the weights to the timings in FILES, and prints them. It needs no device."""
    study = _Study(files)
    fitted = fitting.fit(study.training, study.today)
    study.compare({"before": study.today, "after": fitted})
    click.echo()
    for name, old, new in zip(study.names, study.today, fitted):
        click.echo(f"{name} = {new:.3g}" + (f"  # was {old:.3g}" if f"{new:.3g}" != f"{old:.3g}" else ""))


@main.command()
@_FILES
@click.option("--fitted", is_flag=True, help="Start from the weights that `fit` prints, instead of the planner's.")
def ablate(files: Sequence[Path], fitted: bool) -> None:
    """Says what each term is worth on the timings in FILES, and which can go together. It needs no device."""
    study = _Study(files)
    weights = fitting.fit(study.training, study.today) if fitted else study.today
    regrets = study.held_out.regret(fitting.without_each(weights))
    trained, held = study.training.reach(weights), study.held_out.reach(weights)
    click.echo(f"\n{'without':24}{'held-out regret':>16}{'held-out maps that it bears on':>32}")
    for place in np.argsort(-regrets, kind="stable"):
        if weights[place] and trained[place] + held[place]:
            click.echo(f"{study.names[place]:24}{regrets[place]:16.4f}{held[place]:32}")
    is_known = fitting.stays_measured(study.held_samples, dict(zip(study.names, weights.tolist())))
    removed, doubted = fitting.removable(study.training, study.held_out, weights, is_known)
    for heading, places in (
        ("already 0", np.flatnonzero(weights == 0)),
        ("not judged, as they bear on none of these maps", np.flatnonzero((weights > 0) & (trained + held == 0))),
        ("in doubt, as without them the planner picks plans that were not measured", doubted),
        ("removable together for under 1%, in order", removed),
    ):
        click.echo(f"\n{heading}: {', '.join(study.names[place] for place in places) or 'none'}")
    left = weights.copy()
    left[removed] = 0
    study.compare({"with": weights, "without": left})


if __name__ == "__main__":
    main()
