"""`op.vjp`, against differences of the op itself, and as an op like any other."""

import pickle

import numpy as np
import pytest
from fuzz import kinds, running
from fuzz.gradients import check_against_differences
from gradient_cases import CASES, parsed

import kgen
from kgen import dtypes, ops
from kgen.frontend import containers
from kgen.ir import composites, numerics
from kgen.runtime import runner

SOURCE = np.random.default_rng(0)
SCALE = kgen.op("out[y, x] = a[y, x] * b[x]")


def floats(*shape, dtype="float64"):
    return np.random.default_rng(shape).normal(size=shape).astype(dtype)


def is_variable(value):
    return isinstance(value, np.ndarray) and value.dtype == "float64"


@pytest.mark.parametrize("call", CASES)
def test_an_operator(call):
    operator, *given = parsed(call)

    @kgen.op
    def pure(*values):
        supply = iter(values)
        args, kwargs = containers.replaced(given, is_variable, lambda _: next(supply).copy())
        return operator(*args, **kwargs)

    check_against_differences(pure, list(containers.found(given, is_variable)), SOURCE, run=False)


def test_every_function_of_floats():
    checked, tests = (
        [],
        ("isnan", "isinf", "isfinite", "signbit", "lt", "le", "gt", "ge", "eq", "ne", "and", "or", "not"),
    )
    for name in (name for name in {**numerics.FUNCTIONS, **composites.COMPOSITES} if name not in tests):
        for count in (1, 2):
            op = kgen.op(lambda *xs, name=name: kgen.frontend.traced.combine(lambda *e: composites.call(name, *e), *xs))
            arrays = [np.array([0.3, 0.8]) + (name == "arccosh"), np.array([0.7, 0.35])][:count]
            try:
                op.reference(*arrays)
            except (kgen.Error, TypeError, IndexError, ValueError):
                continue
            check_against_differences(op, arrays, SOURCE, run=False)
            checked.append(name)
            break
    assert {"arctan2", "pow", "logaddexp", "mod", "rsqrt", "floor"} <= set(checked) and len(checked) > 45


@pytest.mark.parametrize(
    ("text", "shapes"),
    [
        ("out[2i] = a[i] * a[i] if a[i] > 0; out[2i + 1] = exp(a[i])", [(5,)]),
        ("a: inout; a[i + 1] = a[i] * b[i] for i < 3", [(6,), (3,)]),
        ("a: inout; a[i // 2] max= b[i]; out[i] = a[i] * 2", [(3,), (6,)]),
        ("out[i] += a[k] * a[k] for k < i if a[k] > 0", [(9,)]),
        ("a: inout; a[i % 2] *= b[i]", [(2,), (5,)]),
        ("a: [H, W]; out[y, x] += w[j] * a[y, clip(x + j - 2, 0, W - 1)] for x < W", [(5,), (3, 20)]),
        ("a: [N]; out[i] = a[N - 1 - abs(N - 1 - abs(3i // 7 - 2))] for i < 50", [(19,)]),
    ],
)
def test_a_form_of_statement(text, shapes):
    inner = kgen.op(text)
    op = kgen.op(lambda *xs: inner(**{name: x.copy() for name, x in zip(inner.definition.names.inputs, xs)}))
    check_against_differences(op, [floats(*shape) for shape in shapes], SOURCE)


@pytest.mark.parametrize("seed", range(2))
def test_a_random_map(seed):
    kinds.check("gradient", seed, running.Session(most_points=100))


def test_the_arguments_and_the_results():
    a, b, g = floats(2, 3), floats(3), floats(2, 3) + 1
    for found in (SCALE.vjp.reference(g, a, b), SCALE.vjp.reference(b=b, grad=g, a=a)):
        np.testing.assert_allclose(found[0], g * b)
        np.testing.assert_allclose(found[1], (g * a).sum(0))
    assert SCALE.vjp.reference(2.0, a, [1, 2, 3]).tolist() == [[2, 4, 6]] * 2
    assert ops.split.vjp.reference((None, [5.0]), floats(2), 2).tolist() == [0, 5]
    assert ops.tanh.vjp.reference(*[floats(3, dtype=dtypes.resolve("bfloat16"))] * 2).dtype == "bfloat16"
    assert ops.pad.vjp.reference(np.ones((2, 5)), np.ones((0, 3)), 1).shape == (0, 3)


