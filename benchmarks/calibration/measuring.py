"""Builds the plans of random maps in many processes, and then times them in one."""

from __future__ import annotations

import contextlib
import itertools
import multiprocessing
import random
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

import kgen
from benchmarks.calibration import models
from benchmarks.calibration.maps import MOST_GROWTH, Map, draw
from benchmarks.calibration.records import Record
from kgen import runtime
from kgen.codegen.render import render
from kgen.program import Launch, Program, Spec
from kgen.runtime.arrays import device_array
from kgen.runtime.executable import prepare
from kgen.runtime.kernels import kernel_for
from kgen.runtime.queues import state_for
from kgen.schedule import AccessAnalysis, Choices, Plan, legal_plans
from kgen.targets import Target
from kgen.targets.quirks import Driver
from kgen.tuning import medians

# Plans for each map: the cheapest, those that win under random weights, and in all.
_CHEAPEST, _UPSETS, _PLANS = 4, 3, 9
# A CPU's speed drifts, as it shares its memory with other programs.
_ROUNDS = {"cpu": 11, "gpu": 3}
# `medians` takes about this long for each round of a plan, or else as long as this many copies.
_ROUND_SECONDS, _ROUND_COPIES = 0.005, 5
# The share of the time that is kept for stopping the processes, and for plans that are slower than that.
_SPARE = 0.05
# A byte that makes ordinary numbers of every type.
_FILL = np.uint8(0x3C)


class Built(NamedTuple):
    """The kernels of one map, which are in the disk cache."""

    map: Map
    out: Spec
    moved: int
    launches: list[tuple[Choices, Launch]]

    def program(self, launch: Launch) -> Program:
        return Program(launch.name, (self.map.spec,), (self.out,), (1,), (), (launch,))


def candidates(analysis: AccessAnalysis, rng: random.Random) -> list[Plan]:
    """The cheapest plans, those that other weights would choose, and random others that the planner lists.

    The second kind shows a fit what each term guards against.
    """
    listed, weights = list(legal_plans(analysis)), models.weights_of(analysis.target)
    upsets = [
        models.chosen(analysis, {k: v * rng.lognormvariate(0, 1) * (rng.random() < 0.7) for k, v in weights.items()})
        for _ in range(_UPSETS)
    ]
    plans = (*listed[:_CHEAPEST], *upsets, *rng.sample(listed, len(listed)))
    return list({plan.label: plan for plan in plans}.values())[:_PLANS]


def build(target: Target, seed: int, moved: int, number: int) -> Built | str:
    """A map's kernels, or why it is left out."""
    drawn, session = draw(seed, number, moved), state_for(None).session
    try:
        program, analysis = drawn.lower(target)
        if len(program.launches) > 1:
            return f"{drawn} has several kernels"
        built = Built(drawn, program.outputs[0], program.count_bytes(), [])
        for plan in candidates(analysis, random.Random(f"{seed} {number}")):
            launch = replace(render(program.name, analysis, plan, {}), plan=None, nest=None, explanation="")
            if session.target.driver is Driver.POCL:  # It does most of its compiling at the first launch.
                _bench(target, moved).work(built.program(launch))
            else:
                prepare(partial(kernel_for, session), lambda *_, own=launch: built.program(own), target, ())
            built.launches.append((plan.choices, launch))
    except Exception as error:  # One map's fault should not cost the timings of the rest.
        return f"{drawn}: {error!r}"
    return built


class Bench:
    """Two buffers on the device that all maps share, and a copy between them."""

    def __init__(self, target: Target, moved: int) -> None:
        self.target, self.state, self.moved = target, state_for(None), moved
        self.wait = self.state.queue.finish
        self.buffers = [self.state.pool.allocate(MOST_GROWTH * moved) for _ in range(2)]
        for buffer in self.buffers:
            cl.enqueue_fill_buffer(self.state.queue, buffer, _FILL, 0, MOST_GROWTH * moved)
        self.copy = self.work(kgen.op("out[i] = in[i]").lower(Spec(moved // 8, "uint32"), target=target))

    def work(self, program: Program) -> Callable[[], object]:
        """A call of a program, which has been made once."""
        specs = (*program.inputs, *program.outputs)
        source, out = (device_array(self.state, spec, buffer) for spec, buffer in zip(specs, self.buffers))
        work = partial(runtime.program_runner(program, target=self.target), [source], [out], {})
        work()
        self.wait()
        return work

    def record(self, built: Built, works: list[Callable[[], object]]) -> Record:
        *times, copy = medians(dict(enumerate((*works, self.copy))), self.wait, _ROUNDS[self.target.kind]).values()
        plans = [(choices, _rounded(seconds)) for (choices, _), seconds in zip(built.launches, times)]
        return Record(built.map, _rounded(copy * built.moved / self.moved), plans)


_bench = cache(Bench)


def _rounded(seconds: float) -> float:
    return float(f"{seconds:.4g}")


def measure(
    target: Target, maps: int, deadline: float, moved: int, seed: int, jobs: int, log: Callable[[str], Any]
) -> Iterator[Record]:
    """Building stops in time for what was built to be timed by the deadline, which is on the monotonic clock."""
    start, ready, loads = time.monotonic(), [], [0.0]
    needed = _SPARE * (deadline - start)
    bench = Bench(target, moved)
    copy = medians({0: bench.copy}, bench.wait, _ROUNDS[target.kind])[0]
    each = _ROUNDS[target.kind] * max(_ROUND_SECONDS, _ROUND_COPIES * copy)
    with multiprocessing.get_context("spawn").Pool(jobs) as pool, contextlib.suppress(multiprocessing.TimeoutError):
        results = pool.imap_unordered(partial(build, target, seed, moved), range(maps))
        while len(ready) < maps and (left := deadline - needed - max(loads) - time.monotonic()) > 0:
            if isinstance(built := results.next(left), str):
                log(f"left out: {built}")
                maps -= 1
                continue
            begun = time.monotonic()
            ready.append((built, [bench.work(built.program(launch)) for _, launch in built.launches]))
            loads.append(time.monotonic() - begun)
            needed += each * (len(built.launches) + 1)
    plans, hits = sum(len(works) for _, works in ready), runtime.cache_info().disk_hits
    log(f"built {plans} plans of {len(ready)} maps in {time.monotonic() - start:.0f} s")
    log(f"this process spent {sum(loads):.0f} s of that loading them, {hits} from the disk cache")
    for built, works in itertools.takewhile(lambda _: time.monotonic() < deadline, ready):
        yield bench.record(built, works)
