"""Runs one case under random options, plans and memory layouts, and compares it with the reference."""

import importlib
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from unittest import mock

import numpy as np

import kgen
from kgen import runtime
from kgen.lowering import atomics, buckets, dependent_reductions, owners, scans, siblings
from kgen.runtime.properties import runs_cpu_plans
from kgen.schedule import irregular
from kgen.schedule.gpu import candidates as gpu
from kgen.targets import Target, named

from . import cuda, simulator
from .case import Mismatch, as_tuple, compare
from .views import Placed, fetch

_splitting = importlib.import_module("kgen.lowering.reduction_splitting")
# Sizes below which a kernel kind is legal but does not pay. Lowered, they let small cases reach it.
_THRESHOLDS = [
    (_splitting, "_SMALL_WORK", 64),
    (atomics, "_SHORTEST", 2),
    (atomics, "_SHORTEST_DIRECT", 2),
    (_splitting, "_CACHED_BYTES", 0),
    (gpu, "_SHORTEST_PEELED_ROW", 4),
    (scans, "_SMALL_WORK", 64),
    (scans, "_PARTS", {"cpu": (32, 4, 2), "gpu": (128, 16, 16)}),
    (irregular, "_FAR_TABLE_BYTES", 0),
    (irregular, "_LEAST_ROWS", 1),
    (buckets, "_FEWEST_TERMS", 1),
    (buckets, "_NARROWEST_ROW", 1),
    (buckets, "_FEWEST_PER_ROW", 1),
    (buckets, "_SMALL_TARGET", 16),
    (owners, "_SHORTEST", 8),
    (dependent_reductions, "_SMALL_WORK", 64),
    (dependent_reductions, "_SHORTEST_RUN", 8),
    (dependent_reductions, "_LONGEST_RUN", 96),
    (dependent_reductions, "_PART", 64),
    (dependent_reductions, "_PERSISTENT_ROW", 128),
]
# For each of these passes, something that it calls only once it has chosen to apply.
_PASSES = {
    "buckets": (buckets, "at_point"),
    "owners": (owners, "at_point"),
    "siblings": (siblings, "Substitute"),
    "dependent reductions": (dependent_reductions, "Parts"),
}
_FIELDS = (
    "nontemporal",
    "prefetch",
    "persistent",
    "bins",
    "halo",
    "carry",
    "transpose",
    "has_fixup",
    "unrolled",
    "touch_bytes",
    "gather",
    "striped",
)


def features(plan):
    """What a plan has, beside its shape and its tail."""
    found = {name: getattr(plan, name, None) for name in _FIELDS} | {"threads": "team" in plan.choices}
    if turn := found["transpose"]:
        found |= {"spare columns": turn.loaded > turn.columns, "spare rows": turn.stored > turn.rows}
    return [name for name, has in found.items() if has]


@dataclass
class Session:
    #: How many of a case's legal plans to run; 0 for all.
    plans: int = 2
    most_points: int = 400_000
    #: Stop at the source: nothing is built or run.
    lower_only: bool = False
    #: Every call is on CUDA arrays.
    cuda: bool = False
    #: Every target is a GPU, and the thresholds are always lowered.
    as_large_gpu: bool = False
    reached: Counter = field(default_factory=Counter)
    #: What the current case is and how it was last run.
    story: list = field(default_factory=list)


def _target(rng, session):
    """A random one of those that the device takes."""
    target = _any_gpu(rng) if session.as_large_gpu else _any_target(rng)
    if session.lower_only or target is None:
        return target
    device = runtime.resolve_device()
    if named(target).kind == "cpu" and not runs_cpu_plans(device):
        return None
    if not isinstance(target, Target):
        return target
    own = runtime.target_of(device)
    return replace(target, float64=own.float64, driver=own.driver, long_atomics=own.long_atomics)


def _any_target(rng):
    draw = rng.random()
    if draw < 0.5:
        return None if draw < 0.2 else "cpu" if draw < 0.3 else "gpu"
    units, local = rng.choice([1, 1, 2, 5, 16, 132]), rng.choice([1 << 10, 4 << 10, 16 << 10, 32 << 10])
    if draw < 0.72:
        return Target("fuzz", "cpu", units, 1, local, rng.choice([16, 32, 64]))
    group = rng.choice([1, 8, 32, 64, 96, 256, 256])
    return Target("fuzz", "gpu", units, group, local, 16, fast_local=rng.random() < 0.9)


def _any_gpu(rng):
    units, group = rng.choice([1, 2, 16, 132]), rng.choice([8, 32, 64, 256])
    return rng.choice(["gpu", *[Target("fuzz", "gpu", units, group, 16 << 10, 16)] * 3])


class _Chooser:
    """Takes each kernel's plan with a given number. With `rare`, the plans of the least usual form come first."""

    def __init__(self, session, number, rare):
        self.session, self.number, self.rare, self.most = session, number, rare, 1

    def __call__(self, key, plans):
        self.most = max(self.most, len(plans))
        if self.rare:
            forms = [(plan.kind, plan.tail == "peel", *features(plan)) for plan in plans]
            plans = [plan for _, plan in sorted(zip(forms, plans), key=lambda pair: forms.count(pair[0]))]
        plan = plans[self.number % len(plans)]
        self.session.story.append(f"  plan: {plan.label}")
        self.session.reached.update(f"plan: {name}" for name in (f"{plan.kind}, {plan.tail}", *features(plan)))
        return plan


