"""The disk cache saves builds, and no fault in it changes a result."""

import errno
import os

import pyopencl as cl
import pytest
from runtime_kit import call, copier, numbers, output_of, run_python, same, start_python

from kgen import runtime
from kgen.runtime import diskcache

KEY = diskcache.key_of("a")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    runtime.resolve_device()
    monkeypatch.setenv("KGEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("KGEN_CACHE_BYTES", raising=False)
    return tmp_path / "cache" / "programs"


def builds_in_a_new_context():
    before = runtime.cache_info().builds
    same(call(copier((4,), device=cl.Context([runtime.resolve_device()])), numbers(4)), numbers(4))
    return runtime.cache_info().builds - before


def test_processes_share_the_cache_and_need_no_other(tmp_path):
    code = "print(call(copier((4,)), numbers(4)), runtime.cache_info())"
    (tmp_path / "pytools").write_text("a file, where pyopencl wants a folder")
    for process in [start_python(code, XDG_CACHE_HOME=str(tmp_path)) for _ in range(3)]:
        assert output_of(process).startswith("[0 1 2 3]")
    assert run_python(code) == "[0 1 2 3] CacheInfo(builds=0, memory_hits=0, disk_hits=1)"


def test_a_program_is_built_once_in_a_process(monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_BYTES", "0")
    call(copier((4,)), numbers(4))
    before = runtime.cache_info()
    call(copier((4,)), numbers(4))
    assert runtime.cache_info() == runtime.CacheInfo(before.builds, before.memory_hits + 1, before.disk_hits)
    assert runtime.cache_summary().entries == 0


@pytest.mark.parametrize("damage", [lambda old: old[:-9], lambda old: b"", lambda old: old[:-1] + bytes([old[-1] ^ 1])])
def test_a_damaged_entry_is_replaced(folder, damage):
    assert builds_in_a_new_context() == 1
    (entry,) = folder.iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [builds_in_a_new_context(), builds_in_a_new_context()] == [1, 0]


@pytest.mark.parametrize(
    ("name", "value"), [("PYOPENCL_BUILD_OPTIONS", "-DEXTRA"), ("CL_CONFIG_CPU_TARGET_ARCH", "auto")]
)
def test_build_options_and_compiler_settings_are_part_of_the_key(monkeypatch, name, value):
    builds_in_a_new_context()
    monkeypatch.setenv(name, value)
    assert builds_in_a_new_context() == 1


def test_a_folder_that_cannot_be_made(folder):
    folder.parent.write_text("a file")
    assert builds_in_a_new_context() == 1


def test_a_full_disk_leaves_nothing_behind(folder, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "replace", full)
    assert builds_in_a_new_context() == 1
    assert not list(folder.iterdir())


def test_only_a_private_folder_is_trusted(folder):
    diskcache.store(KEY, lambda: b"code")
    assert diskcache.load(KEY) == b"code"
    assert not any(path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir()))
    folder.chmod(0o777)
    assert diskcache.load(KEY) is None


def test_the_size_is_bounded_and_the_oldest_go_first(folder, monkeypatch):
    monkeypatch.setenv("KGEN_CACHE_BYTES", "10000")
    for number in range(30):
        key = diskcache.key_of(str(number))
        diskcache.store(key, lambda: bytes(1000))
        os.utime(folder / f"{key}.bin", (number, number))
        assert runtime.cache_summary().bytes <= 10_000
    assert [n for n in range(30) if diskcache.load(diskcache.key_of(str(n)))] == list(range(21, 30))


def test_clearing_removes_only_what_kgen_wrote(folder):
    diskcache.store(KEY, lambda: b"code")
    (folder / "killed.part").write_text("half")
    (folder / "weights.bin").write_text("mine")
    assert runtime.clear_cache() == (folder.parent, 1, 36)
    assert [path.name for path in folder.iterdir()] == ["weights.bin"]
