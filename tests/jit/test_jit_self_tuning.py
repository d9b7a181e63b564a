"""A hot op tries other plans by itself. The clock and the timings are played, so nothing here depends on speed."""

from types import SimpleNamespace

import numpy as np
import pyopencl as cl
import pytest

import kgen
from kgen import runtime
from kgen.jit import self_tuning

TRANSPOSE = "out[x, y] = in[y, x]"
X = np.arange(96 * 80, dtype="float32").reshape(96, 80)
CALL_SECONDS, BUILD_SECONDS = 0.05, 0.3


class Play:
    """Each run of a kernel takes CALL_SECONDS, and each trial the time of a build as well."""

    def __init__(self, monkeypatch):
        self.now = self.in_calls = 0.0
        self.trials, self.rival_seconds = 0, 0.5
        run = runtime.Runner.__call__

        def timed_run(*arguments):
            self.now += CALL_SECONDS
            return run(*arguments)

        monkeypatch.setattr(runtime.Runner, "__call__", timed_run)
        monkeypatch.setattr(self_tuning, "time", SimpleNamespace(perf_counter=lambda: self.now))
        monkeypatch.setattr(self_tuning, "medians", self.medians)

    def medians(self, works, wait, rounds):
        self.trials += 1
        self.now += BUILD_SECONDS + 24 * CALL_SECONDS
        return {"usual": 1.0, "rival": self.rival_seconds}

    def repeat(self, count, call):
        for _ in range(count):
            result = call()
            self.in_calls += CALL_SECONDS
            assert self.now - self.in_calls <= 0.1 * self.in_calls
        return result


@pytest.fixture
def play(monkeypatch):
    return Play(monkeypatch)


def plan_of(op, *arguments):
    return op.lower(*arguments).launches[0].plan


@pytest.mark.parametrize("place", [np.asarray, kgen.to_device])
def test_a_faster_plan_takes_over_within_a_tenth_of_the_time(play, place):
    op, x = kgen.op(TRANSPOSE), place(X)
    default = plan_of(op, x)
    result = play.repeat(1200, lambda: op(x))
    assert play.trials >= 2
    assert plan_of(op, x).label != default.label
    assert "tried several" in op.lower(x).explain()
    assert (runtime.to_host(result) == X.T).all()


def test_the_default_stays_against_slower_plans_and_the_trials_end(play):
    op, out, play.rival_seconds = kgen.op(TRANSPOSE), np.empty(X.shape[::-1], X.dtype), 0.99
    default = plan_of(op, X)
    play.repeat(4000, lambda: op(X, out=out))
    assert 1 <= play.trials <= 4
    assert plan_of(op, X).label == default.label
    assert (out == X.T).all()


def test_a_plan_with_other_bits_does_not_take_over(play, monkeypatch):
    monkeypatch.setattr(self_tuning, "_have_same_bits", lambda first, second: False)
    op = kgen.op(TRANSPOSE)
    default = plan_of(op, X)
    play.repeat(800, lambda: op(X))
    assert play.trials
    assert plan_of(op, X).label == default.label


def test_a_trial_does_not_repeat_a_call_that_overwrites_its_input(play):
    op, x = kgen.op("out[i] = in[i] + 1"), np.zeros(999, "int32")
    play.repeat(800, lambda: op(x, out=x))
    assert play.trials
    assert (x == 800).all()


@pytest.mark.parametrize("text", ["out[y] += in[y, x]", "a: inout; a[y, x] = a[y, x] + 1"])
def test_float_reductions_and_updates_are_left_alone(play, text):
    op, x = kgen.op(text), X.copy()
    play.repeat(800, lambda: op(x))
    assert play.now == pytest.approx(play.in_calls)


def test_a_queue_that_waits_for_the_caller_is_not_waited_for(play, monkeypatch):
    monkeypatch.setattr(self_tuning, "_DRAIN_SECONDS", 0.01)
    op, x = kgen.op(TRANSPOSE), kgen.to_device(X)
    gate = cl.UserEvent(x.queue.context)
    x.add_event(gate)
    try:
        result = play.repeat(600, lambda: op(x))
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)
    assert not play.trials
    assert (result.get() == X.T).all()
