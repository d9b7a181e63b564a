"""Builds OpenCL source, through a memory cache and the disk cache."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import pyopencl as cl
from cachetools import LRUCache

from kgen.errors import DeviceError, DTypeError, Error
from kgen.program import Launch
from kgen.runtime import diskcache
from kgen.runtime.internals import bare_program, build_bare, keep_wrappers_in_memory
from kgen.runtime.properties import identity, is_amd_cpu, label, runs_cpu_plans, target_of
from kgen.runtime.signals import keeping_signal_handlers
from kgen.targets.quirks import CPU_SOURCE_MARK, Driver, Quirk


@dataclasses.dataclass(slots=True)
class CacheInfo:
    """How this process came by its programs."""

    #: Built from source.
    builds: int = 0
    #: Already loaded. A repeated call counts once.
    memory_hits: int = 0
    disk_hits: int = 0


counters = CacheInfo()
_programs: LRUCache[tuple[cl.Context, cl.Device, str], Any] = LRUCache(256)
_lock = threading.RLock()


def cache_info() -> CacheInfo:
    """A snapshot of this process's cache counters."""
    return dataclasses.replace(counters)


def build_kernel(
    context: cl.Context, device: cl.Device, name: str, source: str, options: Sequence[str] = ()
) -> cl.Kernel:
    """A new object, with arguments of its own, for the kernel `name` in `source`."""
    _require_suitable(device, name, source)
    flags = _flags(device, options)
    key = _key(device, flags, source)
    with _lock:
        try:
            program = _programs.get((context, device, key))
            if program is not None:
                counters.memory_hits += 1
            else:
                program = _programs[context, device, key] = _load_or_build(context, device, key, source, flags)
            keep_wrappers_in_memory()
            return cl.Kernel(program, name)
        except cl.Error as error:
            raise _failure(device, name, error) from error


def build_binary(device: cl.Device, context: Callable[[], cl.Context], launch: Launch) -> bytes:
    """The driver's binary for the source of a launch. `context` is called only if that has to be built."""
    _require_suitable(device, launch.name, launch.source)
    flags = _flags(device, launch.options)
    key = _key(device, flags, launch.source)
    if stored := diskcache.load(key):
        counters.disk_hits += 1
        return stored
    try:
        binary = _binary(_build(device, flags, context(), launch.source), device)
    except cl.Error as error:
        raise _failure(device, launch.name, error) from error
    counters.builds += 1
    diskcache.store(key, lambda: binary)
    return binary


def build_program(context: cl.Context, device: cl.Device, source: str) -> Any:
    """A program that passes through no cache. It raises pyopencl's errors."""
    return _build(device, _flags(device, ()), context, source)


def cache_key(device: cl.Device, source: str) -> str:
    """The name in the disk cache of what `build_program` makes."""
    return _key(device, _flags(device, ()), source)


def open_context(device: cl.Device) -> cl.Context:
    """A new context. Intel's runtime starts its compiler with the first."""
    with keeping_signal_handlers():
        return cl.Context([device])


def _require_suitable(device: cl.Device, name: str, source: str) -> None:
    if CPU_SOURCE_MARK in source and not runs_cpu_plans(device):
        raise DeviceError(
            f"`{name}` is made for a CPU target, and {label(device)} is not known to run such kernels",
            advice='Leave the target out or make it "gpu", or choose Intel\'s CPU runtime or PoCL.',
        )


def _failure(device: cl.Device, name: str, error: Exception) -> Error:
    log = "".join(getattr(error, "__notes__", ()))
    if not target_of(device).float64 and "cl_khr_fp64" in log:
        advice = "Convert the inputs to float32, or choose another device."
        return DTypeError(f"`{name}` computes in float64, which {label(device)} does not have", advice=advice)
    return DeviceError(
        f"{label(device)} could not build the kernel `{name}`",
        advice="This is a bug in kgen, not in your map. Please report it, with the map and the input shapes.",
    )


def _key(device: cl.Device, flags: str, source: str) -> str:
    # These set up Intel's compiler. Once it has loaded a binary for older instructions, it builds everything for them.
    settings = sorted(f"{name}={value}" for name, value in os.environ.items() if name.startswith("CL_CONFIG_"))
    return diskcache.key_of(*identity(device), *settings, flags, source)


def _flags(device: cl.Device, options: Sequence[str]) -> str:
    target = target_of(device)
    exact = ["-cl-fp32-correctly-rounded-divide-sqrt"] if target.exact_division else []
    hints = ["-DNO_CACHE_HINTS"] if Quirk.NO_PREFETCHES in target.quirks else []
    hints += ["-cl-opt-disable"] if Quirk.OPTIMISED_VECTORS in target.quirks else []
    hints += ["-DFETCH_LOCALITY=3"] if is_amd_cpu(device) else []
    if target.driver is Driver.NVIDIA:
        hints.append(f"-DNVIDIA_ARCH={device.compute_capability_major_nv}{device.compute_capability_minor_nv}")
    own = os.environ.get("PYOPENCL_BUILD_OPTIONS", "").split()
    return " ".join(["-cl-std=CL1.2", "-w", *exact, *hints, *options, *own])


def _build(device: cl.Device, flags: str, *origin: Any) -> Any:
    with keeping_signal_handlers():
        program = bare_program(*origin)
        try:
            build_bare(program, flags, device)
        except cl.Error as error:
            with contextlib.suppress(cl.Error):
                error.add_note(program.get_build_info(device, cl.program_build_info.LOG))
            raise
    return program


def _load_or_build(context: cl.Context, device: cl.Device, key: str, source: str, flags: str) -> Any:
    binary = diskcache.load(key)
    if binary:
        with contextlib.suppress(cl.Error):  # A driver may refuse its own binary; the source still serves.
            program = _build(device, flags, context, [device], [binary])
            counters.disk_hits += 1
            return program
    program = _build(device, flags, context, source)
    counters.builds += 1
    with contextlib.suppress(cl.Error, IndexError):
        diskcache.store(key, lambda: _binary(program, device))
    return program


def _binary(program: Any, device: cl.Device) -> bytes:
    position = program.get_info(cl.program_info.DEVICES).index(device)
    return bytes(program.get_info(cl.program_info.BINARIES)[position])
