"""The planner makes the choices that were last reviewed."""

from plan_snapshot import PATH, snapshot


def test_the_chosen_plans_are_those_of_the_snapshot():
    assert snapshot() == PATH.read_text(), "If the new plans are meant, run `make snapshot` and review the diff."
