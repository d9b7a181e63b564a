"""The report of a position from data that misses."""

import tracemalloc

import numpy as np
import pytest
from language_kit import ints, ramp

import kgen
from kgen import ops, reference
from kgen.out_of_core import strays

TABLE = ramp(6, 5)
CASES = {
    "gather": ("out[i, c] = t[at[i], c]", TABLE, ints([0, 5, 2, 6, 9])),
    "last point": ("out[y, x] = t[y, at[y, x]]", TABLE, np.pad(ints([[-6]]), [(5, 0), (3, 0)])),
    "guarded": ("out[i] = t[at[i], 0] if at[i] > 0", TABLE, ints([-9, 1, 7])),
    "nested": ("out[i] = t[t[at[i], 0] - 10, 1]", TABLE, ints([0, 1, 2])),
    "scatter": ("out: [4]; out[at[i]] += t[i, 0]", TABLE, ints([0, 1, 2, 3, 4, 0])),
    "computed": ("_p[i] += at[i, k]; out[i] = t[_p[i], 0]", TABLE, ints([[1, 1], [2, 3], [4, 4]])),
    "second statement": ("p[i] = t[at[i], 0]; q[i] = t[0, at[i]]", TABLE, ints([1, 5])),
}


@pytest.mark.parametrize("limits", [{}, {"_POINTS_AT_ONCE": 2}, {"_MOST_POINTS_ON_HOST": 0}], ids=str)
@pytest.mark.parametrize("case", CASES)
def test_the_report_is_that_of_the_reference(monkeypatch, case, limits):
    text, table, at = CASES[case]
    op = kgen.op(text)
    for name, value in limits.items():
        monkeypatch.setattr(strays, name, value)
    with pytest.raises(kgen.BoundsError) as wanted:
        op.reference(t=table, at=at)
    for positions in (at, kgen.to_device(at)):
        with pytest.raises(kgen.BoundsError) as got:
            op(t=table, at=positions)
        assert (str(got.value), got.value.example) == (str(wanted.value), wanted.value.example)


@pytest.mark.parametrize("options", [{}, {"block_bytes": 1 << 20}])
def test_the_values_of_the_op_are_not_evaluated(monkeypatch, options):
    pick = kgen.op(lambda x, ids: ops.take(ops.avg_pool(x, 5, 1, 2), ids, 0)).with_options(**options)
    x = np.ones((2, 8, 128, 128), "float32")
    pick(x, ints([0, 1]))
    monkeypatch.setattr(reference, "compute", None)
    tracemalloc.start()
    try:
        with pytest.raises(kgen.BoundsError):
            pick(x, ints([0, 99]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 4 * x.nbytes


def test_many_positions_are_searched_in_little_memory():
    pick, at = kgen.op("out[i] = t[at[i]]"), np.zeros(1 << 22, "int32")
    pick(ramp(4), at)
    at[-2] = 4
    tracemalloc.start()
    try:
        with pytest.raises(kgen.BoundsError) as caught:
            pick(ramp(4), at)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert caught.value.example.indices == ({"i": at.size - 2},) and peak < 2 * at.nbytes
