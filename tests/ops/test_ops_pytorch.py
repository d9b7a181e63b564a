"""Operators with PyTorch's names, against PyTorch on its own OpInfo samples and at the edges."""

import inspect
import os
import random

import numpy as np
import pytest

import kgen
from kgen import ops

torch = __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

FUNCTIONAL = (
    "avg_pool2d", "batch_norm", "channel_shuffle", "elu", "embedding", "gelu", "grid_sample", "group_norm",
    "hardsigmoid", "hardswish", "interpolate", "layer_norm", "leaky_relu", "max_pool2d", "mish", "one_hot",
    "pixel_shuffle", "pixel_unshuffle", "prelu", "relu", "relu6", "rms_norm", "silu", "softplus", "unfold",
    *(f"adaptive_{kind}_pool{rank}d" for kind in ("avg", "max") for rank in (1, 2, 3)),
)  # fmt: skip
PLAIN = ("gather", "log_softmax", "logsumexp", "scatter_add", "sigmoid", "softmax", "std", "tanh", "var")
#: The most samples of one OpInfo and type that go through the reference. Set it higher for a long run.
MOST = int(os.environ.get("KGEN_TEST_SAMPLES", 25))


@pytest.fixture(scope="module")
def op_db():
    from torch.testing._internal.common_methods_invocations import op_db

    return op_db


def samples(op_db, name, dtypes, most):
    """PyTorch's function and seeded arguments for it, in each variant and type."""
    for info in op_db:
        if info.name == (name if name in PLAIN else f"nn.functional.{name}") and info.variant_test_name != "complex":
            for dtype in (dtype for dtype in dtypes if dtype in info.supported_dtypes("cpu")):
                inputs = info.sample_inputs if name == "grid_sample" else info.reference_inputs  # Those are all large.
                found = [sample for sample in inputs("cpu", dtype) if sample.input.numel() < 20_000]
                for sample in random.Random(0).sample(found, min(most, len(found))):
                    args = [sample.input, *sample.args]
                    if name == "embedding":  # Its OpInfo takes the table first.
                        args.reverse()
                    yield getattr(torch if name in PLAIN else F, name), args, sample.kwargs


def copied(value):
    return value.clone() if isinstance(value, torch.Tensor) else value


def agree(ours, theirs, *args, **kwargs):
    want = theirs(*map(copied, args), **kwargs)
    got = ours(*map(copied, args), **kwargs)
    got = tuple(map(torch.as_tensor, got)) if isinstance(got, tuple) else torch.as_tensor(got)
    torch.testing.assert_close(got, want, equal_nan=True, msg=lambda text: f"{text}\n{args} {kwargs}")


@pytest.mark.parametrize("name", [*FUNCTIONAL, *PLAIN])
def test_the_samples_of_pytorch(op_db, name):
    cases = list(samples(op_db, name, (torch.float32, torch.int64, torch.uint8), MOST))
    assert cases
    for function, args, kwargs in cases:
        agree(getattr(ops, name).reference, function, *args, **kwargs)


