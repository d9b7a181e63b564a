"""Chooses kernels from addresses and the target, never from an operator's name."""

from kgen.plan.choices import Choice, Choices
from kgen.plan.plan import (
    Carry,
    Lookahead,
    Plan,
    RowPlan,
    ScratchPlan,
    Shift,
    StagedPlan,
    Strands,
    StreamPlan,
    TilePlan,
    Turn,
)
from kgen.plan.planner import Listing, legal_plans, rebuilt
from kgen.plan.scratch import Scratch
from kgen.plan.survey import LINE, MOST_LANES, SQUARE_BYTES, Survey
