"""Hand-written programs for the runtime's tests."""

import math
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
from pyopencl.array import Array

from kgen import runtime
from kgen.program import Argument, Launch, Program, Spec

_WORDS = {1: "uchar", 2: "ushort", 4: "uint", 8: "ulong", 16: "ulong2"}


def launch(body, shape, layouts, slots, word="uint", scalars=0, local=1):
    """A kernel that runs `body` at each position of `shape`, where `s0`, `s1`... are the elements of `slots`.

    Extents and strides are in the source, so a wrong layout gives wrong values.
    """
    parameters = [f"global {word}* p{slot}, ulong o{slot}" for slot in slots] + [f"uint k{n}" for n in range(scalars)]
    lines = [f"kernel void run({', '.join(parameters)}) {{", "long i = get_global_id(0);"]
    for slot in slots:
        terms = [
            f"i / {math.prod(shape[axis + 1 :])} % {extent} * {stride}"
            for axis, (extent, stride) in enumerate(zip(shape, layouts[slot].strides))
        ]
        lines.append(f"#define s{slot} p{slot}[{' + '.join([f'(long)o{slot}', *terms])}]")
    arguments = [Argument(kind, slot) for slot in slots for kind in ("buffer", "offset")]
    arguments += [Argument("scalar", number) for number in range(scalars)]
    return Launch("run", "\n".join([*lines, body, "}"]), {}, (math.prod(shape),), (local,), tuple(arguments))


def elementwise(body, shape, inputs=1, output_slots=None, dtype="uint32", **options):
    """A runner for `body`. Its `lowered` lists the layouts of each lowering."""
    spec = Spec(shape, dtype)
    output_slots = output_slots or (inputs,)
    slots = range(max(inputs, max(output_slots) + 1))
    signature = ((spec,) * inputs, (spec,) * len(output_slots), output_slots)
    lowered = []

    def lower(target, layouts):
        lowered.append(layouts)
        launches = (launch(body, spec.shape, layouts, slots, _WORDS[spec.dtype.itemsize]),) if spec.nbytes else ()
        return Program("test", *signature, (), launches)

    runner = runtime.Runner(lower, *signature, tuple("abcd"[: len(slots)]), **options)
    runner.lowered = lowered
    return runner


def copier(shape, dtype="uint32", **options):
    return elementwise("s1 = s0;", shape, dtype=dtype, **options)


def call(runner, *arrays, out=None):
    return runner(arrays, None if out is None else [out], {})[0]


def numbers(*shape, dtype="uint32"):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def mirrored(base, view):
    """A copy of the dense array `base` on the device, and the same view of it."""
    whole = runtime.to_device(base.reshape(-1).view(np.uint8))
    return whole, view_like(whole, base, view)


def view_like(whole, base, view):
    place = {"offset": view.ctypes.data - base.ctypes.data, "strides": view.strides, "events": whole.events}
    return Array(whole.queue, view.shape, view.dtype, data=whole.base_data, **place)


def same(result, expected):
    result = runtime.to_host(result)
    assert result.shape == expected.shape
    assert result.dtype.name == expected.dtype.name
    assert np.array_equal(result, expected)


def start_python(code, prefix=(), **environment):
    header = "import numpy as np\nfrom kgen import runtime\nfrom runtime_kit import *\n"
    path = os.pathsep.join([str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.Popen(
        [*prefix, sys.executable, "-c", header + textwrap.dedent(code)],
        env={**os.environ, "PYTHONPATH": path, **environment},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(process):
    """What a process printed. It must succeed, and in silence on stderr."""
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    assert (process.returncode, err) == (0, "")
    return out.strip()


def run_python(code, prefix=(), **environment):
    return output_of(start_python(code, prefix, **environment))
