"""Ops that read Python state, under PyTorch's autograd, compiler and transforms."""

import os

import numpy as np
import pytest
from gradient_cases import CASES, parsed

import kgen

torch = __import__("torch") if os.environ.get("CI") else pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

GAIN = 2.0


class Layer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.gain, self.count = 2.0, 1
        self.register_buffer("mask", torch.ones(2))

    @kgen.op
    def scaled(self, x):
        return x[: self.count] * self.gain

    @kgen.op
    def masked(self, x):
        return x * self.mask


def compiled(function, **options):
    torch._dynamo.reset()
    return torch.compile(function, backend="aot_eager", **options)


def ones():
    return torch.ones(2, requires_grad=True)


def test_no_ready_made_operator_reads_state():
    """One that did could be traced at every call, and break a compiled graph."""
    calls = {op: given for op, *given in map(parsed, CASES)}
    assert [op.name for op, given in calls.items() if op.binding(*given)[0].snapshot is not None] == []


def test_a_graph_is_compiled_again_for_new_state():
    layer = Layer()
    count = compiled(lambda x: x + len(layer.scaled(x)), fullgraph=True)
    assert count(ones()).tolist() == [2, 2]
    layer.count = 2
    assert count(ones()).tolist() == [3, 3]


def test_a_compiled_backward_pass_refuses_new_state():
    layer = Layer()

    def step(x):
        result = layer.scaled(x)
        layer.gain += 1
        return result

    result = compiled(step, fullgraph=True)(ones())
    assert result.tolist() == [2]
    with pytest.raises(kgen.NotationError, match="has changed since its forward pass"):
        result.sum().backward()


def test_an_op_sees_what_the_compiled_function_has_assigned(monkeypatch):
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    layer, gains, gain = Layer(), [2.0], 2.0
    by_global, by_item, by_cell = map(kgen.op, (lambda x: x * GAIN, lambda x: x * gains[0], lambda x: x * gain))

    def step(x):
        global GAIN
        nonlocal gain
        layer.gain = 3.0
        x = layer.scaled(x)
        GAIN = 3.0
        x = by_global(x)
        gains[0] = 3.0
        x = by_item(x)
        gain = 3.0
        return by_cell(x)

    with pytest.raises(torch._dynamo.exc.Unsupported, match="that the compiled function has changed"):
        compiled(step, fullgraph=True)(torch.ones(2))
    assert compiled(step)(torch.ones(2)).tolist() == [81]


def test_an_op_may_read_a_buffer():
    layer = Layer()

    def step(x):
        layer.mask.mul_(3)
        return layer.masked(x)

    assert compiled(step)(ones()).tolist() == [3, 3]
    assert torch.func.grad(lambda x: layer.masked(x).sum())(ones()).tolist() == [3, 3]


def test_a_transformed_tensor_has_to_be_an_argument():
    with pytest.raises(kgen.DTypeError, match="only the arguments of an op"):
        torch.vmap(lambda w: kgen.op(lambda x: x * w)(torch.ones(2)))(torch.ones(3, 2))


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_a_write_to_an_array_that_an_op_reads_is_noticed(wrap):
    table = np.ones(2, "float32")
    op = kgen.op(lambda x: x * table)
    result = wrap(lambda x: op(x))(ones())
    table *= 5
    with pytest.raises(kgen.NotationError, match="has changed since its forward pass"):
        result.sum().backward()
