"""Benchmarking and tuning. Times are scripted, so that the tests know which plan has to win."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from language_kit import equal, ramp

import kgen
from kgen.jit import measuring
from kgen.tuning import store
from kgen.tuning.migration import choices_in_label

X = ramp(70, 90)
SAMPLES = {number: Path(__file__).with_name(f"tuning_format_{number}.json") for number in (1, 2)}


@pytest.fixture(autouse=True)
def results(tmp_path, monkeypatch):
    monkeypatch.setenv("KGEN_TUNING_DIR", str(tmp_path))
    return tmp_path


@pytest.fixture
def second_plan_wins(monkeypatch):
    seconds = {}

    def scripted(works, wait, rounds):
        for work in works.values():
            seconds.setdefault(work.func, 1.0 if len(seconds) == 1 else 2.0)
        return {key: seconds[work.func] for key, work in works.items()}

    monkeypatch.setattr(measuring, "medians", scripted)


def turn():
    return kgen.op("out[x, y] = a[y, x]")


def plan_of(op):
    return op.lower(X).launches[0].plan


def test_a_benchmark_counts_the_bytes_that_the_map_needs():
    result = kgen.op("out[y, x] = int8(a[2y, x])", name="rows").benchmark(X)
    assert (result.name, result.bytes) == ("rows", 35 * 90 * (4 + 1))
    assert result.gb_per_s == result.bytes / result.seconds / 1e9
    assert f"copy ratio {result.copy_seconds / result.seconds:.2f}" in repr(result)


def test_measuring_leaves_the_arrays_alone():
    op, host, device = kgen.op("a: inout; a[y, x] += 1 for y < 70, x < 90"), X.copy(), kgen.to_device(X)
    op.benchmark(device)
    op.tune(host, budget=1e-9, progress=False)
    equal((host, device.get()), (X, X))


def test_the_winner_is_used_from_then_on(second_plan_wins, results):
    op = turn()
    default = plan_of(op).label
    tuning = op.tune(X, budget=600, progress=False)
    first, second, *rest = tuning.trials
    assert (first.plan, first.is_default, second.is_chosen, tuning.skipped) == (default, True, True, 0)
    assert not any(trial.is_chosen for trial in (first, *rest))
    assert plan_of(op).label == plan_of(turn()).label == second.plan
    assert "won when tuned" in op.lower(X).explain()
    equal(op(X), X.T)
    (stored,) = results.glob("*/*.json")
    assert json.loads(stored.read_text()).keys() == json.loads(SAMPLES[store.FORMAT].read_text()).keys()


def test_the_budget_stops_the_search():
    tuning = turn().tune(X, budget=1e-9, progress=False)
    assert len(tuning.trials) == 1 and tuning.skipped > 0
    with pytest.raises(kgen.NotationError, match="budget"):
        turn().tune(X, budget=0)


def test_a_plan_that_disagrees_with_the_reference_is_not_stored(monkeypatch, results):
    monkeypatch.setitem(kgen.ir.numerics.FUNCTIONS, "neg", np.positive)
    with pytest.raises(kgen.Error, match="disagrees with the reference"):
        kgen.op("out[y, x] = -a[y, x]").tune(X, progress=False)
    assert not list(results.iterdir())


@pytest.mark.parametrize("number", SAMPLES)
def test_results_stored_in_each_format_are_read(results, number):
    plans = [kgen.schedule.StreamPlan(axes=(), lanes=(n,), tile=(n,), vec_size=n) for n in (16, 8)]
    folder = results / "a116c91ce4b0a731"
    folder.mkdir()
    stored = Path(shutil.copy(SAMPLES[number], folder / "kernel.json"))
    choose = store.chooser("Example CPU (Example OpenCL)")
    assert (choose("kernel", plans), choose("another", plans)) == (plans[1], plans[0])
    assert choose("kernel", plans[:1]) == plans[0]
    assert store.chooser("Another device") is None
    others = [json.dumps(json.loads(SAMPLES[number].read_text()) | {"format": other}) for other in (3 - number, 3)]
    for damaged in ("", "[]", '{"format": 1, "plan": ""}', '{"format": 1, "plan": "stream lanes=x"}', *others):
        stored.write_text(damaged)
        assert choose("kernel", plans) == plans[0]


@pytest.mark.parametrize(
    ("label", "is_legal"),
    [
        ("staged lanes=8x4 vec=8 tile=128x128 step back repeat=9 order=1x0 streaming prefetch", True),
        ("staged lanes=8x8 vec=8 tile=64x256 step back repeat=9 order=1x0 streaming prefetch", True),
        ("staged lanes=8x8 vec=8 tile=64x250 step back repeat=9 order=1x0 streaming prefetch", False),
        ("staged lanes=8x8 vec=8 tile=512x512 step back order=1x0 streaming prefetch", False),
        ("staged lanes=8x8 vec=8 tile=64x256 step back repeat=9 halo=2 order=1x0 streaming prefetch", False),
    ],
)
def test_a_stored_plan_is_used_while_it_is_legal_though_the_planner_would_not_list_it(label, is_legal):
    target, x = kgen.targets.Target("a CPU", "cpu", 2, 1, 256 << 10, 32), ramp(1501, 1700, dtype="float32")
    store.remember(target.name, "166bb08338a659d74cca1035f15271c6", choices_in_label(label))
    plan = turn().lower(x, target=target).launches[0].plan
    assert (plan.label == label, plan.reason.startswith("it won")) == (is_legal, is_legal)
    equal(turn().with_options(target=target)(x), x.T)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("op", "shape"),
    [(turn(), (1501, 1700)), (kgen.op("out[y, x] = -a[y, x]"), (3000, 2048)), (kgen.ops.softmax, (9000, 500))],
)
def test_every_plan_is_rebuilt_from_its_choices_and_from_its_label(op, shape, target):
    listings = []
    op.with_options(choose=lambda _, plans: listings.append(plans) or plans[0]).lower(
        kgen.Spec(shape, "float32"), target=target
    )
    (plans,) = listings
    assert [choices_in_label(plan.label) for plan in plans] == [plan.choices for plan in plans]
    for plan in plans:
        assert kgen.schedule.rebuilt(plans, json.loads(json.dumps(plan.choices))) is plan


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize("damage", [None, "x", -1, 1.5, [], ["x", None], [[8], {}], [0, 10**30], {}])
def test_damaged_choices_give_no_plan(target, damage):
    listings = []
    turn().with_options(choose=lambda _, plans: listings.append(plans) or plans[0]).lower(
        kgen.Spec((1501, 1700), "float32"), target=target
    )
    (plans,) = listings
    for name in ("kind", "lanes", "tile", "repeat", "order"):
        assert kgen.schedule.rebuilt(plans, {**plans[0].choices, name: damage}) is None
