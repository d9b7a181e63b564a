"""An op bound to the shapes, types and parameters of a call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from kgen import blocks, ir, reference, runtime
from kgen.calling.arguments import Arguments
from kgen.calling.quantized import Quantized
from kgen.calling.tracing import Traced
from kgen.compiler import compile_graph
from kgen.errors import DTypeError, NotationError
from kgen.exclusive import compiling
from kgen.frontend import Tensor
from kgen.ir import Graph
from kgen.options import Options
from kgen.program import Layout, Program, Spec
from kgen.proof import Proof
from kgen.target import CPU, Target
from kgen.tuning import store

#: Gives a size-generic program for a graph, if there should be one.
Share: TypeAlias = Callable[[Graph, Target, Sequence[Layout]], Program | None]
# A shape earns a build once its calls have moved this much, each call counting for at least the second amount.
_HOT_BYTES, _CALL_BYTES = 512 << 20, 4 << 20


def _spec(tensor: ir.Tensor) -> Spec:
    return Spec(tensor.shape, tensor.dtype)


class Bound:
    """It is proved when first run or lowered; the reference and the pictures need no proof."""

    def __init__(self, traced: Traced, options: Options, share: Share | None = None) -> None:
        self.graph, self.constants, self.options = traced.graph, traced.constants, options
        self.form, self.quantization = traced.form, traced.quantization
        self.outputs = tuple(map(_spec, self.graph.outputs))
        self._is_single = self.form is Tensor and not any(self.quantization)
        self._share = share
        #: While it may run shared kernels: how many calls are left until kernels of its own are worth building.
        moved = sum(_spec(tensor).nbytes for tensor in (*self.graph.inputs, *self.graph.outputs))
        self._shared_calls = _HOT_BYTES // (moved + _CALL_BYTES) if share else 0
        self._is_sharing = False

    @cached_property
    def proof(self) -> Proof:
        with compiling():
            return Proof(self.graph)

    @cached_property
    def _may_stream(self) -> bool:
        return blocks.may_stream(self.graph, self.options)

    @cached_property
    def _updated(self) -> list[int]:
        return [slot for slot, tensor in enumerate(self.graph.inputs) if self.graph.final(tensor) is not tensor]

    @cached_property
    def _hidden(self) -> list[int]:
        slots = self.graph.output_slots
        return [slot for slot in self._updated if slot not in slots]

    @cached_property
    def runner(self) -> runtime.Runner:
        graph, slots = self.graph, self.graph.output_slots
        fresh = [tensor for tensor, slot in zip(graph.outputs, slots) if slot >= len(graph.inputs)]
        names = [tensor.name for tensor in (*graph.inputs, *fresh)]
        # The runner learns which inputs are written from the outputs, so those that are not returned are added.
        hidden = self._hidden
        outputs = (*self.outputs, *(_spec(graph.inputs[slot]) for slot in hidden))
        inputs = tuple(map(_spec, graph.inputs))
        device, target = self.options.device, self.options.target
        return runtime.Runner(self._program, inputs, outputs, (*slots, *hidden), names, device, target)

    def _program(self, target: Target, layouts: Sequence[Layout]) -> Program:
        if self._share is not None and self._shared_calls > 0:
            with compiling():
                if (program := self._share(self.graph, target, layouts)) is not None:
                    self._is_sharing = True
                    return program
        return self.compile(target, layouts)

    def specialise(self) -> None:
        """From now on it runs kernels made for its own shapes."""
        self._share = None
        if self._is_sharing:
            self._is_sharing = False
            vars(self).pop("runner", None)

    def compile(self, target: Target, layouts: Sequence[Layout]) -> Program:
        options = replace(self.options, choose=self.options.choose or store.chooser(target.name))
        with compiling():
            return compile_graph(self.graph, layouts, target, options)

    def with_options(self, options: Options) -> Bound:
        return Bound(Traced(self.graph, self.constants, self.form, self.quantization), options)

    def check(self, scalars: Mapping[str, Any]) -> None:
        """Raises unless the op is safe with these run-time values."""
        if self.proof.deferred:
            self.proof.check(scalars)

    def lower(self, arguments: Arguments, target: Target, out: Any = None) -> Program:
        self.check(arguments.scalars)
        return self.compile(target, self.runner.layouts(self.all_arrays(arguments.arrays), self.outs(out), target))

    def all_arrays(self, arrays: Sequence[Any]) -> Sequence[Any]:
        return (*arrays, *self.constants) if self.constants else arrays

    def run(self, arrays: Sequence[Any], scalars: Mapping[str, Any], out: Any) -> Any:
        if self.constants:
            arrays = self.all_arrays(arrays)
        results = self.results(arrays, scalars, None if out is None else self.outs(out))
        return results[0] if self._is_single else self.packed(results)

    def results(self, arrays: Sequence[Any], scalars: Mapping[str, Any], outs: Sequence[Any] | None) -> Sequence[Any]:
        """Runs on `all_arrays` and `outs`, in blocks if they are too large."""
        self.check(scalars)
        if self.graph.updates:
            for slot in self._updated:
                runtime.refuse_copy(arrays[slot], self.graph.inputs[slot].name, slot not in self._hidden)
        if self._may_stream and (stream := blocks.plan_stream(self.graph, arrays, outs, scalars, self.options)):
            self.runner.layouts(arrays, outs, CPU)  # This refuses arrays that cannot be written.
            return stream.run(arrays, outs)
        if self._is_sharing:
            self._shared_calls -= 1
            if self._shared_calls <= 0:
                self.specialise()
        try:
            return self.runner(arrays, outs, scalars)
        except runtime.PositionFault:
            raise blocks.find_stray(self.graph, arrays, scalars, self.options) from None

    def outs(self, out: Any) -> tuple[Any, ...] | None:
        if out is None:
            return None
        outs = out if isinstance(out, tuple) or (isinstance(out, list) and self.form is tuple) else (out,)
        if len(outs) != len(self.outputs):
            raise NotationError(f"`{self.graph.name}` has {len(self.outputs)} outputs, but out= has {len(outs)}")
        for given, wanted in zip(outs, self.quantization or [None] * len(outs)):
            if isinstance(given, Quantized) and given.parameters != wanted:
                raise DTypeError(f"out= has the scale and zero point {given.parameters}, but the result has {wanted}")
        return (*(given.data if isinstance(given, Quantized) else given for given in outs), *[None] * len(self._hidden))

    def evaluate(self, arrays: Sequence[Any], scalars: Mapping[str, Any]) -> dict[ir.Tensor, np.ndarray]:
        host = [runtime.to_host(array) if runtime.is_device_array(array) else array for array in arrays]
        with compiling():
            return reference.evaluate(self.graph, host, scalars)

    def packed(self, results: Sequence[Any]) -> Any:
        """The results in the form in which the op returns them."""
        results = results[: len(self.outputs)]
        if self.quantization:
            results = [Quantized(r, *given) if given else r for r, given in zip(results, self.quantization)]
        return tuple(results) if self.form is tuple else results[0] if results else None
