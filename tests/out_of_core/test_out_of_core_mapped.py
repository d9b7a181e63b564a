"""Memory maps: two of one file, and one beside a Dask array."""

import mmap
import pickle
import tracemalloc
from multiprocessing.shared_memory import SharedMemory

import dask.array as da
import numpy as np
import pytest
from language_kit import equal, ramp

import kgen
from kgen.out_of_core.sources import MappedArray

FLIP = kgen.op("out[x, y] = in[y, x]")


@pytest.fixture
def stored(tmp_path):
    def store(array):
        np.save(tmp_path / "a.npy", array)
        return tmp_path / "a.npy"

    return store


@pytest.mark.parametrize("options", [{}, {"target": "gpu"}, {"block_bytes": 20_000}])
@pytest.mark.parametrize("side", [5, 200])
def test_two_maps_of_one_file_overlap(stored, side, options):
    flip, a = FLIP.with_options(**options), ramp(side, side)
    path = stored(a)
    flip(np.load(path, "r"), out=np.load(path, "r+"))
    equal(np.load(path), a.T)


def test_a_warm_call_notices_that_its_maps_are_of_one_file(stored, tmp_path):
    a = ramp(200, 200)
    path, other = stored(a), np.lib.format.open_memmap(tmp_path / "b.npy", "w+", a.dtype, a.shape)
    for _ in range(2):
        FLIP(np.load(path, "r"), out=other)
    FLIP(np.load(path, "r"), out=np.load(path, "r+"))
    equal((np.load(path), np.asarray(other)), (a.T, a.T))


def test_maps_overlap_whatever_made_them_and_wherever_they_start(tmp_path):
    a, skipped = ramp(201, 201), mmap.ALLOCATIONGRANULARITY
    with (tmp_path / "raw").open("w+b") as file:
        file.write(bytes(skipped) + a.tobytes())
        file.flush()
        whole, part = mmap.mmap(file.fileno(), 0), mmap.mmap(file.fileno(), 0, offset=skipped)
    (tmp_path / "raw").unlink()
    source, out = np.ndarray(a.shape, a.dtype, whole, skipped), np.ndarray(a.shape, a.dtype, part)
    equal(FLIP(source, out=out), a.T)


def test_two_attachments_of_shared_memory_overlap():
    a = ramp(200, 200)
    first = SharedMemory(create=True, size=a.nbytes)
    second = SharedMemory(first.name)
    first.unlink()
    source, out = (np.ndarray(a.shape, a.dtype, memory.buf) for memory in (first, second))
    source[...] = a
    equal(FLIP(source, out=out), a.T)


def test_written_maps_may_share_a_file_but_no_element(stored):
    both, path = kgen.op("p[i] = a[i]; q[i] = -a[i]"), stored(np.zeros(8, "int32"))
    first, second = np.load(path, "r+"), np.load(path, "r+")
    both(ramp(4), out=(first[::2], second[1::2]))
    assert np.load(path).tolist() == [10, -10, 11, -11, 12, -12, 13, -13]
    with pytest.raises(kgen.RaceError, match="share memory"):
        both(ramp(4), out=(first[:4], second[3:7]))


@pytest.mark.parametrize("view", [lambda m: m, lambda m: np.asarray(m)[::-1].T])
def test_a_map_beside_a_dask_array_stays_in_its_file(stored, view):
    add, a = kgen.op("out[y, x] = a[y, x] + b[x]"), ramp(2000, 2000)
    mapped, row = view(np.load(stored(a), "r")), da.ones(2000, dtype="int32", chunks=1000)
    add(mapped, row)
    tracemalloc.start()
    try:
        lazy = add(mapped, row)
        sent = pickle.dumps(lazy)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < a.nbytes // 8
    for result in (lazy, pickle.loads(sent)):
        equal(result.compute(), view(a) + 1)


def test_a_worker_never_reads_another_file_of_the_same_name(stored, tmp_path):
    path = stored(ramp(600, 600))
    sent = pickle.dumps(MappedArray(np.load(path, "r")))
    np.save(tmp_path / "b.npy", -ramp(600, 600))
    (tmp_path / "b.npy").replace(path)
    with pytest.raises(kgen.Error, match="has been replaced"):
        pickle.loads(sent)[:1]


def test_changes_to_a_copy_on_write_map_reach_a_worker(stored):
    private = np.load(stored(ramp(600, 600)), "c")
    private[0, 0] = -1
    assert pickle.loads(pickle.dumps(MappedArray(private)))[0, 0] == -1
