"""Changes of layout on sizes that reach a CPU's staged tiles: permutations, with flips, crops, borders and casts."""

import numpy as np

import kgen
from kgen import ops

from . import data
from .case import Case


def generate(rng, session):
    rank, dtype = rng.choice([2, 2, 3, 3, 4, 4, 5, 6]), rng.choice(data.USUAL)
    points = rng.randint(session.most_points // 8, session.most_points) // rng.choice([1, 1, 4])
    shape = [n or 1 for n in data.extents(rng, rank, points)]
    order = rng.sample(range(rank), rank)
    cuts = [slice(None)] * 12 + [slice(None, None, -1), slice(1, None)]
    window = tuple(rng.choice(cuts[: None if n > 1 else -1]) for n in shape)
    border = [(rng.randint(0, 2), rng.randint(0, 2)) if rng.random() < 0.06 else (0, 0) for _ in shape]
    mode, final = rng.choice(["constant", "edge"]), rng.choice([dtype] * 4 + [np.dtype("f4")])
    bias = rng.randrange(rank) if final.kind == "f" and rng.random() < 0.3 else None

    def arrange(xp, x):
        x = x[window]
        x = xp.transpose(xp.pad(x, border, mode) if any(map(any, border)) else x, order).astype(final)
        return x if bias is None else x + x[tuple(slice(None if n == bias else 1) for n in range(rank))]

    x = data.array(rng, shape, dtype, "wild" if final == dtype and bias is None else "tame")
    description = f"x[{window}], {mode} border {border}, in the order {order}, as {final}, plus its axis {bias}"
    return Case(description, kgen.op(lambda x: arrange(ops, x), name="layout"), {"x": x}, expected=(arrange(np, x),))
