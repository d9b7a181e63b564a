"""`kgen devices --check`."""

import os
import time
from contextlib import closing

import pytest

from kgen.cli import checks
from kgen.cli.worker import Worker, WorkerFailure


def test_every_check_passes_and_the_kinds_of_kernel_are_reached(command):
    *lines, summary = command("devices --check").splitlines()[1:]
    assert len(lines) == len(checks.CHECKS) and summary.endswith(" 0 failed")
    assert all(kind in "".join(lines) for kind in ("stream", "row", "generic"))


def test_wrong_values_fail_and_the_other_checks_still_run(command, monkeypatch):
    monkeypatch.setattr(checks, "CHECKS", (checks.Check("floor", "out[i] = floor(a[i] / 8)", (99,), "float32"),) * 2)
    monkeypatch.setenv("PYOPENCL_BUILD_OPTIONS", "-DDATA_TYPE=int")
    assert "2 of 2 checks failed" in command("devices --check", fails=True)


def test_an_unknown_device_is_an_error(command):
    assert "matches no usable" in command("devices --check --device nonesuch", fails=True)


@pytest.mark.parametrize(
    ("call", "patience", "message"),
    [((os._exit, 3), 120, "exit status 3"), ((time.sleep, 600), 0.1, "no answer"), ((int, "x"), 120, "ValueError")],
)
def test_a_worker_reports_a_crash_a_hang_or_an_error(call, patience, message):
    with closing(Worker(patience)) as worker, pytest.raises(WorkerFailure, match=message):
        worker.call(*call)
