"""Host arrays that are taken in blocks."""

import os
from contextlib import contextmanager

import numpy as np
import pytest
from click.testing import CliRunner

import kgen
from kgen import ops, out_of_core, runtime
from kgen.cli import main
from kgen.out_of_core import streaming

GATHER = "out[i, c] = table[at[i], c]"


def numbers(*shape, dtype="float32"):
    return np.random.default_rng(1).integers(-9, 10, shape).astype(dtype)


@contextmanager
def counting():
    counts = []
    with out_of_core.reporting(lambda done, count: counts.append(done)):
        yield counts


def small(op, nbytes=20_000):
    return (kgen.op(op) if isinstance(op, str) else op).with_options(block_bytes=nbytes)


@pytest.mark.parametrize(
    "text",
    [
        "out[x, y] = a[y, x]",
        "out[2y + 1, x] = a[y, 3x]",
        "a: [H, W]; out[y, x] += a[clip(y + k - 1, 0, H - 1), x] for y < H, k < 3",
        "a: [H, W]; out[y, x] = a[(y + 50) % H, x] * y for y < H",
        "_top[] max= a[y, x]; out[y, x] = a[y, x] - _top[]",
        "sums[x] += a[y, x]; out[y, x] = a[y, x] * sums[x]",
        "out: [19]; out[int32(a[y, x]) + 9] += 1",
    ],
)
def test_out_of_core_match_the_reference_and_fit_the_budget(text, monkeypatch):
    sizes, run_block = [], streaming.run_block

    def watched(graph, arrays, out, *rest):
        sizes.append(out.nbytes + sum(array.nbytes for array in arrays))
        run_block(graph, arrays, out, *rest)

    monkeypatch.setattr(streaming, "run_block", watched)
    op, a = small(text), numbers(128, 96)
    np.testing.assert_equal(op(a), op.reference(a))
    assert len(sizes) > 1 and max(sizes) <= 20_000


def test_out_of_core_are_transferred_to_a_gpu():
    a = numbers(128, 128)[::-1]
    assert np.array_equal(small(ops.transpose).with_options(target="gpu")(a), a.T)


def test_distant_reads_of_one_array_get_a_window_each():
    a = numbers(128, 128)
    assert np.array_equal(small("out[y, x] = a[y, x] + a[x, y] * s")(a, s=2.0), a + 2 * a.T)


def test_a_long_sum_stays_accurate():
    a = np.random.default_rng(2).random(1 << 19).astype("float32")
    assert small("s[] += a[i]")(a) == pytest.approx(a.sum(dtype="float64"), rel=1e-6)
    halves = np.repeat(np.float16([32768, -32768]), [8192, 8191])  # Partial sums overflow float16.
    assert small("s[] += a[i]")(halves) == 32768


def test_an_update_in_place_reads_the_values_from_before():
    a = numbers(16384)
    wanted = np.roll(a, 1)
    assert small("a: inout[N]; a[i] = a[(i - 1) % N] for i < N")(a) is a
    assert np.array_equal(a, wanted)


def test_an_update_in_place_skips_the_blocks_that_it_leaves(monkeypatch):
    cache, calls, run_block = np.zeros((256, 128), "float32"), [], streaming.run_block
    monkeypatch.setattr(streaming, "run_block", lambda *args: calls.append(run_block(*args)))
    op = small("cache: inout; pos: int32; cache[pos, x] = row[x]")
    op(cache=cache, row=np.ones(128, "float32"), pos=200)
    assert len(calls) == 1 and cache[200].all() and cache.sum() == 128
    with pytest.raises(kgen.BoundsError):
        op(cache=cache, row=np.ones(128, "float32"), pos=256)


def test_out_may_overlap_an_input_even_through_another_map_of_its_file(tmp_path):
    a = numbers(128, 128)
    np.save(tmp_path / "a.npy", a)
    op, out = small(ops.transpose), np.load(tmp_path / "a.npy", mmap_mode="r+")
    assert op(np.load(tmp_path / "a.npy", mmap_mode="r"), out=out) is out
    assert np.array_equal(out, a.T)
    assert np.array_equal(op(a, out=a), out)


