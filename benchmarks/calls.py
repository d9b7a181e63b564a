"""The `calls` suite: a warm call on small arrays through each interface, beside a bare pyopencl launch.

Run it as `python -m benchmarks.calls`.
"""

from __future__ import annotations

import importlib.util
import itertools
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np
import pyopencl as cl

import kgen
from kgen import ops, runtime
from kgen.tuning import medians

SIDE = 64
ROUNDS = 200
#: More calls than make a small shape hot, so that no build falls into the timing.
WARM_UP = 1500
_BARE = """
kernel void bare(global const float16 *a, global float16 *b) {
    for (int i = 0; i < COUNT; i++) b[get_global_id(0) * COUNT + i] = a[get_global_id(0) * COUNT + i];
}"""


class Interface(NamedTuple):
    call: Callable[[], Any]
    expected: np.ndarray


def bare_launch(queue: cl.CommandQueue) -> Callable[[], Any]:
    """A copy of as many bytes between buffers that exist, with its wait. On a CPU it is one work-item."""
    source, target = (cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 4 * SIDE * SIDE) for _ in range(2))
    vectors = SIDE * SIDE // 16
    items = 1 if runtime.target_of(queue.device).kind == "cpu" else vectors
    kernel = cl.Kernel(cl.Program(queue.context, _BARE).build(f"-w -DCOUNT={vectors // items}"), "bare")
    return lambda: kernel(queue, (items,), None, source, target).wait()


def interfaces() -> dict[str, Interface]:
    """Each call has ended when it returns."""
    wide = np.random.default_rng(0).standard_normal((2 * SIDE, 2 * SIDE), np.float32)
    view = wide[3 : 3 + SIDE, 5 : 5 + SIDE]
    x, out = view.copy(), np.empty_like(view)
    resident = kgen.to_device(x)
    transpose, scale = kgen.op("out[x, y] = in[y, x]", name="turn"), kgen.op(lambda x, gain: x * gain)
    # Each call has a new scalar. All are a half once they are rounded to 32 bits.
    gains = itertools.count(0.5, 1e-15)
    with tempfile.TemporaryDirectory() as folder:
        transpose.export(folder, "HxW:float32")
        loaded = kgen.load(Path(folder, "turn.json"))

    def on_device() -> Any:
        result = transpose(resident)
        resident.queue.finish()
        return result

    found = {
        "NumPy": Interface(lambda: transpose(x), x.T),
        "out=": Interface(lambda: transpose(x, out=out), x.T),
        "a view": Interface(lambda: transpose(view), x.T),
        "a scalar": Interface(lambda: scale(x, next(gains)), x / 2),
        "kgen.ops parameters": Interface(lambda: ops.transpose(x, (1, 0)), x.T),
        "device arrays": Interface(on_device, x.T),
        "kgen.load": Interface(lambda: loaded(x), x.T),
    }
    if importlib.util.find_spec("torch"):
        tensor = importlib.import_module("torch").tensor(x)
        found["PyTorch"] = Interface(lambda: transpose(tensor), x.T)
    return found


def check(interface: Interface) -> None:
    result = interface.call()
    np.testing.assert_array_equal(result.get() if runtime.is_device_array(result) else result, interface.expected)


def cuda_host_times() -> dict[str, float]:
    """The host's time for a call on a small CUDA tensor, which is not waited for."""
    torch = importlib.import_module("torch")
    x = torch.randn(SIDE, SIDE, device="cuda")
    out, scale = torch.empty_like(x), kgen.op(lambda x, gain: x * gain)
    transpose, compiled = kgen.op("out[x, y] = in[y, x]"), torch.compile(lambda x: x.T.contiguous())
    variable = x.clone().requires_grad_()
    works = {
        "a CUDA tensor": lambda: transpose(x),
        "a CUDA tensor, out=": lambda: transpose(x, out=out),
        "a CUDA tensor, a scalar": lambda: scale(x, 0.5),
        "a CUDA tensor, kgen.ops parameters": lambda: ops.transpose(x, (1, 0)),
        "PyTorch": lambda: x.T.contiguous(),
        "torch.compile": lambda: compiled(x),
        "forward and backward": lambda: torch.autograd.grad(transpose(variable), variable, x),
        "forward and backward, PyTorch": lambda: torch.autograd.grad(variable.T.contiguous(), variable, x),
        "forward and backward, torch.compile": lambda: torch.autograd.grad(compiled(variable), variable, x),
    }
    for work in list(works.values()) * WARM_UP:
        work()
    torch.testing.assert_close(transpose(x), x.T, rtol=0, atol=0)
    return medians(works, lambda: None, ROUNDS)


@click.command()
def main() -> None:
    """Prints the time of each call, and its ratio to the bare launch."""
    queue, cases = runtime.default_queue(), interfaces()
    click.echo(runtime.target_of(queue.device).name)
    for interface in cases.values():
        for _ in range(WARM_UP):
            interface.call()
        check(interface)
    works = {name: interface.call for name, interface in cases.items()}
    times = medians({"bare": bare_launch(queue), **works}, lambda: None, ROUNDS)
    ratios = {name: times[name] / times["bare"] for name in cases}
    click.echo(f"{times['bare'] * 1e6:6.1f} us         a bare launch and wait")
    for name, ratio in ratios.items():
        click.echo(f"{times[name] * 1e6:6.1f} us {ratio:5.1f}x  {name}")
    click.echo(f"geometric mean {statistics.geometric_mean(ratios.values()):.1f}x, worst {max(ratios.values()):.1f}x")
    if importlib.util.find_spec("torch") and importlib.import_module("torch").cuda.is_available():
        for name, seconds in cuda_host_times().items():
            click.echo(f"{seconds * 1e6:6.1f} us of the host's time: {name}")


if __name__ == "__main__":
    main()
