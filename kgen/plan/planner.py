"""Lists the legal plans of a nest."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from kgen.bind import guards
from kgen.plan import cpu, gpu
from kgen.plan.choices import Choices
from kgen.plan.plan import Plan
from kgen.plan.survey import Survey

_PLANNERS = {"cpu": cpu, "gpu": gpu}


def legal_plans(survey: Survey) -> Iterator[Plan]:
    """The plans worth trying, best first, with no two alike. What each requires of open sizes becomes a guard."""
    seen = set()
    for plan in _PLANNERS[survey.target.kind].plans(survey):
        if plan.label not in seen and guards.assume(plan.requirement):
            seen.add(plan.label)
            yield plan


class Listing(list[Plan]):
    """The plans worth trying for a kernel."""

    def __init__(self, survey: Survey) -> None:
        super().__init__(legal_plans(survey))
        self.survey = survey


def rebuilt(plans: Sequence[Plan], choices: Choices) -> Plan | None:
    """The plan that has these choices. It need only be legal, and not listed."""
    candidates: Iterable[Plan] = plans
    if isinstance(plans, Listing):
        candidates = itertools.chain(plans, _PLANNERS[plans.survey.target.kind].plans_like(plans.survey, choices))
    return next((plan for plan in candidates if plan.choices == choices and guards.assume(plan.requirement)), None)