def test_it_updates_nothing_and_takes_a_gradient_for_what_the_op_updates():
    @kgen.op
    def square(x):
        x *= x

    x = np.float32([2, 3])
    assert square.vjp(np.float32([1, 10]), x).tolist() == [4, 60] and x.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: ops.argmax.vjp(1.0, x), kgen.DTypeError, "`argmax` has no gradient: it returns int64"),
        (lambda x: ops.flip.vjp(x, [1, 2, 3]), kgen.DTypeError, "`flip` has no gradient: it takes int64"),
        (lambda x: ops.flip.vjp(x + 1j, x + 1j), kgen.DTypeError, "`x` is complex"),
        (lambda x: kgen.op("o[i] = bitcast(bitcast(a[i], int64) + 1, float64)").vjp(x, x), kgen.DTypeError, "bitcast"),
        (lambda x: kgen.op(lambda x: x.view("int64").view("float64")).vjp(x, x), kgen.DTypeError, "bitcast"),
        (lambda x: kgen.op("o[i // 2] = a[i]").vjp(x[:2], x), kgen.RaceError, "written twice"),
        (lambda x: ops.pad.vjp(x, x, 1), kgen.ShapeError, r"`grad` has shape \(3,\), but .* \(5,\)"),
        (lambda x: ops.split.vjp(x, x, 3), kgen.NotationError, "3 results, but `grad` has 1"),
        (lambda x: ops.take.vjp(x, x, [0, 1, 3]), kgen.BoundsError, "outside"),
    ],
)
def test_what_is_refused(call, error, message):
    with pytest.raises(error, match=message):
        call(floats(3))


def test_a_gradient_can_be_stopped_or_replaced():
    op = kgen.op(lambda x: kgen.with_gradient(kgen.rint(x), x * x) * kgen.detach(x))
    x = np.array([1.25, 2.75])
    assert op.reference(x).tolist() == [1.25, 8.25] and (op.vjp.reference(1.0, x) == 2 * x * x).all()
    assert (op.vjp.vjp.reference(1.0, 1.0, x) == 2 * x).all()


@pytest.mark.parametrize("function", [lambda x: x, lambda x: x + 1, lambda x: x.T.T])
def test_a_gradient_that_passes_unchanged_can_be_differentiated(function):
    outer, grad, x = floats(3, 2) + 1, floats(3, 2) * 2, floats(3, 2)
    by_grad, by_x = kgen.op(function).vjp.vjp.reference(outer, grad, x)
    assert (by_grad == outer).all() and not by_x.any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_second_derivative_of_silu_is_finite_where_exp_nearly_overflows(dtype):
    x = np.linspace(-10, 10, 41, dtype=dtype) - np.log(np.finfo(dtype).max)
    assert (abs(ops.silu.vjp.vjp(1.0, 1.0, x)) < 1e-30).all()


def test_the_derivatives_of_sigmoid_hold_in_both_tails():
    x = np.linspace(-86, 86, 345)
    slope = 1 / (2 * np.cosh(x / 2)) ** 2
    np.testing.assert_allclose(ops.sigmoid.vjp(1000.0, np.float32(x)), 1e3 * slope, rtol=1e-5)
    bend = ops.sigmoid.vjp.vjp(1000.0, 1000.0, np.float32(x))
    np.testing.assert_allclose(bend, -1e6 * slope * np.tanh(x / 2), rtol=1e-5)


