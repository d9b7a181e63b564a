"""A warm call, which skips the sorting of its arguments, does what the first call did."""

import numpy as np
import pytest

import kgen
from benchmarks import calls

X = np.arange(12, dtype="float32").reshape(3, 4)


def agree(op, *cases):
    """Each case is some arguments and keywords. All have left their shortcuts by the second round."""
    for args, kwargs in cases * 2:
        np.testing.assert_array_equal(op(*args, **kwargs), op.reference(*args, **kwargs), strict=True)


def test_equal_parameters_of_different_types_are_told_apart():
    op = kgen.op(lambda x, p: x + len(repr(p)))
    plain = 1, True, "1", None, np.float32, np.dtype("float32")
    nested = (1,), (True,), (1.0,), (0.0,), (-0.0,), [0.0], [-0.0], ((1,),), ((True,),), ((1.0,),)
    agree(op, *(((X, p), {}) for p in (*plain, *nested)))


def test_a_list_may_change_between_calls():
    op, order = kgen.op(lambda x, order: x.transpose(order)), [0, 1]
    for shape in [(4, 3), (3, 4)] * 2:
        order.reverse()
        assert op(X, order).shape == shape


def test_keywords_go_by_name():
    op = kgen.op(lambda x, a=2.0, b=3.0: x * a - b)
    keywords = {"a": 5.0}, {"b": 5.0}, {"a": 7.0, "b": 1.0}, {"b": 7.0, "a": 1.0}, {"a": X}, {"b": np.float64(2)}
    agree(op, ((X, 9.0), {}), *(((X,), given) for given in keywords))


def test_each_call_has_its_own_scalar():
    op = kgen.op(lambda x, gain: x * gain)
    with np.errstate(all="raise"):
        for gain in (0.1, 0.0, -0.0, 1e-60, 1e-40, 3e38, 1e60, float("inf"), 2.5) * 2:
            result = op(np.ones(3, "float32"), gain)
            with np.errstate(all="ignore"):
                assert result.tobytes() == np.full(3, gain, "float32").tobytes()


def test_a_float_whose_value_the_trace_needs_is_not_forgotten():
    op = kgen.op(lambda x, share: x[: int(share * 3)])
    assert [len(op(X, share)) for share in (0.4, 0.7, 1.0) * 2] == [1, 2, 3] * 2


def test_numbers_and_tuples_that_stand_for_arrays_are_converted_each_time():
    agree(kgen.op("out[i] = a[i] + b[i]"), ((X[0], (1, 2, 3, 4)), {}), ((X[0], (4, 3, 2, 1)), {}))
    agree(kgen.op("out[i] = a[i] + b[]"), ((X[0], 1.5), {}), ((X[0], 2.5), {}), ((X[0], 3), {}))


def test_tensors_and_arrays_of_one_shape_each_get_their_own_kind():
    torch = pytest.importorskip("torch")
    op, tensor = kgen.op(lambda x, y: x + y), torch.tensor(X)
    for _ in range(3):
        assert type(op(X, y=X)) is np.ndarray
        assert torch.equal(op(X, y=tensor), 2 * tensor)
        assert op(X, y=X, out=(out := torch.zeros(3, 4))) is out and torch.equal(out, 2 * tensor)
        assert op(X, y=tensor.clone().requires_grad_()).requires_grad


def test_a_loaded_op_follows_its_keywords_and_its_out(tmp_path):
    kgen.op("out[i] = in[i] * gain", name="scale").export(tmp_path, "N:float32")
    loaded, out = kgen.load(tmp_path / "scale.json"), np.zeros(4, "float32")
    for gain in (2, 2.5, 0.0, -0.0) * 2:
        assert loaded(X[1], gain=gain).tobytes() == (X[1] * gain).tobytes()
        assert loaded(X[2], gain=gain, out=out) is out and out.tobytes() == (X[2] * gain).tobytes()
    with pytest.raises(kgen.ShapeError):
        loaded(X[1], gain=2, out=out[:3])


def test_one_kernel_takes_host_and_device_arrays_in_turn():
    op = kgen.op(lambda x: x + 1)
    for step in range(4):
        np.testing.assert_array_equal(op(X + step), X + step + 1)
        np.testing.assert_array_equal(op(kgen.to_device(X - step)).get(), X - step + 1)


def test_every_interface_of_the_calls_suite_is_right_when_warm():
    for interface in [*calls.interfaces().values()] * 2:
        calls.check(interface)
