"""`op.show` tells the truth about where elements go."""

import base64
import io
import math
import re
import tracemalloc

import numpy as np
import pytest
from notebook_kit import AWKWARD, Page, failure, origins, texts, tooltips, words
from PIL import Image

import kgen
from kgen import ops
from kgen.display import preimage


@kgen.op
def fused(image):
    return ops.upsample(ops.pad(ops.flip(image, 1), 1, mode="reflect").T)[1:, ::3]


MOVES = [
    (kgen.op("out[2y, 2x] = in[y, x]"), (3, 4)),
    (kgen.op("out[x, y] = in[y, x]"), (40, 50)),
    (kgen.op("in: [H, W]; out[H-1-y, (x+7) % W] = in[y, x]"), (300, 200)),
    (kgen.op("out[y // 2, 2x + y % 2] = in[y, x]"), (100, 90)),
    (kgen.op("out[y, x] = in[y, 40x]"), (30, 900)),
    (kgen.op("out[abs(x - 70), y] = in[y, x] if x <= 70"), (30, 90)),
    (kgen.op("out[max(3x - 1, 0)] = in[x]"), (500,)),
    (kgen.op("out[y, x] = in[y, x - 2] if x >= 2 else in[x, y] for x < 6"), (6, 6)),
    (kgen.op("out[n, y, x, c] = in[n, c, y, x]"), (3, 20, 30, 40)),
    (kgen.op("_t[x, y] = in[y, x]; out[y, 3x] = _t[y, x]"), (50, 60)),
    (fused, (3, 4)),
    (fused, (70, 80)),
]


@pytest.mark.parametrize(("op", "shape"), MOVES)
def test_each_cell_names_the_element_that_the_reference_puts_there(op, shape):
    moved = op.reference(np.arange(1, math.prod(shape) + 1).reshape(shape))
    found = origins(op.show(shape))
    assert len(found) >= min(moved.size, 16)
    for target, source in found.items():
        number = moved[tuple(map(int, re.findall(r"\d+", target.partition("[")[2])))]
        position = ", ".join(map(str, np.unravel_index(max(number - 1, 0), shape)))
        assert source.endswith(f"[{position}]" if number else "the fill"), target


def test_an_element_keeps_its_colour_and_number():
    picture = kgen.op("out[2y, 2x] = in[y, x]", fill=-1).show((3, 4))
    cells = re.findall(r'fill="(#\w+)"/>\n<text[^>]*class="cell">(\d+)<', picture.svg)
    assert cells[:12] == cells[12:] and len(set(dict(cells))) == 12
    assert texts(picture).count("-1") == 36


def test_cells_show_their_values_or_say_that_they_are_rounded():
    copy = kgen.op("out[i] = in[i]")
    exact = copy.show(np.array([14999, -0.004, 1e10, -1234567, 2.5e-9, -np.inf]))
    assert {"14999", "-0.004", "1e10", "-1234567", "2.5e-9", "-inf"} <= set(texts(exact))
    assert "rounded" not in words(exact) and "1-2.5j" in texts(copy.show(np.array([1 - 2.5j])))
    values = np.random.default_rng(0).normal(size=32) * 10.0 ** np.arange(-16, 16)
    picture = copy.show(values)
    shown = re.findall(r'class="cell">([^<]*)<', picture.svg)[:32]
    assert np.allclose(np.array(shown, float), values, rtol=0.005, atol=0) and "rounded" in words(picture)
    assert tooltips(picture)[0] == f"in[0] = {values[0]} → out[0]"


def test_a_reduction_leaves_its_identity_and_not_the_fill():
    picture = kgen.op("out[2x] max= in[x]", fill=7).show((2,))
    assert "out[1] = -inf ← the identity of max=" in tooltips(picture) and "fill" not in words(picture)


