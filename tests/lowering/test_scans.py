"""Scans: their meaning, their kernels, and what they cost."""

import numpy as np
import pytest

import kgen
from kgen import compiler, ops
from kgen.targets import Target

TARGETS = pytest.mark.parametrize("target", ["cpu", "gpu"])
ROWS = kgen.op("out[y, x] += a[y, k] for k <= x")
INTEGRAL = kgen.op("out: int32; out[y, x] += a[j, k] for j <= y, k <= x")


def small(*shape, dtype="int32"):
    return np.random.default_rng(0).integers(0, 7, shape).astype(dtype)


@pytest.fixture
def rendered(monkeypatch):
    """The nest of each kernel that is written."""
    nests, render = [], compiler.render

    def noting(name, analysis, *rest):
        nests.append(analysis.nest)
        return render(name, analysis, *rest)

    monkeypatch.setattr(compiler, "render", noting)
    return nests


def kinds(op, *args, **options):
    return [launch.plan.kind for launch in op.lower(*args, **options).launches]


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("out[i] += a[k] for k <= i", [3, 4, 8, 9]),
        ("out[i] += a[k] for k < i", [0, 3, 4, 8]),
        ("out[i] *= a[k] for k >= i", [12, 4, 4, 1]),
        ("out[i] += a[k] for k > i", [6, 5, 1, 0]),
        ("out[i] max= a[k] if i >= k", [3, 3, 4, 4]),
        ("out[i] min= a[2k] for k ≤ i", [3, 3]),
        ("out: [6]; out[i] += a[k] for k < i", [0, 3, 4, 8, 9, 9]),
        ("out: [2]; out[i] += a[k] for k <= i", [3, 4]),
        ("out[i] += a[k] for k <= i, k < 3", [3, 4, 8]),
        ("out[i] += a[k] for k <= i if a[k] > 1", [3, 3, 7, 7]),
        ("out[2i] += a[k] * a[c] for k <= i", [27, 0, 36, 0, 72, 0, 81, 0]),
        ("a: inout; a[i] += a[k] for k < i", [3, 4, 8, 9]),
        ("out[i] += a[a[k] - 1] for k <= i", [4, 7, 8, 11]),
    ],
)
def test_spellings(text, wanted):
    op, a = kgen.op(text), np.array([3, 1, 4, 1])
    assert "scan" in kinds(op, a)
    assert op.reference(a.copy()).tolist() == op(a).tolist() == wanted


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("out[i] = a[k] for k <= i", "a scan needs a reduction"),
        ("out[i] += a[k] for k == i", "`k` has no range here"),
        ("out[i] += a[k] for k <= 3", "`k` has no range here"),
        ("out[i] += a[k] for k < i + 1", "ends at a bare index"),
        ("out[i] = cummax(a[i])", r"max= in\[y, k\] for k <= x"),
        ("out[i] = out[i - 1] + a[i]", "A running total is a scan"),
        ("p: int32; out[p] += a[k] for k <= p", "`p` is not an index"),
    ],
)
def test_bad_clauses(text, message):
    with pytest.raises(kgen.NotationError, match=message):
        kgen.op(text)


def test_a_term_that_no_element_takes_is_not_checked():
    op, table = kgen.op("out[i] += table[ids[k]] for k < i"), np.array([5, 6])
    assert op(table, [1, 0, 9]).tolist() == [0, 6, 11]
    with pytest.raises(kgen.BoundsError, match="k = 1"):
        op(table, [1, 9, 0])


@TARGETS
@pytest.mark.parametrize(
    ("shape", "axis"), [((5, 1101), 1), ((37, 3), 1), ((70, 3), 0), ((3, 70, 21), 1), ((300_001,), 0), ((9000, 33), 0)]
)
def test_every_axis(target, shape, axis):
    x = small(*shape, dtype="float32")
    np.testing.assert_array_equal(ops.cumsum.with_options(target=target)(x, axis), x.cumsum(axis))


@TARGETS
def test_backwards_exclusive_and_nan(target):
    x = small(3, 203, dtype="float16")
    x[1, 100] = np.nan
    got = ops.cummax.with_options(target=target)(x, -1, exclusive=True, reverse=True)
    np.testing.assert_array_equal(got[:, :-1], np.maximum.accumulate(x[:, :0:-1], 1)[:, ::-1])
    assert (got[:, -1] == -np.inf).all()


