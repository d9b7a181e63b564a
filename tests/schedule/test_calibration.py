"""The calibration command, on synthetic timings."""

import random

import numpy as np
import pytest
from click.testing import CliRunner
from plan_snapshot import GPU, NARROW, WIDE

from benchmarks.calibration import fitting, measuring, models, records
from benchmarks.calibration.__main__ import main
from benchmarks.calibration.formulas import Formula, Formulas
from benchmarks.calibration.maps import draw
from kgen import runtime
from kgen.schedule import StagedPlan, legal_plans
from kgen.targets import named

LARGE = 256 << 20


def contests(seed, truth):
    """Plans whose times are a sum of four counts, with true weights. All plans of a map have the same last count."""
    rng, found = np.random.default_rng(seed), []
    for _ in range(200):
        counts = rng.uniform(size=(6, 4)) * (1, 1, 1, 0)
        times = 1 + counts @ truth
        costs = [1 + sum(Formula(n) * count for n, count in enumerate(own.tolist())) for own in counts]
        found.append(fitting.Contest(costs, np.log(times / times.min())))
    return fitting.Contests(found)


@pytest.mark.parametrize("start", [0, 0.5])
def test_a_planted_weight_is_recovered(start):
    truth = np.array([1, 3, 1, 1])
    fitted = fitting.fit(contests(0, truth), np.array([1, start, 1, 1]))
    assert fitted[1] / fitted[[0, 2]] == pytest.approx([3, 3], rel=0.15)
    assert fitted[3] == 1
    before, after = contests(1, truth).regret(np.array([[1, start, 1, 1], fitted]))
    assert before > 1.05 and after < 1.002


def test_a_useless_term_is_reported_and_one_that_bears_on_nothing_is_not():
    truth = np.array([1, 3, 0, 1])
    given = contests(0, truth), contests(1, truth), np.array([1, 3, 0.2, 1])
    assert fitting.removable(*given) == ([2], [])
    assert fitting.removable(*given, is_known=lambda weights: weights[2] > 0) == ([], [2])


def test_plans_of_equal_cost_get_no_credit_for_their_order():
    tied = fitting.Contests([fitting.Contest([Formula(0) * 1, Formula(0) * 2], np.log([1, 4]))])
    assert tied.regret(np.array([[1.0], [0.0]])) == pytest.approx([1, 2])


@pytest.mark.parametrize("target", [GPU, NARROW, WIDE], ids=lambda target: target.name)
def test_formulas_rank_plans_as_the_planner_does_under_other_weights(target):
    rng, today = random.Random(0), models.weights_of(target)
    weights = {name: (value or 0.05) * rng.uniform(0.5, 2) for name, value in today.items()}
    for number in range(9):
        analysis = draw(0, number, LARGE).lower(target)[1]
        with models.using(target, weights):
            listed = list(legal_plans(analysis))
            rivals = [listed[place] for place in models.rivals(analysis, listed)]
            formulas = models.costs(analysis, rivals, {name: Formula(n) for n, name in enumerate(weights)})
            (costs,) = Formulas(formulas)(np.array([list(weights.values())]))
            assert costs == pytest.approx(models.costs(analysis, rivals, weights))
        if target is GPU or isinstance(rivals[0], StagedPlan):
            assert np.diff(costs).min(initial=0) > -1e-9
    assert models.weights_of(target) == today


def write_timings(path, target, maps, **planted):
    """Each plan takes what it costs with the planted weights."""
    found = []
    for number in range(maps):
        drawn = draw(0, number, LARGE)
        analysis = drawn.lower(target)[1]
        plans = list(legal_plans(analysis))[:10]
        times = models.costs(analysis, plans, models.weights_of(target) | planted)
        found.append(records.Record(drawn, 1, [(plan.choices, time) for plan, time in zip(plans, times)]))
    records.write(path, target, found)
    return str(path)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_fit_and_ablate_read_a_file(tmp_path):
    file = write_timings(tmp_path / "timings", GPU, 12, tile=2)
    lines = {line.split()[0]: line.split() for line in run("fit", file).output.splitlines() if line}
    assert float(lines["after"][1]) < float(lines["before"][1])
    assert float(lines["tile"][2]) > models.weights_of(GPU)["tile"]
    lists = dict(line.split(": ") for line in run("ablate", file).output.splitlines() if ": " in line)
    assert "joined" in lists["not judged, as they bear on none of these maps"]
    assert "tile_store" in lists["removable together for under 1%, in order"].split(", ")


def test_unfit_files_are_refused(tmp_path):
    (tmp_path / "text").write_text("{}")
    assert "is not a file that `measure` wrote" in run("fit", tmp_path / "text").output
    records.write(tmp_path / "cpu", WIDE, [])
    gpu = write_timings(tmp_path / "gpu", GPU, 1)
    assert "different tables" in run("fit", tmp_path / "cpu", gpu).output
    assert "too few" in run("ablate", gpu).output


def test_measure_writes_what_fit_reads(tmp_path):
    assert run("measure", tmp_path / "timings", "--maps", 1, "--megabytes", 0.05).exit_code == 0
    target, (record,) = records.read(tmp_path / "timings")
    assert record.copy > 0 and len(record.plans) > 1
    assert len(fitting.sample_of(target, record).losses) == len(record.plans)


def test_the_timed_kernels_compute_their_map():
    target = named("nvidia")
    built, bench = measuring.build(target, 0, 1 << 16, 4), measuring.Bench(target, 1 << 16)
    for _, launch in built.launches[-2:]:
        work = bench.work(built.program(launch))
        (source,), (out,), _ = work.args
        source.set(data := np.random.default_rng(0).uniform(0, 99, source.shape).astype(source.dtype))
        work()
        np.testing.assert_array_equal(runtime.to_host(out), built.map.op.reference(data))
