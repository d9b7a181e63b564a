"""Which calls share a kernel, and that they get the results and the errors of their own."""

import copy

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.jit import bound
from kgen.runtime import runner


@pytest.fixture
def sources(monkeypatch):
    """The distinct kernels that have been asked for."""
    found, kernel_for = set(), runner.kernel_for

    def noting(session, launch):
        found.add((launch.source, launch.options))
        return kernel_for(session, launch)

    monkeypatch.setattr(runner, "kernel_for", noting)
    return found


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape, np.float32)


@kgen.op
def crop(image, top, left):
    return image[top : top + 8, left : left + 20]


@kgen.op
def shrink(row, ratio):
    return row[: int(row.shape[0] * float(ratio))] * (1 / row.shape[0])


LOOPS = {
    "transpose": (ops.transpose, lambda n: (floats(n + 3, 90 - n), (1, 0))),
    "softmax": (ops.softmax, lambda n: (floats(3, 5 * n + 1), -1)),
    "column mean": (ops.mean, lambda n: (floats(7 * n + 2, 24), 0)),
    "embedding": (ops.embedding, lambda n: (np.arange(n + 1) % 9, floats(9, 20))),
    "pooling": (ops.max_pool2d, lambda n: (floats(1, 2, n + 20, 2 * n + 20), 3, 2, 1)),
    "crop": (crop, lambda n: (floats(50, 60), n, 30 - n)),
    "roll": (ops.roll, lambda n: (floats(4, 50), 3 * n - 40, 1)),
    "mirrored pad": (ops.pad, lambda n: (floats(50, 60), ((n % 7, n % 5), (n % 4, n % 9)), "reflect")),
    "pad": (ops.pad, lambda n: (floats(4, 30), ((1, 0), (n, 2)))),
    "strides": (ops.transpose, lambda n: (floats(20, 40 + n)[:, 2:35], (1, 0))),
    "sizes from Python": (shrink, lambda n: (floats(40 + 7 * n), 0.7)),
}


@pytest.mark.parametrize("target", [None, "gpu"])
@pytest.mark.parametrize("name", LOOPS)
def test_a_loop_of_changing_calls_needs_few_kernels(name, target, sources):
    op, arguments_of = LOOPS[name]
    op, plain = op.with_options(target=target), copy.copy(op)
    for n in range(30):
        np.testing.assert_allclose(op(*arguments_of(n)), plain.reference(*arguments_of(n)), rtol=1e-5, atol=1e-6)
    assert len(sources) <= 6


@pytest.mark.parametrize("target", [None, "gpu"])
@pytest.mark.parametrize("axis", [0, 1])
def test_a_sum_has_the_same_bits_whatever_came_before(target, axis):
    shared = ops.sum.with_options(target=target)
    for length in (50, 61, 7, 32, 33, 100, 2500):
        x = floats(*[(length, 20), (5, length)][axis])
        assert shared(x, axis).tobytes() == copy.copy(shared)(x, axis).tobytes()


def test_variants_with_more_or_fewer_stages_share_their_common_kernels(sources):
    op = ops.mean.with_options(target="gpu")
    images = [floats(*size, 3).astype("float16") for size in ((610, 700), (768, 858), (356, 723), (690, 1587))]
    means = [op(image, (0, 1), "float32") for image in images]
    own = [op.lower(image, (0, 1), "float32").launches for image in images]
    assert [len(launches) for launches in own] == [2, 3, 2, 3]
    assert len(sources) <= 6
    for image, mean in zip(images[2:], means[2:]):
        assert mean.tobytes() == copy.copy(op)(image, (0, 1), "float32").tobytes()


@pytest.mark.parametrize("target", [None, "gpu"])
def test_odd_and_even_sizes_share_a_sum_that_is_unrolled(target, sources):
    op = ops.avg_pool2d.vjp.with_options(target=target)
    sizes = [(51, 70), (60, 43), (45, 47), (62, 48), (53, 56), (44, 61)]
    calls = [(floats(1, 2, (h + 1) // 2, (w + 1) // 2), floats(1, 2, h, w), 3, 2, 1) for h, w in sizes]
    results = [op(*call) for call in calls]
    assert len(sources) == 2
    for call, result in zip(calls[2:], results[2:]):
        assert result.tobytes() == copy.copy(op)(*call).tobytes()


def test_new_sizes_need_no_new_trace():
    traces = []

    @kgen.op
    def double(x):
        traces.append(None)
        return x * 2

    for n in range(2, 30):
        assert (double(floats(n)) == floats(n) * 2).all()
    assert len(traces) == 3


def test_a_call_outside_the_proved_class_gets_its_own_error():
    op = kgen.op("out[i] = a[i + K] for i < 4")
    for length in (9, 10, 11):
        op(floats(length), K=length - 6)
    with pytest.raises(kgen.BoundsError, match=r"outside its shape \(12,\)"):
        op(floats(12), K=9)


def test_a_hot_shape_earns_its_own_kernel(monkeypatch, sources):
    monkeypatch.setattr(bound, "_HOT_BYTES", 3 * bound._CALL_BYTES)
    op = kgen.op("out[i] = a[i] + 1")
    op(floats(40))
    op(floats(50))
    assert len(sources) == 2
    for _ in range(5):
        assert (op(floats(50)) == floats(50) + 1).all()
    assert len(sources) == 3
    assert "open:" not in op.lower(floats(50)).explain()


def test_explain_says_what_is_open_and_what_is_pinned():
    op = kgen.op("out[y, c] = a[y, c] * 2")
    assert "open:" not in op.lower(floats(90_000, 3)).explain()
    op(floats(80_000, 4))
    op(floats(90_000, 3))
    text = op.lower(floats(70_000, 3)).explain()
    assert "open: a.shape[0]" in text
    assert "pinned: a.shape[1], as it is a short last axis" in text


def listed_guards(op, *arguments):
    (line,) = (line for line in op.lower(*arguments).explain().splitlines() if line.startswith("  guards: "))
    return line.removeprefix("  guards: ").split("; ")


def test_explain_lists_the_branches_that_the_trace_took():
    op = kgen.op(lambda a, m, n: a * max(m, n))
    for m, n in ((5, 1), (7, 2), (3, 9)):
        op(floats(50), m, n)
    assert "m >= n" in listed_guards(op, floats(50), 8, 4)
    assert "n >= m + 1" in listed_guards(op, floats(50), 4, 8)


def test_explain_lists_that_an_axis_is_taken_to_stay_long():
    op = kgen.op("out[i] = a[i] + 3")
    for n in (100, 200):
        op(floats(n))
    assert listed_guards(op, floats(40)) == ["small calls", "a.shape[0] >= 40", "indices that fit"]
    assert "guards:" not in op.lower(floats(39)).explain()


def test_explain_leaves_out_a_bound_that_another_implies():
    op = kgen.op("out[y] += a[y, x]")
    for n in (100, 200):
        op(floats(6, n))
    assert sum(guard.startswith("a.shape[1] >= ") for guard in listed_guards(op, floats(6, 150))) == 1


def test_lowering_opens_nothing(sources):
    op = kgen.op("out[i] = a[i] + 2")
    for n in (20, 30, 40):
        op.lower(floats(n))
    op(floats(50))
    assert sources == {(launch.source, launch.options) for launch in op.lower(floats(50)).launches}
