"""Chooses the dominant input, which a plan follows through memory: the heaviest, or one that crosses the output."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from kgen import arith
from kgen.arith import Var
from kgen.lowering.accesses import Access

# An input that is up to this many times lighter than the heaviest still sets the pace if it is read the wrong way.
_LIGHTER = 8
# A period up to this long fits in a vector.
_SHORT_PERIOD = 8
# A shorter axis is taken whole by a block, so it does not say which way memory is crossed.
_LONG_AXIS = 8


def leading_inputs(out: Access, loads: Sequence[Access], axes: Sequence[Var]) -> list[Access]:
    """The heaviest of `loads`, or the output if there are none.

    If that runs with the output and another heavy one crosses it, as in `a + b.T`, the other leads. Then every further
    heavy input follows.
    """
    if not loads:
        return [out]
    whole = [load for load in loads if _is_swept(load, axes, loads[0].bytes // _LIGHTER)]
    crossing = next((load for load in whole if _crosses(load, out)), None)
    if crossing is None or loads[0] not in whole:
        return [_by_phases(loads[0], axes)]
    return [crossing, *(load for load in whole if load is not crossing)]


def foremost(source: Access, loads: Sequence[Access]) -> Access:
    """The first load to reach each line, of those that differ from the `source` by a constant, as a stencil's do."""
    offsets = {load: arith.constant(load.address - source.address) for load in loads if load.buffer == source.buffer}
    ahead = {load: offset for load, offset in offsets.items() if offset is not None and offset > 0}
    return source if source.runs_backwards else max(ahead, key=ahead.__getitem__, default=source)


def _is_swept(load: Access, axes: Sequence[Var], least_bytes: int) -> bool:
    """Whether every point reads an element of its own, at plain strides."""
    return (
        set(arith.strides(load.address)) == set(axes) and load.buffer.holds(load.address) and load.bytes >= least_bytes
    )


def _crosses(load: Access, out: Access) -> bool:
    first, own = (next((axis for axis in access.chain if axis.hint >= _LONG_AXIS), None) for access in (out, load))
    return first is not None and own is not None and load.steps[first] > load.steps[own]


def _by_phases(load: Access, axes: Sequence[Var]) -> Access:
    """A row that takes from several runs in turn, as in `in[x % 2, x // 2]`, with an axis for which of them."""
    for atom, step in arith.split(load.address)[0].items():
        period = arith.denominator(atom) if isinstance(atom, arith.Mod) else None
        if period and period <= _SHORT_PERIOD and arith.variables(atom) == set(axes[-1:]):
            phase = arith.counter(f"phase#{len(load.axes)}", period)
            apart = replace(load, address=load.address + step * (phase - atom), axes=(*load.axes, phase))
            load = apart if axes[-1] in apart.chain[:1] else load
    return load
