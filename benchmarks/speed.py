"""Runs the suites beside a copy and the peers: `python -m benchmarks.speed core maps fused models scans`."""

from __future__ import annotations

import json
import re
from functools import partial
from pathlib import Path

import click
import numpy as np

import kgen
from benchmarks import peers
from benchmarks.case import Case
from benchmarks.report import row, summary
from benchmarks.suites import LEAST_BYTES, SUITES
from kgen import runtime
from kgen.tuning import Copies, medians

ROUNDS = 9
# After PyTorch returns, its threads keep the cores busy. Whatever runs next, a copy too, is slowed for about 25 ms.
SETTLE_SECONDS = {"cpu": 0.03, "gpu": 0}
#: Against the peers, kgen gets the kind of array that they get.
ON_NUMPY, ON_TENSORS = "kgen on NumPy arrays", "kgen on CUDA tensors"


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def check(case: Case, got, want) -> None:
    for ours, theirs in zip(got, want, strict=True):
        if case.tolerance:
            most = case.tolerance * np.abs(theirs, dtype="float32").max()
            agree = ours.shape == theirs.shape and np.abs(np.subtract(ours, theirs, dtype="float32")).max() <= most
        else:
            agree = ours.dtype == theirs.dtype and np.array_equal(ours.view(np.uint8), theirs.view(np.uint8))
        if not agree:
            raise click.ClickException(f"{case.name}: kgen's result differs from the peer's")


def measure(case: Case, names: list[str]) -> dict:
    """kgen's result is checked against NumPy's or CuPy's, or for a case that has neither, against every peer's."""
    queue = runtime.default_queue()
    target = runtime.target_of(queue.device)
    factor = case.factor(LEAST_BYTES[target.kind])
    arrays = [given.array(factor) for given in case.inputs]
    resident = [kgen.to_device(array) for array in arrays]
    others = peers.prepare(names, target.kind, case, arrays)
    if case.array_peer is not None:
        judges = [others.get("CuPy") or peers.prepare(["NumPy"], "cpu", case, arrays)["NumPy"]]
    elif not (judges := list(others.values())):
        raise click.ClickException(f"{case.name}: checking the result needs PyTorch")
    got = [runtime.to_host(result) for result in as_tuple(case.op(*resident))]
    for judge in judges:
        check(case, got, [np.ascontiguousarray(judge.to_numpy(result)) for result in as_tuple(judge.run())])

    moved = case.lower(factor).count_bytes()
    copies = Copies(moved, queue)
    works = {"kgen": partial(case.op, *resident), **copies.works}
    if target.kind == "cpu":
        works[ON_NUMPY] = partial(case.op, *arrays)
    waits = dict.fromkeys(works, queue.finish)
    if target.kind == "gpu" and (eager := others.get("PyTorch")):
        works[ON_TENSORS], waits[ON_TENSORS] = partial(case.op, *eager.inputs), eager.wait
        if not all(np.array_equal(eager.to_numpy(a), b) for a, b in zip(as_tuple(works[ON_TENSORS]()), got)):
            raise click.ClickException(f"{case.name}: kgen's results differ between CUDA tensors and OpenCL arrays")
    waits |= {name: peer.wait for name, peer in others.items()}
    works |= {name: peer.run for name, peer in others.items()}
    times = medians(works, waits, ROUNDS, SETTLE_SECONDS[target.kind])
    return {
        "name": case.name,
        "bytes": moved,
        "copy": copies.fastest(times),
        "kgen": times["kgen"],
        "as peers": times.get(ON_NUMPY) or times.get(ON_TENSORS) or times["kgen"],
        "peers": {name: times[name] for name in others},
    }


@click.command()
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option("--only", default="", help="Run the cases whose names match this regular expression.")
@click.option("--skip", multiple=True, help="Leave out a peer, such as torch.compile.")
@click.option("--save", type=click.Path(path_type=Path), help="Write the timings here, for benchmarks.report.")
def main(suites: tuple[str, ...], only: str, skip: tuple[str, ...], save: Path | None) -> None:
    target = runtime.target_of(runtime.default_queue().device)
    names = [name for name in peers.NAMES[target.kind] if name not in skip]
    for name in [name for name in names if not peers.is_installed(name)]:
        click.echo(f"{name} is not installed, and is skipped")
        names.remove(name)
    click.echo(target.name)
    results: dict = {"device": target.name, "suites": {}}
    for suite in suites or SUITES:
        measured = results["suites"][suite] = []
        for case in (case for case in SUITES[suite] if re.search(only, case.name)):
            measured.append(measure(case, names))
            click.echo(row(measured[-1]))
            if save:
                save.write_text(json.dumps(results, indent=1) + "\n")
        if measured:
            click.echo(f"{suite}: {summary(measured)}\n")


if __name__ == "__main__":
    main()