@pytest.mark.parametrize("name", [*FUNCTIONAL, *PLAIN])
def test_a_sample_on_the_device(op_db, name):
    cases = list(samples(op_db, name, (torch.int64 if name == "one_hot" else torch.float32,), max(1, MOST // 25)))
    assert cases
    for function, args, kwargs in cases:
        agree(getattr(ops, name), function, *args, **kwargs)


@pytest.mark.parametrize("name", [name for name in (*FUNCTIONAL, "fold") if inspect.isfunction(getattr(F, name))])
def test_the_parameters_have_the_names_order_and_defaults_of_pytorch(name):
    function = getattr(F, f"_{name}" if "max_pool" in name else name)
    theirs, ours = (list(inspect.signature(f).parameters.values())[1:] for f in (function, getattr(ops, name)))
    if name == "hardsigmoid":  # Its second place takes `alpha` or `inplace`.
        ours = ours[2:]
    assert [(p.name, p.default) for p in ours[: len(theirs)]] == [(p.name, p.default) for p in theirs]


def test_the_keywords_of_pytorch():
    x, index = torch.arange(-3.0, 3).reshape(2, 3), torch.tensor([[1, 0, 1]])
    agree(ops.relu, F.relu, input=x)
    agree(ops.softmax, F.softmax, input=x, dim=0, dtype=torch.float64)
    agree(ops.var.reference, torch.var, input=x, dim=0, keepdim=True)
    agree(ops.gather, torch.gather, input=x, dim=0, index=index)
    agree(ops.scatter_add, torch.scatter_add, x, 0, index=index, src=x)
    agree(ops.hardsigmoid, F.hardsigmoid, x, True)


@pytest.mark.parametrize("name", ["relu", "elu", "silu"])
def test_inplace_updates_the_argument(name):
    x = torch.linspace(-4, 4, 19)
    want = getattr(F, name)(x)
    assert getattr(ops, name)(x, inplace=True) is x
    torch.testing.assert_close(x, want)


def test_training_moves_the_running_statistics():
    x, ours, theirs = torch.arange(24.0).reshape(2, 3, 4) ** 2, torch.ones(2, 3), torch.ones(2, 3)
    got = ops.batch_norm(x, ours[0], ours[1], training=True, momentum=0.25)
    torch.testing.assert_close(got, F.batch_norm(x, theirs[0], theirs[1], training=True, momentum=0.25))
    torch.testing.assert_close(ours, theirs)


def test_max_norm_updates_the_table():
    ids, table = torch.tensor([2, 0, 2]), torch.arange(12.0).reshape(4, 3)
    theirs = table.clone()
    torch.testing.assert_close(ops.embedding(ids, table, max_norm=5.0), F.embedding(ids, theirs, max_norm=5.0))
    torch.testing.assert_close(table, theirs)


def test_the_number_of_classes_follows_the_data():
    for labels in ([0, 2], [4, 1], [0, 0]):
        agree(ops.one_hot, F.one_hot, torch.tensor(labels))
    with pytest.raises(kgen.ShapeError, match="num_classes"):
        kgen.op(lambda labels: ops.one_hot(labels))(np.array([0, 2]))


@pytest.mark.parametrize("mode", ["nearest", "nearest-exact"])
def test_interpolate_picks_the_pixels_of_pytorch_where_float32_rounds(mode):
    """At these sizes the exact fractions of `resize` pick a neighbour."""
    rounded = 0
    for old, new in [(2, 41), (2, 82), (4, 82), (6, 74), (14, 46), (26, 22), (2, 141), (14, 201), (62, 194)]:
        row = torch.arange(float(old))
        agree(ops.interpolate.reference, F.interpolate, row[None, None], new, mode=mode)
        agree(ops.interpolate.reference, F.interpolate, row[None, None, None], (1, new), mode=mode)
        exact = (2 * torch.arange(new) + (mode != "nearest")) * old // (2 * new)
        rounded += not torch.equal(F.interpolate(row[None, None], new, mode=mode)[0, 0].long(), exact)
    assert rounded


def test_pooling_at_the_edges():
    x = torch.tensor([[[1.0, torch.nan, 3], [4, -torch.inf, 4]]])
    for size, stride, padding in [(3, 2, 0), (2, 1, 1), (2, 3, 1), ((1, 4), 2, 0)]:
        agree(ops.max_pool2d.reference, F.max_pool2d, x, size, stride, padding, ceil_mode=True, return_indices=True)
        for counted, divisor in [(True, None), (False, None), (True, -3)]:
            for image in (x.nan_to_num(2, neginf=-9), x.nan_to_num(2, neginf=-9).long()):
                agree(ops.avg_pool2d.reference, F.avg_pool2d, image, size, stride, padding, True, counted, divisor)


@pytest.mark.parametrize("geometry", [(2,), ((2, 3), 1, 1, 2), (2, (2, 1), (0, 2), (1, 3))])
def test_fold(geometry):
    patches = F.unfold(torch.arange(168.0).reshape(2, 2, 6, 7), *geometry)
    for given in (patches, patches[0]):
        agree(ops.fold.reference, F.fold, given, (6, 7), *geometry)
