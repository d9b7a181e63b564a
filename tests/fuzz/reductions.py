"""Scatters of rows, and several reductions of the same data, as a GPU lowers them when they are large."""

import random
from dataclasses import replace

import numpy as np

import kgen

from . import data, running, variants
from .case import Case
from .series import Series

# They index `a`, of the shape [R, W], by the point `r` and the column `d`.
_PLACES = [
    *["i[r], d"] * 4,
    "j[r], d",
    "i[r] % R, d",
    "clip(i[r], 0, R - 1), d",
    "clip(i[r], 1, R - 1), d",
    "clip(i[r], 0, R - 2), d",
    "R - 1 - i[r] % R, d",
    "(i[r] + j[r]) % R, d",
    "(i[r] + r) % R, d",
    "i[r] % R // 2, d",
    "i[r], W - 1 - d",
    "i[r], (d + 1) % W",
    "i[r], d // 2",
    "j[i[r] % N], d",
    "i[N - 1 - r], d",
]
_TERMS = [*["b[r, d]"] * 4, "b[r, d] * b[r, 0]", "b[0, d]", "1", "b[i[r] % N, d]", "b[r, d] * (r % 3)", "a[0, d]"]
_GUARDS = [*[""] * 5, "i[r] != 1", "j[r] > 0", "r % 3 != 1", "d > 0", "b[r, 0] > 0", "b[r, d] > 0", "r > d"]

# Python text in `x`, a `y` of the same shape, and the axes `A`. `K` keeps them.
_STATISTICS = [
    "ops.softmax(x, A)",
    "ops.log_softmax(x, A)",
    "ops.logsumexp(x, A)",
    "ops.var(x, axis=A)",
    "x.std(A)",
    "(d := x - x.mean(**K)) / np.sqrt((d * d).mean(**K) + 1)",
    "((x - x.mean(**K)) ** 2).sum(A)",
    "((x - x.sum(**K) / 512) ** 2).mean(A)",
    "((x - (x.mean(**K) + y.max(**K))) ** 2).mean(A)",
    "np.exp(x - x.max(**K)).sum(A)",
    "np.exp(x - np.maximum(x.max(**K), 0)).sum(A)",
    "np.exp(x - (x.max(**K) - 1)).sum(A)",
    "np.exp(x - np.where(np.isinf(m := x.max(**K)), 0, m)).sum(A)",
    "x.argmax(A if isinstance(A, int) else None)",
    "x.argmin(A if isinstance(A, int) else None)",
    "np.where(x == x.max(**K), y, 0).sum(A)",
    "np.where(x == x.min(**K), y, -np.inf).max(A)",
    "(x == x.max(**K)).sum(A)",
    "x.sum(A)",
    "(x * y).sum(A)",
    "x.max(A)",
    "x.min(**K)",
    "(x > 0).sum(A)",
    "x - x.max(**K)",
]
_BEFORE = [*["x"] * 6, "x + y", "x[..., ::-1]", "x * 0.5", "x.astype('f4')", "np.where(y > -2, x, -np.inf)"]


def _statement(rng, is_turned):
    row, column = rng.choice(_PLACES).rsplit(", ", 1)
    place, guard = f"{column}, {row}" if is_turned else f"{row}, {column}", rng.choice(_GUARDS)
    term = rng.choice(_TERMS[:-1] if is_turned else _TERMS)
    reduction = rng.choice(["+="] * 6 + ["max=", "min="])
    return f"a[{place}] {reduction} {term} for r < N, d < W" + f" if {guard}" * bool(guard)


def scatter(rng, session):
    seed, is_turned, dtype = rng.getrandbits(32), rng.random() < 0.2, np.dtype(rng.choice(["f4"] * 4 + ["f8", "i4"]))
    terms = np.dtype("f2") if dtype == "f4" and rng.random() < 0.2 else dtype
    body = "; ".join(_statement(rng, is_turned) for _ in range(rng.choice([1, 1, 1, 2])))
    shapes = {"a": "inout [W, R]" if is_turned else "inout [R, W]", "b": "[N, W]", "i": "[N]", "j": "[N]"}
    used = [name for name in shapes if f"{name}[" in body]
    text = "; ".join([*(f"{name}: {shapes[name]}" for name in used), body])
    op, is_sparse = kgen.op(text), rng.random() < 0.3
    rows, width = rng.randint(2, 3000 if is_sparse else 60), rng.choice([1, 2, 3, 8, 17, 32, 67])
    count = rng.randint(2, max(min(600, session.most_points // width), 2))

    def case(numbers):
        own, (rows, width, count) = random.Random(seed), (max(numbers[f"n{axis}"], 2 - axis % 2) for axis in range(3))
        low, high = own.choice([(-rows, rows), (0, rows), (0, min(rows, 3)), (rows - 1, rows)])
        inputs = {
            "a": data.array(own, (width, rows) if is_turned else (rows, width), dtype, "tame"),
            "b": data.array(own, (count, width), terms, "tame"),
            "i": data.positions(own, count, low, high).astype("i4"),
            "j": data.positions(own, count, 0, rows).astype("i8"),
        }
        return Case(text, op, {name: inputs[name] for name in used}, updated=frozenset("a"), match="numbers")

    return Series(op, {"n0": rows, "n1": width, "n2": count}, case)


def _values(rng, shape, dtype):
    """Quarters, among which there are ties, and at times masked rows and ends of rows."""
    x = data.array(rng, shape, dtype, "tame")
    if data.is_float(dtype) and x.size:
        x += (np.random.default_rng(rng.getrandbits(32)).integers(0, rng.choice([1, 8]), shape) / 4).astype(dtype)
        for place in rng.sample([np.s_[:1], np.s_[..., shape[-1] // 3 :], np.s_[..., :70]], rng.choice([0, 0, 1, 2])):
            x[place] = -np.inf
    return x


def statistics(rng, session):
    seed, rank, dtype = (
        rng.getrandbits(32),
        rng.choice([1, 2, 2, 2, 3, 3]),
        np.dtype(rng.choice(["f4", "f4", "f8", "f2"])),
    )
    axes = rng.choice([-1, -1, -1, 0, tuple(range(rank)), *[(0, 2), (1, 2)] * (rank == 3)])
    results = ", ".join(rng.sample(_STATISTICS, rng.choice([1, 1, 2, 3])))
    text = f"def statistics(x, y):\n    x = {rng.choice(_BEFORE)}\n    return {results}"
    names = {"ops": kgen.ops, "np": np, "A": axes, "K": {"axis": axes, "keepdims": True}}
    exec(text, names)
    op, length = kgen.op(names["statistics"]), rng.choice([rng.randint(8, 130), rng.randint(130, 700), 192, 256, 257])
    first = {f"n{axis}": n for axis, n in enumerate([*(rng.randint(1, 7) for _ in range(rank - 1)), length])}

    def case(numbers):
        own, shape = random.Random(seed), [max(numbers[name], 1) for name in first]
        inputs = {"x": _values(own, shape, dtype), "y": data.array(own, shape, dtype, "tame")}
        ulps = 4 if dtype == "f2" else 64
        return Case(f"{text}\nA = {axes}", op, inputs, match="numbers", ulps=ulps, scale=1)

    return Series(op, first, case, is_rough=True)


def check(rng, session):
    session, draw = replace(session, as_large_gpu=True), rng.choice([scatter, statistics])
    if rng.random() < 0.2:
        variants.check(draw, rng, session)
    else:
        series = draw(rng, session)
        running.run(rng, series.case(series.first), session)
