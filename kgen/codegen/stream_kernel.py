"""The stream kernel: blocks go straight from the inputs to the output, with no local memory."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack

from kgen import arith
from kgen.arith import Term
from kgen.codegen.loops import Body, Loops
from kgen.schedule import Interleaving, StreamPlan

# A tile that takes an open axis whole at its hint does so up to this many times that length.
_WHOLE_HINTS = 4


def stream_kernel(loops: Loops[StreamPlan]) -> Body:
    """The body of a stream kernel."""
    plan, code = loops.plan, loops.code
    if plan.interleaving:
        return _interleaved(loops, plan.interleaving)
    places = range(len(loops.axes))
    each = [arith.ceil_div(size, lanes) for size, lanes in zip(plan.tile, plan.lanes)]
    for place, axis in enumerate(loops.axes):
        if axis.is_open and plan.lanes[place] < plan.tile[place] == axis.hint:
            each[place] *= _WHOLE_HINTS
    tiles = [arith.ceil_div(loops.blocks(place), each[place]) for place in places]
    firsts = code.digits(loops.item(arith.product(tiles)), tiles)
    with ExitStack() as stack:
        # A scatter takes whole rows at a time if the output has rows, and else finishes each element in turn.
        innermost = plan.order[-1:] if plan.lanes[-1:] > (1,) else ()
        numbers: dict[int, Term] = {}

        def enter(chosen: Sequence[int]) -> None:
            for place in chosen:
                start = firsts[place] * each[place]
                stop = start + 1 if each[place] == 1 else arith.minimum(start + each[place], loops.blocks(place))
                numbers[place] = loops.each(stack, place, start, stop)
                if plan.lanes[place] == 1:
                    numbers[place] = code.named(loops.axes[place].name, numbers[place])

        enter(sorted((place for place in plan.order if place not in innermost), key=lambda place: each[place] > 1))
        stores = loops.serially(stack, numbers)
        enter(innermost)
        loops.at(stores, numbers)
    return Body(arith.ceil_div(arith.product(tiles), plan.group), {"blocks": code.take()})


def _interleaved(loops: Loops[StreamPlan], interleaving: Interleaving) -> Body:
    code, counts = loops.code, [loops.blocks(place) for place in range(len(loops.axes))]
    total, each = arith.product(counts), interleaving.count * interleaving.length
    items = arith.ceil_div(total, each)
    first = loops.item(items) * each

    def stop_after(start: Term) -> Term:
        stop = start + interleaving.step
        return stop if arith.is_multiple(total, interleaving.step) else arith.minimum(stop, total)

    # Each part has its own loads. One load that leapt between them would have the hardware prefetch further leaps.
    with (
        code.loop(
            code.unique("step"), first, arith.minimum(first + interleaving.length, total), interleaving.step
        ) as step,
        code.loop(code.unique("part"), 0, interleaving.count, unroll=True) as part,
    ):
        start = code.named("start", step + part * interleaving.length)
        with code.when(arith.less(start, total)):
            start = code.variable(code.expression(start), 0, total - 1)
            with code.loop(code.unique("block"), start, stop_after(start)) as number:
                loops.at(loops.nest.stores, dict(enumerate(code.digits(number, counts))))
    return Body(items, {"blocks": code.take()})
