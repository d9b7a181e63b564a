"""The long run. Cases run in worker processes, so that a crash or a hang is one more failure."""

import math
import multiprocessing
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import click

from . import kinds


def _worker():
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), kinds.start_worker, max_tasks_per_child=500)


def _job(cases, deadline, settings, flags, verbose):
    reached, worker = Counter(), _worker()
    for kind, seed in cases:
        if time.monotonic() > deadline:
            break
        reached["cases"] += 1
        try:
            counts, failure = worker.submit(kinds.attempt, kind, seed, settings).result()
        except BrokenProcessPool:
            counts, failure, worker = {}, ("the process died or hung", ""), _worker()
        reached.update(counts)
        if failure:
            reached["failures"] += 1
            line = f"FAIL python -m tests.fuzz --kind {kind} --seed {seed} --cases 1 {flags} -v  # {failure[0]}"
            print(line + f"\n{failure[1]}" * verbose, flush=True)
    worker.shutdown()
    return reached


@click.command()
@click.option("--seed", default=0, help="The number of the first case.")
@click.option("--cases", default=1000, help="How many cases to run.")
@click.option("--seconds", default=math.inf, help="Start no case after this long.")
@click.option("--jobs", default=1, help="How many processes run them.")
@click.option("--kind", type=click.Choice(list(kinds.KINDS)), multiple=True, help="By default, all that run kernels.")
@click.option("--plans", default=2, help="How many of each case's legal plans to run; 0 for all.")
@click.option("--points", default=400_000, help="The most points in a statement.")
@click.option("--lower-only", is_flag=True, help="Generate the source, but build and run nothing.")
@click.option("--cuda", is_flag=True, help="Call on PyTorch's and CuPy's CUDA arrays, on side streams and in graphs.")
@click.option("-v", "--verbose", is_flag=True, help="Print each failing case in full.")
def main(seed, cases, seconds, jobs, kind, plans, points, lower_only, cuda, verbose):
    """Checks kgen on random cases, on the device that KGEN_DEVICE picks."""
    numbered = [(kind[n % len(kind)] if kind else kinds.kind_of(n), n) for n in range(seed, seed + cases)]
    settings = {"plans": plans, "most_points": points, "lower_only": lower_only, "cuda": cuda}
    flags = f"--plans {plans} --points {points}" + " --lower-only" * lower_only + " --cuda" * cuda
    pending, deadline = iter(numbered), time.monotonic() + seconds
    with ThreadPoolExecutor(jobs) as threads:
        reached = sum(threads.map(lambda _: _job(pending, deadline, settings, flags, verbose), range(jobs)), Counter())
    cases, failures = reached.pop("cases", 0), reached.pop("failures", 0)
    for name, count in sorted(reached.items()):
        print(f"{count:8} {name}")
    print(f"{cases} cases, {failures} failures")
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
