"""Stand-ins lead a function where plain arrays and numbers would, or refuse."""

import copy
import fractions
import json
import math
import numbers

import numpy as np
import pytest
from language_kit import equal, ints, meaning, ramp, refusal

import kgen


def function_of(lines):
    names = {"np": np, "copy": copy}
    exec("def f(a):\n " + "\n ".join(lines.split("; ")), names)
    return names["f"]


@pytest.mark.parametrize(
    "lines",
    [
        "for row in a: row *= 2; return a",
        "v = a[1:, ::2]; v -= 3; v *= v; return a + v.reshape(-1)[0]",
        "v = a.T; v += a[:, 0]; return a",
        "v = a.reshape(-1)[2:7]; v //= 2; return a",
        "v = a[1:].reshape(-1); v += 1; return a",
        "u, v = a[0], a[:, 1]; u += 1; v *= 2; return a + u",
        "t = a + 1; v = t[0]; v += 1; return t",
        "v = a[0, 0]; v += 1; return a + v",
        "v = a[0].copy(); v += 1; return a + v",
        "v = a[0, 0]; row = a[0]; row += 1; return a + v",
        "v = a[0][1]; row = a[0]; row += 1; return a + v",
        "v = copy.copy(a); v += 1; return a + v",
        "v = copy.deepcopy([a[0]])[0]; v += 1; return a + v",
        "v = +a; v += 1; return a + v",
        "a[0] -= a[1]; a[1:] *= 2; return a",
        "v = a[0]; a[0] = 5; v *= 2; return a",
        "v = a[-1]; v[1] = 0; v[2:] += 1; a[0][[0, 2]] = 5; return a + v",
        "v = a[:, 1:]; v[v > 14] = 0; v.T[0] *= 2; return a + v[:, :1]",
        "v = a[a[:, 0].argmax()]; v += 1; v[0] = 0; a[a[0, 0] - 12][1:] = 3; return a + v",
        "v = a[:, a[0].argmax()]; v[v > 13] = 0; a[:, a[0].argmin()] *= 2; return a",
        "a[0, 0] *= 1.5; a[0, 1] += -0.5; return a",
        "v = a[0]; np.negative(a, out=a); return a + v",
        "v = np.einsum('ij->ji', a); v += a[:, 0]; return a",
        "v = a.view('uint8'); v[:, ::4] = 1; return a",
        "v = a.max(); w = v; v += 1; u = v; v *= 2; return a + w + u",
        "v = a[0] @ a[1]; w = v; v += 1; return a + w",
        "v = np.zeros((), 'int32', like=a); w = v; v += 1; return a + w",
    ],
)
def test_an_update_through_a_view_is_as_in_numpy(lines):
    function, a, b = function_of(lines), ramp(3, 4), ramp(3, 4)
    equal(kgen.op(function)(a), function(b))
    equal(a, b)


@pytest.mark.parametrize(
    "lines",
    ["v = a.T.reshape(-1); v += 1; return a", "a[0, 0][...] = 0; return a", "v = a[0]; v /= 2; return a"],
)
def test_an_update_that_cannot_reach_the_array_is_refused(lines):
    refusal(kgen.Error, function_of(lines), ramp(3, 4))


def test_an_inner_op_updates_a_view():
    @kgen.op
    def increment(a):
        a += 1

    a = ramp(2, 2)
    kgen.op(lambda a: increment(a[1]))(a)
    equal(a, ints([[10, 11], [13, 14]]))


def test_the_result_of_an_op_is_an_array_even_without_axes():
    def function(a):
        mean = kgen.ops.mean(a)
        kgen.op(lambda x: x.__iadd__(1))(mean)
        return mean

    assert kgen.op(function).reference(np.float32([1, 3])) == 3


def test_a_slice_read_before_an_assignment_has_the_earlier_values():
    equal(meaning(function_of("a[0], a[1] = a[1], a[0]; return a"), ramp(2, 2)), ramp(2, 2)[::-1])


QUESTIONS = [
    lambda k: k in {1, 2, 104},
    lambda k: {2: 7, 104: 8}.get(k, 3),
    lambda k: k in (2, 104),
    lambda k: len(str(k)) + str(k).count("4"),
    lambda k: f"{k}".count("4") + f"{k:.1f}".count("2") + repr(k).count("5") + ("%s" % k).count("1"),  # noqa: UP031
    lambda k: isinstance(k, int) + 2 * isinstance(k, float) + 4 * isinstance(k, np.integer),
    lambda k: isinstance(k, numbers.Integral) + 2 * isinstance(k, numbers.Real),
    lambda k: (type(k) is int) + 2 * (type(k) is float),
    lambda k: np.isscalar(k),
    lambda k: hasattr(k, "is_integer") + 2 * hasattr(k, "bit_length"),
    lambda k: hasattr(k, "dtype") + 2 * hasattr(k, "shape") + 4 * hasattr(k, "__len__"),
    lambda k: np.result_type(k, np.float16).itemsize,
    lambda k: round(k) % 3 + math.floor(k) % 2,
    lambda k: k == fractions.Fraction(2) or k == "2",
    lambda k: np.isclose(k, 2) + np.clip(k, 0, 3) // 1,
]


@pytest.mark.parametrize("ask", QUESTIONS)
def test_a_run_time_scalar_answers_as_the_number(ask):
    op = kgen.op(lambda a, k: a + int(ask(k)))
    for k in (2.0, 4.5, np.int64(2), np.int64(45), np.float32(1)):
        equal(op.reference(ints([0]), k), ints([ask(k)]))


@pytest.mark.parametrize("ask", QUESTIONS)
def test_an_open_size_answers_as_the_number(ask):
    op = kgen.op(lambda a: a + int(ask(a.shape[0])))
    for n in (97, 98, 100, 103, 104, 105):
        equal(op(np.zeros(n, "int32")), np.full(n, ask(n), "int32"))


@pytest.mark.parametrize(
    "function",
    [
        np.median,
        np.unique,
        np.sort,
        np.asarray,
        np.array,
        np.float32,
        np.subtract.reduce,
        np.linalg.inv,
        lambda a: np.where(a > 0),
        lambda a: np.array([a, a]),
        lambda a: np.ones((2, 2048))[a],
    ],
)
def test_numpy_functions_that_cannot_be_traced_fail_before_reading_an_element(function, monkeypatch):
    monkeypatch.setattr(kgen.Tensor, "__getitem__", lambda *_: pytest.fail("NumPy is walking the tensor"))
    error = refusal(kgen.NotationError, lambda a: function(a), kgen.Spec((2048, 768), "float32"))
    assert "cannot be traced" in str(error)


@pytest.mark.parametrize(
    "function", [np.transpose, np.flip, lambda a: np.moveaxis(a, 0, 1), lambda a: np.reshape(a, -1) + np.ndim(a)]
)
def test_numpy_functions_that_only_rearrange_work(function):
    equal(meaning(lambda a: function(a), ramp(3, 4)), function(ramp(3, 4)))


@pytest.mark.parametrize("use", [copy.deepcopy, lambda s: len(json.dumps({"gain": s}))])
def test_a_scalar_can_be_copied_and_serialized(use):
    op, x = kgen.op(lambda x, s: x * use(s)), np.ones(2)
    for s in (2.0, 10.25):
        equal(op(x, s), x * use(s))
