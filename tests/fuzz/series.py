"""Random ops, each with the numbers that vary between its calls: extents, Python integers and gaps between rows."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from unittest import mock

import numpy as np

import kgen

from . import chains, data, layouts, maps, programs
from .case import Case


@dataclass
class Series:
    op: kgen.Op
    #: The numbers of a first call, by name. Those of extents start with "n".
    first: dict
    #: Makes the call with given numbers.
    case: Callable
    #: Whether the order of a sum shows in its bits.
    is_rough: bool = False


class _Steady(random.Random):
    """Takes one draw for a choice among any number of things, so that other extents leave later choices alone."""

    def random(self):
        return super().random()


def _extents(shape):
    return {f"n{axis}": max(extent, 1) for axis, extent in enumerate(shape)}


def _shape(numbers):
    return [extent for name, extent in numbers.items() if name.startswith("n")]


def regenerated(rng, session):
    """Another kind's case, drawn again around other extents. Every number in the map follows in plain Python."""
    generate = rng.choice([maps.generate] * 4 + [programs.generate, layouts.generate, chains.generate])
    seed, draw, shapes = rng.getrandbits(32), data.extents, []
    op = kgen.op(lambda number, **arguments: inner[int(number)](**arguments), name="regenerated")
    inner, cases = [], {}

    def drawn(shape):
        def extents(*arguments):
            shapes.append(draw(random.Random(seed), *arguments[1:]))
            return list(shape) if shape and len(shape) == len(shapes[-1]) else shapes[-1]

        with mock.patch.object(data, "extents", extents):
            return generate(_Steady(seed), replace(session, story=[]))

    def case(numbers):
        if (shape := tuple(max(extent, 1) for extent in _shape(numbers))) not in cases:
            own = drawn(shape)
            inner.append(own.op)
            cases[shape] = replace(own, op=op, scalars=own.scalars | {"number": str(len(inner) - 1)})
        return cases[shape]

    drawn(None)
    return Series(op, _extents(shapes[0]), case)


def resized(rng, session):
    """A map whose ranges are left to inference, on inputs of other shapes. Extents that were equal stay so."""
    own = maps.generate(rng, session, loose=1)
    extents = sorted({n for array in own.inputs.values() for n in array.shape})

    def case(numbers):
        other = dict(zip(extents, _shape(numbers)))
        return replace(own, inputs={name: np.resize(a, [other[n] for n in a.shape]) for name, a in own.inputs.items()})

    return Series(own.op, _extents(extents), case)


