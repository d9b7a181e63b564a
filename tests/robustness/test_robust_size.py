"""Tensors beyond 32-bit positions, and memory over many calls and ops."""

import gc
import weakref

import numpy as np
import pytest
from fuzz import endurance

import kgen
from kgen.runtime import building


def test_more_elements_than_an_int_counts():
    """The input's untouched pages are all one page of zeros, so only the result takes memory."""
    x = np.zeros((1 << 31) + 77, "uint8")
    marks = [0, 5, (1 << 31) - 1, 1 << 31, x.size - 1]
    x[marks] = range(1, 6)
    flipped = kgen.ops.flip(x, 0)[::-1]
    assert flipped[marks].tolist() == [1, 2, 3, 4, 5]
    assert np.count_nonzero(flipped[::-1]) == 5


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_positions_beyond_32_bits_in_a_small_map(target):
    op = kgen.op("out[i] = a[(i * 3_000_000_019) % 5_000_000_029 // 100_000_007] for i < 1000")
    wanted = np.arange(1000) * 3_000_000_019 % 5_000_000_029 // 100_000_007
    assert op.with_options(target=target)(np.arange(50)).tolist() == wanted.tolist()


def test_calls_leave_nothing_behind():
    assert endurance.over_calls(4000) < 8  # One result lost at each call would be 47 MiB.


def test_ops_leave_only_a_bounded_cache_behind(monkeypatch):
    monkeypatch.setattr(building, "_programs", type(building._programs)(3))
    tensors = []
    for number in range(8):
        op, x = kgen.op(f"out[i] = a[i] + {number}"), np.arange(4)
        assert op(x)[0] == number
        tensors.append(weakref.ref(op.bind(x)[0].graph.inputs[0]))
    gc.collect()
    assert len(building._programs) == 3
    assert not any(tensor() for tensor in tensors[:-1])
