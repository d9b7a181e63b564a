"""A picture agrees with the arrays that it was given."""

import numpy as np
import pytest
from notebook_kit import origins, words

import kgen


def test_a_guard_on_data_leaves_a_gap():
    picture = kgen.op("out[i] = a[i] if a[i] > 0", fill=5).show(np.array([1, -2]))
    assert origins(picture) == {"out[0]": "a[0]", "out[1]": "the fill"}


def test_a_choice_on_a_temporary_takes_one_side():
    choose = kgen.op("_t[i] = a[i] - 1; out[i] = a[i] if _t[i] > 0 else b[i]")
    assert origins(choose.show(np.array([2, 1]), np.array([7, 8]))) == {"out[0]": "a[0]", "out[1]": "a[1], b[1]"}


def test_a_skipped_slot_writes_nothing_when_the_rest_are_shapes():
    store = kgen.op("out: [2]; out[slot[t]] = new[t] if slot[t] >= 0")
    assert origins(store.show(np.array([-1, 0]), (2,)))["out[1]"] == "the fill"


def test_repeated_positions_are_named_and_drawn():
    with pytest.raises(kgen.RaceError, match="at i = 0, and again at i = 2") as caught:
        kgen.op("out: [6]; out[p[i]] = v[i]").show(np.array([4, 0, 4]), (3,))
    assert "out[4] is written twice" in words(caught.value.show())


@pytest.mark.parametrize(
    ("text", "inputs", "is_said"),
    [
        ("out[i] = 2 * a[i]", [(3,)], True),
        ("out[i] = a[i]", [np.ones(4_000_000, "int8")], True),
        ("out[i] = 2 * a[i]", [np.ones(3)], False),
        ("out[i] = a[p[i]]", [(3,), np.array([2, 0])], False),
    ],
)
def test_numbers_that_could_pass_for_values_are_explained(text, inputs, is_said):
    assert ("not computed values" in words(kgen.op(text).show(*inputs))) == is_said


def test_an_image_says_that_it_holds_nan():
    image = np.ones((32, 32), "float32")
    assert "NaN is black" in words(kgen.op("out[y, x] = sqrt(-in[y, x])").show(image))
    assert "NaN" not in words(kgen.op("out[y, x] = sqrt(in[y, x])").show(image))
