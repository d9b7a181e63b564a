"""The exp, erf and tanh that a CPU's kernels have inline."""

import math

import numpy as np
import pytest

import kgen

EDGES = [0, math.inf, 88.72283, 88.72284, 103.97, 103.98, 87.33654, 87.33655, 4, 10, 1e-45]
EXACT = {"exp": np.exp, "erf": np.vectorize(math.erf), "tanh": np.tanh}


def samples():
    every_exponent = np.arange(0, 1 << 32, 104_729, dtype="uint64").astype("uint32").view("float32")
    dense = [np.linspace(-limit, limit, 20_001) for limit in (5, 105)]
    return np.concatenate([every_exponent, *dense, EDGES, np.negative(EDGES)], dtype="float32")


@pytest.mark.parametrize(("name", "most_ulp"), [("exp", 1.5), ("erf", 3.5), ("tanh", 3.5)])
def test_the_error_is_small_from_subnormals_to_overflow(name, most_ulp):
    op, x = kgen.op(f"out[i] = {name}(in[i])").with_options(target="cpu"), samples()
    assert f"inline_{name}" in op.lower(x).source
    with np.errstate(all="ignore"):
        exact = EXACT[name](x.astype("float64"))
        rounded = exact.astype("float32")
    got, finite = op(x), np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    assert (np.signbit(got) == np.signbit(rounded))[finite].all()
    assert (np.abs(got[finite] - exact[finite]) <= most_ulp * np.spacing(np.abs(rounded[finite]))).all()
    assert name == "exp" or np.abs(got[finite]).max() == 1
    assert op.with_options(vec_size=1)(x)[finite].tobytes() == got[finite].tobytes()
