"""The Python form: tracing, arguments, whole tensors, statements and ops inside ops."""

import numpy as np
import pytest
from language_kit import equal, floats, gives, ints, meaning, prove, ramp, refusal

import kgen
from kgen import dtypes
from kgen.frontend.names import FUNCTIONS

V, M, T = ramp(6), ramp(3, 4), ramp(2, 3, 4)


@kgen.op
def dilate(src, step=2):
    """Leaves gaps."""
    x = kgen.indices("x")
    out = kgen.tensor(fill=-1)
    out[..., step * x] = src[..., x]
    return out


def test_both_forms_lower_to_the_same_plan():
    python, text = (op.lower(M, target="cpu") for op in (dilate, kgen.op("out[..., 2x] = src[..., x]", fill=-1)))
    assert python.outputs == text.outputs
    assert [(k.plan, k.macros) for k in python.launches] == [(k.plan, k.macros) for k in text.launches]


def test_an_op_keeps_its_name_and_docstring():
    assert (dilate.name, dilate.__name__, dilate.__doc__) == ("dilate", "dilate", "Leaves gaps.")
    assert kgen.op(name="other")(lambda a: a).name == "other"


def test_a_function_needs_no_source_text():
    equal(meaning(eval("lambda a: a + 1", {}), V), V + 1)


def test_floats_are_run_time_values_and_the_rest_is_compile_time():
    traces = []

    @kgen.op
    def affine(a, gain, shift, mode):
        traces.append(mode)
        return a * gain + shift if mode == "add" else a * gain

    x = floats([1, 2])
    for gain, shift, mode in [(2.0, 1, "add"), (3.0, 1, "add"), (3.0, 2, "add"), (3.0, 2, "scale")]:
        equal(affine.reference(x, gain, shift, mode), x * gain + shift * (mode == "add"))
    for gain in np.int16([5, 6]):
        equal(affine.reference(x, gain, 2, "scale"), x * gain)
    assert traces == ["add", "add", "scale", "scale"]


def test_a_float_that_sets_a_shape_is_compile_time():
    head = kgen.op(lambda a, share: a[: int(len(a) * share)])
    for share, count in [(0.5, 3), (0.34, 2), (0.5, 3)]:
        equal(meaning(head, V, share), V[:count])


def test_a_list_of_arrays_is_a_list_of_tensors():
    equal(meaning(lambda parts: sum(parts), [V, V, V]), 3 * V)


