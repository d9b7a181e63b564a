"""Ops under PyTorch's autograd, compiler and transforms."""

import dataclasses
import functools
import os
import tracemalloc
import weakref

import numpy as np
import pytest
from gradient_cases import CASES, parsed

import kgen
from kgen import ops
from kgen.frontend import containers

torch = __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")
F = torch.nn.functional
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

WAVE = kgen.op("out[y, x] = gain * a[y, x] * sin(b[x])")
APPEND = kgen.op("log: inout; end: int32; log[end + i] = new[i]")
APPLY = kgen.op(lambda x, function: function(x))
#: Set it for a long run, which puts every operator through PyTorch's checks.
CHECKED = CASES if os.environ.get("KGEN_TEST_SAMPLES") else ["embedding(ids, m)", "relu(m, True)"]


def variable(*shape):
    return torch.tensor(np.random.default_rng(shape).normal(size=shape), requires_grad=True)


def compiled(function, **options):
    torch._dynamo.reset()
    return torch.compile(function, fullgraph=True, **{"backend": "aot_eager"} | options)


def gradients(result, *inputs):
    return torch.autograd.grad((result * result).sum(), inputs)


@pytest.mark.parametrize("call", CHECKED)
def test_pytorchs_checks_of_an_operator(call):
    from fuzz.torch_kit import check_operator

    op, *given = parsed(call)
    tensors = containers.replaced(
        given, lambda value: isinstance(value, np.ndarray), lambda a: torch.tensor(a, requires_grad=a.dtype.kind == "f")
    )
    check_operator(op, *tensors)


def test_pytorchs_checks_of_a_random_map():
    from fuzz import kinds, running

    kinds.check("autograd", 1, running.Session(most_points=30))


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *(
            (getattr(ops, name), getattr(F, name))
            for name in ("relu", "relu6", "leaky_relu", "hardsigmoid", "hardswish", "softplus", "mish")
        ),
        (lambda x: ops.elu(x, 0.5), lambda x: F.elu(x, 0.5)),
        (lambda x: ops.clip(x, 0, 3), lambda x: x.clamp(0, 3)),
        (lambda x: ops.clip(x, x.T, x.T + 3), lambda x: x.clamp(x.T, x.T + 3)),
        (lambda x: kgen.maximum(x, x.T) + abs(x), lambda x: torch.maximum(x, x.T) + abs(x)),
        (lambda x: kgen.logaddexp(x, 0), lambda x: torch.logaddexp(x, x * 0)),
        (lambda x: ops.max(x, 1), lambda x: x.amax(1)),
        (lambda x: ops.prod(x, 1), lambda x: x.prod(1)),
        (lambda x: ops.cumprod(x, 1), lambda x: x.cumprod(1)),
        (lambda x: ops.cummax(x, 1), lambda x: x.cummax(1).values),
        (lambda x: ops.adaptive_max_pool2d(x[None], 3), lambda x: F.adaptive_max_pool2d(x[None], 3)),
        (lambda x: ops.std(x, 1), lambda x: x.std(1)),
        (lambda x: np.linalg.norm(x, axis=1), lambda x: torch.linalg.norm(x, dim=1)),
        (lambda x: ops.log_softmax(x, 1), lambda x: x.log_softmax(1)),
        (lambda x: ops.max_pool2d(x[None], 3, 1, 1), lambda x: F.max_pool2d(x[None], 3, 1, 1)),
        (
            lambda x: ops.resize(x[None, None], (7, 9), mode="bilinear"),
            lambda x: F.interpolate(x[None, None], (7, 9), mode="bilinear"),
        ),
        (
            lambda x: ops.embedding([1, 3, 1, 0], x, -1, scale_grad_by_freq=True),
            lambda x: F.embedding(torch.tensor([1, 3, 1, 0]), x, -1, scale_grad_by_freq=True),
        ),
    ],
)
def test_ties_and_kinks_are_pytorchs(ours, theirs):
    x = torch.tensor([[0, 0, 0, 0], [0, 3, 3, -3], [6, 3, 6, 6], [-3, 0, 2, 0.0]], dtype=torch.float64).requires_grad_()
    result = theirs(x)
    grad = variable(*result.shape)
    op = ours if isinstance(ours, kgen.Op) else kgen.op(ours)
    torch.testing.assert_close(torch.tensor(op.vjp.reference(grad, x)), *torch.autograd.grad(result, x, grad))


