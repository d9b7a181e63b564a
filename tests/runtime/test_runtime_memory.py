"""Memory is reused, bounded and given back."""

import numpy as np
import pyopencl as cl
import pytest
from runtime_kit import call, copier, elementwise, numbers, same

from kgen import errors, runtime
from kgen.program import Argument, Launch, Program, Spec
from kgen.runtime import hostmemory
from kgen.runtime.queues import state_for


@pytest.fixture
def state():
    """A state that no other test has used, and that pools even under Oclgrind."""
    state = state_for(cl.Context([runtime.resolve_device()]))
    state.session.memory.pool_bytes = 1 << 20
    return state


def test_device_calls_allocate_only_their_outputs_and_reuse_them(state):
    runner, source = copier((1024,)), runtime.to_device(numbers(1024), state.queue)
    out = call(runner, source)
    for _ in range(50):
        call(runner, source, out=out)
    assert len(state.pool.handles) == 2
    for _ in range(50):
        call(runner, source)
    assert len(state.pool.handles) == 3
    assert len(source.events) == len(out.events) == 1


def test_a_view_keeps_its_device_memory(state):
    view = runtime.to_device(numbers(64), state.queue)[8:]
    runtime.to_device(numbers(64) * 0, state.queue)
    same(view, numbers(64)[8:])


def test_the_device_pool_is_bounded(state):
    state.session.memory.pool_bytes = 1 << 16
    for length in range(1000, 20_000, 1000):
        same(runtime.to_device(numbers(length), state.queue), numbers(length))
        assert state.pool.nbytes <= 1 << 16


def test_out_of_memory_empties_the_pool_and_then_gives_the_sizes(state):
    memory = state.session.memory
    allocator, pool_sizes = memory.allocator, []

    def refuse(_):
        pool_sizes.append(state.pool.nbytes)
        return cl.Buffer(state.session.context, cl.mem_flags.READ_WRITE, 0)

    runtime.to_device(numbers(64), state.queue)
    memory.pool_bytes, memory.allocator = 0, refuse
    with pytest.raises(errors.DeviceError, match=f"1,024 more bytes.*{memory.device.global_mem_size:,}"):
        runtime.to_device(numbers(256), state.queue)
    assert pool_sizes[0] > 0 and pool_sizes[1:] == [0]
    memory.allocator = allocator
    same(runtime.to_device(numbers(256), state.queue), numbers(256))


def test_a_result_over_the_buffer_limit_gives_the_sizes():
    limit = runtime.resolve_device().max_mem_alloc_size
    runner = elementwise("s0 = 1;", (limit + 64,), inputs=0, dtype="u1")
    with pytest.raises(errors.DeviceError, match=f"{limit + 64:,} bytes.*{limit:,} bytes"):
        runner([], None, {})


def test_positions_beyond_4_gib():
    """Only two pages of the array are ever touched."""
    stride = min((1 << 32) + 64, runtime.resolve_device().max_mem_alloc_size // 2)
    base = np.zeros(stride + 1, "u1")
    base[::stride] = 3, 4
    call(elementwise("s0 += 1;", (2,), output_slots=(0,), dtype="u1"), base[::-stride])
    assert base[::stride].tolist() == [4, 5]


def test_kernels_use_host_arrays_in_place_where_memory_is_shared():
    source = "kernel void where(global uchar* a, ulong i, global ulong* b, ulong j) { b[j] = (ulong)(a + i); }"
    arguments = tuple(Argument(kind, slot) for slot in (0, 1) for kind in ("buffer", "offset"))
    launches = (Launch("where", source, {}, (1,), (1,), arguments),)
    array = numbers(100, dtype="u1")[3:]
    (seen,) = runtime.run_program(Program("where", (Spec(97, "u1"),), (Spec((), "u8"),), (1,), (), launches), [array])
    assert (seen == array.ctypes.data) == (runtime.target_of(runtime.resolve_device()).kind == "cpu")


def test_host_results_are_aligned_and_reused_once_every_view_is_dead():
    runner, source = copier((100_000,)), numbers(100_000)
    result = call(runner, source)
    assert type(result) is np.ndarray and result.flags.writeable and result.flags.c_contiguous
    address, view = result.ctypes.data, result[5:].view("i4")[::2]
    assert address % 64 == 0
    del result
    other = call(runner, source * 0)
    assert other.ctypes.data != address
    assert view[0] == 5
    del view
    assert call(runner, source).ctypes.data == address


def test_the_host_pool_is_bounded(monkeypatch):
    monkeypatch.setattr(hostmemory, "_MAX_BYTES", 4 << 20)
    results = [hostmemory.empty(Spec(1 << 20, "u1")) for _ in range(9)]
    results.clear()
    assert hostmemory.pooled_bytes() == 4 << 20
    runtime.release_pools()
    assert hostmemory.pooled_bytes() == 0
