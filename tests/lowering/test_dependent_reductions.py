"""A GPU reads long rows once for a variance, a sum of exponentials or the place of a maximum."""

import copy

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.lowering.nodes import Load, walk

VARIANCE = kgen.op(lambda x, axes: ops.mean((d := x - ops.mean(x, axes, keepdims=True)) * d, axes), name="variance")
#: Their last parts are ragged.
ROWS = [(140, 29001), (2, 530003)]
PLANES = (9, 11, 101, 107)


def on_gpu(op, *args):
    return copy.copy(op).with_options(target="gpu")(*args)


def noise(shape, dtype="float32"):
    return np.random.default_rng(0).standard_normal(shape).astype(dtype)


def passes(op, *args):
    """How many kernels have a loop over the first input."""
    return sum(any(map(sweeps_input, launch.nest.reductions)) for launch in op.lower(*args, target="gpu").launches)


def sweeps_input(loop):
    loads = (node for node in walk(loop.body) if isinstance(node, Load) and node.buffer.slot == 0)
    return any(not load.free.isdisjoint(loop.axes) for load in loads)


@pytest.mark.parametrize("shape", [(300, 50257), (2, 1 << 20)])
@pytest.mark.parametrize("op", [ops.softmax, ops.logsumexp, ops.argmax, ops.argmin, ops.var, VARIANCE])
def test_one_kernel_reduces_the_input(op, shape):
    x = kgen.Spec(shape, "float16" if op is not VARIANCE else "float32")
    assert passes(op, x, 1) == 1 and len(op.lower(x, 1, target="gpu").launches) > 1


@pytest.mark.parametrize("shape", ROWS)
def test_exponentials_with_masked_parts_and_rows(shape):
    x = 30 * noise((shape[0] + 4, shape[1]))
    x[0, 100:], x[1], x[2, -1], x[3, 9000] = -np.inf, -np.inf, np.inf, np.nan
    with np.errstate(invalid="ignore"):
        wanted = np.logaddexp.reduce(x.astype("float64"), 1)
    np.testing.assert_allclose(on_gpu(ops.logsumexp, x, 1), wanted, rtol=3e-7)
    np.testing.assert_allclose(on_gpu(ops.softmax, x, 1), ops.softmax.reference(x, 1), rtol=1e-5, atol=1e-37)


@pytest.mark.parametrize(("shape", "axes"), [*((shape, 1) for shape in ROWS), (PLANES, (0, 2, 3))])
@pytest.mark.parametrize("op", [VARIANCE, kgen.op(lambda x, axes: ops.var(x, axis=axes), name="var")])
def test_variance_of_values_far_from_zero(op, shape, axes):
    x = noise(shape) + np.linspace(1000, 1002, shape[-1], dtype="float32")
    assert passes(op, x, axes) == 1
    np.testing.assert_allclose(on_gpu(op, x, axes), x.var(axes, "float64"), rtol=2e-6)


def test_variance_of_equal_huge_and_infinite_values():
    x = np.full((5, 300001), 0.1, "float32")
    x[1, 7], x[2, -1], x[3, ::2], x[4, 5000] = np.inf, np.nan, 1e30, -np.inf
    np.testing.assert_array_equal(on_gpu(ops.var, x, 1), [0, np.nan, np.nan, np.inf, np.nan])


@pytest.mark.parametrize("shape", ROWS)
@pytest.mark.parametrize("dtype", ["float16", "int8"])
def test_the_first_and_the_last_extreme(shape, dtype):
    x = np.rint(noise(shape)).astype(dtype)
    if dtype == "float16":
        x[0, [9000, 20000]] = np.nan
    np.testing.assert_array_equal(on_gpu(ops.argmax, x, 1), x.argmax(1))
    np.testing.assert_array_equal(on_gpu(ops.argmin, x, 1, False, True), shape[1] - 1 - x[:, ::-1].argmin(1))


def test_an_update_between_the_two_reductions_keeps_them_apart():
    @kgen.op
    def spread(x):
        mean = ops.mean(x, 1, keepdims=True)
        x[:, :5] = 1000
        return ops.sum((d := x - mean) * d, 1)

    x = noise(ROWS[1])
    np.testing.assert_allclose(on_gpu(spread, x.copy()), spread.reference(x.copy()), rtol=1e-5)


@pytest.mark.parametrize("op", [ops.logsumexp, ops.var])
def test_open_sizes_give_the_same_bits_in_few_builds(op):
    shared, x = copy.copy(op).with_options(target="gpu"), noise((140, 40000))
    rows = [np.ascontiguousarray(x[:, :length]) for length in range(17001, 40000, 1102)]
    before = kgen.cache_info().builds
    results = [shared(row, 1) for row in rows]
    assert kgen.cache_info().builds - before <= 8
    for number in (3, -1):
        np.testing.assert_array_equal(results[number], on_gpu(op, rows[number], 1))
