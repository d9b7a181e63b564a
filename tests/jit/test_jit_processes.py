"""What a fresh process does, and does not do."""

import pickle
import subprocess
import sys

from kgen import ops


def last_line(code, *args):
    done = subprocess.run([sys.executable, "-c", code, *args], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.splitlines()[-1]


def test_importing_lowering_and_the_reference_start_no_opencl():
    code = """
import pyopencl
pyopencl.get_platforms = pyopencl.Context = None
import kgen, kgen.cli
op = kgen.op("out[2y, 2x] = in[y, x]")
sources = [op.lower(kgen.Spec((9, 70), "float32"), target=target).source for target in ("cpu", "gpu")]
print(all("kernel void" in source for source in sources), op.reference([[4]]).tolist())
"""
    assert last_line(code) == "True [[4, 0], [0, 0]]"


def test_a_second_process_builds_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path))
    code = """
import pickle, sys, kgen, numpy
total = pickle.loads(bytes.fromhex(sys.argv[1]))(numpy.ones((3, 50), "float32")).sum()
print(round(total), kgen.cache_info().builds > 0, kgen.cache_info().disk_hits > 0)
"""
    softmax = pickle.dumps(ops.softmax).hex()
    assert [last_line(code, softmax) for _ in range(2)] == ["3 True False", "3 False True"]