@pytest.mark.parametrize(
    "function",
    [
        lambda t: t.T,
        lambda t: t.transpose(1, -1, 0),
        lambda t: t.reshape(4, -1).T.reshape((3, 8)),
        lambda t: t[1, ::-1, 1:9:2],
        lambda t: t[..., None, -1],
        lambda t: t[:, 2:2],
        lambda t: t[:, :1] * t[0] - t[0, 0],
        lambda t: (-t // 3 % 5 ^ t) << 1,
        lambda t: (t > 12) & ~(t % 2 == 0),
        lambda t: t.astype("uint8") - 20,
        lambda t: t * t.ndim + t.shape[1] + t.dtype.itemsize,
        lambda t: np.arange(4, dtype="int32") * abs(20 - t),
    ],
)
def test_whole_tensors_behave_as_arrays(function):
    gives(function(T), function, T)


@pytest.mark.parametrize("name", [n for n, count in FUNCTIONS.items() if count == 1 and n not in dtypes.BY_NAME])
def test_functions_mirror_the_text(name):
    x = np.int16([0, -3, 7]) if name in ("bitwise_count", "leading_zeros") else floats([0.5, 2.5, 7])
    equal(meaning(lambda a: getattr(kgen, name)(a), x), meaning(f"out[i] = {name}(a[i])", x))


def test_functions_of_several_arguments():
    def several(a):
        limited = kgen.clip(a, 11, None), kgen.minimum(a, 12), kgen.max(a, 11, 14)
        return *limited, kgen.saturate(a * 10, "int8"), kgen.bitcast(a, "float32")

    equal(
        meaning(several, V), (V.clip(11), V.clip(0, 12), V.clip(14), (V * 10).clip(0, 127).astype("int8"), V.view("f4"))
    )


def test_where_reads_only_the_branch_taken():
    def shifted(a):
        out, i = kgen.tensor(7), kgen.indices("i")
        out[i] = kgen.where(i > 0, a[i - 1], 0)
        return out

    gives(np.pad(V, (1, 0)), shifted, V)


def test_reductions_and_guards():
    def summary(a):
        y, x = kgen.indices("y x")
        total, top, least = kgen.tensor(dtype="int16"), kgen.tensor(), kgen.tensor()
        with kgen.when(x > 0), kgen.when(a[y, x] != 15):
            total[y] += a[y, x]
        top.max[x] = a[y, x]
        least.min[()] = a[y, x]
        return total, top, least

    gives((np.int16([36, 33, 60]), M.max(0), ints(10)), summary, M)


def test_assigning_to_an_argument_updates_it():
    @kgen.op
    def shift(a):
        a[1:] = a[:-1]
        a[0] += 5

    x = ramp(4)
    assert shift(x) is None
    equal(x, ints([15, 10, 11, 12]))


def test_ops_of_either_form_fuse_inside_an_op():
    flip = kgen.op("a: [H, W]; out[y, x] = a[H-1-y, x]")
    chain = kgen.op(lambda a: dilate(flip(a.T) + 1, 3)[:, ::3])
    gives(M.T[::-1] + 1, chain, M)
    program = chain.lower(M, target="cpu")
    assert (len(program.launches), program.temporaries) == (1, ())


def test_a_table_comes_in_as_a_constant():
    def look_up(a):
        out, i = kgen.tensor(), kgen.indices("i")
        out[i] = kgen.constant([5, 6, 7], "uint8")[a[i] % 3]
        return out

    gives(np.uint8([6, 7, 5, 6, 7, 5]), look_up, V)


def write_to_a_view(a):
    kgen.tensor(a.shape).T[0] = 1


@pytest.mark.parametrize(
    ("function", "kind", "words"),
    [
        (lambda a: a if a[0, 0] > 0 else -a, kgen.NotationError, "kgen.where()"),
        (lambda a: 0 < kgen.indices("i") < 2, kgen.NotationError, "no truth value"),
        (lambda a: None, kgen.NotationError, "returns nothing"),
        (lambda a: kgen.tensor(), kgen.NotationError, "before anything is written"),
        (lambda a, b: a, kgen.NotationError, "'b'"),
        (lambda a: a.tolist(), kgen.NotationError, "no values"),
        (write_to_a_view, kgen.NotationError, "cannot be written to"),
        (lambda a: a.reshape(5), kgen.ShapeError, "(3, 4)"),
        (lambda a: a + a.T, kgen.ShapeError, "broadcast"),
        (lambda a: a[3], kgen.BoundsError, "(3, 4)"),
        (lambda a: a.astype("float128"), kgen.DTypeError, "float64"),
    ],
)
def test_mistakes_say_what_to_write(function, kind, words):
    assert words in str(refusal(kind, function, M))


def test_tensors_exist_only_while_tracing_even_after_a_failure():
    with pytest.raises(ZeroDivisionError):
        prove(lambda a: 1 / 0, V)
    with pytest.raises(kgen.NotationError, match="inside a function"):
        kgen.tensor()


def test_numpy_functions_are_traced_or_refused():
    x, weights = np.float32([1, 4, 9]), np.float32([3, 2, 1])
    mixed = kgen.op(lambda x: np.maximum(weights * np.sqrt(x), np.float32(2) ** x / 100))
    np.testing.assert_allclose(mixed.reference(x), [3, 4, 5.12], rtol=1e-6)
    with pytest.raises(kgen.NotationError, match=r"np\.spacing cannot be traced"):
        kgen.op(lambda x: np.spacing(x))(x)
