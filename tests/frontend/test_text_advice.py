"""The advice for a beginner's mistake leads to a map that works."""

import re

import numpy as np
import pytest
from language_kit import meaning, ramp, refusal

import kgen

A = ramp(3, 4)


def quoted(text, *args, **kwargs):
    """The pieces of code in the advice for a call."""
    with pytest.raises(kgen.Error) as caught:
        meaning(text, *args, **kwargs)
    return re.findall("`(.*?)`", caught.value.advice)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("out[y] = sum(in[y, x])", A.sum(1)),
        ("out[y] = prod(in[y, x])", A.prod(1)),
        ("out[y] = mean(in[y, x])", A.mean(1)),
        ("out[y] = max(in[y, x])", A.max(1)),
        ("out[y, x] = cumsum(in[y, x])", A.cumsum(1)),
        ("out[y, x] = in[y, x] / len(x)", A / 4),
    ],
)
def test_a_numpy_function_is_answered_with_its_map(text, expected):
    np.testing.assert_allclose(meaning(quoted(text, A)[-1], A), expected)


def test_a_recurrence_is_pointed_to_a_scan():
    assert meaning(quoted("out[i] = out[i - 1] + a[i]", [1, 2, 3])[0], [1, 2, 3]).tolist() == [1, 3, 6]


@pytest.mark.parametrize(("subscript", "columns"), [("(x + 1) % W", [1, 2, 3, 0]), ("min(x + 1, W - 1)", [1, 2, 3, 3])])
def test_a_wrapped_index_gets_its_size_and_its_range_at_once(subscript, columns):
    text = f"out[y, x] = in[y, {subscript}]"
    declaration, _, loop, *_ = quoted(text, A)
    assert (meaning(f"{declaration}; {text} {loop}", A) == A[:, columns]).all()


def test_a_scatter_is_given_a_declaration_that_can_be_copied():
    text = "out[p[i], c] = v[i, c]"
    assert (meaning(f"{quoted(text, [2, 0, 1], A)[0]}; {text}", [2, 0, 1], A)[[2, 0, 1]] == A).all()


@pytest.mark.parametrize(
    ("text", "pieces"),
    [
        ("out[Y, X] = in[X, Y]", ["y", "x", "Y=..., X=..."]),
        ("out[x] = in[K, x]", ["K=..."]),
        ("out[y, Sx] = in[y, x]", ["Sx", "S*x", "S=..."]),
        ("out[y, x] = float32(in[y, x]) ^ 2", ["**"]),
        ("in: (H, W); out[y, x] = in[y, x]", ["in: [H, W]"]),
        ("out[y, x] += in[y, k] for k < x + 1", ["for k <= x", "if"]),
        ("out[y, x] = g * in[y, x]", ["map", "in", "g", "g=..."]),
        ("out[y, x] = in[y, x] * True", []),
    ],
)
def test_the_advice_has_only_what_helps(text, pieces):
    assert quoted(text, A) == pieces


def test_positions_that_are_floats_name_their_input():
    assert "integers for `p`" in refusal(kgen.DTypeError, "out[i] = a[p[i]]", [1, 2], [0.0]).advice


def test_a_shape_given_to_lower_is_pointed_to_spec():
    with pytest.raises(kgen.ShapeError, match=re.escape('kgen.Spec((3, 5), "float32")')):
        kgen.op("out[x, y] = in[y, x]").lower((3, 5), target="gpu")
