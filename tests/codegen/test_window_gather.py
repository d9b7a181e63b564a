"""Lanes at positions from a division or a table are permuted out of a window, wherever one holds them."""

import ctypes
import mmap

import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.runtime import runner
from kgen.targets import Target

TARGETS = [Target("a CPU", "cpu", 2, 1, 32 << 10, 32), Target("a wide CPU", "cpu", 2, 1, 32 << 10, 64)]
LOOKUP = "in: [H, W]; out[y, x] = in[y, clip(at[x], 0, W - 1)]"
by_target = pytest.mark.parametrize("target", TARGETS, ids=lambda target: target.name)


def before_a_closed_page(rng, shape, dtype):
    """Random data, such that a read past its end stops the process."""
    data = rng.integers(0, 200, shape).astype(dtype)
    pages = -(-data.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), np.uint8)
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + pages), mmap.PAGESIZE, 0) == 0
    array = memory[pages - data.nbytes : pages].view(dtype).reshape(shape)
    array[...] = data
    return array


@by_target
@pytest.mark.parametrize(
    ("dtype", "channels", "mode"), [("uint8", 3, "bilinear"), ("float16", 1, "bilinear"), ("float32", 1, "nearest")]
)
def test_a_resize_of_changing_sizes(target, dtype, channels, mode, monkeypatch):
    sources, kernel_for = [], runner.kernel_for
    monkeypatch.setattr(runner, "kernel_for", lambda *args: sources.append(args[1].source) or kernel_for(*args))
    resize, rng = ops.resize.with_options(target=target), np.random.default_rng(0)
    for height, width, new in [(20, 30, 47), (21, 97, 50), (9, 700, 61), (33, 5, 64), (17, 131, 65)]:
        args = before_a_closed_page(rng, (height, width, channels), dtype), (height + 16, new)
        found = resize(*args, mode=mode, layout="HWC")
        np.testing.assert_array_equal(found, resize.reference(*args, mode=mode, layout="HWC"))
    assert "gather_" in sources[-1]


@by_target
@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32"])
def test_any_table_gives_its_elements(target, dtype):
    lookup, rng = kgen.op(LOOKUP).with_options(target=target), np.random.default_rng(0)
    image, places = before_a_closed_page(rng, (5, 300), dtype), np.arange(90)
    for table in (places, places // 3 + 280, 299 - places, 2 * places + 1, 8 * places, rng.integers(-9, 309, 90)):
        np.testing.assert_array_equal(lookup(image, table.astype("int32")), image[:, table.clip(0, 299)])
    assert "gather_" in lookup.lower(image, places.astype("int32")).source


def test_positions_that_no_other_row_shares_are_loaded_singly():
    lookup = kgen.op("out[i, j] = table[q[i, j]]")
    inputs = kgen.Spec((256,), "float32"), kgen.Spec((64, 100), "uint8")
    assert "gather_" not in lookup.lower(*inputs, target=TARGETS[-1]).source
