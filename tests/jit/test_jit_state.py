"""A traced op means what its function means now, and is not traced again while nothing that it reads has changed."""

import argparse
import collections
import dataclasses
import enum
import functools
import logging
import math
import os
import pickle
import random
import sys
import threading
import types
from unittest import mock

import numpy as np
import pytest
from language_kit import equal, floats, meaning, refusal

import kgen
from kgen import compiler
from kgen.jit import bindings

X = floats([1, 2, 3])
_IMPORTS = {module.__name__: module for module in (argparse, collections, dataclasses, enum, functools, kgen, logging)}
_IMPORTS |= {module.__name__: module for module in (math, os, random, sys, threading, types)} | {"np": np}


@pytest.fixture
def traces(monkeypatch):
    spy = mock.Mock(wraps=bindings.trace_call)
    monkeypatch.setattr(bindings, "trace_call", spy)
    monkeypatch.setenv("GAIN", "2")
    return spy


def program(setup, body):
    """A module with the function `f(x)`, and the op made of it."""
    names = dict(_IMPORTS, __name__=__name__)
    exec(f"{setup}\ndef f(x): {body}", names)
    return names, kgen.op(names["f"])


_CONFIG = "class C:\n gain = 2\n def get(self): return self.gain\n @property\n def p(self): return self.gain\nc = C()"
#: State, the body of a function that reads it, and a change that alters the result.
CHANGES = [
    ("g = 2", "return x * g", "g = 5"),
    ("class A: pass\nclass B: pass\na = A()", "return x * (1 + isinstance(a, B))", "a.__class__ = B"),
    ("g = 0.0", "return x * math.copysign(1, g)", "g = -0.0"),
    ("", "return x * abs(2)", "abs = lambda n: 5"),
    ("g = 2\ndef h(): return g", "return x * h()", "g = 5"),
    ("def h(): return 2", "return x * h()", "def h(): return 5"),
    ("def h(k=2): return k", "return x * h()", "h.__defaults__ = (5,)"),
    ("g = 2\ninner = kgen.op(lambda x: x * g)", "return inner(x)", "g = 5"),
    ("g = 2", "return sum(x * g for _ in range(2))", "g = 5"),
    ("def make(k): return lambda: k\nh = make(2)", "return x * h()", "h.__closure__[0].cell_contents = 5"),
    ("d = {'a': [2]}", "return x * d['a'][0]", "d['a'][0] = 5"),
    ("d = {}", "return x * d.get('a', 2)", "d['a'] = 5"),
    ("s = {1}", "return x * len(s)", "s.add(2)"),
    ("q = collections.deque([2])", "return x * q[-1]", "q.append(5)"),
    (_CONFIG, "return x * c.gain", "c.gain = 5"),
    (_CONFIG, "return x * c.gain", "C.gain = 5"),
    (_CONFIG, "return x * c.get()", "c.gain = 5"),
    (_CONFIG, "return x * c.p", "C.gain = 5"),
    (_CONFIG, "return x * getattr(c, 'gain')", "c.gain = 5"),
    (_CONFIG + "\nclass D(C):\n def get(self): return super().get()\nd = D()", "return x * d.get()", "d.gain = 5"),
    ("class C: __slots__ = ('k',)\nc = C()\nc.k = 2", "return x * [c][0].k", "c.k = 5"),
    ("class C(dict): __getattr__ = dict.get\nc = C(k=2)", "return x * c.k", "c['k'] = 5"),
    ("@dataclasses.dataclass\nclass C: k: int\ncs = [C(2)]", "return x * sum(c.k for c in cs)", "cs[0].k = 5"),
    ("M = enum.Enum('M', 'A B')\nm = M.A", "return x * m.value if m in M else x", "m = M.B"),
    ("c = argparse.Namespace(k=2)", "return x * vars(c)['k']", "c.k = 5"),
    ("c = threading.local()\nc.k = 2", "return x * c.k", "c.k = 5"),
    ("m = types.ModuleType('settings')\nm.k = 2", "return x * m.k", "m.k = 5"),
    ("", "return x * int(os.environ['GAIN'])", "os.environ['GAIN'] = '5'"),
    ("log = logging.Logger('a', 10)", "return x * 2 if log.level > 10 else x", "log.setLevel(20)"),
    ("ks = [2]\nh = functools.partial(sum, ks)", "return x * h()", "ks.append(3)"),
    ("@functools.cache\ndef h(): return {'k': 2}\nh()", "return x * h()['k']", "h()['k'] = 5"),
    ("g = 2\n@functools.lru_cache(4)\ndef h(): return g\nh()\ng = 5", "return x * h()", "h.cache_clear()"),
    ("w = np.float32([1, 2, 3])", "return x * w", "w *= 2"),
    ("w = np.float32([1, 2, 3])", "return x * w", "w = w[::-1]"),
    ("w = np.float32([1, 2, 3])", "return x * (w + 1)", "w *= 2"),
    ("w = np.float32([1, 2, 3])", "return x * w + float(w[0])", "w *= 2"),
    ("w = np.float32([1, 2, 3])", "y, x = x, 2; return y + x * w", "w *= 2"),
    ("w = np.array(2, 'float32')", "return x * w", "w *= 2"),
    ("w = np.ones(1 << 19, 'float32')", "return x * w[:3]", "w[1] = 5"),
]


