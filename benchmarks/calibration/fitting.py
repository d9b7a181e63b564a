"""Fits weights to timings, and finds the terms that do not pay.

Regret is the time of the chosen plan over the best that was measured, as a geometric mean over maps.
"""

from __future__ import annotations

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from benchmarks.calibration import models
from benchmarks.calibration.formulas import Formula, Formulas
from benchmarks.calibration.records import Record
from kgen.schedule import AccessAnalysis, Listing, rebuilt
from kgen.schedule.choices import label_of
from kgen.targets import Target

# Costs that differ by less than this share are equal.
_TIE = 1e-9
# A fit chooses softly, among plans whose costs differ by about these shares in turn.
_TEMPERATURES = (0.1, 0.03, 0.01)
# To move by a factor of e, a weight has to gain about this much on one map.
_PRIOR = 0.05
# The size of a first step for a weight that is 0.
_ZERO_SCALE = 0.05
_STEP, _ITERATIONS = 1e-6, 100
# Removals may add this share to regret, and lead to plans that were not measured on this share of the maps.
_ALLOWED, _UNMEASURED = 0.01, 0.05


class Contest(NamedTuple):
    """The plans of one map that weights choose among."""

    costs: Sequence[Formula]
    #: The logarithm of the regret of each.
    losses: Sequence[float]


class Sample(NamedTuple):
    """A measured map, ready to be planned again."""

    analysis: AccessAnalysis
    contest: Contest
    #: The logarithm of the regret of every measured plan, by label.
    losses: Mapping[str, float]
    is_held_out: bool


def sample_of(target: Target, record: Record) -> Sample | None:
    """None if no measured plan is listed any longer. A third of all maps are held out, whichever file they are in."""
    analysis, weights = record.map.lower(target)[1], models.weights_of(target)
    best = min(seconds for _, seconds in record.plans)
    losses = {label_of(choices): float(np.log(seconds / best)) for choices, seconds in record.plans}
    listing = Listing(analysis)
    listed = [plan for plan in listing if plan.label in losses]
    if not listed:
        return None
    others = (rebuilt(listing, choices) for choices, _ in record.plans)
    plans = [*listed, *(plan for plan in others if plan and plan not in listed)]
    places = models.rivals(analysis, plans)
    rivals = [plans[place] for place in places]
    costs = [Formula(None, (1,))]
    if len(rivals) > 1:
        today = models.costs(analysis, rivals[: sum(place < len(listed) for place in places)], weights)
        if today[0] <= min(today) * (1 + _TIE):  # Or else a rule put it first.
            costs = models.costs(analysis, rivals, {name: Formula(n) for n, name in enumerate(weights)})
    contest = Contest(costs, [losses[plan.label] for plan in rivals[: len(costs)]])
    return Sample(analysis, contest, losses, zlib.crc32(json.dumps(record.map).encode()) % 3 == 0)


def replanned(samples: Sequence[Sample], weights: Mapping[str, float]) -> tuple[float, int]:
    """The regret of the planner itself where it chooses a measured plan, and the number of maps where it does not."""
    losses = [sample.losses.get(models.chosen(sample.analysis, weights).label) for sample in samples]
    known = [loss for loss in losses if loss is not None]
    return float(np.exp(np.mean(known))) if known else np.nan, len(losses) - len(known)


