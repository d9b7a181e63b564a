"""A stand-in for the CUDA driver, which runs kernels on host memory with OpenCL, and arrays that claim to be CUDA's."""

import ctypes
import json
from contextlib import contextmanager
from functools import cache
from types import SimpleNamespace

import numpy as np
import pyopencl as cl

from kgen import Spec, runtime
from kgen.runtime import building
from kgen.runtime.cuda import gpu, ptx
from kgen.targets import named

_BYTES = {"char": 1, "short": 2, "int": 4, "long": 8, "float": 4, "double": 8}


@cache
def _program(queue, source, options):
    """It is built past the disk cache, as a program from a binary does not know the types of its arguments."""
    flags = building._flags(queue.device, [*options, "-cl-kernel-arg-info"])
    return building._build(queue.device, flags, queue.context, source)


class Array:
    device = "cuda:0"

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, stream, **options):
        return self.values.__dlpack__(**options)

    def __dlpack_device__(self):
        return 2, 0

    def __array_namespace__(self):
        return SimpleNamespace(empty=lambda shape, dtype, device: Array(runtime.host_array(Spec(shape, dtype))))

    def __getitem__(self, key):
        return Array(self.values[key])


class Driver:
    """While `graph` is a list, work is put there to be run later."""

    name, bus = "simulated", 0

    def __init__(self):
        self.queue, self.graph, self.kept = runtime.default_queue(), None, []

    def __enter__(self):
        pass

    def __exit__(self, *_):
        pass

    def _run(self, stream, work):
        self.graph.append(work) if self.is_capturing(stream) else work()

    def is_capturing(self, stream):
        return self.graph is not None and stream != "aside"

    @contextmanager
    def aside(self):
        yield "aside"

    def load(self, text, name):
        source, options = json.loads(text.removeprefix("gated"))
        kernel = cl.Kernel(_program(self.queue, source, tuple(options)), name)
        return (kernel, text.startswith("gated")), 1024

    def launch(self, function, geometry, stream, arguments):
        kernel, is_gated = function
        count = kernel.num_args + 3 * is_gated
        cells = [ctypes.c_uint64.from_address(at).value for at in (ctypes.c_void_p * count).from_address(arguments)]

        def work():
            if is_gated and ctypes.c_int32.from_address(cells[0]).value:
                ctypes.c_int32.from_address(cells[1]).value = cells[2]
                return
            for place, cell in enumerate(cells[3 * is_gated :]):
                kind = kernel.get_arg_info(place, cl.kernel_arg_info.TYPE_NAME)
                if kind.endswith("*"):
                    kernel.set_arg(place, cl.SVM((ctypes.c_uint8 * 1).from_address(cell)))
                else:
                    kernel.set_arg(place, cell.to_bytes(8, "little")[: _BYTES[kind.removeprefix("u")]])
            sizes = [blocks * threads for blocks, threads in zip(geometry[:3], geometry[3:])]
            cl.enqueue_nd_range_kernel(self.queue, kernel, sizes, geometry[3:]).wait()

        self._run(stream, work)

    def copy(self, destination, source, nbytes, stream):
        self._run(stream, lambda: ctypes.memmove(destination, source, nbytes))

    def zero_word(self, address, stream):
        self._run(stream, lambda: ctypes.memset(address, 0, 4))

    def allocate(self, nbytes):
        self.kept.append(runtime.host_array(Spec(nbytes, np.uint8)))
        return self.kept[-1].ctypes.data

    def pinned_word(self):
        self.kept.append(ctypes.c_int32())
        return self.kept[-1]

    def _nothing(self, *_):
        pass

    free = new_event = record = wait = finish = hold_back = _nothing


def install(monkeypatch):
    """Makes a simulated GPU the first CUDA device."""
    monkeypatch.setattr(gpu, "nvidia_device", lambda *_: runtime.resolve_device())
    monkeypatch.setattr(gpu, "target_of", lambda _: named("gpu"))
    monkeypatch.setattr(gpu, "build_binary", lambda *args: json.dumps([args[-1].source, args[-1].options]).encode())
    monkeypatch.setattr(ptx, "gated", lambda text, _: f"gated{text}")
    simulated = gpu.Gpu(Driver())
    monkeypatch.setitem(gpu._gpus, 0, simulated)
    return simulated.driver


def claim_tensors(monkeypatch, torch):
    """Makes all of PyTorch's CPU tensors claim to be on the first CUDA device."""
    empty_strided = torch.empty_strided
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "get_device", lambda _: 0)
    monkeypatch.setattr(torch._C, "_cuda_getCurrentRawStream", lambda _: 0, raising=False)
    monkeypatch.setattr(torch, "empty_strided", lambda *args, dtype, device: empty_strided(*args, dtype=dtype))
