"""Calls on CUDA arrays, of each library that has a GPU here, and of a simulated one."""

import copy
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import pytest
import simulated_cuda

import kgen
from kgen import ops, runtime
from kgen.runtime import queues
from kgen.runtime.cuda import driver, gpu, ptx
from kgen.runtime.properties import takes_host_pointers

FLIP = kgen.op("out[j, i] = in[i, j]", name="flip")
SCALE = kgen.op(lambda x, gain: x * gain + 1, name="scale")
DOUBLE = kgen.op("a: inout; a[i, j] = 2 * a[i, j]", name="double")
TAKE = kgen.op("out[t, d] = table[ids[t], d]", name="take")
STORE = kgen.op("cache: inout; cache[ids[t], d] = rows[t, d]", name="store")
GRID = np.arange(35 * 52, dtype="float32").reshape(35, 52)


@pytest.fixture(autouse=True)
def fresh_ops(monkeypatch):
    """An op remembers the GPU of its calls, and a simulated one lasts for only one test."""
    for module, names in ((sys.modules[__name__], "FLIP SCALE DOUBLE TAKE STORE"), (ops, "sum")):
        for name in names.split():
            monkeypatch.setattr(module, name, copy.copy(getattr(module, name)))


def simulated_kit(monkeypatch):
    if not takes_host_pointers(runtime.resolve_device()):
        pytest.skip("the simulated driver needs Intel's CPU runtime")
    simulated, made = simulated_cuda.install(monkeypatch), []
    allocate = runtime.host_array

    @contextmanager
    def capture():
        simulated.graph = steps = []
        with monkeypatch.context() as patch:  # As in PyTorch's graphs, what is allocated in a capture stays.
            patch.setattr(runtime, "host_array", lambda spec: made.append(allocate(spec)) or made[-1])
            yield lambda: [step() for step in steps]
        simulated.graph = None

    def assign(array, values):
        array.values[...] = values

    return SimpleNamespace(put=lambda values: simulated_cuda.Array(values.copy()), capture=capture, assign=assign)


def torch_kit(_):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")

    @contextmanager
    def capture():
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            yield lambda: (graph.replay(), torch.cuda.synchronize())

    def put(values):
        return torch.tensor(values, device="cuda")

    return SimpleNamespace(put=put, capture=capture, assign=lambda array, values: array.copy_(put(values)))


def cupy_kit(_):
    cupy = pytest.importorskip("cupy")

    @contextmanager
    def capture():
        cupy.cuda.runtime.deviceSynchronize()
        with cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            yield lambda: (graph.launch(), cupy.cuda.runtime.deviceSynchronize())
            graph = stream.end_capture()

    return SimpleNamespace(put=cupy.asarray, capture=capture, assign=lambda array, values: array.set(values))


@pytest.fixture(params=[simulated_kit, torch_kit, cupy_kit])
def cuda(request, monkeypatch):
    return request.param(monkeypatch)


def same(array, wanted):
    got = runtime.to_host(array)
    return got.dtype == wanted.dtype and np.array_equal(got, wanted)


def test_results_are_of_the_inputs_kind(cuda):
    x = cuda.put(GRID)
    for _ in range(2):
        assert type(FLIP(x)) is type(x) and same(FLIP(x), GRID.T)
    assert same(SCALE(x, 0.5), GRID * np.float32(0.5) + 1) and same(SCALE(x, 2.0), GRID * 2 + 1)
    assert np.array_equal(FLIP.reference(x), GRID.T) and FLIP.lower(x).launches
    assert np.array_equal(kgen.to_device(x).get(), GRID)


def test_views_and_changing_sizes(cuda):
    x = cuda.put(GRID)
    for key in (np.s_[1:, 3:], np.s_[::2, ::3], np.s_[:0], np.s_[4:5], np.s_[2:9, 1:7], np.s_[2:9, 2:8]):
        assert same(FLIP(x[key]), GRID[key].T)


def test_out_and_updates_in_place(cuda):
    x, out = cuda.put(GRID), cuda.put(np.zeros((60, 40), "float32"))
    part, wanted = out[3:55, 2:37], np.zeros((60, 40), "float32")
    wanted[3:55, 2:37] = GRID.T
    assert FLIP(x, out=part) is part and same(out, wanted)
    assert DOUBLE(x) is x and same(x, 2 * GRID)


def test_an_out_that_overlaps_the_input(cuda):
    x = cuda.put(GRID)
    FLIP(x[:30, :30], out=cuda.put(GRID)[:30, :30])
    FLIP(x[:30, :30], out=x[1:31, :30])
    assert same(x[1:31, :30], GRID[:30, :30].T)


def test_temporaries_and_host_arrays(cuda):
    long, table = np.arange(300_000) % 7, np.arange(52, dtype="float32")[::-1]
    assert same(ops.sum(cuda.put(long)), long.sum())
    assert same(SCALE(cuda.put(GRID), table), GRID * table + 1)
    assert same(FLIP(GRID, out=cuda.put(GRID.T.copy() * 0)), GRID.T)