def _steps(rng, rank, is_rough):
    """Python text in `x`, a `y` of the first shape, positions `at`, the integers `p` and `q`, and the float `r`."""
    pick = rng.choice
    axis, other, k, layout = rng.randrange(rank), rng.randrange(rank), pick([2, 3, 4]), pick(["'NCHW'", "'NHWC'"])
    n, before, layout = f"x.shape[{axis}]", ":, " * axis, f"layout={layout}"
    axes = pick([axis, axis, -1, -1, 0, None, tuple(rng.sample(range(rank), min(2, rank)))])
    number = pick(["p", "q", n, f"({n} - p)", "p * q", "x.size", f"int({n} * 0.7)", "(p - 3)", "r"])
    widths = ", ".join(pick(["(0, 0)", "(1, 2)", "(p, q)", "(0, p)", f"(0, -{n} % 8)"]) for _ in range(rank))
    window = pick([f"{k}, {pick([1, 2])}, {pick([0, 1])}"] * 3 + ["p + 1", "(2, p + 1), (1, q + 1)", "3, q + 1, 1"])
    cuts = ["p:", ":q", "p:p + q", "p:p + 4", "p:-q", "-p:", "p::2", "::q + 1", "p::-1", "::-q - 1", "p", "-p", "1:-1"]
    cut = pick([*cuts, f"{n} // 2:", f":int({n} * 0.6)", f"round({n} * 0.3):"])
    size = pick(["(p + 1, q + 1)", "(7, 24)", "(int(x.shape[-2] * 1.3), int(x.shape[-1] * 0.6) + 1)"])
    sums = [
        f"ops.sum(x, {axes}, keepdims={pick([True, False])})",
        f"x - ops.sum(x, {axes}, keepdims=True)",
        f"ops.cumsum(x, {axis}, exclusive={pick([True, False])}, reverse={pick([True, False])})",
        f"ops.sum(x * y, {axes}, keepdims=True)",
        f"ops.scatter_add(x, (at % {n}).reshape({[-1 if a == axis else 1 for a in range(rank)]}) + 0 * x.astype('int8')"
        f"[{before}:1], ops.take(x, at % {n}, {axis}), {axis})",
        "ops.fold(ops.unfold(x, 3, padding=1, stride=2), x.shape[-2:], 3, padding=1, stride=2)",
    ]
    inexact = [
        f"ops.{pick(['softmax', 'log_softmax'])}(x, {pick([axis, -1])})",
        f"ops.mean(x, {axes}, keepdims={pick([True, False])})",
        f"(d := x - ops.mean(x, {axes}, keepdims=True)) / kgen.sqrt(ops.mean(d * d, {axes}, keepdims=True) + 1)",
        f"ops.avg_pool(x, {window}, count_include_pad={pick([True, False])}, {layout})",
        f"ops.prod(1 + x / 64, {axes}, keepdims=True)",
        f"ops.resize(x, {size}, mode='bilinear', {layout})",
        pick([f"x / {number}", f"abs(x) ** {number}", f"{number} ** x", f"x * {number} + y", f"{number} / x"]),
    ]
    exact = [
        *[f"ops.transpose(x, {rng.sample(range(rank), rank)})", f"x[{before}{cut}]"] * 2,
        f"ops.pad(x, [{widths}], {pick(['constant', 'constant', 'edge', 'reflect', 'symmetric', 'wrap'])!r})",
        f"x.reshape({pick(['-1', f'{n}, -1', f'-1, {n}', 'x.shape[::-1]', f'-1, {k}', '*x.shape[:-2], -1'])})",
        f"ops.flip(x, {axis})",
        f"ops.roll(x, {pick(['p', '-p', 'p - q', '3', f'{n} // 2'])}, {pick([axis, axis, None])})",
        f"ops.repeat(x, {pick([k, 'p'])}, {axis})",
        f"ops.tile(x, [{', '.join(str(pick([k, 'q'])) if a == axis else '1' for a in range(rank))}])",
        f"ops.concat([x, {pick(['y', f'x[{before}{cut}]', 'x'])}], {axis})",
        f"ops.stack([x, y], {other})",
        f"ops.take(x, {pick(['at', f'at % {n}', f'ops.clip(at, 0, {n} - 1)'])}, {axis})",
        f"ops.{pick(['upsample', 'upsample_zeros'])}(x, {pick([k, 'p'])}, {layout})",
        f"ops.{pick(['depth_to_space', 'space_to_depth'])}(x, 2, {layout})",
        f"ops.to_blocked(x, {2 * k}, {layout})",
        f"ops.im2col(x, {window}, {layout})",
        f"ops.resize(x, {size}, {layout})",
        f"ops.max_pool(x, {window}, ceil_mode={pick([True, False])}, {layout})",
        f"ops.{pick(['max', 'min'])}(x, {axes}, keepdims={pick([True, False])})",
        f"ops.{pick(['cummax', 'cummin'])}(x, {axis})",
        "ops.scatter_nd(x, at[:2].reshape(-1, 1), y[:2])",
        f"x - ops.max(x, {axes}, keepdims=True)",
        f"ops.{pick(['argmax', 'argmin'])}(x, {pick([axis, None])}, keepdims=True)",
        f"x.astype({pick(data.USUAL).name!r})",
        "ops.one_hot(at, p + 1)",
        f"x + ops.flip(y, {axis})",
        f"updated(x, np.s_[{before}{cut}], {pick(['1', f'y[{before}{cut}]', f'ops.flip(x, {other})[{before}{cut}]'])})",
        f"triangle(x, {pick(['p', 'p - q', '-p', '0'])})",
        pick([f"x {sign} {number}" for sign in ("+", "*", "//", "%", "<", "==", "&", ">>")]),
        pick([f"ops.clip(x, -{number}, {number})", f"kgen.where(x > 1, x, {number})", f"kgen.maximum(x, {number})"]),
    ]
    return sums[:4] * 2 + inexact * 2 + rng.choice([sums, exact[:7], exact]) if is_rough else exact + sums


