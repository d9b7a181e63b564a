"""Kernels with open sizes: one op is called with a series of sizes, and then on both sides of its variants' guards.

Each call has to do what the first call of a fresh copy of the op does, which runs the shape's own kernel.
"""

import copy
import math
import random
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from unittest import mock

import numpy as np

import kgen
from kgen import compiler, runtime
from kgen.bind import guards
from kgen.codegen.c import code
from kgen.lowering import inlining, remainders
from kgen.schedule import planner
from kgen.schedule.cpu import streams
from kgen.variants import Variant, classes

from . import running
from .case import Mismatch, as_tuple, compare
from .views import Placed, fetch

# With these, small calls are planned as large ones are.
_AS_LARGE = [
    (classes, "_LARGE_BYTES", {"cpu": 0, "gpu": 0}),
    (streams, "_NONTEMPORAL_BYTES", 0),
    (remainders, "_FEW_POINTS", 64),
    (inlining, "_SMALL_WORK", 64),
]
# The op's own Python may fail too, as on a division by an extent of 0.
_REFUSALS = (kgen.Error, ZeroDivisionError, IndexError)
_MOST_VARIANTS, _MOST_OWN_KERNELS = 4, 5


def _rare_plans(seed):
    """A planner that takes the legal plans in a random order, with each form as likely as any other."""

    def legal_plans(analysis):
        rng, plans = random.Random(seed), list(planner.candidate_plans(analysis))
        forms = [(plan.kind, plan.tail, *running.features(plan)) for plan in plans]
        order = sorted(zip(forms, plans), key=lambda pair: rng.expovariate(1 / forms.count(pair[0])))
        return (plan for _, plan in order if guards.assume(plan.requirement))

    return legal_plans


@contextmanager
def _varied_compiler(rng, session, may_force):
    patches = _AS_LARGE * (rng.random() < 0.5) + [(code, "_LARGEST_NARROW", 0)] * (rng.random() < 0.15)
    patches += [(compiler, "legal_plans", _rare_plans(rng.random()))] * (rng.random() < 0.6 and may_force)
    lower = rng.random() < 0.5
    session.story.append(f"changed: {[name for _, name, _ in patches]}; lowered thresholds: {lower}")
    with ExitStack() as stack, running.lowered_thresholds(session, lower):
        for module, name, value in patches:
            stack.enter_context(mock.patch.object(module, name, value))
        yield


