"""What the JIT runs also exports, in few kernels of few lines."""

import numpy as np
import pytest
from export_kit import noise

import kgen
from kgen import ops
from kgen.export import HostCall

WINOGRAD = [[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0]]
WINOGRAD += [[0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]]


def exported(op, folder, *patterns, **params):
    return kgen.load(op.with_options(vec_size=4).export(folder, *patterns, name="op", **params)[2])


def agree(op, loaded, *arrays, **scalars):
    results = (
        each if isinstance(each, tuple) else (each,) for each in (f(*arrays, **scalars) for f in (loaded, op.reference))
    )
    for got, wanted in zip(*results, strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5 * (wanted.dtype.kind == "f"), atol=1e-6, strict=True)


def winograd(x):
    def dot(row, values):
        return sum(weight * value for weight, value in zip(row, values) if weight)

    tiles = (x.shape[0] - 2) // 4, (x.shape[1] - 2) // 4
    out, (down, across, c) = kgen.tensor((36, *tiles, x.shape[2])), kgen.indices((*tiles, x.shape[2]))
    columns = [[x[4 * down + i, 4 * across + j, c] for i in range(6)] for j in range(6)]
    for i, j in np.ndindex(6, 6):
        out[6 * i + j, down, across, c] = dot(WINOGRAD[j], [dot(WINOGRAD[i], column) for column in columns])
    return out


@pytest.mark.parametrize(
    ("op", "most"),
    [(kgen.op("out[2y, 2x] = in[y, x]"), 100), (kgen.op("out[x, y] = in[y, x]"), 160), (ops.softmax, 250)],
)
def test_a_default_source_is_short(tmp_path, op, most):
    lines = op.export(tmp_path, name="op")[0].read_text().splitlines()
    assert len(lines) <= most
    assert max(len(line) for line in lines if not line.startswith("#error")) <= 120


@pytest.mark.parametrize(
    ("function", "pattern", "shapes"),
    [
        (lambda x: ops.softmax(x), "HxW:float32", [(3, 37), (2, 1), (2, 0)]),
        (lambda x: ops.log_softmax(x, 1), "NxCxW:float32", [(2, 5, 9), (1, 1, 1)]),
        (lambda x: ops.layer_norm(x, x.shape[-1:]), "HxW:float32", [(3, 37)]),
        (lambda x: ops.group_norm(x, 2), "NxCxW:float32", [(2, 6, 7), (1, 2, 3), (1, 0, 3)]),
        (lambda x: ops.var(x, 1), "HxW:float32", [(3, 37)]),
        (lambda x: ops.quantize_dynamic(x), "HxW:float32", [(3, 37), (1, 1)]),
        (lambda x: (x + 1, x * 2), "N:int32", [(9,)]),
        (lambda x: ops.cumsum(x, 0), "HxW:int32", [(5, 7), (0, 3)]),
        (winograd, "HxWxC:int32", [(10, 6, 5)]),
        (lambda x: ops.to_blocked(x), "CxHxW:uint8", [(3, 2, 9), (16, 1, 4)]),
        (lambda x: ops.pack_int4(x), "HxW:int8", [(2, 9), (2, 16)]),
    ],
)
def test_it_is_one_kernel_for_every_shape(tmp_path, function, pattern, shapes):
    op, rng = kgen.op(function), np.random.default_rng(0)
    loaded = exported(op, tmp_path, pattern)
    assert len(loaded.recipe.kernels) == 1
    for shape in shapes:
        agree(op, loaded, noise(rng, shape, pattern.partition(":")[2]))


@pytest.mark.parametrize(
    ("op", "patterns", "params", "shapes"),
    [
        (ops.quantize, ["HxW", "HxB"], {"block_size": 4}, [(1, 7), (1, 2)]),
        (ops.quantize, ["NxC", "C"], {}, [(1, 1), (1,)]),
        (ops.prelu, ["NxC", "C"], {}, [(1, 1), (1,)]),
        (
            ops.resize,
            ["HxW"],
            {"size": (kgen.Size("H"), 1), "coordinate_transformation_mode": "align_corners"},
            [(1, 5)],
        ),
    ],
)
def test_an_extent_of_one_is_no_special_case(tmp_path, op, patterns, params, shapes):
    recipe = exported(op, tmp_path, *(f"{pattern}:float32" for pattern in patterns), **params).recipe
    call = HostCall(recipe, [kgen.Spec(shape, "float32") for shape in shapes], {})
    assert call.specs[len(shapes)].shape[0] == 1


@pytest.mark.parametrize("index", ["uint8", "int64"])
def test_positions_from_data_are_checked_before_anything_is_written(tmp_path, index):
    op = kgen.op("sums: inout; sums[to[i], d] += table[at[i], d]")
    loaded = exported(op, tmp_path, sums="MxD:int32", to=f"N:{index}", table="RxD:int32", at=f"N:{index}")
    sums, table = np.zeros((3, 6), "int32"), noise(np.random.default_rng(1), (5, 6), "int32")
    to, at = np.array([2, 0, 2, 1, 2], index), np.array([4, 4, 0, 1, 3], index)
    for bad in ({"to": to + 1, "at": at}, {"to": to, "at": at + 1}):
        with pytest.raises(kgen.BoundsError):
            loaded(sums=sums, table=table, **bad)
    assert not sums.any()
    loaded(sums=sums, to=to, table=table, at=at)
    np.testing.assert_array_equal(sums, [table[at[to == row]].sum(0) for row in range(3)])


@pytest.mark.parametrize(
    "text",
    ["s: int32; out[i] = in[i] + (s * s // 3 ^ s << 2)", "in: [N]; s: int32; out[i] = in[clip(s*i, 0, N-1)] for i < N"],
)
def test_an_integer_scalar_takes_any_value(tmp_path, text):
    op = kgen.op(text)
    loaded = exported(op, tmp_path, "N:int32")
    for s in (-2, 0, 3, 70_000):
        agree(op, loaded, np.arange(9, dtype="int32"), s=s)


def test_conditions_that_clash_are_an_error(tmp_path):
    with pytest.raises(kgen.LimitError, match=r"needs N >= 302.*; and it needs N <= 127"):
        kgen.op("a: [N]; out[i] = a[i + 300] + N for i < 2").export(tmp_path, "N:int8")
    assert not list(tmp_path.iterdir())
