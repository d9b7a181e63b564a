"""Lists the legal plans of a nest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from kgen.plan import cpu, gpu
from kgen.plan.plan import Plan
from kgen.plan.survey import Survey

_PLANNERS = {"cpu": cpu, "gpu": gpu}


def legal_plans(survey: Survey) -> Iterator[Plan]:
    """Best first, with no two alike."""
    seen = set()
    for plan in _PLANNERS[survey.target.kind].plans(survey):
        if plan.label not in seen:
            seen.add(plan.label)
            yield plan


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
