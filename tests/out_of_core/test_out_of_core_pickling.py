"""Ops pickle, in both forms and with their options."""

import pickle
import subprocess
import sys

import numpy as np

import kgen
from kgen import ops

X = np.arange(12, dtype="float32").reshape(3, 4)


def copied(op):
    return pickle.loads(pickle.dumps(op))


def test_the_text_form_keeps_its_name_fill_sizes_and_options():
    op = kgen.op("out[K*y, x] = in[y, x]", name="spread", fill=-1, K=2)
    op = op.with_options(vec_size=2, target="gpu", block_bytes=1 << 20)
    wanted, twin = op(X), copied(op)
    assert (twin.name, twin.options) == ("spread", op.options)
    assert np.array_equal(twin(X), wanted) and wanted[1, 0] == -1


def test_an_op_of_a_module_is_pickled_by_name():
    assert copied(ops.transpose) is ops.transpose
    twin = copied(ops.transpose.with_options(vec_size=2))
    assert twin.definition is ops.transpose.definition and twin.options.vec_size == 2


def test_a_closure_that_calls_itself_is_pickled_by_value():
    step = 3

    @kgen.op
    def raised(x, times=2):
        return raised(x + step, times - 1) if times else x

    twin = copied(raised.with_options(vec_size=4))
    assert twin.options.vec_size == 4 and np.array_equal(twin.reference(X), X + 6)


def test_a_device_object_becomes_its_name():
    device = kgen.to_device(X).queue.device
    twin = copied(ops.transpose.with_options(device=kgen.to_device(X).queue))
    assert kgen.runtime.resolve_device(twin.options.device) == device


def test_an_op_of_a_script_loads_in_another_process():
    script = """
import pickle, sys, kgen
@kgen.op
def inner(x): return x * 2
@kgen.op
def outer(x): return inner(x.T)
sys.stdout.buffer.write(pickle.dumps(outer))
"""
    op = pickle.loads(subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout)
    assert np.array_equal(op.reference(X), X.T * 2)
