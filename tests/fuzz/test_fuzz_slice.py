"""The first cases of each kind, and proof that the fuzzer notices a wrong kernel."""

from dataclasses import replace

import pytest

from kgen import compiler
from kgen.jit.state import Snapshot

from . import kinds
from .case import Mismatch
from .running import Session


@pytest.mark.parametrize(
    ("kind", "count"),
    [("map", 24), ("chain", 12), ("program", 6), ("value", 16), ("layout", 8), ("scan", 6), ("generic", 5)],
)
def test_kernels_agree_with_the_reference(kind, count):
    session = Session(plans=1, most_points=20_000)
    for seed in range(count):
        kinds.check(kind, seed, session)
    assert session.reached["runs"] + session.reached["generic: calls run"] >= count // 2


@pytest.mark.parametrize(
    ("kind", "count", "outcomes"),
    [
        ("proof", 120, ["proof: safe", "proof: BoundsError", "proof: RaceError"]),
        ("inference", 120, []),
        ("simplifier", 100, []),
        ("text", 400, ["text: lowered", "text: NotationError", "text: DTypeError"]),
    ],
)
def test_the_front_agrees_with_brute_force(kind, count, outcomes):
    session = Session()
    for seed in range(count):
        kinds.check(kind, seed, session)
    assert all(session.reached[outcome] >= 10 for outcome in outcomes)


def test_ops_follow_changing_python_state():
    session = Session()
    for seed in range(12):
        kinds.check("state", seed, session)
    assert session.reached["state: a change altered the result"] >= 20


def test_a_stale_trace_is_noticed(monkeypatch):
    monkeypatch.setattr(Snapshot, "holds", lambda self: True)
    with pytest.raises(Mismatch, match="differ"):
        for seed in range(12):
            kinds.check("state", seed, Session(lower_only=True))


def test_a_tail_that_stops_short_is_noticed(monkeypatch):
    def shortened(*arguments, render=compiler.render):
        launch = render(*arguments)
        return replace(launch, macros=launch.macros | {"LAST_ACCESSED_X": max(launch.macros["LAST_ACCESSED_X"] - 1, 0)})

    monkeypatch.setattr(compiler, "render", shortened)
    with pytest.raises(Mismatch, match="differ"):
        for seed in range(12):
            kinds.check("value", seed, Session(plans=1))


def test_an_export_whose_border_test_depends_on_gathered_positions():
    session = Session(plans=2, most_points=400_000)
    kinds.check("generic", 7100130, session)
    assert session.reached["generic: calls run"] > 0


def test_a_gpus_passes_over_reductions_agree_with_the_reference():
    session = Session(plans=1, most_points=4000)
    for seed in range(8):
        kinds.check("reduction", seed, session)
    assert sum(name.startswith("pass: ") for name in session.reached) >= 2
