"""Lets a hot op try its next best plans by itself, for a chip on which the planner's first choice is not the fastest.

A trial runs on the arrays of a real call, into results of its own, so it sees the real data and leaves them alone.
"""

from __future__ import annotations

import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

from kgen import runtime
from kgen.errors import Error
from kgen.ir import Graph
from kgen.schedule import Listing, Plan
from kgen.tuning import medians, store
from kgen.variants import has_float_reductions

Choose: TypeAlias = Callable[[str, Sequence[Plan]], Plan]
Work: TypeAlias = Callable[[], Sequence[Any]]
WorkFor: TypeAlias = Callable[[Mapping[str, str]], Work]

# The calls before the first that is timed.
_FIRST_CALLS = 32
# Trials may take this share of the time for which the op has run.
_SHARE = 0.1
# What a trial is expected to cost: a lowering and a build, some calls, and a comparison of the results.
_BUILD_SECONDS, _TRIAL_CALLS, _COMPARED_BYTES_PER_SECOND = 0.4, 30, 1e9
_ROUNDS, _MOST_RIVALS = 5, 4
# A rival has to win by more than the noise of those rounds.
_WORTH_CHANGING = 0.95
# A shorter call is mostly the host's time, and a larger result too large to be held twice more.
_LEAST_SECONDS, _MOST_RESULT_BYTES = 30e-6, 1 << 30
# A kernel with less than this share of the heaviest one's traffic is left as it is.
_LIGHT = 0.1
# A queue that takes longer to drain may be waiting for something that the caller has yet to do.
_DRAIN_SECONDS = 1.0
_REASON = "it was the fastest when the op, being hot, tried several"


class _Rival(NamedTuple):
    #: The fingerprint of a kernel, and the label of another plan for it.
    kernel: str
    label: str


def may_tune_itself(graph: Graph) -> bool:
    """Whether the op can be run again at will, and every plan gives it the same bits."""
    return not graph.updates and not has_float_reductions(graph)


def _distinct(plans: Sequence[Plan]) -> list[Plan]:
    """The best plan for each block and way of storing. The best of every way come first."""
    firsts: dict[tuple[Any, ...], Plan] = {}
    for plan in plans:
        firsts.setdefault((plan.kind, plan.nontemporal, plan.lanes), plan)
    seen: Counter[tuple[str, bool]] = Counter()
    ranks = {}
    for plan in firsts.values():
        ranks[plan.label] = seen[plan.kind, plan.nontemporal]
        seen[plan.kind, plan.nontemporal] += 1
    return sorted(firsts.values(), key=lambda plan: ranks[plan.label])


def _have_same_bits(first: Sequence[Any], second: Sequence[Any]) -> bool:
    return all(runtime.to_host(a).tobytes() == runtime.to_host(b).tobytes() for a, b in zip(first, second))


class SelfTuning:
    """The trials of one bound op, and their winners."""

    def __init__(self, result_bytes: int) -> None:
        self._result_bytes = result_bytes
        #: The op counts these down, and hands the last one to `observe`.
        self.calls_left = self._interval = _FIRST_CALLS if result_bytes <= _MOST_RESULT_BYTES else math.inf
        #: The label of a plan for each kernel that has changed.
        self.winners: dict[str, str] = {}
        self._listings: dict[str, Listing] = {}
        self._rivals: list[_Rival] | None = None
        self._calls, self._spent, self._since = 0.0, 0.0, time.perf_counter()
        self._build_seconds = _BUILD_SECONDS
        self._lock = threading.Lock()

    def chooser(self, stored: Choose | None, labels: Mapping[str, str]) -> Choose:
        """Picks the plans that `labels` name, except where one is `stored` from `op.tune`."""

        def choose(kernel: str, plans: Sequence[Plan]) -> Plan:
            usual = plans[0] if stored is None else stored(kernel, plans)
            if usual.reason.startswith(store.REASON) or not isinstance(plans, Listing):
                return usual
            if self._rivals is None:
                self._listings[kernel] = plans
            named = (plan for plan in plans if plan.label == labels.get(kernel))
            return next((replace(plan, reason=f"{_REASON}; {plan.reason}") for plan in named), usual)

        return choose

    def observe(self, call: Work, work_for: WorkFor, queue: Any) -> Sequence[Any]:
        """Makes one of the user's calls, and after it a trial if the op has earned one.

        `work_for` gives the same call, into new results, under the plans that have some labels.
        """
        self._calls += self._interval
        self._schedule(self._calls)
        elapsed = time.perf_counter() - self._since
        if _SHARE * elapsed < self._build_seconds or not runtime.drains_within(queue, _DRAIN_SECONDS):
            return call()
        start = time.perf_counter()
        results = call()
        if runtime.drains_within(queue, _DRAIN_SECONDS) and self._lock.acquire(blocking=False):
            try:
                # The call may have had a kernel to build.
                seconds = min(time.perf_counter() - start, elapsed / self._calls)
                self._spend(seconds, work_for, queue)
            except (Error, MemoryError, runtime.PositionFault):  # The user's own call has succeeded.
                self.stop()
            finally:
                self._lock.release()
        return results

    def stop(self) -> None:
        self._schedule(math.inf)

    def _schedule(self, calls: float) -> None:
        self.calls_left = self._interval = calls

    def _spend(self, seconds: float, work_for: WorkFor, queue: Any) -> None:
        cost = self._build_seconds + _TRIAL_CALLS * seconds + self._result_bytes / _COMPARED_BYTES_PER_SECOND
        if seconds >= _LEAST_SECONDS and self._spent + cost <= _SHARE * self._calls * seconds:
            start = time.perf_counter()
            self._advance(work_for, queue)
            self._spent += time.perf_counter() - start
        if seconds < _LEAST_SECONDS or self._rivals == []:
            self.stop()
        else:
            self._schedule(max((self._spent + cost) / (_SHARE * seconds) - self._calls, self._calls / 8))

    def _advance(self, work_for: WorkFor, queue: Any) -> None:
        """Lists the rivals, or tries the next one."""
        start = time.perf_counter()
        usual = work_for(self.winners)
        usual()
        if self._rivals is None:
            self._rivals = list(self._listed_rivals())
            self._listings.clear()
            return
        kernel, label = self._rivals.pop(0)
        labels = self.winners | {kernel: label}
        rival = work_for(labels)
        rival()
        self._build_seconds = max(self._build_seconds, time.perf_counter() - start)
        times = medians({"usual": usual, "rival": rival}, queue.finish, _ROUNDS)
        if times["rival"] < _WORTH_CHANGING * times["usual"] and _have_same_bits(usual(), rival()):
            self.winners = labels

    def _listed_rivals(self) -> Iterator[_Rival]:
        heaviest = max((plans.analysis.traffic for plans in self._listings.values()), default=0)
        for kernel, plans in self._listings.items():
            if plans.analysis.traffic >= _LIGHT * heaviest:
                yield from (_Rival(kernel, plan.label) for plan in _distinct(plans)[1 : 1 + _MOST_RIVALS])
