"""A wrong prefetch gives a right result, slowly. So these kernels count the lines that they ask for."""

import re
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest

import kgen
from kgen.targets import Target

CPU = Target("a CPU", "cpu", 1, 1, 256 << 10, 32)
TRANSPOSE = "out[x, y] = in[y, x]"


def requests(launch, x, *others, call=r"PREFETCH\((ahead.*|\(size_t\)\(in_ptr.*)\);"):
    """How often each line of the first input, which is called `in`, is prefetched."""
    lines, queue = x.nbytes // 64, kgen.runtime.default_queue()
    counted = rf"atomic_inc(counts + min((\1 - (size_t)in_ptr) / 64, (size_t){lines}));"
    source = re.sub(call, counted, launch.source).replace("_offset)\n{", "_offset, global int *counts)\n{")
    kernel = cl.Kernel(cl.Program(queue.context, source).build(["-w", *launch.options]), launch.name)
    *tensors, counts = map(kgen.to_device, (x, *others, x, np.zeros(lines + 1, "int32")))
    arguments = [argument for tensor in tensors for argument in (tensor.base_data, np.uint64(0))]
    kernel(queue, launch.global_size, launch.local_size, *arguments, counts.base_data)
    return counts.get()[:-1]


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize(
    ("text", "shape", "dtype"),
    [
        (TRANSPOSE, (2048, 4096), "float32"),
        (TRANSPOSE, (3001, 2999), "float32"),
        (TRANSPOSE, (90000, 100), "uint16"),
        ("out[c, b, a] = in[a, b, c]", (1500, 63, 96), "float32"),
        ("out[y, x] = in[y // 2, x % 2, y % 2, x // 2] for y < 7999, x < 999", (4000, 2, 2, 500), "uint16"),
        ("out[b, a, c] = in[a, b, c]", (900, 100, 251), "uint8"),
        ("out[b, a, c] = in[a, b, c]", (4000, 5, 1275), "uint8"),
        ("out[y, x] = in[y, x] + 1", (3000, 2048), "float32"),
        ("out[y, x, c] = in[c, y, x]", (3, 1000, 2048), "float32"),
        ("in: [H, W, C]; out[y, x, c] = in[y, W - 1 - x, c]", (3000, 2000, 3), "uint8"),
    ],
)
def test_nearly_every_line_is_prefetched_and_few_twice(text, shape, dtype):
    x = np.zeros(shape, dtype)
    (launch,) = kgen.op(text).lower(x, target=CPU).launches
    counts = requests(launch, x)
    assert np.mean(counts == 0) < 0.02
    assert np.mean(counts) < 1.4


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize("text", ["out[y, x] = in[y, x] + other[x, y]", "out[y, x] = in[x, y] + other[y, x]"])
def test_both_of_two_inputs_that_cross_are_prefetched(text):
    x = np.zeros((2000, 2000), "float32")
    (launch,) = kgen.op(text).lower(x, x, target=CPU).launches
    counts = requests(launch, x, x)
    assert np.mean(counts == 0) < 0.02
    assert np.mean(counts) < 1.4


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize(("rows", "width"), [(8000, 768), (60000, 100), (900000, 5)])
def test_a_gather_prefetches_the_rows_that_it_will_read_and_no_others(rows, width):
    table, at = np.zeros((rows, width), "float32"), np.random.default_rng(0).integers(0, rows, rows // 2)
    (launch,) = kgen.op(lambda x, at: kgen.ops.gather(x, at)).lower(table, at, target=CPU).launches
    read = np.zeros(table.shape, bool)
    read[at] = True
    read = read.ravel()[: table.size // 16 * 16].reshape(-1, 16).any(1)
    fetched = requests(replace(launch, source=launch.source.replace("x_ptr", "in_ptr")), table, at) > 0
    assert not (fetched & ~read).any()
    assert fetched.sum() > 0.98 * read.sum()


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize(("dtype", "repeats"), [("uint8", 1), ("float32", 2)])
def test_a_tile_asks_again_for_each_line_and_for_no_other(dtype, repeats):
    x = np.zeros((3001, 2999), dtype)
    (launch,) = kgen.op(TRANSPOSE).lower(x, target=CPU).launches
    first, again = requests(launch, x), requests(launch, x, call=r"PREFETCH_AGAIN\((again.*)\);")
    assert (again <= repeats * first).all()
    assert np.mean(again == repeats * first) > 0.98
