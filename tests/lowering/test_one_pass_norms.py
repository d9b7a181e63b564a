"""Norms and statistics read their input in one kernel, with dependent and sibling reductions and second outputs."""

from dataclasses import replace

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.targets import CPU


def layer_norm(x, residual):
    centred = x - ops.mean(x, -1, keepdims=True)
    return (centred / kgen.sqrt(ops.mean(centred * centred, -1, keepdims=True) + 1e-5) + residual,)


def add_rms_norm(x, residual):
    total = x + residual
    return total / kgen.sqrt(ops.mean(total * total, -1, keepdims=True) + 1e-5), total


def add_layer_norm(x, residual):
    total = x + residual
    return total, *layer_norm(total, 0)


NORMS = pytest.mark.parametrize("norm", [layer_norm, add_rms_norm, add_layer_norm])
TARGETS = pytest.mark.parametrize("target", ["cpu", "gpu"])


def inputs(shape):
    return list(np.random.default_rng(0).uniform(1, 3, (2, *shape)).astype("float32"))


def assert_close(got, want):
    for ours, theirs in zip(got, want, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


@NORMS
@TARGETS
@pytest.mark.parametrize("shape", [(4096, 768), (8, 512, 5120), (3001, 1001)])
def test_a_norm_is_one_kernel(norm, target, shape):
    spec = kgen.Spec(shape, "float32")
    assert len(kgen.op(norm).lower(spec, spec, target=target).launches) == 1


@NORMS
@TARGETS
def test_a_norm_has_the_same_bits_at_open_sizes(norm, target):
    op = kgen.op(norm).with_options(target=target)
    for shape in [(5, 200), (7, 203), (9, 210), (6, 231)]:
        arrays = inputs(shape)
        got = as_tuple(op(*arrays))
        assert_close(got, as_tuple(op.reference(*arrays)))
    own = as_tuple(kgen.op(norm).with_options(target=target)(*arrays))
    assert [array.tobytes() for array in got] == [array.tobytes() for array in own]


@TARGETS
def test_both_outputs_may_replace_the_inputs(target):
    op, arrays = kgen.op(add_rms_norm).with_options(target=target), inputs((6, 300))
    want = op.reference(*arrays)
    op(*arrays, out=tuple(arrays))
    assert_close(arrays, want)


@NORMS
def test_a_gpu_thread_holds_no_more_halves_than_floats(norm):
    specs = [kgen.Spec((4096, 2048), dtype) for dtype in ("float16", "float32")]
    halves, floats = (kgen.op(norm).lower(spec, spec, target="gpu").launches[0].plan for spec in specs)
    assert halves.persistent
    assert halves.threads_per_row == floats.threads_per_row


def statistics(x, axis):
    return ops.sum(x, axis), ops.sum(x * x, axis), ops.max(x, axis)


@TARGETS
@pytest.mark.parametrize(("shape", "axis"), [((8, 64, 24, 24), (0, 2, 3)), ((3000, 700), 0), ((300_007,), 0)])
def test_sibling_reductions_read_their_input_in_one_kernel_and_keep_their_bits(target, shape, axis):
    op, x = kgen.op(statistics).with_options(target=target), inputs(shape)[0]
    launches = op.lower(x, axis).launches
    assert sum(any(load.buffer.slot == 0 for load in launch.nest.loads) for launch in launches) == 1
    squares = kgen.op(lambda x: statistics(x, axis)[1]).with_options(target=target)
    assert op(x, axis)[1].tobytes() == squares(x).tobytes()
    np.testing.assert_allclose(op(x, axis), op.reference(x, axis), rtol=1e-5)


@TARGETS
def test_sibling_reductions_share_their_loads(target):
    spec = kgen.Spec((300, 50_001), "float32")
    alone = kgen.op(lambda x: ops.sum(x, 1)).lower(spec, target=target).source
    assert kgen.op(statistics).lower(spec, 1, target=target).source.count("x_ptr") == alone.count("x_ptr")


def test_a_gpu_sums_the_gradients_of_a_weight_and_a_bias_in_one_kernel():
    backward = kgen.op(lambda x, weight, bias: x * weight + bias).with_options(target="gpu").vjp
    grad, x = (np.round(array) for array in inputs((2048, 600)))
    launches = backward.lower(grad, x, x[0], x[1]).launches
    assert sum(bool(k.nest.reductions) and any(load.buffer.slot == 0 for load in k.nest.loads) for k in launches) == 1
    _, by_weight, by_bias = backward(grad, x, x[0], x[1])
    assert np.array_equal(by_weight, (grad * x).sum(0)) and np.array_equal(by_bias, grad.sum(0))


def test_a_gpus_row_is_divided_by_its_statistic_with_numpys_bits():
    op = kgen.op(lambda x: x / ops.max(x[:, :9], 1, keepdims=True)).with_options(target="gpu")
    x = np.random.default_rng(0).integers(0, 1 << 32, (500, 1024), "uint32").view("float32")
    x[:250, :9], x[::3, 9:14] = inputs((250, 9))[0], (0, -0.0, np.inf, 1e-45, 3e38)
    assert "shared_quotient" in op.lower(x).source
    with np.errstate(all="ignore"):
        got, want = op(x), x / x[:, :9].max(1, keepdims=True)
    assert np.array_equal(got, want, equal_nan=True) and (np.signbit(got) == np.signbit(want))[want == 0].all()


def standardised(x, axes):
    centred = x - ops.mean(x, axes, keepdims=True)
    return centred / kgen.sqrt(ops.mean(centred * centred, axes, keepdims=True) + 1e-5)


def group_norm(x, weight):
    return standardised(x.reshape(x.shape[0], 8, -1), -1).reshape(x.shape) * weight.reshape(-1, 1, 1)


def batch_norm(x, weight):
    return standardised(x, (0, 2, 3)) * weight.reshape(-1, 1, 1)


@pytest.mark.parametrize("norm", [group_norm, batch_norm])
def test_a_cpu_norms_groups_and_channels_in_one_kernel_with_the_bits_of_an_open_one(norm):
    target = replace(CPU, compute_units=2)
    op, weight = kgen.op(norm).with_options(target=target), np.arange(24, dtype="float32")
    for shape in [(2, 24, 30, 31), (3, 24, 33, 40), (3, 24, 47, 49)]:
        x = inputs(shape)[0]
        got = op(x, weight)
    own = kgen.op(norm).with_options(target=target)
    program = own.lower(x, weight)
    assert len(program.launches) == 1 and not program.temporaries
    assert own(x, weight).tobytes() == got.tobytes()
    assert_close(got, op.reference(x, weight))


def test_a_sum_has_lanes_when_its_terms_start_with_an_earlier_total():
    @kgen.op
    def spread(x):
        scale = 1 / x.sum(-1, keepdims=True)
        return x + (scale * kgen.exp(x)).sum(-1, keepdims=True)

    (launch,) = spread.lower(kgen.Spec((64, 1024), "float32"), target="cpu").launches
    lanes = dict(launch.plan.reduce_lanes)
    assert {lanes.get(node.axes[-1]) for node in launch.nest.reductions} == {16}
