"""The planner under other weights: its tables, its choices and its costs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from typing import Any
from unittest import mock

from kgen.arith import Var
from kgen.schedule import AccessAnalysis, Plan, StagedPlan, StreamPlan, TilePlan, legal_plans
from kgen.schedule.cpu import cores
from kgen.schedule.cpu import cost_model as cpu
from kgen.schedule.cpu.prefetch import prefetch_schedules
from kgen.schedule.cpu.staged import staged_blocks, with_window_rows
from kgen.schedule.gpu import cost_model as gpu
from kgen.schedule.register_tiles import ranked_blocks
from kgen.targets import Target


def table_name(target: Target) -> str:
    """Where the target's weights are, within `kgen.schedule`."""
    if target.kind == "gpu":
        return "gpu.cost_model.Weights"
    return "cpu.cores.WIDE" if cores.core_of(target) is cores.WIDE else "cpu.cores.NARROW"


def weights_of(target: Target) -> dict[str, float]:
    if target.kind == "gpu":
        return {name: value for name, value in vars(gpu.Weights).items() if not name.startswith("_")}
    core = cores.core_of(target)
    return {field.name: getattr(core, field.name) for field in fields(core) if field.type == "float"}


@contextmanager
def using(target: Target, weights: Mapping[str, Any]) -> Iterator[None]:
    """Within this, the planner has these weights."""
    if target.kind == "gpu":
        patch = mock.patch.multiple(gpu.Weights, **weights)
    else:
        patch = mock.patch(f"kgen.schedule.{table_name(target)}", replace(cores.core_of(target), **weights))
    with patch:
        yield


def chosen(analysis: AccessAnalysis, weights: Mapping[str, float]) -> Plan:
    with using(analysis.target, weights):
        return next(legal_plans(analysis))


def _block(plan: Plan) -> dict[Var, int]:
    return {axis: lanes for axis, lanes in zip(plan.axes, plan.lanes) if lanes > 1}


def rivals(analysis: AccessAnalysis, plans: Sequence[Plan]) -> list[int]:
    """The places of the plans that costs choose among, where the first is the planner's choice.

    On a CPU, rules settle the kind of plan, and the block of overlapping windows.
    """
    if analysis.target.kind == "gpu":
        is_priced = [isinstance(plan, StreamPlan | TilePlan) for plan in plans]
        return [place for place in range(len(plans)) if is_priced[place]] if is_priced[0] else [0]
    has_rows = with_window_rows(analysis, ranked_blocks(analysis, cpu.block_cost)[0]) is not None

    def settled(plan: Plan) -> tuple[Any, ...]:
        variant = plan.has_fixup if isinstance(plan, StagedPlan) else bool(getattr(plan, "interleaving", None))
        return plan.kind, plan.nontemporal, variant, has_rows and plan.lanes

    return [place for place, plan in enumerate(plans) if settled(plan) == settled(plans[0])]


def costs(analysis: AccessAnalysis, plans: Sequence[Plan], weights: Mapping[str, Any]) -> list[Any]:
    """What the planner ranks some `rivals` by. The weights need only take part in arithmetic."""
    if isinstance(plans[0], StagedPlan):
        analysis = analysis.inside if plans[0].has_fixup else analysis
        best = staged_blocks(analysis, ranked_blocks(analysis, cpu.block_cost))[0]
        with using(analysis.target, weights):
            return [_staged_cost(analysis, plan, _block(plan) == best) for plan in plans]
    with using(analysis.target, weights):
        return [_cost(analysis, plan) for plan in plans]


def _cost(analysis: AccessAnalysis, plan: Plan) -> Any:
    block = _block(plan)
    if analysis.target.kind == "cpu":
        return cpu.block_cost(analysis, block)
    if isinstance(plan, TilePlan):
        return gpu.tile_cost(analysis, block, plan.box, plan.local_layout, plan.group, plan.halo, plan.tile_order)
    return gpu.stream_cost(analysis, block, plan.tail == "peel")


def _staged_cost(analysis: AccessAnalysis, plan: StagedPlan, has_best_block: bool) -> Any:
    tile = cpu.tile_cost(analysis, replace(plan, prefetch_schedules=prefetch_schedules(analysis, plan)))
    if plan.transpose:
        return tile + cpu.transpose_cost(analysis, plan, plan.transpose, plan.local_layout)
    filling = cpu.filling_cost(analysis, plan, _block(plan), plan.local_layout)
    return tile + filling + (0 if has_best_block else cores.core_of(analysis.target).next_block)
