"""Scheduling: chooses a plan for each nest from its addresses and the target, never from an operator's name.

Access analysis is common to all targets. `cpu` and `gpu` each list candidates and rank them with a cost model.
"""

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
    ScanPlan,
    Shift,
    StagedPlan,
    StreamPlan,
    TilePlan,
)
