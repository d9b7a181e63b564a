"""The explorer's sliders."""

import base64
import re

import numpy as np
import pytest
from notebook_kit import Page

import kgen
from kgen import ops
from kgen.display import maps
from kgen.display.settings import Call

LOOK_UP = kgen.op("out[i, c] = table[ids[i], c]")


def drawn(explorer):
    images = re.findall(r"svg\+xml;base64,([^\"]*)", explorer.views["elements"].value)
    return b"".join(map(base64.b64decode, images)).decode()


def test_sliders_update_the_pictures_and_the_source():
    explorer = kgen.op("out[r, S*x] = in[r, x] * scale[r]").explore((3, 20), (3,), S=range(1, 4))
    assert list(explorer.sliders) == ["in axis 0", "in axis 1", "S", "vector width", "plan for"]
    for label, value in {"in axis 0": 2, "in axis 1": 21, "vector width": 4}.items():
        explorer.sliders[label].value = value
    assert "scale (2,) to out (2, 21)" in explorer.views["elements"].value
    assert "x = 17 to 20" in explorer.views["work-items"].value
    assert "VEC_SIZE=4" in Page(explorer.views["source"].value).text
    explorer.sliders["S"].value = 3
    assert "out (2, 63)" in explorer.views["elements"].value


@pytest.mark.parametrize(
    ("op", "args", "starts"),
    [
        (LOOK_UP, ((5, 3), np.array([4, 0, 2, 2])), {"table axis 0": 5, "table axis 1": 1, "ids axis 0": 1}),
        (kgen.op("out[x // S] += in[x]", S=2), ((6,),), {"in axis 0": 1, "S": 1}),
        (kgen.op("in: [2N, 3]; out[i] = in[N + i, 2]"), ((6, 3),), {"in axis 0": 2}),
        (kgen.op("out[i] += a[i, k] * b[k]"), ((4, 4), (4,)), {"a axis 0": 1, "a axis 1": 1}),
        (kgen.op(lambda x, step=2: x[::step], name="skip"), ((6,),), {"x axis 0": 1, "step": 1}),
    ],
)
def test_every_slider_works_from_end_to_end(op, args, starts):
    call = Call(op, args, {})
    assert {setting.label: call.offered(setting, {})[0] for setting in call.settings} == starts
    for setting in call.settings:
        offered = call.offered(setting, {})
        for value in (*offered[:2], offered[-1]):
            maps.show(op, *call.arguments(dict.fromkeys(setting.places, value)))


def test_a_slider_follows_the_others():
    explorer = kgen.op("out[i] += in[i + k] for k < K").explore((4,), K=2)
    length, window = explorer.sliders["in axis 0"], explorer.sliders["K"]
    assert (length.options[0], window.options[-1]) == (2, 4)
    length.value = 7
    window.value = 6
    assert (length.options[0], window.options[-1], length.value) == (6, 7, 7)
    assert "in (7,) to out (2,)" in explorer.views["elements"].value


def test_an_array_keeps_its_values():
    explorer = LOOK_UP.explore((5, 1), np.array([4, 0, 2]))
    explorer.sliders["ids axis 0"].value = 5
    assert "out[3, 0] ← table[4, 0], ids[3]" in explorer.views["elements"].value
    assert "table axis 0: 5; table axis 1: 1; ids axis 0: 5; vector width: auto" in explorer._bundle()["text/html"]


def test_a_photograph_stays_one_and_an_array_becomes_none():
    explorer = ops.transpose.explore(np.zeros((40, 48, 3), "uint8"), (1, 0, 2))
    assert list(explorer.sliders) == ["x axis 0", "x axis 1", "vector width", "plan for"]
    explorer.sliders["x axis 0"].index = 0
    assert "uint8 (48, 32, 3)" in drawn(explorer) and drawn(explorer).count("<image") == 2
    explorer = kgen.op("out[x, y] = in[y, x]").explore(np.ones((31, 40)))
    explorer.sliders["in axis 0"].value = 32
    assert "(40, 32)" in drawn(explorer) and "<image" not in drawn(explorer)


def test_an_empty_range_is_explained():
    with pytest.raises(kgen.NotationError, match=r"Did you mean `range\(1, 3\)`"):
        kgen.op("out[S*x] = in[x]").explore((3,), S=range(3, 1))


def test_the_explorer_shows_an_error_and_recovers():
    explorer = kgen.op("out[x] = in[x] for x < 4").explore((3,))
    assert "in[3] is outside" in explorer.views["elements"].value and not explorer.views["source"].value
    explorer.sliders["in axis 0"].value = 5
    assert "kernel void" in Page(explorer.views["source"].value).text
