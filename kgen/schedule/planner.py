"""Lists the legal plans of a nest."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence

from kgen.bind import guards
from kgen.schedule.access_analysis import AccessAnalysis
from kgen.schedule.choices import Choices
from kgen.schedule.cpu import candidates as cpu
from kgen.schedule.gpu import candidates as gpu
from kgen.schedule.plans import Plan
from kgen.schedule.scans import scan_plans

_PLANNERS = {"cpu": cpu, "gpu": gpu}


def candidate_plans(analysis: AccessAnalysis) -> Iterator[Plan]:
    """Best first. One may come twice, or require what the sizes do not give."""
    return scan_plans(analysis) if analysis.nest.scans else _PLANNERS[analysis.target.kind].plans(analysis)


def legal_plans(analysis: AccessAnalysis) -> Iterator[Plan]:
    """The plans worth trying, best first, with no two alike. What each requires of open sizes becomes a guard."""
    seen = set()
    for plan in candidate_plans(analysis):
        if plan.label not in seen and guards.assume(plan.requirement):
            seen.add(plan.label)
            yield plan


class Listing(list[Plan]):
    """The plans worth trying for a kernel."""

    def __init__(self, analysis: AccessAnalysis) -> None:
        super().__init__(legal_plans(analysis))
        self.analysis = analysis


def rebuilt(plans: Sequence[Plan], choices: Choices) -> Plan | None:
    """The plan that has these choices. It need only be legal, and not listed."""
    candidates: Iterable[Plan] = plans
    if isinstance(plans, Listing) and not plans.analysis.nest.scans:
        candidates = itertools.chain(plans, _PLANNERS[plans.analysis.target.kind].plans_like(plans.analysis, choices))
    return next((plan for plan in candidates if plan.choices == choices and guards.assume(plan.requirement)), None)
