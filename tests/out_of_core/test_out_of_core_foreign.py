"""PyTorch tensors, DLPack and `__array__`."""

import os
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest

import kgen
from kgen import ops

FLIP = kgen.op("out[x, y] = in[y, x]")
DOUBLE = kgen.op("a: inout; a[y, x] = a[y, x] * 2")


@pytest.fixture
def torch():
    return __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "bool", "complex64"])
def test_a_strided_tensor_gives_a_tensor(torch, dtype):
    x = (torch.arange(120).reshape(10, 12) % 7).to(getattr(torch, dtype))[1::2, 2:]
    y = FLIP(x)
    assert type(y) is torch.Tensor and y.dtype == x.dtype and torch.equal(y, x.T)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_tensors_are_used_where_they_lie(torch, dtype):
    whole = torch.ones(6, 8, dtype=getattr(torch, dtype))
    view, version = whole[:, ::2], whole._version
    seen = FLIP.bind(view)[1].arrays[0]
    assert seen.ctypes.data == view.data_ptr() and seen.dtype.name == dtype
    assert DOUBLE(view) is view
    assert whole[0].tolist() == [2, 1] * 4 and whole._version > version


def test_out_may_be_a_tensor_and_keeps_its_kind(torch):
    x, out = np.arange(6, dtype="float32").reshape(2, 3), torch.zeros(3, 2)
    FLIP(x)
    assert FLIP(x, out=out) is out and np.array_equal(out.numpy(), x.T)
    plain = np.zeros((3, 2), "float32")
    assert FLIP(torch.from_numpy(x), out=plain) is plain and np.array_equal(plain, x.T)


def test_lists_of_tensors_several_outputs_and_quantized_tensors(torch):
    x = torch.arange(6, dtype=torch.int8).reshape(1, 2, 3)
    assert torch.equal(ops.depth_concat([x, x.numpy()]), torch.cat([x, x]))
    first, total = kgen.op("p[x] = in[0, 0, x]; s[] += in[c, y, x]")(x)
    assert torch.equal(first, x[0, 0]) and torch.equal(total, x.sum())
    moved = ops.transpose(kgen.Quantized(x[0], 0.5))
    assert moved.scale == 0.5 and moved.dtype == np.int8 and torch.equal(moved.data, x[0].T)


def test_a_large_tensor_streams(torch):
    x = torch.arange(64 * 64.0).reshape(64, 64)
    assert torch.equal(FLIP.with_options(block_bytes=9000)(x), x.T)


def test_tensors_that_cannot_be_used_say_what_to_do(torch):
    weight = torch.ones(2, 3, requires_grad=True)
    with pytest.raises(kgen.DTypeError, match=r"requires gradients(.|\n)*\.detach\(\)"):
        FLIP([weight[0], weight[1]])
    with torch.no_grad():
        assert torch.equal(FLIP(weight), weight.T)
    with torch._subclasses.FakeTensorMode():
        assert FLIP(torch.empty(2, 3, device="cuda")).device.type == "cuda"
        with pytest.raises(kgen.DeviceError, match=r"on mps(.|\n)*in\.cpu\(\)"):
            FLIP(torch.empty(2, 3, device="mps"))
    with pytest.raises(kgen.DTypeError, match="to_dense"):
        FLIP(torch.eye(3).to_sparse())
    with pytest.raises(kgen.DTypeError, match="float8"):
        FLIP(torch.ones(2, 3).to(torch.float8_e5m2fnuz))


def test_a_conjugated_view_is_read_with_its_values_and_never_written(torch):
    x = torch.tensor([[1 + 2j, 3 - 4j]]).conj()
    assert torch.equal(FLIP(x), x.resolve_conj().T)
    with pytest.raises(kgen.ShapeError, match="read-only"):
        FLIP(torch.ones(2, 1, dtype=torch.complex64), out=x)


@pytest.fixture
def loaded(tmp_path):
    return lambda op, pattern, **how: kgen.load(op.export(tmp_path, pattern, name="exported", **how)[2])


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("options", [{}, {"target": "gpu"}, {"block_bytes": 4000}])
def test_every_write_raises_the_version(torch, dtype, options):
    double, flip = DOUBLE.with_options(**options), FLIP.with_options(**options)
    x, source = (torch.ones(48, 48, dtype=getattr(torch, dtype)) for _ in range(2))
    for write in (double, lambda x: flip(source, out=x), lambda x: flip(x, out=x)) * 2:
        version = x._version
        write(x)
        assert x._version > version
    with torch.inference_mode():
        version = x._version
        double(x)
        assert x._version > version and double(torch.ones(48, 48, dtype=x.dtype))[0, 0] == 2
    assert source._version == 0