@pytest.mark.parametrize(("setup", "body", "change"), CHANGES)
def test_a_change_of_state_gives_the_new_result(setup, body, change, traces):
    names, op = program(setup, body)
    before = names["f"](X)
    traces.reset_mock()
    equal(meaning(op, X), before)
    equal(meaning(op, X), before)
    assert traces.call_count == 1 or "1 << 19" in setup
    exec(change, names)
    after = meaning(op, X)
    equal(after, names["f"](X))
    assert after.tolist() != before.tolist()


@pytest.mark.parametrize(
    ("setup", "body"),
    [
        ("n = 0", "global n; n += 1; return x * n"),
        ("ks = iter(range(9))", "return x * next(ks)"),
        ("ks = [1, 2, 3, 4]", "return x * ks.pop()"),
        ("rng = random.Random(0)", "return x * rng.random()"),
        ("rng = np.random.default_rng(0)", "return x * rng.random(3, 'float32')"),
        ("np.random.seed(0)", "return x * np.random.rand()"),
        ("np.random.seed(0)", "import numpy; return x * numpy.random.rand()"),
        ("random.seed(0)", "from random import random; return x * random()"),
        ("w = np.zeros(3, 'float32')", "w[0] += 1; return x * w"),
    ],
)
def test_a_function_that_gives_something_new_each_time_does_so_as_an_op(setup, body):
    function = program(setup, body)[0]["f"]
    wanted = [function(X) for _ in range(3)]
    op = program(setup, body)[1]
    for want in wanted:
        equal(op.reference(X), want)


def test_a_patched_library_function_is_seen(monkeypatch):
    op = kgen.op(lambda x: x * math.gamma(3))
    equal(op.reference(X), 2 * X)
    monkeypatch.setattr(math, "gamma", lambda n: 5.0)
    equal(op.reference(X), 5 * X)


def test_a_change_that_the_caller_undoes_is_made_again():
    names, op = program("on = False", "global on; on = not on; return x * on")
    op.reference(X)
    names["on"] = False
    assert [op.reference(X)[0] for _ in range(2)] == [1, 0]


@pytest.mark.parametrize(
    ("setup", "body", "change"),
    [
        ("n = 0", "global n; n += 1; return x + 1", "n += 1"),
        ("n = [0]", "n[0] += 1; return x + 1", "n[0] += 1"),
        ("n = collections.Counter()", "n['f'] += 1; return x + 1", "n['g'] += 1"),
        ("seen = []", "seen.append(x.shape); return x + 1", "seen.append(0)"),
        (_CONFIG + "\nc.n = 0", "c.n += 1; return x * c.get()", "c.step = object()"),
        ("d = {'k': 2}", "return x * d['k']", "d['step'] = object()"),
        ("g = 2.5", "return x * g", "g = float('2.5')"),
        ("log = logging.getLogger('f')", "log.info('%s', x); return x + 1", "log.warning('a')"),
        ("", "logging.getLogger('f').debug('a'); print(x.shape, file=sys.stderr); print(x); return x + 1", ""),
        ("", "import math; return np.exp(kgen.ops.flip(x)) * math.pi * np.hanning(3)", ""),
        ("lock = threading.Lock()", "\n with lock: return x + 1", ""),
        ("cache = {}", "return x * cache.setdefault(3, np.ones(3))", ""),
        ("@functools.lru_cache(4)\ndef h(n): return np.ones(n)", "return x * h(3)", "h(3)"),
        ("w = np.ones((1 << 18, 3))", "x = x + 1; return (x - w) / w", "w[0] += 1"),
        ("w = np.ones(1 << 18)", "return kgen.ops.concat([x, kgen.constant(w)[:2]]) * len(w)", "w[0] += 1"),
    ],
)
def test_ordinary_functions_are_not_traced_again(setup, body, change, traces):
    names, op = program(setup, body)
    op.bind(X)
    op.bind(X)  # The first trace may have filled a cache.
    traces.reset_mock()
    exec(change, names)
    op.bind(X)
    assert not traces.called