@TARGETS
@pytest.mark.parametrize("shape", [(37, 50), (600, 501), (9, 21, 3)])
def test_integral_image(target, shape):
    x, borders = small(*shape, dtype="uint8"), [(1, 0), (1, 0), (0, 0)][: len(shape)]
    got = ops.integral_image.with_options(target=target)(x, "int32", "NHWC" if len(shape) == 3 else "NCHW")
    np.testing.assert_array_equal(got, np.pad(x.cumsum(0).cumsum(1), borders))


def test_types_and_arguments_follow_numpy_and_pytorch():
    x = small(4, 5, dtype="uint8")
    for name in ("cumsum", "cumprod"):
        for arguments in ((), (0,), (-1, "float32")):
            np.testing.assert_array_equal(
                getattr(ops, name).reference(x, *arguments), getattr(np, name)(x, *arguments), strict=True
            )
    np.testing.assert_array_equal(ops.cummin(input=x, dim=1), np.minimum.accumulate(x, 1), strict=True)
    assert ops.cumsum(np.zeros((0, 3)), 0).shape == (0, 3)
    with pytest.raises(kgen.ShapeError, match="dim"):
        ops.cumsum(x, dim=2)


@TARGETS
def test_many_rows_take_one_pass_and_few_take_three_launches(target):
    for axis in range(3):
        assert kinds(ops.cumsum, kgen.Spec((256, 256, 256), "float32"), axis, target=target) == ["scan"]
    totals, *scans = kinds(ops.cumsum, kgen.Spec(1 << 24, "float32"), target=target)
    assert totals != "scan" and scans == ["scan", "scan"]


def test_what_surrounds_a_scan_fuses():
    op = kgen.op(lambda x, y: ops.flip(ops.cumsum(ops.flip(x * 2, 1), 1), 1) + y)
    x, y = small(6, 70), small(6, 1)
    assert kinds(op, x, y) == ["scan"]
    np.testing.assert_array_equal(op(x, y), (2 * x)[:, ::-1].cumsum(1)[:, ::-1] + y)
    assert kinds(INTEGRAL, kgen.Spec((48, 640), "uint8"), target="cpu") == ["scan"]


def test_reductions_around_a_scan():
    op, x = kgen.op(lambda x: (c := ops.cumsum(x - ops.max(x, 1, True), 1)) - ops.min(c, 1, True)), small(5, 90)
    np.testing.assert_array_equal(op(x), op.reference(x))


@pytest.mark.parametrize("target", ["cpu", Target("wide", "gpu", 2, 64, 32 << 10, 16)], ids=["cpu", "gpu"])
@pytest.mark.parametrize("axis", [0, 1])
def test_an_open_kernel_gives_the_bits_of_a_shapes_own(target, axis, rendered):
    def fresh():
        return kgen.op(lambda x: ops.cumsum(x, axis)).with_options(target=target)

    shared = fresh()
    arrays = [np.random.default_rng(n).normal(size=(70 + n, 140 + 3 * n)).astype("float32") for n in range(12)]
    results = list(map(shared, arrays))
    assert len(rendered) <= 5
    assert results[-1].tobytes() == fresh()(arrays[-1]).tobytes()
    np.testing.assert_allclose(results[-1], arrays[-1].cumsum(axis), atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "axis", "backwards"), [((20_001,), 0, False), ((3000, 9), 0, True), ((9, 900), 1, True)]
)
def test_in_blocks(shape, axis, backwards, rendered):
    x, options = small(*shape), {"exclusive": backwards, "reverse": backwards}
    got = ops.cumsum.with_options(block_bytes=32 << 10)(x, axis, **options)
    np.testing.assert_array_equal(got, ops.cumsum.reference(x, axis, **options))
    assert rendered and not any(nest.reductions for nest in rendered)


def test_pictures():
    assert "carries" in ROWS.lower(kgen.Spec((6, 70), "float32"), target="gpu").show().svg
    assert r"\le" in ROWS._repr_latex_()


@pytest.mark.parametrize(("axis", "backwards"), [(0, False), (1, True)])
def test_an_export_takes_each_term_once(axis, backwards, tmp_path):
    op = kgen.op(lambda x: ops.cumsum(x, axis, exclusive=backwards, reverse=backwards) + 1, name="scan")
    loaded = kgen.load(op.export(tmp_path, "HxW:float16")[2])
    for shape in [(5, 37), (1, 1), (0, 3), (2, 300_000), (300_000, 2)]:
        x = small(*shape, dtype="float16") - 3
        np.testing.assert_array_equal(loaded(x), op.reference(x))
