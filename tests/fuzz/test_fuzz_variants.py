"""Open kernels: the first cases of their fuzzer, proof that it notices a missing guard, and what it has found."""

import copy
import random

import numpy as np
import pytest

import kgen
from kgen import arith, ops
from kgen.bind.size import Assumptions
from kgen.lowering.padding import UNROLLED

from . import kinds, variants
from .case import Case, Mismatch
from .running import Session
from .series import Series


@pytest.mark.parametrize(("kind", "count"), [("variants", 4), ("order", 1)])
def test_open_kernels_agree_at_the_edges_of_their_guards(kind, count):
    session = Session(most_points=2000)
    for seed in range(count):
        kinds.check(kind, seed, session)
    assert all(session.reached[f"variants: {what}"] >= 2 * count for what in ("edges", "open calls", "open traces"))


def test_a_missing_guard_is_noticed(monkeypatch):
    """A short row is padded to a fixed length, and the guard that keeps longer ones away is lost."""

    def require(given, condition, reason="", require=Assumptions.require):
        if arith.written(condition, lambda _: "n") != f"n <= {UNROLLED}":
            require(given, condition, reason)

    monkeypatch.setattr(Assumptions, "require", require)
    rows = kgen.op(lambda x: ops.sum(x, 1))

    def case(numbers):
        return Case("sums of rows", rows, {"x": np.ones((5, numbers["n"]), "f4")})

    with pytest.raises(Mismatch, match="differ"):
        variants.check(lambda *_: Series(rows, {"n": 12}, case), random.Random(0), Session())


def _noise(*shape, dtype="f4"):
    return np.random.default_rng(shape).normal(0, 3, shape).astype(dtype)


def _assert_bits_are_own(op, calls):
    for arguments in calls:
        assert op(*arguments).tobytes() == copy.copy(op)(*arguments).tobytes()


def test_a_short_sum_of_windows_keeps_its_order():
    op = kgen.op(lambda x: ops.sum(ops.avg_pool(x, 2, layout="NHWC"), -1))
    _assert_bits_are_own(op, [(_noise(16, 5, n),) for n in (17, 15)])


def test_a_varying_fill_has_to_fit():
    @kgen.op
    def spaced(x, fill):
        (i,), out = kgen.indices("i"), kgen.tensor(fill=fill)
        out[2 * i] = x[i]
        return out

    for fill in (0, 1):
        assert spaced(np.ones(3, bool), fill).tolist() == [True, fill] * 3
    with pytest.raises(kgen.DTypeError, match="fill 2 does not fit"):
        spaced(np.ones(3, bool), 2)


def test_a_range_is_inferred_through_a_crooked_subscript():
    op = kgen.op("out[j] += a[i, 3 - j, abs((2 - j) // 16 - 1)]")
    for shape in ((4, 4, 5), (4, 4, 6), (5, 4, 6)):
        a = np.arange(np.prod(shape)).reshape(shape)
        assert np.array_equal(op(a), copy.copy(op).reference(a))


def test_an_extent_that_is_never_long_is_pinned():
    op = kgen.op(lambda x: ops.sum(x[: x.shape[0] % 2], 0))
    for n in (3, 5):
        assert np.array_equal(op(x := _noise(n, 40)), x[0])


def test_a_map_that_was_traced_but_never_run_is_not_traced_again_in_another_state():
    offset = [1]
    op, x = kgen.op(lambda x, p: x + (p + offset[0])), np.zeros(4, "i4")
    op(x, 5)
    op.reference(x, 1)
    offset[0] = 2
    assert op(x, 0).tolist() == [2] * 4
