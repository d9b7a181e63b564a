"""Runs programs on OpenCL devices. This is the only package that uses pyopencl; importing it does not start OpenCL."""

from kgen.runtime.arrays import as_array, is_device_array, target_for, to_device, to_host
from kgen.runtime.building import CacheInfo, cache_info
from kgen.runtime.call import PositionFault
from kgen.runtime.copying import driver_copy
from kgen.runtime.cuda.arrays import cuda_view, is_cuda_array
from kgen.runtime.cuda.views import CudaView
from kgen.runtime.discovery import DeviceReport, describe_devices, devices, installation_advice
from kgen.runtime.diskcache import CacheSummary, cache_folder, cache_summary, clear_cache
from kgen.runtime.events import drains_within
from kgen.runtime.exiting import settle_at_exit
from kgen.runtime.foreign import from_torch, is_dask, is_foreign, note_written
from kgen.runtime.hostmemory import empty as host_array
from kgen.runtime.icd import register_intel_runtime
from kgen.runtime.loans import refuse_copy
from kgen.runtime.mappings import file_map, written_through
from kgen.runtime.pool import release_pools
from kgen.runtime.properties import target_of
from kgen.runtime.queues import DeviceLike, default_queue, memory_limits, queue_of, resolve_device, set_device
from kgen.runtime.runner import Runner, layout_of, program_runner, run_program

__all__ = [
    "CacheInfo",
    "CacheSummary",
    "CudaView",
    "DeviceLike",
    "DeviceReport",
    "PositionFault",
    "Runner",
    "as_array",
    "cache_folder",
    "cache_info",
    "cache_summary",
    "clear_cache",
    "cuda_view",
    "default_queue",
    "describe_devices",
    "devices",
    "drains_within",
    "driver_copy",
    "file_map",
    "from_torch",
    "host_array",
    "installation_advice",
    "is_cuda_array",
    "is_dask",
    "is_device_array",
    "is_foreign",
    "layout_of",
    "memory_limits",
    "note_written",
    "program_runner",
    "queue_of",
    "refuse_copy",
    "release_pools",
    "resolve_device",
    "run_program",
    "set_device",
    "target_for",
    "target_of",
    "to_device",
    "to_host",
    "written_through",
]

# Now rather than at first use, as the user's own pyopencl code may be the first to ask for platforms.
register_intel_runtime()
settle_at_exit()
