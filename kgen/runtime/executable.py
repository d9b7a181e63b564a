"""A Program, built for one device and ready to enqueue."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from kgen.errors import DeviceError
from kgen.powers import floor_power
from kgen.program import Layout, Program
from kgen.runtime.kernels import kernel_for
from kgen.runtime.queues import Session
from kgen.targets import Target

Lower: TypeAlias = Callable[[Target, tuple[Layout, ...]], Program]


class Executable:
    """A program, with the kernel of each launch that has work to do."""

    def __init__(self, session: Session, program: Program) -> None:
        self.program = program
        self.checks, self.launches = (
            [(kernel_for(session, launch), launch) for launch in launches if all(launch.global_size)]
            for launches in (program.checks, program.launches)
        )
        self.temporary_bytes = [spec.nbytes for spec in program.temporaries]
        self.session = session  # The context must outlive the kernels.

    def scalars(self, given: Mapping[str, Any]) -> Sequence[bytes]:
        values = self.program.scalar_values(given)
        return [np.array(value, dtype).tobytes() for value, dtype in zip(values, self.program.scalar_types)]


def prepare(session: Session, lower: Lower, target: Target, layouts: tuple[Layout, ...]) -> Executable:
    """Lower and build. A kernel that needs many registers allows smaller groups than its device: then plan again."""
    while True:
        executable = Executable(session, lower(target, layouts))
        steps = *executable.checks, *executable.launches
        limits = [k.max_group_size for k, launch in steps if math.prod(launch.local_size) > k.max_group_size]
        if not limits:
            return executable
        allowed = floor_power(min(limits))
        if allowed >= target.max_group_size:
            raise DeviceError(
                f"`{executable.program.name}` was planned with larger work-groups than the {min(limits)} work-items "
                f"that {session.target.name} allows it"
            )
        target = dataclasses.replace(target, max_group_size=allowed)
