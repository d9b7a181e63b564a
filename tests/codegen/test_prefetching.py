"""A wrong prefetch gives a right result, slowly. So these kernels count the lines that they ask for."""

import re

import numpy as np
import pyopencl as cl
import pytest

import kgen
from kgen.target import Target

pytestmark = pytest.mark.once

CPU = Target("a CPU", "cpu", 1, 1, 256 << 10, 32)
TRANSPOSE = "out[x, y] = in[y, x]"


def requests(launch, x):
    """How often each line of the input is prefetched."""
    lines, queue = x.nbytes // 64, kgen.runtime.default_queue()
    counted = rf"atomic_inc(counts + min((\1 - (size_t)in_ptr) / 64, (size_t){lines}));"
    source = re.sub(r"FETCH\((ahead[^)]*)\);", counted, launch.source).replace(
        "_offset)\n{", "_offset, global int *counts)\n{"
    )
    kernel = cl.Kernel(cl.Program(queue.context, source).build(["-w", *launch.options]), launch.name)
    given, out, counts = map(kgen.to_device, (x, x, np.zeros(lines + 1, "int32")))
    zero = np.uint64(0)
    kernel(queue, launch.global_size, launch.local_size, given.base_data, zero, out.base_data, zero, counts.base_data)
    return counts.get()[:-1]


@pytest.mark.filterwarnings("ignore::pyopencl.CompilerWarning")
@pytest.mark.parametrize(
    ("text", "shape", "dtype"),
    [
        (TRANSPOSE, (2048, 4096), "float32"),
        (TRANSPOSE, (3001, 2999), "float32"),
        (TRANSPOSE, (90000, 100), "uint16"),
        ("out[c, b, a] = in[a, b, c]", (1500, 63, 96), "float32"),
        ("out[b, a, c] = in[a, b, c]", (900, 100, 251), "uint8"),
        ("in: [H, W, C]; out[y, x, c] = in[y, W - 1 - x, c]", (3000, 2000, 3), "uint8"),
    ],
)
def test_nearly_every_line_is_fetched_and_few_twice(text, shape, dtype):
    x = np.zeros(shape, dtype)
    (launch,) = kgen.op(text).lower(x, target=CPU).launches
    counts = requests(launch, x)
    assert np.mean(counts == 0) < 0.02
    assert np.mean(counts) < 1.4