@pytest.mark.parametrize(("pattern", "options"), [("HxW:float32", {}), ("4x4:float32", {"target": "cpu"})])
def test_a_loaded_op_raises_the_version(torch, loaded, pattern, options):
    x, out = torch.ones(4, 4), torch.zeros(4, 4)
    loaded(DOUBLE.with_options(**options), pattern)(x)
    assert loaded(FLIP.with_options(**options), pattern)(x, out=out) is out
    assert out[0, 0] == 2 and x._version > 0 and out._version > 0


def test_autograd_notices_that_a_saved_tensor_has_changed(torch):
    weight, x = torch.ones(2, 2, requires_grad=True), torch.ones(2, 2)
    loss = (weight * x).sum()
    DOUBLE(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_tangent_is_refused_wherever_it_comes_in(torch, loaded):
    forward, plain = torch.autograd.forward_ad, torch.ones(2, 2)
    with forward.dual_level(), torch.no_grad():
        dual = forward.make_dual(torch.ones(2, 2), torch.ones(2, 2))
        for call in (
            lambda: FLIP(dual),
            lambda: FLIP(plain, out=dual),
            lambda: FLIP([dual[0], dual[1]]),
            lambda: ops.concat([plain, dual]),
            lambda: kgen.op("out[y, x] = in[y, x] * k")(plain, k=dual[0, 0]),
            lambda: kgen.op(lambda x: x * dual)(plain),
            lambda: kgen.op(lambda x: x * kgen.constant(dual))(plain),
            lambda: kgen.op(lambda x: x * kgen.constant([dual[0], dual[1]]))(plain),
            lambda: kgen.Quantized(np.ones(2, "int8"), dual[0, 0]),
            lambda: loaded(FLIP, "HxW:float32")(dual),
        ):
            with pytest.raises(kgen.Error):
                call()
        assert torch.equal(FLIP(dual.detach()), plain)
    with pytest.raises(kgen.DTypeError, match="tangent"):
        torch.func.jvp(FLIP, (plain,), (plain,))


class Exported:
    def __init__(self, array, device=(1, 0)):
        self.array, self.device = array, device

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.device


class Converted(Exported):
    def __array__(self, dtype=None, copy=None):
        return self.array


def test_dlpack_arrays_are_used_where_they_lie():
    x = np.ones((6, 8), "float32")
    assert np.array_equal(ops.transpose(Exported(x[:, ::2])), x[:, ::2].T)
    DOUBLE(Exported(x[:, ::2]))
    assert x[0].tolist() == [2, 1] * 4
    with pytest.raises(kgen.DeviceError, match="Copy it to the host"):
        FLIP(Exported(x, device=(10, 0)))


def test_what_dlpack_cannot_carry_comes_through_array():
    x = np.arange(6).reshape(2, 3).astype(ml_dtypes.bfloat16)
    assert np.array_equal(FLIP(Converted(x)), x.T)


class Stored:
    """Hands out copies, and does not say so."""

    def __init__(self):
        self.values = np.ones((4, 4), "float32")

    def __array__(self, dtype=None, copy=None):
        return self.values.copy()


class Dataset(Stored):
    """Says so, as h5py's does."""

    def __array__(self, dtype=None, copy=None):
        if copy is False:
            raise ValueError("only a copy can be had")
        return self.values.copy()


class Lent(Stored):
    def __array__(self, dtype=None, copy=None):
        return self.values[...]


@pytest.mark.parametrize("kind", [Stored, Dataset])
def test_an_object_that_hands_out_copies_is_read_but_never_updated(kind, loaded):
    def clear(a):
        a[0] = 0

    assert FLIP(kind()).tolist() == [[1] * 4] * 4
    for update in (DOUBLE, DOUBLE.with_options(block_bytes=100), kgen.op(clear), loaded(DOUBLE, "HxW:float32")):
        with pytest.raises(kgen.DTypeError, match=f"a {kind.__name__} only hands out copies"):
            update(kind())
    with pytest.raises(kgen.DTypeError, match="out="):
        FLIP(kind(), out=kind())


def test_an_object_that_hands_out_its_memory_is_updated():
    lender = Lent()
    DOUBLE(lender)
    assert lender.values.tolist() == [[2] * 4] * 4


def test_a_list_may_be_updated_only_if_the_result_comes_back():
    def clear(a: kgen.Tensor):
        a[0] = 0

    assert DOUBLE([[1, 2]]).tolist() == [[2, 4]]
    with pytest.raises(kgen.DTypeError, match="a list only hands out copies"):
        kgen.op(clear)([[1, 2]])


def test_no_array_library_is_imported():
    code = """
import sys, numpy as np, kgen, kgen.cli
kgen.ops.transpose.with_options(block_bytes=9000)(np.ones((64, 64), "float32"))
assert not {"torch", "dask", "distributed"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