class _Caller:
    """Calls the op of a series, with arrays that lie the same way round each time."""

    def __init__(self, rng, drawn, session):
        self.rng, self.series, self.session = rng, drawn, session
        self.op = drawn.op.with_options(target=running._target(rng, session))
        self.target = self.op.options.target or runtime.target_of(runtime.resolve_device())
        self.seed, self.on_device, self.plain = rng.getrandbits(32), rng.random() < 0.5, rng.random() < 0.6
        self.has_out, self.own_kernels = rng.random() < 0.6, 0
        #: The numbers of the call that each variant was made for.
        self.variants = {}
        session.story.append(f"target: {self.target}")

    def _placed(self, case, numbers, outputs, on_device):
        rng, gap = random.Random(self.seed), max(numbers["gap"], 0)
        arrays = dict(case.inputs)
        if self.has_out and not case.updated:
            arrays |= {number: np.ones(spec.shape, spec.dtype) for number, spec in enumerate(outputs)}
        placed = {name: Placed(rng, array, on_device, self.plain, gap) for name, array in arrays.items()}
        out = tuple(each.array for name, each in placed.items() if name not in case.inputs)
        return placed, {name: placed[name].array for name in case.inputs} | case.scalars, out or None

    def _points(self, case, op):
        """How many points the largest tensor or statement has."""
        tensors = op.bind(**case.inputs, **case.scalars)[0].graph.tensors()
        boxes = [t.shape for t in tensors] + [s.extents.values() for t in tensors for s in t.statements]
        return max(map(math.prod, boxes))

    def _is_affordable(self, numbers):
        extents = (max(n, 1) for name, n in numbers.items() if name.startswith("n"))
        return math.prod(extents) <= 4 * max(self.session.most_points, 64) or numbers == self.series.first

    def variant_for(self, numbers):
        """The variant that would serve a call. Nothing is compiled or run."""
        if not self._is_affordable(numbers):
            return None
        case = self.series.case(numbers)
        try:
            bound, arguments = self.op.bind(**case.inputs, **case.scalars)
        except _REFUSALS:
            return None
        member = bound._member or self.op._bindings._sharing.known(arguments, bound.graph)
        if member is None or sum(spec.nbytes for spec in bound.outputs) > 400 * self.session.most_points:
            return None
        _, given, out = self._placed(case, numbers, bound.outputs, self.on_device)
        arrays = bound.all_arrays(self.op.bind(**given)[1].arrays)
        layouts = bound.runner.layouts(arrays, bound.outs(out), self.target)
        found = member.family.variant_for(classes.Sample(member.sizes, layouts), self.target)
        return found and found[0]

    def _results(self, op, case, numbers, outputs):
        """The results and then the inputs after a call. All memory around them is checked."""
        placed, given, out = self._placed(case, numbers, outputs, self.on_device)
        self.session.story[-1] += "; " + "; ".join(f"{name}: {each}" for name, each in placed.items())
        results = [fetch(result).copy() for result in as_tuple(op(**given, **({"out": out} if out else {})))]
        after = {
            name: each.read(name, name in case.updated or name not in case.inputs) for name, each in placed.items()
        }
        return [*results, *(after[name] for name in sorted(case.updated))]

    def call(self, numbers):
        if not self._is_affordable(numbers):
            return
        case, own, story = self.series.case(numbers), copy.copy(self.op), self.session.story
        story += [case.description] * (case.description not in story)
        story.append(f"{numbers}: {[f'{array.dtype}{list(array.shape)}' for array in case.inputs.values()]}")
        try:
            if self._points(case, own) > 20 * self.session.most_points + 2000:
                return
            bound, arguments = own.bind(**case.inputs, **case.scalars)
            bound.check(arguments.scalars)
            wanted = as_tuple(own.reference(**case.inputs, **case.scalars))
        except _REFUSALS as error:
            self._expect_refusal(case, error)
            return
        with mock.patch.object(Variant, "program", autospec=True, side_effect=Variant.program) as served:
            if self.session.lower_only:
                self._compile(case, numbers, wanted)
            else:
                got = self._results(self.op, case, numbers, wanted)
        for variant, *_ in (call.args for call in served.call_args_list):
            self._note(variant, numbers)
        bound = self.op.bind(**case.inputs, **case.scalars)[0]
        self.session.reached["variants: open traces"] += bound.is_open
        if not self.session.lower_only:
            self._compare(case, numbers, got, wanted, own, served.called and bound._member.family.keeps_order)

    def _compile(self, case, numbers, outputs):
        _, given, out = self._placed(case, numbers, outputs, False)
        bound, arguments = self.op.bind(**given)
        bound._shared(
            self.target, bound.runner.layouts(bound.all_arrays(arguments.arrays), bound.outs(out), self.target)
        )

    def _note(self, variant, numbers):
        reached = self.session.reached
        reached["variants: open calls"] += 1
        if variant not in self.variants:
            self.variants[variant] = numbers
            self.session.story += variant.explain(())
            for launch in variant.open_program.launches:
                plan = launch.plan
                reached.update(f"open plan: {name}" for name in (f"{plan.kind}, {plan.tail}", *running.features(plan)))
                reached["open plan: 64-bit indices"] += any(dtype.itemsize == 8 for _, dtype in launch.sizes)

    def _compare(self, case, numbers, got, wanted, own, has_order):
        """What is not exact, such as a rough sum, is left to the shape's own kernel, which other kinds check."""
        is_rough = self.series.is_rough
        if not is_rough or not has_order:
            with suppress(Mismatch):
                for result, expected in zip(got, wanted):
                    compare(case, result, expected, "")
                if not case.updated or self.rng.random() < 0.8:
                    return
        if is_rough and self.own_kernels >= _MOST_OWN_KERNELS:
            return
        self.own_kernels += 1
        self.session.reached["variants: against the own kernel"] += 1
        for result, expected in zip(got, self._results(own, case, numbers, wanted), strict=True):
            compare(replace(case, match="values", ulps=0), result, expected, "against the shape's own kernel")
        if not is_rough:
            for result, expected in zip(got, wanted):
                compare(replace(case, ulps=max(case.ulps, 64), scale=64), result, expected, "against the reference")

    def _expect_refusal(self, case, error):
        if self.session.lower_only and isinstance(error, kgen.BoundsError):  # It may take the data to tell.
            return
        self.session.reached["variants: calls refused"] += 1
        try:
            self.op(**{name: array.copy() for name, array in case.inputs.items()}, **case.scalars)
        except type(error):
            return
        raise Mismatch(f"a warm op ran a call that a fresh one refuses with {error!r}")


