"""Every legal plan, not only the chosen one, gives the reference's result."""

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.target import Target

TARGETS = [Target("a CPU", "cpu", 2, 1, 32 << 10, 32), Target("a GPU", "gpu", 1, 64, 16 << 10, 16)]
CASES = {
    "odd transpose": (kgen.op("out[x, y] = in[y, x]"), (901, 75), "uint16"),
    "short axes": (kgen.op("out[c, a, d, b] = in[a, b, c, d]"), (9, 37, 21, 3), "uint8"),
    "runs across axes": (kgen.op("out[e, d, c, b, a] = in[a, b, c, d, e]"), (7, 150, 2, 9, 5), "float32"),
    "reversed runs": (kgen.op("out[c, d, b, a] = in[a, b, 10 - c, 2 - d] + 1"), (5, 251, 11, 3), "int16"),
    "reflected border": (kgen.op(lambda x: ops.pad(x, ((1, 2), (3, 2)), "reflect")), (11, 1100), "uint8"),
    "aligned interleave": (kgen.op("out[y, 2x + c] = in[c, y, x] + 1"), (2, 9, 256), "float32"),
    "window": (kgen.op(lambda x: ops.max_pool(x, 3, 2, 1)), (1, 3, 21, 75), "int32"),
    "rows side by side": (kgen.op("out[y] += in[y, x] * 3"), (9, 301), "int32"),
    "reused row": (kgen.op("_top[r] max= in[r, x]; out[r, x] = in[r, x] - _top[r]"), (7, 333), "int32"),
}


@pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.kind)
@pytest.mark.parametrize("name", CASES)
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


@pytest.mark.parametrize("offset", [0, 1, 4, 15])
@pytest.mark.parametrize("text", ["out[x, y] = in[y, x]", "out[x, y] = in[y, x + 32] + x % 7"])
def test_tiles_that_start_where_the_input_has_a_line_still_cover_it(text, offset):
    def shifted(_, plans):
        return next(plan for plan in plans if plan.shift)

    x = np.arange(offset + 130 * 1024, dtype="int32")[offset:].reshape(130, 1024)
    op = kgen.op(text)
    np.testing.assert_array_equal(op.with_options(target=TARGETS[0], choose=shifted)(x), op.reference(x), strict=True)


@pytest.mark.parametrize(
    ("text", "shape", "dtype"),
    [
        ("out[b, a, c] = in[a, b, c]", (150, 5, 97), "uint8"),
        ("out[a, c, b] = in[a, b, c]", (9, 63, 40), "uint16"),
        ("out[a, d, c, b] = in[a, b, c, d]", (3, 2, 75, 64), "uint8"),
        ("in: [H, W]; out[y, x] = in[y, min(max(x - 1, 0), W - 1)] for x < W + 2", (200, 27), "float32"),
    ],
)
def test_odd_rows_kept_in_aligned_pieces_are_joined_again(text, shape, dtype):
    def in_pieces(_, plans):
        return next(plan for plan in plans if plan.scratch and plan.scratch.piece)

    x, op = np.random.default_rng(0).integers(0, 250, shape).astype(dtype), kgen.op(text)
    np.testing.assert_array_equal(op.with_options(target=TARGETS[0], choose=in_pieces)(x), op.reference(x), strict=True)
