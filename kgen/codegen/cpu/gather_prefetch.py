"""Prefetches the rows that a CPU will gather. No hardware can guess them, as their positions are data."""

from __future__ import annotations

from collections.abc import Sequence

from kgen import arith
from kgen.arith import TRUE, Term
from kgen.codegen.vector.vectorizer import Vectorizer
from kgen.lowering.accesses import loads_under
from kgen.lowering.nests import Nest, Substitute
from kgen.lowering.nodes import Let
from kgen.schedule import LINE, Plan


def prefetch_gathered_rows(vectorizer: Vectorizer, nest: Nest, plan: Plan, starts: Sequence[Term]) -> None:
    """Prefetches the rows that a later block will read, given where this one starts on each axis."""
    if plan.gather is None:
        return
    (let,), (place, ahead) = (node for node in nest.nodes if isinstance(node, Let)), plan.gather
    source = loads_under([let.body], nest.axes)[0]
    size = source.run(dict(zip(nest.axes[place + 1 :], plan.lanes[place + 1 :])))[0] * source.size
    for row in range(plan.lanes[place]):
        wanted = (start + ahead + row if other == place else start for other, start in enumerate(starts))
        at = {axis: arith.minimum(position, axis.last) for axis, position in zip(nest.axes, wanted)}
        with vectorizer.code.scope():
            at |= vectorizer.bind([(let.var, Substitute(at).node(let.value))], TRUE)
            (address,) = vectorizer.term_at(source.at(at), (), [()])
            vectorizer.memory.prefetch(source.buffer, address, dict.fromkeys([*range(0, size, LINE), size - 1]))
