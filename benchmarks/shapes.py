"""The `shapes` suite: loops in which every call has a new size, offset, stride or integer parameter.

Run it as `python -m benchmarks.shapes`.
"""

from __future__ import annotations

import copy
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from typing import Any

import click
import numpy as np

import kgen
from kgen import ops, runtime

CALLS = 200
_CHECKED_EVERY = 20
_RANDOM = np.random.default_rng(0)


def _floats(*shape: int, dtype: str = "float32") -> np.ndarray:
    return _RANDOM.standard_normal(shape, np.float32).astype(dtype)


def _between(low: int, high: int) -> int:
    return int(_RANDOM.integers(low, high))


def _image() -> np.ndarray:
    return _RANDOM.integers(0, 256, (_between(200, 1200), _between(200, 1600), 3), np.uint8)


@kgen.op
def attention(query, keys, values):
    head, time, depth = kgen.indices("head time depth")
    scores, result = kgen.tensor(), kgen.tensor()
    scores[head, time] += query[head, depth] * keys[head, time, depth]
    weights = ops.softmax(scores / 8, -1)
    result[head, depth] += weights[head, time] * values[head, time, depth]
    return result


@kgen.op
def append(cache, new, position):
    cache[:, position : position + 1] = new
    return cache


@kgen.op
def letterbox(image):
    height, width, _ = image.shape
    ratio = min(640 / height, 640 / width)
    rows, columns = round(height * ratio), round(width * ratio)
    top, left = (640 - rows) // 2, (640 - columns) // 2
    resized = ops.resize(image, (rows, columns), mode="bilinear", layout="NHWC")
    return ops.pad(resized, ((top, 640 - rows - top), (left, 640 - columns - left), (0, 0)), value=114)


@kgen.op
def crop(image, top, left):
    return image[top : top + 224, left : left + 224].astype("float32") / 255


def _cached(length: int) -> tuple[Any, ...]:
    return _floats(12, 64), _floats(12, length, 64), _floats(12, length, 64)


#: Each loop's op, and the arguments of its call number n.
LOOPS: dict[str, tuple[kgen.Op, Callable[[int], tuple[Any, ...]]]] = {
    "softmax of a growing row": (ops.softmax, lambda n: (_floats(12, n + 1), -1)),
    "attention over a growing cache": (attention, lambda n: _cached(n + 8)),
    "write at a position in a cache": (append, lambda n: (_floats(12, 256, 64), _floats(12, 1, 64), n)),
    "concatenate to a cache": (ops.concat, lambda n: ([_floats(12, n + 1, 64), _floats(12, 1, 64)], 1)),
    "embedding": (ops.embedding, lambda n: (_RANDOM.integers(0, 1000, n + 1), _floats(1000, 256))),
    "mean of rows": (ops.mean, lambda n: (_floats(_between(1, 300), 768, dtype="float16"), 1)),
    "mean over tokens": (ops.mean, lambda n: (_floats(_between(8, 512), 384), 0)),
    "mean of images": (ops.mean, lambda n: (_image(), (0, 1))),
    "max pool": (ops.max_pool2d, lambda n: (_floats(1, 16, _between(20, 200), _between(20, 200)), 3, 2, 1)),
    "letterbox": (letterbox, lambda n: (_image(),)),
    "image to planes": (ops.transpose, lambda n: (_image(), (2, 0, 1))),
    "random crop": (crop, lambda n: (_image(), _between(0, 8), _between(0, 8))),
    "roll": (ops.roll, lambda n: (_floats(64, 500), _between(-400, 400), 1)),
    "pad": (ops.pad, lambda n: (_floats(100, 120), ((_between(0, 30), _between(0, 30)), (n, 7)))),
    "views with new strides": (ops.transpose, lambda n: (_floats(100, 130 + n)[:, 5:125], (1, 0))),
}


def _host_time(op: kgen.Op, arguments: tuple[Any, ...]) -> tuple[float, Any]:
    """The processor time of the calling thread, which leaves out the kernels."""
    start = time.thread_time()
    result = op(*arguments)
    return time.thread_time() - start, result


def run(op: kgen.Op, arguments_of: Callable[[int], tuple[Any, ...]]) -> tuple[int, float, float]:
    """The builds of a loop, and the median host time of a call with new sizes and of the same call again."""
    op, before = copy.copy(op), kgen.cache_info().builds
    new, again = [], []
    for number in range(CALLS):
        arguments = arguments_of(number)
        seconds, result = _host_time(op, arguments)
        new.append(seconds)
        again.append(_host_time(op, arguments)[0])
        if number % _CHECKED_EVERY == 1:
            expected = copy.copy(op).reference(*arguments)
            np.testing.assert_allclose(result, expected, rtol=2e-3, atol=1e-4)
    return kgen.cache_info().builds - before, statistics.median(new), statistics.median(again)


@click.command()
@click.option("--only", default="", help="Run the loops whose names hold this.")
def main(only: str) -> None:
    """Prints the builds that each loop costs from an empty cache, and the host's time for a call."""
    with tempfile.TemporaryDirectory() as os.environ["KGEN_CACHE_DIR"]:
        print(runtime.target_of(runtime.default_queue().device).name)
        print("builds  new size  same size")
        for name, loop in LOOPS.items():
            if only in name:
                builds, new, again = run(*loop)
                print(f"{builds:6} {new * 1e3:6.2f} ms {again * 1e3:7.2f} ms  {name}", flush=True)


if __name__ == "__main__":
    main()
