"""Forward with backward, beside PyTorch and `torch.compile`: `python -m benchmarks.training`.

The tensors are CUDA's if kgen's device is a GPU.
"""

from __future__ import annotations

import json
import re
from functools import partial
from pathlib import Path
from statistics import geometric_mean

import click
import torch
from torch.nn import functional

from benchmarks import models_suite
from benchmarks.case import Case, fixed
from benchmarks.models_suite import activations, case
from benchmarks.report import lead
from benchmarks.speed import ROUNDS, SETTLE_SECONDS, as_tuple
from benchmarks.suites import LEAST_BYTES
from kgen import ops, runtime
from kgen.tuning import medians

PLANES, SMALL_PLANES = activations((2, 64, 224, 224), "float32"), activations((2, 64, 112, 112), "float32")
BORDER = ((0, 0), (0, 0), (3, 3), (3, 3))
#: Of the norm of a gradient. The peers add float16 in float16 in places, and kgen in float32.
TOLERANCE = {torch.float16: 2e-2, torch.float32: 1e-3}


def layer(name, given, op, function, *args, **kwargs) -> Case:
    return case(name, [given], op, lambda _, x: function(x, *args, **kwargs))


def is_differentiable(model: Case) -> bool:
    """Whether it takes floats, and returns only floats."""
    specs = [given.spec(1) for given in model.inputs]
    results = model.op.bind(*specs)[0].outputs
    return any(spec.dtype.kind == "f" for spec in specs) and all(spec.dtype.kind == "f" for spec in results)


CASES = [
    *filter(is_differentiable, models_suite.CASES),
    layer("zero padding", PLANES, fixed(ops.pad, BORDER), functional.pad, [3] * 4),
    layer("edge padding", PLANES, fixed(ops.pad, BORDER, "edge"), functional.pad, [3] * 4, "replicate"),
    layer("mirrored padding", PLANES, fixed(ops.pad, BORDER, "reflect"), functional.pad, [3] * 4, "reflect"),
    layer("nearest upsampling", SMALL_PLANES, ops.upsample, functional.interpolate, None, 2),
    layer(
        "bilinear upsampling",
        SMALL_PLANES,
        fixed(ops.resize, None, 2, "bilinear"),
        functional.interpolate,
        None,
        2,
        "bilinear",
    ),
    layer("max pooling 2x2", PLANES, fixed(ops.max_pool2d, 2), functional.max_pool2d, 2),
    layer("max pooling 3x3, stride 2", PLANES, fixed(ops.max_pool2d, 3, 2, 1), functional.max_pool2d, 3, 2, 1),
    layer("average pooling 2x2", PLANES, fixed(ops.avg_pool2d, 2), functional.avg_pool2d, 2),
    layer("average pooling 3x3, stride 2", PLANES, fixed(ops.avg_pool2d, 3, 2, 1), functional.avg_pool2d, 3, 2, 1),
]


def step(function, tensors, grads):
    """The gradient by each float input."""
    return torch.autograd.grad(as_tuple(function(*tensors)), [t for t in tensors if t.requires_grad], grads)


def check(name: str, ours, theirs) -> None:
    """kgen's gradients agree with PyTorch's, and have the same bits on a second run."""
    for first, second, wanted in zip(ours(), ours(), theirs(), strict=True):
        if not torch.equal(first, second):
            raise click.ClickException(f"{name}: kgen's gradient differs between two runs")
        if not (first.float() - wanted).norm() <= TOLERANCE[first.dtype] * wanted.float().norm():
            raise click.ClickException(f"{name}: kgen's gradient differs from PyTorch's")


def measure(model: Case, kind: str, skip: tuple[str, ...], is_timed: bool) -> dict:
    arrays = (given.array(model.factor(LEAST_BYTES[kind] if is_timed else 1)) for given in model.inputs)
    device, wait = ("cuda", torch.cuda.synchronize) if kind == "gpu" else ("cpu", lambda: None)
    tensors = [torch.from_numpy(array).to(device).requires_grad_(array.dtype.kind == "f") for array in arrays]
    eager = partial(model.torch_peer, torch)
    torch.manual_seed(0)
    grads = [torch.randn_like(result) for result in as_tuple(eager(*tensors))]
    torch.compiler.reset()
    functions = {"kgen": model.op, "PyTorch": eager, "torch.compile": torch.compile(eager, dynamic=False)}
    works = {name: partial(step, function, tensors, grads) for name, function in functions.items()}
    check(model.name, works["kgen"], works["PyTorch"])
    if not is_timed:
        return {"name": model.name, "peers": {}}
    works = {name: work for name, work in works.items() if name not in skip}
    times = medians(works, wait, ROUNDS, SETTLE_SECONDS[kind])
    return {"name": model.name, "as peers": times.pop("kgen"), "peers": times}


@click.command()
@click.option("--only", default="", help="Run the cases whose names match this regular expression.")
@click.option("--skip", multiple=True, type=click.Choice(["PyTorch", "torch.compile"]), help="Leave out a peer.")
@click.option("--check-only", is_flag=True, help="Check the gradients at each case's least size, and time nothing.")
@click.option("--save", type=click.Path(path_type=Path), help="Write the timings here.")
def main(only: str, skip: tuple[str, ...], check_only: bool, save: Path | None) -> None:
    target = runtime.target_of(runtime.default_queue().device)
    click.echo(target.name)
    measured: list[dict] = []
    for model in (model for model in CASES if re.search(only, model.name)):
        measured.append(found := measure(model, target.kind, skip, not check_only))
        leads = "".join(f"  {lead(found, peer):5.2f}x {peer}" for peer in found["peers"])
        click.echo(f"{model.name:38}" + ("agrees" if check_only else f"{found['as peers'] * 1e3:8.2f} ms{leads}"))
        if save:
            save.write_text(json.dumps({"device": target.name, "cases": measured}, indent=1) + "\n")
    for peer in measured[0]["peers"] if measured else ():
        leads = [lead(found, peer) for found in measured]
        click.echo(f"{geometric_mean(leads):.2f}x {peer} in the geometric mean, worst {min(leads):.2f}x")


if __name__ == "__main__":
    main()
