"""Every legal plan, not only the chosen one, gives the reference's result."""

import itertools

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.targets import Target

CPU, GPU = Target("a CPU", "cpu", 2, 1, 32 << 10, 32), Target("a GPU", "gpu", 1, 64, 16 << 10, 16)
WIDE_CPU = Target("a wide CPU", "cpu", 2, 1, 32 << 10, 64)
CASES = {
    "odd transpose": (kgen.op("out[x, y] = in[y, x]"), (901, 75), "uint16"),
    "set conflicts": (kgen.op("out[x, y] = in[y, x]"), (150, 2049), "uint8"),
    "narrowing": (kgen.op("out[x] = int8(in[x] - 100)"), (5001,), "int32"),
    "short axes": (kgen.op("out[c, a, d, b] = in[a, b, c, d]"), (9, 37, 21, 3), "uint8"),
    "runs across axes": (kgen.op("out[e, d, c, b, a] = in[a, b, c, d, e]"), (7, 150, 2, 9, 5), "float32"),
    "reversed runs": (kgen.op("out[c, d, b, a] = in[a, b, 10 - c, 2 - d] + 1"), (5, 251, 11, 3), "int16"),
    "reflected border": (kgen.op(lambda x: ops.pad(x, ((1, 2), (3, 2)), "reflect")), (11, 1100), "uint8"),
    "aligned interleave": (kgen.op("out[y, 2x + c] = in[c, y, x] + 1"), (2, 9, 256), "float32"),
    "padded windows": (kgen.op(lambda x: ops.im2col(x, 3, padding=1)), (1, 9, 20, 35), "uint16"),
    "resize": (kgen.op(lambda x: ops.resize(x, (37, 75), mode="bilinear")), (1, 2, 20, 43), "uint8"),
    "window": (kgen.op(lambda x: ops.max_pool(x, 3, 2, 1)), (1, 3, 21, 75), "int32"),
    "overlapping windows": (kgen.op(lambda x: ops.max_pool(x, 3, 1, 1)), (1, 2, 19, 41), "float16"),
    "wide windows": (kgen.op(lambda x: ops.max_pool(x, (4, 9), 1, (1, 4))), (1, 1, 5, 37), "uint8"),
    "many joined": (kgen.op(lambda x: ops.concat([x[:, n:] for n in range(17)], 1)), (5, 45), "uint16"),
    "crossing inputs": (kgen.op("out[y, x] = in[y, x] - in[x, y]"), (147, 147), "int16"),
    "triangle": (kgen.op("out[y, x] = in[y, x] if x <= 3y"), (70, 201), "uint8"),
    "distances": (kgen.op("out[y, x] = in[abs(x - y)] + in[min(x, y)] for y < 90, x < 201"), (201,), "uint16"),
    "stencil": (kgen.op("out[y, x] = in[y, x + 1] + in[y + 2, x] - in[y + 1, x + 2]"), (30, 203), "int32"),
    "rotated rows": (kgen.op("out[y, x] = in[y, (x + 7y) % 201] for x < 201"), (40, 201), "uint16"),
    "sheared rows": (kgen.op("out[y, x] = in[y, clip(x + 3y - 50, 0, 200)] for x < 201"), (40, 201), "float32"),
    "odd phases": (kgen.op("out[y, x] = in[y % 2, x % 2, y // 2, x // 2] for y < 19, x < 99"), (2, 2, 10, 50), "uint8"),
    "rows side by side": (kgen.op("out[y] += in[y, x] * 3"), (9, 301), "int32"),
    "columns of slabs": (kgen.op("out[n, x] max= in[n, y, x]"), (5, 21, 75), "float32"),
    "tall columns": (kgen.op("out[n, x] += int32(in[n, y, x])"), (2, 45, 301), "int16"),
    "places in columns": (kgen.op(lambda x: ops.argmax(x, 1)), (3, 40, 1024), "float16"),
    "reused row": (kgen.op("_top[r] max= in[r, x]; out[r, x] = in[r, x] - _top[r]"), (7, 333), "int32"),
}
#: Those whose accesses or transposes depend on the width of a register.
WIDE = ["odd transpose", "set conflicts", "narrowing", "runs across axes", "aligned interleave", "window"]
WIDE += ["tall columns", "places in columns"]


@pytest.mark.parametrize(
    ("name", "target"),
    [
        *(pytest.param(*case, marks=pytest.mark.exhaustive) for case in itertools.product(CASES, [CPU, GPU])),
        *itertools.product(WIDE, [WIDE_CPU]),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_every_plan(name, target):
    op, shape, dtype = CASES[name]
    x = np.random.default_rng(0).integers(0, 250, shape).astype(dtype)
    want, labels = op.reference(x), []

    def forced(number):
        def choose(_, plans):
            labels[:] = [plan.label for plan in plans]
            return plans[number]

        return op.with_options(target=target, choose=choose)

    forced(0).lower(x)
    assert len(labels) > 1
    for number, label in enumerate(list(labels)):
        np.testing.assert_array_equal(forced(number)(x), want, err_msg=label, strict=True)