def test_only_what_the_backward_pass_reads_is_saved():
    a, b = variable(2, 3) * 1, variable(3).detach()
    result = WAVE(a, b, gain=2.0)
    assert [tensor.shape for tensor in result.grad_fn.saved_tensors] == [b.shape]
    a += 1
    result.sum().backward(retain_graph=True)
    b += 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def test_an_update_joins_the_graph_unless_no_gradient_passes_through_it():
    @kgen.op
    def step(x, total):
        total += kgen.detach(x)
        x *= x

    x, total = variable(3), torch.zeros(3, dtype=torch.float64)
    step(y := x.clone(), total)
    torch.testing.assert_close((y, total, *gradients(y, x)), (x * x, x, 4 * x**3))
    assert not total.requires_grad
    with pytest.raises(RuntimeError, match="leaf Variable"):
        step(x, total)


def test_what_would_give_a_wrong_gradient_is_refused():
    gains, weight = [2.0], variable(2, 3)
    result = kgen.op(lambda x: x * gains[0])(weight)
    gains[0] = 3.0
    with pytest.raises(kgen.NotationError, match="has changed since its forward pass"):
        result.sum().backward()
    with pytest.raises(kgen.DTypeError, match="only the tensors that are arguments"):
        kgen.op(lambda x: x * weight)(weight)
    with pytest.raises(kgen.NotationError, match="out="):
        ops.relu(weight, out=torch.empty_like(weight))


def test_one_compiled_graph_serves_changing_shapes():
    from torch._dynamo.testing import CompileCounterWithBackend

    counter = CompileCounterWithBackend("aot_eager")
    function = compiled(lambda x: ops.upsample(x[:, 1:]).sin(), dynamic=True, backend=counter)
    for n in (5, 8, 11):
        x = variable(3, n, n + 2)
        got, wanted = function(x), F.interpolate(x[None, :, 1:], scale_factor=2)[0].sin()
        torch.testing.assert_close((got, gradients(got, x)), (wanted, gradients(wanted, x)))
    assert counter.frame_count == 1


def test_a_compiled_call_takes_what_a_plain_one_does():
    @dataclasses.dataclass
    class Affine:
        weight: torch.Tensor
        shift: int

    class Layer(torch.nn.Module):
        gain = 2

        @kgen.op
        def apply_to(self, x, affine, dtype):
            return (x * affine.weight * self.gain + affine.shift).astype(dtype)

        def forward(self, op, x, affine, log):
            APPEND(log, x, end=affine.shift)
            return self.apply_to(op(x), affine, np.float16), op.vjp(x, x)

    layer, x, log = compiled(Layer(), backend="eager"), torch.tensor([-1.0, 2.0]), torch.zeros(4)
    for op, shift, wanted in ((ops.relu, 0, [[0, 8], [0, 2]]), (ops.flip, 2, [[-2, -2], [2, -1]])):
        assert [part.tolist() for part in layer(op, x, Affine(x, shift), log)] == wanted
    assert log.tolist() == [-1, 2, -1, 2]


@dataclasses.dataclass
class Scale:
    gain: float

    def __call__(self, x):
        return x * self.gain

    def twice(self, x):
        return self(self(x))


def times(gain):
    return lambda x: x * gain


@pytest.mark.parametrize(
    "functions",
    [
        (np.negative, np.square),
        (ops.relu, ops.flip),
        (times(2), times(3)),
        (Scale(2), Scale(3)),
        (Scale(2.5), Scale(3.5)),
        (Scale(2).twice, Scale(3).twice),
    ],
    ids=["ufunc", "op", "closure", "int field", "float field", "method"],
)
def test_a_graph_is_compiled_again_for_another_object(functions):
    function, x = compiled(lambda x, f: APPLY(x, f)), torch.tensor([-1.0, 2.0])
    for f in functions * 2:
        assert function(x, f).tolist() == f(x.numpy()).tolist()


