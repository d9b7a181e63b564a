"""Benchmarks and tunes one call of an op. Both work on copies of the arrays, so the user's stay as they are."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from rich.console import Console
from rich.progress import Progress

from kgen import dtypes, runtime
from kgen.errors import Error
from kgen.ir import Apply, Graph, numerics, walk
from kgen.jit.arguments import Arguments
from kgen.jit.bound import Bound
from kgen.runtime.cuda.gpu import gpu_of
from kgen.schedule import Plan
from kgen.tuning import Benchmark, Copies, Trial, Tuning, medians, store

_ROUNDS, _TRIAL_ROUNDS = 11, 5
# A plan has to beat the best so far by more than the noise of five rounds.
_WORTH_CHANGING = 0.98


class _Bench:
    def __init__(self, bound: Bound, arguments: Arguments) -> None:
        self.bound, self.scalars = bound, arguments.scalars
        device, views = bound.options.device, [a for a in arguments.arrays if type(a) is runtime.CudaView]
        if device is None and views:
            device = gpu_of(views[0].ordinal).compiler
        self.queue = runtime.queue_of(arguments.arrays, device)
        self.target = bound.options.target or runtime.target_of(self.queue.device)
        self.given = arguments.arrays
        self.arrays = self.resident()
        bound.check(self.scalars)
        self.layouts = bound.runner.layouts(bound.all_arrays(self.arrays), None, self.target)
        self.moved = bound.compile(self.target, self.layouts).count_bytes()
        self.copies = Copies(self.moved, self.queue)

    def resident(self) -> list[Any]:
        updated = {self.bound.graph.inputs.index(update.origin) for update in self.bound.graph.updates}
        return [
            runtime.to_device(runtime.to_host(array) if slot in updated else array, self.queue)
            for slot, array in enumerate(self.given)
        ]

    def work(self, bound: Bound) -> partial[Any]:
        return partial(bound.run, self.arrays, self.scalars, None)

    def compare(self, bounds: Sequence[Bound]) -> list[Benchmark]:
        works: dict[Any, Any] = {**dict(enumerate(map(self.work, bounds))), **self.copies.works}
        times = medians(works, self.queue.finish, _ROUNDS)
        name, device = self.bound.graph.name, runtime.target_of(self.queue.device).name
        return [Benchmark(name, device, self.moved, times[n], self.copies.fastest(times)) for n in range(len(bounds))]


def benchmark(bound: Bound, arguments: Arguments) -> Benchmark:
    return _Bench(bound, arguments).compare([bound])[0]


def tune(bound: Bound, arguments: Arguments, budget: float, progress: bool) -> Tuning:
    """Tries each kernel's plans in turn, with the best so far for the other kernels."""
    deadline = time.monotonic() + budget
    bench = _Bench(bound, arguments)
    legal: dict[str, dict[str, Plan]] = {}

    def variant(labels: Mapping[str, str]) -> Bound:
        def choose(kernel: str, plans: Sequence[Plan]) -> Plan:
            legal[kernel] = {plan.label: plan for plan in plans}
            return next((plan for plan in plans if plan.label == labels.get(kernel)), plans[0])

        return bound.with_options(replace(bound.options, choose=choose))

    default = best = variant({})
    default.compile(bench.target, bench.layouts)
    expected = bound.evaluate(bound.all_arrays(bench.given), bench.scalars)
    defaults = {kernel: next(iter(labels)) for kernel, labels in legal.items()}
    winners = dict(defaults)
    pending = [(number, kernel, label) for number, kernel in enumerate(legal) for label in legal[kernel]]
    # Only times taken side by side compare, so each is kept as a multiple of the default's, by way of the best so far.
    timed: list[tuple[int, str, str, float]] = []
    pace = 1.0
    with Progress(console=Console(stderr=True), transient=True, disable=not progress) as bar:
        for number, kernel, label in bar.track(pending, description="tuning"):
            if timed and time.monotonic() > deadline:
                break
            candidate = best if label == winners[kernel] else variant(winners | {kernel: label})
            _require_agreement(candidate, bench, expected, label)
            times = medians({b: bench.work(b) for b in (best, candidate)}, bench.queue.finish, _TRIAL_ROUNDS)
            timed.append((number, kernel, label, pace * times[candidate] / times[best]))
            if times[candidate] < _WORTH_CHANGING * times[best]:
                best, winners[kernel], pace = candidate, label, timed[-1][3]
    for kernel in dict.fromkeys(kernel for _, kernel, _, _ in timed):
        store.remember(bench.target.name, kernel, legal[kernel][winners[kernel]].choices)
    results = bench.compare([default] if best is default else [default, best])
    trials = (
        Trial(number, label, multiple * results[0].seconds, label == defaults[kernel], label == winners[kernel])
        for number, kernel, label, multiple in timed
    )
    return Tuning(results[0], results[-1], tuple(trials), len(pending) - len(timed))


def _is_exact(graph: Graph) -> bool:
    """Whether every plan must give the reference's very values."""
    tensors = graph.tensors()
    sums = any(tensor.reduction in ("add", "mul") and dtypes.is_float(tensor.dtype) for tensor in tensors)
    nodes = walk(*(expr for tensor in tensors for statement in tensor.statements for expr in statement.expressions))
    return not sums and not any(isinstance(node, Apply) and node.op in numerics.ROUTINES for node in nodes)


def _require_agreement(bound: Bound, bench: _Bench, expected: Mapping[Any, np.ndarray], label: str) -> None:
    graph, arrays = bound.graph, bench.resident() if bound.graph.updates else bench.arrays
    results = bound.runner(bound.all_arrays(arrays), None, bench.scalars)
    checked = [*zip(graph.outputs, results), *((graph.final(t), a) for t, a in zip(graph.inputs, arrays))]
    exact = _is_exact(graph) and bench.target.exact_division and bench.target.denormals
    for tensor, result in checked:
        if tensor.statements and not _agree(runtime.to_host(result), expected[tensor], exact):
            raise Error(
                f"the plan `{label}` disagrees with the reference on `{tensor.name}`; nothing was stored",
                advice="Unless the op amplifies rounding errors, this is a bug in kgen: please report the map.",
            )


def _agree(got: np.ndarray, want: np.ndarray, exact: bool) -> bool:
    if got.tobytes() == want.tobytes():
        return True
    if not dtypes.is_float(want.dtype):  # An integer may come from a float that was rounded the other way.
        return not exact and bool(np.abs(got.astype(np.float64) - want).max() <= 1)
    got, want, narrow = got.astype(np.float64), want.astype(np.float64), dtypes.is_narrow_float(want.dtype)
    tolerance = 0.0 if exact else 2e-2 if narrow else 1e-4
    scale = np.abs(want[np.isfinite(want)]).max(initial=0)
    return bool(np.allclose(got, want, rtol=tolerance, atol=tolerance * scale, equal_nan=True))
