"""Plain writes at positions from data."""

import numpy as np
import pytest

import kgen

PAGED = kgen.op("cache: inout; cache[slot[t] // 16, slot[t] % 16, d] = new[t, d]")
TARGETS = pytest.mark.parametrize("target", ["cpu", "gpu"])


def _paged(tokens=5, width=24):
    return np.zeros((4, 16, width), "float32"), np.arange(1, 1 + tokens * width, dtype="float32").reshape(tokens, -1)


@TARGETS
def test_a_paged_cache_is_written_in_place_or_not_at_all(target):
    op, (cache, new) = PAGED.with_options(target=target), _paged()
    slot, wanted = np.array([63, 0, 17, 16, 40]), cache.copy()
    wanted.reshape(64, -1)[slot] = new
    assert op(cache, slot, new) is cache
    np.testing.assert_array_equal(cache, wanted)
    with pytest.raises(kgen.RaceError, match=r"`cache\[1, 1, 0\]` is written twice") as caught:
        op(cache, np.array([1, 17, 2, 17, 1]), new)
    assert "at t = 1, d = 0, and again at t = 3, d = 0" in str(caught.value)
    with pytest.raises(kgen.BoundsError, match="At t = 2"):
        op(cache, np.array([1, 63, 64, 5, 6]), new)
    np.testing.assert_array_equal(cache, wanted)


@TARGETS
def test_points_that_a_guard_leaves_out_neither_write_nor_count(target):
    op = kgen.op("cache: inout; cache[slot[t], d] = new[t, d] if slot[t] >= 0").with_options(target=target)
    cache, new = np.zeros((4, 9), "int16"), np.arange(45, dtype="int16").reshape(5, 9)
    op(cache, np.array([-1, 3, -1, 0, -1]), new)
    np.testing.assert_array_equal(cache, [new[3], 0 * new[0], 0 * new[0], new[1]])


def test_python_form_fills_a_new_tensor_and_counts_negative_positions_from_the_end():
    @kgen.op
    def place(values, ids):
        out, (k,) = kgen.tensor((5,), fill=9), kgen.indices("k")
        out[ids[k]] = values[k]
        return out

    assert place(np.array([1, 2]), np.array([-1, 0])).tolist() == [2, 9, 9, 9, 1]
    with pytest.raises(kgen.RaceError, match=r"\[4\]` is written twice"):
        place(np.array([1, 2]), np.array([-1, 4]))


def test_statements_are_checked_against_each_other():
    op = kgen.op("out: [4, 3]; out[0, d] = a[0, d]; out[ids[k], d] = a[k, d] + 1")
    a = np.arange(6).reshape(2, 3)
    assert op(a, [3, 1])[:, 0].tolist() == [0, 4, 0, 1]
    with pytest.raises(kgen.RaceError, match=r"by `out\[0, d\].*and again by `out\[ids\[k\], d\].*k = 1"):
        op(a, [3, 0])


def test_what_needs_no_data_is_proved():
    with pytest.raises(kgen.RaceError, match="at d = 0, and again at d = 1"):
        kgen.op("out: [4, 2]; out[ids[k], d // 2] = a[k, d]").lower(kgen.Spec(2, "int32"), kgen.Spec((2, 4), "int8"))
    marked = kgen.op("out: [3, 4]; out[i, clip(label[i], 0, 3)] = 1")
    assert not marked.lower(kgen.Spec(3, "int32")).checks


def test_the_cost_follows_the_points():
    specs = kgen.Spec((1 << 16, 16, 128), "float16"), kgen.Spec(100, "int64"), kgen.Spec((100, 128), "float16")
    program = PAGED.lower(*specs)
    assert len(program.launches) == 1
    assert max(np.prod([axis.extent for axis in check.nest.axes]) for check in program.checks) == 100


def test_a_huge_target_needs_no_huge_table():
    op, out = kgen.op("out: inout; out[ids[k]] = v[k]"), np.zeros(20_000_000, "uint8")
    ids, values = np.array([0, 19_999_999, 1, 4096, 4097, 8192]), np.arange(1, 7, dtype="uint8")
    assert sum(spec.nbytes for spec in op.lower(out, ids, values).temporaries) < 1 << 20
    assert op(out, ids, values)[ids].tolist() == values.tolist()
    with pytest.raises(kgen.RaceError, match="k = 3, and again at k = 5"):
        op(out, np.array([0, 19_999_999, 1, 4096, 4097, 4096]), values)


def test_rows_are_read_before_any_is_written():
    op, rows = kgen.op("a: inout; a[to[k], d] = a[source[k], d]"), np.arange(3000).reshape(1000, 3)
    assert op(rows, [0, 1, 2], [1, 2, 0])[:4, 0].tolist() == [3, 6, 0, 9]
    assert rows.shape not in [spec.shape for spec in op.lower(rows, [0, 1, 2], [1, 2, 0]).temporaries]


def test_changing_counts_of_points():
    op, rng = kgen.op(PAGED.definition.text), np.random.default_rng(0)
    for tokens in range(2, 14):
        cache, new = _paged(tokens)
        slot = rng.permutation(64)[:tokens]
        np.testing.assert_array_equal(op(cache, slot, new).reshape(64, -1)[slot], new)
    slot[-1] = slot[0]
    with pytest.raises(kgen.RaceError, match="t = 12"):
        op(cache, slot, new)


def test_in_blocks():
    op, (cache, new) = PAGED.with_options(block_bytes=16 << 10), _paged(5, 200)
    with pytest.raises(kgen.RaceError, match="written twice in `cache`"):
        op(cache, np.array([1, 2, 3, 4, 1]), new)
    assert not cache.any()
    np.testing.assert_array_equal(op(cache, np.arange(5), new)[0, :5], new)


def test_a_cpu_streams_scattered_rows_past_the_cache():
    specs = kgen.Spec((1 << 13, 16, 128), "float16"), kgen.Spec(1 << 16, "int32"), kgen.Spec((1 << 16, 128), "float16")
    assert PAGED.lower(*specs, target="cpu").launches[0].plan.nontemporal


def test_an_export_checks_that_positions_are_distinct(tmp_path):
    loaded = kgen.load(PAGED.export(tmp_path, "Px16xD:float32", "T:int32", "TxD:float32")[2])
    cache, new = np.zeros((3, 16, 5), "float32"), np.arange(15, dtype="float32").reshape(3, 5)
    for slots in ([4, 40, 4], [4, 48, 5]):
        with pytest.raises(kgen.Error):
            loaded(cache, np.int32(slots), new)
    assert not cache.any()
    loaded(cache, np.int32([4, 40, 17]), new)
    np.testing.assert_array_equal(cache.reshape(48, 5)[[4, 40, 17]], new)
