"""Many calls, then many distinct ops: once the caches are full, the process and the device pool stop growing."""

import gc
import os
import resource
import sys
import tempfile
from pathlib import Path

import click
import numpy as np

import kgen


def _resident_mib():
    """On a CPU device, this counts the device's memory too."""
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20


def _growth(step, count):
    """The MiB gained over the second half of `count` steps. The first half fills the caches."""
    for number in range(count):
        if number == count // 2:
            before = _resident_mib()
        step(number)
    return _resident_mib() - before


def over_calls(count):
    """Host and device arrays in turn, with a temporary and a scalar that is new each time."""
    op = kgen.op("_t[x] += a[y, x]; out[y, x] = a[y, x] + _t[x] - _t[95 - x] + shift")
    host = np.ones((64, 96), "float32")
    arrays = host, kgen.to_device(host)

    def call(number):
        result = op(arrays[number % 2], shift=float(number))
        assert (result.get() if number % 2 else result)[-1, -1] == number + 1

    return _growth(call, count)


def over_ops(count):
    x = kgen.to_device(np.arange(4096, dtype="int32"))

    def call(number):
        assert kgen.op(f"out[i] = a[i + {number % 2000}] + {number}")(x).get()[0] == number % 2000 + number

    return _growth(call, count)


@click.command()
@click.option("--calls", default=100_000)
@click.option("--ops", default=1000)
@click.option("--allow", default=32.0, help="The growth in MiB that counts as a failure.")
def main(calls, ops, allow):
    """Prints how much the process grew over the second half of each run."""
    # A program from disk is smaller than a built one, so a half-warm cache would look like growth.
    with tempfile.TemporaryDirectory() as os.environ["KGEN_CACHE_DIR"]:
        growths = {f"{calls} calls": over_calls(calls), f"{ops} distinct ops": over_ops(ops)}
    for name, growth in growths.items():
        print(f"{name}: {growth:+.1f} MiB")
    print(f"resident: {_resident_mib():.0f} MiB")
    sys.exit(max(growths.values()) > allow)


if __name__ == "__main__":
    main()
