"""Ranges of indices, solved sizes, and the shapes of outputs."""

import pytest
from language_kit import prove, refusal

import kgen


def specs(shapes):
    return [kgen.Spec(shape, "float32") for shape in shapes]


@pytest.mark.parametrize(
    ("text", "inputs", "shape"),
    [
        # A `for` clause comes first, then a declared target, then the reads.
        ("b: [5]; b[i] = a[i] for i < 2", [3], (5,)),
        ("b[i] = a[i] for i < 2", [9], (2,)),
        ("b: [4, 3]; b[i, j] = a[i]", [9], (4, 3)),
        ("b[i] = a[i // 3]", [4], (12,)),
        ("b[i] = a[3i]", [7], (3,)),
        ("b[i] = a[3i + 1]", [7], (2,)),
        ("b[i] = a[(i + 1) // 2]", [4], (7,)),
        ("b[i] = a[5 - 2i]", [9], (3,)),
        ("b[i] = a[i] + a[i + 3]", [8], (5,)),
        ("b[i] = a[i] * c[i // 2]", [7, 4], (7,)),
        ("b[i] = a[i] * c[i % 2]", [7, 2], (7,)),
        ("b[i] = a[i + 1] + c[2i]", [9, 7], (4,)),
        ("b[i] += a[i + k] * w[k]", [9, 3], (7,)),
        ("b[i] += a[2i + k] for k < 3", [10], (4,)),
        ("b[i] = a[i] if i % 2 else c[i]", [5, 5], (5,)),
        ("b[i] = a[i] + (a[i - 1] if i > 0 else 0)", [5], (5,)),
        ("b[i] = a[i]; b[i + 3] = c[i]", [3, 5], (8,)),
        # An undeclared extent: the last position plus one, and at least stride x count.
        ("b[3i] = a[i]", [4], (12,)),
        ("b[3i + 2] = a[i]", [4], (12,)),
        ("b[3i + 5] = a[i]", [4], (15,)),
        ("b[2i + k] += a[i] for k < 5", [4], (11,)),
        ("b[i % 3, i // 3] = a[i]", [7], (3, 3)),
        ("b[9 - i] = a[i]", [4], (10,)),
        ("b[i - 1] = a[i] if i > 0", [4], (4,)),
        ("b[2i, j] = a[i, j]", [(0, 3)], (0, 3)),
        # Sizes.
        ("a: [2N + 1]; b[i] = 0 * a[0] for i < N", [9], (4,)),
        ("a: [N * N]; b: [N, N]; b[y, x] = a[N*y + x]", [16], (4, 4)),
        ("a: [H * W]; c: [W]; b: [H, W]; b[y, x] = a[W*y + x] + c[x]", [12, 3], (4, 3)),
        ("a: [P + Q, P - Q]; b: [P, Q]; b[y, x] = a[0, 0]", [(7, 3)], (5, 2)),
        ("a: [..., W]; b: [..., W // 2]; b[..., x] = a[..., x]", [(2, 3, 9)], (2, 3, 4)),
    ],
)
def test_output_shape(text, inputs, shape):
    assert prove(text, *specs(inputs))[0].shape == shape


@pytest.mark.parametrize(
    ("text", "inputs", "words"),
    [
        ("b[i] = a[i] * c[i]", [4, 1], "4 values in axis 0 of `a` (4,), but only 1 fit axis 0 of `c` (1,)"),
        ("b[i] = a[i] * c[i + 1]", [4, 4], "only 3 fit"),
        ("b[i] = a[i, i]", [(3, 4)], "only 3 fit"),
        ("b[i] = a[i % 4]", [4], "`for i < ...`"),
        ("b[i] = a[clip(i, 0, 3)]", [4], "`i` has no range"),
        ("b[i] = a[i - 1] if i > 0 else 0", [4], "`i` has no range"),
        ("b[i, j] = a[i + j]", [4], "has no range"),
        ("b[int32(a[i])] += 1", [4], "Declare it"),
        ("a: [H * W]; b[i] = a[i]", [12], "do not settle `H`, `W`"),
        ("a: [3N]; b[i] = a[i]", [7], "does not fit its declaration"),
        ("a: [N]; c: [N]; b[i] = a[i] + c[0]", [3, 4], "With N = 3"),
        ("a: [H, W]; b[i] = a[i]", [3], "declared with 2 axes"),
        ("a: [N]; b[i] = a[i] for i < N - 5", [3], "cannot be negative"),
    ],
)
def test_nothing_is_cut_or_guessed(text, inputs, words):
    assert words in str(refusal(kgen.ShapeError, text, *specs(inputs)))


@pytest.mark.parametrize("text", ["b[i] = a[i - 2]", "b[i] = a[i + 4]", "b[i] += a[i + k] for k < 5"])
def test_an_empty_range_on_an_axis_with_elements_is_out_of_bounds(text):
    assert "At i = 0" in str(refusal(kgen.BoundsError, text, *specs([4])))


def test_a_range_is_the_largest_that_fits():
    for length in range(1, 9):
        for step, shift, by in [(1, 0, 1), (2, 1, 3), (3, 0, 2), (5, 2, 4), (1, 3, 4)]:
            count = sum((step * i + shift) // by < length for i in range(99))
            assert prove(f"b[i] = a[({step}i + {shift}) // {by}]", *specs([length]))[0].shape == (count,)