@contextmanager
def lowered_thresholds(session, lower):
    """Lowers them if asked, and in any case counts a GPU's passes and the ways in which reductions are spread."""
    with ExitStack() as patches:
        watch = mock.patch.object(_splitting, "_partial_results", wraps=_splitting._partial_results)
        spreading = patches.enter_context(watch)
        passes = {
            name: patches.enter_context(mock.patch.object(*place, wraps=getattr(*place)))
            for name, place in _PASSES.items()
        }
        for module, name, value in _THRESHOLDS * (lower or session.as_large_gpu):
            patches.enter_context(mock.patch.object(module, name, value))
        yield
    ways = (way for call in spreading.call_args_list for way in call.args if isinstance(way, str))
    session.reached.update(f"split: {way}" for way in ways)
    session.reached.update(f"pass: {name}" for name, watched in passes.items() if watched.called)


def introduce(case, session):
    shapes = ", ".join(f"{name}: {array.dtype}{list(array.shape)}" for name, array in case.inputs.items())
    session.story += [case.description, f"inputs: {shapes}; scalars: {case.scalars}"]


def run(rng, case, session):
    introduce(case, session)
    try:
        wanted = as_tuple(case.op.reference(**case.inputs, **case.scalars))
    except (kgen.BoundsError, kgen.RaceError):
        _expect_refusal(case, session)
        return
    for got, expected in zip(wanted, case.expected or ()):
        compare(case, got, expected, "the reference against NumPy")

    try:
        case.op.bind(**case.inputs, **case.scalars)[0].check(case.scalars)
    except kgen.BoundsError as error:
        if not error.headline.startswith("cannot prove"):
            raise
        session.reached["not quasi-affine, and refused"] += 1
        return

    options = {"target": _target(rng, session), "vec_size": rng.choice([None] * 14 + [1, 2, 3, 4, 8, 16])}
    if session.lower_only:
        options["target"] = options["target"] or "cpu"
    session.story.append(f"options: {options}")
    layout, rare, numbers = rng.getrandbits(32), rng.random() < 0.5, None
    with lowered_thresholds(session, rng.random() < 0.4):
        while numbers is None or numbers:
            chooser = _Chooser(session, numbers.pop() if numbers else 0, rare)
            op = case.op.with_options(**options, choose=chooser)
            run_once(type(rng)(layout), case, op, wanted, session)
            if not session.lower_only and rng.random() < 0.3:  # A warm op, on the same layout or another.
                run_once(type(rng)(layout + rng.randint(0, 1)), case, op, wanted, session)
            session.reached["runs"] += 1
            if numbers is None:
                others = range(1, chooser.most)
                numbers = rng.sample(others, min(session.plans or chooser.most, chooser.most) - 1)


def _expect_refusal(case, session):
    session.reached["unsafe, and refused"] += 1
    if session.lower_only:
        return
    if session.cuda and case.inputs:
        cuda.expect_refusal(case)
    inputs = {name: array.copy() for name, array in case.inputs.items()}
    try:
        # Bad positions may meet in the table of their check, and in results that are then dropped.
        with simulator.watched(tolerated=r"Write-write data race at global|Oclgrind: \d+ errors generated"):
            case.op(**inputs, **case.scalars)
    except (kgen.BoundsError, kgen.RaceError):
        if any(inputs[name].tobytes() != array.tobytes() for name, array in case.inputs.items()):
            raise Mismatch("a refused call wrote to an input") from None
    else:
        raise Mismatch("an unsafe map was run")


def run_once(rng, case, op, wanted, session, plain=False):
    """Calls `op` with the case's arrays somewhere awkward, and checks the results and all memory around them."""
    on_device, plain = rng.random() < 0.5 and not session.lower_only, rng.random() < 0.5 or plain
    way = cuda.Way(rng, [*case.inputs.values(), *wanted], session) if session.cuda and case.inputs else None
    place = way.place if way else Placed
    inputs = {name: place(rng, array, on_device, plain or rng.random() < 0.3) for name, array in case.inputs.items()}
    arguments = {name: placed.array for name, placed in inputs.items()} | case.scalars
    outs, shared = [], None
    if not case.updated and rng.random() < 0.7:
        noise = (np.full(like.nbytes, 1, np.uint8).view(like.dtype).reshape(like.shape) for like in wanted)
        outs = [place(rng, values, on_device, plain or rng.random() < 0.5) for values in noise]
        arguments["out"] = tuple(placed.array for placed in outs)
        if len(outs) == 1 and inputs and rng.random() < 0.15:
            name = rng.choice(list(inputs))
            if (over := inputs[name].overlapping(rng, wanted[0])) is not None:
                outs, shared, arguments["out"] = [], name, (over,)
                session.reached["out= over an input"] += 1
    places = [f"{name}: {placed}" for name, placed in (*inputs.items(), *enumerate(outs))]
    session.story.append(f"run with {'; '.join(places)}" + f"; out= lies over {shared}" * bool(shared))
    if session.lower_only:
        op.lower(**arguments).explain()
        return
    results = way.call(op, arguments) if way else as_tuple(op(**arguments))
    for number, (got, expected) in enumerate(zip(results, wanted, strict=True)):
        compare(case, fetch(got), expected, f"output {number}")
    for number, placed in enumerate(outs):
        compare(case, placed.read(f"output {number}", True), wanted[number], f"out= {number}")
    for name, placed in inputs.items():
        if name != shared:
            placed.read(name, name in case.updated)
