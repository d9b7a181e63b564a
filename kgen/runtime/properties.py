"""Turns a device's properties into what the planner and the runtime need to know."""

from __future__ import annotations

import functools
import platform

import pyopencl as cl

from kgen.targets import Target
from kgen.targets.quirks import CPU_DRIVERS, TOLERANT_DRIVERS, Driver, Quirk, quirks_of


def driver_of(device: cl.Device) -> Driver | None:
    """None if kgen does not know it. The runtimes for CPUs hand any other device's kernels to other compilers."""
    driver = next((driver for driver in Driver if driver.value == device.platform.name.strip()), None)
    return None if driver in CPU_DRIVERS and not is_cpu(device) else driver


def is_simulator(device: cl.Device) -> bool:
    return driver_of(device) is Driver.OCLGRIND


def is_cpu(device: cl.Device) -> bool:
    """Oclgrind claims every device type, and counts as a GPU."""
    return bool(device.type & cl.device_type.CPU) and not device.type & cl.device_type.GPU


def is_known_cpu(device: cl.Device) -> bool:
    """Whether it gets a CPU's plans by default."""
    return driver_of(device) in CPU_DRIVERS


def runs_cpu_plans(device: cl.Device) -> bool:
    return driver_of(device) in CPU_DRIVERS + TOLERANT_DRIVERS


def is_amd_cpu(device: cl.Device) -> bool:
    """Intel's runtime gives itself as the vendor of any CPU, so the name counts too."""
    return is_cpu(device) and "AMD" in device.name + device.vendor


def shares_host_memory(device: cl.Device) -> bool:
    try:
        return bool(device.host_unified_memory)
    except cl.Error:  # The query is deprecated since OpenCL 2.0.
        return is_cpu(device)


def takes_host_pointers(device: cl.Device) -> bool:
    """Whether it is a CPU whose kernels take any address of the process. Only Intel's runtime is known to do so."""
    is_known = driver_of(device) is Driver.INTEL and not device.version.startswith("OpenCL 1.")
    return is_known and bool(device.svm_capabilities & cl.device_svm_capabilities.FINE_GRAIN_SYSTEM)


def _has_fast_local(device: cl.Device) -> bool:
    if Quirk.GLOBAL_LOCAL_MEMORY in quirks_of(driver_of(device)):
        return not is_cpu(device) and "Mali" not in device.name
    return bool(device.local_mem_type == cl.device_local_mem_type.LOCAL)


def label(device: cl.Device) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()})"


@functools.lru_cache(maxsize=64)
def identity(device: cl.Device) -> tuple[str, ...]:
    """All that tells apart devices whose binaries differ. Virtual CPUs often share a name, hence the SIMD widths."""
    owner = device.platform
    facts = (owner.name, owner.version, device.name, device.version, device.driver_version, device.extensions)
    return (*facts, platform.machine(), f"{device.native_vector_width_char} {device.native_vector_width_float}")


@functools.lru_cache(maxsize=64)
def target_of(device: cl.Device) -> Target:
    """What the planner knows about `device`."""
    cpu, driver = is_known_cpu(device), driver_of(device)
    return Target(
        name=label(device),
        kind="cpu" if cpu else "gpu",
        compute_units=device.max_compute_units,
        max_group_size=min(device.max_work_group_size, device.max_work_item_sizes[0]),
        local_bytes=device.local_mem_size,
        vector_bytes=min(max(4 * device.native_vector_width_float, 16), 64) if cpu else 16,
        fast_local=_has_fast_local(device),
        max_argument_bytes=device.max_parameter_size,
        float64="cl_khr_fp64" in device.extensions.split() and driver is not Quirk.INEXACT_DOUBLES.driver,
        exact_division=bool(device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
        denormals=bool(device.single_fp_config & cl.device_fp_config.DENORM),
        driver=driver,
        long_atomics={"cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"} <= set(device.extensions.split()),
        max_buffer_bytes=device.max_mem_alloc_size,
    )
