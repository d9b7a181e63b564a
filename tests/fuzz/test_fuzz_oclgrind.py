"""Generated kernels under Oclgrind, which checks every access and looks for data races."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import get_args

import pytest

from kgen.schedule.plans import KernelKind, Tail

pytestmark = [
    pytest.mark.skipif(not shutil.which("oclgrind") and "CI" not in os.environ, reason="oclgrind is not installed"),
]


def simulate(module, *arguments):
    command = ["oclgrind", "--data-races", "--num-threads", "1", sys.executable, "-m", module, *arguments]
    return subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)


def test_every_template_and_tail_is_clean():
    run = simulate("tests.fuzz.gallery")
    assert run.returncode == 0, run.stderr
    reached = set(run.stdout.splitlines())
    for shape in get_args(KernelKind):
        tails = {line.partition(": ")[2] for line in reached if f" {shape}: " in line}
        lacking = {"stream": set(), "scan": {"peel", "step back"}}.get(shape, {"peel"})
        assert tails >= set(get_args(Tail)) - lacking, shape
    assert reached >= {"gpu stream: bins", "gpu scan: striped"}
    assert reached >= {"cpu stream: nontemporal", "cpu staged: prefetch", "cpu row: prefetch", "gpu row: threads"}
    assert reached >= {f"cpu staged: {name}" for name in ("halo", "carry", "transpose", "has_fixup", "touch_bytes")}
    assert reached >= {"cpu staged: spare columns", "cpu staged: spare rows"}
    assert reached >= {"cpu stream: unrolled", "cpu stream: gather", "generic: calls run"}
    assert reached >= {"gpu scan: threads", "gpu row: persistent", "split: bands", "split: interleaved", "split: runs"}


@pytest.mark.parametrize(("fault", "report"), [("stray write", "Invalid write"), ("lost barrier", "data race")])
def test_a_planted_fault_fails_the_run(fault, report):
    run = simulate("tests.fuzz.gallery", fault)
    assert run.returncode == 1
    assert report in run.stderr.rpartition("Mismatch: Oclgrind")[2]


def test_random_cases_are_clean():
    run = simulate("tests.fuzz", "--cases", "6", "--points", "300", "--plans", "1", "-v")
    assert run.stdout.endswith("6 cases, 0 failures\n"), run.stdout + run.stderr
