"""Open kernels: the first cases of their fuzzer, proof that it notices a missing guard, and what it has found."""

import copy

import numpy as np
import pytest

import kgen
from kgen import ops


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
