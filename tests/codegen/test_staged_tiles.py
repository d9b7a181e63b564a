"""Each way in which a CPU's tiles start, join and are fixed up, forced on shapes that reach its corners."""

import numpy as np
import pytest
from codegen_kit import noise

import kgen
from kgen import ops
from kgen.targets import Target

CPU = Target("a CPU", "cpu", 2, 1, 32 << 10, 32)
ONE_CORE = Target("one core", "cpu", 1, 1, 32 << 10, 32)
TRANSPOSE = "out[x, y] = in[y, x]"


def forced(op, wanted, target=CPU):
    return op.with_options(
        target=target, choose=lambda _, plans: next(plan for plan in plans if plan.kind == "staged" and wanted(plan))
    )


@pytest.mark.parametrize("offset", [0, 1, 4, 15])
@pytest.mark.parametrize("text", ["out[x, y] = in[y, x]", "out[x, y] = in[y, x + 32] + x % 7"])
def test_tiles_that_start_where_the_input_has_a_line_still_cover_it(text, offset):
    x = np.arange(offset + 130 * 1024, dtype="int32")[offset:].reshape(130, 1024)
    op = kgen.op(text)
    np.testing.assert_array_equal(forced(op, lambda plan: plan.shift)(x), op.reference(x), strict=True)


@pytest.mark.parametrize(
    ("text", "shape", "dtype"),
    [
        ("out[b, a, c] = in[a, b, c]", (150, 5, 97), "uint8"),
        ("out[a, c, b] = in[a, b, c]", (9, 63, 40), "uint16"),
        ("out[a, d, c, b] = in[a, b, c, d]", (3, 2, 75, 64), "uint8"),
        ("in: [H, W]; out[y, x] = in[y, min(max(x - 1, 0), W - 1)] for x < W + 2", (200, 27), "float32"),
    ],
)
def test_odd_rows_kept_in_aligned_segments_are_joined_again(text, shape, dtype):
    x, op = noise(shape, dtype), kgen.op(text)
    in_segments = forced(op, lambda plan: plan.local_layout.segment)
    np.testing.assert_array_equal(in_segments(x), op.reference(x), strict=True)


def common_bytes(plan, size):
    """Of a row, in the last two tiles along it."""
    first = plan.local_layout.first
    return -plan.axes[first].extent % plan.tile[first] * plan.local_layout.run // plan.tile[first] * size


@pytest.mark.parametrize("offset", [0, 3])
@pytest.mark.parametrize(
    ("text", "shape", "dtype", "corner"),
    [
        (TRANSPOSE, (4093, 16), "float32", lambda plan: 0 < common_bytes(plan, 4) < 64),
        (TRANSPOSE, (4131, 16), "float32", lambda plan: common_bytes(plan, 4) >= 64),
        (TRANSPOSE, (4131, 200), "float32", lambda plan: len(plan.levels) == 3),
        (TRANSPOSE, (9001, 140), "uint8", lambda plan: plan.carry.distance > 1),
        ("out[b, a, c] = in[a, b, c]", (900, 5, 97), "uint8", lambda plan: plan.local_layout.segment),
        ("out[y, x] = in[y, x + 3] + 1", (3, 90001), "int16", lambda plan: plan.local_layout.rows == 1),
    ],
    ids=["slight overlap", "overlap", "strips", "tiles between", "pieces", "one row"],
)
def test_a_carry_writes_every_line_and_nothing_beside_the_output(text, shape, dtype, corner, offset):
    x, op = noise(shape, dtype), kgen.op(text)
    want = op.reference(x)
    room = np.zeros(want.size + 128, dtype)
    forced(op, lambda plan: plan.carry and corner(plan), ONE_CORE)(
        x, out=room[offset:][: want.size].reshape(want.shape)
    )
    np.testing.assert_array_equal(room, np.pad(want.ravel(), (offset, 128 - offset)))


@pytest.mark.parametrize(
    ("function", "shape", "dtype"),
    [
        (lambda x: ops.im2col(x, 3, padding=1), (2, 12, 29, 31), "uint8"),
        (lambda x: ops.im2col(x, (5, 3), 2, (2, 1)), (2, 5, 41, 37), "float32"),
        (lambda x: ops.im2col(x, 3, 1, 2, 2, layout="NHWC"), (1, 40, 45, 3), "int16"),
        (lambda x: ops.unfold(x, 3, padding=1), (1, 3, 30, 57), "uint16"),
        (lambda x: ops.im2col(ops.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1)), "edge"), 3), (1, 9, 30, 33), "float32"),
        (lambda x: ops.unfold(ops.pad(x + 1, ((0, 0), (0, 0), (2, 0), (0, 1)), value=7), 3), (1, 2, 50, 41), "int32"),
    ],
)
@pytest.mark.parametrize("view", [np.s_[...], np.s_[:, ::-1]], ids=["dense", "backwards"])
def test_windows_over_a_border_are_fixed_up(function, shape, dtype, view):
    x, op = noise(shape, dtype)[view], kgen.op(function)
    np.testing.assert_array_equal(forced(op, lambda plan: plan.has_fixup)(x), op.reference(x), strict=True)
