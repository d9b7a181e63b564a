"""A Program, built for one device and ready to enqueue."""

from __future__ import annotations

import dataclasses
import math
import struct
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pyopencl as cl

from kgen.errors import DeviceError
from kgen.powers import floor_power
from kgen.program import Launch, Layout, Program
from kgen.runtime.building import build_kernel
from kgen.runtime.internals import bytes_setter
from kgen.runtime.queues import Session
from kgen.target import Target

Lower: TypeAlias = Callable[[Target, tuple[Layout, ...]], Program]

_enqueue = cl.enqueue_nd_range_kernel
_pack_offset = struct.Struct("Q").pack


class Step:
    """One launch, with a kernel object of its own, which remembers its arguments."""

    def __init__(self, session: Session, launch: Launch) -> None:
        self._kernel = build_kernel(session.context, session.device, launch.name, launch.source, launch.options)
        self.max_group_size: int = self._kernel.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, session.device
        )
        self.fits = math.prod(launch.local_size) <= self.max_group_size
        self._global_size, self._local_size = launch.global_size, launch.local_size
        self._buffers, self._offsets, self._scalars = (
            [(position, argument.number) for position, argument in enumerate(launch.arguments) if argument.kind == kind]
            for kind in ("buffer", "offset", "scalar")
        )
        self._set_buffer = self._kernel.set_arg
        self._set_bytes = bytes_setter(self._kernel)
        self._current_offsets: list[int] | None = None

    def enqueue(
        self,
        queue: cl.CommandQueue,
        buffers: Sequence[Any],
        offsets: list[int],
        scalars: Sequence[bytes],
        after: Sequence[cl.Event],
    ) -> cl.Event:
        """`buffers` and `offsets` are by slot, and `offsets` is kept. The caller holds `enqueue_lock`."""
        for position, slot in self._buffers:
            self._set_buffer(position, buffers[slot])
        if offsets != self._current_offsets:
            self._current_offsets = None
            for position, slot in self._offsets:
                self._set_bytes(position, _pack_offset(offsets[slot]))
            self._current_offsets = offsets
        for position, number in self._scalars:
            self._set_bytes(position, scalars[number])
        return _enqueue(queue, self._kernel, self._global_size, self._local_size, None, after)


class Executable:
    def __init__(self, session: Session, program: Program) -> None:
        self.program = program
        self.checks = [Step(session, launch) for launch in program.checks if all(launch.global_size)]
        self.launches = [Step(session, launch) for launch in program.launches if all(launch.global_size)]
        self.temporary_bytes = [spec.nbytes for spec in program.temporaries]
        self.session = session  # The context must outlive the kernels.

    def scalars(self, given: Mapping[str, Any]) -> Sequence[bytes]:
        values = self.program.scalar_values(given)
        if not values:
            return ()
        return [np.array(value, dtype).tobytes() for value, dtype in zip(values, self.program.scalar_types)]


def prepare(session: Session, lower: Lower, target: Target, layouts: tuple[Layout, ...]) -> Executable:
    """Lower and build. A kernel that needs many registers allows smaller groups than its device: then plan again."""
    while True:
        executable = Executable(session, lower(target, layouts))
        limits = [step.max_group_size for step in (*executable.checks, *executable.launches) if not step.fits]
        if not limits:
            return executable
        allowed = floor_power(min(limits))
        if allowed >= target.max_group_size:
            raise DeviceError(
                f"`{executable.program.name}` was planned with larger work-groups than the {min(limits)} work-items "
                f"that {session.target.name} allows it"
            )
        target = dataclasses.replace(target, max_group_size=allowed)
