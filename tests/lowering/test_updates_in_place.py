"""An update in place saves no more of its tensor than it may overwrite before reading."""

import numpy as np
import pytest

import kgen
from kgen import Spec

TARGETS = pytest.mark.parametrize("target", ["cpu", "gpu"])


def table(dtype="float32"):
    return np.arange(37 * 101).reshape(37, 101).astype(dtype)


def check(text, target, dtype="float32", **scalars):
    """Runs an update against the reference, and returns its temporaries."""
    declared = "".join(f"{name}: int32; " for name in scalars)
    op, a = kgen.op(f"a: inout; {declared}{text}").with_options(target=target), table(dtype)
    want = op.reference(table(dtype), **scalars)
    op(a, **scalars)
    np.testing.assert_array_equal(a, want)
    return op.lower(a, **scalars).temporaries


@TARGETS
@pytest.mark.parametrize(
    ("text", "scalars"),
    [
        ("a[p, j] = a[p - 1, j]", {"p": 5}),
        ("a[5, j] = a[4, j]", {}),
        ("a[p, j] += 2 * a[q, j]", {"p": 5, "q": 5}),
        ("a[i, p] = a[i, p + 1] - a[i, p - 1]", {"p": 9}),
        ("a[i, 2j] = a[i, 2j + 1] for j < 50", {}),
        ("a[p, j] = a[p + 1, 100 - j]", {"p": 0}),
    ],
)
def test_reads_that_meet_no_other_points_write_need_no_copy(text, scalars, target):
    assert check(text, target, **scalars) == ()


@pytest.mark.parametrize("p", [0, 1, 36, -1])
def test_a_row_from_the_one_before_in_python(p):
    @kgen.op
    def repeat(a, p):
        a[p] = a[p - 1]
        return a

    a, want = table(), table()
    want[p] = want[p - 1]
    assert repeat.lower(a, p).temporaries == ()
    np.testing.assert_array_equal(repeat(a, p), want)


@TARGETS
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(
    ("text", "scalars", "saved"),
    [
        ("a[p, j + 1] = a[p, j] for j < 100", {"p": 3}, (100,)),
        ("a[p, j] = a[q, 100 - j]", {"p": 3, "q": 3}, (101,)),
        ("a[p, j] = a[p, j - 1] if j > 0 else 0 for j < 101", {"p": 0}, (101,)),
        ("a[i, j] = a[j, i] for i < 9, j < 9", {}, (9, 9)),
        ("a[i, j] = a[36 - i, j]", {}, (37, 101)),
    ],
)
def test_only_what_is_read_is_saved(text, scalars, saved, dtype, target):
    assert check(text, target, dtype, **scalars) == (Spec(saved, dtype),)


def test_a_swap_saves_one_row():
    @kgen.op
    def swap(a, p, q):
        first = a[p] + 0
        a[p] = a[q]
        a[q] = first
        return a

    for p, q in ((2, 30), (7, 7)):
        a, want = table(), table()
        want[[p, q]] = want[[q, p]]
        assert swap.lower(a, p, q).temporaries == (Spec(101, "float32"),)
        np.testing.assert_array_equal(swap(a, p, q), want)


def test_positions_from_data_may_meet_any_write():
    a, rows = table(), np.array([1, 0, 1])
    kgen.op("a: inout; a[i, j] = a[rows[i], j]")(a=a, rows=rows)
    np.testing.assert_array_equal(a[:3], table()[rows])
