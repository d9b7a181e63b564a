"""Lists the legal plans of a nest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kgen import arith
from kgen.bind import guards
from kgen.plan import cpu, gpu
from kgen.plan.plan import Plan
from kgen.plan.survey import Survey

_PLANNERS = {"cpu": cpu, "gpu": gpu}


def legal_plans(survey: Survey) -> Iterator[Plan]:
    """Best first, with no two alike."""
    seen = set()
    for plan in _PLANNERS[survey.target.kind].plans(survey):
        if plan.label not in seen and _is_guarded(plan):
            seen.add(plan.label)
            yield plan


def _is_guarded(plan: Plan) -> bool:
    """Makes guards of what a plan requires of open axes, if the call meets that."""
    if plan.shape not in ("staged", "tile"):
        return True
    sides = [(axis, size, lanes) for axis, size, lanes in zip(plan.axes, plan.tile, plan.lanes) if axis.is_open]
    if not plan.turn and any(size % lanes for _, size, lanes in sides):
        return False
    has_room = arith.at_most(plan.carry.exact_distance, plan.carry.distance) if plan.carry else arith.TRUE
    return guards.assume(arith.all_of(has_room, *(arith.at_most(size, axis.length) for axis, size, _ in sides)))


class Listing(list[Plan]):
    """The plans worth trying for a kernel."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(legal_plans(survey))
        self.survey = survey


def named(plans: Sequence[Plan], label: str) -> Plan | None:
    """The plan with a label. It need only be legal, and not listed."""
    listed = next((plan for plan in plans if plan.label == label), None)
    if listed is None and isinstance(plans, Listing):
        listed = _PLANNERS[plans.survey.target.kind].named(plans.survey, label)
    return listed
