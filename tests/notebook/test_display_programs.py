"""`program.show` agrees with the kernels, and a `Program` and the timings display what they hold."""

import itertools
import re
from dataclasses import replace

import numpy as np
import pytest
from notebook_kit import AWKWARD, Page, texts, tooltips, words

import kgen
from kgen import ops
from kgen.display.assignment import Assignment
from kgen.display.touched import Touched, row_and_column
from kgen.tuning import Benchmark, Trial, Tuning

TURN = kgen.op("out[x, y] = in[y, x]")
RAMP = kgen.op("out[y, x] = in[y, x] + y")
BORDERED = kgen.op("in: [H, W]; out[x, y] = in[clip(y - 5, 0, H - 1), x] for y < H + 9")


def forced(op, target, wanted):
    def choose(_, plans):
        return next(plan for plan in plans if wanted(plan))

    return op.with_options(target=target, choose=choose)


def test_the_step_back_is_drawn():
    program = RAMP.with_options(vec_size=8).lower(kgen.Spec((2, 21), "float32"), target="cpu")
    picture = program.show()
    assert program.launches[0].macros["LAST_ACCESSED_X"] == 13 and "LAST_ACCESSED_X = 13" in texts(picture)
    assert tooltips(picture)[:3] == [f"work-item 0: y = 0, x = {x} to {x + 7}" for x in (0, 8, 13)]
    assert "Hatched points are computed twice" in words(picture) and picture.svg.count('class="hatch"') == 2
    whole = RAMP.with_options(vec_size=8).lower(kgen.Spec((2, 24), "float32"), target="cpu").show()
    assert "twice" not in words(whole) and 'class="hatch"' not in whole.svg


@pytest.mark.parametrize(
    ("op", "shape", "target", "wanted"),
    [
        (
            TURN,
            (300, 270),
            "cpu",
            lambda plan: plan.kind == "stream" and plan.tile != tuple(a.extent for a in plan.axes),
        ),
        (RAMP, (300, 272), "cpu", lambda plan: plan.kind == "stream" and plan.interleaving),
        (TURN, (600, 530), "cpu", lambda plan: plan.kind == "staged"),
        (RAMP.with_options(vec_size=8), (40, 203), "gpu", lambda plan: plan.kind == "stream"),
        (TURN, (152, 170), "gpu", lambda plan: plan.kind == "tile" and not plan.halo),
        (TURN, (150, 170), "gpu", lambda plan: "halo" in plan.choices),
        (BORDERED, (30, 300), "gpu", lambda plan: plan.kind == "tile"),
        (ops.softmax, (400, 300), "cpu", lambda plan: plan.kind == "row"),
        (ops.softmax, (40, 300), "gpu", lambda plan: plan.kind == "row" and plan.persistent),
        (ops.softmax, (40, 300), "gpu", lambda plan: plan.kind == "row" and not plan.persistent),
    ],
)
def test_the_first_work_groups_write_what_the_picture_gives_them(op, shape, target, wanted):
    op, data = forced(op, target, wanted), np.ones(shape, "float32")
    program = op.lower(data)
    (launch,) = program.launches
    items = max(launch.global_size[0] // launch.local_size[0] // 3, 1) * launch.local_size[0]
    assert items < launch.global_size[0]

    assignment, expected = Assignment(launch), np.zeros(program.outputs[0].shape, bool)
    sides = [[assignment.side(place, n) for n in range(count)] for place, count in enumerate(assignment.counts)]
    for block in itertools.product(*sides):
        if assignment.owner(block) < items:
            expected[tuple(slice(side.start, side.stop) for side in block)] = True

    bound, _ = op.bind(data)
    bound.compile = lambda *_: replace(program, launches=(replace(launch, global_size=(items,)),))
    del bound.runner
    out = kgen.to_device(np.zeros(expected.shape, "float32"))
    bound.run([kgen.to_device(data)], {}, out)
    written = out.get() != 0
    # A tile computes its halo, but leaves some of it for the next to write.
    assert not (written & ~expected).any() and (expected & ~written).sum(1).max() <= launch.plan.choices.get("halo", 0)


def test_the_elements_of_a_block_are_found_through_strides():
    data = np.zeros((30, 40), "float32")[::-1, ::2].T
    program = RAMP.lower(data, target="cpu")
    found = Touched(program.launches[0].nest, [range(3, 4), range(5, 7)]).addresses
    for slot, is_written in ((0, False), (1, True)):
        cells = row_and_column(found[slot, is_written], data.shape, program.layouts[slot].strides)
        assert sorted(cells) == [(3, 5), (3, 6)]


@pytest.mark.parametrize("target", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("text", "specs"),
    [
        ("out[2y, 2x] = in[y, x]", [((4096, 4096), "uint8")]),
        ("out[] += in[y, x]", [((4096, 4096), "float32")]),
        ("out[x, y] = in[y, x]", [((50, 3), "complex128")]),
        ("out[i, x] = in[at[i], x]", [((9, 30), "int16"), ((7,), "int32")]),
        ("out: [9]; out[at[i]] += 1", [((700,), "int32")]),
        ("a: inout; a[y, x] = a[y, x] + b[x]", [((5, 37), "float32"), ((37,), "float32")]),
        ("out[i] = in[i]", [((0,), "int8")]),
    ],
)
def test_every_kind_of_program_is_drawn(text, specs, target):
    program = kgen.op(text).lower(*(kgen.Spec(*spec) for spec in specs), target=target)
    picture = program.show()
    assert {launch.name for launch in program.launches} <= set(texts(picture))
    assert len(picture.html) < 500_000
    assert bool(re.search("are not drawn|all points in turn", words(picture))) == ("at[i]" in text)
    for tip in tooltips(picture):
        assert int(re.match(r"work-\w+ (\d+)", tip)[1]) < max(launch.global_size[0] for launch in program.launches)


def test_a_program_displays_its_plan_macros_and_source():
    program = kgen.op("out[x] = in[x] < 3 & in[x]", name=AWKWARD).lower(kgen.Spec((99,), "int32"), target="cpu")
    page, (launch,) = Page(program._repr_html_()), program.launches
    for text in (AWKWARD, launch.plan.label, f"VEC_SIZE={launch.macros['VEC_SIZE']}", launch.source):
        assert text in page.text
    assert ("span", {"class": "k"}) in page.elements and ("b", {"id": "x"}) not in page.elements


def test_charts_measure_against_the_copy():
    slow, fast = (Benchmark(name, "a device", 10**6, seconds, 1e-3) for name, seconds in ((AWKWARD, 4e-3), ("b", 1e-3)))
    assert {AWKWARD[:-1] + " ", "25%: 4 ms, 0.2 GB/s", "100%: 1 ms, 1.0 GB/s", "copy"} <= set(texts(slow.show(fast)))
    assert slow._repr_html_() == slow.show().html
    trials = tuple(Trial(0, f"plan {n}", (20 - n) * 1e-3, n == 0, n == 18) for n in range(19))
    chart = texts(Tuning(slow, fast, trials, 3).show())
    assert {
        "50%: 2 ms, chosen",
        "5%: 20 ms, default",
        "7 slower plans not shown, 3 not tried within the budget",
    } <= set(chart)
