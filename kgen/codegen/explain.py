"""Says in words which plan a kernel has, why, and what limits it."""

from __future__ import annotations

from collections.abc import Mapping

from kgen import arith, dtypes
from kgen.bind.size import plain_name
from kgen.lowering.nests import points
from kgen.lowering.nodes import ROUTINE_COST, ROUTINES, Operation, Reduce
from kgen.schedule import LINE, AccessAnalysis, Plan


def explanation(analysis: AccessAnalysis, plan: Plan, widest: Mapping[str, int], index_type: str) -> str:
    axes = (
        ", ".join(f"{axis.name.partition('#')[0]} < {arith.written(axis.length, plain_name)}" for axis in plan.axes)
        or "none"
    )
    accesses = [f"{kind}s of up to {size} bytes" for kind, size in widest.items()]
    lines = [
        f"plan: {plan.label}",
        f"why: {plan.reason}",
        f"axes: {axes}",
        f"accesses: {', '.join(accesses)}; {32 if index_type == 'int' else 64}-bit indices",
        f"limit: {_limit(analysis)}",
    ]
    steps = [node for node in analysis.nest.nodes if isinstance(node, Operation | Reduce)]
    operations = {node.op for node in steps if dtypes.is_float(node.dtype)}
    if operations & {"div", "sqrt", "rsqrt"} and not analysis.target.exact_division:
        lines.append("accuracy: this device cannot round float32 division and sqrt correctly; they may be 3 ulp off")
    if operations and not analysis.target.denormals:
        lines.append("accuracy: this device flushes float32 denormals to zero")
    return "\n".join(lines)


def _limit(analysis: AccessAnalysis) -> str:
    nest = analysis.nest
    if nest.serial:
        return f"writes may collide, so each work-item makes its {points(nest.serial)} in order"
    if nest.is_atomic:
        return "atomics, which take turns where points meet at one element"
    if analysis.traffic < 1 << 18:
        return "the cost of a launch, as there is little data"
    for side, access in (("output", analysis.out), ("input", analysis.dominant_input)):
        run_bytes = access.run({axis: axis.hint for axis in access.steps})[0] * access.size
        if run_bytes < min(LINE, access.bytes):
            return f"the {side} is touched in runs of {run_bytes} bytes, less than a cache line"
    work = sum(ROUTINE_COST if node.op in ROUTINES else 1 for node in nest.nodes if isinstance(node, Operation))
    work *= points(nest.axes) * max((points(node.axes) for node in nest.reductions), default=1)
    return (
        "arithmetic, as there are several operations for each byte"
        if work > 2 * analysis.traffic
        else "memory bandwidth"
    )
