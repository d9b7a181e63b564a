"""An op bound to the shapes, types and parameters of a call."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, TypeAlias

import numpy as np

from kgen import ir, out_of_core, reference, runtime
from kgen.compiler import compile_graph
from kgen.errors import DTypeError, NotationError
from kgen.exclusive import compiling
from kgen.frontend import Tensor, Trace
from kgen.ir import Graph
from kgen.jit.arguments import Arguments
from kgen.jit.open_trace import OpenTrace
from kgen.jit.quantized import Quantized
from kgen.jit.repairs import suggesting
from kgen.jit.self_tuning import SelfTuning, Work, may_tune_itself
from kgen.jit.sharing import Member, Sharing
from kgen.jit.symbolic import without_data
from kgen.jit.tracing import Traced, trace_call
from kgen.options import Options
from kgen.program import Layout, Program, Spec
from kgen.proof import Proof
from kgen.targets import CPU, Target
from kgen.tuning import store

#: What an op has seen vary, and the arguments of one of its calls.
Share: TypeAlias = tuple[Sharing, Arguments]
# A shape earns a build once its calls have moved this much, each call counting for at least the second amount. By
# then it has run for about as long as a build takes.
_HOT_BYTES, _CALL_BYTES = 4 << 30, 4 << 20
# So many layouts of one shape may be hot together.
_HOT_LAYOUTS = 4


def may_share(options: Options) -> bool:
    """A forced vector size or plan is a choice among a shape's own kernels."""
    return options.vec_size is None and options.choose is None


def _spec(tensor: ir.Tensor) -> Spec:
    return Spec(tensor.shape, tensor.dtype)


