"""One op among threads and processes, and ops that must not be mistaken for each other."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from language_kit import equal, ramp

import kgen


def test_threads_trace_build_and_call_one_op_at_once():
    @kgen.op
    def shifted(x, by):
        return kgen.ops.transpose(x).astype("float32") + by

    start = threading.Barrier(8)

    def work(number):
        host = ramp(20 + number % 2, 33) + number
        x = kgen.to_device(host) if number & 2 else host
        start.wait()
        for by in map(float, range(number, 800, 8)):
            result = shifted(x, by)
            equal(result.get() if number & 2 else result, host.T.astype("float32") + by)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(8) as threads:
            list(threads.map(work, range(8)))
    finally:
        sys.setswitchinterval(interval)


FORK = """
import os, threading, numpy as np, kgen
from kgen.exclusive import compiling
op, x = kgen.op("out[i] = a[i] + 1"), np.arange(3)
op(x)
held, forked = threading.Event(), threading.Event()
def compile_for_ever():
    with compiling():
        held.set()
        forked.wait()
threading.Thread(target=compile_for_ever).start()
held.wait()
if os.fork() == 0:
    for attempt in (op, kgen.op("out[i] = a[i] + 2")):
        try:
            attempt(x)
        except kgen.DeviceError as error:
            print("spawn" in str(error), attempt.reference(x), flush=True)
    os._exit(0)
forked.set()
print(os.wait()[1], op(x))
"""


def test_a_child_forked_while_a_thread_compiles_is_told_to_spawn():
    run = subprocess.run([sys.executable, "-c", FORK], capture_output=True, text=True, timeout=120)
    assert run.stdout.splitlines() == ["True [1 2 3]", "True [2 3 4]", "0 [1 2 3]"], run.stderr


def test_the_two_zeros_are_never_confused():
    x = np.ones(2, "float32")
    scaled, listed = kgen.op("out[i] = a[i] * k"), kgen.op(lambda a, factors: a * factors[0])
    for zero in (0.0, -0.0, 0.0):
        results = [
            kgen.op(f"out[i] = a[i] * {zero}")(x),
            kgen.op("out[2i] = a[i]", fill=zero)(x),
            kgen.ops.pad(x, 1, value=zero),
            scaled(x, k=zero),
            listed(x, (zero,)),
        ]
        assert [np.signbit(result[-1]) for result in results] == [np.signbit(zero)] * 5


def test_functions_with_one_name_are_different_ops():
    def make(step):
        def same_name(x):
            return x + step

        return kgen.op(same_name)

    for step in (1, 2, True, 1):
        equal(make(step)(ramp(3)), ramp(3) + step)


def test_equal_numbers_of_different_types_are_different_parameters():
    op, x = kgen.op(lambda a, b: a + b), np.array([True, False])
    assert [op(x, one).dtype.name for one in (True, 1, 1.0, np.int8(1))] == ["bool", "int64", "float32", "int8"]