def _updated(x, where, value):
    x[where] = value
    return x


def _triangle(x, diagonal):
    (i, j), out = kgen.indices("i j"), kgen.tensor()
    with kgen.when(j <= i + diagonal):
        out[..., i, j] = x[..., i, j]
    return out


_NAMES = {"ops": kgen.ops, "kgen": kgen, "np": np, "updated": _updated, "triangle": _triangle}


def _op_of(steps):
    """From source, since a function that calls `eval` is traced afresh at every call."""
    lines, names = ["def chain(x, y, at, p, q, r):", *(f"x = {step}" for step in steps), "return x"], dict(_NAMES)
    exec("\n    ".join(lines), names)
    return kgen.op(names["chain"])


def _case_of(seed, dtype, is_rough, op, steps, numbers):
    source, shape = np.random.default_rng(seed), _shape(numbers)
    x, y = (
        source.normal(0, 3, shape).astype(dtype) if is_rough else data.array(_Steady(seed + n), shape, dtype, "tame")
        for n in range(2)
    )
    at = source.integers(-2, 3, max(numbers["count"], 0)).astype("i4")
    scalars = {"p": numbers["p"], "q": numbers["q"], "r": numbers["q"] / 4}
    updated = frozenset("x" * any("updated" in step for step in steps))
    return Case("\n".join(steps), op, {"x": x, "y": y, "at": at}, scalars, updated, match="numbers")


def chained(rng, session, is_rough=False):
    """Steps that are written in their input's extents and in integer arguments."""
    seed = rng.getrandbits(32)
    dtype = np.dtype(rng.choice(["f4", "f4", "f4", "f2", "f8"])) if is_rough else rng.choice(data.USUAL)
    points = data.point_count(rng, session.most_points)
    first = _extents(data.extents(rng, rng.choice([1, 2, 2, 2, 3, 3, 4]), points))
    first |= {"count": rng.choice([3, 20, 70]), "p": rng.randint(1, 5), "q": rng.randint(1, 9)}

    case_of = partial(_case_of, seed, dtype, is_rough)
    steps, rank, length = [], len(_shape(first)), rng.choice([1, 1, 1, 2, 2, 3])
    while len(steps) < length and rank:
        longer = [*steps, rng.choice(_steps(rng, rank, is_rough))]
        trial = case_of(_op_of(longer), longer, first)
        try:
            bound, arguments = trial.op.bind(**trial.inputs, **trial.scalars)
            bound.check(arguments.scalars)
        except (kgen.Error, ZeroDivisionError, IndexError):
            continue  # The step does not fit this shape or type.
        if math.prod(shape := bound.outputs[0].shape) <= 4 * points + 500:
            steps, rank = longer, len(shape)
    op = _op_of(steps)
    return Series(op, first, partial(case_of, op, steps), is_rough)


def turned(rng, session):
    """A permutation that is large enough for tiles, at times after a crop, a border or a flip."""
    rank = rng.choice([2, 2, 3, 3, 4, 5])
    shape = data.extents(rng, rank, rng.randint(session.most_points // 2, session.most_points))
    before = ["x"] * 4 + ["x[p:]", "x[..., q:]", "x[..., ::-1]", "x.astype('f4')", "ops.pad(x, 1)", "x + x[:1]"]
    steps = [rng.choice(before), f"ops.transpose(x, {rng.sample(range(rank), rank)})"]
    first = _extents(shape) | {"count": 1, "p": 1, "q": 1}
    case = partial(_case_of, rng.getrandbits(32), rng.choice(data.USUAL), False, op := _op_of(steps), steps)
    return Series(op, first, case)


def rough(rng, session):
    return chained(rng, session, is_rough=True)


def generate(rng, session):
    return rng.choice([chained] * 5 + [regenerated] * 3 + [turned] * 2 + [resized])(rng, session)
