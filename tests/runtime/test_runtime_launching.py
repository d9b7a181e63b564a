"""The launch path: shared kernels, buffers over host memory, and the end of the process."""

import dataclasses
import itertools
import threading

import numpy as np
import pyopencl as cl
import pytest
from runtime_kit import call, copier, elementwise, launch, numbers, run_python, same

from kgen import runtime
from kgen.program import Layout, Program, Spec
from kgen.runtime import kernels, wrapping
from kgen.runtime.queues import state_for


def counting(size):
    """A runner whose source is the same at every size."""
    step = dataclasses.replace(
        launch("p1[o1 + i] = p0[o0 + i] + k0;", (1,), [Layout((1,))] * 2, (0, 1), scalars=1), global_size=(size,)
    )
    specs = (Spec(size, "uint32"),)
    scalars = {"scalar_types": (specs[0].dtype,), "scalar_values": lambda _: (size,)}
    return runtime.program_runner(Program("count", specs, specs, (1,), (), (step,), **scalars))


def test_runners_of_one_source_share_a_kernel(monkeypatch):
    call(counting(1), numbers(1))
    monkeypatch.setattr(kernels, "build_kernel", None)
    runners = {size: counting(size) for size in (3, 70, 8)}
    for (size, runner), place in itertools.product([*runners.items()] * 2, (np.asarray, runtime.to_device)):
        same(call(runner, place(numbers(2 * size))[size:]), numbers(2 * size)[size:] + size)


def test_a_call_in_the_middle_of_another_leaves_its_arguments_alone(monkeypatch):
    def enqueue(*arguments):
        monkeypatch.undo()
        same(call(counting(9), numbers(9)), numbers(9) + 9)
        return cl.enqueue_nd_range_kernel(*arguments)

    monkeypatch.setattr(kernels, "_enqueue", enqueue)
    same(call(counting(4), numbers(4)), numbers(4) + 4)


@pytest.fixture
def wraps(monkeypatch):
    """Lists the addresses and flags of each buffer over host memory, and whether a live one overlapped it."""
    if runtime.target_of(runtime.resolve_device()).kind != "cpu":
        pytest.skip("only a CPU works on all arrays where they are")
    monkeypatch.setattr(state_for(None).session, "takes_host_pointers", False)
    made, live = [], set()

    class Recorded(cl.Buffer):
        def __init__(self, context, flags, size=0, hostbuf=None):
            super().__init__(context, flags, size, hostbuf)
            low = self.get_host_array((1,), np.uint8).ctypes.data
            self.span = range(low, low + size)
            made.append((self.span, flags, any(s.start < low + size and low < s.stop for s in live.copy())))
            live.add(self.span)

        def release(self):
            live.discard(self.span)
            super().release()

    monkeypatch.setattr(wrapping.cl, "Buffer", Recorded)
    return made


@pytest.mark.parametrize(
    "cuts",
    [np.s_[:9, :9, 500:509], np.s_[:9, 4:13, 13:22], np.s_[0:27:3, 1:27:3, 2:27:3], np.s_[9:18, 400:409, 8::-1]],
)
def test_the_buffers_of_a_call_never_overlap(wraps, cuts):
    add = elementwise("s2 = s0 + 2 * s1;", (9,), inputs=2)
    for _ in range(2):
        whole, wanted = numbers(600), numbers(600)
        wanted[cuts[2]] = wanted[cuts[0]] + 2 * wanted[cuts[1]]
        call(add, whole[cuts[0]], whole[cuts[1]], out=whole[cuts[2]])
        same(whole, wanted)
    assert wraps and not any(overlaps for _, _, overlaps in wraps)


def test_the_buffers_of_threads_never_overlap(wraps):
    def work(row):
        for _ in range(100):
            call(runner, source, out=row)

    runner, source, rows = copier((5,)), numbers(5), np.zeros((4, 5), "uint32")
    threads = [threading.Thread(target=work, args=(row,)) for row in rows]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    same(rows, np.tile(source, (4, 1)))
    assert len(wraps) >= 400 and not any(overlaps for _, _, overlaps in wraps)


def test_a_buffer_that_is_only_read_says_so(wraps, tmp_path):
    np.save(tmp_path / "a.npy", numbers(64))
    source = np.load(tmp_path / "a.npy", "r")
    same(call(copier((64,)), source), numbers(64))
    flags = {source.ctypes.data in span: flags for span, flags, _ in wraps}
    read_only = cl.mem_flags.READ_ONLY | cl.mem_flags.HOST_READ_ONLY
    assert (flags[True] & read_only, flags[False] & read_only) == (read_only, 0)


@pytest.mark.parametrize(
    "work",
    ["call(runner, x)", "call(runner, resident).get()", "call(copier((size,)), numbers(size))", "runtime.to_device(x)"],
)
def test_the_process_ends_cleanly_while_daemon_threads_are_in_calls(work):
    code = f"""
        import itertools, threading
        x, runner, has_started = numbers(1000, 1000), copier((1000, 1000)), threading.Event()
        resident, sizes = runtime.to_device(x), itertools.count(1)
        def work():
            for size in sizes:
                {work}
                has_started.set()
        for _ in range(2):
            threading.Thread(target=work, daemon=True).start()
        print(has_started.wait(60))
    """
    assert run_python(code) == "True"


def test_an_exit_handler_may_still_wait_for_a_thread_that_calls():
    code = """
        import atexit, threading
        is_late = threading.Event()
        thread = threading.Thread(target=lambda: is_late.wait() and print(call(copier((2,)), numbers(2))), daemon=True)
        thread.start()
        atexit.register(lambda: (is_late.set(), thread.join()))
    """
    assert run_python(code) == "[0 1]"