def test_the_warm_call_sees_changes_and_builds_each_map_once(monkeypatch):
    render = mock.Mock(wraps=compiler.render)
    monkeypatch.setattr(compiler, "render", render)
    rng, gain = np.random.default_rng(0), 2
    noisy = kgen.op(lambda x: x * gain + rng.integers(9, size=3).astype("float32"))
    twin = np.random.default_rng(0)
    for gain in (2, 2, 5, 2, 5):
        equal(noisy(X), X * gain + twin.integers(9, size=3).astype("float32"))
    assert render.call_count == 2


def test_a_shared_kernel_follows_the_state():
    config = {"gain": 2}
    scale = kgen.op(lambda x: x * config["gain"])
    for n in range(100, 112):
        config["gain"] = 2 if n < 106 else 3
        equal(scale(np.ones(n, "int32")), np.full(n, config["gain"], "int32"))


def test_copies_of_operands_are_not_kept_without_bound(monkeypatch):
    monkeypatch.setattr(bindings, "_MOST_COPIED_BYTES", 1000)
    op = kgen.op(lambda x, n: x[0] * np.full(50, n))
    for n in range(9):
        equal(op.reference(X, n), np.full(50, n, "float32").astype(op.reference(X, n).dtype))
    assert len(op._bindings.by_call) <= 2


@dataclasses.dataclass
class Weights:
    w: np.ndarray
    bias: float = 1.0


Pair = collections.namedtuple("Pair", "w bias")


@pytest.mark.parametrize(
    ("pack", "unpack"),
    [
        (lambda w: {"w": w}, lambda p: p["w"]),
        (lambda w: {"layers": [{0: w}]}, lambda p: p["layers"][0][0]),
        (Weights, lambda p: p.w),
        (lambda w: Pair(w, 1), lambda p: p.w),
    ],
)
def test_arrays_in_containers_are_inputs(pack, unpack, traces):
    @kgen.op
    def step(x, p):
        w = unpack(p)
        w += x
        return w * 2

    for w in (floats([1, 1, 1]), floats([4, 5, 6])):
        want = w + X
        equal(step(X, pack(w)), want * 2)
        equal(w, want)
    assert traces.call_count == 1


def test_an_assignment_to_a_container_of_arrays_reaches_it_or_is_refused():
    @kgen.op
    def count(x, p):
        p.bias += 1
        return x * p.w * p.bias

    weights = Weights(X)
    assert [count.reference(X, weights)[0] for _ in range(2)] == [2, 3] and weights.bias == 3

    @kgen.op
    def rebind(x, p):
        p["w"] = p["w"] + x
        return x

    assert "under 'w'" in str(refusal(kgen.NotationError, rebind, X, {"w": X}))


def test_a_cached_constant_serves_later_traces():
    table = functools.cache(lambda: kgen.constant(X) * 2)
    op = kgen.op(lambda x: x * table())
    for x in (X, X, X[:1]):
        equal(op(x), x * X * 2)


@pytest.mark.parametrize(("keep", "use"), [(0, lambda x, old: x + old), (1, lambda x, old: x * old), (1, np.round)])
def test_a_stand_in_from_an_earlier_call_is_refused(keep, use):
    kept = []
    kgen.op(lambda x, k: kept.extend([x, k]) or x * k).bind(X, 2.0)
    error = refusal(kgen.NotationError, lambda x, k: use(k, kept[keep]), X, 3.0)
    assert "earlier call" in str(error)


def test_a_numpy_operand_is_read_when_it_is_used():
    @kgen.op
    def weigh(x):
        w, total = np.zeros(3, "float32"), x * 0
        for k in (1, 2, 3):
            w[:] = k
            total = total + x * w + kgen.constant(w) + kgen.ops.flip(w)
            total[:] += w
        return total

    equal(meaning(weigh, X), 6 * X + 18)


class Layer:
    def __init__(self, gain):
        self.gain, self.w, self.steps = gain, floats([1, 1, 1]), 0

    @kgen.op
    def apply(self, x):
        return x * self.gain + self.w

    @kgen.op
    def twice(self, x):
        return self.apply(self.apply(x))

    @classmethod
    @kgen.op
    def named(cls, x):
        return x * len(cls.__name__)

    @staticmethod
    @kgen.op
    def negated(x):
        return -x

    flip = kgen.ops.flip


def test_ops_are_methods(traces):
    a, b = Layer(2), Layer(3)
    equal((a.apply(X), b.apply(X), Layer.apply(a, X)), (2 * X + 1, 3 * X + 1, 2 * X + 1))
    a.steps += 1
    a.w += 1
    equal(a.apply(X), 2 * X + 2)
    assert traces.call_count == 2
    equal(meaning(Layer.twice, a, X), 4 * X + 6)
    a.gain = 1
    equal((a.twice.reference(X), pickle.loads(pickle.dumps(a.twice)).reference(X)), (X + 4, X + 4))
    equal((a.named(X), a.negated(X), a.flip(X)), (5 * X, -X, X[::-1]))


