"""What the planner knows about a device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kgen.targets.quirks import Driver, Quirk, quirks_of


@dataclass(frozen=True)
class Target:
    """The properties of a device that decide which kernel suits it."""

    name: str
    kind: Literal["cpu", "gpu"]
    compute_units: int
    max_group_size: int
    local_bytes: int
    #: The widest access worth making: a SIMD register on a CPU, one load instruction on a GPU.
    vector_bytes: int
    #: Local memory is separate on-chip storage. Where it is not (Mali), tiles stay in registers.
    fast_local: bool = True
    max_argument_bytes: int = 1024
    #: A map may compute in float64.
    float64: bool = True
    #: The target stands for many devices, so its kernels use doubles only where the map itself does.
    portable: bool = False
    #: Float32 division and square root can be made correctly rounded.
    exact_division: bool = True
    denormals: bool = True
    #: What builds the kernels, if that is settled and is one that kgen knows.
    driver: Driver | None = None
    #: Sums, minima and maxima of 64-bit integers can be atomic. Those of 32 bits can on every device.
    long_atomics: bool = False
    #: The default is the least that OpenCL allows.
    max_buffer_bytes: int = 128 << 20

    @property
    def quirks(self) -> frozenset[Quirk]:
        """The faults to work around: those of its driver, or of every driver if that is unknown."""
        return quirks_of(self.driver)
