"""Chooses kernels from addresses and the target, never from an operator's name."""

from kgen.schedule.access_analysis import LINE, MOST_LANES, SQUARE_BYTES, AccessAnalysis
from kgen.schedule.choices import Choice, Choices
from kgen.schedule.local_layout import LocalLayout
from kgen.schedule.planner import Listing, legal_plans, rebuilt
from kgen.schedule.plans import (
    Carry,
    Interleaving,
    LocalTilePlan,
    Plan,
    PrefetchSchedule,
    RegisterTranspose,
    RowPlan,
    Shift,
    StagedPlan,
    StreamPlan,
    TilePlan,
)