def _edge(caller, variant, numbers, name, far):
    """The last value of a number on the way to `far` that the variant serves, and the one after, if there is one."""
    near = numbers[name]
    step = next((s for s in (1, 2, 4, 8, 16, 32, 64) if caller.variant_for(numbers | {name: near + s}) is variant), 1)
    inside, outside = 0, abs(far - near) // step
    step *= 1 if far > near else -1
    if caller.variant_for(numbers | {name: near + outside * step}) is variant:
        return [near + outside * step]
    while outside - inside > 1:
        middle = (inside + outside) // 2
        is_served = caller.variant_for(numbers | {name: near + middle * step}) is variant
        inside, outside = (middle, outside) if is_served else (inside, middle)
    return [near + inside * step, near + outside * step]


def _try_edges(rng, caller, variant, names):
    """Runs the edges inside the variant's class, and a corner. It gives the calls just outside."""
    numbers = corner = caller.variants[variant]
    outside = []
    for name in names:
        least = 1 if name.startswith("n") else -3
        for start, far in ((numbers, least), (numbers, 3 * abs(numbers[name]) + 40), (corner, least)):
            last, *beyond = _edge(caller, variant, start, name, far)
            if last != start[name]:
                caller.session.reached["variants: edges"] += 1
                caller.call(start | {name: last})
            outside += [start | {name: value} for value in beyond]
        corner = corner | {name: last}
    return rng.sample(outside, min(len(outside), 2))


def _moved(rng, name, value, multiple):
    if name.startswith("n"):
        return max(round(value * rng.uniform(0.5, 1.5)) + rng.randint(0, 3), 1) // multiple * multiple or multiple
    return max(value + rng.randint(-3, 6), 0)


def check(generate, rng, session):
    drawn = generate(rng, session)
    first = drawn.first = drawn.first | {"gap": 0}
    names = [name for name in first if rng.random() < (0.25 if name == "gap" else 0.7)] or list(first)[:1]
    caller, multiple = _Caller(rng, drawn, session), rng.choice([1, 1, 1, 4, 16])
    with _varied_compiler(rng, session, may_force=not drawn.is_rough):
        for _ in range(3):
            caller.call(first | {name: _moved(rng, name, first[name], multiple) for name in names})
        tried = []
        while (left := [v for v in caller.variants if v not in tried]) and len(caller.variants) <= _MOST_VARIANTS:
            tried.append(left[-1])
            caller.own_kernels = 0
            for numbers in _try_edges(rng, caller, left[-1], rng.sample(names, len(names))):
                caller.call(numbers)
            if len(tried) == 2:
                break
        caller.own_kernels = 0
        name = rng.choice(names)
        caller.call(first | {name: rng.choice([0, 1, 2] if name.startswith("n") else [-1, 0, 130, 300, 70_000])})