class Contests:
    """Many contests. Its methods take a row of weights for each result."""

    def __init__(self, contests: Sequence[Contest]) -> None:
        self.count, self._sizes = len(contests), [len(contest.costs) for contest in contests]
        self._starts = np.cumsum([0, *self._sizes[:-1]])
        self._costs = Formulas([cost for contest in contests for cost in contest.costs])
        self._losses = np.concatenate([contest.losses for contest in contests])

    @property
    def floor(self) -> float:
        """The regret that no weights can mend, as it comes from rules."""
        return float(np.exp(np.minimum.reduceat(self._losses, self._starts).mean()))

    def _excess(self, weights: np.ndarray) -> np.ndarray:
        """The logarithm of each cost over the least in its contest."""
        logs = np.log(self._costs(np.atleast_2d(weights)) + _TIE)
        return logs - np.repeat(np.minimum.reduceat(logs, self._starts, axis=1), self._sizes, axis=1)

    def regret(self, weights: np.ndarray, temperature: float = 0) -> np.ndarray:
        """Plans of equal cost are equally likely. With a temperature, dearer ones have a chance too."""
        excess = self._excess(weights)
        odds = np.exp(-excess / temperature) if temperature else 1.0 * (excess < _TIE)
        losses, total = (np.add.reduceat(x, self._starts, axis=1) for x in (odds * self._losses, odds))
        return np.exp((losses / total).mean(axis=1))

    def reach(self, weights: np.ndarray) -> np.ndarray:
        """For each weight, the number of maps where it bears on how the costs compare."""
        changes = np.abs(self._excess(weights + np.eye(len(weights))) - self._excess(weights))
        return (np.maximum.reduceat(changes, self._starts, axis=1) > _TIE).sum(axis=1)


def fit(training: Contests, start: np.ndarray) -> np.ndarray:
    """Weights, none negative, that lower regret. Each stays near its start unless the timings say otherwise."""
    from scipy.optimize import minimize  # `measure` runs without it.

    # Steps are in units that are even near 0, and ratios further out.
    scale = np.where(start > 0, start, _ZERO_SCALE)
    place = origin = np.arcsinh(start / scale)
    steps = _STEP * np.eye(len(start) + 1, len(start), -1)

    def objective(place: np.ndarray, temperature: float) -> tuple[float, np.ndarray]:
        losses = training.count * np.log(training.regret(scale * np.sinh(place + steps), temperature))
        moved = place - origin
        return losses[0] + _PRIOR * moved @ moved, (losses[1:] - losses[0]) / _STEP + 2 * _PRIOR * moved

    found = [start]
    for temperature in _TEMPERATURES:
        bounds, options = [(0, 4)] * len(start), {"maxiter": _ITERATIONS}
        place = minimize(objective, place, (temperature,), "L-BFGS-B", True, bounds=bounds, options=options).x
        found.append(np.array([float(f"{weight:.3g}") for weight in scale * np.sinh(place)]))
    return found[int(training.regret(np.array(found)).argmin())]


def without_each(weights: np.ndarray) -> np.ndarray:
    """A row for each weight, in which it is 0."""
    return weights * (1 - np.eye(len(weights)))


def stays_measured(samples: Sequence[Sample], weights: Mapping[str, float]) -> Callable[[np.ndarray], bool]:
    """A test of other weights: whether the planner's choices with them were measured about as often as with these."""
    most = replanned(samples, weights)[1] + _UNMEASURED * len(samples)
    return lambda other: replanned(samples, dict(zip(weights, other.tolist())))[1] <= most


def removable(
    training: Contests, held_out: Contests, weights: np.ndarray, is_known: Callable[[np.ndarray], bool] = lambda _: True
) -> tuple[list[int], list[int]]:
    """Terms that can go together while regret rises by under 1% on both sets of maps, and terms that are in doubt.

    The cheapest on the training maps goes first. A term that bears on no map is not judged. One is in doubt, and stays,
    if it seems as cheap but the weights without it fail `is_known`.
    """
    sets, left, removed, doubted = (training, held_out), weights.copy(), [], []
    limits = [contests.regret(weights)[0] * (1 + _ALLOWED) for contests in sets]
    is_open = (weights > 0) & (sum(contests.reach(weights) for contests in sets) > 0)
    while True:
        rows = without_each(left)
        trained, held = (contests.regret(rows) for contests in sets)
        may_go = is_open & (trained < limits[0]) & (held < limits[1])
        if not may_go.any():
            return removed, doubted
        place = int(np.where(may_go, trained, np.inf).argmin())
        is_open[place] = False
        if is_known(rows[place]):
            removed.append(place)
            left = rows[place]
        else:
            doubted.append(place)
