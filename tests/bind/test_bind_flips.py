"""A subscript such as `-x` does not count from the end, and is refused rather than left with one value."""

import numpy as np
import pytest
from language_kit import equal, marked, meaning, ramp, refusal

import kgen

A = ramp(3, 5)


@pytest.mark.parametrize("subscript", ["-x", "0 - x", "-2x", "x * -1", "-x // 2", "-(x // 2)", "-x - 1", "-1 - x"])
def test_a_negative_subscript_is_refused_with_the_flip_that_was_meant(subscript):
    error = refusal(kgen.BoundsError, f"out[y, x] = in[y, {subscript}]", A)
    assert marked(error) == subscript and "`W - 1 - x`" in str(error)


@pytest.mark.parametrize(
    "text", ["out[y, x] = in[y, x] - in[y, -x]", "out[y] += in[y, -x]", "out[y, x] = in[y, y - x] for y < 3"]
)
def test_it_does_not_cut_a_range_short_either(text):
    assert "`W - 1 - x`" in str(refusal(kgen.BoundsError, text, A))


def test_it_is_refused_in_python_and_for_unknown_sizes(tmp_path):
    @kgen.op
    def flip(a):
        x, out = kgen.indices("x"), kgen.tensor()
        out[x] = a[-x]
        return out

    assert "`W - 1 - x`" in str(refusal(kgen.BoundsError, flip, A[0]))
    with pytest.raises(kgen.BoundsError, match="W - 1 - x"):
        flip.export(tmp_path, "N:int32")


def test_counting_down_from_a_given_place_is_not():
    first = kgen.op("out[y, x] = in[y, K - 1 - x]")
    for k in (1, 3):
        equal(meaning(first, A, K=k), A[:, k - 1 :: -1])
    equal(meaning("in: [H, W]; out[y, x] = in[y, -x % W] for x < W", A), A[:, -np.arange(5)])
    equal(meaning("out[i] += a[i - k] * w[k] for i < 5", A[0], np.int32([2])), 2 * A[0].astype("int64"))
