"""A Program, built for one device and ready to enqueue."""

from __future__ import annotations

import dataclasses
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

from kgen.errors import DeviceError
from kgen.powers import floor_power
from kgen.program import Launch, Layout, Program
from kgen.targets import Target

Lower: TypeAlias = Callable[[Target, tuple[Layout, ...]], Program]
#: Gives the built kernel of a launch, for OpenCL or for CUDA.
Load: TypeAlias = Callable[[Launch], Any]


class Executable:
    """A program, with the kernel of each launch that has work to do."""

    def __init__(self, load: Load, program: Program) -> None:
        self.program = program
        self.checks, self.launches = (
            [(load(launch), launch) for launch in launches if all(launch.global_size)]
            for launches in (program.checks, program.launches)
        )
        self.temporary_bytes = [spec.nbytes for spec in program.temporaries]
        self._load = load  # It holds the context, which must outlive the kernels.
        #: Those of a call with no run-time values, which follow from its sizes.
        self._steady_scalars: Sequence[bytes] | None = None

    def scalars(self, given: Mapping[str, Any]) -> Sequence[bytes]:
        """The bytes of each scalar argument."""
        if not given and self._steady_scalars is not None:
            return self._steady_scalars
        values = zip(self.program.scalar_values(given), self.program.scalar_types)
        scalars = [int(value).to_bytes(dtype.itemsize, sys.byteorder) for value, dtype in values]
        if not given:
            self._steady_scalars = scalars
        return scalars


def prepare(load: Load, lower: Lower, target: Target, layouts: tuple[Layout, ...]) -> Executable:
    """Lower and build. A kernel that needs many registers allows smaller groups than its device: then plan again."""
    while True:
        executable = Executable(load, lower(target, layouts))
        steps = *executable.checks, *executable.launches
        limits = [k.max_group_size for k, launch in steps if math.prod(launch.local_size) > k.max_group_size]
        if not limits:
            return executable
        allowed = floor_power(min(limits))
        if allowed >= target.max_group_size:
            raise DeviceError(
                f"`{executable.program.name}` was planned with larger work-groups than the {min(limits)} work-items "
                "that its device allows it"
            )
        target = dataclasses.replace(target, max_group_size=allowed)