def test_a_torch_module_is_followed(traces):
    torch = pytest.importorskip("torch")

    class Scale(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.inner = torch.nn.ModuleList([torch.nn.Linear(2, 1)])
            self.weight, self.calls = torch.nn.Parameter(torch.ones(3)), 0

        @kgen.op
        def forward(self, x):
            self.calls += 1
            x = x * self.weight.detach().numpy() * sum(layer.in_features for layer in self.inner)
            return x if self.training else -x

    module, x = Scale(), torch.from_numpy(X)
    assert [module(x).tolist() for _ in range(3)] == [[2, 4, 6]] * 3 and traces.call_count == 1
    module.weight.data.mul_(2)
    assert module(x).tolist() == [4, 8, 12]
    assert module.eval()(x).tolist() == [-4, -8, -12]


_W = "w = np.ones(3, 'float32')\n"
#: State that holds the array `w`, and the name by which a function reaches it.
PLACES = [
    (_W + "c = types.SimpleNamespace(w=w)", "c.w"),
    (_W + "class C: pass\nC.w = w", "C.w"),
    (_W + "class C: __slots__ = ('w',)\nc = C(); c.w = w", "c.w"),
    (_W + "d = {'w': w}", "d['w']"),
    (_W + "d = [0, w]", "d[1]"),
    (_W + "g = w", "g"),
]


@pytest.mark.parametrize(("setup", "place"), PLACES)
def test_an_operand_that_the_function_then_updates_is_read_first(setup, place):
    names, op = program(setup, f"global g; y = x * {place}; {place} *= 2; return y")
    for factor in (1, 2, 4):
        equal(op(X), X * factor)
    equal(names["w"], floats([8, 8, 8]))


@pytest.mark.parametrize("value", ["{} / 2 + x", "x * 2"])
@pytest.mark.parametrize(("setup", "place"), PLACES)
def test_an_array_is_not_lost_to_a_stand_in(setup, place, value):
    names, op = program(setup, f"global g; {place} = {value.format(place)}; return x + 1")
    with pytest.raises(kgen.NotationError, match="in place of the array"):
        op(X)
    assert eval(place, names) is names["w"]


def test_a_method_or_a_closure_does_not_lose_an_array_either():
    class Average:
        @kgen.op
        def update(self, x):
            self.mean = (self.mean + x) / 2
            return self.mean

    @kgen.op
    def add(x):
        nonlocal total
        total = total + x
        return total

    average = Average()
    average.mean = total = X
    for op in (average.update, add):
        with pytest.raises(kgen.NotationError, match="in place of the array"):
            op(X)
    assert average.mean is X and total is X


def test_a_class_whose_module_is_not_a_string_can_be_reached():
    names, op = program(
        "class C: __module__ = property(id); gain = 2\nall = [C()]", "return x * sum(c.gain for c in all)"
    )
    equal(op(X), X * 2)
    names["C"].gain = 5
    equal(op(X), X * 5)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_pytorch_module_has_its_tensors_as_operands(dtype):
    torch = pytest.importorskip("torch")

    class Layer(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.arange(3.0))
            self.register_buffer("shift", torch.tensor(2.0))

        @kgen.op
        def forward(self, x):
            return self.weight * x + kgen.ops.flip(self.weight) - self.shift

    layer = Layer().to(getattr(torch, dtype))
    x = torch.ones_like(layer.weight)
    with torch.no_grad():
        for _ in range(2):
            layer.weight += 1
            assert torch.equal(layer(x), layer.weight * x + layer.weight.flip(0) - 2)
    with pytest.raises(kgen.DTypeError, match="requires gradients"):
        layer(x)


def test_a_device_array_that_the_function_fetches_is_fetched_again():
    weights = kgen.to_device(X)
    op = kgen.op(lambda x: x * weights.get())
    equal(op(X), X * X)
    weights.set(2 * X)
    equal(op(X), 2 * X * X)


@pytest.mark.parametrize("dtype", [str, object])
def test_an_array_of_labels_in_a_container_stays_itself(dtype):
    op = kgen.op(lambda batch: batch["x"] * len(batch["labels"][0]))
    batch = {"x": X, "labels": np.array(["cat", "dog"], dtype)}
    equal(op(batch), X * 3)
    batch["labels"][0] = "ox"
    equal(op(batch), X * 2)


@pytest.mark.parametrize("wrap", [lambda w: w, kgen.constant, kgen.ops.flip])
def test_a_mask_is_not_dropped_from_an_operand(wrap):
    masked = np.ma.array(X, mask=[0, 1, 0])
    assert "masked" in str(refusal(kgen.DTypeError, lambda x: x * wrap(masked), X))
