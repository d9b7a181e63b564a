"""In-register transposes with spare lanes, whose loads and stores pass the end of a short run."""

import random
from dataclasses import replace

import numpy as np
import pytest
from codegen_kit import noise
from plan_kit import named

import kgen
from kgen import Spec, ops
from kgen.targets import Target

WIDE = Target("a wide CPU", "cpu", 1, 1, 64 << 10, 64)
NARROW = replace(WIDE, vector_bytes=32)
#: The second axis of the input is also the second of the output, so only one of the two runs can have it.
SHARED_AXIS = {
    "rows": ("out[c, a, d, b] = in[a, b, c, d]", (500, 12, 33, 7)),
    "columns": ("out[a, d, c, b] = in[a, b, c, d]", (4000, 4, 7, 12)),
}


def listing(op, x, target):
    found = []
    op.with_options(target=target, choose=lambda _, plans: found.append(plans) or plans[0]).lower(x)
    return found[0]


def ragged(plans):
    """The first plan with each such transpose."""
    return list(
        {
            plan.transpose: plan for plan in reversed(plans) if "turn" in plan.choices and plan.transpose.is_ragged
        }.values()
    )


def check(op, x, plans, target):
    want = op.reference(x)
    for plan in plans:
        room = np.zeros(want.size + 67, want.dtype)
        forced = op.with_options(target=target, choose=lambda _, plans, label=plan.label: named(plans, label))
        forced(x, out=room[3:-64].reshape(want.shape))
        np.testing.assert_array_equal(room, np.pad(want.ravel(), (3, 64)), err_msg=plan.label)


@pytest.mark.parametrize(("side", "access"), [("rows", "VSTORE(local"), ("columns", "VLOAD(global")])
def test_twelve_bytes_move_in_one_access(side, access):
    text, (first, *rest) = SHARED_AXIS[side]
    (launch,) = kgen.op(text).lower(Spec((40 * first, *rest), "uint8"), target=WIDE).launches
    turn, kernel = launch.plan.transpose, launch.source.partition("kernel void")[2]
    assert getattr(turn, side) == 12
    assert kernel.count(access) == kernel.count(f"{access}, VEC(DATA_TYPE)") == turn.columns * turn.rows // 12


@pytest.mark.parametrize("side", SHARED_AXIS)
@pytest.mark.parametrize("value", ["{}", "{} + uint8(a)", "int16({})"], ids=["moved", "computed", "widened"])
def test_spare_lanes_leave_no_trace(side, value):
    text, (first, *rest) = SHARED_AXIS[side]
    left, right = text.split(" = ")
    op, x = kgen.op(f"{left} = {value.format(right)}"), noise((first // 5, *rest))
    plans = ragged(listing(op, x, WIDE))
    assert plans
    check(op, x, plans, WIDE)


@pytest.mark.parametrize("seed", range(12))
def test_random_short_axes_forwards_and_backwards(seed):
    rng, plans = random.Random(seed), []
    while not plans:
        shape = [rng.choice([2, 3, 5, 6, 7, 12, 14, 28]) for _ in range(rng.randint(2, 4))]
        shape.insert(rng.randrange(len(shape)), 60_000 // int(np.prod(shape)) + 2)
        x = noise(shape, rng.choice(["uint8", "uint8", "uint16", "float32", "float64"]))
        x = x[tuple(slice(None, None, rng.choice([1, 1, 1, -1])) for _ in shape)]
        order, target = rng.sample(range(x.ndim), x.ndim), rng.choice([NARROW, WIDE])
        op = kgen.op(lambda x, order=tuple(order): ops.transpose(x, order))
        plans = ragged(listing(op, x, target))
    check(op, x, plans[:3], target)
