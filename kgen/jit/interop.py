"""Calls with PyTorch tensors, CUDA arrays or Dask arrays, whose results are of the same kind."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from kgen import runtime
from kgen.errors import DeviceError, NotationError
from kgen.jit.bound import Bound
from kgen.jit.pickling import portable
from kgen.jit.quantized import Quantized
from kgen.program import Spec
from kgen.runtime import foreign


def pytorch() -> ModuleType:
    """The package that makes ops PyTorch operators. It imports PyTorch, which the user has evidently loaded."""
    return importlib.import_module("kgen.jit.pytorch")


def is_in_dynamo() -> bool:
    """Whether `torch.compile` is interpreting the caller."""
    compiler = getattr(sys.modules["torch"], "compiler", None)
    return compiler is not None and compiler.is_dynamo_compiling()


def is_among(out: Any) -> bool:
    """Whether `out=` has a tensor, a CUDA array or a Dask array."""
    if type(out) is np.ndarray or runtime.is_device_array(out):
        return False
    if isinstance(out, tuple | list):
        return any(map(is_among, out))
    return runtime.is_foreign(out.data if isinstance(out, Quantized) else out)


def run(bound: Bound, inputs: Sequence[Any], scalars: Mapping[str, Any], originals: Mapping[int, Any], out: Any) -> Any:
    """`originals` has those arrays by number. In `inputs`, a view or a `Spec` stands for each."""
    arrays, outs = bound.all_arrays(inputs), bound.outs(out)
    if Spec in map(type, inputs) or (outs is not None and any(map(foreign.is_dask, outs))):
        lazy = [a if foreign.is_torch(originals.get(n)) else originals.get(n, a) for n, a in enumerate(arrays)]
        return bound.packed(_lazy(bound, lazy, scalars, out))
    if outs is None and bound.has_one_new_result:
        (result,) = bound.results(arrays, scalars, None)
        return foreign.to_torch(result) if isinstance(result, np.ndarray) else result
    # The user's tensor behind each view, which is what comes back if the view is a result.
    tensors = {id(arrays[number]): tensor for number, tensor in originals.items()}
    if outs is not None:
        known = {id(tensor): arrays[number] for number, tensor in originals.items()}
        views = [foreign.view_for_out(given, known) for given in outs]
        tensors |= {id(view): given for view, given in zip(views, outs) if view is not given}
        outs = tuple(views)
    results = bound.results(arrays, scalars, outs)
    given = set(map(id, (*arrays, *(outs or ()))))
    return bound.packed([_returned(result, tensors, id(result) in given) for result in results])


def _returned(result: Any, tensors: Mapping[int, Any], is_given: bool) -> Any:
    if is_given or not tensors or not isinstance(result, np.ndarray):
        return tensors.get(id(result), result)
    return foreign.to_torch(result)


def _lazy(bound: Bound, arrays: Sequence[Any], scalars: Mapping[str, Any], out: Any) -> Sequence[Any]:
    from kgen.out_of_core.lazy import lazy_results  # It imports Dask, which the user has evidently loaded.

    graph = bound.graph
    if out is not None:
        raise NotationError("out= does not go with Dask arrays", advice="Use dask.array.store() on the result.")
    if graph.updates:
        raise NotationError(
            f"`{graph.name}` updates `{graph.updates[0].name}` in place, which a lazy call on Dask arrays cannot do",
            advice="Write to a new tensor, or pass a NumPy array or memory map.",
        )
    if any(runtime.is_device_array(array) or runtime.is_cuda_array(array) for array in arrays):
        raise DeviceError("device arrays cannot be sent to Dask's workers", advice="Copy them to the host.")
    bound.check(scalars)
    return lazy_results(graph, arrays, scalars, portable(bound.options))
