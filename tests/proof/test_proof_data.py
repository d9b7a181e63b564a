"""Positions that come from data are checked on the device before anything is written."""

import numpy as np
import pytest
from language_kit import equal, gives, ints, ramp

import kgen

TABLE = ramp(4)
gather = kgen.op("b[i] = table[at[i]]")


def test_a_bare_gather_wraps_once():
    gives(ints([10, 13, 13]), gather, TABLE, ints([-4, -1, 3]))


@pytest.mark.parametrize("stray", [4, -5, 1 << 32, -(1 << 63)])
@pytest.mark.parametrize("place", [np.asarray, kgen.to_device])
def test_a_stray_position_is_named_and_nothing_is_written(stray, place):
    out = place(ints([7, 7, 7]))
    with pytest.raises(kgen.BoundsError, match=f"At i = 1 this is {stray}, and axis 0 has 4"):
        gather(place(TABLE), place(np.int64([0, stray, 2])), out=out)
    equal(kgen.runtime.to_host(out), ints([7, 7, 7]))


def test_a_computed_position_neither_wraps_nor_overflows():
    with pytest.raises(kgen.BoundsError, match="this is -1"):
        kgen.op("b[i] = table[at[i] - 1]")(TABLE, ints([0]))
    gives(ints([410]), "b[i] = table[2 * at[i]]", ramp(500), np.uint8([200]))


@pytest.mark.parametrize(
    ("subscript", "dtype", "checked"),
    [
        ("at[i]", "int32", True),
        ("clip(at[i], 0, 255)", "int64", False),
        ("at[i] % 9", "int64", False),
        ("at[i]", "uint8", False),
    ],
)
def test_positions_that_are_provably_inside_need_no_check(subscript, dtype, checked):
    program = kgen.op(f"b[i] = table[{subscript}]").lower(ramp(256), kgen.Spec(3, dtype), target="cpu")
    assert bool(program.checks) == checked


def test_repeating_a_position_from_data_needs_a_reduction():
    with pytest.raises(kgen.RaceError, match="reduction"):
        kgen.op("b: [4]; b[at[i]] = 1")(ints([1, 1]))
    count, counts = kgen.op("b: inout; b[at[i]] += 1"), ints([0, 0, 0])
    count(counts, ints([2, 0, 2]))
    with pytest.raises(kgen.BoundsError, match="`b` is written outside"):
        count(counts, ints([1, 1, 3]))
    equal(counts, ints([1, 0, 2]))
