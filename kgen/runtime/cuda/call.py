"""The launch path for CUDA arrays. A `CudaCall` is worked out once for given layouts, and then run many times."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kgen.errors import DeviceError
from kgen.program import Spec
from kgen.runtime.call import PositionFault
from kgen.runtime.call_operands import CallOperand
from kgen.runtime.cuda.gpu import Gpu, gpu_of
from kgen.runtime.cuda.kernels import geometry_of
from kgen.runtime.cuda.libraries import misaligned
from kgen.runtime.cuda.views import CudaView
from kgen.runtime.executable import Executable
from kgen.runtime.queues import DeviceLike, state_for

#: Of the parts of a call's scratch memory. It is that of CUDA's allocations.
_ALIGNMENT = 256


def gpu_for(operands: Sequence[CallOperand], names: Sequence[str], device: DeviceLike) -> Gpu:
    """The GPU of a call that has a CUDA array. Raises for an array that cannot take part, or for another `device`."""
    first, home = next((name, o.array.ordinal) for o, name in zip(operands, names) if type(o.array) is CudaView)
    for operand, name in zip(operands, names):
        if type(operand.array) is CudaView:
            if operand.array.ordinal != home:
                places = f"`{first}` is on cuda:{home}, but `{name}` is on cuda:{operand.array.ordinal}"
                raise DeviceError(places, advice="Move them to one device.")
            if not operand.given.is_addressable:
                raise misaligned(name)
        elif operand.is_resident:
            raise DeviceError(f"`{first}` is a CUDA array, but `{name}` an OpenCL array", advice=f"Pass {name}.get().")
        elif operand.is_written and operand.array is not None:
            advice = f"Put `{name}` on the GPU too."
            raise DeviceError(
                f"`{first}` is a CUDA array, but `{name}`, which is written, is on the host", advice=advice
            )
    gpu = gpu_of(home)
    if device is not None and (wanted := state_for(device).session.target.name) != gpu.target.name:
        raise DeviceError(f"the op is tied to {wanted}, but `{first}` is on cuda:{home}", advice="Leave out `device`.")
    return gpu


class CudaCall:
    """It runs on the current stream of the library of its first CUDA array, which also gives it all its memory.

    It keeps none of the arrays that it was made for, and threads may share it.
    """

    def __init__(self, gpu: Gpu, executable: Executable, operands: Sequence[CallOperand]) -> None:
        self._gpu, self._executable = gpu, executable
        self._has_scalars = bool(executable.program.scalar_types)
        self._checks = [(kernel, geometry_of(launch)) for kernel, launch in executable.checks]
        self._launches = [(kernel, geometry_of(launch)) for kernel, launch in executable.launches]

        views = [operand.array for operand in operands if operand.is_resident]
        self._library = library = views[0].library.lead()
        self._ordinal = views[0].ordinal
        self._other_libraries = list({view.library for view in views} - {library})
        self._is_synchronous = any(view.library.is_synchronous for view in views)
        self._fresh = [(o.slot, library.maker(o.spec, views[0])) for o in operands if o.route == "fresh"]

        given = [o.without_array() for o in operands if o.route != "fresh" and not o.view.is_empty]
        self._written = [(o.slot, o.array.library) for o in operands if o.is_written and o.is_resident]
        self._pairs = [(w, o) for w in given if w.is_written for o in given if o is not w and o.is_resident]
        self.may_alias = bool(self._pairs)
        self._uploaded = [operand for operand in given if not operand.is_resident]
        self._copied = [operand for operand in given if operand.route == "span"]

        #: For each temporary and each stand-in, its slot and its place in one block of scratch memory.
        self._scratch: list[tuple[int, int]] = []
        parts, size = [(o.slot, o.view.start, o.view.span[1]) for o in (*self._uploaded, *self._copied)], 0
        parts += [(slot, 0, nbytes) for slot, nbytes in enumerate(executable.temporary_bytes, len(operands))]
        for slot, start, nbytes in parts:
            self._scratch.append((slot, size + start))
            size += nbytes + -nbytes % _ALIGNMENT
        self._make_scratch = library.maker(Spec(size, np.uint8), views[0]) if parts else None
        self._temporaries = [0] * len(executable.temporary_bytes)
        self._is_plain = not (parts or self._other_libraries or self._is_synchronous)

    def has_aliases(self, arrays: Sequence[Any], places: Sequence[int]) -> bool:
        """Whether a written array may share memory with another. Such a call takes a closer look each time."""
        for written, other in self._pairs:
            (low, high), (other_low, other_high) = written.given_reach, other.given_reach
            shift = places[other.slot] - places[written.slot]
            if low < other_high + shift and other_low + shift < high:
                return True
        return False

    def run(self, arrays: list[Any], places: list[Any], given: Mapping[str, Any]) -> None:
        """Both lists are by slot. `places` has each array's address; new results are put into `arrays`."""
        gpu, scalars = self._gpu, self._executable.scalars(given) if self._has_scalars else ()
        if gpu.report.value:
            raise gpu.reported_fault()
        for slot, make in self._fresh:
            arrays[slot], places[slot] = make()
        stream = self._library.stream(self._ordinal)
        with gpu.driver:
            if self._is_plain:
                self._launch(stream, arrays, places, scalars)
            else:
                self._run_in_full(stream, arrays, places + self._temporaries, scalars)

    def _run_in_full(self, stream: int, arrays: list[Any], addresses: list[int], scalars: Sequence[bytes]) -> None:
        driver = self._gpu.driver
        others = {library.stream(self._ordinal) for library in self._other_libraries} - {stream}
        for other in others:
            driver.hold_back(stream, other)
        is_captured = self._make_scratch is not None and driver.is_capturing(stream)
        scratch = None
        try:
            if self._make_scratch is not None:
                scratch, start = self._make_scratch()
                if is_captured:
                    self._library.note_captured(scratch)
                self._fill_scratch(stream, arrays, addresses, start, is_captured)
            if not self._checks:
                self._launch(stream, arrays, addresses, scalars)
            elif is_captured:
                self._launch_gated(stream, arrays, addresses, scalars)
            else:
                self._launch_checked(stream, arrays, addresses, scalars)
        finally:
            for other in others:
                driver.hold_back(other, stream)
            if self._is_synchronous:
                driver.finish(stream)

    def _fill_scratch(
        self, stream: int, arrays: Sequence[Any], addresses: list[int], start: int, is_captured: bool
    ) -> None:
        """Gives the temporaries and the stand-ins their addresses, and the stand-ins their values."""
        gpu, given = self._gpu, addresses.copy()
        for slot, place in self._scratch:
            addresses[slot] = start + place
        for operand in self._copied:
            low, high = operand.given_reach
            gpu.driver.copy(addresses[operand.slot] + low, given[operand.slot] + low, high - low, stream)
        for operand in self._uploaded:
            # The user's own array may be pinned, and the driver would then read it after the call has returned.
            values = np.array(operand.elements(arrays[operand.slot]), operand.view.dtype, order="C")
            if is_captured:
                addresses[operand.slot] = gpu.frozen(values) + operand.view.start
            else:
                gpu.driver.copy(addresses[operand.slot] - operand.view.start, values.ctypes.data, values.nbytes, stream)

    def _launch(self, stream: int, arrays: Sequence[Any], addresses: Sequence[int], scalars: Sequence[bytes]) -> None:
        if self._written:
            self._note_written(arrays)
        for kernel, geometry in self._launches:
            kernel.enqueue(stream, geometry, addresses, scalars)

    def _launch_checked(
        self, stream: int, arrays: Sequence[Any], addresses: list[int], scalars: Sequence[bytes]
    ) -> None:
        """The checks write their verdict straight to the host."""
        gpu, driver = self._gpu, self._gpu.driver
        try:
            flag, checked = gpu.verdicts.pop()
        except IndexError:
            flag, checked = driver.pinned_word(), driver.new_event()
        flag.value, addresses[self._fault_slot] = 0, ctypes.addressof(flag)
        for kernel, geometry in self._checks:
            kernel.enqueue(stream, geometry, addresses, scalars)
        driver.record(checked, stream)
        # Kernels clamp their positions, so those that write only new arrays need not wait for the verdict.
        if not self._written:
            self._launch(stream, arrays, addresses, scalars)
        driver.wait(checked)
        has_failed = flag.value
        gpu.verdicts.append((flag, checked))
        if has_failed:
            raise PositionFault
        if self._written:
            self._launch(stream, arrays, addresses, scalars)

    def _launch_gated(self, stream: int, arrays: Sequence[Any], addresses: list[int], scalars: Sequence[bytes]) -> None:
        """A graph cannot wait for the host, so each kernel reads the verdict itself."""
        gpu, flag = self._gpu, addresses[self._fault_slot]
        gpu.driver.zero_word(flag, stream)
        for kernel, geometry in self._checks:
            kernel.enqueue(stream, geometry, addresses, scalars)
        self._note_written(arrays)
        gate = gpu.gate(flag, self._executable.program.name)
        for _, launch in self._executable.launches:
            gpu.kernel_for(launch, is_gated=True).enqueue(stream, geometry_of(launch), addresses, scalars, gate)

    def _note_written(self, arrays: Sequence[Any]) -> None:
        for slot, library in self._written:
            library.note_written(arrays[slot])

    @property
    def _fault_slot(self) -> int:
        assert self._executable.program.fault_slot is not None
        return self._executable.program.fault_slot