def test_a_bad_out_is_refused_before_any_work():
    a = numbers(128, 128)
    with counting() as counts:
        for out in (np.zeros((128, 129), "float32"), np.zeros((128, 128)), np.broadcast_to(a, a.shape)):
            with pytest.raises((kgen.ShapeError, kgen.DTypeError)):
                small(ops.transpose)(a, out=out)
    assert not counts


def test_a_bad_position_in_the_last_block_leaves_out_untouched():
    table, at, out = numbers(19, 4), numbers(4096, dtype="int32"), np.zeros((4096, 4), "float32")
    assert np.array_equal(small(GATHER)(table, at), table[at])
    at[-1] = 19
    with pytest.raises(kgen.BoundsError, match="outside `table`"):
        small(GATHER)(table, at, out=out)
    assert not out.any()


@pytest.fixture
def tiny_device(monkeypatch):
    monkeypatch.setattr(runtime, "memory_limits", lambda device=None: (20_000, 80_000))
    monkeypatch.setattr(streaming, "_ALWAYS_FITS", 1000)


def test_arrays_beyond_the_device_stream_unasked(tiny_device):
    a = numbers(128, 128)
    with counting() as counts:
        assert np.array_equal(ops.transpose.with_options()(a), a.T)
    assert counts == list(range(len(counts))) and len(counts) > 4


def test_a_table_beyond_the_device_is_refused_before_any_work(tiny_device):
    builds = kgen.cache_info()
    with counting() as counts, pytest.raises(kgen.LimitError, match=r"cannot be split.*`table` \(9000, 4\)"):
        kgen.op(GATHER)(numbers(9000, 4), numbers(64, dtype="int32"))
    assert not counts and kgen.cache_info() == builds


def test_large_memory_maps_stream_where_arrays_need_not(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "DEFAULT_BYTES", 20_000)
    monkeypatch.setattr(streaming, "_ALWAYS_FITS", 1000)
    a, op = numbers(16384), kgen.op("out[i] = -a[i]")
    np.save(tmp_path / "a.npy", a)
    with counting() as counts:
        assert np.array_equal(op(a), -a) and not counts
        assert np.array_equal(op(np.load(tmp_path / "a.npy", mmap_mode="r")), -a) and counts


@pytest.mark.parametrize("value", ["0", "-1", "1GB"])
def test_a_bad_budget_is_refused(value, monkeypatch):
    with pytest.raises(kgen.NotationError, match="block_bytes"):
        small(ops.transpose, int(value.replace("1GB", "0")))
    monkeypatch.setenv("KGEN_BLOCK_BYTES", value)
    with pytest.raises(kgen.NotationError, match="KGEN_BLOCK_BYTES"):
        ops.transpose.with_options()(numbers(2, 2))


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KGEN_BLOCK_BYTES", "600000")
    np.save("a.npy", numbers(512, 1024))
    return lambda *words: CliRunner().invoke(main, ["run", *words], catch_exceptions=False)


def test_the_command_streams_a_file_onto_itself_with_a_bar(run):
    result = run("out[x, y] = in[y, x]", "a.npy", "-o", "a.npy")
    assert result.exit_code == 0 and "100%" in result.stderr
    assert np.array_equal(np.load("a.npy"), numbers(512, 1024).T) and os.listdir() == ["a.npy"]


def test_the_command_updates_a_copy(run):
    assert run("a: inout; a[0, x] = 50", "a.npy", "-o", "b.npy").exit_code == 0
    a, b = np.load("a.npy"), np.load("b.npy")
    assert np.array_equal(a, numbers(512, 1024)) and (b[0] == 50).all() and np.array_equal(a[1:], b[1:])


def test_an_interrupted_command_keeps_the_old_file(run, monkeypatch):
    calls, run_block = [], streaming.run_block

    def interrupted(*args):
        calls.append(run_block(*args))
        if len(calls) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(streaming, "run_block", interrupted)
    np.save("b.npy", [1])
    assert run("out[x, y] = in[y, x]", "a.npy", "-o", "b.npy").exit_code != 0
    assert len(calls) == 2 and np.load("b.npy") == [1] and sorted(os.listdir()) == ["a.npy", "b.npy"]