@pytest.mark.parametrize(
    ("op", "args", "call"),
    [
        (MOVES[1][0], (3, 5), "show((3, 5))"),
        (MOVES[1][0], ([3, 5],), "show((3, 5))"),
        (MOVES[6][0], (5,), "show((5,))"),
        (kgen.op("out[y, x] = a[y, x] + b[x]"), (3, 5, 5), "show((3, 5), (5,))"),
        (fused, (3, 5), "show((3, 5))"),
    ],
)
def test_a_shape_without_its_brackets_is_pointed_out(op, args, call):
    with pytest.raises(kgen.NotationError, match="a shape is a tuple") as caught:
        op.show(*args)
    assert f"`{call}`" in caught.value.advice and origins(eval(call, {"show": op.show}))


def test_reductions_and_several_inputs():
    picture = kgen.op("out[i] += a[i, k] * b[k] if k != i").show((2, 2), b=kgen.Spec((2,), "int8"))
    assert origins(picture) == {"out[0]": "a[0, 1], b[1]", "out[1]": "a[1, 0], b[0]"}
    assert {"a[0, 0]", "b[0] → out[1]"} <= set(tooltips(picture))


def test_a_fused_reduction_reaches_the_whole_row():
    assert set(origins(ops.softmax.show((2, 3))).values()) == {f"x[{r}, 0], x[{r}, 1], x[{r}, 2]" for r in (0, 1)}


def test_padding_is_not_a_gap():
    assert origins(ops.pad.show((1,), (1, 0))) == {"out[0]": "no input", "out[1]": "x[0]"}


def test_lists_of_shapes_and_tuples_that_are_parameters():
    assert origins(ops.concat.show([(1,), (1,)], 0)) == {"out[0]": "tensors0[0]", "out[1]": "tensors1[0]"}
    assert "(2, 6)" in texts(ops.upsample.show((1, 2), (2, 3)))


def test_an_update_in_place_is_drawn_and_not_made():
    data = np.array([5, 6, 7])
    picture = kgen.op("a: inout; a[i] = a[i + 1]").show(data)
    assert origins(picture) == {"a[0]": "a[1]", "a[1]": "a[2]", "a[2]": "a[2]"}
    assert "a[0] = 6 ← a[1]" in tooltips(picture) and "left as it was" in words(picture)
    assert data.tolist() == [5, 6, 7]


def test_positions_from_data():
    gather, scatter = kgen.op("out[i] = in[at[i]]"), kgen.op("out: [2]; out[at[i]] += in[i]")
    assert origins(gather.show((4,), np.array([-1, 0]))) == {"out[0]": "in[3], at[0]", "out[1]": "in[0], at[1]"}
    assert origins(scatter.show(np.array([1]), (1,))) == {"out[0]": "the identity of +=", "out[1]": "at[0], in[0]"}
    with pytest.raises(kgen.NotationError, match="values in `at`"):
        gather.show((4,), kgen.Spec((2,), "int32"))
    for size in (4, 1 << 24):
        with pytest.raises(kgen.BoundsError, match="At i = 1"):
            gather.show(np.zeros(size, "int8"), np.array([0, size]))
    assert "lie outside" in words(gather.show((1 << 24,), np.array([1 << 24])))


@pytest.mark.parametrize(
    ("text", "shapes"),
    [("out[] = in[]", [()]), ("out[i] = in[i]", [(0,)]), ("out[i] = i for i < 3", []), ("out[] += in[i]", [(0,)])],
)
def test_tensors_with_next_to_nothing_in_them(text, shapes):
    assert "out" in texts(kgen.op(text).show(*shapes))


@pytest.mark.parametrize(
    "op", [MOVES[0][0], MOVES[2][0], MOVES[3][0], fused, ops.softmax, kgen.op("out[] += in[y, x]")], ids=repr
)
@pytest.mark.parametrize("given", [(4096, 4096), np.broadcast_to(np.float32(1), (4096, 4096))], ids=["shape", "array"])
def test_a_large_map_costs_little(op, given):
    builds = kgen.cache_info().builds
    tracemalloc.start()
    picture = op.show(given)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4096 * 4096, "a byte for each element: the map was evaluated whole"
    assert kgen.cache_info().builds == builds
    assert len(picture.html.encode()) + len(picture.svg.encode()) < 500_000
    assert "Only a part is shown" in words(picture)