class Bound:
    """An op bound to the shapes, types and parameters of a call.

    It is proved when first run or lowered; the reference and the pictures need no proof.
    """

    def __init__(
        self, traced: Traced, options: Options, share: Share | None = None, specs: Sequence[Spec] | None = None
    ) -> None:
        """A graph with open sizes comes with the `specs` of this call's inputs and outputs, and has been proved."""
        #: The graph as it was traced, whose extents may be open sizes.
        self.outline, self.is_open = traced.graph, specs is not None
        self.constants, self.options = traced.constants, options
        self.form, self.quantization = traced.form, traced.quantization
        specs = specs or list(map(_spec, (*traced.graph.inputs, *traced.graph.outputs)))
        self.inputs, self.outputs = tuple(specs[: len(traced.graph.inputs)]), tuple(specs[len(traced.graph.inputs) :])
        self._is_single = self.form is Tensor and not any(self.quantization)
        self._share, self._may_share = share, share is not None
        self._member: Member | None = None
        self._moved = sum(spec.nbytes for spec in specs)
        #: The latest layouts that got open kernels, and how many calls are left until their own are worth building.
        self._warm: deque[Sequence[Layout]] = deque(maxlen=_HOT_LAYOUTS)
        self._shared_calls = 0
        self._hot: deque[Sequence[Layout]] = deque(maxlen=2 * _HOT_LAYOUTS)
        self._tuning = SelfTuning(sum(spec.nbytes for spec in self.outputs))

    @classmethod
    def of_open_trace(
        cls, trace: OpenTrace, sizes: tuple[int, ...], arguments: Arguments, options: Options, sharing: Sharing
    ) -> Bound:
        bound = cls(trace.traced, options, (sharing, without_data(arguments)), trace.specs(sizes))
        bound._member = Member(trace.family, sizes)
        return bound

    @cached_property
    def graph(self) -> Graph:
        """With this call's numbers. Where an open trace serves the call, it is made only if it is needed."""
        if not self.is_open:
            return self.outline
        assert self._share is not None
        with compiling():
            return trace_call(self._share[1], Trace(), self._share[1].snapshot()).graph

    @property
    def may_trace_again(self) -> bool:
        """Whether it has yet to join a family, for which the op may be traced with open sizes."""
        return self._may_share and self._member is None

    @property
    def is_settled(self) -> bool:
        """Whether its calls no longer count towards kernels for their own shapes."""
        return not self._warm

    @cached_property
    def proof(self) -> Proof:
        with compiling(), suggesting(self._share[1] if self._share else None):
            return Proof(self.graph)

    @cached_property
    def _may_stream(self) -> bool:
        return out_of_core.may_stream(self._moved, self.options)

    @cached_property
    def updated(self) -> list[int]:
        """The inputs that it writes to."""
        return [slot for slot, tensor in enumerate(self.outline.inputs) if self.outline.final(tensor) is not tensor]

    @cached_property
    def _hidden(self) -> list[int]:
        slots = self.outline.output_slots
        return [slot for slot in self.updated if slot not in slots]

    @cached_property
    def has_one_new_result(self) -> bool:
        return self._is_single and not self.updated and self.outline.output_slots[0] >= len(self.inputs)

    @cached_property
    def runner(self) -> runtime.Runner:
        graph, slots = self.outline, self.outline.output_slots
        fresh = [tensor for tensor, slot in zip(graph.outputs, slots) if slot >= len(graph.inputs)]
        names = [tensor.name for tensor in (*graph.inputs, *fresh)]
        # The runner learns which inputs are written from the outputs, so those that are not returned are added.
        hidden = self._hidden
        inputs, outputs = self.inputs, (*self.outputs, *(self.inputs[slot] for slot in hidden))
        device, target = self.options.device, self.options.target
        return runtime.Runner(self._program, inputs, outputs, (*slots, *hidden), names, device, target)

    def _program(self, target: Target, layouts: Sequence[Layout]) -> Program:
        if self._may_share and layouts not in self._hot and (program := self._shared(target, layouts)) is not None:
            self._warm.append(layouts)
            self._shared_calls = _HOT_BYTES // (self._moved + _CALL_BYTES) + 1
            return program
        if layouts not in self._hot:
            self._hot.append(layouts)
        return self.compile(target, layouts)

    def _shared(self, target: Target, layouts: Sequence[Layout]) -> Program | None:
        assert self._share is not None
        with compiling():
            self._member = self._member or self._share[0].join(self._share[1], self.graph)
            if self._member is None or self._has_tuned_order(target, layouts):
                return None
            return self._member.program(target, layouts)

    def _has_tuned_order(self, target: Target, layouts: Sequence[Layout]) -> bool:
        """Whether a stored plan, which may reduce in an order of its own, has to run from the first call on."""
        if not self._member or not self._member.family.keeps_order or store.chooser(target.name) is None:
            return False
        return any(launch.plan.reason.startswith(store.REASON) for launch in self.compile(target, layouts).launches)

    def specialise(self) -> None:
        """From now on it runs kernels made for its own shapes."""
        self._may_share = False
        if self._warm:
            self._heat()

    def _heat(self) -> None:
        self._hot += self._warm
        self._warm.clear()
        vars(self).pop("runner", None)

    def compile(self, target: Target, layouts: Sequence[Layout]) -> Program:
        choose = self.options.choose or store.chooser(target.name)
        if self._tuning.winners:
            choose = self._tuning.chooser(choose, self._tuning.winners)
        with compiling():
            return compile_graph(self.graph, layouts, target, replace(self.options, choose=choose))

    def _observed(self, arrays: Sequence[Any], outs: Sequence[Any] | None, scalars: Mapping[str, Any]) -> Sequence[Any]:
        """Runs a call after which the op may try another plan."""
        tuning, call = self._tuning, partial(self.runner, arrays, outs, scalars)
        # A trial waits for the device, which a call on CUDA arrays must not.
        is_cuda = runtime.CudaView in map(type, (*arrays, *(outs or ())))
        if is_cuda or not may_share(self.options) or not may_tune_itself(self.outline):
            tuning.stop()
            return call()
        queue, winners = runtime.queue_of((*arrays, *(outs or ())), self.options.device), tuning.winners

        def work_for(labels: Mapping[str, str]) -> Work:
            stored = store.chooser((self.options.target or runtime.target_of(queue.device)).name)
            rival = self.with_options(replace(self.options, choose=tuning.chooser(stored, labels), device=queue))
            return partial(rival.runner, arrays, None, scalars)

        results = tuning.observe(call, work_for, queue)
        if tuning.winners is not winners:
            self._heat()
        return results

    def with_options(self, options: Options) -> Bound:
        return Bound(Traced(self.graph, self.constants, self.form, self.quantization), options)

    def check(self, scalars: Mapping[str, Any]) -> None:
        """Raises unless the op is safe with these run-time values."""
        if not self.is_open and self.proof.deferred:
            self.proof.check(scalars)

    def lower(self, arguments: Arguments, target: Target, out: Any = None) -> Program:
        self.check(arguments.scalars)
        layouts = self.runner.layouts(self.all_arrays(arguments.arrays), self.outs(out), target)
        program = self.compile(target, layouts)
        if self._share is None or not self._may_share or layouts in self._hot:
            return program
        with compiling():
            member = self._member or self._share[0].known(self._share[1], self.graph)
            lines = member.explain(target, layouts) if member else []
        heading = "Until this shape is hot, a call runs a kernel with open sizes in place of its own, which follows."
        return replace(program, notes=(heading, *lines, *program.notes)) if lines else program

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
        if self.outline.updates:
            for slot in self.updated:
                runtime.refuse_copy(arrays[slot], self.outline.inputs[slot].name, slot not in self._hidden)
        if self._may_stream and (stream := out_of_core.plan_stream(self.graph, arrays, outs, scalars, self.options)):
            self.runner.layouts(arrays, outs, CPU)  # This refuses arrays that cannot be written.
            return stream.run(arrays, outs)
        if self._warm:
            self._shared_calls -= 1
            if self._shared_calls <= 0:
                self._heat()
        else:
            self._tuning.calls_left -= 1
        try:
            return (self.runner if self._tuning.calls_left > 0 else self._observed)(arrays, outs, scalars)
        except runtime.PositionFault:
            raise out_of_core.find_stray(self.graph, arrays, scalars, self.options) from None

    def outs(self, out: Any) -> tuple[Any, ...] | None:
        if out is None:
            return None
        if type(out) is np.ndarray and self.has_one_new_result:
            return (out,)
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
