"""Queues, threads, forks and interrupts."""

import contextlib
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from runtime_kit import call, copier, elementwise, numbers, run_python, same

from kgen import errors, runtime
from kgen.runtime.pointers import Pointers
from kgen.runtime.wrapping import Wrapping

N = 64
OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


def new_queue(properties=0):
    return cl.CommandQueue(runtime.default_queue().context, properties=properties)


@contextlib.contextmanager
def held(queue):
    """Nothing enqueued on `queue` inside the block runs before its end."""
    gate = cl.UserEvent(queue.context)
    cl.enqueue_barrier(queue, wait_for=[gate])
    try:
        yield gate
    finally:
        gate.set_status(cl.command_execution_status.COMPLETE)


def is_done(array):
    return all(event.command_execution_status == cl.command_execution_status.COMPLETE for event in array.events)


@pytest.mark.parametrize("warm", [False, True])
def test_a_call_waits_for_events_on_the_device_and_not_on_the_host(warm):
    runner, source = copier((N,)), runtime.to_device(numbers(N) * 0)
    if warm:
        call(runner, source)
    other, ones = new_queue(), cl.array.to_device(source.queue, numbers(N))
    with held(other):
        source.add_event(cl.enqueue_copy(other, source.data, ones.data, byte_count=4 * N, wait_for=source.events))
        result = call(runner, source)
        assert result.queue == source.queue
        assert not is_done(result)
    same(result, numbers(N))


def test_mixing_in_a_host_array_does_not_wait():
    runner, source = elementwise("s2 = s0 + s1;", (N,), inputs=2), runtime.to_device(numbers(N), new_queue())
    with held(source.queue):
        result = call(runner, source, numbers(N))
    same(result, 2 * numbers(N))


def test_overwriting_waits_for_a_reader_on_another_queue():
    runner, other = copier((N,)), new_queue()
    shared, zeros = runtime.to_device(numbers(N)), runtime.to_device(numbers(N) * 0)
    call(runner, zeros, out=runtime.to_device(numbers(N)))
    with held(other):
        read = call(runner, shared.with_queue(other))
        call(runner, zeros, out=shared)
        assert not is_done(shared)
    same(read, numbers(N))
    same(shared, numbers(N) * 0)


def test_overwriting_waits_for_work_that_left_no_event():
    other = new_queue()
    shared, read = runtime.to_device(numbers(N), other), runtime.to_device(numbers(N) * 0, other)
    zeros = runtime.to_device(numbers(N) * 0)
    with held(other):
        cl.enqueue_copy(other, read.data, shared.data, byte_count=4 * N)
        call(copier((N,)), zeros, out=shared)
    same(read, numbers(N))


@pytest.mark.parametrize("rewrap", [False, True])
def test_the_pool_keeps_back_a_buffer_that_another_queue_still_reads(rewrap):
    runner, other, zeros = copier((N,)), new_queue(), runtime.to_device(numbers(N) * 0)
    source, read = runtime.to_device(numbers(N)), runtime.to_device(numbers(N) * 0, other)
    with held(other):
        if rewrap:
            call(runner, cl.array.Array(other, N, "u4", data=source.base_data), out=read)
        else:
            cl.enqueue_copy(other, read.data, source.with_queue(other).data, byte_count=4 * N)
        del source
        for result in [call(runner, zeros) for _ in range(8)]:
            result.finish()
    same(read, numbers(N))


def test_an_out_of_order_queue():
    queue, runner = new_queue(OUT_OF_ORDER), elementwise("s1 = s0 + 1;", (N,))
    array = runtime.to_device(numbers(N), queue)
    for _ in range(100):
        array = call(runner, array)
    same(array.get(), numbers(N) + 100)
    same(call(copier((N,), device=queue), numbers(N)), numbers(N))


def test_an_array_without_a_queue():
    context = cl.Context([runtime.resolve_device()])
    array = cl.array.to_device(cl.CommandQueue(context), numbers(N)).with_queue(None)
    result = call(copier((N,)), array)
    assert result.context == context
    same(result.get(), numbers(N))


def test_arrays_from_two_contexts_are_refused_until_one_is_moved():
    here, there = runtime.to_device(numbers(N)), runtime.to_device(numbers(N), cl.Context([runtime.resolve_device()]))
    runner = elementwise("s2 = s0 + s1;", (N,), inputs=2)
    with pytest.raises(errors.DeviceError, match="different OpenCL contexts"):
        call(runner, here, there)
    same(call(runner, here, runtime.to_device(there, here.queue)), 2 * numbers(N))


def test_contexts_may_come_and_go():
    results = []
    for _ in range(12):
        results.append(call(copier((N,)), runtime.to_device(numbers(N), cl.Context([runtime.resolve_device()]))))
    gc.collect()
    same(call(copier((N,)), results[0]), numbers(N))


def test_one_runner_from_many_threads():
    runner = elementwise("s1 = s0 + 1;", (N,))

    def work(seed):
        start = numbers(N) + 1000 * seed
        array = start if seed % 3 == 0 else runtime.to_device(start, new_queue() if seed % 3 == 1 else None)
        for _ in range(200):
            array = call(runner, array)
        same(array, start + 200)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(work, range(6)))
    assert len(runner.lowered) == len(set(runner.lowered))


def test_an_interrupted_call_outlasts_its_kernel(monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    runner, out = elementwise("uint x = s0; while (x % 9999991) x++; s1 = x / 9999991;", (N,)), numbers(N)
    monkeypatch.setattr(Wrapping, "deliver", interrupt)
    monkeypatch.setattr(Pointers, "deliver", interrupt)
    with pytest.raises(KeyboardInterrupt) if runtime.resolve_device().host_unified_memory else contextlib.nullcontext():
        call(runner, np.full(N, 9_900_000, "u4"), out=out)
    assert out.tolist() == [1] * N


def test_a_forked_child_is_told_to_spawn_and_exits():
    code = """
        import warnings
        from kgen.errors import DeviceError
        warnings.simplefilter("ignore", DeprecationWarning)
        runner, host = copier((4,)), numbers(4)
        resident = runtime.to_device(host)
        results = [call(runner, array) for array in (host, resident, resident)]
        large = runtime.to_device(numbers(1 << 24))
        in_flight = [call(copier((1 << 24,)), large) for _ in range(4)]
        if (child := os.fork()) == 0:
            for attempt in (lambda: call(runner, host), lambda: call(runner, resident), runtime.devices):
                try:
                    attempt()
                except DeviceError as error:
                    print("spawn" in str(error))
            sys.exit(3)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), call(runner, resident).get())
    """
    assert run_python(code).split("\n") == ["True", "True", "True", "3 [0 1 2 3]"]


def test_a_child_forked_before_opencl_starts_works():
    code = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        from kgen.targets import CPU
        runner = copier((4,))
        runner.layouts([numbers(4)], None, CPU)
        if os.fork() == 0:
            print(call(runner, numbers(4)))
        else:
            os.wait()
    """
    assert run_python(code) == "[0 1 2 3]"
