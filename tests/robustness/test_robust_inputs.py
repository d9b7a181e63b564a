"""Maps and arrays as people bring them, through `kgen.op`."""

from dataclasses import replace

import numpy as np
import pytest
from language_kit import equal, gives, ramp

import kgen
from kgen.targets import GPU

M = ramp(3, 20)
twice = kgen.op("out[...] = 2 * a[...]")


def unaligned(array):
    moved = np.ndarray(array.shape, array.dtype, bytearray(array.nbytes + 1), 1)
    moved[...] = array
    return moved


def test_a_pasted_map_runs():
    text = (
        "\N{BOM}größe:\N{NO-BREAK SPACE}[Η, Δ]  # */ \N{RIGHT SINGLE QUOTATION MARK}\r\n"  # noqa: RUF001
        "\tλ[ξ, ψ] = μ \N{MULTIPLICATION SIGN} größe[ψ, Δ \N{MINUS SIGN} 1 \N{MINUS SIGN} ξ]\r\n"
    )
    gives(3 * M[:, ::-1].T, text, M, μ=3)


ARRAYS = {
    "big-endian": M.astype(">i4"),
    "big-endian halves": M.astype(">f2")[:, ::-1],
    "read-only": np.frombuffer(M.tobytes(), M.dtype).reshape(M.shape),
    "unaligned": unaligned(M),
    "a field of records": np.rec.fromarrays([M.astype("u1"), M]).f1,
    "broadcast": np.broadcast_to(M[:, :1], (2, 3, 20)),
    "windows": np.lib.stride_tricks.sliding_window_view(M[0], 4),
    "0-d": np.array(7, "int32"),
    "a NumPy scalar": np.float32(1.5),
    "empty": M[:0],
    "nested lists": [[1.5, 2], [3, 4]],
}


@pytest.mark.parametrize("name", ARRAYS)
def test_an_odd_array_gives_the_clean_result(name):
    gives(np.asarray(2 * np.asarray(ARRAYS[name])), twice, ARRAYS[name])


@pytest.mark.parametrize("name", ["big-endian", "unaligned", "a field of records"])
def test_an_odd_array_can_be_written(name):
    memory = ARRAYS[name]
    try:
        assert twice(M, out=memory) is memory
        assert memory.tolist() == (2 * M).tolist()
    finally:
        memory[...] = M


@pytest.mark.parametrize(
    ("value", "cause"),
    [(np.ma.masked_less(M, 12), "mask"), (M.astype(object), "object"), (np.array(["a"]), "str"), ([[1], []], "ragged")],
)
def test_what_cannot_be_taken_is_named(value, cause):
    with pytest.raises(kgen.Error, match=cause):
        twice(value)


def test_a_read_only_array_is_not_updated():
    with pytest.raises(kgen.Error, match="read-only"):
        kgen.op("a: inout; a[y, x] = 0")(ARRAYS["read-only"])


def test_a_device_without_float64_moves_it_but_does_not_compute_with_it():
    target, x = replace(GPU, name="a phone", float64=False), M / 3
    with pytest.raises(kgen.DTypeError, match="float64, which a phone does not have"):
        twice.with_options(target=target)(x)
    for op, given in ((kgen.op("out[x, 2y] = a[y, x]", fill=0.1), x), (kgen.op("out[y, x] = a[y, x] / 3 + 0.1*x"), M)):
        forced = op.with_options(target=target)
        assert "double" not in forced.lower(given).source
        equal(forced(given), op.reference(given))
