"""What becomes one launch, and what is kept in memory."""

import numpy as np
import pytest

import kgen
from kgen import Spec, ops

RANDOM = np.random.default_rng(0)


def test_a_pipeline_is_one_launch_with_the_bits_of_its_steps():
    def steps(frames):
        planes = ops.pad(ops.transpose(frames, (2, 0, 1)), ((0, 0), (1, 1), (2, 2)), value=7)
        halves = ops.cast(ops.normalize(planes, (1.0, 2.0, 3.0), (0.3, 0.7, 1.1)), "float16")
        return ops.pad(ops.upsample(halves), 1, value=-1.0)

    frames, fused = RANDOM.integers(0, 256, (9, 37, 3), "uint8"), kgen.op(steps)
    program = fused.lower(frames)
    assert (len(program.launches), program.temporaries) == (1, ())
    assert fused(frames).tobytes() == steps(frames).tobytes()


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("op", [ops.softmax, ops.quantize_dynamic])
def test_a_row_that_is_reduced_and_reused_is_one_kernel(op, target):
    program = op.lower(Spec((4096, 2000), "float32"), target=target)
    assert [launch.plan.kind for launch in program.launches] == ["row"]
    assert program.temporaries == ()


def test_work_that_would_multiply_is_kept_and_explained():
    program = kgen.op("_e[i, k] = exp(a[i, k]); out[i, j] += _e[i, k] * b[k, j]").lower(
        Spec((300, 300), "float32"), Spec((300, 300), "float32"), target="cpu"
    )
    assert program.temporaries == (Spec((300, 300), "float32"),)
    assert (
        "`_e` (300, 300) is kept in a pooled temporary: each element would be computed 300 times" in program.explain()
    )


def test_outputs_of_one_shape_share_a_launch():
    op = kgen.op("low[i] = min(a[i], b[i]); high[i] = max(a[i], b[i])")
    a, b = RANDOM.integers(0, 99, (2, 50))
    assert len(op.lower(a, b).launches) == 1
    np.testing.assert_array_equal(op(a, b), np.sort([a, b], axis=0))


def test_more_tensors_than_a_kernel_takes():
    parts = [np.full((1, 3), n, "int32") for n in range(70)]
    added = kgen.op(lambda tensors: sum(tensors[1:], tensors[0])).with_options(target="cpu")
    assert all(len(launch.arguments) * 8 <= 1024 for launch in added.lower(parts).launches)
    np.testing.assert_array_equal(added(parts), np.sum(parts, axis=0))


@pytest.mark.parametrize("mode", ["constant", "replicate"])
def test_filling_a_border_needs_no_temporary(mode):
    assert ops.fill_border.lower(Spec((3, 40, 50), "float32"), 2, mode, target="cpu").temporaries == ()


def test_a_shift_in_place_reads_the_values_from_before():
    x = np.arange(1000)
    kgen.op("a: inout; a[i + 1] = a[i] for i < 999")(x)
    np.testing.assert_array_equal(x, [0, *range(999)])


@pytest.mark.parametrize(
    "text",
    [
        "out[2y + k] += in[y, k]",
        "in: [N, K]; out[(y + 3) % N, k] = in[y, k]",
        "in: [N, K]; out[(K*y + k) // 7, (K*y + k) % 7] = in[y, k]",
        "out[y // 4, 2 - k] max= in[y, k]",
    ],
)
def test_left_hand_sides_become_gathers(text):
    op, x = kgen.op(text), RANDOM.integers(0, 99, (30, 3))
    (launch,) = op.lower(x).launches
    assert "atom" not in launch.source
    assert "may collide" not in launch.explanation
    np.testing.assert_array_equal(op(x), op.reference(x))


def test_a_stored_tensor_is_kept_at_fixed_and_open_sizes():
    op = kgen.op(lambda x: kgen.stored(x.T + 1) * 2)
    for rows in (3, 5, 9):
        x = np.arange(4.0 * rows).reshape(rows, 4)
        np.testing.assert_array_equal(op(x), (x.T + 1) * 2)
        program = op.lower(x)
        assert len(program.launches) == 2 and "the op asks for that" in program.explain()


@pytest.mark.parametrize(("heads", "launches"), [(1, 1), (32, 2)])
def test_a_routine_that_many_rows_share_is_computed_once(heads, launches):
    op = kgen.op(lambda x, angles: x * kgen.cos(angles))
    x, angles = kgen.Spec((heads, 8192, 128), "float32"), kgen.Spec((8192, 128), "float32")
    assert len(op.lower(x, angles).launches) == launches


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_a_variance_of_rows_is_one_kernel(target):
    op = kgen.op(lambda x: ((x - x.sum(-1, keepdims=True) / 1024) ** 2).sum(-1))
    assert len(op.lower(kgen.Spec((4096, 1024), "float32"), target=target).launches) == 1