@pytest.mark.parametrize(
    "make", [lambda scale: scale.twice, lambda scale: functools.partial(Scale.twice, scale)], ids=["method", "partial"]
)
def test_the_graph_breaks_at_an_object_that_exists_only_in_it(make):
    def function(x, scale):
        return APPLY(x + 1, make(scale))

    with pytest.raises(torch._dynamo.exc.Unsupported, match="cannot pass this"):
        compiled(function)(torch.ones(1), Scale(2))
    broken = torch.compile(function, backend="aot_eager")
    assert [broken(torch.ones(1), Scale(gain)).item() for gain in (2, 3)] == [8, 18]


def test_vmap_and_gradients_for_each_sample():
    a, b = variable(2, 4, 3), variable(3)
    torch.testing.assert_close(torch.vmap(lambda a: WAVE(a, b, gain=2.0), 1)(a), 2 * a.transpose(0, 1) * b.sin())
    each = torch.vmap(torch.func.grad(lambda b, a: WAVE(a, b, gain=1.0).sum()), (None, 0))(b, a)
    torch.testing.assert_close(each, a.sum(1) * b.cos())
    zeros = torch.zeros(2, 3, requires_grad=True)
    assert not torch.autograd.grad(torch.vmap(ops.relu)(zeros).sum(), zeros)[0].any()


def test_autograd_passes_through_vmap():
    a, b = variable(2, 4, 3), variable(2, 3)
    got, wanted = torch.vmap(lambda a, b: WAVE(a, b, gain=2.0))(a, b), 2 * a * b[:, None].sin()
    torch.testing.assert_close(gradients(got, a, b), gradients(wanted, a, b))
    got = torch.vmap(lambda b: ops.silu(b.clone(), inplace=True))(b)
    torch.testing.assert_close(gradients(got, b), gradients(F.silu(b), b))


def test_an_unused_result_adds_nothing():
    x = torch.zeros(2, requires_grad=True)
    kgen.op(lambda x: (x * np.log(x), x * 2))(x)[1].sum().backward()
    assert x.grad.tolist() == [2, 2]


def test_a_sparse_gradient_is_refused():
    x = torch.ones(2, 1, requires_grad=True)
    with pytest.raises(kgen.DTypeError, match="a result of `relu` is sparse"):
        F.embedding(torch.tensor([1]), ops.relu(x), sparse=True).sum().backward()


def test_a_numpy_argument_is_saved_as_it_was():
    b, a = variable(3), np.ones((1, 3))
    result = WAVE(a, b, gain=1.0)
    a *= 5
    torch.testing.assert_close(*torch.autograd.grad(result.sum(), b), b.cos())


def test_jit_trace_is_refused():
    with pytest.raises(kgen.NotationError, match="cannot record a call of `relu`"):
        torch.jit.trace(lambda x: ops.relu(x), torch.ones(2))


def test_fake_and_meta_tensors_give_shapes():
    values, places = ops.max_pool2d(torch.empty(2, 3, 8, 6, device="meta"), 2, return_indices=True)
    assert values.is_meta and (places.shape, places.dtype) == ((2, 3, 4, 3), torch.int64)
    with torch._subclasses.FakeTensorMode():
        assert ops.upsample(fake := torch.empty(3, 4, 5)).shape == (3, 8, 10)
        assert ops.upsample.lower(fake, target="cpu").outputs[0].shape == (3, 8, 10)


def test_a_meta_tensor_may_have_an_offset():
    x = torch.empty(10, device="meta", requires_grad=True)
    ops.relu(x[2:]).sum().backward()
    assert x.grad.is_meta and ops.relu(x.detach()[2:]).shape == (8,)


def test_a_tangent_on_a_gradient_is_refused():
    x, forward = variable(3), torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(kgen.DTypeError, match="has a tangent"):
        torch.autograd.grad((ops.relu(x) * forward.make_dual(x.detach(), torch.ones_like(x))).sum(), x)


