"""Calling an op: kinds of arrays, `out=`, options, lowering and copies of ops."""

import copy
import pickle

import numpy as np
import pyopencl.array
import pytest
from language_kit import equal, ints, ramp

import kgen
from kgen import ops

M = ramp(5, 18)
turn = kgen.op("out[x, y] = a[y, x]", name="turn")
split = kgen.op("even[i] = a[2i]; odd[i] = a[2i + 1]")


@pytest.mark.parametrize("view", [M[1:, 3:], M[::-2, ::3], np.asfortranarray(M), np.broadcast_to(M[0], (3, 18))])
def test_any_view_goes_in(view):
    equal(turn(view), view.T)


def test_nested_lists_are_arrays():
    equal(turn([[1, 2]]), np.array([[1], [2]]))
    equal(ops.transpose([[1, 2]]), np.array([[1], [2]]))


def test_device_arrays_give_device_arrays_on_their_queue():
    x = kgen.to_device(M)
    result = turn(x[2:])
    assert isinstance(result, pyopencl.array.Array) and result.queue == x.queue
    equal(result.get(), M[2:].T)


def test_out_may_be_a_view_and_is_returned():
    frame = np.zeros((20, 12), "int32")
    view = frame[1:-1, 10:0:-2]
    assert turn(M, out=view) is view
    equal(view, M.T)
    assert np.count_nonzero(frame) == M.size


def test_out_may_overlap_the_input():
    square = ramp(40, 40)
    turn(square, out=square)
    equal(square, ramp(40, 40).T)
    line = ramp(8)
    split(line, out=(line[4:], line[:4]))
    equal(line, ints([11, 13, 15, 17, 10, 12, 14, 16]))


@pytest.mark.parametrize(
    ("out", "kind"),
    [
        (np.zeros((5, 18), "int32"), kgen.ShapeError),
        (np.zeros((18, 5), "float32"), kgen.DTypeError),
        ((np.zeros((18, 5), "int32"),) * 2, kgen.NotationError),
    ],
)
def test_an_out_that_does_not_fit_is_untouched(out, kind):
    with pytest.raises(kind, match="out="):
        turn(M, out=out)
    assert not np.any(out)


def test_a_map_may_use_the_names_of_kgens_own_keywords():
    loss = kgen.op("error[i] = out[i] - target[i]")
    equal(loss(out=ints([5]), target=ints([3])), ints([2]))
    assert loss.with_options(target="cpu").lower(out=ints([5]), target=ints([3])).outputs == (kgen.Spec(1, "int32"),)


def test_lowering_builds_nothing_and_describes_each_launch():
    before = kgen.cache_info()
    op = kgen.op("out[y, x] = float16(a[y, x])", name="halve").with_options(vec_size=8)
    program = op.lower(kgen.Spec((4, 1001), "uint8"), target="cpu")
    (launch,) = program.launches
    assert kgen.cache_info() == before
    assert program.outputs == (kgen.Spec((4, 1001), "float16"),)
    assert (launch.macros["DATA_TYPE_IN"], launch.macros["VEC_SIZE"]) == ("uchar", 8)
    assert "DATA_TYPE_OUT" in launch.macros and launch.source == program.source
    assert all(whole % part == 0 for whole, part in zip(launch.global_size, launch.local_size, strict=True))
    assert "halve: uint8[4, 1001] -> float16[4, 1001]" in program.explain()


def test_a_spec_cannot_be_run():
    with pytest.raises(kgen.NotationError, match="no data"):
        turn(kgen.Spec((2, 2), "int32"))


def test_options_make_a_new_op():
    forced = turn.with_options(target="gpu").with_options(vec_size=2)
    equal(forced(M), M.T)
    assert forced.lower(M).launches[0].macros["VEC_SIZE"] == 2
    assert (turn.options.target, turn.options.vec_size) == (None, None)


@pytest.mark.parametrize("options", [{"vec_size": 5}, {"vec_size": 4.0}, {"target": "tpu"}, {"tile": 8}])
def test_bad_options_are_named(options):
    with pytest.raises(kgen.Error, match=next(iter(options))):
        turn.with_options(**options)


@pytest.mark.parametrize("op", [turn, ops.transpose, ops.transpose.with_options(vec_size=4)], ids=repr)
def test_an_op_that_has_run_can_be_pickled_and_copied(op):
    op(M)
    for clone in (pickle.loads(pickle.dumps(op)), copy.deepcopy(op)):
        assert (clone.name, clone.options) == (op.name, op.options)
        equal(clone(M), M.T)