def test_a_reduction_that_is_cut_short_says_so(monkeypatch):
    total = kgen.op("out[] += in[i]")
    assert "first terms" not in words(total.show((100,)))
    monkeypatch.setattr(preimage, "_MOST_POINTS", 50)
    assert "first terms" in words(total.show((100,)))


def images(picture):
    found = re.findall(r'href="data:image/\w+;base64,([^"]*)"', picture.svg)
    return [np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))) for data in found]


def test_images_show_before_and_after():
    photo = np.random.default_rng(0).integers(0, 256, (40, 48, 3), "uint8")
    before, after = images(kgen.op("out[c, x, y] = in[y, x, c]").show(photo))
    assert np.array_equal(before, photo) and np.array_equal(after, photo.swapaxes(0, 1))


@pytest.mark.parametrize(("dtype", "white"), [("float32", 1), ("float16", 255), ("uint8", 255), ("int32", 1000)])
def test_a_change_of_brightness_shows(dtype, white):
    photo = (np.linspace(0, white, 40 * 48 * 3).reshape(40, 48, 3)).astype(dtype)
    value = "in[y, x, c] // 4" if dtype == "int32" else "in[y, x, c] * 0.25"
    before, after = images(kgen.op(f"out[y, x, c] = {value}").show(photo))
    assert before.max() == 255 and np.abs(after - before / 4).max() <= 1


def test_images_on_different_scales_say_so():
    photo = np.random.default_rng(0).integers(0, 256, (40, 48, 3), "uint8")
    picture = kgen.op("out[y, x, c] = in[y, x, c] / 255").show(photo)
    assert np.array_equal(*images(picture)) and "does not compare" in words(picture)
    assert {"black is 0, white 255", "black is 0, white 1"} <= set(texts(picture))


def test_a_much_larger_image_keeps_its_proportions():
    picture = ops.upsample.show(np.zeros((3, 32, 64), "uint8"), 4)
    sizes = re.findall(r'<image [^>]*width="(\d+)" height="(\d+)"', picture.svg)
    assert [int(width) / int(height) for width, height in sizes] == [2, 2] and "smaller scale" in words(picture)


def test_a_large_image_is_computed_on_the_device_and_left_alone():
    photo = np.full((1100, 1000, 3), 40, "uint8")
    picture = kgen.op("a: inout; a[y, x, c] = 255 - a[y, x, c]").show(photo)
    assert [round(image.mean()) for image in images(picture)] == [40, 215]
    assert (photo == 40).all() and len(picture.html) < 100_000


def test_counterexamples():
    stray = failure("out[y, x] = in[y, x + 1] for x < 6", (1, 6)).show()
    assert {"in[0, 6] is outside", "at y = 0, x = 5"} <= set(texts(stray))
    race = failure("out[y + x] = in[y, x]", (2, 2)).show()
    assert {"out[1] is written twice", "at y = 0, x = 1", "and at y = 1, x = 0"} <= set(texts(race))
    far = failure("out[c, x] = in[c - 1000000, 0, x] for c < 1", (9, 4096, 4096)).show()
    assert "[-1000000, :, :]" in texts(far) and len(far.svg) < 20_000
    with pytest.raises(kgen.NotationError, match="no counterexample"):
        failure("out[x] = in[x, x, x]", (2,)).show()


def test_names_stay_text():
    def function(x):
        return x.T

    op = kgen.op(function, name=AWKWARD)
    for picture in (op.show((2, 2)), op.lower(kgen.Spec((2, 2), "int8"), target="cpu").show()):
        assert {tag for tag, _ in Page(picture.html).elements} == {"div", "img", "style", "svg", "a", "rect", "path"}
        assert "b" not in {tag for tag, _ in Page(picture.svg).elements}
    assert AWKWARD[:-1] in texts(op.show((2, 2))) and AWKWARD[:-1] in Page(op.show((2, 2)).html).text


def test_saving(tmp_path):
    picture = MOVES[0][0].show((2, 2))
    picture.save(tmp_path / "a.svg")
    assert (tmp_path / "a.svg").read_text(encoding="utf-8") == picture.svg
    with pytest.raises(kgen.NotationError, match=r"\.svg or \.html"):
        picture.save(tmp_path / "a.png")