def test_calls_differ_by_what_a_dict_holds_beside_its_values():
    class Batch(dict):
        pass

    scaled, x = kgen.op(lambda batch: batch["x"] * batch.gain), variable(3)
    for gain in (2, 3):
        batch = Batch(x=x)
        batch.gain = gain
        assert scaled(batch).equal(x * gain)
    chosen = kgen.op(lambda x, table: x * (2 if next(iter(table)) is True else 3))
    assert chosen(x, {True: 0}).equal(x * 2) and chosen(x, {1: 0}).equal(x * 3)


def test_an_update_that_would_be_lost_is_refused():
    @kgen.op
    def tally(x, first, second):
        first += kgen.detach(x)
        second -= kgen.detach(x)
        return x * 2

    x, totals = variable(3), torch.zeros(6, dtype=torch.float64)
    for array in (np.zeros(3)[::-1], np.broadcast_to(np.zeros(3), 3)):
        with pytest.raises(kgen.ShapeError, match="`second` is updated in place"):
            tally(x, totals[:3], array)
    with pytest.raises(kgen.RaceError, match="share memory"):
        tally(x, totals[:3], totals[2:5])
    tally(x, totals[:3], totals[3:])
    tally(x, totals[:3], array := np.zeros(3))
    assert totals.equal(torch.cat([2 * x, -x])) and array.tolist() == (-x).tolist()


#: Enough calls for the last to be a replay.
WARM = 3


def test_a_replayed_call_has_its_own_tensors_scalars_and_gradients():
    scaled = kgen.op(lambda x, y, gain: x * x * y * gain)
    for gain, tracks_y in [(2.0, True)] * WARM + [(-3.0, True), (2.0, False), (2.0, True)]:
        pairs = [(variable(5), variable(5).requires_grad_(tracks_y)) for _ in range(2)]
        sum(scaled(x, y, gain=gain).sum() for x, y in pairs).backward()
        for x, y in pairs:
            assert torch.allclose(x.grad, 2 * gain * x * y)
            assert torch.allclose(y.grad, gain * x * x) if tracks_y else y.grad is None
    assert scaled.replays
    with torch.no_grad():
        assert not scaled(x, y, gain=gain).requires_grad


def test_a_replayed_call_follows_python_state():
    gains, table = [2.0], np.ones(3)
    scaled, x = kgen.op(lambda x: x * gains[0] * table), variable(3)
    for gains[0], table[0] in [(2.0, 1)] * WARM + [(3.0, 1)] * WARM + [(3.0, 5)] * WARM:
        assert torch.autograd.grad(scaled(x).sum(), x)[0].tolist() == (gains[0] * table).tolist()
    result, table[0] = scaled(x), 7
    with pytest.raises(kgen.NotationError, match="has changed since its forward pass"):
        result.sum().backward()


def test_a_replayed_call_keeps_no_tensor_and_differentiates_twice():
    cube = kgen.op("out[i] = x[i] ** 3")
    for _ in range(WARM):
        x = variable(3)
        (slope,) = torch.autograd.grad(cube(x).sum(), x, create_graph=True)
        assert torch.allclose(torch.autograd.grad(slope.sum(), x)[0], 6 * x)
    kept = weakref.ref(x)
    del x, slope
    assert cube.replays and kept() is None


def test_replays_keep_no_copies_of_an_array_that_the_op_reads():
    table, look_up = np.ones(1 << 20), kgen.op("out[i] = x[i] * table[ids[i]]")
    scaled = kgen.op(lambda x, ids, label: look_up(x, table, ids))
    scaled(x := variable(3), ids := torch.arange(3), 0).sum().backward()
    tracemalloc.start()
    try:
        for label in [*range(4)] * WARM:
            scaled(x, ids, label).sum().backward()
        kept = tracemalloc.get_traced_memory()[0]
    finally:
        tracemalloc.stop()
    assert scaled.replays and kept < table.nbytes
