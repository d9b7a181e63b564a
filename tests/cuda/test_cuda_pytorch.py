"""PyTorch's streams, allocator, autograd and compiler, on CUDA tensors."""

import gc

import pytest

import kgen
from kgen import ops

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")

FLIP = kgen.op("out[j, i] = in[i, j]", name="flip")
DOUBLE = kgen.op("a: inout; a[i, j] = 2 * a[i, j]", name="double")
SNAKE = kgen.op("out[n, c] = x[n, c] + sin(alpha[c] * x[n, c]) ** 2 / alpha[c]", name="snake")
LONG_DELAY = 1_000_000_000


def snake(x, alpha):
    return x + torch.sin(alpha * x) ** 2 / alpha


def variable(*shape, dtype=torch.float32):
    torch.manual_seed(0)
    return (torch.rand(shape, dtype=dtype, device="cuda") + 1).requires_grad_()


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "float16", "bfloat16", "float8_e4m3fn", "complex128"])
def test_each_type(name):
    x = torch.arange(15, device="cuda").reshape(3, 5).to(getattr(torch, name))
    assert FLIP(x).dtype == x.dtype and FLIP(x).view(torch.uint8).equal(x.T.contiguous().view(torch.uint8))


def test_lazy_and_broadcast_tensors():
    x = torch.randn(4, 5, dtype=torch.complex64, device="cuda")
    assert FLIP(x.conj()).equal(x.conj().T) and FLIP(x[:1].expand(7, 5)).equal(x[:1].expand(7, 5).T)
    with pytest.raises(kgen.ShapeError, match="read-only"):
        DOUBLE(x.conj().imag)


def test_a_warm_call_follows_what_changes_between_calls():
    gains = [2.0]
    scaled = kgen.op(lambda x, shift: x * gains[0] + shift)
    x, out = torch.arange(40.0, device="cuda"), torch.empty(32, device="cuda")
    for start, shift, gains[0] in [(0, 1.0, 2.0)] * 4 + [(4, 3.0, 2.0), (1, 3.0, 2.0), (0, 1.0, 5.0)] * 3:
        part = x[start : start + 32]
        assert scaled(part, shift).equal(part * gains[0] + shift)
        assert scaled(part, shift, out=out) is out and out.equal(part * gains[0] + shift)
    assert scaled(x[:32].clone().requires_grad_(), 1.0).requires_grad


def test_a_warm_call_sees_an_overlap_and_a_bad_position():
    x, take = torch.rand(64, 64, device="cuda"), kgen.op("out[t, d] = table[ids[t], d]")
    for _ in range(4):
        flipped, _ = FLIP(x, out=torch.empty_like(x)), take(x, torch.tensor([0, 63], device="cuda"))
    assert FLIP(x, out=x).equal(flipped)
    with pytest.raises(kgen.BoundsError, match="64"):
        take(x, torch.tensor([0, 64], device="cuda"))


def test_a_call_runs_on_the_current_stream_and_does_not_wait():
    x, side = torch.zeros(64, 64, device="cuda"), torch.cuda.Stream()
    with torch.cuda.stream(side):
        FLIP(x.fill_(0))
        torch.cuda.synchronize()
        torch.cuda._sleep(LONG_DELAY)
        results = [FLIP(x.fill_(n)) for n in range(50)]
        assert not side.query()
    side.synchronize()
    assert all((result == n).all() for n, result in enumerate(results))


def test_memory_comes_from_pytorch_and_goes_back():
    x = torch.ones(1024, 1024, device="cuda")
    before = torch.cuda.memory_allocated()
    result = FLIP(x)
    assert torch.cuda.memory_allocated() == before + x.nbytes
    del result, x
    assert torch.cuda.memory_allocated() == before - (4 << 20)


def test_a_write_raises_the_version():
    x = torch.ones(2, 3, device="cuda")
    loss = (variable(2, 3) * x).sum()
    DOUBLE(x)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_pytorch_accepts_the_operator():
    from fuzz.torch_kit import check_operator

    check_operator(SNAKE, (variable(3, 4, dtype=torch.float64), variable(4, dtype=torch.float64)))
    check_operator(ops.pad, (variable(3, 4, dtype=torch.float64), ((1, 2), (2, 1)), "reflect"))
    check_operator(DOUBLE, (variable(3, 4, dtype=torch.float64),))


def test_a_tensor_on_the_host_gets_its_gradient_there():
    x, alpha = variable(3, 4), torch.ones(4, requires_grad=True)
    (got,) = torch.autograd.grad(SNAKE(x, alpha).sum(), alpha)
    torch.testing.assert_close(got, torch.autograd.grad(snake(x, alpha.cuda()).sum(), alpha)[0])


@pytest.mark.parametrize("options", [{"dynamic": True}, {"mode": "reduce-overhead"}])
def test_compiled_forward_and_backward(options):
    compiled = torch.compile(lambda x, alpha: SNAKE(x + 1, alpha).sum(), fullgraph=True, **options)
    for rows in (5, 5, 5, 5, 9):
        given = variable(rows, 8), variable(8)
        got = torch.autograd.grad(compiled(*given), given)
        torch.testing.assert_close(got, torch.autograd.grad(snake(given[0] + 1, given[1]).sum(), given))


def test_vmap_of_grad():
    x, alpha = variable(6, 2, 8).detach(), variable(8).detach()
    got, wanted = (
        torch.vmap(torch.func.grad(lambda a, sample, f=f: f(sample, a).sum()), (None, 0))(alpha, x)
        for f in (SNAKE, snake)
    )
    torch.testing.assert_close(got, wanted)


def test_a_training_step_in_a_captured_graph():
    x, alpha, side = variable(6, 8), variable(8), torch.cuda.Stream()
    gc.collect()  # An earlier test's graph, if it were freed during the capture, would spoil that.
    torch.cuda.synchronize()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph(), stream=side):
        (got,) = torch.autograd.grad(SNAKE(x, alpha).sum(), alpha)
    x.data += 1
    graph.replay()
    torch.testing.assert_close(got, torch.autograd.grad(snake(x, alpha).sum(), alpha)[0])
