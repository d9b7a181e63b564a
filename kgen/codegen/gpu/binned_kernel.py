"""The stream kernel of a scatter into a small target: a work-group reduces its points in bins in local memory."""

from __future__ import annotations

from contextlib import AbstractContextManager
from dataclasses import replace

from kgen import arith
from kgen.codegen.local_tile import TILE_SLOT
from kgen.codegen.loops import Body, Loops
from kgen.lowering.nests import Store
from kgen.lowering.nodes import Buffer, Load
from kgen.lowering.translate import identity
from kgen.schedule import StreamPlan

_BARRIER = "barrier(CLK_LOCAL_MEM_FENCE);"


def binned_kernel(loops: Loops[StreamPlan]) -> Body:
    """Work-groups take turns at batches of blocks, so each clears its bins and hands them on only once."""
    code, plan, (store,) = loops.code, loops.plan, loops.nest.stores
    assert plan.bins and store.reduction
    bins, out, size = plan.bins, store.buffer, plan.group
    local = Buffer(TILE_SLOT, "bins", out.dtype, (0, bins.room - 1), out.dtype.itemsize, False, 0, "local")
    counts = [loops.blocks(place) for place in range(len(loops.axes))]
    items = arith.product(counts)
    batches = arith.ceil_div(items, bins.trips * size)
    code.allow_for(items + bins.trips * size)
    thread = code.define(code.unique("thread"), code.macro("ID", "local"), 0, size - 1)
    group = code.define(code.unique("group"), code.macro("ID", "group"), 0, bins.groups - 1)

    def each(name: str, start: arith.Term, stop: arith.Term, step: int) -> AbstractContextManager[arith.Term]:
        return code.loop(code.unique(name), start, stop, step)

    with each("bin", thread, out.reach, size) as place:
        loops.vectorizer.store(Store(local, place, identity(store.reduction, out.dtype)))
    code.line(_BARRIER)
    with each("batch", group, batches, bins.groups) as batch, each("trip", 0, bins.trips, 1) as trip:
        item = code.named("item", (batch * bins.trips + trip) * size + thread)
        with code.when(arith.less(item, items)):
            item = code.variable(code.as_operand(item), 0, items - 1) if items != 1 else arith.lift(0)
            binned = replace(store, buffer=local, address=store.address - out.span[0])
            loops.at((binned,), dict(enumerate(code.digits(item, counts))))
    code.line(_BARRIER)
    with each("bin", thread, out.reach, size) as place:
        total = Load(out.dtype, local, place)
        loops.vectorizer.store(Store(out, place + out.span[0], total, reduction=store.reduction, point=(place,)))
    return Body(arith.minimum(batches, bins.groups), {"blocks": code.take(), "type": code.type(out.dtype, 1, True)})
