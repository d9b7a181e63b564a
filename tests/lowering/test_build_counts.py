"""Many inputs and many steps make few kernels, and little source."""

import numpy as np
import pytest

import kgen
from kgen import Spec, ops

RANDOM = np.random.default_rng(0)


def kernels(program):
    return {(launch.source, launch.options) for launch in program.launches}


def interleaved(parts):
    out, i = kgen.tensor((len(parts) * parts[0].shape[0],)), kgen.indices(parts[0].shape)[0]
    for number, part in enumerate(parts):
        out[len(parts) * i + number] = part[i]
    return out


def with_gaps(parts):
    out, i = kgen.tensor((len(parts), 9), fill=-1), kgen.indices(parts[0].shape)[0]
    for number, part in enumerate(parts):
        out[number, i + number % 2] = part[i]
    return out


def backwards(parts):
    out, i = kgen.tensor((len(parts), 7)), kgen.indices(parts[0].shape)[0]
    for number, part in enumerate(parts):
        out[len(parts) - 1 - number, i] = part[i]
    return out


JOINS = {
    "stack": (lambda parts: ops.stack(parts), lambda _: (5, 7)),
    "stack last": (lambda parts: ops.stack(parts, -1), lambda _: (5, 7)),
    "ragged": (lambda parts: ops.concat(parts, 1), lambda number: (3, number % 5)),
    "computed": (lambda parts: ops.stack([a + b for a, b in zip(parts[::2], parts[1::2])]) * 2, lambda _: (7,)),
    "interleaved": (interleaved, lambda _: (7,)),
    "with gaps": (with_gaps, lambda _: (7,)),
    "backwards": (backwards, lambda _: (7,)),
}


@pytest.mark.parametrize("count", [56, 320])
@pytest.mark.parametrize("name", JOINS)
def test_a_join_of_many_inputs_is_few_launches(name, count):
    join, shape = JOINS[name]
    program = kgen.op(join).lower([Spec(shape(number), "int32") for number in range(count)], target="cpu")
    assert len(program.launches) <= count // 16
    assert all(len(launch.arguments) * 8 <= 1024 for launch in program.launches)


@pytest.mark.parametrize("name", JOINS)
def test_a_join_in_groups_is_right(name):
    join, shape = JOINS[name]
    parts = [RANDOM.integers(1, 99, shape(number), "int32") for number in range(70)]
    op = kgen.op(join).with_options(target="gpu" if name == "ragged" else "cpu")
    assert len(op.lower(parts).launches) > 1
    np.testing.assert_array_equal(op(parts), op.reference(parts))


def padded(mode):
    def step(x):
        wide = ops.pad(x, 1, mode)
        return (wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, :-2] + wide[1:-1, 2:]) * 0.25

    return step


STEPS = {
    "roll": lambda x: sum(ops.roll(x, shift, axis) for shift in (1, -1) for axis in (0, 1)) * 0.25,
    "zeros": padded("constant"),
    "reflect": padded("reflect"),
    "pool": lambda x: ops.max_pool(x[None], 3, 1, 1)[0] * 0.5,
}


def repeated(step, count):
    def steps(x):
        for _ in range(count):
            x = step(x)
        return x

    return kgen.op(steps)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("name", STEPS)
def test_more_steps_of_a_stencil_make_no_more_kernels(name, target):
    one, many = (repeated(STEPS[name], n).lower(Spec((1000, 1000), "float32"), target=target) for n in (1, 24))
    assert len(kernels(many)) <= 5
    assert max(len(launch.source) for launch in many.launches) < 8 * len(one.source)


@pytest.mark.parametrize("name", ["roll", "pool"])
def test_steps_that_share_a_kernel_have_their_own_buffers(name):
    x = want = RANDOM.random((19, 37), "float32")
    for _ in range(14):
        want = kgen.op(STEPS[name]).reference(want)
    op, before = repeated(STEPS[name], 14), kgen.cache_info().builds
    np.testing.assert_array_equal(op(x), want)
    program = op.lower(x)
    assert kgen.cache_info().builds - before <= len(kernels(program)) < len(program.launches)


def test_launches_share_a_kernel_whatever_the_order_of_their_buffers():
    op = kgen.op("a: inout; b: inout; a[i] = a[i] - 3 * b[i]; b[k] = b[k] - 3 * a[k]")
    a, b = np.arange(50), np.arange(50)[::-1].copy()
    want = a - 3 * b, b - 3 * (a - 3 * b)
    program = op.lower(a, b)
    assert (len(program.launches), len(kernels(program))) == (2, 1)
    np.testing.assert_array_equal(op(a, b), want)


@pytest.mark.parametrize("second", ["b[k] - 4 * a[k]", "a[k] - 3 * b[k]", "b[k] - 3 * a[49 - k]", "b[k] + 3 * a[k]"])
def test_launches_that_differ_share_nothing(second):
    op = kgen.op(f"a: inout; b: inout; a[i] = a[i] - 3 * b[i]; b[k] = {second}")
    assert len(kernels(op.lower(Spec(50, "int32"), Spec(50, "int32"), target="cpu"))) == 2


@pytest.mark.parametrize("name", ["join", "steps", "update"])
def test_the_same_holds_once_sizes_are_open(name):
    def update(a):
        a[2] = a[1]
        a[3, 1:] = a[3, :-1]
        return a

    functions = {"join": ops.concat, "steps": repeated(STEPS["zeros"], 8), "update": update}
    op = kgen.op(functions[name])
    for size in range(41, 65, 3):
        x = RANDOM.random((size, size + 6), "float32")
        given = [x + number for number in range(70)] if name == "join" else x
        want = op.reference(given if name == "join" else x.copy())
        np.testing.assert_array_equal(op(given), want)
