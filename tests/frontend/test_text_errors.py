"""A bad map is refused in the user's terms, with the place marked."""

import pickle
import random

import pytest
from language_kit import marked, prove, ramp, refusal

import kgen


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("b[i] = a[i", "[", "never closed"),
        ("b[i] = (a[i]]", "]", "closes nothing"),
        ("b[i] = a[i] $ 2", "$", "unexpected character"),
        ("b[i] = a[1:]", ":", "no slices"),
        ("b[i] = a[i] c[i]", "c", "Put an operator"),
        ("b[i] -= a[i]", "-", "+= *= max= min="),
        ("b[i] mean= a[i]", "mean=", "not an assignment"),
        ("b[i] = a(i)", "a", "square brackets"),
        ("b[i] = clip(a[i], 0)", "clip(a[i], 0)", "takes 3 arguments"),
        ("b[i] = saturate(a[i], byte)", "byte", "not a type"),
        ("b[i] = (a[i] if i) + 1", "a[i] if i", "no `else`"),
        ("b[i] = a[i] if i for i < 3", "a[i] if i", "after any `for`"),
        ("b[i] = a[i] + a", "a", "needs subscripts"),
        ("b[i] = a[i] for i < n", "n", "start with a capital"),
        ("b[I] = a[I] for I < 3", "I", "cannot be an index"),
        ("b[i] = a[i] for i < 3, i < 4", "i < 4", "two ranges"),
        ("b[i] = a[i] for i in range(3)", "in", "for i < N"),
        ("b[i] = a[i] for 0 <= i < 3", "0", "for i < N"),
        ("b = a[i]", "=", "target[subscripts] = value"),
        ("b[i] <- a[i]", "<", "target[subscripts] = value"),
        ("b[i][j] = a[i][j]", "[", "one pair of brackets"),
        ("b[i] = a[i] > 0 && a[i] < 9", "&", "`and`"),
        ("b[i] = a[i] ? 1 : 0", "?", "a if condition else b"),
        ("b[i] = np.sqrt(a[i])", ".", "plain names"),
        ("a: float; b[i] = a[i]", "float", "float32"),
        ("a: [N]; a: [M]; b[i] = a[i]", "a: [M]", "declared twice"),
        ("c: [N]; b[i] = a[i]", "c: [N]", "no statement uses it"),
        ("a: inout; b[i] = a[i]", "a: inout", "no statement writes it"),
        ("b[i] = b[i] + a[i]", "b[i]", "`b: inout`"),
        ("b[i] = a[i]\na[i] = 0", "a[i]", "`a: inout`"),
        ("_b[i] = a[i]", "_b[i]", "only temporaries"),
    ],
)
def test_a_malformed_map_is_refused_when_it_is_made(text, place, words):
    with pytest.raises(kgen.NotationError) as caught:
        kgen.op(text)
    assert marked(caught.value) == place
    assert words in str(caught.value)


@pytest.mark.parametrize(
    ("text", "kind", "place", "words"),
    [
        ("b[i] = a[i]", kgen.ShapeError, "a[i]", "2 axes, (3, 4), but 1 subscript"),
        ("a: [N, N]; b[i] = a[i, i]", kgen.ShapeError, "N", "With N = 3 this is 3, but the axis has 4"),
        ("b[i] = a[i / 2, 0]", kgen.DTypeError, "i / 2", "Divide with `//`"),
        ("b[i] = 1 + (a[i, 0] & 0.5)", kgen.DTypeError, "a[i, 0] & 0.5", "need integers"),
        ("b[i] = a[i, 0]; b[i] += a[i, 1]", kgen.NotationError, "b[i] += a[i, 1]", "two different ways"),
        ("\n  b[i, j] =\\\n\ta[i, j + 2] for j < 3", kgen.BoundsError, "j + 2", "shape (3, 4)"),
    ],
)
def test_a_map_that_does_not_fit_its_input_is_refused_when_called(text, kind, place, words):
    error = refusal(kind, text, ramp(3, 4))
    assert marked(error) == place
    assert words in str(error)


@pytest.mark.parametrize("text", ["", "# nothing", "a: [N]", "b[i] =", "b[i] = a[i] +\n 1"])
def test_an_unfinished_map_shows_what_a_statement_looks_like(text):
    with pytest.raises(kgen.NotationError, match=r"\] = "):
        kgen.op(text)


@pytest.mark.parametrize(
    "value", ["-" * 2000 + "a[i]", "a[i]" + " + 1" * 20_000, "a[i] + 9**9**9", "a[i * 2**62] for i < 2"], ids=len
)
def test_an_outsized_map_meets_a_stated_limit(value):
    refusal(kgen.LimitError, f"b[i] = {value}", ramp(3))


def test_mangled_maps_raise_only_kgen_errors():
    words = "a : [ H , W ] ; b [ 2 y + k , ... ] max = a [ y , x ] / 2 if x % 2 else s for k < 2 if y".split()  # noqa: SIM905
    rng, accepted = random.Random(0), 0
    for _ in range(600):
        mangled = list(words)
        for _ in range(rng.randint(1, 2)):
            mangled[rng.randrange(len(words))] = rng.choice([*words, "", "-", "0", "1.5", "inf", "not"])
        try:
            accepted += len(prove(" ".join(mangled), ramp(3, 4), s=1))
        except kgen.Error:
            continue
    assert accepted


@pytest.mark.parametrize(
    ("kind", "built_in"),
    [
        (kgen.NotationError, SyntaxError),
        (kgen.ShapeError, ValueError),
        (kgen.DTypeError, TypeError),
        (kgen.BoundsError, IndexError),
        (kgen.RaceError, ValueError),
        (kgen.DeviceError, RuntimeError),
        (kgen.LimitError, OverflowError),
    ],
)
def test_each_error_is_also_a_built_in_one_and_crosses_processes(kind, built_in):
    error = pickle.loads(pickle.dumps(kind("it failed", advice="Try this.")))
    assert isinstance(error, kgen.Error) and isinstance(error, built_in)
    assert str(error) == "it failed\nTry this."
