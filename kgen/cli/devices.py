"""`kgen devices`."""

from collections import Counter
from contextlib import closing
from pathlib import Path

import click
from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from kgen import runtime
from kgen.cli import checks
from kgen.cli.invocation import device_option
from kgen.cli.worker import Worker, WorkerFailure
from kgen.export import write
from kgen.targets.profiles import profile_text


@click.command()
@click.option("--check", is_flag=True, help="Run every kind of kernel on the device in use, and compare the results.")
@device_option
@click.option(
    "--timeout",
    type=click.FloatRange(0, 86400, min_open=True),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="After this long, a check counts as hung.",
)
@click.option(
    "--profile",
    type=click.Path(dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Write what the planner knows of the device in use, for --target on another machine.",
)
def devices(check: bool, device: str | None, timeout: float, profile: Path | None) -> None:
    """List the OpenCL devices, best first.

    A star marks the one in use. Choose another with --device, or KGEN_DEVICE, set to its number or to part of its name.
    """
    if check:
        _check(device, timeout)
    if profile is not None:
        _write_profile(device, profile)
    elif not check:
        _list(device)


def _write_profile(device: str | None, path: Path) -> None:
    target = runtime.target_of(runtime.default_queue(device).device)
    write({path: profile_text(target).encode()})
    click.echo(f"{path}: {target.name}")


def _check(device: str | None, timeout: float) -> None:
    """This process never starts OpenCL. A worker does, and each failure gets the remaining checks a new one."""
    pending, width = list(checks.CHECKS), max(len(check.name) for check in checks.CHECKS)
    verdicts: Counter[str] = Counter()
    while pending:
        with closing(Worker(timeout)) as worker:
            try:
                description = worker.call(checks.use_device, device)
            except WorkerFailure as failure:
                raise click.ClickException(f"the device could not be started: {failure}") from None
            if not verdicts:
                click.echo(description)
            verdict = "ok"
            while pending and verdict != "failed":
                check = pending.pop(0)
                try:
                    verdict, details = worker.call(checks.run_check, check)
                except WorkerFailure as failure:
                    verdict, details = "failed", str(failure).splitlines()[0]
                click.echo(f"{verdict:8} {check.name:{width}}  {details}")
                verdicts[verdict] += 1
    click.echo(", ".join(f"{verdicts[verdict]} {verdict}" for verdict in ("ok", "skipped", "failed")))
    if verdicts["failed"]:
        advice = "kgen's kernels are not safe on this driver. Please report the lines above."
        raise click.ClickException(f"{verdicts['failed']} of {verdicts.total()} checks failed: {advice}")


def _list(device: str | None) -> None:
    # If there is none, the error lists what was found and what to install.
    chosen = runtime.default_queue(device).device
    table = Table("", "device", "platform", "kind", "units", "memory", "driver", box=None, pad_edge=False)
    for report in runtime.describe_devices():
        number = "-" if report.problem else f"{report.number}{'*' * (report.device == chosen)}"
        name = f"{report.name} ({report.problem})" if report.problem else report.name
        facts = (report.platform, report.kind, str(report.compute_units), decimal(report.memory_bytes), report.driver)
        table.add_row(*map(Text, (number, name, *facts)))
    console = Console()
    if not console.is_terminal:
        console.width = 1000  # One device to a line, for grep.
    console.print(table)
