"""Finds the OpenCL devices, ranks them and tells which of them work."""

from __future__ import annotations

import contextlib
import functools
import platform
import re
import sys
from typing import NamedTuple

import pyopencl as cl

from kgen.errors import DeviceError
from kgen.runtime.forking import enter_opencl
from kgen.runtime.icd import intel_library
from kgen.runtime.probe import probe
from kgen.runtime.properties import driver_of, identity, is_cpu, is_known_cpu, is_simulator, label, shares_host_memory
from kgen.runtime.signals import keeping_signal_handlers
from kgen.targets.quirks import Driver


class DeviceReport(NamedTuple):
    """One device that was found. `number` is its index in `devices()`; an unusable one has a `problem` instead."""

    number: int | None
    name: str
    platform: str
    driver: str
    kind: str
    compute_units: int
    memory_bytes: int
    problem: str | None
    device: cl.Device


def devices() -> list[cl.Device]:
    """The usable devices, best first: GPUs, then CPU runtimes from the fastest."""
    enter_opencl()
    return [device for device in _found() if not _problem(device)]


def describe_devices() -> list[DeviceReport]:
    """Every device found, usable or not."""
    usable = devices()
    return [
        DeviceReport(
            usable.index(device) if device in usable else None,
            device.name.strip(),
            device.platform.name.strip(),
            device.driver_version,
            "cpu" if is_cpu(device) else "gpu",
            device.max_compute_units,
            device.global_mem_size,
            _problem(device),
            device,
        )
        for device in _found()
    ]


@functools.lru_cache(maxsize=64)
def choose(wanted: str, origin: str) -> cl.Device:
    """The best usable device that `wanted` names: an index, part of a name, or "" for any."""
    found = _found()
    if origin == "KGEN_DEVICE" and found and all(map(is_simulator, found)):
        wanted = ""  # Oclgrind hides every other device.
    if wanted.isdecimal() and int(wanted) < len(found):
        matches = devices()[int(wanted) :]
    else:  # A number that is no index may be part of a name, as in "4090".
        named = not wanted.isdecimal() or len(wanted) > 2
        matches = [device for device in found if named and wanted.lower() in _names(device)]
    for device in matches:
        if not _problem(device):
            return device
    reports = describe_devices()
    listing = [f"  {'-' if r.problem else r.number}: {label(r.device)} {r.problem or ''}".rstrip() for r in reports]
    listing.insert(0, "Found:" if reports else "No OpenCL driver lists a device.")
    if devices():
        advice = [*listing, "Give one of these numbers, or part of a name."]
        raise DeviceError(f"{origin}={wanted!r} matches no usable OpenCL device", advice="\n".join(advice))
    raise DeviceError("there is no usable OpenCL device", advice="\n".join([*listing, installation_advice()]))


def nvidia_device(name: str, bus: int) -> cl.Device:
    """The OpenCL device that compiles for a CUDA device: the one on its PCI bus, or else a twin."""
    twins = [device for device in _found() if driver_of(device) is Driver.NVIDIA and device.name.strip() == name]
    if not twins:
        raise DeviceError(
            f"CUDA arrays need NVIDIA's OpenCL driver, which compiles their kernels, and it does not list {name}",
            advice="It comes with the display driver. In a container that lacks its entry, add that:\n"
            "mkdir -p /etc/OpenCL/vendors && echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd",
        )
    return min(twins, key=lambda device: device.pci_bus_id_nv != bus)


def installation_advice() -> str:
    """The command that gives this machine a device."""
    system = "Install your GPU's OpenCL driver, or PoCL (Debian and Ubuntu: `sudo apt install pocl-opencl-icd`)."
    if sys.platform != "linux" or platform.machine().lower() not in ("x86_64", "amd64"):
        return system
    command = "`python -m pip install intel-opencl-rt intel-cmplr-lib-rt`"
    if intel_library() is None:
        return f"To run on the CPU: {command} (the `cpu` extra of kgen-opencl).\nOr: {system}"
    return (
        "Intel's CPU runtime is installed but not usable. Import kgen before the first OpenCL call, "
        f"and complete the runtime with {command}.\nOr: {system}"
    )


def _names(device: cl.Device) -> str:
    names = label(device).lower()
    return f"{names} pocl" if "portable computing language" in names else names


def _rank(device: cl.Device) -> tuple[int, ...]:
    if is_simulator(device):
        return (3,)
    if is_cpu(device):
        return (1, not is_known_cpu(device), "intel" not in device.platform.name.lower())
    if not device.type & cl.device_type.GPU:
        return (2,)  # Accelerators, which include FPGA emulators.
    return (0, shares_host_memory(device), -device.max_compute_units * device.max_clock_frequency)


@functools.cache
@keeping_signal_handlers()
def _found() -> list[cl.Device]:
    try:
        platforms = cl.get_platforms()
    except cl.Error:
        return []
    # A driver can be listed twice. Twin cards are on one platform, so only whole platforms are dropped.
    listed: dict[tuple[tuple[str, ...], ...], list[cl.Device]] = {}
    for each in platforms:
        with contextlib.suppress(cl.Error):
            members = each.get_devices()
            listed.setdefault(tuple(map(identity, members)), members)
    return sorted((device for members in listed.values() for device in members), key=_rank)


@functools.cache
def _problem(device: cl.Device) -> str | None:
    if not device.available:
        return "is not available"
    if not device.compiler_available:
        return "has no compiler"
    if re.match(r"OpenCL 1\.[01]\b", device.version):
        return "is older than OpenCL 1.2"
    if not device.endian_little:
        return "is big-endian"
    if device.profile == "EMBEDDED_PROFILE" and "cles_khr_int64" not in device.extensions.split():
        return "has no 64-bit integers"
    return probe(device)