def test_a_bad_position_is_named_and_nothing_is_written(cuda):
    cache, rows = cuda.put(GRID), cuda.put(-GRID[:3])
    assert same(TAKE(cache, cuda.put(np.array([4, 0]))), GRID[[4, 0]])
    with pytest.raises(kgen.BoundsError, match="35"):
        TAKE(cache, cuda.put(np.array([4, 35])))
    with pytest.raises(kgen.RaceError):
        STORE(cache, cuda.put(np.array([1, 2, 1])), rows)
    assert same(cache, GRID)
    STORE(cache, cuda.put(np.array([0, 1, 2])), rows)
    assert same(cache[:3], -GRID[:3])


def test_a_graph_runs_on_new_data(cuda):
    x, table = cuda.put(GRID), np.arange(52, dtype="float32")
    with cuda.capture() as replay:
        total = ops.sum(SCALE(x, table), 1)
    for values in (GRID % 3, GRID % 5):
        cuda.assign(x, values)
        replay()
        assert same(total, (values * table + 1).sum(1))


def test_a_failed_check_in_a_graph_writes_nothing_and_raises_at_the_next_call(cuda):
    cache, ids, rows = cuda.put(GRID), cuda.put(np.array([0, 1, 99])), cuda.put(-GRID[:3])
    with cuda.capture() as replay:
        STORE(cache, ids, rows)
    replay()
    assert same(cache, GRID)
    cuda.assign(ids, np.arange(3))
    replay()
    assert same(cache[:3], -GRID[:3])
    with pytest.raises(kgen.BoundsError, match="`store` wrote nothing"):
        FLIP(cache)
    assert same(FLIP(rows), -GRID[:3].T)


def test_arrays_that_cannot_take_part(cuda):
    x = cuda.put(GRID)
    with pytest.raises(kgen.DeviceError, match="is on the host"):
        FLIP(x, out=np.empty((52, 35), "float32"))
    with pytest.raises(kgen.DeviceError, match="an OpenCL array"):
        SCALE(x, kgen.to_device(GRID))
    with pytest.raises(kgen.ShapeError, match="out= has shape"):
        FLIP(x, out=x)


def test_an_export_runs_on_cuda_arrays(cuda, tmp_path):
    loaded = kgen.load(FLIP.export(tmp_path)[2])
    assert same(loaded(cuda.put(GRID)[1:]), GRID[1:].T)


@pytest.mark.parametrize("kit", [torch_kit, cupy_kit])
def test_threads_share_an_op(kit):
    x = kit(None).put(GRID)
    with ThreadPoolExecutor(4) as threads:
        results = list(threads.map(lambda gain: SCALE(x, float(gain)), range(200)))
    assert all(same(result, GRID * gain + 1) for gain, result in enumerate(results))


def test_jax_arrays_come_out_as_jax_arrays_and_are_not_written():
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if jax.default_backend() != "gpu":
        pytest.skip("JAX has no GPU")
    x = jax.numpy.asarray(GRID)
    first, second = FLIP(x), FLIP(x + 1)
    assert isinstance(first, jax.Array) and np.array_equal(first, GRID.T) and np.array_equal(second, GRID.T + 1)
    assert np.array_equal(FLIP(x.astype("bfloat16")), np.asarray(x.astype("bfloat16")).T)
    assert [float(ops.max(x + n)) for n in range(2)] == [GRID.max(), GRID.max() + 1]
    with pytest.raises(kgen.ShapeError, match="read-only"):
        DOUBLE(x)
    with pytest.raises(kgen.DTypeError, match="int64"), pytest.warns(UserWarning):
        ops.argmax(x, 1)


def test_a_missing_package_is_named(monkeypatch):
    monkeypatch.setattr(gpu, "_gpus", {})
    monkeypatch.setitem(sys.modules, "cuda.bindings.driver", None)
    monkeypatch.setattr(driver, "_started_api", driver._started_api.__wrapped__)
    with pytest.raises(kgen.DeviceError, match=r"cuda-bindings(.|\n)*\[cuda\]"):
        FLIP(simulated_cuda.Array(GRID[:7]))


def test_a_benchmark_runs_on_the_gpu_of_its_arrays(monkeypatch):
    x = simulated_kit(monkeypatch).put(GRID)
    monkeypatch.setattr(queues, "_chosen", None)
    monkeypatch.setenv("KGEN_DEVICE", "another device")
    assert FLIP.benchmark(x).device == runtime.target_of(gpu.gpu_of(0).compiler).name


def test_a_failed_probe_is_a_refusal(monkeypatch):
    simulated_kit(monkeypatch)
    monkeypatch.setattr(simulated_cuda.Driver, "launch", lambda *_: None)
    with pytest.raises(kgen.DeviceError, match="a trivial kernel gave a wrong result"):
        gpu.Gpu(simulated_cuda.Driver())


def test_launch_state_is_replaced_and_unknown_state_is_refused():
    text = ptx.for_cuda(b".target sm_90, texmode_independent\nmov.b32 %r1, %envreg3;\nmov.b32 %r2, %envreg6;\0")
    assert text == ".target sm_90\nmov.b32 %r1, 0;\nmov.b32 %r2, %nctaid.x;"
    with pytest.raises(kgen.DeviceError, match="%envreg12"):
        ptx.for_cuda(b"mov.b32 %r1, %envreg12;")
