"""The other libraries, each given the same arrays in the form that its own users would hold them."""

from __future__ import annotations

import importlib
import importlib.util
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from benchmarks.case import Case

NAMES = {"cpu": ("NumPy", "PyTorch", "torch.compile"), "gpu": ("CuPy", "PyTorch", "torch.compile")}
DETERMINISTIC = "deterministic PyTorch"
_MODULES = {"NumPy": "numpy", "CuPy": "cupy", "PyTorch": "torch", "torch.compile": "torch"}


@dataclass(frozen=True)
class Peer:
    run: Callable[[], Any]
    wait: Callable[[], Any]
    to_numpy: Callable[[Any], np.ndarray]
    #: PyTorch's tensors.
    inputs: Sequence[Any] = ()


def is_installed(name: str) -> bool:
    return importlib.util.find_spec(_MODULES[name]) is not None


def prepare(names: list[str], kind: str, case: Case, arrays: list[np.ndarray]) -> dict[str, Peer]:
    peers = {}
    tensors = None
    for name in names:
        if case.array_peer is None and _MODULES[name] != "torch":
            continue
        module = importlib.import_module(_MODULES[name])
        if name == "NumPy":
            peers[name] = Peer(partial(case.array_peer, np, *arrays), lambda: None, np.asarray)
        elif name == "CuPy":
            run = partial(case.array_peer, module, *map(module.asarray, arrays))
            peers[name] = Peer(run, module.cuda.runtime.deviceSynchronize, module.asnumpy)
        else:
            tensors = tensors or [module.from_numpy(a).to("cuda" if kind == "gpu" else "cpu") for a in arrays]
            function = partial(case.torch_peer, module)
            if name == "torch.compile":
                module.compiler.reset()
                function = module.compile(function, dynamic=False, fullgraph=False)
            wait = module.cuda.synchronize if kind == "gpu" else lambda: None
            peers[name] = Peer(partial(function, *tensors), wait, lambda tensor: tensor.cpu().numpy(), tensors)
    if case.scatters_floats and kind == "gpu" and (eager := peers.get("PyTorch")):
        peers[DETERMINISTIC] = replace(eager, run=partial(_deterministically, eager.run))
    return peers


def _deterministically(run: Callable[[], Any]) -> Any:
    torch = importlib.import_module("torch")
    torch.use_deterministic_algorithms(True)
    try:
        return run()
    finally:
        torch.use_deterministic_algorithms(False)