def test_an_unused_side_gives_no_nan():
    op = kgen.op(lambda x: kgen.where(x > 0, kgen.sqrt(x), 0))
    assert op.vjp.reference(1.0, np.array([-1.0, 0, 4])).tolist() == [0, 0, 0.25]
    for activation in (ops.sigmoid, ops.silu, ops.softplus, ops.mish, ops.elu, ops.gelu, ops.log_softmax):
        assert np.isfinite(activation.vjp.reference(1.0, np.float32([-200, 0, 200]))).all()


@pytest.mark.parametrize(
    "call",
    [
        *(f"pad(x, ((0, 0), (0, 0), (1, 2), (2, 1)), {mode!r})" for mode in ("edge", "reflect", "wrap")),
        "resize(x, (333, 77))",
        "resize(x, (333, 77), mode='bilinear')",
        "interpolate(x, (333, 77), mode='bilinear')",
        "adaptive_avg_pool2d(x, (33, 77))",
        "reshape(x, (256, 100))",
        "upsample(x)",
        "max_pool(x, 2)",
    ],
)
def test_the_backward_pass_of_a_border_or_a_resize_is_a_gather(call):
    op, (_, *args), kwargs = parsed(call)
    x = kgen.Spec((1, 1, 200, 128), "float32")
    program = op.vjp.lower(*op.bind(x, *args, **kwargs)[0].outputs, x, *args, **kwargs, target="gpu")
    assert len(program.launches) <= (1 if op in (ops.pad, ops.reshape, ops.upsample) else 3)
    assert not any(launch.nest.serial or "atomic" in launch.source for launch in program.launches)


def test_it_fuses_and_what_is_not_returned_is_not_computed():
    op = kgen.op(lambda g, a, b: SCALE.vjp(g, a, b)[0].T * 2)
    (launch,) = op.lower(floats(40, 30), floats(40, 30), floats(30), target="cpu").launches
    assert {load.buffer.name for load in launch.nest.loads} == {"g", "b"}


def test_it_is_exported_pickled_and_shown(tmp_path):
    g, x = floats(7, 9, dtype="float32"), floats(5, 7, dtype="float32")
    wanted = ops.pad.vjp.reference(g, x, 1, "edge")
    manifest = ops.pad.vjp.export(tmp_path, "PxQ:float32", "HxW:float32", 1, mode="edge")[2]
    np.testing.assert_allclose(kgen.load(manifest)(g, x), wanted, rtol=1e-6)
    assert (pickle.loads(pickle.dumps(ops.pad.vjp)).reference(g, x, 1, "edge") == wanted).all()
    assert "<svg" in ops.pad.vjp.show((7, 9), (5, 7), 1, "edge")._repr_svg_()
    assert "grad" in ops.pad.vjp._repr_latex_()


def test_it_follows_the_python_state_of_a_method():
    class Amplifier:
        gain = 2

        @kgen.op
        def apply(self, x):
            return x * self.gain

    amplifier = Amplifier()
    for amplifier.gain in (2, 5):
        assert amplifier.apply.vjp.reference(np.ones(1), np.ones(1)) == amplifier.gain


@pytest.mark.parametrize("call", ["pad(m, 1, 'edge')", "resize(m, (9, 20), mode='bilinear')"])
def test_changing_sizes_need_few_builds_and_keep_their_bits(call, monkeypatch):
    built, kernel_for = set(), runner.kernel_for
    monkeypatch.setattr(runner, "kernel_for", lambda *args: built.add(args[1].source) or kernel_for(*args))
    op, (_, *args), kwargs = parsed(call)
    backward = op.with_options().vjp
    for n in range(7):
        x = floats(21 + n, 47 - 2 * n)
        g = floats(*op.reference(x, *args, **kwargs).shape)
        np.testing.assert_allclose(found := backward(g, x, *args, **kwargs), backward.reference(g, x, *args, **kwargs))
    assert len(built) <= 6
    assert (found == op.with_options().vjp(g, x, *args, **kwargs)).all()
