"""Large windows that overlap are pooled one axis at a time."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from kgen import Spec, ops


def windows_of(x, size, stride, fill):
    padded = np.pad(x.astype("float64"), [(0, 0), *[(n // 2, n // 2) for n in size]], constant_values=fill)
    return sliding_window_view(padded, size, (1, 2))[:, ::stride, ::stride]


@pytest.mark.parametrize(("size", "stride"), [((13, 13), 1), ((5, 11), 2)])
def test_they_give_what_the_whole_windows_do(size, stride):
    x = np.random.default_rng(0).standard_normal((3, 20, 37)).astype("float32")
    x[1, 4, 9] = np.nan
    arguments = x, size, stride, tuple(n // 2 for n in size)
    np.testing.assert_array_equal(ops.max_pool2d(*arguments), windows_of(x, size, stride, -np.inf).max((3, 4)))
    np.testing.assert_allclose(ops.avg_pool2d(*arguments), windows_of(x, size, stride, 0).mean((3, 4)), atol=1e-6)


@pytest.mark.parametrize(("size", "stride", "launches"), [(13, 1, 2), (3, 1, 1), (8, 8, 1)])
def test_only_large_ones_that_overlap_take_two_passes(size, stride, launches):
    assert len(ops.max_pool2d.lower(Spec((8, 512, 512), "float32"), size, stride, target="cpu").launches) == launches
