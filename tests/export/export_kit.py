"""Tools, and a way to run exported ops in `host.c`."""

import os
import shutil
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import ml_dtypes  # noqa: F401  It gives NumPy the name bfloat16.
import numpy as np
import pytest

#: In the order of kgen_type and of kgen_code.
TYPES = "none bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 bfloat16 float32 float64".split()  # noqa: SIM905
CODES = ("ok", "shape", "type", "quantization", "layout", "buffer", "option", "too large", "opencl", "position")
COMPILERS = {"c": ("cc", "-std=c99", "-xc"), "c++": ("c++", "-std=c++11", "-xc++")}
STRICT = ("-Wall", "-Wextra", "-Werror", "-pedantic")


def tool(name):
    if shutil.which(name) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
    return name


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done


def noise(rng, shape, dtype):
    dtype = np.dtype(dtype)
    if dtype.kind in "biu":
        return rng.integers(0, 2 if dtype.kind == "b" else 256, shape).astype(dtype)
    return (40 * rng.standard_normal(shape)).astype(dtype)


class Placed:
    """An array inside a buffer of noise. A "padded" one has gaps after its rows, and a "spread" one after elements."""

    def __init__(self, rng, array, layout="dense"):
        array = np.asarray(array)
        self.dtype, self.shape, self.strides = array.dtype, array.shape, []
        size = array.itemsize * (2 if layout == "spread" else 1)
        for extent in reversed(array.shape):
            self.strides.insert(0, size)
            size *= extent + (layout != "dense") * int(rng.integers(0, 4))
        self.offset = (layout != "dense") * int(rng.integers(0, 9)) * array.itemsize
        self.bytes = rng.integers(0, 256, self.offset + size).astype(np.uint8)
        self.view(self.bytes)[...] = array

    def view(self, raw):
        if 0 in self.shape:
            return np.empty(self.shape, self.dtype)
        return np.ndarray(self.shape, self.dtype, raw, self.offset, self.strides)

    def holding(self, array):
        """The whole buffer, once the array has these values."""
        raw = self.bytes.copy()
        self.view(raw)[...] = array
        return raw


@dataclass
class HostCall:
    op: str
    #: The inputs, then the outputs.
    tensors: list
    vec_size: int = 0
    fixed_width: bool = False
    numbers: tuple = (0, 0)
    #: A scale and a zero point for some of the tensors.
    quantization: dict = field(default_factory=dict)


@dataclass
class Reply:
    code: str
    message: str
    inferred: list
    buffers: list


class Host:
    """`ops` gives, for each export in the folder, its number of inputs and C code that sets its other arguments."""

    def __init__(self, folder, ops, language="c"):
        self.folder, self.program = folder, folder / f"host-{language}"
        listed = " ".join(f"X({name}, {inputs}, {code or '(void)0'})" for name, (inputs, code) in ops.items())
        (folder / "ops.h").write_text("".join(f'#include "{name}.h"\n' for name in ops) + f"#define OPS(X) {listed}\n")
        compiler, *flags = COMPILERS[language]
        source = Path(__file__).with_name("host.c")
        run(tool(compiler), *flags, *STRICT, "-I", folder, source, "-o", self.program, "-lOpenCL")

    def __call__(self, calls, under=()):
        lines = []
        for number, call in enumerate(calls):
            lines.append([call.op, call.vec_size, int(call.fixed_width), *call.numbers, len(call.tensors)])
            for slot, placed in enumerate(call.tensors):
                placed.bytes.tofile(self.folder / f"{number}-{slot}.bin")
                axes = [n for pair in zip(placed.shape, placed.strides) for n in pair]
                about = [TYPES.index(placed.dtype.name), placed.offset, *call.quantization.get(slot, (0, 0))]
                lines.append([f"{number}-{slot}.bin", *about, len(placed.shape), *axes])
        text = "\n".join(" ".join(map(str, line)) for line in lines)
        system = {key: value for key, value in os.environ.items() if key != "OCL_ICD_FILENAMES"}
        system["POCL_CACHE_DIR"] = str(self.folder / "pocl")
        done = run(*under, self.program, input=text, cwd=self.folder, env=system)
        self.log, replies = done.stderr, []
        for number, (call, line) in enumerate(zip(calls, done.stdout.splitlines(), strict=True)):
            inferred, code, message = line.split("|")
            outputs = [list(map(int, output.split())) for output in inferred.split(";")[:-1]]
            buffers = [np.fromfile(self.folder / f"{number}-{slot}.bin", np.uint8) for slot in range(len(call.tensors))]
            replies.append(Reply(CODES[int(code)], message, [(TYPES[t], tuple(s)) for t, *s in outputs], buffers))
        return replies
