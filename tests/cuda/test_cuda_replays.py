"""Warm calls on PyTorch's CUDA tensors, with no GPU: the driver is simulated, and CPU tensors claim to be on it."""

import numpy as np
import pytest
import simulated_cuda

import kgen
from kgen import runtime
from kgen.runtime.properties import takes_host_pointers

torch = pytest.importorskip("torch")
#: Enough calls for the last to be a replay.
WARM = 3


@pytest.fixture(autouse=True)
def simulated(monkeypatch):
    if not takes_host_pointers(runtime.resolve_device()):
        pytest.skip("the simulated driver needs Intel's CPU runtime")
    simulated_cuda.install(monkeypatch)
    simulated_cuda.claim_tensors(monkeypatch, torch)


def test_a_replay_tells_equal_values_apart():
    scale, x = kgen.op(lambda x, gain, flag: x * gain if flag is True else x + 1), torch.ones(4)
    for gain, flag, wanted in [(0.0, True, "0.0")] * WARM + [(-0.0, True, "-0.0"), (0.0, 1, "2.0")]:
        assert str(scale(x, gain, flag)[0].item()) == wanted
    assert scale.replays


def test_a_replay_follows_state_and_grad_mode():
    gains, x = [2.0], torch.ones(4, requires_grad=True)
    scale = kgen.op(lambda x: x * gains[0])
    with torch.no_grad():
        for gains[0] in [2.0] * WARM + [3.0] * WARM:
            assert scale(x).tolist() == gains * 4
    assert scale.replays and torch.autograd.grad(scale(x).sum(), x)[0].tolist() == gains * 4


def test_a_replay_sees_an_overlap():
    flip, x = kgen.op("out[j, i] = in[i, j]"), torch.rand(64, 64)
    for _ in range(WARM):
        flipped = flip(x, out=torch.empty_like(x))
    assert flip.replays and flip(x, out=x).equal(flipped)


def test_a_replay_checks_its_scalars_and_raises_the_version():
    append, log = kgen.op("log: inout; end: int32; log[end + i] = new[i]"), torch.zeros(8)
    for end in range(WARM):
        assert append(log=log, new=torch.ones(2), end=np.int32(end)) is log
    assert append.replays and log._version == WARM
    with pytest.raises(kgen.BoundsError):
        append(log=log, new=torch.ones(2), end=np.int32(7))


def test_a_replay_with_gradients_follows_strides():
    square, grid = kgen.op(lambda x: x * x), torch.rand(8, 8)
    for view in [grid] * WARM + [grid.T] * WARM:
        x = view.detach().requires_grad_()
        assert torch.autograd.grad(square(x), x, grid)[0].equal(2 * view * grid)
    assert square.replays
