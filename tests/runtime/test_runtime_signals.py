"""The process's signal handlers, which a driver's compiler replaces when it starts."""

import pytest
from runtime_kit import run_python

HANDLERS = """
    import os, signal, threading, time, kgen
    names = "HUP INT TERM QUIT USR1 USR2 PIPE XCPU XFSZ SYS TRAP ABRT ILL BUS FPE SEGV".split()
    numbers, seen = [signal.Signals["SIG" + name] for name in names], []
    for number in numbers:
        signal.signal(number, lambda number, _: seen.append(number))

    def work():
        kgen.devices()
        kgen.ops.transpose(np.ones((3, 4)))

    {start}
    for number in numbers:
        signal.raise_signal(number)
    print(seen == numbers)
"""


@pytest.mark.parametrize("start", ["work()", "thread = threading.Thread(target=work); thread.start(); thread.join()"])
def test_handlers_survive_the_first_call_with_an_empty_cache_and_a_full_one(start, tmp_path):
    for _ in range(2):
        caches = {"KGEN_CACHE_DIR": str(tmp_path / "kgen"), "POCL_CACHE_DIR": str(tmp_path / "pocl")}
        assert run_python(HANDLERS.format(start=start), **caches) == "True"


def test_an_ignored_signal_stays_ignored_and_a_handler_set_meanwhile_stands():
    code = """
        import signal, kgen
        from kgen.runtime.signals import keeping_signal_handlers
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        with keeping_signal_handlers():
            kgen.ops.transpose(np.ones((3, 4)))
            signal.signal(signal.SIGUSR2, lambda *_: print("seen"))
        signal.raise_signal(signal.SIGHUP)
        signal.raise_signal(signal.SIGUSR2)
    """
    assert run_python(code) == "seen"
