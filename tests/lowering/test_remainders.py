"""An axis that ends in part of a period is cut there, where that lets the input be read in runs."""

import numpy as np
import pytest

import kgen
from kgen import Spec, ops


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("channels", [33, 35, 39])
def test_channels_that_end_inside_a_block(channels, target):
    x = np.random.default_rng(0).integers(0, 1 << 16, (3, 5, 55, 57, 8), "uint16")
    unblock = ops.from_blocked.with_options(target=target)
    whole, _ = unblock.lower(x, channels).launches
    assert whole.widest["load"] >= 8
    want = x.transpose(0, 1, 4, 2, 3).reshape(3, 40, 55, 57)[:, :channels]
    np.testing.assert_array_equal(unblock(x, channels), want)


def test_one_launch_is_kept_where_a_second_would_not_pay():
    assert len(ops.from_blocked.lower(Spec((1, 5, 9, 9, 8), "uint8"), 35, target="cpu").launches) == 1
    cropped_upsample = kgen.op("out[y, x] = in[y // 2, x // 2] for y < 1999, x < 1999")
    assert len(cropped_upsample.lower(Spec((1000, 1000), "uint8"), target="cpu").launches) == 1
