"""Each stated limit gives a `LimitError`, and maps well inside them are lowered to code of a sensible size."""

from functools import reduce

import numpy as np
import pytest
from language_kit import prove, refusal

import kgen
from kgen import limits, ops

ROW, POSITIONS = kgen.Spec(8, "float32"), kgen.Spec(8, "int32")


def each(pattern, count, separator):
    return separator.join(pattern.format(n=n, big=7 ** (n + 20) % 1_000_000_007) for n in range(count))


HASH = reduce(lambda inner, n: f"({inner}*{2 * n + 3} + j) % {1_000_003 + 2 * n}", range(8), "i")
OUTSIZED = {
    "characters": "o[i] = a[i]" + " " * limits.TEXT_LENGTH,
    "nesting in brackets": f"o[i] = {'(' * 2000}a[i]{')' * 2000}",
    "nesting in arguments": f"o[i] = max({each('a[i]', 400, ',')})",
    "nesting in comparisons": f"o[i] = a[i] {each('< {n}', 400, '')}",
    "nesting in gathers": f"o[i] = {'a[' * 200}i{']' * 200}",
    "axes": f"o[{each('0', limits.RANK + 1, ',')}] = a[0]",
    "tensors": each("o{n}[]=1", limits.TENSORS + 1, ";"),
    "bits": "o[i] = a[i] + (1 << 1 << 99999999999)",
    "digits": f"o[i] = a[i] + {'9' * 5000}",
    "points": "o[] += a[0] for i < 10**9, j < 10**9, k < 10**9",
    "elements": "o[2**30 * i, 2**30 * i] = a[i]",
    "terms": f"o[] += a[{each('(i{n} + j{n} + 1)', 14, '*')} % 8] for {each('i{n} < 2, j{n} < 2', 14, ',')}",
    "hard remainders": f"o[{HASH}] = a[0] for i < 1000, j < 1000",
    "hard subset sum": f"o[{each('{big}*i{n}', 24, '+')}] = a[0] for {each('i{n} < 2', 24, ',')}",
}


@pytest.mark.parametrize("name", OUTSIZED)
def test_an_outsized_text(name):
    assert name.split()[0] in str(refusal(kgen.LimitError, OUTSIZED[name], POSITIONS))


@pytest.mark.parametrize("step", [lambda a, v: v * v + v, lambda a, v: a[v]], ids=["arithmetic", "gathers"])
def test_an_expression_that_nests_too_deeply_in_python(step):
    def nested(a):
        out, i = kgen.tensor(), kgen.indices("i")
        out[i] = reduce(lambda value, _: step(a, value) + 0, range(5000), a[i])
        return out

    assert "nesting" in str(refusal(kgen.LimitError, nested, POSITIONS))


def test_an_op_may_call_itself_but_not_for_ever():
    @kgen.op
    def halve(x, least):
        return x if x.shape[0] <= least else halve(x[::2], least)

    assert halve(np.arange(64), 2).tolist() == [0, 32]
    with pytest.raises(kgen.LimitError, match="ops that call ops, at `halve`"):
        halve(np.arange(64), 0)


def test_too_many_axes_or_too_large_a_position():
    assert "axes" in str(refusal(kgen.LimitError, ops.transpose, np.zeros((1,) * (limits.RANK + 1))))
    with pytest.raises(kgen.LimitError, match="`n` is"):
        kgen.op("o[i] = a[i] if i < n else 0")(np.ones(8), n=limits.SCALAR_POSITION + 1)


def test_sizes_that_take_algebra_are_asked_for():
    text = "a: [A*B*C + A*A*B + C*C*C, A*A*A + B*B*C + C, B*B*B + A*C*C + A]; o[i] = a[i, 0, 0]"
    assert "Pass them by keyword" in str(refusal(kgen.ShapeError, text, kgen.Spec((97, 89, 83), "int8")))
    (out,) = prove("a: [A*B, B*C, A*C]; o: [A, B, C]; o[0, 0, 0] = a[0, 0, 0]", kgen.Spec((6, 15, 10), "int8"))
    assert out.shape == (2, 3, 5)


def test_the_largest_maps_allowed_are_lowered():
    deepest = kgen.op("o[i] = a[i]" + " + a[i]" * (limits.NESTING - 10))
    assert len(deepest.lower(ROW, target="cpu").launches) == 1
    assert len(ops.transpose.lower(kgen.Spec((2,) * limits.RANK, "uint8"), target="gpu").launches) == 1
    assert prove(each("o[200*i + {n}] = a[i]", 200, ";"), ROW)[0].shape == (1600,)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_fifty_operators_are_one_small_kernel(target):
    @kgen.op
    def chain(x):
        for number in range(10):
            x = ops.relu(ops.flip(ops.transpose(x, (2, 0, 1)), number % 3) * 2 + 1)
        return x

    program = chain.lower(kgen.Spec((64, 48, 80), "float32"), target=target)
    assert (len(program.launches), program.temporaries) == (1, ())
    assert len(program.source) < 100_000


@pytest.mark.parametrize(("target", "mode"), [("cpu", "constant"), ("gpu", "edge")])
def test_the_code_for_twenty_stencils_grows_in_proportion(target, mode):
    @kgen.op
    def smooth(x, count):
        for _ in range(count):
            p = ops.pad(x, 1, mode)
            x = (p[:-2, 1:-1] + p[2:, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] + x) * 0.2
        return x

    one, twenty = (smooth.lower(kgen.Spec((512, 512), "float32"), count, target=target) for count in (1, 20))
    assert len(one.launches) == 1
    assert len(twenty.launches) <= 20
    assert len(twenty.source) < 20 * 2 * len(one.source)
