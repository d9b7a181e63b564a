"""Reductions and data-dependent indexing, against NumPy."""

import numpy as np
import pytest
from ops_kit import FLOATS, NUMBERS, Case, averaged, data, each, is_float, over, proved_reference, rounded, same

import kgen
from kgen import ops

FULL = ((3, 5, 19), (1, 1, 1))
SHAPES = (*FULL, (0, 5, 2), (2, 3, 0))
AXES = [{"axis": -1}, {}, {"axis": ()}, {"keepdims": True}, {"axis": 0}, {"axis": (0, 2), "keepdims": True}]
ONE_AXIS = [{"axis": -1}, {}, {"keepdims": True}, {"axis": 0, "keepdims": True}]


def accumulated(function):
    def want(x, **params):
        return rounded(function(x.astype("float64"), **params), x) if is_float(x.dtype) else function(x, **params)

    return want


def average(x, **params):
    return averaged(x.astype("float64").sum(**params) / np.ones(x.shape).sum(**params), x)


def spread(function):
    return lambda x, **params: averaged(function(x.astype("float64"), **params), x)


def log_softmax(x, axis):
    x = x.astype("float64")
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def positions(shape, extent, dtype="int64"):
    return np.random.default_rng(1).integers(0 if dtype == "uint8" else -extent, extent, shape).astype(dtype)


def hot(labels, num_classes, axis=-1, dtype="int64", on_value=1, off_value=0):
    marks = np.eye(num_classes, dtype=bool)[labels]
    return np.moveaxis(np.where(marks, on_value, off_value), -1, axis).astype(dtype)


def scattered(x, indices, updates, axis):
    out, at = x.copy(), list(np.indices(indices.shape))
    at[axis] = indices
    np.add.at(out, tuple(at), updates)
    return out


def whole_updates(x):
    shape = (*x.shape[:-1], 4)
    return np.rint(x).astype(x.dtype), positions(shape, 3), data(shape, "int8").astype(x.dtype)


TABLES = ((5, 7, 19), (5, 5, 5), (5, 0, 5))
PICKS = [
    {"indices": positions((2, 3), 5), "axis": 0},
    {"indices": -1, "axis": -1},
    {"indices": np.int32(2), "axis": 0},
    {"indices": positions(0, 5), "axis": 0},
    {"indices": positions(9, 5, "uint8"), "axis": -1},
]
CASES = [
    Case("sum", accumulated(np.sum), AXES, SHAPES, (*NUMBERS, "bool"), ulps=256),
    Case("sum", np.sum, [{"axis": 1, "dtype": "int16"}], SHAPES, ("uint8", "int32")),
    Case("prod", accumulated(np.prod), over("axis", 0, 1), SHAPES, NUMBERS, ulps=8),
    Case("mean", average, AXES, SHAPES, NUMBERS, ulps=16),
    Case("var", spread(np.var), [{"axis": -1}, {"ddof": 1}, {"axis": (0, 2), "keepdims": True}], FULL[:1], NUMBERS,
         ulps=16),
    Case("std", spread(np.std), over("axis", 0), FULL, ulps=16, dtypes=FLOATS),
    Case("max", np.max, AXES, FULL, (*NUMBERS, "bool")),
    Case("min", np.min, AXES, FULL, (*NUMBERS, "bool")),
    Case("max", np.max, [{"axis": -1, "initial": 3}], SHAPES, NUMBERS),
    Case("min", np.min, [{"axis": 0, "initial": 3}], SHAPES, NUMBERS),
    Case("argmax", np.argmax, ONE_AXIS, FULL, (*NUMBERS, "bool")),
    Case("argmin", np.argmin, ONE_AXIS, FULL, (*NUMBERS, "bool")),
    Case("softmax", lambda x, axis: rounded(np.exp(log_softmax(x, axis)), x), over("axis", -1, None, (0, 2), 1), SHAPES,
         NUMBERS, ulps=16),
    Case("log_softmax", lambda x, axis: rounded(log_softmax(x, axis), x), over("axis", -1), SHAPES, FLOATS, ulps=16),
    Case("take", np.take, PICKS, TABLES),
    Case("take", np.take, [{"indices": positions((2, 3), 20, "int8")}], TABLES[:2]),
    Case("gather", lambda x, indices: x[indices], over("indices", positions(4, 5)), TABLES),
    Case("take_along_axis", np.take_along_axis,
         [{"indices": positions((5, 7, 4), 5), "axis": -1}, {"indices": positions(4, 5), "axis": None},
          {"indices": positions((3, 1, 19), 5, "int32"), "axis": 0}], ((5, 7, 19), (5, 1, 19))),
    Case("embedding", lambda ids, table: table[ids], [{}], ((11, 19), (1, 1), (3, 0)),
         arguments=lambda x: (positions((2, 6), len(x), "int32"), x)),
    Case("one_hot", hot, [{"num_classes": 19}, {"num_classes": 7, "axis": 0, "dtype": "float16", "on_value": 0.9}],
         ((3, 5), (1,), (0, 2), ()), ("int64", "uint8", "int8"),
         arguments=lambda x: (positions(x.shape, 7, x.dtype.name),)),
    Case("scatter_add", scattered, over("axis", -1, 0), ((3, 5, 19), (3, 0, 4)), ("float32", "int32", "float64"),
         arguments=whole_updates),
]  # fmt: skip


@each(CASES)
def test_agrees_with_numpy(run):
    run()


@pytest.mark.parametrize("name", ["argmax", "argmin", "max", "min"])
def test_ties_infinities_and_nan_as_in_numpy(name):
    x = np.float32([[1, 7, 7, 1], [0, np.nan, np.inf, np.nan], [-np.inf] * 4, [np.inf] * 4, [-0.0, 0, 0, -0.0]])
    same(getattr(ops, name)(x, 1), getattr(np, name)(x, 1))


@pytest.mark.parametrize("name", ["sum", "prod", "mean", "max", "min", "argmax", "argmin"])
def test_rank_0(name):
    x = np.array(2.5, "float32")
    same(proved_reference(getattr(ops, name), x), getattr(np, name)(x))


def test_a_float16_mean_survives_a_sum_beyond_float16():
    same(ops.mean(np.full(4096, 1000, "float16")), np.float16(1000))


def test_a_variance_survives_a_large_mean():
    x = 10_000 + data((3, 500))
    np.testing.assert_allclose(ops.var(x, axis=1), x.astype("float64").var(1), rtol=1e-5)


@pytest.mark.parametrize("name", ["var", "std", "logsumexp"])
def test_a_statistic_of_rows_is_one_kernel(name):
    for target in ("cpu", "gpu"):
        assert len(getattr(ops, name).lower(kgen.Spec((4096, 1024), "float16"), -1, target=target).launches) == 1


def test_scatter_add_leaves_its_input_alone():
    x = np.array([10, 20, 30])
    ops.scatter_add(x, [0, 2, 0], [1, 2, 3])
    same(x, np.array([10, 20, 30]))


def test_a_position_out_of_range_is_refused():
    with pytest.raises(kgen.BoundsError):
        ops.embedding([3, 0], np.arange(6).reshape(3, 2))
