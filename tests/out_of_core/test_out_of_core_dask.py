"""Lazy calls on Dask arrays, in this process and on a cluster of local processes."""

import os
import signal

import dask.array as da
import distributed
import numpy as np
import pytest

import kgen
from kgen import ops
from kgen.out_of_core.footprint import FootprintAnalysis

A = np.random.default_rng(3).integers(-9, 10, (48, 40)).astype("float32")
UNEVEN = (5, 17, 0, 1, 16, 9), (20, 7, 13)
FLIP = kgen.op("out[x, y] = a[y, x]")
MAPS = {
    "transposing": FLIP,
    "strided": kgen.op("out[2y, x] = a[y, 2x + 1]"),
    "windowed": kgen.op("out[y, x] += a[y + k, x] for k < 3"),
    "concatenating": kgen.op("a: [H, W]; out[y, x] = a[y, x]; out[H + y, x] = -a[y, x]"),
    "reducing": kgen.op("out[x] += a[y, x]"),
}


def chunks_read(result, source, *index):
    return sorted(key[1:] for key in result.dask[result.name, *index].dependencies if key[0] == source.name)


def never():
    raise AssertionError("a chunk was computed")


def test_each_task_reads_only_the_chunks_that_it_needs():
    a = da.ones((100, 60), chunks=(10, 20)).map_blocks(lambda _: never(), meta=np.empty((0, 0)))
    flipped = FLIP(a)
    assert flipped.chunks == a.chunks[::-1] and chunks_read(flipped, a, 2, 7) == [(7, 2)]
    assert chunks_read(MAPS["strided"](a), a, 3, 1) == [(3, 1)]
    assert chunks_read(MAPS["windowed"](a), a, 3, 1) == [(3, 1), (4, 1)]
    assert chunks_read(MAPS["concatenating"](a), a, 12, 1) == [(2, 1)]
    rolled = kgen.op("out[y, x] = a[(y + 5) % 100, x] for y < 100")(a)
    assert chunks_read(rolled, a, 9, 0) == [(0, 0), (9, 0)]
    centred = kgen.op("_top[] max= a[y, x]; out[y, x] = a[y, x] - _top[]")(a)
    assert chunks_read(centred, a, 4, 2) == [(4, 2)]
    assert max(len(needs) for needs in centred.dask.get_all_dependencies().values()) <= 9


def test_building_the_graph_takes_one_footprint_for_each_chunk(monkeypatch):
    calls, footprint = [], FootprintAnalysis.__call__
    monkeypatch.setattr(FootprintAnalysis, "__call__", lambda *args: calls.append(0) or footprint(*args))
    a = da.ones((1000, 1000), chunks=10)
    assert len(FLIP(a).dask) == 2 * 10_000 + 1 and len(calls) < 10_100


def test_results_are_named_after_all_that_decides_them():
    a, op = da.from_array(A, chunks=24), kgen.op("out[y, x] = a[y, x] * s")
    twice, thrice, other = da.compute(op(a, s=2.0), op(a, s=3.0), op(a + 1, s=2.0))
    np.testing.assert_equal((twice, thrice, other), (A * 2, A * 3, A * 2 + 2))


def test_numpy_quantized_and_empty_arrays_join_in():
    table, at = np.arange(19.0), A.astype("int8")
    looked_up = kgen.op("out[y, x] = table[at[y, x]]")(table, da.from_array(at, chunks=24))
    assert np.array_equal(looked_up.compute(), table[at])
    moved = ops.transpose(kgen.Quantized(da.from_array(at, chunks=24), 0.5))
    assert moved.scale == 0.5 and isinstance(moved.data, da.Array)
    assert FLIP(da.ones((0, 3))).compute().shape == (3, 0)
    assert MAPS["reducing"](da.ones((0, 3))).compute().tolist() == [0, 0, 0]


def test_a_worker_streams_a_task_that_exceeds_its_device(monkeypatch):
    result, counts = kgen.op("out[y, x] = a[y, x] + float32(y)")(da.from_array(A, chunks=(24, 40))), []
    monkeypatch.setenv("KGEN_BLOCK_BYTES", "4000")
    with kgen.out_of_core.reporting(lambda done, count: counts.append(count)):
        assert np.array_equal(result.compute(scheduler="synchronous"), A + np.arange(48)[:, None])
    assert min(counts) > 1


def test_what_cannot_be_lazy_is_refused_at_the_call():
    a = da.from_array(A, chunks=24)
    with pytest.raises(kgen.NotationError, match="in place"):
        ops.fill_border(a, 1)
    with pytest.raises(kgen.NotationError, match="store"):
        FLIP(a, out=A.T.copy())
    with pytest.raises(kgen.NotationError, match="store"):
        FLIP(A, out=a.T)
    with pytest.raises(kgen.NotationError, match="compute"):
        FLIP.reference(a)
    with pytest.raises(kgen.ShapeError, match="compute_chunk_sizes"):
        FLIP(a[a[:, 0] > 0])
    with pytest.raises(kgen.BoundsError):
        kgen.op("out[y, x] = a[y + 1, x] for y < 48")(a)
    with pytest.raises(kgen.LimitError, match="cannot be split"):
        kgen.op("out[i] = table[at[i]]")(da.ones(1 << 32, chunks=1 << 26), da.ones(9, dtype="int64"))


@pytest.fixture(scope="module")
def client():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    quiet = {"scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(**settings, **quiet) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def programs_made():
    info = kgen.cache_info()
    return info.builds + info.disk_hits


def test_a_cluster_matches_the_reference_over_uneven_chunks(client):
    a = da.from_array(A, chunks=UNEVEN)
    results = client.gather(client.compute([op(a) for op in MAPS.values()]))
    for (name, op), result in zip(MAPS.items(), results, strict=True):
        np.testing.assert_array_equal(result, op.reference(A), name, strict=True)


def test_a_thousand_uneven_chunks_share_a_few_kernels(client):
    rng = np.random.default_rng(4)
    chunks = tuple(tuple(map(int, rng.integers(4, 14, count))) for count in (40, 25))
    a = rng.integers(0, 99, tuple(map(sum, chunks)), "int16")
    op, before = kgen.op("out[x, y] = a[y + 1, x] - a[y, x] + int16(y)"), client.run(programs_made)
    assert np.array_equal(client.compute(op(da.from_array(a, chunks=chunks))).result(), op.reference(a))
    made = [count - before[worker] for worker, count in client.run(programs_made).items()]
    assert 1 <= max(made) <= 4


def test_an_error_in_a_task_comes_back(client):
    result = kgen.op("out[i] = table[at[i]]")(np.ones(3), da.arange(4, chunks=2))
    with pytest.raises(kgen.BoundsError, match="outside `table`"):
        client.compute(result).result()


def test_the_result_survives_a_worker_being_killed(client, tmp_path):
    def dies_once(chunk, block_id):
        if block_id == (4, 1) and not (tmp_path / "died").exists():
            (tmp_path / "died").write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return chunk

    workers = client.run(os.getpid).values()
    a = da.from_array(A, chunks=UNEVEN).map_blocks(dies_once, meta=A[:0, :0])
    assert np.array_equal(client.compute(FLIP(a)).result(), A.T)
    assert int((tmp_path / "died").read_text()) in workers
