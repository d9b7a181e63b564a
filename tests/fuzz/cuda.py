"""Calls on CUDA arrays: PyTorch's or CuPy's, on the default stream, on a side stream or in a captured graph."""

import importlib

import numpy as np

import kgen
from kgen import dtypes, runtime

from .case import Mismatch, as_tuple
from .views import Placed

# Long enough that a kernel on another stream would overtake it.
_DELAY_CYCLES = 200_000


class CudaPlaced(Placed):
    """It lies in a PyTorch tensor. CuPy makes the views that PyTorch cannot."""

    def __init__(self, rng, values, plain, takes_cupy):
        self.torch, self.takes_cupy, self.tensor = importlib.import_module("torch"), takes_cupy, None
        super().__init__(rng, values, False, plain)
        if min(self.strides, default=0) < 0 and dtypes.is_extra_float(values.dtype):
            super().__init__(rng, values, False, True)
        self.tensor = self.torch.from_numpy(self.before).cuda()
        self.array = self._wrap(self.shape, self.dtype, self.offset, self.strides)

    def _wrap(self, shape, dtype, offset, strides):
        if self.tensor is None:
            return None
        if min(strides, default=0) < 0 or (self.takes_cupy and not dtypes.is_extra_float(dtype)):
            cupy = importlib.import_module("cupy")
            return cupy.ndarray(shape, dtype, cupy.asarray(self.tensor).data + offset, strides)
        size = dtype.itemsize
        elements = self.tensor[: len(self.tensor) // size * size].view(getattr(self.torch, dtype.name))
        return elements.as_strided(shape, [stride // size for stride in strides], offset // size)

    def read(self, name, may_change):
        self.memory = self.tensor.cpu().numpy()
        return super().read(name, may_change)


class Way:
    """One way to make a call, drawn at random."""

    def __init__(self, rng, arrays, session):
        has_extra_floats = any(dtypes.is_extra_float(array.dtype) for array in arrays)
        self.takes_cupy = rng.random() < 0.25 and not has_extra_floats
        self.has_extra_floats, self.placed = has_extra_floats, []
        self.mode = rng.choice(["default stream", "side stream", "graph"])
        session.story.append(f"on CUDA: {self.mode}")
        session.reached[f"cuda: {self.mode}"] += 1

    def place(self, rng, values, _, plain):
        # CuPy cannot make a result of every type.
        self.placed.append(CudaPlaced(rng, values, plain or self.has_extra_floats, self.takes_cupy))
        return self.placed[-1]

    def call(self, op, arguments):
        """The results, on the host."""
        torch, cupy = map(importlib.import_module, ("torch", "cupy"))
        if self.mode == "default stream":
            return tuple(map(runtime.to_host, as_tuple(op(**arguments))))
        side, saved = torch.cuda.Stream(), [placed.tensor.clone() for placed in self.placed]
        for placed in self.placed:  # The data arrive only after a delay, or after the capture.
            placed.tensor.zero_()
        torch.cuda.synchronize()
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.stream(side), cupy.cuda.ExternalStream(side.cuda_stream):
            if self.mode == "graph":
                # CuPy's pool asks the driver for memory, which only a relaxed capture allows.
                has_cupy = any(isinstance(placed.array, cupy.ndarray) for placed in self.placed)
                graph.capture_begin(capture_error_mode="relaxed" if has_cupy else "global")
            try:
                torch.cuda._sleep(_DELAY_CYCLES)
                for placed, values in zip(self.placed, saved):
                    placed.tensor.copy_(values)
                results = as_tuple(op(**arguments))
            finally:
                if self.mode == "graph":
                    graph.capture_end()
            if self.mode == "graph":
                graph.replay()
        torch.cuda.synchronize()
        return tuple(map(runtime.to_host, results))


def expect_refusal(case):
    inputs = {name: runtime.foreign.to_torch(np.array(array, order="C")).cuda() for name, array in case.inputs.items()}
    try:
        case.op(**inputs, **case.scalars)
    except (kgen.BoundsError, kgen.RaceError):
        if any(runtime.to_host(inputs[name]).tobytes() != array.tobytes() for name, array in case.inputs.items()):
            raise Mismatch("a refused call wrote to a CUDA input") from None
    else:
        raise Mismatch("an unsafe map was run on CUDA arrays")
